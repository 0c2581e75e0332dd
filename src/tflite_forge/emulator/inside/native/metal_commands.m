// Command buffers. As on a device, they run asynchronously on another thread after they are committed.
#include "metal.h"

enum { MAX_INLINE_BYTES = 4096 };
typedef enum { OPEN, COMMITTED, SCHEDULED, COMPLETED } Stage;

@interface MTLCommandBuffer : NSObject {
 @public
  FILE *commands;
  char *text;
  size_t text_size;
  id *retained_objects;
  Count retained_count;
  Stage stage;
  bool is_encoding;
  void (^completion_handler)(id);
  MTLCommandBuffer *next;
}
@end

static void retain_resource(MTLCommandBuffer *buffer, id object) {
  buffer->retained_objects = realloc(buffer->retained_objects, (buffer->retained_count + 1) * sizeof(id));
  buffer->retained_objects[buffer->retained_count++] = objc_retain(object);
}

static void release_resources(MTLCommandBuffer *buffer) {
  while (buffer->retained_count) objc_release(buffer->retained_objects[--buffer->retained_count]);
}

static pthread_mutex_t queue_mutex = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t queue_changed = PTHREAD_COND_INITIALIZER;
static MTLCommandBuffer *queue_head, **queue_tail = &queue_head;
#define WAIT_THEN_RUN(condition, ...) do { \
    pthread_mutex_lock(&queue_mutex); \
    while (!(condition)) pthread_cond_wait(&queue_changed, &queue_mutex); \
    __VA_ARGS__; \
    pthread_cond_broadcast(&queue_changed); \
    pthread_mutex_unlock(&queue_mutex); \
  } while (0)

static void *run_queue(void *unused) {
  for (MTLCommandBuffer *buffer;;) {
    WAIT_THEN_RUN(queue_head, buffer = queue_head, buffer->stage = SCHEDULED);
    gpu_send_request(buffer->text);
    if (buffer->completion_handler) buffer->completion_handler(buffer);
    release_resources(buffer);
    WAIT_THEN_RUN(true, buffer->stage = COMPLETED, queue_head = buffer->next, queue_tail = queue_head ? queue_tail : &queue_head, objc_release(buffer));
  }
}

static void start_queue(void) { pthread_create(&(pthread_t){0}, NULL, run_queue, NULL); }
void metal_wait_until_idle(void) { WAIT_THEN_RUN(!queue_head); }

@interface MTLCommandEncoder : NSObject {
 @public
  MTLCommandBuffer *buffer;
  bool has_ended, has_pipeline;
}
@end

@implementation MTLCommandEncoder
- (void)endEncoding {
  REQUIRE(!has_ended);
  has_ended = true, buffer->is_encoding = false;
}
- (void)dealloc {
  REQUIRE(has_ended);
  objc_release(buffer);
  [super dealloc];
}
@end

@interface MTLComputeCommandEncoder : MTLCommandEncoder
@end

@implementation MTLComputeCommandEncoder
- (void)setComputePipelineState:(MTLComputePipelineState *)state {
  REQUIRE(!has_ended && state != nil);
  retain_resource(buffer, state), has_pipeline = true;
  fprintf(buffer->commands, "use %d\n", state->shader);
}
- (void)setBuffer:(MTLBuffer *)memory offset:(Count)offset atIndex:(Count)index {
  REQUIRE(!has_ended && index < MAX_BINDINGS && memory != nil);
  retain_resource(buffer, memory);
  REQUIRE(offset < memory->length);
  fprintf(buffer->commands, "buffer %lu %lu %lu\n", index, memory->start + offset, memory->length - offset);
}
- (void)setBytes:(const void *)bytes length:(Count)length atIndex:(Count)index {
  REQUIRE(!has_ended && index < MAX_BINDINGS && length <= MAX_INLINE_BYTES);
  Count start = gpu_reserve(length);
  memcpy(gpu_memory + start, bytes, length);
  fprintf(buffer->commands, "buffer %lu %lu %lu\n", index, start, length);
}
- (void)setTexture:(MTLTexture *)texture atIndex:(Count)index {
  REQUIRE(!has_ended && index < MAX_BINDINGS && texture != nil);
  retain_resource(buffer, texture);
  fprintf(buffer->commands, "texture %lu %lu %lu %lu %lu %lu %lu\n", index, texture->memory->start + texture->offset,
          texture->bytesPerRow, texture->properties.width, texture->properties.height, texture->properties.pixelFormat,
          texture->properties.usage);
}
- (void)dispatchThreadgroups:(Size)groups threadsPerThreadgroup:(Size)threads {
  Count group_size = threads.width * threads.height * threads.depth;
  REQUIRE(!has_ended && has_pipeline);
  REQUIRE(groups.width && groups.height && groups.depth && group_size && group_size <= MAX_THREADS);
  fprintf(buffer->commands, "dispatch %lu %lu %lu %lu %lu %lu\n", groups.width, groups.height, groups.depth,
          threads.width, threads.height, threads.depth);
}
@end

@interface MTLBlitCommandEncoder : MTLCommandEncoder
@end

@implementation MTLBlitCommandEncoder
- (void)copyFromBuffer:(MTLBuffer *)from sourceOffset:(Count)offset sourceBytesPerRow:(Count)row
    sourceBytesPerImage:(Count)image sourceSize:(Size)size toTexture:(MTLTexture *)to destinationSlice:(Count)slice
    destinationLevel:(Count)level destinationOrigin:(Origin)origin {
  REQUIRE(!has_ended && from != nil && to != nil);
  retain_resource(buffer, from), retain_resource(buffer, to);
  if (slice || level || origin.x || origin.y || origin.z || size.width != to->properties.width || row > to->bytesPerRow)
    LIMIT("a copy into a part of a texture");
  REQUIRE(size.height <= to->properties.height && size.depth == 1 && offset + row * size.height <= from->length);
  fprintf(buffer->commands, "copy %lu %lu %lu %lu %lu\n", to->memory->start + to->offset, to->bytesPerRow,
          from->start + offset, row, size.height);
}
@end

static id begin_encoding(MTLCommandBuffer *buffer, MTLCommandEncoder *encoder, SEL _cmd) {
  REQUIRE(buffer->stage == OPEN && !buffer->is_encoding);
  buffer->is_encoding = true, encoder->buffer = objc_retain(buffer);
  fprintf(buffer->commands, "begin\n");
  return objc_autorelease(encoder);
}

@implementation MTLCommandBuffer
- (id)init {
  commands = (FILE *)HOST(open_memstream, &text, &text_size);
  return self;
}
- (id)computeCommandEncoder { return begin_encoding(self, [MTLComputeCommandEncoder new], _cmd); }
- (id)blitCommandEncoder { return begin_encoding(self, [MTLBlitCommandEncoder new], _cmd); }
- (void)addCompletedHandler:(void (^)(id))handler {
  REQUIRE(stage == OPEN);
  if (completion_handler) LIMIT("a second handler on one command buffer");
  completion_handler = _Block_copy(handler);
}
- (void)commit {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  REQUIRE(stage == OPEN && !is_encoding);
  pthread_once(&once, start_queue);
  fflush(commands);
  WAIT_THEN_RUN(true, stage = COMMITTED, *queue_tail = objc_retain(self), queue_tail = &next);
}
- (void)waitUntilScheduled {
  REQUIRE(stage != OPEN);
  WAIT_THEN_RUN(stage >= SCHEDULED);
}
- (void)waitUntilCompleted {
  REQUIRE(stage != OPEN);
  WAIT_THEN_RUN(stage == COMPLETED);
}
- (void)dealloc {
  if (completion_handler) _Block_release(completion_handler);
  release_resources(self), fclose(commands), free(text), free(retained_objects);
  [super dealloc];
}
@end

@implementation MTLCommandQueue
- (id)device { return device; }
- (id)commandBuffer { return objc_autorelease([MTLCommandBuffer new]); }
- (void)dealloc {
  objc_release(device);
  [super dealloc];
}
@end
