"""Resolves a request against a checkout: the Bazel targets, their flags, and the patches to apply."""

from dataclasses import dataclass, field

from tflite_forge.audit import policy
from tflite_forge.backends.ndk import Ndk
from tflite_forge.backends.upstream import patches as patching
from tflite_forge.backends.upstream.checkout import Checkout
from tflite_forge.backends.upstream.ndk import check_ndk_version
from tflite_forge.backends.upstream.patches import PatchSet
from tflite_forge.backends.upstream.request import UpstreamRequest
from tflite_forge.core.errors import InputError
from tflite_forge.platforms.base import Slice

PAGE_SIZE_FLAGS = ("--linkopt=-Wl,-z,max-page-size=16384", "--linkopt=-Wl,-z,common-page-size=16384")
NATIVE_WINDOW_API_LEVEL = 26

_OTHER_VERSION_HINT = "Select another version with --upstream."
_FRAMEWORK_NAMES = {
    "core": "TensorFlowLiteC",
    "metal": "TensorFlowLiteCMetal",
    "coreml": "TensorFlowLiteCCoreML",
}
_CORE_HEADERS = (
    "builtin_ops.h",
    "c/builtin_op_data.h",
    "c/c_api.h",
    "c/c_api_experimental.h",
    "c/c_api_opaque.h",
    "c/c_api_types.h",
    "c/common.h",
    "delegates/xnnpack/xnnpack_delegate.h",
)
_GPU_FLAGS = ("--copt=-DTFLITE_GPU_BINARY_RELEASE",)


@dataclass(frozen=True)
class Product:
    """One Bazel target of upstream's workspace."""

    name: str
    """The name of the framework or library that it is packaged as."""
    label: str
    file_name: str
    """The name of the target's output file."""
    required_symbols: tuple[str, ...]
    headers: tuple[str, ...] = ()
    """The headers to ship from the checkout. It is empty for a framework, which contains its headers."""


@dataclass(frozen=True)
class UpstreamPlan:
    request: UpstreamRequest
    checkout: Checkout
    products: tuple[Product, ...]
    flags_by_slice: dict[Slice, tuple[str, ...]]
    """The Bazel flags of each slice to build. Bazel runs once per slice."""
    patches: PatchSet
    ndk: Ndk | None = None
    warnings: list[str] = field(default_factory=list)


def make_upstream_plan(request: UpstreamRequest, checkout: Checkout, ndk: Ndk | None = None) -> UpstreamPlan:
    """Resolve `request`. Raise InputError if `checkout` lacks a required target or config."""
    source_name = checkout.source.display_name
    upstream_config = request.upstream_config
    warnings = check_ndk_version(ndk, checkout) if ndk else []
    if request.target.platform.has_frameworks:
        products = _select_frameworks(request, checkout)
    else:
        products = _select_shared_libraries(request, checkout)
    for product in products:
        if not checkout.has_target(product.label):
            raise InputError(f"{source_name} has no target {product.label}.", _OTHER_VERSION_HINT)
    flags_by_slice = {}
    for slice_ in request.target.slices:
        optional_title = upstream_config.optional_slices.get(slice_.name)
        if optional_title and upstream_config.configs[slice_.name] not in checkout.config_names:
            warnings.append(f"{source_name} cannot build for {optional_title}, so {slice_.name} is skipped.")
        else:
            flags_by_slice[slice_] = _create_bazel_flags(request, checkout, slice_, ndk)
    patches = _create_patches(request, checkout, warnings)
    return UpstreamPlan(request, checkout, products, flags_by_slice, patches, ndk, warnings)


def _get_required_symbols(checkout: Checkout, component: str) -> tuple[str, ...]:
    """Return the symbols that `component`, which is "core" or a delegate's name, must export."""
    profile = policy.load_profile(policy.DEFAULT_PROFILE)
    if component == "core":
        return profile.symbols
    symbols = profile.features[component].symbols
    if component == "metal" and patching.declares_metal_options(checkout):
        symbols += (patching.METAL_OPTIONS_SYMBOL,)
    return symbols


def _select_frameworks(request: UpstreamRequest, checkout: Checkout) -> tuple[Product, ...]:
    """Return the core and Metal frameworks, which are always built, and Core ML if it is requested."""
    products = []
    for component, name in _FRAMEWORK_NAMES.items():
        if component == "coreml" and component not in request.features:
            continue
        label = f"//{checkout.ios_package}:{name}_framework"
        products.append(
            Product(name, label, f"{name}_framework.zip", _get_required_symbols(checkout, component))
        )
    return tuple(products)


def _select_shared_libraries(request: UpstreamRequest, checkout: Checkout) -> tuple[Product, ...]:
    """Return the core library and the requested delegates."""
    lite_package = checkout.lite_package

    def find_headers(*entry_headers: str) -> tuple[str, ...]:
        return tuple(checkout.find_transitive_headers(f"{lite_package}/{header}" for header in entry_headers))

    products = [
        Product(
            name="tensorflowlite_c",
            label=f"//{lite_package}/c:tensorflowlite_c",
            file_name=request.target.platform.library_file.format("tensorflowlite_c"),
            required_symbols=_get_required_symbols(checkout, "core"),
            headers=find_headers(*_CORE_HEADERS),
        )
    ]
    if "gpu" in request.features:
        products.append(
            Product(
                name="tensorflowlite_gpu_delegate",
                label=f"//{lite_package}/delegates/gpu:libtensorflowlite_gpu_delegate.so",
                file_name="libtensorflowlite_gpu_delegate.so",
                required_symbols=_get_required_symbols(checkout, "gpu"),
                headers=find_headers("delegates/gpu/delegate.h"),
            )
        )
    if "metal" in request.features:
        products.append(
            Product(
                name="tensorflowlite_metal_delegate",
                label=f"//{lite_package}/delegates/gpu:tensorflow_lite_gpu_dylib",
                file_name="tensorflow_lite_gpu_dylib.dylib",
                required_symbols=_get_required_symbols(checkout, "metal"),
                headers=find_headers("delegates/gpu/metal_delegate.h"),
            )
        )
    return tuple(products)


def _create_bazel_flags(
    request: UpstreamRequest, checkout: Checkout, slice_: Slice, ndk: Ndk | None
) -> tuple[str, ...]:
    upstream_config = request.upstream_config
    flags = ["-c", "opt"]
    if config_name := upstream_config.configs.get(slice_.name):
        if config_name not in checkout.config_names:
            raise InputError(
                f"{checkout.source.display_name} cannot build for {slice_.name}: "
                f"its .bazelrc has no config {config_name}.",
                _OTHER_VERSION_HINT,
            )
        flags.append(f"--config={config_name}")
    flags.append("--define=tflite_with_xnnpack=true")
    flags += upstream_config.flags(slice_)
    if "gpu" in request.features:
        flags += [*_GPU_FLAGS, *upstream_config.gpu_flags, "--linkopt=-s"]
    if not ndk:
        return (*flags, *request.bazel_flags)
    # `configure` can set these variables, but it then also requires an SDK, which a C library does not need.
    flags.append(f"--repo_env=ANDROID_NDK_VERSION={ndk.major_version}")
    flags.append(f"--repo_env=ANDROID_NDK_API_LEVEL={slice_.min_os}")
    return (*flags, *request.bazel_flags, *PAGE_SIZE_FLAGS)


def _create_patches(request: UpstreamRequest, checkout: Checkout, warnings: list[str]) -> PatchSet:
    """Return the patches that `checkout` needs for `request`, and append any warning to `warnings`."""
    source_name = checkout.source.display_name
    min_os = request.target.slices[0].min_os
    patches = PatchSet(checkout)
    patching.enable_xnnpack(patches)
    if request.target.platform.has_frameworks:
        patching.add_ios_build_file(patches)
        patching.export_metal_options(patches)
        if required_version := patching.raise_minimum_ios(patches, min_os):
            warnings.append(
                f"{source_name} requires iOS {required_version}, so the frameworks also require it."
            )
    elif "gpu" in request.features and patching.links_native_window(checkout):
        if request.upstream_config.required_sdk != "ndk":
            patching.remove_native_window(patches)
        elif int(min_os) < NATIVE_WINDOW_API_LEVEL:
            raise InputError(
                f"The GPU delegate of {source_name} links libnativewindow, which requires "
                f"Android API level {NATIVE_WINDOW_API_LEVEL}, but --min-sdk is {min_os}.",
                f"Add --min-sdk {NATIVE_WINDOW_API_LEVEL}, omit --gpu, or set --upstream to a newer version.",
            )
    return patches
