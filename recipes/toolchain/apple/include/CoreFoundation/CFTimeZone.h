#pragma once

#include <CoreFoundation/CFString.h>

typedef const struct __CFTimeZone *CFTimeZoneRef;

__BEGIN_DECLS
#pragma GCC visibility push(default)

CFTimeZoneRef CFTimeZoneCopyDefault(void) __attribute__((cf_returns_retained));
CFStringRef CFTimeZoneGetName(CFTimeZoneRef zone);

#pragma GCC visibility pop
__END_DECLS
