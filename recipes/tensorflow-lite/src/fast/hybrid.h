// The depthwise convolution of dynamic-range models, which XNNPACK does not delegate. On x86_64, TensorFlow Lite
// emulates its Arm code. These AVX2 functions give bit-identical results. patches/hybrid-depthwise.patch calls them.
#pragma once

#include "tensorflow/lite/kernels/internal/types.h"

namespace tflite {

#ifdef __x86_64__
// Computes the minimum and maximum of zero and `values`. Returns false if the input or the processor is unsupported.
bool FastRange(const float* values, int size, float* minimum, float* maximum);
// Returns the number of values quantized, or 0 without AVX2. `size` must be a multiple of 8.
int FastQuantize(const float* values, int size, float factor, int offset, int8_t* quantized);
// Returns the number of threads, up to `max_threads`, that have enough work to justify their wake-up cost.
int FastHybridThreads(const DepthwiseParams&, const RuntimeShape& filter, const RuntimeShape& output, int max_threads);
// Computes the batches (`axis` 0) or rows (`axis` 1) from `start` to `end`. Returns false if they are unsupported.
bool FastHybridDepthwise(const DepthwiseParams&, const float* input_scales, const RuntimeShape& input_shape,
                         const int8_t* input, const RuntimeShape& filter_shape, const int8_t* filter, const float* bias,
                         const RuntimeShape& output_shape, float* output, const float* filter_scales,
                         const int32_t* input_offsets, int start, int end, int axis);
#else
#define FastRange(...) false
#define FastQuantize(...) 0
#define FastHybridThreads(params, filter, output, max_threads) (max_threads)
#define FastHybridDepthwise(...) false
#endif

}  // namespace tflite
