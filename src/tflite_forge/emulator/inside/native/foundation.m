// The subset of Foundation that both delegates use.
#include "objects.h"

enum { ASCII = 1, UTF8 = 4, MAC_ROMAN = 30 };

asm(".globl ___CFConstantStringClassReference\n.set ___CFConstantStringClassReference, _OBJC_CLASS_$_NSString");

static NSString *format_string(NSString *format, va_list arguments) {
  char *text;
  size_t size;
  FILE *stream = (FILE *)HOST(open_memstream, &text, &size);
  for (const char *cursor = format->text; *cursor; cursor++) {
    if (*cursor != '%') {
      fputc(*cursor, stream);
    } else if (*++cursor == '@') {
      NSString *part = va_arg(arguments, NSString *);
      fprintf(stream, "%s", part ? part->text : "(null)");
    } else {
      LIMIT("the format %s", format->text);
    }
  }
  fclose(stream);
  NSString *result = [NSString stringWithUTF8String:text];
  free(text);
  return result;
}

@implementation NSString
+ (Count)defaultCStringEncoding { return MAC_ROMAN; }
+ (NSString *)stringWithUTF8String:(const char *)bytes {
  if (!bytes) FAULT("A string was made from NULL.");
  NSString *string = [self new];
  string->text = strdup(bytes), string->length = strlen(bytes);
  return objc_autorelease(string);
}
+ (NSString *)stringWithCString:(const char *)bytes encoding:(Count)encoding {
  if (encoding != ASCII && encoding != UTF8 && encoding != MAC_ROMAN) LIMIT("the string encoding %lu", encoding);
  return [self stringWithUTF8String:bytes];
}
+ (NSString *)stringWithFormat:(NSString *)format, ... {
  va_list arguments;
  va_start(arguments, format);
  return format_string(format, arguments);
}
- (const char *)UTF8String { return text; }
- (const char *)cStringUsingEncoding:(Count)encoding { return text; }
- (void)dealloc {
  memset(text, '?', length);  // Makes a read through a dangling pointer detectable.
  [super dealloc];
}
@end

@implementation NSMutableDictionary
+ (id)dictionary { return objc_autorelease([self new]); }
- (void)setObject:(id)value forKey:(id)key {
  if (!value || !key) FAULT("A dictionary was given nil.");
  if (count == MAX_ENTRIES) LIMIT("a dictionary of more than %d entries", MAX_ENTRIES);
  keys[count] = objc_retain(key), values[count] = objc_retain(value);
  count++;
}
- (void)dealloc {
  while (count--) objc_release(keys[count]), objc_release(values[count]);
  [super dealloc];
}
@end

void NSLog(NSString *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  @autoreleasepool {
    fprintf(stderr, "%s\n", format_string(format, arguments)->text);
  }
}
