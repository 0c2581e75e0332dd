// Recognises operators by the task that XNNPACK has set up for them, and runs some of their rows.

#include <string.h>

#include "stage.h"
#include "src/xnnpack/hardware-config.h"

#define MAX_WEIGHT_BYTES (512 << 10)  // Each block reads all the weights, so they must stay in a cache.
#define REPEATED_BYTES 1024
#define MAX_PIXEL_BYTES 32

// Selects vector kernels only on processors where they were benchmarked against XNNPACK's. Otherwise returns NULL.
static const struct vector_kernels* select_vector_kernels(void) {
#if XNN_ARCH_X86_64
  const uint64_t arch_features = xnn_init_hardware_config()->arch_flags;
  if (arch_features & xnn_arch_x86_avx512f) return &fast_avx512;
  if ((arch_features & xnn_arch_x86_avx2) && (arch_features & xnn_arch_x86_fma3)) return &fast_avx2;
#endif
  return NULL;
}

static void run_gemm(const struct stage* stage, size_t first, size_t rows) {
  xnn_compute_gemm(stage->context, 0, first, stage->op->compute->range[0], rows);
}

static void run_igemm(const struct stage* stage, size_t first, size_t rows) {
  xnn_compute_igemm(stage->context, 0, 0, 0, first, stage->op->compute->range[2], rows);
}

// XNNPACK's AVX-512 kernel for 16-column panels loads one value per multiplication. This processes three panels at a
// time.
static void run_wide_gemm(const struct stage* stage, size_t first, size_t rows) {
  const struct gemm_context* c = stage->context;
  const struct product product = {
      (const char*)c->a + first * c->a_stride, c->a_stride, 1, 0, c->k_scaled / sizeof(float), c->packed_w,
      stage->op->compute->range[0], 16, (char*)c->c + first * c->cm_stride, c->cm_stride, c->fused_params};
  const size_t remaining_rows = rows % select_vector_kernels()->tile;
  select_vector_kernels()->multiply(&product, rows / select_vector_kernels()->tile);
  run_gemm(stage, first + rows - remaining_rows, remaining_rows);
}

static bool can_widen(xnn_operator_t op, const struct gemm_context* c) {
  if (op->type != xnn_operator_type_fully_connected_nc_f32 || !select_vector_kernels() || select_vector_kernels()->lanes != 16) return false;
  const struct xnn_ukernel_gemm* microkernel = &op->ukernel.gemm_ukernels->gemm;
  return c->cn_stride == 16 * sizeof(float) && microkernel->kr * microkernel->sr == 1 && op->compute->range[0] > 16;
}

// With few channels, as in an RGB image, pointer handling dominates XNNPACK's kernel. Away from the edges, the pixels
// under one filter row are contiguous, as their weights are, so they need no pointers.
static void run_image_igemm(const struct stage* stage, size_t first, size_t rows) {
  const struct igemm_context* c = stage->context;
  const struct xnn_convolution_operator* conv = stage->op->convolution_op;
  const size_t line = conv->input_width * c->kc, step = conv->stride_width, mr = c->mr;
  for (const size_t end = first + rows; first < end;) {
    const size_t top = first / conv->output_width * conv->stride_height - conv->padding_top;
    const size_t left = first % conv->output_width * step - conv->padding_left;
    const size_t last_top = conv->input_height - conv->kernel_height, last_left = conv->input_width - conv->kernel_width;
    const size_t tiles = top <= last_top && left <= last_left ? min((last_left - left) / step + 1, end - first) / mr : 0;
    const struct product product = {
        (const char*)(stage->inputs[0].start + top * line + left * c->kc), step * c->kc, conv->kernel_height, line,
        conv->kernel_width * c->kc / sizeof(float), c->packed_w, stage->op->compute->range[2],
        stage->op->ukernel.igemm->nr, (char*)c->c + first * c->cm_stride, c->cm_stride, &c->params.f32};
    if (tiles) select_vector_kernels()->multiply(&product, tiles);
    else run_igemm(stage, first, min(mr, end - first));
    first += max(tiles, 1) * mr;
  }
}

static bool is_image_convolution(xnn_operator_t op, const struct igemm_context* c) {
  const struct xnn_convolution_operator* conv = op->convolution_op;
  const struct xnn_ukernel_igemm* microkernel = op->ukernel.igemm;
  return select_vector_kernels() && op->type == xnn_operator_type_convolution_nhwc_f32 && microkernel->kr * microkernel->sr == 1 &&
         c->mr == select_vector_kernels()->tile && microkernel->nr % select_vector_kernels()->lanes == 0 && c->kc <= MAX_PIXEL_BYTES &&
         (select_vector_kernels()->lanes == 16 || op->compute->range[2] % select_vector_kernels()->lanes == 0) &&
         c->kc == op->input_pixel_stride * sizeof(float) && conv->dilation_width * conv->dilation_height == 1 &&
         conv->kernel_width <= conv->input_width && conv->kernel_height <= conv->input_height;
}

static bool has_fast_depthwise(xnn_operator_t op) {
  const struct xnn_convolution_operator* conv = op->convolution_op;
  const size_t size = conv->kernel_width;
  return select_vector_kernels() && op->type == xnn_operator_type_convolution_nhwc_f32 && (size == 3 || size == 5) &&
         conv->kernel_height == size && op->ukernel.dwconv.primary_tile == size * size &&
         op->ukernel.dwconv.channel_tile == 16 && conv->stride_width <= 2 && conv->dilation_width == 1 &&
         conv->output_width >= 6;
}

static void run_depthwise(const struct stage* stage, size_t first, size_t rows) {
  struct dwconv_context* c = stage->context;
  for (size_t line = first / c->output_width; line < (first + rows) / c->output_width; line++) {
    const size_t batch = line / c->output_height, y = line % c->output_height;
    const size_t computed_channels = select_vector_kernels()->depthwise(stage, batch, y);
    if (computed_channels < c->groups) xnn_compute_dwconv_unipass(c, batch, y, computed_channels, c->groups - computed_channels);
  }
}

static void run_max_pool(const struct stage* stage, size_t first, size_t rows) {
  const size_t height = stage->op->compute->range[1];
  for (size_t line = first / stage->unit; line < (first + rows) / stage->unit; line++) {
    select_vector_kernels()->max_pool(stage->context, line / height, line % height);
  }
}

static void run_pad(const struct stage* stage, size_t first, size_t rows) {
  const struct pad_context* c = stage->context;
  c->pad_ukernel(rows, c->input_size[0], c->pre_paddings[0], c->post_paddings[0],
                 (const char*)c->input + first * c->input_stride[0], c->input_stride[0],
                 (char*)c->output + first * c->output_stride[0], c->output_stride[0], c->padding_value);
}

static void run_unary(const struct stage* stage, size_t first, size_t rows) {
  const size_t row = stage->inputs[0].row_bytes;
  xnn_compute_univector_contiguous(stage->context, first * row, rows * row);
}

static void run_lookup(const struct stage* stage, size_t first, size_t rows) {
  xnn_compute_lut_contiguous(stage->context, first * stage->output.row_bytes, rows * stage->output.row_bytes);
}

static void run_binary(const struct stage* stage, size_t first, size_t rows) {
  const size_t row = stage->output.row_bytes;
  xnn_compute_elementwise_binary_1d_tile(stage->context, first * row, rows * row);
}

// One operand is a single row, such as PRELU's slopes. Repeating that row lets one call compute many rows.
static void run_broadcast_binary(const struct stage* stage, size_t first, size_t rows) {
  struct elementwise_binary_context* c = stage->context;
  const size_t row = c->elements, copies = min(REPEATED_BYTES / row, rows / 4);
  if (copies < 2) return xnn_compute_elementwise_binary_1d(c, first, rows);
  XNN_ALIGN(64) char repeated[REPEATED_BYTES + XNN_EXTRA_BYTES];
  const bool is_a = c->a_stride[4] == 0;
  for (size_t i = 0; i < copies; i++) memcpy(repeated + i * row, is_a ? c->a : c->b, row);
  for (size_t byte_offset = first * row, end = byte_offset + rows * row; byte_offset < end; byte_offset += copies * row) {
    c->ukernel(min(copies * row, end - byte_offset), is_a ? repeated : (const char*)c->a + byte_offset,
               is_a ? (const char*)c->b + byte_offset : repeated, (char*)c->y + byte_offset, &c->params);
  }
}

static struct span get_span(const struct xnn_runtime_value* value, size_t rows) {
  const size_t bytes = xnn_runtime_tensor_get_size(value);
  const bool has_rows = xnn_shape_multiply_non_channel_dims(&value->shape) == rows && bytes % rows == 0;
  return (struct span){(uintptr_t)value->data, (uintptr_t)value->data + bytes, has_rows ? bytes / rows : 0};
}

// An operator that reads a window of an image depends on several input rows for each output row.
static void set_window(struct stage* s, void (*run)(const struct stage*, size_t, size_t), size_t unit) {
  s->run = run, s->unit = unit, s->is_faster_alone = run != run_igemm;
  s->inputs[0].row_bytes = 0;
}

static void select_run_function(struct stage* s) {
  xnn_operator_t op = s->op;
  const size_t* range = op->compute->range;
  const void* task = op->compute->task_1d;
  const size_t row = s->output.row_bytes, input_row = s->inputs[0].row_bytes;
  if (task == xnn_compute_gemm) {
    const struct gemm_context* c = s->context;
    const bool is_contiguous = c->a_stride == input_row && c->cm_stride == row && range[1] == s->rows;
    if (is_contiguous && range[0] * c->w_stride <= MAX_WEIGHT_BYTES) {
      s->is_faster_alone = can_widen(op, c);
      s->run = s->is_faster_alone ? run_wide_gemm : run_gemm, s->tile = c->mr;
    }
    s->inputs[1].row_bytes = 0;
  } else if (task == xnn_compute_igemm) {
    const struct igemm_context* c = s->context;
    const bool is_contiguous = range[0] * range[1] == 1 && range[3] == s->rows && c->cm_stride == row;
    if (is_contiguous && range[2] * c->w_stride <= MAX_WEIGHT_BYTES) {
      set_window(s, is_image_convolution(op, c) ? run_image_igemm : run_igemm, c->mr);
    }
  } else if (task == xnn_compute_dwconv_unipass) {
    if (has_fast_depthwise(op)) set_window(s, run_depthwise, op->convolution_op->output_width);
  } else if (task == xnn_compute_max_pooling) {
    const struct max_pooling_context* c = s->context;
    const bool is_float = op->type == xnn_operator_type_max_pooling_nhwc_f32;
    if (select_vector_kernels() && is_float && c->channels >= 16) set_window(s, run_max_pool, c->output_width);
  } else if (task == xnn_compute_pad_5d) {
    const struct pad_context* c = s->context;
    const bool is_channels = c->input_size[0] == input_row && c->output_size[0] == row && range[4] == s->rows;
    if (is_channels && c->input_size[1] == s->rows) s->run = run_pad, s->is_faster_alone = true;
  } else if (task == xnn_compute_univector_contiguous) {
    if (range[0] == s->rows * input_row) s->run = run_unary;
  } else if (task == xnn_compute_lut_contiguous) {
    if (range[0] == s->rows * row && input_row == row) s->run = run_lookup;
  } else if (task == xnn_compute_elementwise_binary_1d_tile) {
    if (range[0] == s->rows * row) s->run = run_binary;
  } else if (task == xnn_compute_elementwise_binary_1d) {
    const struct elementwise_binary_context* c = s->context;
    const struct span* broadcast_input = &s->inputs[input_row != 0];
    const bool has_row = broadcast_input->end - broadcast_input->start == row && c->a_stride[4] + c->b_stride[4] == row;
    if (has_row && c->elements == row && range[0] == s->rows) s->run = run_broadcast_binary, s->is_faster_alone = true;
  }
}

bool fast_init_stage(const struct xnn_runtime* runtime, const struct xnn_operator_data* data, struct stage* s) {
  xnn_operator_t op = data->operator_objects[0];
  if (!op || data->operator_objects[1] || data->num_outputs != 1 || data->workspace_size) return false;
  if (op->state != xnn_run_state_ready || data->type == xnn_node_type_concatenate) return false;
  for (int i = 1; i < op->num_compute_invocations; i++) {
    if (op->compute[i].type != xnn_parallelization_type_invalid) return false;
  }
  const struct xnn_runtime_value* output = &runtime->values[data->outputs[0]];
  const size_t rows = xnn_shape_multiply_non_channel_dims(&output->shape);
  if (rows < 16) return false;
  char* contexts = op->dynamic_context.gemm ? (char*)op->dynamic_context.gemm : (char*)&op->context;
  *s = (struct stage){NULL, op, contexts + op->compute->context_offset, rows, 1, 1, .output = get_span(output, rows)};
  for (size_t i = 0; i < data->num_inputs; i++) {
    const struct xnn_runtime_value* input = &runtime->values[data->inputs[i]];
    if (i < 2) s->inputs[i] = get_span(input, rows);
    else if (!xnn_value_is_static(input->allocation_type)) return false;
  }
  if (s->output.row_bytes) select_run_function(s);
  return s->run != NULL;
}
