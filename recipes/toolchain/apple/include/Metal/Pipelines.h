// Compiling a shader and giving it arguments.
#pragma once

#include <Metal/Resources.h>

@protocol MTLArgumentEncoder <NSObject>
@property(readonly) NSUInteger encodedLength;
- (void)setArgumentBuffer:(id<MTLBuffer>)buffer offset:(NSUInteger)offset;
- (void)setBuffer:(id<MTLBuffer>)buffer offset:(NSUInteger)offset atIndex:(NSUInteger)index;
- (void)setTexture:(id<MTLTexture>)texture atIndex:(NSUInteger)index;
- (void *)constantDataAtIndex:(NSUInteger)index;
@end

@protocol MTLFunction <NSObject>
- (id<MTLArgumentEncoder>)newArgumentEncoderWithBufferIndex:(NSUInteger)index;
@end

@protocol MTLLibrary <NSObject>
- (id<MTLFunction>)newFunctionWithName:(NSString *)name;
@end

@protocol MTLComputePipelineState <NSObject>
@property(readonly) NSUInteger maxTotalThreadsPerThreadgroup;
@end

#pragma GCC visibility push(default)

@interface MTLCompileOptions : NSObject
@property(nonatomic, copy) NSDictionary<NSString *, NSObject *> *preprocessorMacros;
@property(nonatomic) BOOL fastMathEnabled;
@property(nonatomic) MTLLanguageVersion languageVersion;
@end

@interface MTLComputePipelineDescriptor : NSObject
@property(nonatomic, strong) id<MTLFunction> computeFunction;
@property(nonatomic) BOOL supportIndirectCommandBuffers API_AVAILABLE(macos(11.0), ios(13.0));
@end

#pragma GCC visibility pop
