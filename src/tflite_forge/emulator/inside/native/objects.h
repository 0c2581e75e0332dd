// Objective-C's runtime and Foundation. Nothing here comes from the headers that the frameworks were built with.
#pragma once
#include "system.h"

#define nil ((id)0)
typedef unsigned long Count;

id objc_retain(id object);
void objc_release(id object);
id objc_autorelease(id object);
void objc_storeStrong(id *location, id object);
void *_Block_copy(const void *block);
void _Block_release(const void *block);
void metal_wait_until_idle(void);

__attribute__((objc_root_class))
@interface NSObject {
  Class isa;
}
+ (id)alloc;
+ (id)new;
- (id)init;
- (void)dealloc;
@end

// Laid out as the compiler lays out a constant string.
@interface NSString : NSObject {
 @public
  Count flags;
  char *text;
  Count length;
}
+ (NSString *)stringWithUTF8String:(const char *)text;
@end

enum { MAX_ENTRIES = 256 };

@interface NSMutableDictionary : NSObject {
 @public
  NSString *keys[MAX_ENTRIES], *values[MAX_ENTRIES];
  Count count;
}
@end
