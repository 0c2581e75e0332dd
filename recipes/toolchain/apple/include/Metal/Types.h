// Metal's structs and constants.
#pragma once

#include <Foundation/Foundation.h>

// In C++, `A | B` is an integer, so a set of flags has to be an integer type and not the enum's own.
#define FORGE_ENUM(name) enum name : NSUInteger name; enum name : NSUInteger
#define FORGE_FLAGS(name) NSUInteger name; enum : name

typedef struct {
  NSUInteger width, height, depth;
} MTLSize;

typedef struct {
  NSUInteger x, y, z;
} MTLOrigin;

static inline MTLSize MTLSizeMake(NSUInteger width, NSUInteger height, NSUInteger depth) {
  MTLSize size = {width, height, depth};
  return size;
}

static inline MTLOrigin MTLOriginMake(NSUInteger x, NSUInteger y, NSUInteger z) {
  MTLOrigin origin = {x, y, z};
  return origin;
}

typedef FORGE_ENUM(MTLPixelFormat) {
  MTLPixelFormatInvalid = 0,
  MTLPixelFormatRGBA8Unorm = 70,
  MTLPixelFormatRGBA8Snorm = 72,
  MTLPixelFormatRGBA8Uint = 73,
  MTLPixelFormatRGBA8Sint = 74,
  MTLPixelFormatRGBA16Unorm = 110,
  MTLPixelFormatRGBA16Snorm = 112,
  MTLPixelFormatRGBA16Uint = 113,
  MTLPixelFormatRGBA16Sint = 114,
  MTLPixelFormatRGBA16Float = 115,
  MTLPixelFormatRGBA32Uint = 123,
  MTLPixelFormatRGBA32Sint = 124,
  MTLPixelFormatRGBA32Float = 125,
};

typedef FORGE_ENUM(MTLTextureType) {
  MTLTextureType2D = 2,
  MTLTextureType2DArray = 3,
  MTLTextureType3D = 7,
  MTLTextureTypeTextureBuffer = 9,
};

typedef FORGE_ENUM(MTLStorageMode) {
  MTLStorageModePrivate = 2,
};

typedef FORGE_ENUM(MTLLanguageVersion) {
  MTLLanguageVersion1_1 = 0x10001,
  MTLLanguageVersion1_2 = 0x10002,
  MTLLanguageVersion2_0 = 0x20000,
  MTLLanguageVersion2_1 = 0x20001,
  MTLLanguageVersion2_2 API_AVAILABLE(macos(10.15), ios(13.0)) = 0x20002,
  MTLLanguageVersion2_3 API_AVAILABLE(macos(11.0), ios(14.0)) = 0x20003,
};

typedef FORGE_FLAGS(MTLResourceOptions) {
  MTLResourceStorageModeShared = 0,
  MTLResourceHazardTrackingModeUntracked = 1 << 8,
};

typedef FORGE_FLAGS(MTLResourceUsage) {
  MTLResourceUsageRead = 1 << 0,
  MTLResourceUsageWrite = 1 << 1,
};

typedef FORGE_FLAGS(MTLTextureUsage) {
  MTLTextureUsageShaderRead = 1 << 0,
  MTLTextureUsageShaderWrite = 1 << 1,
};

typedef FORGE_FLAGS(MTLPipelineOption) {
  MTLPipelineOptionNone = 0,
};

typedef FORGE_FLAGS(MTLIndirectCommandType) {
  MTLIndirectCommandTypeConcurrentDispatch API_AVAILABLE(macos(11.0), ios(13.0)) = 1 << 5,
};

#undef FORGE_ENUM
#undef FORGE_FLAGS
