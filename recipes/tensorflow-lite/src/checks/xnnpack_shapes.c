/* What XNNPACK's operators assume of their inputs' shapes and do not check. After a bad resize, one that lacked
   a check here would read or write past a tensor. patches/xnnpack-check-shapes.patch asks before each reshape. */
#include "checks/xnnpack_support.h"
#include "src/xnnpack/operator.h"
#include "src/xnnpack/subgraph.h"

static bool is_dynamic(const struct xnn_runtime_value* value) {
  return value->datatype == xnn_datatype_qdint8 || value->datatype == xnn_datatype_qduint8;
}

static bool window_fits(size_t input, size_t padding, size_t kernel, size_t dilation) {
  return input + padding > (kernel - 1) * dilation;
}

/* For an empty batch, convolutions and pools leave their output's height and width unset. */
static bool has_images(const struct xnn_shape* input) { return input->num_dims == 4 && input->dim[0]; }

/* An operator with a window allocates a pointer for each tap at each position, and does not check that product. */
static bool can_count_pointers(const struct xnn_operator* op, const struct xnn_shape* input, bool transposed) {
  const struct xnn_convolution_operator* c = op->convolution_op;
  const double height = (double)input->dim[1] * (transposed ? c->stride_height : 1) + c->padding_top + c->padding_bottom;
  const double width = (double)input->dim[2] * (transposed ? c->stride_width : 1) + c->padding_left + c->padding_right;
  const double position_count = transposed ? height * width : height / c->stride_height * width / c->stride_width;
  return position_count * c->kernel_height * c->kernel_width < SIZE_MAX / 2 / sizeof(void*);
}

static bool is_slice_in_bounds(const struct xnn_operator_data* node, const struct xnn_shape* input) {
  for (size_t i = 0; node->flags & SLICE_MUST_BE_IN_BOUNDS && i < input->num_dims; i++) {
    if ((size_t)node->ends[i] > input->dim[i]) return false;
  }
  return true;
}

static bool convolution_fits(const struct xnn_operator* op, const struct xnn_shape* input, bool transposed) {
  const struct xnn_convolution_operator* c = op->convolution_op;
  if (!has_images(input) || !can_count_pointers(op, input, transposed)) return false;
  if (input->dim[3] != c->groups * c->group_input_channels) return false;
  if (transposed || op->flags & XNN_FLAG_TENSORFLOW_SAME_PADDING) return true;
  return window_fits(input->dim[1], c->padding_top + c->padding_bottom, c->kernel_height, c->dilation_height) &&
         window_fits(input->dim[2], c->padding_left + c->padding_right, c->kernel_width, c->dilation_width);
}

/* Gives the rank if the shape has no such axis. */
static size_t axis_of(const struct xnn_shape* shape, int64_t axis) {
  const size_t index = axis < 0 ? shape->num_dims + axis : axis;
  return index < shape->num_dims ? index : shape->num_dims;
}

static bool can_join(const struct xnn_shape* first, const struct xnn_shape* other, size_t axis) {
  if (other->num_dims != first->num_dims || axis == first->num_dims) return false;
  for (size_t i = 0; i < first->num_dims; i++) {
    if (i != axis && other->dim[i] != first->dim[i]) return false;
  }
  return true;
}

bool xnn_shapes_fit(const struct xnn_operator_data* node, const struct xnn_runtime_value* values) {
  const struct xnn_shape* input = &values[node->inputs[0]].shape;
  const size_t rank = input->num_dims;
  switch (node->type) {
    case xnn_node_type_convolution_2d:
    case xnn_node_type_depthwise_convolution_2d:
    case xnn_node_type_deconvolution_2d:
      return convolution_fits(node->operator_objects[0], input, node->type == xnn_node_type_deconvolution_2d);
    case xnn_node_type_fully_connected: { /* A 1x1 convolution becomes one too. */
      const struct xnn_shape* filter = &values[node->inputs[1]].shape;
      const size_t inner = node->flags & XNN_FLAG_TRANSPOSE_WEIGHTS ? 0 : filter->num_dims - 1;
      return rank && filter->num_dims && input->dim[rank - 1] == filter->dim[inner];
    }
    case xnn_node_type_argmax_pooling_2d:
      return has_images(input);
    case xnn_node_type_average_pooling_2d:
    case xnn_node_type_max_pooling_2d:
      return has_images(input) && can_count_pointers(node->operator_objects[0], input, false);
    case xnn_node_type_unpooling_2d:
      return has_images(input) && xnn_shape_match(input, &values[node->inputs[1]].shape);
    case xnn_node_type_concatenate:
      for (size_t i = 0; i < node->num_inputs; i++) {
        if (!can_join(input, &values[node->inputs[i]].shape, axis_of(input, node->axis))) return false;
      }
      return true;
    case xnn_node_type_even_split: {
      const size_t axis = axis_of(input, node->axis);
      return axis < rank && input->dim[axis] % node->num_outputs == 0;
    }
    case xnn_node_type_static_transpose:
      return rank == node->shape1.num_dims;
    case xnn_node_type_static_constant_pad:
    case xnn_node_type_static_slice: { /* Their bounds are for the model's own rank, which the output has. */
      const size_t defined = values[node->outputs[0]].shape.num_dims;
      return (rank == defined || !defined) && is_slice_in_bounds(node, input);
    }
    case xnn_node_type_static_expand_dims:
      return !node->num_reshape_dims ||
             node->reshape_dims[node->num_reshape_dims - 1] < rank + node->num_reshape_dims;
    case xnn_node_type_static_mean:
    case xnn_node_type_static_mean_squared:
    case xnn_node_type_static_reduce_max:
    case xnn_node_type_static_reduce_min:
    case xnn_node_type_static_sum:
    case xnn_node_type_static_sum_squared:
      for (size_t i = 0; i < node->num_reduction_axes; i++) {
        if (axis_of(input, node->reduction_axes[i]) == rank) return false;
      }
      return true;
    case xnn_node_type_softmax:
      return rank > 0;
    case xnn_node_type_convert: { /* Dynamic quantization finds the range of this many inner dimensions. */
      const struct xnn_runtime_value* output = &values[node->outputs[0]];
      const size_t inner = output->quantization.num_nonbatch_dims;
      return !is_dynamic(output) || (rank >= inner && xnn_shape_multiply_trailing_dims(input, rank - inner));
    }
    default:
      return true;
  }
}
