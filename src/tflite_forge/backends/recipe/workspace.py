"""Writes the Bazel workspace of a plan: the recipe, the toolchain, and the generated files."""

import codecs
import json
import shutil
from pathlib import Path

import msgspec

from tflite_forge.backends.base import list_input_files
from tflite_forge.backends.recipe.plan import LibrarySpec, RecipePlan, get_sysroot_name
from tflite_forge.core.versions import max_version
from tflite_forge.platforms import linux
from tflite_forge.platforms.base import Slice

OUTPUTS_LABEL = "//forge:outputs"
OUTPUTS_BUILD_FILE = """load("//toolchain:outputs.bzl", "outputs")

exports_files(["ndk/identity"])

outputs(name = "outputs")
"""
UNPACKED_DIRECTORY = "../../../unpacked"
"""The directory of the unpacked sources, relative to state/work/<name>/workspace."""
STARLARK_SUFFIXES = (".BUILD", ".bazel", ".bzl")
BUILT_IN_RULE_SETS = ("bazel_skylib", "rules_cc", "rules_java", "rules_python")

_COMPONENT_LIST_KEYS = ("targets", "libraries", "frameworks", "weak_frameworks", "run_paths")


def write_workspace(
    plan: RecipePlan, tools_directory: str, source_directories: dict[str, str], workspace_directory: Path
) -> None:
    """Write the workspace of `plan` to `workspace_directory`.

    `source_directories` maps the name of each source and sysroot to its unpacked directory. Those directories
    and `tools_directory` are relative to `UNPACKED_DIRECTORY`.
    """
    for package, directory in (
        ("recipe", plan.request.recipe.directory),
        ("toolchain", plan.toolchain.directory),
    ):
        for relative_name, path in list_input_files(directory).items():
            _copy_file(path, workspace_directory / package / relative_name)
    _copy_file(plan.toolchain.directory / "bazelrc", workspace_directory / ".bazelrc")

    forge_directory = workspace_directory / "forge"
    forge_directory.mkdir(exist_ok=True)
    model_names = [f"model{index}.tflite" for index in range(len(plan.request.models))]
    for model_name, model_path in zip(model_names, plan.request.models, strict=True):
        _copy_file(model_path, forge_directory / model_name)
    if ndk := plan.request.ndk:
        for relative_name, path in ndk.files.items():
            _copy_file(path, forge_directory / "ndk" / relative_name)
        (forge_directory / "ndk" / "identity").write_text(ndk.digest, encoding="utf-8")

    settings = _create_settings(plan, model_names)
    generated_files = {
        "WORKSPACE": _render_workspace_file(plan, tools_directory, source_directories),
        "forge/BUILD.bazel": OUTPUTS_BUILD_FILE,
        "forge/settings.bzl": "".join(
            f"{name} = {format_starlark(value)}\n" for name, value in settings.items()
        ),
        "toolchain/builtins/WORKSPACE": "",
    }
    for relative_name, text in generated_files.items():
        (workspace_directory / relative_name).write_text(text, encoding="utf-8")


def format_starlark(value: object) -> str:
    """Return the Starlark literal for `value`. Strings are escaped, so they are never evaluated as code."""
    match value:
        case dict():
            return (
                "{"
                + ", ".join(f"{format_starlark(key)}: {format_starlark(item)}" for key, item in value.items())
                + "}"
            )
        case list() | tuple():
            return "[" + ", ".join(map(format_starlark, value)) + "]"
        case str():
            return json.dumps(value, ensure_ascii=False)
        case _:
            return repr(value)


def can_run_recipe_test(plan: RecipePlan) -> bool:
    """Return whether the recipe has a smoke test and the runner can execute the target natively."""
    is_native = [slice_.name for slice_ in plan.request.target.slices] == [linux.RUNNER_SLICE.name]
    return is_native and plan.request.recipe.file.smoke_test is not None


def _copy_file(source: Path, destination: Path) -> None:
    destination.parent.mkdir(parents=True, exist_ok=True)
    if source.name == "BUILD" or source.suffix in STARLARK_SUFFIXES:
        # Bazel reports a byte order mark as a syntax error.
        destination.write_bytes(source.read_bytes().removeprefix(codecs.BOM_UTF8))
    else:
        shutil.copyfile(source, destination)


def _render_workspace_file(plan: RecipePlan, tools_directory: str, source_directories: dict[str, str]) -> str:
    lines = [_render_rule("local_repository", name="tools", path=f"{UNPACKED_DIRECTORY}/{tools_directory}")]
    for name in BUILT_IN_RULE_SETS:
        lines.append(_render_rule("local_repository", name=name, path="toolchain/builtins"))
    sysroot_build_file = f"{plan.request.target.platform.name}/sysroot.BUILD"
    if not (plan.toolchain.directory / sysroot_build_file).exists():
        sysroot_build_file = "sysroot.BUILD"
    for name, directory in source_directories.items():
        label = (
            f"//toolchain:{sysroot_build_file}" if name in plan.sysroots else f"//recipe:sources/{name}.BUILD"
        )
        path = f"{UNPACKED_DIRECTORY}/{directory}"
        lines.append(_render_rule("new_local_repository", name=name, path=path, build_file=label))
    lines.append('register_toolchains("//toolchain:all")\n')
    return "".join(lines)


def _render_rule(rule_name: str, **attributes: str) -> str:
    arguments = ", ".join(f"{key} = {format_starlark(value)}" for key, value in attributes.items())
    return f"{rule_name}({arguments})\n"


def _create_settings(plan: RecipePlan, model_names: list[str]) -> dict[str, object]:
    """Return the constants of forge/settings.bzl, which the toolchain's rules load."""
    recipe_test = plan.request.recipe.file.smoke_test
    test_settings = None
    if recipe_test and can_run_recipe_test(plan):
        test_settings = {"target": recipe_test.target, "data": model_names or recipe_test.models}
    return {
        "SLICES": {
            slice_.name: _create_slice_settings(plan, slice_) for slice_ in plan.request.target.slices
        },
        "LIBRARIES": [_create_library_settings(plan, spec) for spec in plan.library_specs],
        "LINKAGE": plan.request.target.linkage,
        "NDK": bool(plan.request.ndk),
        "SMOKE": test_settings,
        "OPERATORS": msgspec.to_builtins(plan.selection.operators),
        "OPERATOR_TYPES": plan.selection.operator_types,
        "TENSOR_TYPES": plan.selection.tensor_types,
    }


def _create_library_settings(plan: RecipePlan, spec: LibrarySpec) -> dict[str, object]:
    file_name_format = plan.request.target.platform.library_file
    aliases = [
        {"file": file_name_format.format(alias), "exports": exports}
        for alias, exports in spec.aliases.items()
    ]
    return {
        "name": spec.name,
        "file": spec.file_name,
        "exports": spec.exports,
        "java": spec.java_labels,
        "aliases": aliases,
        **{key: spec.merge_component_lists(key) for key in _COMPONENT_LIST_KEYS},
    }


def _create_slice_settings(plan: RecipePlan, slice_: Slice) -> dict[str, str]:
    target = plan.request.target
    toolchain = target.platform.toolchain
    toolchain_min_os = toolchain.compile_min_os.get(slice_.name, "")
    recipe_min_os = plan.request.recipe.file.oldest.get(target.platform.name, "")
    triple_format = toolchain.triples.get(slice_.name, toolchain.triples[slice_.platform])
    return {
        "system": target.platform.name,
        "family": toolchain.family,
        "cpu": slice_.arch.replace("aarch64", "arm64"),
        "platform": slice_.platform,
        "triple": triple_format.format(
            arch=slice_.arch, oldest=max_version([toolchain_min_os, recipe_min_os])
        ),
        "min_os": slice_.min_os,
        "sysroot": get_sysroot_name(target, slice_),
    }
