// Metal's objects. They validate each call as Apple's validation layer does, and send text commands to gpu.py.
#pragma once
#include "objects.h"

#define REQUIRE(rule) ((rule) ? (void)0 : FAULT("The system refuses %s, where this must hold: " #rule ".", (char *)_cmd))

typedef struct { Count width, height, depth; } Size;
typedef struct { Count x, y, z; } Origin;
enum { MAX_BINDINGS = 31, MAX_THREADS = 1024 };

// Memory shared with the GPU process. Each allocation is followed by an inaccessible guard page.
extern char *gpu_memory;
Count gpu_reserve(Count length);
void gpu_send_request(const char *lines);

@interface MTLBuffer : NSObject {
 @public
  Count start, length, storageMode;
}
@end

@interface MTLTextureDescriptor : NSObject {
 @public
  struct {
    Count textureType, pixelFormat, width, height, depth, mipmapLevelCount, sampleCount, arrayLength, storageMode, usage;
  } properties;
}
@end

@interface MTLTexture : MTLTextureDescriptor {
 @public
  MTLBuffer *memory;
  Count offset, bytesPerRow;
}
@end

@interface MTLComputePipelineState : NSObject {
 @public
  int shader;
}
@end

@interface MTLCommandQueue : NSObject {
 @public
  id device;
}
@end
