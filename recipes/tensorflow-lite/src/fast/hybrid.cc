#include "fast/hybrid.h"

#include <cpuinfo.h>
#include <immintrin.h>

#include <algorithm>

// Without FMA, so that each product is rounded as upstream's is.
#define AVX2 __attribute__((target("avx2")))

namespace tflite {
namespace {

constexpr int kLanes = 16;
constexpr int64_t kProductsPerThread = 4 << 20;

bool HasAvx2() {
  static const bool has_avx2 = cpuinfo_initialize() && cpuinfo_has_x86_avx2();
  return has_avx2;
}

// Upstream rounds the channels past a multiple of four in another order.
bool IsSupported(const DepthwiseParams& params, int channels) {
  return params.depth_multiplier == 1 && channels >= kLanes && channels % 4 == 0 && HasAvx2();
}

AVX2 void ComputeRange(const float* values, int size, float* minimum, float* maximum) {
  __m256 low = {}, high = {};
  for (int index = 0; index < size; index += kLanes) {
    const float* source = values + std::min(index, size - kLanes);
    const __m256 first = _mm256_loadu_ps(source), second = _mm256_loadu_ps(source + 8);
    low = _mm256_min_ps(low, _mm256_min_ps(first, second));
    high = _mm256_max_ps(high, _mm256_max_ps(first, second));
  }
  *minimum = __builtin_reduce_min(low), *maximum = __builtin_reduce_max(high);
}

AVX2 void QuantizeValues(const float* values, int size, float factor, int offset, int8_t* quantized) {
  for (int index = 0; index < size; index += 8) {
    const __m256 scaled = _mm256_loadu_ps(values + index) * factor;
    const __m256 half = _mm256_or_ps(_mm256_and_ps(scaled, _mm256_set1_ps(-0.f)), _mm256_set1_ps(.5f));
    const __m256i integers = _mm256_add_epi32(_mm256_cvttps_epi32(scaled + half), _mm256_set1_epi32(offset));
    const __m128i shorts = _mm_packs_epi32(_mm256_castsi256_si128(integers), _mm256_extracti128_si256(integers, 1));
    _mm_storel_epi64(reinterpret_cast<__m128i*>(quantized + index), _mm_packs_epi16(shorts, shorts));
  }
}

AVX2 __m256i LoadWidened(const int8_t* bytes) {
  return _mm256_cvtepi8_epi16(_mm_loadu_si128(reinterpret_cast<const __m128i*>(bytes)));
}

// The part of the filter that overlaps the input, for one output pixel.
struct Window {
  const int8_t *input, *filter;
  int rows, columns;
  ptrdiff_t input_row, input_column, filter_row;
};

AVX2 inline void ComputePixel(const Window& w, int channels, int offset, float scale, const float* scales, const float* bias,
                              const DepthwiseParams& params, float* output) {
  const __m256i zero_point = _mm256_set1_epi16(offset);
  const __m256 low = _mm256_set1_ps(params.float_activation_min), high = _mm256_set1_ps(params.float_activation_max);
  for (int index = 0; index < channels; index += kLanes) {
    index = std::min(index, channels - kLanes);
    __m256i evens = {}, odds = {};
    for (int y = 0; y < w.rows; y++) {
      const int8_t *input = w.input + y * w.input_row + index, *filter = w.filter + y * w.filter_row + index;
      _Pragma("nounroll") for (int x = 0; x < w.columns; x++, input += w.input_column, filter += channels) {
        // The product is at most 255 * 128, which fits in 16 bits.
        const __m256i product = _mm256_mullo_epi16(_mm256_sub_epi16(LoadWidened(input), zero_point), LoadWidened(filter));
        evens = _mm256_add_epi32(evens, _mm256_madd_epi16(product, _mm256_set1_epi32(1)));
        odds = _mm256_add_epi32(odds, _mm256_srai_epi32(product, 16));
      }
    }
    const __v8si a = (__v8si)evens, b = (__v8si)odds;
    const __v8si sums[] = {__builtin_shufflevector(a, b, 0, 8, 1, 9, 2, 10, 3, 11),
                           __builtin_shufflevector(a, b, 4, 12, 5, 13, 6, 14, 7, 15)};
    for (int half = 0, first = index; half < 2; half++, first += 8) {
      const __m256 scaled = __builtin_convertvector(sums[half], __m256) * _mm256_loadu_ps(scales + first) * scale;
      _mm256_storeu_ps(output + first, _mm256_min_ps(_mm256_max_ps(scaled + _mm256_loadu_ps(bias + first), low), high));
    }
  }
}

// Returns the index of the first tap inside an input of `size`, and the number of taps inside it.
std::pair<int, int> FindValidTaps(int origin, int size, int taps, int dilation) {
  const int first = origin < 0 ? (dilation - 1 - origin) / dilation : 0;
  const bool is_within = origin + (taps - 1) * dilation < size;
  return {first, (is_within ? taps : (size - origin + dilation - 1) / dilation) - first};
}

}  // namespace

bool FastRange(const float* values, int size, float* minimum, float* maximum) {
  return size >= kLanes && HasAvx2() && (ComputeRange(values, size, minimum, maximum), true);
}

int FastQuantize(const float* values, int size, float factor, int offset, int8_t* quantized) {
  return HasAvx2() ? (QuantizeValues(values, size, factor, offset, quantized), size) : 0;
}

int FastHybridThreads(const DepthwiseParams& params, const RuntimeShape& filter, const RuntimeShape& output, int max_threads) {
  const int64_t products = int64_t{output.FlatSize()} * filter.Dims(1) * filter.Dims(2);
  return IsSupported(params, output.Dims(3)) ? std::min<int64_t>(max_threads, products / kProductsPerThread) : max_threads;
}

bool FastHybridDepthwise(const DepthwiseParams& params, const float* input_scales, const RuntimeShape& input_shape,
                         const int8_t* input, const RuntimeShape& filter_shape, const int8_t* filter, const float* bias,
                         const RuntimeShape& output_shape, float* output, const float* filter_scales,
                         const int32_t* input_offsets, int start, int end, int axis) {
  const int channels = output_shape.Dims(3), height = input_shape.Dims(1), width = input_shape.Dims(2);
  if (!IsSupported(params, channels)) return false;
  const int dilation_height = params.dilation_height_factor, dilation_width = params.dilation_width_factor;
  const ptrdiff_t input_row_size = ptrdiff_t{width} * channels, filter_row_size = filter_shape.Dims(2) * channels;
  for (int batch = axis ? 0 : start; batch < (axis ? output_shape.Dims(0) : end); batch++) {
    for (int y = axis ? start : 0; y < (axis ? end : output_shape.Dims(1)); y++) {
      const int top = y * params.stride_height - params.padding_values.height;
      const auto [row, rows] = FindValidTaps(top, height, filter_shape.Dims(1), dilation_height);
      for (int x = 0; x < output_shape.Dims(2); x++) {
        const int left = x * params.stride_width - params.padding_values.width;
        const auto [column, columns] = FindValidTaps(left, width, filter_shape.Dims(2), dilation_width);
        const Window window = {input + (batch * height + top + row * dilation_height) * input_row_size + (left + column * dilation_width) * channels,
                               filter + row * filter_row_size + column * channels,
                               rows, columns, dilation_height * input_row_size, dilation_width * channels, filter_row_size};
        ComputePixel(window, channels, input_offsets[batch], input_scales[batch], filter_scales, bias, params,
                     output + Offset(output_shape, batch, y, x, 0));
      }
    }
  }
  return true;
}

}  // namespace tflite
