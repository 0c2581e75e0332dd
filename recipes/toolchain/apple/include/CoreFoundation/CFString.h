#pragma once

#include <CoreFoundation/CFBase.h>

typedef const struct __CFString *CFStringRef;
typedef UInt32 CFStringEncoding;

enum { kCFStringEncodingUTF8 = 0x08000100 };

__BEGIN_DECLS
#pragma GCC visibility push(default)

CFIndex CFStringGetLength(CFStringRef string);
CFIndex CFStringGetMaximumSizeForEncoding(CFIndex length, CFStringEncoding encoding);
Boolean CFStringGetCString(CFStringRef string, char *buffer, CFIndex size, CFStringEncoding encoding);

#pragma GCC visibility pop
__END_DECLS
