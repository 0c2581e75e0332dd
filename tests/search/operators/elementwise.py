"""Unary and broadcasting operators, conversions and comparisons."""

import functools
import math

import numpy as np

from tests.search.builder import (
    FLOAT,
    INTEGER,
    NUMERIC,
    QUANTIZED,
    QUANTIZED_8BIT,
    REAL,
    apply_activation,
    create_op,
    require_operands,
)
from tests.search.intervals import (
    FLOAT_EPSILON,
    UnspecifiedResultError,
    apply_elementwise,
    apply_monotonic,
    apply_softmax,
)

FLOATS = (*FLOAT, "float16")
SIGNED = (*FLOATS, "int8", "int16")
ALL_REAL = (*REAL, "float16")
LOOKUP_TABLE_ERROR = 0.004
"""int16 kernels interpolate in a table of 512 entries. This is a fraction of the maximum output."""


def compute_gelu(x):
    return x / 2 * (1 + np.vectorize(math.erf, otypes=[float])(x / math.sqrt(2)))


def compute_approximate_gelu(x):
    return x / 2 * (1 + np.tanh(math.sqrt(2 / math.pi) * (x + 0.044715 * x**3)))


def compute_logistic(x):
    return 1 / (1 + np.exp(-x))


UNARY = {
    "ABS": (np.abs, SIGNED),
    "CEIL": (np.ceil, FLOATS),
    "COS": (np.cos, FLOATS),
    "ELU": (lambda x: np.where(x < 0, np.expm1(x), x), (*FLOATS, "int8")),
    "EXP": (np.exp, SIGNED),
    "FLOOR": (np.floor, FLOATS),
    "GELU": (compute_gelu, (*FLOATS, *QUANTIZED_8BIT)),
    "HARD_SWISH": (lambda x: x * np.clip(x + 3, 0, 6) / 6, (*FLOATS, *QUANTIZED_8BIT)),
    "LEAKY_RELU": (None, ALL_REAL),
    "LOG": (np.log, (*FLOATS, "int8")),
    "LOGISTIC": (compute_logistic, ALL_REAL),
    "NEG": (np.negative, (*FLOATS, *INTEGER)),
    "RELU": (lambda x: np.maximum(x, 0), ALL_REAL),
    "RELU6": (lambda x: np.clip(x, 0, 6), ALL_REAL),
    "RELU_0_TO_1": (lambda x: np.clip(x, 0, 1), (*FLOAT, *QUANTIZED_8BIT)),
    "RELU_N1_TO_1": (lambda x: np.clip(x, -1, 1), (*FLOATS, *QUANTIZED_8BIT)),
    "ROUND": (np.round, FLOATS),
    "RSQRT": (lambda x: x**-0.5, (*FLOATS, "int8")),
    "SIGN": (np.sign, FLOAT),
    "SIN": (np.sin, FLOATS),
    "SQRT": (np.sqrt, (*FLOATS, "int8")),
    "SQUARE": (np.square, FLOATS),
    "TANH": (np.tanh, ALL_REAL),
}
PROBABILITY_QUANTIZATION = {"int8": (1 / 256, -128), "uint8": (1 / 256, 0), "int16": (1 / 32768, 0)}
FIXED_QUANTIZATION = {
    "LOGISTIC": PROBABILITY_QUANTIZATION,
    "TANH": {"int8": (1 / 128, 0), "uint8": (1 / 128, 128), "int16": (1 / 32768, 0)},
}

BINARY = {
    "ADD": (np.add, NUMERIC, "Add"),
    "ADD_N": (np.add, FLOAT, None),
    "DIV": (np.divide, FLOATS, "Div"),
    "FLOOR_DIV": (lambda x, y: np.floor(x / y), (*FLOAT, "int32"), None),
    "FLOOR_MOD": (np.mod, (*FLOAT, *INTEGER), None),
    "MAXIMUM": (np.maximum, NUMERIC, None),
    "MINIMUM": (np.minimum, NUMERIC, None),
    "MUL": (np.multiply, NUMERIC, "Mul"),
    "POW": (np.power, FLOAT, None),
    "PRELU": (lambda x, slope: np.where(x < 0, x * slope, x), (*FLOAT, *QUANTIZED_8BIT), None),
    "SQUARED_DIFFERENCE": (lambda x, y: (x - y) ** 2, (*FLOATS, "int8", "int32"), None),
    "SUB": (np.subtract, NUMERIC, "Sub"),
}
COMPARISONS = {
    "EQUAL": lambda difference: difference == 0,
    "GREATER": lambda difference: difference > 0,
    "GREATER_EQUAL": lambda difference: difference >= 0,
    "LESS": lambda difference: difference < 0,
    "LESS_EQUAL": lambda difference: difference <= 0,
    "NOT_EQUAL": lambda difference: difference != 0,
}


def compute_leaky_relu(x, alpha):
    return np.where(x < 0, alpha * x, x)


def add_unary(builder, name):
    function, dtypes = UNARY[name]
    x = builder.pick_operand(dtypes, is_positive=name in ("LOG", "RSQRT", "SQRT"))
    op = create_op(name, [x])
    if name == "LEAKY_RELU":
        alpha = builder.choose_option(0.01, 0.2, 0.2, 0.0, -0.5, 1.5)
        op = create_op(name, [x], "LeakyRelu", Alpha=alpha)
        function = functools.partial(compute_leaky_relu, alpha=alpha)
    if name == "GELU":
        is_approximate = builder.is_drawn(0.5)
        op = create_op(name, [x], "Gelu", Approximate=is_approximate)
        function = compute_approximate_gelu if is_approximate else compute_gelu

    def evaluate_operator(interval):
        result = apply_elementwise(function, interval, sample_count=5)
        if name in ("COS", "GELU", "HARD_SWISH", "SIN"):  # An extreme may be between two samples.
            result = result.widen(interval.radius**2 / 16)
        if name in ("COS", "EXP", "GELU", "HARD_SWISH", "LOG", "SIN") and x.scale is None:
            result = result.widen(FLOAT_EPSILON[x.dtype] * interval.magnitude * (1 + result.magnitude) / 8)
        if x.dtype == "int16" and name in ("EXP", "LOGISTIC", "TANH"):
            result = result.widen(LOOKUP_TABLE_ERROR * max(result.magnitude.max(), 1))
        return result

    builder.add_operator(op, evaluate_operator, quantization=FIXED_QUANTIZATION.get(name, {}).get(x.dtype))


def add_softmax(builder, name):
    x = builder.pick_operand(REAL, min_rank=1)
    beta = builder.choose_option(1.0, 1.0, 1.0, 0.5, 2.0)

    def evaluate_operator(logits):
        if not logits.shape:
            raise ValueError("SOFTMAX needs an axis")
        result = apply_softmax(apply_monotonic(lambda values: beta * values, logits))
        if x.dtype == "int16":  # Each term of the sum has the table's error.
            return result.widen(LOOKUP_TABLE_ERROR)
        return result.widen(FLOAT_EPSILON["float32"] * logits.magnitude.max() * result.magnitude)

    op = create_op(name, [x], "Softmax", Beta=beta)
    builder.add_operator(op, evaluate_operator, quantization=PROBABILITY_QUANTIZATION.get(x.dtype))


def draw_broadcast_shape(builder, shape, can_grow=True):
    """A shape that broadcasts with `shape`."""
    form = builder.choose_option("same", "same", "same", "scalar", "last axis", "suffix", "ones", "any")
    if form in ("same", "scalar", "last axis"):
        return {"same": shape, "scalar": builder.choose_option((), (1,)), "last axis": shape[-1:]}[form]
    if form != "ones":
        shape = shape[builder.random.randint(0, len(shape)) :]
    if form != "suffix":
        shape = tuple(builder.choose_option(size, 1) for size in shape)
    if form == "any" and can_grow:
        shape = tuple(builder.choose_option(1, 3) if size == 1 else size for size in shape)
        shape = builder.choose_option((), (), (1,), (2,)) + shape
    return shape


def add_binary(builder, name):
    function, dtypes, options = BINARY[name]
    x = builder.pick_operand(dtypes, is_positive=name == "POW")
    is_division = name in ("DIV", "FLOOR_DIV", "FLOOR_MOD")
    is_selection = name in ("MAXIMUM", "MINIMUM")
    shape = x.shape if name == "ADD_N" else draw_broadcast_shape(builder, x.shape, name != "PRELU")
    operands = [x, builder.add_operand(shape, x, is_division, shares_quantization=is_selection)]
    is_swapped = not is_division and name not in ("POW", "PRELU") and builder.is_drawn(0.4)
    if is_swapped or (name == "DIV" and builder.intervals[x].low.min() > 0.05):
        operands.reverse()
    activation = builder.draw_activation() if options else 0
    fields = {"FusedActivationFunction": activation} if options else {}
    if name in ("ADD", "SUB") and x.dtype == "int16":
        fields["PotScaleInt16"] = False

    def evaluate_operator(left, right):
        if is_division and right.low.min() <= 0:
            raise UnspecifiedResultError
        if name in ("ADD_N", "PRELU") and np.broadcast_shapes(left.shape, right.shape) != left.shape:
            raise UnspecifiedResultError
        if name == "ADD_N" and left.shape != right.shape:
            raise ValueError("ADD_N does not broadcast")
        if x.dtype == "float32" and name in ("FLOOR_DIV", "FLOOR_MOD", "POW"):
            left = left.widen(FLOAT_EPSILON["float32"] * left.magnitude)
        if name == "SQUARED_DIFFERENCE":
            result = apply_elementwise(np.square, apply_elementwise(np.subtract, left, right))
        else:
            result = apply_elementwise(function, left, right)
        if name == "FLOOR_MOD":  # Next to a multiple of the divisor, the result is 0 or the divisor.
            quotient = apply_elementwise(BINARY["FLOOR_DIV"][0], left, right)
            result = result.widen(quotient.radius * 2 * right.magnitude)
        return apply_activation(result, activation)

    op = create_op(name, operands, options, **fields)
    (output,) = builder.add_operator(op, evaluate_operator, like=x if is_selection else None)
    require_operands(len(output.shape) <= builder.max_rank)


def add_comparison(builder, name):
    """Delegates take a comparison only together with the operator that turns its result into numbers."""
    x = builder.pick_operand((*FLOAT, *INTEGER), max_rank=4)
    y = builder.add_operand(draw_broadcast_shape(builder, x.shape), x)
    require_operands(len(y.shape) <= 4)

    def evaluate_operator(left, right):
        return apply_elementwise(COMPARISONS[name], apply_elementwise(np.subtract, left, right))

    builder.add_operator(create_op(name, [x, y]), evaluate_operator, dtype="bool", is_exact=True)
    was_chaining = builder.is_chaining
    builder.is_chaining = True
    consumer = builder.choose_option("CAST", "SELECT", "SELECT_V2", "LOGICAL_AND")
    try:
        GENERATORS[consumer](builder, consumer)
    finally:
        builder.is_chaining = was_chaining


def pick_condition(builder):
    latest = builder.activations[-1:]
    if latest and latest[0].dtype == "bool":
        return latest[0]
    return builder.add_input(builder.pick_operand(FLOAT, max_rank=4).shape, "bool", value_range=(-1, 1))


def add_logical_and(builder, name):
    x = pick_condition(builder)
    y = builder.add_input(draw_broadcast_shape(builder, x.shape, False), "bool", value_range=(-1, 3))
    op = create_op(name, [x, y])
    builder.add_operator(op, lambda *operands: apply_monotonic(np.minimum, *operands), is_exact=True)


def add_select(builder, name):
    condition = pick_condition(builder)
    like = builder.create_tensor((), builder.dtype, -4, 4)
    require_operands(like.dtype in (*REAL, *INTEGER))
    shapes = [condition.shape] * 2
    if name == "SELECT_V2":
        shapes = [
            builder.choose_option(shape, draw_broadcast_shape(builder, shape, False)) for shape in shapes
        ]
    branches = [builder.add_operand(shape, like, shares_quantization=True) for shape in shapes]

    def evaluate_operator(*operands):
        if name == "SELECT" and len({operand.shape for operand in operands}) > 1:
            raise UnspecifiedResultError
        return apply_elementwise(np.where, *operands, sample_count=2)

    builder.add_operator(create_op(name, [condition, *branches]), evaluate_operator, like=like, is_exact=True)


def add_cast(builder, name):
    x = builder.pick_operand((*FLOATS, *INTEGER, "bool"))
    dtype = builder.choose_option("float32", "int32", "bool") if x.dtype == "float32" else "float32"
    function = {"float32": np.positive, "int32": np.trunc, "bool": lambda values: values != 0}[dtype]
    op = create_op(name, [x])
    builder.add_operator(op, lambda interval: apply_elementwise(function, interval), dtype=dtype)


def add_conversion(builder, name):
    if name == "DEQUANTIZE":
        x = builder.pick_operand((*QUANTIZED, "float16"))
        dtype = "float32"
    else:
        x = builder.pick_operand(REAL)
        dtype = builder.choose_option(
            *{"uint8": QUANTIZED_8BIT, "int16": ("int8", "int16")}.get(x.dtype, QUANTIZED)
        )
    builder.add_operator(create_op(name, [x]), lambda interval: interval, dtype=dtype)


GENERATORS = {
    **dict.fromkeys(UNARY, add_unary),
    **dict.fromkeys(BINARY, add_binary),
    **dict.fromkeys(COMPARISONS, add_comparison),
    "CAST": add_cast,
    "DEQUANTIZE": add_conversion,
    "LOGICAL_AND": add_logical_and,
    "QUANTIZE": add_conversion,
    "SELECT": add_select,
    "SELECT_V2": add_select,
    "SOFTMAX": add_softmax,
}
