"""Selects the parts of XNNPACK that a selective build omits.

XNNPACK reaches each microkernel through a configuration. src/xnnpack_without.h makes the ones named here return
NULL, so their microkernels need not be compiled. If a needed microkernel were omitted, the link would fail.
The omissions depend only on the operators and their tensor types, and src/op_resolver.cc rejects a model
with any others. So a model that loads gets the same kernels as in a full build.
"""

load("//forge:settings.bzl", "OPERATOR_TYPES")

_SELECTIVE = OPERATOR_TYPES != None

def _uses_types(names, ignored_operators = []):
    return not _SELECTIVE or any([
        name in types
        for operator, types in OPERATOR_TYPES.items()
        for name in names.split(" ")
        if operator not in ignored_operators
    ])

QUANTIZED = _uses_types("INT2 INT4 INT8 UINT4 UINT8")

# True if the models compute in 16-bit floats, and do not only store weights in them.
HALF = _uses_types("BFLOAT16 FLOAT16", ignored_operators = ["DENSIFY", "DEQUANTIZE"])

_UNUSED_TYPES = ([] if QUANTIZED else "qd8 qdu8 qp8 qs8 qu8 s8 u8 x4 x8 qb4 qb4w qc2w qc4w qc8w".split(" ")) + (
    [] if _uses_types("INT4 UINT4") else ["qb4", "qb4w", "qc4w", "x4"]
) + ([] if _uses_types("INT2") else ["qc2w"]) + ([] if HALF else ["bf16"])

# XNNPACK decomposes these into many other operators.
_COMPOUND = ["STABLEHLO_COMPOSITE", "odml.scaled_dot_product_attention"]

# Each row has the operators that need a family of float kernels, its configurations, and the second word of its file
# names. Families that XNNPACK's graph rewrites can introduce, such as negation, are never omitted.
_FAMILIES = [
    ("ABS", "abs", "vabs"),
    ("AVERAGE_POOL_2D", "avgpool", "avgpool"),
    ("CEIL", "rndu", "vrndu"),
    ("COS", "cosine", "vcos"),
    ("DENSIFY", "conv_hwc2chw_3x3c3s2 dwconv2d_chw spmm spmm2 spmm4", "conv dwconv2d spmm"),
    ("DIV", "vdiv", "vdiv vdivc vrdivc"),
    ("ELU", "elu", "velu"),
    ("EXP", "exp", "vexp"),
    ("FLOOR", "rndd", "vrndd"),
    ("GELU", "approxgelu gelu", "vapproxgelu vgelu"),
    ("HARD_SWISH", "hswish", "vhswish"),
    ("LEAKY_RELU", "lrelu", "vlrelu"),
    ("LOG", "log", "vlog"),
    ("LOGISTIC", "sigmoid", "vsigmoid"),
    ("MAXIMUM", "vmax", "vmax vmaxc"),
    ("MINIMUM", "vmin", "vmin vminc"),
    ("MaxPoolingWithArgmax2D", "argmaxpool", "argmaxpool"),
    ("MEAN SUM AVERAGE_POOL_2D", "rsum rsum2", "rdsum rdsum2 rsum rsum2"),
    ("PRELU", "vprelu", "vprelu vpreluc vrpreluc"),
    ("REDUCE_MAX SOFTMAX", "rmax", "rdmax rmax"),
    ("REDUCE_MIN", "rmin", "rdmin rmin"),
    ("RESIZE_BILINEAR", "ibilinear ibilinear_chw", "ibilinear"),
    ("ROUND", "rndne", "vrndne"),
    ("RSQRT", "rsqrt", "vrsqrt"),
    ("SIN", "sine", "vsin"),
    ("SOFTMAX", "raddstoreexpminusmax", "raddstoreexpminusmax"),
    ("SQRT", "sqrt", "vsqrt"),
    ("SQUARED_DIFFERENCE", "vsqrdiff", "vsqrdiff vsqrdiffc"),
    ("TANH", "tanh", "vtanh"),
    ("", "cmul rndz vcopysign", "vcmul vrndz vcopysign vcopysignc vrcopysignc"),
]

def _uses_operators(operators):
    return not _SELECTIVE or any([name in OPERATOR_TYPES for name in operators.split(" ") + _COMPOUND])

def _list_unused_names(column, separator):
    words = [word for family in _FAMILIES if not _uses_operators(family[0]) for word in family[column].split(" ")]
    return [type + separator + word for type in ("f16", "f32") for word in words]

_TRANSPOSES = _uses_operators("BATCH_MATMUL DENSIFY DEPTH_TO_SPACE SPACE_TO_DEPTH TRANSPOSE")

_CONFIGS = _list_unused_names(1, "_") + ([] if _TRANSPOSES else ["transpose"])

_FILES = _list_unused_names(2, "-")

def _is_omitted(path, cpu):
    words = path.rpartition("/")[2].split("-")
    stem = "-".join(words[:2])
    if words[1].startswith("transpose"):
        return not _TRANSPOSES

    # Only on Arm does XNNPACK choose 16-bit arithmetic by itself.
    is_unused_float16 = cpu == "x86_64" and not HALF and (words[0] == "x16" or "f16" in words[:2]) and stem not in ("f16-f32", "f32-f16")
    return is_unused_float16 or stem in _FILES or any([word in _UNUSED_TYPES for word in words[:3] if words[0] not in ("x16", "x32")])

def microkernels(paths, cpu):
    return [path for path in paths if not (_SELECTIVE and _is_omitted(path, cpu))]

CONFIG_FLAGS = ["-includerecipe/src/xnnpack_without.h"] if _SELECTIVE else []

OMITTED_HEADER = [
    '#define OMITTED_CONFIGS " %s "' % " ".join(_CONFIGS),
    "#define OMITTED_TYPES(name) (%s)" % " || ".join(["0"] + ['HAS_WORD(name, "%s")' % type for type in _UNUSED_TYPES]),
    "#define HAS_HALF_MODEL %d" % int(HALF),
]
