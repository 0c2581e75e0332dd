"""Selects the sources for the operators of a build: all operators, or those of the user's models."""

load("//forge:settings.bzl", "OPERATORS", "OPERATOR_TYPES", "TENSOR_TYPES")
load(":options.bzl", "lite")

# Kernels that call into a file which registers no operator.
_HELPERS = {
    "audio_spectrogram": ["internal/spectrogram"],
    "bidirectional_sequence_lstm": ["lstm_eval"],
    "if": ["control_flow_common"],
    "lstm": ["lstm_eval"],
    "mfcc": ["internal/mfcc", "internal/mfcc_dct", "internal/mfcc_mel_filterbank"],
    "rng_bit_generator": ["rng_util"],
    "stablehlo_add": ["stablehlo_elementwise"],
    "stablehlo_and": ["stablehlo_elementwise"],
    "stablehlo_case": ["control_flow_common"],
    "stablehlo_composite": ["control_flow_common"],
    "stablehlo_gather": ["tensor_slice_util"],
    "stablehlo_min_max": ["stablehlo_elementwise"],
    "stablehlo_multiply": ["stablehlo_elementwise"],
    "stablehlo_scatter": ["tensor_slice_util"],
    "unidirectional_sequence_lstm": ["lstm_eval"],
    "while": ["control_flow_common"],
}

def kernel_sources():
    kernels = [operator["kernel"] for operator in OPERATORS.values() if operator["kernel"]]
    kernels += [helper for kernel in kernels for helper in _HELPERS.get(kernel, [])]
    return lite(["kernels/%s.cc" % kernel for kernel in sorted(depset(kernels).to_list())])

SMOKE_TEST_FLAGS = [] if TENSOR_TYPES == None else ["-DUSERS_MODELS"]

def _format_operator_entry(name, operator):
    if operator["function"]:
        return 'CUSTOM("%s", %s)' % (name, operator["function"])
    types = "nullptr" if OPERATOR_TYPES == None else '" %s "' % " ".join(OPERATOR_TYPES[name])
    return "BUILTIN(%s, %d, %d, %s)" % (name, operator["versions"][0], operator["versions"][1], types)

# The lines of operators.inc, which src/op_resolver.cc includes.
OPERATOR_LIST = [_format_operator_entry(name, operator) for name, operator in OPERATORS.items() if operator["kernel"]]

def _text_file_impl(ctx):
    ctx.actions.write(ctx.outputs.out, "\n".join(ctx.attr.lines) + "\n")

text_file = rule(implementation = _text_file_impl, attrs = {"lines": attr.string_list(), "out": attr.output()})
