// MTLDevice, and the resources and shaders that it creates.
#include "metal.h"

enum { GUARD = 16384, ALIGNMENT = 16, ROW_ALIGNMENT = 64, MAX_BUFFER_BYTES = 1 << 30, MAX_TEXTURE_SIZE = 16384 };
enum { TEXTURE_2D = 2, SHADER_READ = 1, STORAGE_PRIVATE = 2, STORAGE_SHIFT = 4, KNOWN_OPTIONS = 0x331 };
enum { RGBA16_FLOAT = 115, RGBA32_FLOAT = 125 };

char *gpu_memory;
static Count memory_size, memory_used = GUARD;
static FILE *to_gpu, *from_gpu;
static pthread_mutex_t gpu_mutex = PTHREAD_MUTEX_INITIALIZER;

__attribute__((constructor)) static void connect_to_gpu(void) {
  int memory, socket;
  sscanf(getenv("GPU_LINK"), "%d %d %lu", &socket, &memory, &memory_size);
  to_gpu = (FILE *)HOST(fdopen, socket, "w"), from_gpu = (FILE *)HOST(fdopen, socket, "r");
  gpu_memory = mmap(NULL, memory_size, PROT_NONE, MAP_SHARED, memory, 0);
}

void gpu_send_request(const char *lines) {
  pthread_mutex_lock(&gpu_mutex);
  fprintf(to_gpu, "%sanswer\n", lines);
  fflush(to_gpu);
  if ((int)HOST(fgetc, from_gpu) == EOF) HOST(_exit, 1);  // The GPU process's exit reports the cause.
  pthread_mutex_unlock(&gpu_mutex);
}

static Count round_up(Count size, Count multiple) { return (size + multiple - 1) / multiple * multiple; }

Count gpu_reserve(Count length) {
  Count mapped_bytes = round_up(length, GUARD), start_offset = __sync_fetch_and_add(&memory_used, mapped_bytes + GUARD);
  if (start_offset + mapped_bytes > memory_size) LIMIT("room for more than %lu GB of buffers", memory_size >> 30);
  mprotect(gpu_memory + start_offset, mapped_bytes, PROT_READ | PROT_WRITE);
  return start_offset + mapped_bytes - round_up(length, ALIGNMENT);
}

static Count get_texel_size(Count format) {
  if (format != RGBA16_FLOAT && format != RGBA32_FLOAT) LIMIT("the pixel format %lu", format);
  return format == RGBA16_FLOAT ? 8 : 16;
}

#define DEFINE_PROPERTY(name, Name) -(Count)name { return properties.name; } -(void)set##Name:(Count)value { properties.name = value; }

@implementation MTLTextureDescriptor
DEFINE_PROPERTY(textureType, TextureType)
DEFINE_PROPERTY(pixelFormat, PixelFormat)
DEFINE_PROPERTY(width, Width)
DEFINE_PROPERTY(height, Height)
DEFINE_PROPERTY(depth, Depth)
DEFINE_PROPERTY(mipmapLevelCount, MipmapLevelCount)
DEFINE_PROPERTY(sampleCount, SampleCount)
DEFINE_PROPERTY(arrayLength, ArrayLength)
DEFINE_PROPERTY(storageMode, StorageMode)
DEFINE_PROPERTY(usage, Usage)
- (id)init {
  properties.textureType = TEXTURE_2D, properties.usage = SHADER_READ;
  properties.width = properties.height = properties.depth = properties.arrayLength = properties.mipmapLevelCount = properties.sampleCount = 1;
  return self;
}
+ (id)texture2DDescriptorWithPixelFormat:(Count)format width:(Count)width height:(Count)height mipmapped:(bool)unused {
  MTLTextureDescriptor *descriptor = [self new];
  descriptor->properties.pixelFormat = format, descriptor->properties.width = width, descriptor->properties.height = height;
  return objc_autorelease(descriptor);
}
@end

@implementation MTLTexture
- (void)dealloc {
  objc_release(memory);
  [super dealloc];
}
@end

@implementation MTLBuffer
- (Count)length { return length; }
- (Count)storageMode { return storageMode; }
- (void *)contents { return storageMode == STORAGE_PRIVATE ? NULL : gpu_memory + start; }
- (id)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor offset:(Count)offset bytesPerRow:(Count)row {
  Count width = descriptor->properties.width, height = descriptor->properties.height;
  if (descriptor->properties.textureType != TEXTURE_2D) LIMIT("the texture type %lu", descriptor->properties.textureType);
  REQUIRE(width && height && width <= MAX_TEXTURE_SIZE && height <= MAX_TEXTURE_SIZE);
  REQUIRE(descriptor->properties.storageMode == storageMode);
  REQUIRE(row >= width * get_texel_size(descriptor->properties.pixelFormat) && offset + row * height <= length);
  REQUIRE(row % ROW_ALIGNMENT == 0 && offset % ROW_ALIGNMENT == 0);
  MTLTexture *texture = [MTLTexture new];
  texture->properties = descriptor->properties;
  texture->memory = objc_retain(self), texture->offset = offset, texture->bytesPerRow = row;
  return texture;
}
- (void)dealloc {
  Count start_offset = start / GUARD * GUARD;
  mprotect(gpu_memory + start_offset, round_up(start + length, GUARD) - start_offset, PROT_NONE);
  [super dealloc];
}
@end

@interface MTLCompileOptions : NSObject {
 @public
  NSMutableDictionary *macros;
}
@end

@implementation MTLCompileOptions
- (void)setFastMathEnabled:(bool)unused {}
- (void)setPreprocessorMacros:(id)value { objc_storeStrong(&macros, value); }
- (void)setLanguageVersion:(Count)languageVersion {
  Count newest = strtoul(getenv("NEWEST_METAL_LANGUAGE"), NULL, 10);
  REQUIRE(languageVersion >> 16 && languageVersion <= newest);
}
- (void)dealloc {
  objc_release(macros);
  [super dealloc];
}
@end

@implementation MTLComputePipelineState
- (Count)maxTotalThreadsPerThreadgroup { return MAX_THREADS; }
@end

@interface MTLFunction : NSObject {
 @public
  int shader;
}
@end

@implementation MTLFunction
@end

@interface MTLLibrary : NSObject {
 @public
  int shader;
}
@end

@implementation MTLLibrary
- (id)newFunctionWithName:(NSString *)name {
  if (strcmp(name->text, "ComputeFunction")) LIMIT("a kernel that is named %s", name->text);
  MTLFunction *function = [MTLFunction new];
  function->shader = shader;
  return function;
}
@end

@interface MTLDevice : NSObject
@end

@implementation MTLDevice
- (id)name { return [NSString stringWithUTF8String:getenv("GPU_NAME")]; }
- (Size)maxThreadsPerThreadgroup { return (Size){MAX_THREADS, MAX_THREADS, MAX_THREADS}; }
- (Count)maxBufferLength { return MAX_BUFFER_BYTES; }
- (Count)minimumLinearTextureAlignmentForPixelFormat:(Count)format { return ROW_ALIGNMENT; }
- (id)newCommandQueue {
  MTLCommandQueue *queue = [MTLCommandQueue new];
  queue->device = objc_retain(self);
  return queue;
}
- (id)newBufferWithLength:(Count)length options:(Count)options {
  REQUIRE(length > 0 && length <= MAX_BUFFER_BYTES);
  REQUIRE(!(options & ~KNOWN_OPTIONS));
  MTLBuffer *buffer = [MTLBuffer new];
  buffer->start = gpu_reserve(length), buffer->length = length, buffer->storageMode = options >> STORAGE_SHIFT & 3;
  return buffer;
}
- (id)newBufferWithBytes:(const void *)bytes length:(Count)length options:(Count)options {
  MTLBuffer *buffer = [self newBufferWithLength:length options:options];
  memcpy(gpu_memory + buffer->start, bytes, length);
  return buffer;
}
- (id)newTextureWithDescriptor:(MTLTextureDescriptor *)descriptor {
  Count row = round_up(descriptor->properties.width * get_texel_size(descriptor->properties.pixelFormat), ROW_ALIGNMENT);
  Count options = descriptor->properties.storageMode << STORAGE_SHIFT;
  MTLBuffer *memory = [self newBufferWithLength:row * descriptor->properties.height options:options];
  id texture = [memory newTextureWithDescriptor:descriptor offset:0 bytesPerRow:row];
  objc_release(memory);
  return texture;
}
- (id)newLibraryWithSource:(NSString *)source options:(MTLCompileOptions *)options error:(id *)error {
  static int shader_count;
  MTLLibrary *library = [MTLLibrary new];
  library->shader = __sync_fetch_and_add(&shader_count, 1);
  char text_buffer[64];
  snprintf(text_buffer, sizeof text_buffer, "%d.metal", library->shader);
  FILE *file = fopen(text_buffer, "w");
  NSMutableDictionary *macros = options ? options->macros : nil;
  for (Count index = 0; macros && index < macros->count; index++)
    fprintf(file, "#define %s %s\n", macros->keys[index]->text, macros->values[index]->text);
  fprintf(file, "#line 1\n%s", source->text);
  fclose(file);
  snprintf(text_buffer, sizeof text_buffer, "compile %d\n", library->shader);
  gpu_send_request(text_buffer);
  return library;
}
- (id)newComputePipelineStateWithFunction:(MTLFunction *)function error:(id *)error {
  REQUIRE(function != nil);
  MTLComputePipelineState *state = [MTLComputePipelineState new];
  state->shader = function->shader;
  return state;
}
@end

id MTLCreateSystemDefaultDevice(void) {
  return *getenv("GPU_NAME") ? [MTLDevice new] : nil;
}
