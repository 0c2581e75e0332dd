"""Mock workspaces in upstream's three layouts, a mock NDK, a mock Mac, and a downloadable Bazel wrapper.

Bazel, the compilers, the linkers and `configure.py` are real. The Bazel rules, the sources, the NDK and Xcode
are mocks: every function in the libraries only returns the version string.
"""

import hashlib
import os
import shutil
from pathlib import Path

from tests.support.commands import CHECKOUT, run_command, run_forge
from tflite_forge.audit import policy
from tflite_forge.backends.ndk import TRIPLES
from tflite_forge.backends.upstream.checkout import LAYOUTS

# A layout is identified by the path of its iOS package.
EXPERIMENTAL_LAYOUT = "tensorflow/lite/experimental/ios"
CURRENT_LAYOUT = "tensorflow/lite/ios"
LITERT_LAYOUT = "tflite/ios"
RUNTIME_VERSIONS = {EXPERIMENTAL_LAYOUT: "2.4.1", CURRENT_LAYOUT: "2.14.1", LITERT_LAYOUT: "2.21.0"}
BAZEL_VERSIONS = {EXPERIMENTAL_LAYOUT: "3.1.0", CURRENT_LAYOUT: "6.1.0", LITERT_LAYOUT: "7.7.0rc1"}
METAL_OPTIONS_SYMBOL = "TFLGpuDelegateOptionsDefault"
WORKSPACE_TEMPLATE_DIRECTORY = Path(__file__).with_name("workspace")

CPU_BY_CONFIG = {
    "ios_arm64": "ios_arm64",
    "ios_sim_arm64": "ios_sim_arm64",
    "ios_x86_64": "ios_x86_64",
    "macos_arm64": "darwin_arm64",
    "elinux_aarch64": "aarch64",
    "android_arm": "armeabi-v7a",
    "android_arm64": "arm64-v8a",
    "android_x86": "x86",
    "android_x86_64": "x86_64",
}
OFFLINE_BAZELRC = """\
build --experimental_repository_disable_download --repo_env=BAZEL_DO_NOT_DETECT_CPP_TOOLCHAIN=1
build --spawn_strategy=standalone
try-import %workspace%/.tf_configure.bazelrc
"""
BUILT_IN_REPOSITORIES = ("bazel_skylib", "rules_cc", "rules_java", "rules_python")
EXTERNAL_REPOSITORIES = ("XNNPACK", "org_tensorflow")
FRAMEWORKS = (  # The component, the suffix of the framework's name, and the allowlist.
    ("core", "", "_TfLite*\n"),
    ("metal", "Metal", "_TFLGpuDelegateCreate\n_TFLGpuDelegateDelete"),
    ("coreml", "CoreML", "_TfLiteCoreMlDelegate*\n"),
)


def write_text_files(root, files):
    """Write `files`, which maps relative paths to text, below `root`. Scripts are made executable."""
    for name, text in files.items():
        path = root / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
        if text.startswith("#!"):
            path.chmod(0o755)
    return root


def generate_c_source(symbols, version):
    system_header = (WORKSPACE_TEMPLATE_DIRECTORY / "system.h").read_text()
    functions = [f'const char *{symbol}(void) {{ return "{version}"; }}' for symbol in symbols]
    return "\n".join([system_header, *functions, "int Internal(void) { return 1; }\n"])


def _render_build_file(rule_name, targets, **shared_attributes):
    """Return one call of `rule_name` for each attribute dict in `targets`. Values are Starlark code."""
    lines = [f'load("//:rules.bzl", "{rule_name}")']
    for attributes in targets:
        arguments = ", ".join(f"{key} = {value}" for key, value in (attributes | shared_attributes).items())
        lines.append(f"{rule_name}({arguments})")
    return "\n".join(lines) + "\n"


def _generate_ios_package(layout, c_sources, output_prefix):
    is_experimental = layout == EXPERIMENTAL_LAYOUT
    list_prefix = "whitelist" if is_experimental else "allowlist"
    minimum_ios = "9.0" if is_experimental else "12.0"
    files = {"ios.bzl": f'TFL_MINIMUM_OS_VERSION = "{minimum_ios}"\n'}
    targets = []
    for component, suffix, allowlist in FRAMEWORKS:
        target_files = {
            f"code{suffix}.c": c_sources[component],
            f"{list_prefix}_TensorFlowLiteC{suffix}.txt": allowlist,
            f"api{suffix}.h": "\n",
        }
        files |= target_files
        targets.append({"name": f'"TensorFlowLiteC{suffix}_framework"', "srcs": list(target_files)})
    files["BUILD.apple"] = 'load(":ios.bzl", "TFL_MINIMUM_OS_VERSION")\n' + _render_build_file(
        "framework", targets, minimum_os_version="TFL_MINIMUM_OS_VERSION", output_prefix=output_prefix
    )
    return {f"{layout}/{name}": text for name, text in files.items()}


def _generate_library_packages(lite_package, c_sources, output_prefix):
    core_target = {"name": '"tensorflowlite_c"', "file": '"libtensorflowlite_c"', "srcs": ["core.c"]}
    gpu_name = "libtensorflowlite_gpu_delegate"
    metal_name = "tensorflow_lite_gpu_dylib"
    delegate_targets = [
        {"name": f'"{gpu_name}.so"', "file": f'"{gpu_name}"', "srcs": ["gpu.c"]},
        {"name": f'"{metal_name}"', "file": f'"{metal_name}"', "srcs": ["metal.c"]},
    ]
    files = {
        "c/BUILD": _render_build_file("library", [core_target], output_prefix=output_prefix),
        "c/core.c": c_sources["core"],
        "c/c_api.h": f'#include "{lite_package}/core/c/c_api.h"\n',
        "core/c/c_api.h": '#include "tensorflow/compiler/types.h"\nconst char *TfLiteVersion(void);\n',
        "core/c/private.h": "\n",
        "delegates/gpu/BUILD": _render_build_file("library", delegate_targets, output_prefix=output_prefix),
        "delegates/gpu/gpu.c": c_sources["gpu"],
        "delegates/gpu/metal.c": c_sources["metal"],
        "delegates/gpu/delegate.h": f'#include "{lite_package}/core/c/c_api.h"\n',
        "delegates/gpu/metal_delegate.h": f"const char *{METAL_OPTIONS_SYMBOL}(void);\n",
    }
    return {f"{lite_package}/{name}": text for name, text in files.items()}


def _generate_project_files(layout, configure_script):
    """LiteRT declares no runtime version, and includes a header from a TensorFlow that Bazel fetches."""
    if layout == LITERT_LAYOUT:
        return {
            "configure.py": configure_script.replace("19, 20, 21\n", "19, 20, 21, 25\n"),
            "litert/version.bzl": 'LITERT_EXPERIMENTAL_VERSION = "2.1.0"\n',
            "fetched/org_tensorflow/tensorflow/compiler/types.h": "\n",
        }
    components = zip(("MAJOR", "MINOR", "PATCH"), RUNTIME_VERSIONS[layout].split("."), strict=True)
    version_header = "".join(f"#define TF_{name}_VERSION {value}\n" for name, value in components)
    return {
        "configure.py": configure_script,
        "tensorflow/core/public/version.h": version_header,
        "tensorflow/compiler/types.h": "\n",
    }


def _generate_c_sources(layout):
    """Return the C source of the core and of each delegate, by component name."""
    profile = policy.load_profile(policy.DEFAULT_PROFILE)
    symbols = {name: feature.symbols for name, feature in profile.features.items()}
    symbols["core"] = profile.symbols
    symbols["metal"] += (METAL_OPTIONS_SYMBOL,)
    return {name: generate_c_source(symbols[name], RUNTIME_VERSIONS[layout]) for name in symbols}


def _render_bazelrc(layout, disable_bzlmod):
    text = "build --noenable_bzlmod\n" if disable_bzlmod else ""
    text += OFFLINE_BAZELRC
    for config_name, cpu in CPU_BY_CONFIG.items():
        if (layout, config_name) != (EXPERIMENTAL_LAYOUT, "ios_sim_arm64"):
            text += f"build:{config_name} --cpu={cpu}\n"
    return text


def _render_workspace_file():
    paths = dict.fromkeys(BUILT_IN_REPOSITORIES, "builtins")
    paths |= {name: f"fetched/{name}" for name in EXTERNAL_REPOSITORIES}
    lines = [f'local_repository(name = "{name}", path = "{path}")' for name, path in paths.items()]
    lines += ['load("//:ndk.bzl", "ndk")', 'ndk(name = "ndk")']
    lines += [f'load("@{name}//:used.bzl", {name} = "USED")' for name in EXTERNAL_REPOSITORIES]
    return "\n".join(lines) + "\n"


def write_workspace(root, layout, toolchain, tools_prefix, disable_bzlmod):
    """Write a mock checkout to `root`. `tools_prefix` is the path of the toolchain as the build sees it.

    Except in the experimental layout, whose Bazel cannot query output paths, outputs are in a subdirectory.
    """
    shutil.copytree(WORKSPACE_TEMPLATE_DIRECTORY, root)
    shutil.copytree(CHECKOUT / "recipes/toolchain/builtins", root / "builtins")
    files = {
        ".bazelversion": f"{BAZEL_VERSIONS[layout]}\n# A comment.",
        ".bazelrc": _render_bazelrc(layout, disable_bzlmod),
        "WORKSPACE": _render_workspace_file(),
        "tools.bzl": f'TOOLS = "{tools_prefix}"\n',
        "LICENSE": "The runtime's licence.\n",
        "fetched/XNNPACK/LICENSE": "A dependency's licence.\n",
        "BUILD": "",
        "builtins/WORKSPACE": "",
        "tools/.keep": "",
    }
    for name in EXTERNAL_REPOSITORIES:
        files[f"fetched/{name}/used.bzl"] = "USED = True\n"
        files[f"fetched/{name}/WORKSPACE"] = ""
        files[f"fetched/{name}/BUILD"] = ""
    c_sources = _generate_c_sources(layout)
    output_prefix = '""' if layout == EXPERIMENTAL_LAYOUT else '"subdirectory/"'
    files |= _generate_project_files(layout, (toolchain.get_released_source() / "configure.py").read_text())
    files |= _generate_ios_package(layout, c_sources, output_prefix)
    files |= _generate_library_packages(LAYOUTS[layout], c_sources, output_prefix)
    return write_text_files(root, files)


def write_ndk(
    root,
    revision="21.4.7075529",
    tools_prefix="/nonexistent",
    host_tag="linux-x86_64",
    api_levels=(21, 24, 26),
):
    """Write a mock NDK to `root`. Its `clang` runs the compiler in `tools_prefix`."""
    toolchain_path = f"toolchains/llvm/prebuilt/{host_tag}"
    clang_script = f'#!/bin/sh\nexec {tools_prefix}/bin/clang-21 --no-default-config "$@"\n'
    files = {
        "source.properties": f"Pkg.Desc = Android NDK\nPkg.Revision = {revision}\n",
        f"{toolchain_path}/bin/clang": clang_script,
    }
    for triple in TRIPLES.values():
        for api_level in api_levels:
            files[f"{toolchain_path}/sysroot/usr/lib/{triple}/{api_level}/libc.so"] = ""
    return write_text_files(root, files)


def publish_bazel(mirror, version, prefix):
    """Add a script to `mirror` as Bazel `version`. It runs the Bazel in the conda environment `prefix`."""
    script = f"""#!/bin/sh
[ "$1" != --version ] || exec echo "bazel {version}"
for argument; do
    shift
    case $argument in --output_user_root=*) argument=--output_user_root={prefix}/share/bazel ;; esac
    set -- "$@" "$argument"
done
exec {prefix}/bin/bazel-real --server_javabase={prefix}/lib/jvm \\
    --host_jvm_args=-XX:+UseSerialGC --host_jvm_args=-XX:TieredStopAtLevel=1 "$@"
"""
    digest = hashlib.sha256(script.encode()).hexdigest()
    for host_name in ("linux-x86_64", "darwin-x86_64"):
        file_name = f"bazel-{version}-{host_name}"
        write_text_files(mirror, {file_name: script, f"{file_name}.sha256": f"{digest}  {file_name}\n"})


def publish_tarball(mirror, root, file_name="tensorflow-2.14.1.tar.gz"):
    """Archive the checkout `root` as `file_name` in `mirror`, and return the path of the tarball."""
    run_command("tar", "-czf", mirror / file_name, "-C", root.parent, root.name)
    return mirror / file_name


def create_mac_environment(directory, toolchain, xcode_version_output="Xcode 16.4"):
    """Return the environment variables that make tflite-forge detect a Mac with Xcode."""
    files = {
        "sitecustomize.py": 'import platform\n\nplatform.system = lambda: "Darwin"\n',
        "xcodebuild": f"#!/bin/sh\necho {xcode_version_output}\n",
        "install_name_tool": f'#!/bin/sh\nexec {toolchain.get_tool("install_name_tool")} "$@"\n',
    }
    write_text_files(directory, files)
    return {name: _prepend_search_path(name, directory) for name in ("PYTHONPATH", "PATH")}


def _prepend_search_path(variable, directory):
    return os.pathsep.join(filter(None, [str(directory), os.environ.get(variable)]))


class IsolatedCli:
    """Runs tflite-forge with a private cache and mirror, behind a proxy that rejects every connection."""

    def __init__(self, directory, proxy_url):
        self.directory = directory
        self.cache = directory / "cache"
        self.mirror = directory / "mirror"
        self.dist = directory / "the dist"
        self.mirror.mkdir()
        self.env = {
            "TFLITE_FORGE_CACHE": self.cache,
            **dict.fromkeys(("https_proxy", "HTTPS_PROXY"), proxy_url),
            **dict.fromkeys(("no_proxy", "NO_PROXY"), "127.0.0.1"),
            **dict.fromkeys(("ANDROID_NDK_HOME", "ANDROID_NDK_ROOT", "USE_BAZEL_VERSION"), ""),
        }

    def create_arguments(self, task, *arguments, runner="host"):
        return [task, "--mirror", self.mirror, "--out", self.dist, "--runner", runner, *arguments]

    def run_task(self, task, *arguments, env=None, is_dry_run=False, runner="host"):
        command = self.create_arguments(task, *arguments, runner=runner)
        if is_dry_run:
            command.insert(0, "--dry")
        return run_forge(*command, env=self.env | (env or {}), cwd=self.directory)

    def expect_success(self, *arguments, **options):
        """Run a task that must succeed, and return the completed process."""
        result = self.run_task(*arguments, **options)
        assert result.returncode == 0, result.stdout + result.stderr
        return result

    def expect_failure(self, *arguments, exit_code, **options):
        """Run a task that must fail with `exit_code`, and return its standard error."""
        result = self.run_task(*arguments, **options)
        assert result.returncode == exit_code, result.stdout + result.stderr
        return result.stderr
