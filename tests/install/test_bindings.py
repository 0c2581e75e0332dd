"""No binding that `install` leaves behind is shorter than the library's structs."""

import random
import re
import sys

import pytest

from tests.install.projects import (
    CURRENT_PLUGIN,
    OLD_PLUGIN,
    create_flutter_app,
    install,
    read_files,
    write_files,
)
from tests.install.test_other_projects import create_unity_project
from tests.support import stub_releases as littles
from tests.support.commands import CHECKOUT, require_program, run_command, run_forge
from tests.support.real_files import fetch_react_native_fast_tflite, get_cached_directory
from tflite_forge.audit import structs
from tflite_forge.core.errors import ForgeError
from tflite_forge.projects.formats import csharp, dart

NAME = "TfLiteXNNPackDelegateOptions"
BINDINGS = "lib/src/generated.dart"
COPY = f"third_party/tflite_flutter/{BINDINGS}"
AS_IN_0_12 = f"""\
import 'dart:ffi' as ffi;

final class {NAME} extends ffi.Struct {{
  /// How many; a }} here is no end.
  @ffi.Int32()
  external int num_threads;

  @ffi.Uint32()
  external int flags;

  external ffi.Pointer<ffi.Void> weights_cache;

  @ffi.Bool()
  external bool handle_variable_ops;
}}

final class TFLGpuDelegateOptions extends ffi.Struct {{
  @ffi.Bool()
  external bool allow_precision_loss;
  @ffi.UnsignedInt()
  external int wait_typeAsInt;
  @ffi.Bool()
  external bool enable_quantization;
}}
"""
AS_IN_0_9 = f"""\
import 'dart:ffi';

final class {NAME} extends Struct {{
  @Int32()
  external int numThreads;

  static int twice(int n) {{ return 2 * n; }}
}}
"""
UNITY = f"""\
public enum Flags : uint {{ QS8 = 1 }}
public struct Options {{ public int numThreads; public Flags flags; public IntPtr weightsCache; // }}\r
}}
[DllImport(Library)] private static extern unsafe Options {NAME}Default();
"""


@pytest.fixture(scope="module")
def dist(toolchain, tmp_path_factory):
    """Stub libraries, with the recipe's real headers."""
    lite = toolchain.get_source("tensorflow") / "tensorflow/lite/delegates"
    headers = {littles.METAL: lite / "gpu/metal_delegate.h"}
    headers |= dict.fromkeys([littles.CORE, littles.DESKTOP], lite / "xnnpack/xnnpack_delegate.h")
    directory = tmp_path_factory.mktemp("little")
    for name, header in headers.items():
        write_files(directory, {f"{name}-headers/{header.name}": header.read_bytes()})
    little = littles.StubReleaseFactory(toolchain, directory)
    little.create_ios_build(directory / "dist", "dynamic", (littles.DEVICE,))
    little.create_desktop_build(directory / "dist", "linux-x86_64")
    return directory / "dist"


def compute_layout(source):
    offsets, end = {}, 0
    for field in dart.find_struct(source, NAME).fields:
        offsets[field.name] = end + -end % field.alignment
        end = offsets[field.name] + field.size
    return end, {name: offset for name, offset in offsets.items() if not name.startswith("padding")}


@pytest.mark.parametrize("platform", ["ios", "linux"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"], ids=["LF", "CRLF"])
def test_the_apps_copy_of_the_plugin_gets_the_headers_layout(dist, tmp_path, platform, line_end):
    original = "\ufeff" + AS_IN_0_12.replace("\n", line_end)
    app, in_cache = create_flutter_app(tmp_path, plugin=CURRENT_PLUGIN | {BINDINGS: original})
    install(dist, app, [platform])
    padded = (app / COPY).read_bytes().decode()
    offsets = {"num_threads": 0, "flags": 8, "weights_cache": 16, "handle_variable_ops": 24}
    assert compute_layout(padded) == (64, offsets)
    assert re.sub(rf"{line_end * 2}  // From tflite-forge.*{line_end}.*{line_end}.*;", "", padded) == original
    assert (in_cache / BINDINGS).read_bytes().decode() == original
    assert "third_party/tflite_flutter" in (app / "pubspec.yaml").read_text()
    assert install(dist, app, [platform]).changes == []


def test_a_plugin_of_version_0_9_is_padded_in_place(dist, tmp_path):
    install(dist, write_files(tmp_path, OLD_PLUGIN | {BINDINGS: AS_IN_0_9}), ["ios"])
    assert compute_layout((tmp_path / BINDINGS).read_text()) == (64, {"numThreads": 0})


def test_a_plugin_with_matching_structs_is_not_copied_for_the_desktop(dist, tmp_path):
    app, _ = create_flutter_app(
        tmp_path, plugin=CURRENT_PLUGIN | {BINDINGS: AS_IN_0_12.replace(NAME, "Other")}
    )
    install(dist, app, ["linux"])
    assert not (app / "third_party").exists()


def test_with_no_header_to_read_the_struct_gets_room_for_any_version(release, tmp_path):
    install(release, write_files(tmp_path, CURRENT_PLUGIN | {BINDINGS: AS_IN_0_9}), ["ios"])
    assert compute_layout((tmp_path / BINDINGS).read_text())[0] == 256


def test_packaged_frameworks_are_checked_against_their_own_headers(tmp_path):
    framework, licence = (
        fetch_react_native_fast_tflite() / name for name in ("ios/TensorFlowLiteC.framework", "LICENSE")
    )
    assert (
        run_forge("package", "--path", framework, "--license", licence, "--out", tmp_path / "dist").returncode
        == 0
    )
    install(tmp_path / "dist", write_files(tmp_path / "plugin", OLD_PLUGIN | {BINDINGS: AS_IN_0_9}))
    assert compute_layout((tmp_path / "plugin" / BINDINGS).read_text())[0] == 24


@pytest.mark.parametrize(
    ("plugin", "app_files", "expected_text"),
    [
        ({"lib/a.dart": f"var o = malloc<{NAME}>();"}, {}, r"a\.dart .*malloc"),
        (
            {BINDINGS: AS_IN_0_12.replace("@ffi.Int32()", "@ffi.Array(3)", 1)},
            {},
            "num_threads has an unsupported type",
        ),
        (
            {BINDINGS: AS_IN_0_12.replace("int flags", "int x").replace("weights_cache", "runtime_flags")},
            {},
            "runtime_flags",
        ),
        ({}, {"lib/own.dart": AS_IN_0_9}, r"own\.dart declares a delegate's options shorter"),
    ],
)
def test_a_struct_that_padding_cannot_fix_fails_the_install(dist, tmp_path, plugin, app_files, expected_text):
    app, _ = create_flutter_app(tmp_path, app_files, CURRENT_PLUGIN | {BINDINGS: AS_IN_0_12} | plugin)
    before = read_files(tmp_path)
    with pytest.raises(ForgeError, match=expected_text):
        install(dist, app, ["ios"])
    assert read_files(tmp_path) == before


def test_unitys_short_struct_stops_the_installation(dist, tmp_path):
    write_files(
        tmp_path, {"ProjectSettings/ProjectVersion.txt": "", "Packages/tflite/XNNPackDelegate.cs": UNITY}
    )
    with pytest.raises(ForgeError, match=r"(?s)Delegate.cs declares a delegate's options shorter.*--into"):
        install(dist, tmp_path / "Assets/Plugins/iOS", ["ios"])


def test_unitys_struct_is_padded_for_the_systems_that_get_the_library(dist, tmp_path):
    path = write_files(
        create_unity_project(tmp_path) / "Packages/com.github.asus4.tflite",
        {"Runtime/XNNPackDelegate.cs": UNITY},
    )
    install(dist, tmp_path, ["linux"])
    padded = (path / "Runtime/XNNPackDelegate.cs").read_bytes().decode()
    offsets = structs.compute_layout(
        {field.name: field.size for field in csharp.find_struct(padded, NAME).fields}
    )
    assert (offsets.size, offsets.offsets["flags"], offsets.offsets["weightsCache"]) == (64, 8, 16)
    padding_pattern = (
        r"(?s)\r\n#if UNITY_EDITOR_LINUX [^\n]*LINUX && !UNITY_EDITOR\)\r\n.*?#endif(\r\n(?= ))?"
    )
    assert re.sub(padding_pattern, "", padded) == UNITY


def test_the_reader_survives_damaged_dart():
    rng = random.Random(0)
    for _ in range(2000):
        text = list(AS_IN_0_12)
        for _ in range(rng.randint(1, 5)):
            text[rng.randrange(len(text))] = rng.choice(["", *"{}<>();'\"/*@.", "/*", "Array"])
        source = "".join(text)
        assert len(dart.mask_comments_and_strings(source)) == len(source)
        declaration = dart.find_struct(source, NAME)
        assert all(
            source[field.end_index - 1] == ";" for field in (declaration.fields if declaration else ())
        )


@pytest.mark.full("linux")
def test_real_dart_reads_the_real_librarys_defaults_through_the_padded_struct(build, tmp_path):
    script = CHECKOUT / ".ci/conda_programs.py"
    sdk = get_cached_directory(
        "dart-sdk", lambda directory: run_command(sys.executable, script, directory, "dart-sdk")
    )
    dist = build("build-linux", "--arch", "x86_64")
    install(dist, write_files(tmp_path, CURRENT_PLUGIN | {BINDINGS: AS_IN_0_12}), ["linux"])
    main = f"""import 'dart:ffi'; import '{BINDINGS}';
    void main() {{
      final library = DynamicLibrary.open('./blobs/libtensorflowlite_c-linux.so');
      final options = library.lookupFunction<{NAME} Function(), {NAME} Function()>('{NAME}Default')();
      print('${{sizeOf<{NAME}>()}} ${{options.flags}}');
    }}"""
    write_files(tmp_path, {"main.dart": main})
    assert (
        run_command(require_program(sdk / "bin/dart"), "--disable-dart-dev", "main.dart", cwd=tmp_path)
        == "64 3\n"
    )
