// Float kernels for any vector width. The including file defines LANES, ROWS, Vector, Mask, make_lane_mask, load,
// load_masked, store_masked, multiply_add, vector_min, vector_max, HAS_MASKS and NAME.

#include "stage.h"

#define UNROLLED _Pragma("unroll")
#define TILE 16  // XNNPACK packs this many channels together: their biases, then each tap, column by column.
#define POINTERS (LANES / 2)
typedef uint64_t Pointers __attribute__((vector_size(sizeof(Vector)), aligned(8), may_alias));

// Computes PIXELS adjacent pixels at a time, so that each input is loaded once instead of SIZE times. Each sum
// accumulates its terms in XNNPACK's order.
static inline __attribute__((always_inline)) void compute_depthwise_row(const int SIZE, const int STRIDE, const int PIXELS,
                                                                        const struct stage* stage, size_t channels,
                                                                        size_t batch, size_t y) {
  const struct dwconv_context* c = stage->context;
  const struct xnn_convolution_operator* conv = stage->op->convolution_op;
  const size_t pixel = stage->op->input_pixel_stride * sizeof(float);
  const uintptr_t image = stage->inputs[0].start + batch * c->input_batch_stride, zero = (uintptr_t)c->zero;
  const size_t width = c->output_width, step = c->output_pixel_stride;
  const float* weights = c->packed_weights;
  char* output = (char*)c->output + batch * c->output_batch_stride + y * c->output_height_stride;
  const Vector low = c->params.f32.scalar.min - (Vector){0}, high = c->params.f32.scalar.max - (Vector){0};
  Pointers lane_indices;
  for (int i = 0; i < POINTERS; i++) lane_indices[i] = i;
  const Pointers steps = lane_indices * pixel;
  const size_t prefetch_offset = conv->stride_height * conv->input_width * pixel;
  const int COLUMNS = (PIXELS - 1) * STRIDE + SIZE;
  for (size_t x = 0; x < width; x += PIXELS) {
    x = min(x, width - PIXELS);
    XNN_ALIGN(64) uintptr_t inputs[5][24];
    UNROLLED for (int ky = 0; ky < SIZE; ky++) {
      const size_t top = y * conv->stride_height + ky * conv->dilation_height - conv->padding_top;
      const size_t left = x * STRIDE - conv->padding_left, valid_width = top < conv->input_height ? conv->input_width : 0;
      const uintptr_t start = image + (top * conv->input_width + left) * pixel;
      UNROLLED for (int i = 0; i < COLUMNS; i += POINTERS) {
        const Pointers addresses = start + i * pixel + steps, is_inside = (Pointers)(left + i + lane_indices < valid_width);
        *(Pointers*)&inputs[ky][i] = (addresses & is_inside) | (zero & ~is_inside);
      }
    }
    for (size_t channel = 0; channel < channels; channel += LANES) {
      const Mask mask = make_lane_mask(channels - channel);
      const float* w = weights + channel / TILE * TILE * (1 + SIZE * SIZE) + channel % TILE;
      const float* reloaded = w;
      Vector sums[8];
      __asm__("" : : "r"(inputs) : "memory");  // Otherwise the pointers are copied to the stack one by one.
      UNROLLED for (int p = 0; p < PIXELS; p++) sums[p] = load(w);
      UNROLLED for (int column = 0; column < COLUMNS; column++) {
        UNROLLED for (int ky = 0; ky < SIZE; ky++) {
          const Vector input = load_masked(mask, (const float*)inputs[ky][column] + channel);
          // The next output row reads new input rows, in an order that the hardware prefetcher does not predict.
          if (SIZE == 5 && ky >= SIZE - STRIDE && column < PIXELS * STRIDE) {
            __builtin_prefetch((const float*)(inputs[ky][column] + prefetch_offset) + channel, 0, 2);
          }
          // The sums and 25 weights do not fit in the registers, so some weights are reloaded for each column.
          const bool is_in_register = SIZE == 3 || (HAS_MASKS && ky < 4);
          if (!is_in_register) __asm__("" : "+r"(reloaded));
          UNROLLED for (int p = 0; p < PIXELS; p++) {
            const int kx = column - p * STRIDE;
            if (kx < 0 || kx >= SIZE) continue;
            sums[p] = multiply_add(input, load((is_in_register ? w : reloaded) + TILE * (1 + kx * SIZE + ky)), sums[p]);
            // Without this barrier, the compiler finishes one sum at a time and spills the inputs to the stack.
            if (SIZE == 5) __asm__ volatile("" : "+v"(sums[p]));
          }
        }
      }
      UNROLLED for (int p = 0; p < PIXELS; p++) {
        store_masked(mask, (float*)(output + (x + p) * step) + channel, vector_min(high, vector_max(low, sums[p])));
      }
    }
  }
}

static size_t compute_depthwise(const struct stage* stage, size_t batch, size_t y) {
  const struct dwconv_context* c = stage->context;
  const size_t size = stage->op->convolution_op->kernel_width, stride = stage->op->convolution_op->stride_width;
  const size_t channels = HAS_MASKS || c->groups % LANES == 0 ? c->groups : round_down_po2(c->groups, TILE);
  size_t pixels = 6;
  for (size_t candidate = 7; candidate <= min(8, c->output_width); candidate++) {
    if (round_up(c->output_width, candidate) <= round_up(c->output_width, pixels)) pixels = candidate;
  }
#define CASE(SIZE, STRIDE, PIXELS) \
  if (size == SIZE && stride == STRIDE && pixels == PIXELS) compute_depthwise_row(SIZE, STRIDE, PIXELS, stage, channels, batch, y);
#define CASES(SIZE, STRIDE) CASE(SIZE, STRIDE, 6) CASE(SIZE, STRIDE, 7) CASE(SIZE, STRIDE, 8)
  CASES(3, 1) CASES(3, 2) CASES(5, 1) CASES(5, 2)
  return channels;
}

// Requires at least LANES channels. The last vector may overlap the previous vector.
static void compute_max_pool(const struct max_pooling_context* c, size_t batch, size_t y) {
  const char* row = (const char*)c->indirect_input + y * c->indirect_input_height_stride;
  const size_t offset = c->input_offset + batch * c->input_batch_stride, channels = c->channels, size = c->pooling_size;
  char* output = (char*)c->output + batch * c->output_batch_stride + y * c->output_height_stride;
  const Vector low = c->params.f32.scalar.min - (Vector){0}, high = c->params.f32.scalar.max - (Vector){0};
  for (size_t x = 0; x < c->output_width; x++) {
    const uintptr_t* inputs = (const uintptr_t*)(row + x * c->input_increment);
    for (size_t channel = 0; channel < channels; channel += LANES) {
      channel = min(channel, channels - LANES);
      Vector maximum = low;
      for (size_t i = 0; i < size; i++) maximum = vector_max(maximum, load((const float*)(inputs[i] + offset) + channel));
      store_masked(make_lane_mask(LANES), (float*)(output + x * c->output_increment) + channel, vector_min(high, maximum));
    }
  }
}

static inline __attribute__((always_inline)) void multiply_tile(const int VECTORS, const struct product* p,
                                                                const char* input, char* output, size_t column) {
  const size_t depth = p->depth, panel = p->panel, step = p->input_step;
  const float* weights[3];
  Vector sums[ROWS][3];
  UNROLLED for (int v = 0; v < VECTORS; v++) {
    const size_t first_column = column + v * LANES, panel_offset = first_column & (panel - 1);
    weights[v] = p->weights + (first_column - panel_offset) * (1 + p->segment_count * depth) + panel_offset;
    UNROLLED for (int row = 0; row < ROWS; row++) sums[row][v] = load(weights[v]);
  }
  for (size_t segment = 0, next = panel; segment < p->segment_count; segment++, input += p->segment_step) {
    _Pragma("nounroll") for (const float *a = (const float*)input, *end = a + depth; a < end; a++, next += panel) {
      UNROLLED for (int row = 0; row < ROWS; row++) {
        const Vector input_value = *(const float*)((const char*)a + row * step) - (Vector){0};
        UNROLLED for (int v = 0; v < VECTORS; v++) sums[row][v] = multiply_add(input_value, load(weights[v] + next), sums[row][v]);
      }
    }
  }
  const Vector low = p->limits->scalar.min - (Vector){0}, high = p->limits->scalar.max - (Vector){0};
  UNROLLED for (int row = 0; row < ROWS; row++) {
    UNROLLED for (int v = 0; v < VECTORS; v++) {
      const size_t first_column = column + v * LANES;
      store_masked(make_lane_mask(v < VECTORS - 1 ? LANES : p->columns - first_column), (float*)(output + row * p->output_step) + first_column,
                   vector_min(high, vector_max(low, sums[row][v])));
    }
  }
}

static void multiply_tiles(const struct product* operands, size_t tiles) {
  const struct product p = *operands;
  for (size_t row = 0; row < tiles * ROWS; row += ROWS) {
    const char* input = p.input + row * p.input_step;
    char* output = p.output + row * p.output_step;
    for (size_t column = 0, vectors; column < p.columns; column += vectors * LANES) {
      const size_t remaining_vectors = divide_round_up(p.columns - column, LANES);
      vectors = min(remaining_vectors, remaining_vectors == 4 || !HAS_MASKS ? 2 : 3);
      if (vectors == 1) multiply_tile(1, &p, input, output, column);
      if (vectors == 2) multiply_tile(2, &p, input, output, column);
      if (vectors == 3) multiply_tile(3, &p, input, output, column);
    }
  }
}

const struct vector_kernels NAME = {LANES, ROWS, multiply_tiles, compute_depthwise, compute_max_pool};
