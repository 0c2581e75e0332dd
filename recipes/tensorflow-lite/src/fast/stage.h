// Operators that can compute a few rows of their output at a time. A row is the last dimension of a tensor.
#pragma once

#include "src/xnnpack/compute.h"
#include "src/xnnpack/operator.h"
#include "src/xnnpack/subgraph.h"

struct span {
  uintptr_t start, end;
  size_t row_bytes;  // Zero if any output row may read any part of the span.
};

struct stage {
  void (*run)(const struct stage*, size_t first_row, size_t rows);
  xnn_operator_t op;
  void* context;
  size_t rows;
  size_t unit;       // The row count must be a multiple of `unit`, except in the last block.
  size_t tile;       // A row count that is not a multiple of `tile` wastes computation.
  bool is_faster_alone;  // Whether `run` is faster than XNNPACK's implementation even outside a chain.
  struct span inputs[2], output;
};

// Initializes the stage. Returns false if the operator cannot run as a stage.
bool fast_init_stage(const struct xnn_runtime*, const struct xnn_operator_data*, struct stage*);

// Input rows multiplied by XNNPACK's packed float weights. A row has `segment_count` segments of `depth` values.
struct product {
  const char* input;
  size_t input_step, segment_count, segment_step, depth;
  const float* weights;
  size_t columns, panel;  // XNNPACK packs `panel` columns together: their biases, then a weight for each input.
  char* output;
  size_t output_step;
  const struct xnn_f32_minmax_params* limits;
};

struct vector_kernels {
  size_t lanes, tile;  // `multiply` computes `tile` rows at a time.
  void (*multiply)(const struct product*, size_t tiles);
  // These compute one image row. `depthwise` returns the number of channels that it computed.
  size_t (*depthwise)(const struct stage*, size_t batch, size_t y);
  void (*max_pool)(const struct max_pooling_context*, size_t batch, size_t y);
};
extern const struct vector_kernels fast_avx2, fast_avx512;
