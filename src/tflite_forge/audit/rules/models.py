"""Rules that check whether the runtime can run the models in `--model` and inside scanned apps."""

from collections.abc import Iterator, Sequence
from pathlib import Path

from tflite_forge.audit.context import AuditContext, AuditedBuild, has_interpreter
from tflite_forge.audit.findings import Finding, create_skip_note
from tflite_forge.binary.model import Model, Operator
from tflite_forge.binary.version import find_version_strings
from tflite_forge.core.errors import format_truncated_list
from tflite_forge.core.versions import max_version, parse_version

type OperatorTable = dict[str, tuple[int, int]]
"""The minimum and maximum supported version of each operator, by name."""

FLEX_ENTRY_SYMBOLS = (
    "TF_AcquireFlexDelegate",
    "Java_org_tensorflow_lite_flex_FlexDelegate_nativeCreateDelegate",
)
STANDARD_CUSTOM_OPS = ("AudioSpectrogram", "Mfcc", "NumericVerify", "TFLite_Detection_PostProcess")
REGISTER_OPS_FIX = (
    "Register each operator with TfLiteInterpreterOptionsAddCustomOp and waive this rule, "
    "or convert the model without custom operators."
)
ACCELERATOR_OP_FIXES = {
    "edgetpu-custom-op": "The model is compiled for an Edge TPU. "
    "Load libedgetpu's delegate, or use the uncompiled model.",
    "ethos-u": "The model is compiled for an Ethos-U. "
    "Load the Ethos-U delegate, or use the model that Vela compiled it from.",
}
SELECTIVE_BUILD_FIX = "This is a selective build: build it again, and include this model."
DEVICE_TEST_FIX = "Load the model once on a device."
MAX_LISTED_OP_COUNT = 30


def _get_operator_tables(context: AuditContext) -> list[tuple[AuditedBuild, OperatorTable]]:
    return [(build, build.manifest.ops) for build in context.builds if build.manifest.ops]


def _find_runtimes_without_table(context: AuditContext) -> list[AuditedBuild | None]:
    """Return the builds whose manifest lists no operators.

    A None element represents all the runtimes that have no manifest.
    """
    builds_by_directory = {}
    for runtime in filter(has_interpreter, context.tree.binaries):
        build = context.find_build(runtime.path)
        builds_by_directory[build.directory if build else ""] = build
    builds = [build for build in builds_by_directory.values() if not (build and build.manifest.ops)]
    if not builds and not _get_operator_tables(context):
        return [None]
    return builds


def _format_operator_names(operators: Sequence[Operator]) -> str:
    return format_truncated_list(dict.fromkeys(operator.name for operator in operators), MAX_LISTED_OP_COUNT)


def check_flex_ops(context: AuditContext) -> Iterator[Finding]:
    flex_targets = {
        binary.target
        for binary in context.reachable_binaries
        if any(symbol in binary.facts.exports for symbol in FLEX_ENTRY_SYMBOLS)
    }
    unsupported_targets = sorted({binary.target for binary in context.reachable_binaries} - flex_targets)
    for path, model in context.models.items():
        if model.flex_ops and (unsupported_targets or not flex_targets):
            yield create_flex_finding(
                path, model, format_truncated_list(unsupported_targets) or "any platform"
            )


def create_flex_finding(path: str, model: Model, targets: str) -> Finding:
    """Return the error for a `model` with Flex operators when the Flex delegate is missing for `targets`."""
    message = (
        f"The model uses the Flex (Select TF) operators {_format_operator_names(model.flex_ops)}, "
        f"and no binary provides the Flex delegate for {targets}."
    )
    fix = "Convert the model with TFLITE_BUILTINS only, or also ship Google's select-tf-ops library."
    return Finding("model-flex", "error", path, message, fix)


def check_custom_ops(context: AuditContext) -> Iterator[Finding]:
    for path, model in context.models.items():
        for build, table in _get_operator_tables(context):
            if missing_ops := [operator for operator in model.custom_ops if operator.name not in table]:
                message = (
                    f"The model uses the custom operators {_format_operator_names(missing_ops)}, "
                    f"which {build.directory} does not include."
                )
                yield Finding("model-custom-op", "error", path, message, _select_custom_op_fix(missing_ops))
        if _find_runtimes_without_table(context):
            yield from check_nonstandard_ops(path, model)


def check_nonstandard_ops(path: str, model: Model) -> Iterator[Finding]:
    """Warn if `model` uses custom operators that a standard TensorFlow Lite build does not register."""
    operators = [operator for operator in model.custom_ops if operator.name not in STANDARD_CUSTOM_OPS]
    if operators:
        message = (
            f"The model uses the custom operators {_format_operator_names(operators)}, "
            "which standard TensorFlow Lite does not include. "
            "Whether this binary or the app registers them was not checked."
        )
        yield Finding("model-custom-op", "warning", path, message, _select_custom_op_fix(operators))


def _select_custom_op_fix(operators: Sequence[Operator]) -> str:
    for operator in operators:
        if operator.name in ACCELERATOR_OP_FIXES:
            return ACCELERATOR_OP_FIXES[operator.name]
    return REGISTER_OPS_FIX


def check_builtin_ops(context: AuditContext) -> Iterator[Finding]:
    for path, model in context.models.items():
        for build, table in _get_operator_tables(context):
            yield from _check_operator_table(path, model, build, table)
        if _find_runtimes_without_table(context):
            reason = "only a tflite-forge manifest lists the operators of a binary"
            yield create_skip_note("model-op", path, "The model's list of operators", reason, DEVICE_TEST_FIX)


def _check_operator_table(
    path: str, model: Model, build: AuditedBuild, table: OperatorTable
) -> Iterator[Finding]:
    manifest = build.manifest
    if unsupported_ops := _describe_unsupported_ops(model, table):
        listing = format_truncated_list(unsupported_ops, MAX_LISTED_OP_COUNT)
        if manifest.selective and any(operator.name not in table for operator in model.builtin_ops):
            fix = SELECTIVE_BUILD_FIX
        else:
            fix = f"Convert the model with TensorFlow {manifest.runtime_version}, or use a newer runtime."
        message = f"The manifest of {build.directory} does not list {listing}."
        yield Finding("model-op", "error", path, message, fix)
    elif unsupported_types := _describe_unsupported_types(model, manifest.op_types or {}):
        message = (
            f"{build.directory} was not built for "
            f"{format_truncated_list(unsupported_types, MAX_LISTED_OP_COUNT)}."
        )
        yield Finding("model-op", "error", path, message, SELECTIVE_BUILD_FIX)


def _describe_unsupported_ops(model: Model, table: OperatorTable) -> list[str]:
    descriptions = []
    for operator in model.builtin_ops:
        if operator.name not in table:
            descriptions.append(operator.name)
            continue
        min_supported, max_supported = table[operator.name]
        if not min_supported <= operator.version <= max_supported:
            supported_range = f"{min_supported} to {max_supported}"
            descriptions.append(f"{operator.name} version {operator.version} (it has {supported_range})")
    return descriptions


def _describe_unsupported_types(model: Model, built_types: dict[str, tuple[str, ...]]) -> list[str]:
    descriptions = []
    for name in sorted({operator.name for operator in model.builtin_ops} & built_types.keys()):
        missing_types = model.operator_types[name] - set(built_types[name])
        descriptions += [f"{name} on {tensor_type}" for tensor_type in sorted(missing_types)]
    return descriptions


def check_runtime_version(context: AuditContext) -> Iterator[Finding]:
    """Check each model's minimum runtime version against the runtimes that have no operator table.

    The minimum version only summarizes the model's operators, so `model-op` takes precedence.
    """
    rule = "model-runtime-version"
    item = "The model's min_runtime_version"
    for path, model in context.models.items():
        required_version = model.quantization_min_version or model.min_runtime_version
        for build in _find_runtimes_without_table(context):
            runtime_version = _find_runtime_version(context, build)
            if not required_version:
                yield create_skip_note(rule, path, item, "the model does not record one", DEVICE_TEST_FIX)
            elif not runtime_version:
                reason = f"it is {required_version}, and the runtime's version is unknown"
                fix = "Pass the runtime's version with --runtime-version."
                yield create_skip_note(rule, path, item, reason, fix)
            else:
                yield from check_required_version(path, model, runtime_version)


def _find_runtime_version(context: AuditContext, build: AuditedBuild | None) -> str:
    """Return the version from `--runtime-version`, `build` or the binaries, or "" if it is ambiguous."""
    if context.request.runtime_version:
        return context.request.runtime_version
    if build:
        return build.manifest.runtime_version
    runtime_paths = {Path(binary.path) for binary in context.tree.binaries if has_interpreter(binary)}
    versions = {version for path in runtime_paths if path.is_file() for version in find_version_strings(path)}
    return versions.pop() if len(versions) == 1 else ""


def check_required_version(
    path: str, model: Model, runtime_version: str, runtime_name: str = "the runtime"
) -> Iterator[Finding]:
    """Yield an error if `model` needs a version newer than `runtime_version`."""
    required_version = max_version([model.min_runtime_version, model.quantization_min_version])
    if parse_version(required_version) <= parse_version(runtime_version):
        return
    message = (
        f"The model needs TensorFlow Lite {required_version} or newer, "
        f"and {runtime_name} is {runtime_version}."
    )
    if required_version != model.min_runtime_version:
        message += (
            " The model's metadata does not declare that version, "
            "but older runtimes reject its quantization or compute incorrect results."
        )
    fix = f"Use a newer runtime, or convert the model with TensorFlow {runtime_version}."
    yield Finding("model-runtime-version", "error", path, message, fix)


def check_model_compression(context: AuditContext) -> Iterator[Finding]:
    """Warn about compressed models in an APK, which Java and C++ code cannot memory-map.

    Flutter reads an asset into memory, so its assets are exempt.
    """
    for path, packed_model in context.tree.models.items():
        is_in_apk = (context.tree.find_containing_archive(path) or "").lower().endswith(".apk")
        if packed_model.is_compressed and is_in_apk and "/flutter_assets/" not in path:
            message = "The model is compressed in the APK, so it cannot be memory-mapped, and openFd fails."
            fix = "Add `androidResources { noCompress += ['tflite', 'task'] }` to the app's build.gradle."
            yield Finding("model-compressed", "warning", path, message, fix)
