"""Compiles and links apps against the real iOS frameworks."""

import re

import pytest

from tests.apple import macho
from tests.apple.evidence import table, xcode
from tests.support.commands import CHECKOUT, run_command
from tests.support.fixtures import IOS_ARM64_BUILD
from tests.support.ruby import evaluate_podspec

pytestmark = pytest.mark.real("ios")

CORE = "TensorFlowLiteC"
METAL = "TensorFlowLiteCMetal"
CORE_ML = "TensorFlowLiteCCoreML"
METAL_EXPORTS = {
    "_TFLGpuDelegateBindMetalBufferToTensor",
    "_TFLGpuDelegateCreate",
    "_TFLGpuDelegateDelete",
    "_TFLGpuDelegateOptionsDefault",
}
WARNINGS = ["-Wall", "-Wincomplete-umbrella", "-Werror"]
CORE_CLIENT_CODE = """
  TfLiteXNNPackDelegateOptions xnnpack = TfLiteXNNPackDelegateOptionsDefault();
  TfLiteInterpreterOptions *options = TfLiteInterpreterOptionsCreate();
  TfLiteInterpreterOptionsAddDelegate(options, TfLiteXNNPackDelegateCreate(&xnnpack));
  TfLiteInterpreterResetVariableTensors(TfLiteInterpreterCreate(TfLiteModelCreateFromFile("m"), options));
"""
METAL_CLIENT_CODE = """
  TFLGpuDelegateOptions metal = TFLGpuDelegateOptionsDefault();
  id<MTLBuffer> buffer = [MTLCreateSystemDefaultDevice() newBufferWithLength:4 options:0];
  TFLGpuDelegateBindMetalBufferToTensor(TFLGpuDelegateCreate(&metal), 0, buffer);
"""


@pytest.fixture(scope="module")
def ios(build):
    return build(*IOS_ARM64_BUILD) / "ios"


def get_binary_path(ios, name):
    return ios / f"{name}.framework" / name


def get_pod_link_flags(ios, subspecs=("Core", "Metal")):
    """Return the linker flags that CocoaPods adds for `subspecs`, and the runtime that Clang adds."""
    flags = ["-F", ios, "-lobjc"]
    for subspec in evaluate_podspec(ios / f"{CORE}.podspec")["subspecs"]:
        if subspec["name"] in subspecs:
            vendored = [path.removesuffix(".framework") for path in subspec["vendored_frameworks"]]
            flags += [f"-l{name}" for name in subspec.get("libraries", ())]
            for flag, names in [
                ("-framework", vendored + subspec.get("frameworks", [])),
                ("-weak_framework", subspec.get("weak_frameworks", [])),
            ]:
                flags += [part for name in names for part in (flag, name)]
    return flags


@pytest.mark.parametrize("name", ["client.c", "client.cc"])
def test_c_client_of_the_core_links_without_metal(toolchain, ios_compiler, ios, name):
    source = ios_compiler.write_file(
        name, f"#include <{CORE}/{CORE}.h>\nint main(void) {{{CORE_CLIENT_CODE}}}\n"
    )
    app = ios_compiler.link_binary(
        ios_compiler.compile_source(source, "-F", ios, *WARNINGS), *get_pod_link_flags(ios, ["Core"])
    )
    assert "_TfLiteInterpreterCreate" in macho.read_export_trie(toolchain, app)
    assert not any("Metal" in library for library in macho.read_loaded_libraries(toolchain, app))


@pytest.mark.parametrize("name", ["client.m", "client.mm"])
def test_objective_c_client_links_the_core_and_metal(toolchain, ios_compiler, ios, name):
    imports = f"#import <{CORE}/{CORE}.h>\n#import <{METAL}/{METAL}.h>\n"
    source = ios_compiler.write_file(
        name, f"{imports}int main(void) {{{CORE_CLIENT_CODE}{METAL_CLIENT_CODE}}}\n"
    )
    app = ios_compiler.link_binary(
        ios_compiler.compile_source(source, "-F", ios, *WARNINGS), *get_pod_link_flags(ios), "-dead_strip"
    )
    assert macho.read_export_trie(toolchain, app) >= METAL_EXPORTS


def test_module_maps_autolink_the_system_libraries(toolchain, ios_compiler, ios):
    imports = f"@import {CORE};\n@import {METAL};\n"
    source = ios_compiler.write_file(
        "client.m", f"{imports}int main(void) {{{CORE_CLIENT_CODE}{METAL_CLIENT_CODE}}}\n"
    )
    modules = ["-fmodules", f"-fmodules-cache-path={ios_compiler.directory / 'modules'}"]
    object_file = ios_compiler.compile_source(source, "-F", ios, *modules, *WARNINGS)
    app = ios_compiler.link_binary(object_file, "-F", ios, "-framework", CORE, "-framework", METAL, "-lobjc")
    assert macho.read_export_trie(toolchain, app) >= METAL_EXPORTS


def test_each_shipped_header_compiles_standalone(ios_compiler, ios):
    for name, suffix in [(CORE, "c"), (METAL, "m"), (CORE_ML, "c")]:
        headers = [path.name for path in (ios / f"{name}.framework/Headers").iterdir()]
        sources = [
            ios_compiler.write_file(f"{header}.{suffix}", f"#include <{name}/{header}>\n")
            for header in headers
        ]
        assert len(sources) > 1
        assert ios_compiler.run_clang("-fsyntax-only", "-F", ios, *WARNINGS, *sources) == ""


def test_ci_app_imports_no_tflite_function_and_exports_every_dlsym_symbol(toolchain, ios_compiler, ios):
    source = CHECKOUT / ".ci/ios-app/main.m"
    object_file = ios_compiler.compile_source(source, "-F", ios, "-O2", *WARNINGS)
    assert not [
        name for name in macho.read_imports(toolchain, object_file) if name.startswith(("_TfLite", "_TFL"))
    ]
    dlsym_symbols = {f"_{name}" for name in re.findall(r"FIND\((T\w+)\)", source.read_text())}
    assert "_TFLGpuDelegateCreate" in dlsym_symbols
    assert (
        macho.read_export_trie(
            toolchain, ios_compiler.link_binary(object_file, *get_pod_link_flags(ios), "-dead_strip")
        )
        >= dlsym_symbols
    )


def test_every_import_is_in_the_table_or_the_core(toolchain, ios):
    listed_symbols = set(table.list_symbols(target="arm64-ios"))
    core, metal = (macho.read_imports(toolchain, get_binary_path(ios, name)).keys() for name in (CORE, METAL))
    linker_symbols = {"___dso_handle"}
    assert "_MTLCreateSystemDefaultDevice" in metal
    assert core - listed_symbols <= linker_symbols
    assert {name for name in metal - listed_symbols if not name.startswith("_TfLite")} <= linker_symbols


def test_every_selector_that_metal_sends_has_evidence(toolchain, ios, declarations):
    sent_selectors = macho.read_selectors(toolchain, get_binary_path(ios, METAL))
    not_in_xcodes_build = sent_selectors - macho.read_selectors(toolchain, xcode.get_metal_delegate())
    assert len(sent_selectors) > 70
    # Xcode removed the code that sends these selectors. test_declarations.py checks them against the iOS SDK.
    assert not_in_xcodes_build <= {
        method.name for method in declarations.methods if "indirect" in f"{method.owner}{method.name}".lower()
    }


def test_core_ml_sends_the_selectors_of_googles_build_and_imports_only_what_is_listed(toolchain, ios):
    sent_selectors = macho.read_selectors(toolchain, get_binary_path(ios, CORE_ML))
    google_selectors = macho.read_selectors(toolchain, xcode.get_core_ml_delegate())
    assert len(sent_selectors) > 40
    assert sent_selectors - google_selectors <= {
        "modelWithContentsOfURL:error:"
    }  # Xcode removed this iOS 11 path.
    imported = macho.read_imports(toolchain, get_binary_path(ios, CORE_ML)).keys() - set(
        table.list_symbols(target="arm64-ios")
    )
    assert {name for name in imported if not name.startswith("_TfLite")} <= {"___dso_handle"}


def test_the_core_ml_subspec_links_without_metal(toolchain, ios_compiler, ios, dlsym_app):
    app = ios_compiler.link_binary(dlsym_app, *get_pod_link_flags(ios, ["Core", "CoreML"]), "-dead_strip")
    assert macho.read_export_trie(toolchain, app) >= {
        "_TfLiteCoreMlDelegateCreate",
        "_TfLiteCoreMlDelegateDelete",
    }
    loaded = " ".join(macho.read_loaded_libraries(toolchain, app))
    assert ("CoreML.framework" in loaded, "Metal" in loaded) == (True, False)


@pytest.fixture
def dlsym_app(ios_compiler):
    return ios_compiler.compile_source(CHECKOUT / "recipes/toolchain/tools/dlsym_app.c")


@pytest.mark.parametrize(
    "flags",
    [
        [],
        ["-all_load"],
        ["-dead_strip"],
        ["-all_load", "-dead_strip"],
        ["-dead_strip", "-u", "_TFLGpuDelegateCreate"],
    ],
    ids=" ".join,
)
def test_an_app_that_only_uses_dlsym_keeps_every_export(toolchain, ios_compiler, ios, dlsym_app, flags):
    listing = run_command(
        toolchain.get_tool("llvm-nm"), "-gUj", get_binary_path(ios, CORE), get_binary_path(ios, METAL)
    )
    exports = set(re.findall(r"^_\w+$", listing, re.MULTILINE))
    assert exports > METAL_EXPORTS
    assert (
        macho.read_export_trie(
            toolchain, ios_compiler.link_binary(dlsym_app, *get_pod_link_flags(ios), *flags)
        )
        >= exports
    )


@pytest.mark.parametrize(
    ("form", "flags", "is_exported"),
    [
        ("archive", [], False),
        ("archive", ["-all_load"], True),
        ("archive", ["-all_load", "-dead_strip"], False),
        ("archive", ["-dead_strip", "-u", "_TFLGpuDelegateCreate"], True),
        ("object", [], True),
        ("object", ["-all_load"], True),
        ("object", ["-all_load", "-dead_strip"], False),
        ("object", ["-dead_strip", "-u", "_TFLGpuDelegateCreate"], True),
    ],
)
def test_release_link_strips_the_delegate_without_no_dead_strip(
    toolchain, ios_compiler, ios, dlsym_app, form, flags, is_exported
):
    metal = ios_compiler.directory / "metal.o"
    metal.write_bytes(macho.clear_no_dead_strip_flags(get_binary_path(ios, METAL).read_bytes()))
    if form == "archive":
        run_command(toolchain.get_tool("llvm-ar"), "--format=darwin", "rcs", metal.with_suffix(".a"), metal)
        metal = metal.with_suffix(".a")
    system = ["-framework", "Foundation", "-framework", "Metal"]
    app = ios_compiler.link_binary(dlsym_app, metal, *get_pod_link_flags(ios, ["Core"]), *system, *flags)
    assert ("_TFLGpuDelegateCreate" in macho.read_export_trie(toolchain, app)) == is_exported
