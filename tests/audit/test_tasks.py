"""The tasks verify-symbols, audit and symbols, run through the command line."""

import json
import os
import re
import sys

import jsonschema
import pytest

from tests.audit.cases import (
    METAL,
    make_podspec,
    write_ios_output,
)
from tests.binary import samples
from tests.binary.factory import generate_c_source
from tests.binary.packing import write_layout_directory
from tests.support.commands import CHECKOUT, run_command, run_forge
from tflite_forge.audit.policy import DATA_DIRECTORY, list_profile_names
from tflite_forge.audit.rules import ALL_RULES

SCHEMA = json.loads((DATA_DIRECTORY / "report.schema.json").read_text())
SLOW_MODULES = {
    "docker",
    "elftools",
    "jinja2",
    "numpy",
    "openstep_plist",
    "pefile",
    "requests",
    "rich",
    "ruamel.yaml",
    "tflite_forge.audit.causes",
    "tflite_forge.audit.rules",
    "tree_sitter",
}


def run_json_task(*arguments, expected_exit_code):
    """Run a task with --json, and return its report after validating it against the schema."""
    result = run_forge(*arguments, "--json")
    assert (result.returncode, result.stderr) == (expected_exit_code, "")
    report = json.loads(result.stdout)
    jsonschema.validate(report, SCHEMA)
    assert report["ok"] is (expected_exit_code == 0)
    return report


def test_the_text_report_lists_each_symbol_for_each_slice_and_the_fix():
    result = run_forge(
        "verify-symbols",
        "--path",
        samples.get_ios_framework(),
        "--require",
        "_TfLiteVersion, TFLGpuDelegateCreate",
    )
    assert result.returncode == 1
    assert len(re.findall(r"absent +TFLGpuDelegateCreate\n +exported +TfLiteVersion\n", result.stdout)) == 2
    assert re.search(r"Fix: .*--metal", result.stdout)
    assert "FAILED: 2 slices, 1 error" in result.stdout


def test_the_json_report_combines_the_symbols_of_every_option(tmp_path):
    (tmp_path / "my list.txt").write_bytes(b"\xef\xbb\xbf# Core ML\r\nTfLiteCoreMlDelegateCreate\r\n")
    paths = [
        "--path",
        samples.get_ios_framework(),
        "--path",
        samples.get_ios_framework("TensorFlowLiteCCoreML"),
    ]
    options = ["--require-file", tmp_path / "my list.txt", "--profile", "Unity", "--features", "xnnpack"]
    options += ["--require", "TfLiteTensorData"]
    slices = run_json_task("verify-symbols", *paths, *options, expected_exit_code=0)["slices"]
    assert [
        (slice_["arch"], slice_["platform"], slice_["min_os"], slice_["exports"]) for slice_ in slices
    ] == [
        ("x86_64", "ios-simulator", "12.0", 204),
        ("arm64", "ios", "12.0", 204),
        ("x86_64", "ios-simulator", "12.0", 2),
        ("arm64", "ios", "12.0", 2),
    ]
    statuses = slices[0]["symbols"]
    assert len(statuses) == 46 + 3 + 2
    assert statuses["TfLiteCoreMlDelegateCreate"] == "absent"


def test_ignore_waives_a_rule_and_a_warning_does_not_fail_the_audit():
    assert run_json_task("audit", "--path", samples.get_ios_framework(), expected_exit_code=1)["waived"] == []
    options = ["--ignore", "info-plist", "--ignore", "privacy-manifest"]
    report = run_json_task("audit", "--path", samples.get_ios_framework(), *options, expected_exit_code=0)
    assert [finding["rule"] for finding in report["findings"]] == ["simulator-slice", "default-symbols"]
    assert [finding["rule"] for finding in report["waived"]] == ["info-plist", "privacy-manifest"]


def test_verify_symbols_checks_dist_by_default(binary_factory, tmp_path):
    result = run_forge("verify-symbols", cwd=tmp_path)
    assert result.returncode == 2
    assert "build-ios" in result.stderr

    directory = write_ios_output(binary_factory, tmp_path / "dist/ios")
    write_layout_directory(tmp_path / "dist", {"release/stale.zip": "", "unrelated/lib.so": ""})
    output = run_forge("verify-symbols", cwd=tmp_path).stdout
    assert "OK: 12 slices" in output
    assert "note [not-read] dist/unrelated" in output
    assert "release" not in output

    (directory / f"{METAL}.xcframework/ios-arm64/{METAL}.framework/{METAL}").unlink()
    result = run_forge("verify-symbols", "--dist", tmp_path / "dist")
    assert result.returncode == 1
    assert re.search(rf"error \[manifest-slice\] .*\n +{METAL} .*ios arm64", result.stdout)


@pytest.mark.parametrize(
    ("arguments", "expected_values"),
    [
        (["--ignore", "info_plist"], ["--ignore", "'info_plist'", "info-plist?"]),
        (["--profile", "fluter"], ["--profile", "'fluter'", "c-api", "unity"]),
        (["--min-sdk", "lollipop"], ["--min-sdk", "'lollipop'", "21"]),
        (["--runtime-version", "new"], ["--runtime-version", "'new'", "2.14.1"]),
        (["--require", ","], ["--require", "','"]),
        (["--model", "lib.so"], ["lib.so", "Git LFS"]),
        (["--path", "lib.so"], ["lib.so", "Git LFS"]),
        (["--path", "."], ["lib.so", "Git LFS"]),
    ],
)
def test_invalid_input_exits_with_status_2(binary_factory, tmp_path, arguments, expected_values):
    write_layout_directory(tmp_path, {"lib.so": "version https://git-lfs.github.com/spec/v1\n"})
    result = run_forge(
        "audit", "--path", binary_factory.compile_object(generate_c_source(["A"])), *arguments, cwd=tmp_path
    )
    assert (result.returncode, result.stdout) == (2, "")
    for value in expected_values:
        assert value in result.stderr


@pytest.mark.parametrize("task_name", ["verify-symbols", "audit"])
def test_a_directory_without_binaries_is_reported_as_bad_input(write_layout, task_name):
    directory = write_layout(make_podspec(""))
    (finding,) = run_json_task(task_name, "--path", directory, expected_exit_code=2)["findings"]
    assert finding["rule"] == "bad-input"
    assert finding["path"] == str(directory)
    assert "binar" in finding["message"]


def test_the_output_of_symbols_is_a_valid_require_file(tmp_path):
    listing = run_forge("symbols", "--path", samples.get_ios_framework()).stdout
    assert len([line for line in listing.splitlines() if not line.startswith("#")]) == 204
    (tmp_path / "list").write_text(listing)
    result = run_forge(
        "verify-symbols", "--path", samples.get_ios_framework(), "--require-file", tmp_path / "list"
    )
    assert result.returncode == 0


def test_symbols_against_lists_added_and_removed_exports(binary_factory):
    new_binary = binary_factory.compile_object(generate_c_source(["Common", "New"]))
    old_binary = binary_factory.link_macho(generate_c_source(["Common", "Old"], hidden=["New"]), "-dylib")
    result = run_forge("symbols", "--path", new_binary, "--against", old_binary)
    assert result.stdout == "# ios arm64: 1 added, 1 removed\n+ New\n- Old\n"
    linux_binary = binary_factory.link_elf_library(generate_c_source(["Common"]))
    result = run_forge("symbols", "--path", new_binary, "--against", linux_binary, "--json")
    assert json.loads(result.stdout)["changes"] == [
        {"target": "ios arm64", "against": "linux x86_64", "added": ["New"], "removed": []}
    ]


@pytest.mark.parametrize(
    ("options", "unused_modules"), [([], set()), (["--require", "TfLiteVersion"], {"tomllib"})]
)
def test_verifying_mach_o_needs_no_slow_import_and_no_external_program(options, unused_modules):
    arguments = ["tflite-forge", "verify-symbols", "--path", str(samples.get_ios_framework()), *options]
    script = f"""import sys
from tflite_forge.cli import main
sys.argv = {arguments!r}
main()
print(*sys.modules)"""
    # The output contains the report, followed by the names of the imported modules.
    output_tokens = set(run_command(sys.executable, "-c", script, env=os.environ | {"PATH": ""}).split())
    assert "OK:" in output_tokens
    assert not output_tokens & (SLOW_MODULES | unused_modules)


def test_the_docs_list_every_rule_and_profile():
    reference = (CHECKOUT / "docs/reference/audit-rules.md").read_text()
    assert re.findall(r"^### `(.*)`$", reference, re.MULTILINE) == [*ALL_RULES, "bad-input"]
    guide = (CHECKOUT / "docs/guides/checking.md").read_text()
    assert all(f"`{name}`" in guide for name in list_profile_names())
