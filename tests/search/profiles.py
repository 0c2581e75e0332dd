"""The operators and types that each backend is searched with."""

from tests.search.cases import Profile
from tests.search.operators import GENERATORS

CPU = Profile(
    "cpu",
    tuple(name for name in GENERATORS if name != "Resampler"),
    (*["float32"] * 11, *["int8"] * 5, *["uint8"] * 2, "int16", "int16", "float16", "int32", "int64"),
    max_rank=7,
)
GPU = Profile(
    "gpu",
    tuple(name for name in GENERATORS if name not in ("READ_VARIABLE", "odml.scaled_dot_product_attention")),
    (*["float32"] * 16, "int8", "int8", "int8", "uint8"),
    max_rank=4,
)
COREML = Profile(
    "coreml",
    (
        "ADD",
        "AVERAGE_POOL_2D",
        "CONCATENATION",
        "CONV_2D",
        "DEPTHWISE_CONV_2D",
        "FULLY_CONNECTED",
        "HARD_SWISH",
        "LOGISTIC",
        "MAX_POOL_2D",
        "MEAN",
        "MIRROR_PAD",
        "MUL",
        "PAD",
        "PADV2",
        "RELU",
        "RELU6",
        "RELU_N1_TO_1",
        "RESHAPE",
        "RESIZE_BILINEAR",
        "SOFTMAX",
        "TANH",
        "TRANSPOSE_CONV",
    ),
    ("float32",),
    max_rank=4,
    min_step_count=2,  # The delegate takes no partition of a single operator.
)
SPARSE = Profile(
    "sparse",
    (
        *["DENSIFY"] * 8,
        *("ADD", "CONV_2D", "DEPTHWISE_CONV_2D", "DEPTH_TO_SPACE", "FULLY_CONNECTED", "HARD_SWISH"),
        *("LOGISTIC", "MEAN", "MUL", "PAD", "RESIZE_BILINEAR", "SUM"),
    ),
    ("float32",),
    max_rank=4,
    min_step_count=2,
)
"""The operators that XNNPACK runs in NCHW layout, which it does only on Arm and in a sparse network."""
