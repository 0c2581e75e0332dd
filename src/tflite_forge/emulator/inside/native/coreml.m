// Core ML's classes, and the collections that only its delegate uses. coreml.py checks and evaluates the model.
#include "metal.h"

enum { FLOAT32 = 0x10000 | 32, NAME_SIZE = 512 };

@protocol Features
- (id)featureNames;
- (id)featureValueForName:(id)name;
@end

static NSString *concatenate_strings(const char *first, const char *second) {
  char text[NAME_SIZE];
  snprintf(text, sizeof text, "%s%s", first, second);
  return [NSString stringWithUTF8String:text];
}

id NSTemporaryDirectory(void) { return concatenate_strings(".", "/"); }
id objc_getProperty(id self, SEL unused, long offset, bool is_atomic) {
  return objc_autorelease(objc_retain(*(id *)((char *)self + offset)));
}
void objc_setProperty_atomic(id self, SEL unused, id value, long offset) {
  objc_storeStrong((id *)((char *)self + offset), value);
}

// Retains each object in `items`.
@interface NSArray : NSObject {
 @public
  id items[MAX_ENTRIES];
  Count count;
}
@end

static id append_item(NSArray *list, id item) {
  if (!item) FAULT("A collection was given nil.");
  if (list->count == MAX_ENTRIES) LIMIT("a collection of more than %d objects", MAX_ENTRIES);
  list->items[list->count++] = objc_retain(item);
  return list;
}

static id create_autoreleased(Class class) { return objc_autorelease([class new]); }

@implementation NSArray
+ (Class)class { return self; }
+ (id)arrayWithObjects:(id *)objects count:(Count)object_count {
  id list = create_autoreleased(self);
  for (Count index = 0; index < object_count; index++) append_item(list, objects[index]);
  return list;
}
- (void)dealloc {
  while (count) objc_release(items[--count]);
  [super dealloc];
}
@end

#define DEFINE_LIST_CLASS(name) @interface name : NSArray @end @implementation name

DEFINE_LIST_CLASS(NSMutableArray)
- (void)addObject:(id)object { append_item(self, object); }
@end

DEFINE_LIST_CLASS(NSSet)
+ (id)setWithArray:(NSArray *)list { return [self arrayWithObjects:list->items count:list->count]; }
- (id)member:(NSString *)requested_name {
  for (Count index = 0; index < count; index++)
    if (!strcmp(((NSString *)items[index])->text, requested_name->text)) return items[index];
  return nil;
}
@end

DEFINE_LIST_CLASS(NSURL)
+ (id)fileURLWithPath:(id)path isDirectory:(bool)unused { return append_item(create_autoreleased(self), path); }
- (NSString *)path { return items[0]; }
- (id)URLByAppendingPathComponent:(NSString *)name {
  return append_item(create_autoreleased([NSURL class]), concatenate_strings([self path]->text, name->text));
}
@end

DEFINE_LIST_CLASS(MLFeatureValue)
+ (id)featureValueWithMultiArray:(id)array { return append_item(create_autoreleased(self), array); }
- (id)multiArrayValue { return items[0]; }
@end

// `items` alternates between feature names and feature values.
DEFINE_LIST_CLASS(MLDictionaryFeatureProvider)
- (id)featureNames {
  id names = create_autoreleased([NSSet class]);
  for (Count index = 0; index < count; index += 2) append_item(names, items[index]);
  return names;
}
- (id)featureValueForName:(id)name {
  for (Count index = 0; index < count; index += 2)
    if (items[index] == name) return items[index + 1];
  return nil;
}
@end

#define DEFINE_CLASS(name, ...) @interface name : NSObject { @public __VA_ARGS__ } @end @implementation name
// An object that has no fields and no reference count, because its lifetime is that of the process.
#define SINGLETON ({ static Class object; object = self; (id)&object; })

DEFINE_CLASS(NSNumber, int value;)
+ (id)numberWithInt:(int)value {
  NSNumber *number = create_autoreleased(self);
  number->value = value;
  return number;
}
@end

DEFINE_CLASS(NSProcessInfo)
+ (id)processInfo { return SINGLETON; }
- (id)environment { return nil; }
- (id)globallyUniqueString {
  static int name_count;
  char name[32];
  snprintf(name, sizeof name, "%d.mlmodel", __sync_fetch_and_add(&name_count, 1));
  return concatenate_strings(name, "");
}
@end

DEFINE_CLASS(NSFileManager)
+ (id)defaultManager { return SINGLETON; }
- (bool)removeItemAtPath:(NSString *)path error:(id *)error { return path && !(int)HOST(unlink, path->text); }
@end

DEFINE_CLASS(MLPredictionOptions)
@end

DEFINE_CLASS(MLModelConfiguration)
- (void)setComputeUnits:(long)units { REQUIRE(units >= 0 && units <= 3); }
@end

DEFINE_CLASS(MLMultiArray, float *values; NSArray *shape; Count size; bool owns_values;)
- (id)initWithDataPointer:(float *)data shape:(NSArray *)sizes dataType:(long)type strides:(NSArray *)strides
              deallocator:(id)unused error:(id *)error {
  REQUIRE(data && type == FLOAT32 && sizes->count == strides->count);
  values = data, shape = objc_retain(sizes), size = 1;
  for (Count axis = sizes->count; axis--; size *= ((NSNumber *)sizes->items[axis])->value)
    if (((NSNumber *)strides->items[axis])->value != size) LIMIT("an MLMultiArray with gaps");
  return self;
}
- (void *)dataPointer { return values; }
- (void)dealloc {
  if (owns_values) free(values);
  objc_release(shape);
  [super dealloc];
}
@end

static void send_model_request(const char *command, int model) {
  char line[64];
  snprintf(line, sizeof line, "%s %d\n", command, model);
  gpu_send_request(line);
}

// In requests and responses, a feature is one line with its name and sizes, followed by its values.
static void write_features(id<Features> features) {
  FILE *file = fopen("features", "wb");
  NSArray *names = [features featureNames];
  for (Count index = 0; index < names->count; index++) {
    MLMultiArray *array = [[features featureValueForName:names->items[index]] multiArrayValue];
    if (!array) FAULT("Core ML was given a feature with no value.");
    fprintf(file, "%s", ((NSString *)names->items[index])->text);
    for (Count axis = 0; axis < array->shape->count; axis++)
      fprintf(file, " %d", ((NSNumber *)array->shape->items[axis])->value);
    fputc('\n', file);
    fwrite(array->values, sizeof(float), array->size, file);
  }
  fclose(file);
}

static id read_features(void) {
  FILE *file = fopen("features", "rb");
  id features = create_autoreleased([MLDictionaryFeatureProvider class]);
  for (char line[NAME_SIZE], name[NAME_SIZE]; HOST(fgets, line, sizeof line, file);) {
    MLMultiArray *array = objc_autorelease([MLMultiArray new]);
    sscanf(line, "%s %lu", name, &array->size);
    array->values = malloc(array->size * sizeof(float)), array->owns_values = true;
    fread(array->values, sizeof(float), array->size, file);
    append_item(append_item(features, concatenate_strings(name, "")), [MLFeatureValue featureValueWithMultiArray:array]);
  }
  fclose(file);
  return features;
}

DEFINE_CLASS(MLModel, int number;)
+ (id)compileModelAtURL:(NSURL *)source error:(id *)error {
  REQUIRE(source != nil);
  NSString *compiled = concatenate_strings([source path]->text, "c");
  HOST(link, [source path]->text, compiled->text);
  return [NSURL fileURLWithPath:compiled isDirectory:false];
}
+ (id)modelWithContentsOfURL:(NSURL *)compiled configuration:(id)unused error:(id *)error {
  MLModel *model = create_autoreleased(self);
  sscanf([compiled path]->text, "./%d", &model->number);
  send_model_request("load_model", model->number);
  return model;
}
- (id)predictionFromFeatures:(id)features options:(id)unused error:(id *)error {
  write_features(features);
  send_model_request("predict", number);
  return read_features();
}
@end
