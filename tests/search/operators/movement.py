"""Operators that move elements without changing them."""

import numpy as np

from tests.search.builder import FLOAT, NUMERIC, REAL, create_op, require_operands
from tests.search.intervals import UnspecifiedResultError, apply_monotonic


def add_movement(builder, op, function, x):
    """`function` takes an array for each input of `op`. `x` is the input that contains the data."""
    return builder.add_operator(
        op, lambda *operands: apply_monotonic(function, *operands), like=x, is_exact=True
    )


def require_rank(values, rank):
    if values.ndim != rank:
        raise UnspecifiedResultError


def add_reshape(builder, name):
    x = builder.pick_operand(NUMERIC)
    remaining_count = int(np.prod(x.shape))
    shape = []
    for _ in range(builder.choose_option(1, 2, 2, 3, 3, 4, 4, 4, 5, 7) - 1):
        shape.append(builder.choose_option(1, *(n for n in range(1, 70) if remaining_count % n == 0)))
        remaining_count //= shape[-1]
    shape.append(remaining_count)
    if builder.is_drawn(0.3):
        shape = [size for size in x.shape if size > 1]
        shape.insert(builder.random.randint(0, len(shape)), 1)
    require_operands(len(shape) <= builder.max_rank)
    if builder.is_drawn(0.6):
        shape[builder.draw_axis(len(shape))] = -1
    op = create_op(name, [x, builder.add_parameter(shape)])
    if builder.is_drawn(0.15):
        op = create_op(name, [x], "Reshape", NewShape=np.array(shape, np.int32))
    add_movement(builder, op, lambda values, *_: values.reshape(shape), x)


def add_expand_dims(builder, name):
    x = builder.pick_operand(NUMERIC, max_rank=builder.max_rank - 1)
    axis = builder.draw_axis(len(x.shape) + 1)
    op = create_op(name, [x, builder.add_parameter(axis)])
    add_movement(builder, op, lambda values, _: np.expand_dims(values, axis), x)


def add_squeeze(builder, name):
    x = builder.pick_operand(NUMERIC, min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    op = create_op(name, [x], "Squeeze", SqueezeDims=np.array([axis], np.int32))
    add_movement(builder, op, lambda values: values.squeeze(axis), x)


def add_transpose(builder, name):
    x = builder.pick_operand(NUMERIC, 1, 6)
    rank = len(x.shape)
    order = builder.random.sample(range(rank), rank)
    if rank > 1 and builder.is_drawn(0.3):
        order = [*range(rank - 2), rank - 1, rank - 2]
    if builder.is_drawn(0.15):
        order = [builder.choose_option(axis, axis - rank) for axis in order]
    op = create_op(name, [x, builder.add_parameter(order)])
    add_movement(builder, op, lambda values, _: values.transpose(order), x)


def add_concatenation(builder, name):
    x = builder.pick_operand(NUMERIC, min_rank=1)
    axis = builder.choose_option(-1, builder.draw_axis(len(x.shape)))
    operands = [x]
    for _ in range(builder.choose_option(0, 1, 1, 1, 2, 3, 5)):
        shape = list(x.shape)
        shape[axis] = builder.choose_option(shape[axis], shape[axis], 1, 3, 4)
        operands.append(builder.add_operand(shape, x, shares_quantization=True))
    builder.random.shuffle(operands)
    op = create_op(name, operands, "Concatenation", Axis=axis)
    add_movement(builder, op, lambda *arrays: np.concatenate(arrays, axis), x)


def add_pack(builder, name):
    x = builder.pick_operand(NUMERIC, max_rank=4)
    axis = builder.draw_axis(len(x.shape) + 1)
    others = [
        builder.add_operand(x.shape, x, shares_quantization=True)
        for _ in range(builder.choose_option(0, 1, 2))
    ]
    op = create_op(name, [x, *others], "Pack", Axis=axis, ValuesCount=len(others) + 1)
    add_movement(builder, op, lambda *arrays: np.stack(arrays, axis), x)


def add_unpack(builder, name):
    x = builder.pick_operand((*REAL, "int32"), min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    count = x.shape[axis]
    require_operands(count <= 5)

    def unpack_values(values):
        if values.shape[axis] != count:
            raise ValueError("UNPACK has another number of outputs")
        return list(np.moveaxis(values, axis, 0))

    add_movement(builder, create_op(name, [x], "Unpack", Axis=axis, Num=count), unpack_values, x)


def add_split(builder, name):
    x = builder.pick_operand((*REAL, "int32"), min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    count = builder.choose_option(
        *(count for count in (1, 2, 2, 2, 3, 3, 4, 4, 5) if x.shape[axis] % count == 0)
    )
    op = create_op(name, [builder.add_parameter(axis), x], "Split", NumSplits=count)
    add_movement(builder, op, lambda _, values: np.split(values, count, axis), x)


def add_split_v(builder, name):
    x = builder.pick_operand((*REAL, "int32"), min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    cuts = sorted(builder.random.sample(range(1, x.shape[axis]), builder.choose_option(0, 1, 1, 2)))
    sizes = np.diff([0, *cuts, x.shape[axis]])
    if builder.is_drawn(0.4):
        sizes[-1] = -1

    def split_values(values, *_):
        if values.shape[axis] < max(cuts, default=0) or (sizes[-1] > 0 and values.shape[axis] != sizes.sum()):
            raise ValueError("the sizes of SPLIT_V do not add up")
        return np.split(values, cuts, axis)

    inputs = [x, builder.add_parameter(sizes), builder.add_parameter(axis)]
    add_movement(builder, create_op(name, inputs, "SplitV", NumSplits=len(sizes)), split_values, x)


def add_slice(builder, name):
    x = builder.pick_operand(NUMERIC, 1, 5)
    starts = [builder.choose_option(0, builder.random.randrange(size)) for size in x.shape]
    sizes = [
        builder.choose_option(
            -1 if builder.is_drawn(0.4) else size - start, builder.random.randint(1, size - start)
        )
        for start, size in zip(starts, x.shape, strict=True)
    ]

    def take_slice(values, *_):
        require_rank(values, len(starts))
        if any(
            start + max(size, 0) > limit
            for start, size, limit in zip(starts, sizes, values.shape, strict=True)
        ):
            raise ValueError("SLICE is out of bounds")
        return values[*(slice(a, None if n < 0 else a + n) for a, n in zip(starts, sizes, strict=True))]

    dtype = builder.choose_option("int32", "int32", "int32", "int64")
    op = create_op(name, [x, builder.add_parameter(starts, dtype), builder.add_parameter(sizes, dtype)])
    add_movement(builder, op, take_slice, x)


def add_strided_slice(builder, name):
    x = builder.pick_operand(NUMERIC, 1, 5)
    is_contiguous = builder.is_drawn(0.6)
    can_shrink = builder.is_drawn(0.2)
    masks = dict.fromkeys(["BeginMask", "EndMask", "ShrinkAxisMask"], 0)
    rows = []
    index = []
    for axis, size in enumerate(x.shape):
        stride = 1 if is_contiguous else builder.choose_option(1, 1, 2, 3, -1)
        start = builder.random.randrange(size)
        stop = builder.random.randint(start + 1, size)
        start, stop = (stop - 1, start - 1 - size) if stride < 0 else (start, stop)
        # Both bounds may count from the end, and either may be outside the axis, where it is clamped.
        start = builder.choose_option(start, start, start - size, start if start else -size - 2)
        stop = builder.choose_option(
            stop, stop - size if 0 < stop < size else stop, stop + 3 * (stop == size)
        )
        has_start = builder.is_drawn(0.7)
        has_stop = builder.is_drawn(0.7)
        if can_shrink and builder.is_drawn(0.4):
            start = builder.draw_axis(size)
            stride = 1
            has_start = True
            has_stop = True
            stop = start + 1
            masks["ShrinkAxisMask"] |= 1 << axis
            index.append(start)
        else:
            index.append(slice(start if has_start else None, stop if has_stop else None, stride))
        masks["BeginMask"] |= (not has_start) << axis
        masks["EndMask"] |= (not has_stop) << axis
        rows.append((start, stop, stride))

    def take_slice(values, *_):
        require_rank(values, len(index))
        try:
            return values[*index]
        except IndexError:
            raise UnspecifiedResultError from None

    inputs = [x, *map(builder.add_parameter, zip(*rows, strict=True))]
    add_movement(builder, create_op(name, inputs, "StridedSlice", **masks), take_slice, x)


def add_pad(builder, name):
    x = builder.pick_operand(REAL if name == "MIRROR_PAD" else (*REAL, "int32"), 1, 5)
    mode = builder.choose_option("reflect", "reflect", "symmetric") if name == "MIRROR_PAD" else "constant"
    limits = [3 if mode == "constant" else min(3, size - (mode == "reflect")) for size in x.shape]
    if len(x.shape) == 4 and builder.is_drawn(0.6):
        limits[0] = limits[3] = 0
    paddings = [
        [builder.choose_option(0, builder.random.randint(0, limit), limit) for _ in "ab"] for limit in limits
    ]
    inputs = [x, builder.add_parameter(paddings, builder.choose_option(*["int32"] * 7, "int64"))]
    op = create_op(name, inputs)
    if name == "PADV2":
        op.inputs.append(builder.add_operand(builder.choose_option((), (1,)), x, shares_quantization=True))
    if name == "MIRROR_PAD":
        op = create_op(name, inputs, "MirrorPad", Mode=int(mode == "symmetric"))

    def pad_values(values, _, fill=0):
        require_rank(values, len(paddings))
        if np.size(fill) != 1:
            raise ValueError("PADV2 takes one value")
        if mode == "constant":
            return np.pad(values, paddings, constant_values=np.asarray(fill).item())
        if (np.max(paddings, 1) > np.subtract(values.shape, mode == "reflect")).any():
            raise ValueError("MIRROR_PAD has more padding than input")
        return np.pad(values, paddings, mode)

    add_movement(builder, op, pad_values, x)


def add_tile(builder, name):
    x = builder.pick_operand((*FLOAT, "int8", "uint8", "int32"), min_rank=1)
    multiples = [builder.choose_option(1, 1, 2, 3) for _ in x.shape]

    def tile_values(values, _):
        require_rank(values, len(multiples))
        return np.tile(values, multiples)

    add_movement(builder, create_op(name, [x, builder.add_parameter(multiples)]), tile_values, x)


def add_gather(builder, name):
    x = builder.pick_operand((*REAL, "int32"), min_rank=1)
    axis = builder.draw_axis(len(x.shape))
    indices = builder.numbers.integers(
        0, x.shape[axis], builder.choose_option((), (1,), (3,), (4,), (6,), (2, 2))
    )
    index_tensor = builder.add_parameter(indices)
    if index_tensor.value is not None and builder.is_drawn(0.3):
        builder.fixed_inputs[index_tensor] = index_tensor.value
        index_tensor.value = None

    def gather_values(values, _):
        if indices.max() >= values.shape[axis]:
            raise UnspecifiedResultError
        return np.take(values, indices, axis)

    add_movement(builder, create_op(name, [x, index_tensor], "Gather", Axis=axis), gather_values, x)


def add_block_rearrangement(builder, name):
    block = builder.choose_option(2, 2, 3)
    dtypes = (*FLOAT, "int8", "uint8", "int32")
    x = builder.pick_operand(dtypes, 4, 4)
    multiples = (1, block, block, 1) if name == "SPACE_TO_DEPTH" else (1, 1, 1, block * block)
    if np.any(np.mod(x.shape, multiples)):
        x = builder.add_input(np.multiply(np.minimum(x.shape, 5), multiples).tolist(), x.dtype)

    def rearrange_blocks(values):
        batch, height, width, depth = values.shape
        if name == "SPACE_TO_DEPTH":
            blocks = values.reshape(batch, height // block, block, width // block, block, depth)
            return blocks.swapaxes(2, 3).reshape(batch, height // block, width // block, -1)
        blocks = values.reshape(batch, height, width, block, block, -1)
        return blocks.swapaxes(2, 3).reshape(batch, height * block, width * block, -1)

    options = "SpaceToDepth" if name == "SPACE_TO_DEPTH" else "DepthToSpace"
    add_movement(builder, create_op(name, [x], options, BlockSize=block), rearrange_blocks, x)


GENERATORS = {
    "CONCATENATION": add_concatenation,
    "DEPTH_TO_SPACE": add_block_rearrangement,
    "EXPAND_DIMS": add_expand_dims,
    "GATHER": add_gather,
    "MIRROR_PAD": add_pad,
    "PACK": add_pack,
    "PAD": add_pad,
    "PADV2": add_pad,
    "RESHAPE": add_reshape,
    "SLICE": add_slice,
    "SPACE_TO_DEPTH": add_block_rearrangement,
    "SPLIT": add_split,
    "SPLIT_V": add_split_v,
    "SQUEEZE": add_squeeze,
    "STRIDED_SLICE": add_strided_slice,
    "TILE": add_tile,
    "TRANSPOSE": add_transpose,
    "UNPACK": add_unpack,
}
