"""Tasks that read binaries. They require neither macOS, Docker nor a toolchain."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import TYPE_CHECKING

from invoke.context import Context

from tflite_forge.cli.common import forge_task

if TYPE_CHECKING:
    from tflite_forge.audit.request import AuditRequest
    from tflite_forge.audit.verify import Rule

PATH_HELP = "A binary, framework, app, directory or archive (zip, tar.gz, ipa, aar, apk, aab, wheel)."
JSON_HELP = "Print only JSON."
SHARED_HELP = {
    "path": f"{PATH_HELP} If omitted, every build in --dist is checked.",
    "require": "A comma-separated list of symbols that must be exported.",
    "require_file": "A file of required symbols, one per line.",
    "profile": "Require the symbols that this consumer uses: tflite-flutter, tflite-flutter-0.9, "
    "react-native-fast-tflite, unity or armnn-delegate.",
    "features": "A comma-separated list of delegates to require: metal, coreml, gpu, xnnpack, nnapi.",
    "dist": "The directory of builds to check if --path is omitted.",
    "json": JSON_HELP,
}
SHARED_REPEATABLE_OPTIONS = ["path", "require", "require_file", "features"]


@forge_task("Check", dict(SHARED_HELP), SHARED_REPEATABLE_OPTIONS, "--path")
def verify_symbols(
    context: Context,
    path: list[str] | None = None,
    require: list[str] | None = None,
    require_file: list[str] | None = None,
    profile: str = "",
    features: list[str] | None = None,
    dist: str = "dist",
    json: bool = False,
) -> None:
    """Check that every platform and architecture exports the required symbols, and explain failures."""
    with _pause_garbage_collection():
        from tflite_forge.audit.verify import SYMBOL_RULES
        from tflite_forge.cli.reports import report_errors

    with report_errors(json):
        request = _parse_request(require, require_file, profile, features)
        _run_and_report(path, dist, request, SYMBOL_RULES, read_documents=False, as_json=json)


@forge_task(
    "Check",
    positional="--path",
    help={
        **SHARED_HELP,
        "model": "A .tflite model that the runtime must be able to run.",
        "runtime_version": "The TensorFlow Lite version of a binary that has no manifest, for --model.",
        "min_sdk": "The Android app's minSdk.",
        "max_glibc": "The oldest glibc version that Linux libraries must load on.",
        "ignore": "The name of a rule to waive.",
    },
    iterable=[*SHARED_REPEATABLE_OPTIONS, "model", "ignore"],
)
def audit(
    context: Context,
    path: list[str] | None = None,
    require: list[str] | None = None,
    require_file: list[str] | None = None,
    profile: str = "",
    features: list[str] | None = None,
    model: list[str] | None = None,
    runtime_version: str = "",
    min_sdk: str = "",
    max_glibc: str = "",
    ignore: list[str] | None = None,
    dist: str = "dist",
    json: bool = False,
) -> None:
    """Check the symbols, and the other causes of link, load and store submission failures."""
    from tflite_forge.audit.request import parse_min_sdk, parse_version_option, split_option_values
    from tflite_forge.audit.rules import ALL_RULES, parse_rule_names
    from tflite_forge.cli.reports import parse_path_option, report_errors

    with report_errors(json):
        request = replace(
            _parse_request(require, require_file, profile, features),
            models=tuple(parse_path_option("--model", model)),
            runtime_version=parse_version_option("--runtime-version", runtime_version, "2.14.1"),
            min_sdk=parse_min_sdk(min_sdk),
            max_glibc=parse_version_option("--max-glibc", max_glibc, "2.28"),
            ignore=parse_rule_names(split_option_values(ignore or [])),
        )
        _run_and_report(path, dist, request, ALL_RULES, read_documents=True, as_json=json)


@forge_task(
    "Check",
    positional="--path",
    help={
        "path": PATH_HELP,
        "against": "An older input. Show the exports that --path adds and removes relative to it.",
        "json": JSON_HELP,
    },
    iterable=["path", "against"],
)
def symbols(
    context: Context, path: list[str] | None = None, against: list[str] | None = None, json: bool = False
) -> None:
    """List the exports of binaries, or compare the exports of two inputs."""
    from tflite_forge.audit.export_diff import compare_exports
    from tflite_forge.binary.scan import scan_for_binaries
    from tflite_forge.cli.reports import parse_path_option, print_export_diffs, print_exports, report_errors
    from tflite_forge.core.errors import InputError

    with report_errors(json):
        if not path:
            raise InputError("symbols requires --path.", "Pass a binary, directory or archive with --path.")
        binaries = scan_for_binaries(parse_path_option("--path", path))
        if against:
            old_binaries = scan_for_binaries(parse_path_option("--against", against))
            print_export_diffs(compare_exports(binaries, old_binaries), json)
        else:
            print_exports(binaries, json)


@contextmanager
def _pause_garbage_collection() -> Iterator[None]:
    """Disable the collector for a block of imports, which allocate many objects and free almost none."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        gc.freeze()
        if was_enabled:
            gc.enable()


def _parse_request(
    symbol_lists: list[str] | None,
    symbol_files: list[str] | None,
    profile_name: str,
    feature_names: list[str] | None,
) -> AuditRequest:
    from tflite_forge.audit import policy
    from tflite_forge.audit.request import AuditRequest, collect_required_symbols, select_features
    from tflite_forge.cli.reports import parse_path_option

    profile = policy.load_profile(profile_name) if profile_name else None
    return AuditRequest(
        symbols=collect_required_symbols(
            symbol_lists or [], parse_path_option("--require-file", symbol_files)
        ),
        profile=profile,
        features=select_features(profile, feature_names or []),
    )


def _run_and_report(
    paths: list[str] | None,
    dist: str,
    request: AuditRequest,
    rules: dict[str, Rule],
    *,
    read_documents: bool,
    as_json: bool,
) -> None:
    """Run `rules` on `paths`, or on every build in `dist` if there are no paths, and print the report."""
    from tflite_forge.audit import inputs
    from tflite_forge.audit.report import run_rules
    from tflite_forge.cli.reports import finish_with_report, parse_path_option

    if paths:
        audit_context = inputs.scan_input_paths(
            parse_path_option("--path", paths), request, documents=read_documents
        )
    else:
        (dist_directory,) = parse_path_option("--dist", [dist])
        audit_context = inputs.scan_dist_directory(dist_directory, request, documents=read_documents)
    report = run_rules(audit_context, rules)
    if report.ok:
        inputs.validate_has_binaries(audit_context)
    finish_with_report(report, as_json)
