"""Renders the shell script that executes a plan. `--dry` prints the same script that a build runs."""

import shlex
from dataclasses import dataclass

from tflite_forge.backends.upstream.plan import UpstreamPlan
from tflite_forge.core.templating import render_template
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.base import Slice

NDK_MOUNT_VARIABLE = "FORGE_NDK"
MIN_STARLARK_OUTPUT_BAZEL_VERSION = (4, 0, 0)
LINKED_REPOSITORIES = (
    "FP16 FXdiv KleidiAI XNNPACK arm_neon_2_x86_sse com_google_absl com_google_protobuf coremltools cpuinfo "
    "eigen_archive farmhash_archive fft2d flatbuffers gemmlowp ml_dtypes opencl_headers pthreadpool ruy"
)
"""The external repositories whose code can be linked into the binaries, so that their licences must ship."""

_CONFIGURE_VARIABLES = {
    "USE_DEFAULT_PYTHON_LIB_PATH": "1",
    "CC_OPT_FLAGS": "-Wno-sign-compare",
    "TF_DOWNLOAD_CLANG": "0",
    "TF_NEED_CLANG": "0",
    "TF_NEED_CUDA": "0",
    "TF_NEED_OPENCL_SYCL": "0",
    "TF_NEED_ROCM": "0",
    "TF_SET_ANDROID_WORKSPACE": "0",
}
_LIST_FILES_EXPRESSION = '"\\n".join([file.path for file in target.files.to_list()])'


@dataclass(frozen=True)
class _SliceCommands:
    slice_name: str
    build_command: str
    list_outputs_command: str


def render_script(plan: UpstreamPlan, job_count: int = 0) -> str:
    """Return the build script. Its only argument is the path of Bazel, relative to the download cache.

    If `job_count` is 0, the script does not pass `--jobs` to Bazel.
    """
    target = plan.request.target
    checkout = plan.checkout
    variables = _CONFIGURE_VARIABLES | {"TF_CONFIGURE_IOS": "1" if target.platform.has_frameworks else "0"}
    headers = {header for product in plan.products for header in product.headers}
    slice_commands = [
        _SliceCommands(
            slice_.name,
            _format_build_command(plan, slice_, job_count),
            _format_list_outputs_command(plan, slice_),
        )
        for slice_ in plan.flags_by_slice
    ]
    return render_template(
        "upstream/build.sh.j2",
        quote=shlex.quote,
        target_name=target.name,
        python_version=checkout.python_version,
        ndk=plan.ndk,
        configure_assignments=[f"{name}={shlex.quote(value)}" for name, value in variables.items()],
        slice_commands=slice_commands,
        delegate_dylibs=plan.products[1:] if plan.products[0].file_name.endswith(".dylib") else (),
        linked_repositories=LINKED_REPOSITORIES,
        external_headers=sorted(header for header in headers if not checkout.has_file(header)),
    )


def _format_build_command(plan: UpstreamPlan, slice_: Slice, job_count: int) -> str:
    command = ["bazel", "build"]
    if job_count:
        command.append(f"--jobs={job_count}")
    command += plan.flags_by_slice[slice_]
    command += [product.label for product in plan.products]
    return shlex.join(command)


def _format_list_outputs_command(plan: UpstreamPlan, slice_: Slice) -> str:
    """Return shell code that prints the path of each output file for `slice_`, one per line."""
    flags = plan.flags_by_slice[slice_]
    if parse_version(plan.checkout.bazel_version) >= MIN_STARLARK_OUTPUT_BAZEL_VERSION:
        query = " + ".join(product.label for product in plan.products)
        output_flags = ["--output=starlark", f"--starlark:expr={_LIST_FILES_EXPRESSION}"]
        return shlex.join(["bazel", "cquery", *flags, *output_flags, query])
    quoted_paths = []
    for product in plan.products:
        package = product.label.removeprefix("//").partition(":")[0]
        quoted_paths.append('"$bin"' + shlex.quote(f"/{package}/{product.file_name}"))
    info_command = shlex.join(["bazel", "info", *flags, "bazel-bin"])
    return f"bin=$({info_command})\nprintf '%s\\n' {' '.join(quoted_paths)}"
