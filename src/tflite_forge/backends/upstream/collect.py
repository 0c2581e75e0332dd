"""Verifies the outputs of upstream's build, and converts them to the packagers' input."""

import shutil
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.backends.base import BuiltBinaries
from tflite_forge.backends.prebuilt import frameworks
from tflite_forge.backends.prebuilt.inputs import (
    C_API_PREFIXES,
    PrebuiltInputs,
    PrebuiltRequest,
    detect_runtime_version,
)
from tflite_forge.backends.upstream.plan import Product, UpstreamPlan
from tflite_forge.binary import SliceFacts, read_slices
from tflite_forge.binary.unpack import unpack_archive
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.core.files import list_files_recursively
from tflite_forge.dist.manifest import Manifest
from tflite_forge.package import layout
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.platforms.base import Slice

_MAX_LISTED_SYMBOL_COUNT = 8
_CHECK_FLAGS_HINT = (
    "The previous output is unchanged. Check the Bazel flags after --, and any changes to the checkout."
)


def collect_binaries(plan: UpstreamPlan, draft: Manifest, output_directory: Path) -> BuiltBinaries:
    """Verify the binaries in `output_directory`. Return `draft` with their version, and the libraries."""
    paths_by_product = {
        product: {
            slice_: _extract_binary(product, slice_, output_directory) for slice_ in plan.flags_by_slice
        }
        for product in plan.products
    }
    facts_by_path = {}
    for product, paths in paths_by_product.items():
        for slice_, path in paths.items():
            facts_by_path[path] = _verify_binary(product, slice_, path)
    core_path = next(iter(facts_by_path))
    draft = replace(draft, runtime_version=_resolve_runtime_version(plan, core_path))

    checkout = plan.checkout
    license_directory = output_directory / "licenses"
    if checkout.has_file("LICENSE"):
        shutil.copyfile(
            checkout.source.root / "LICENSE", license_directory / f"{checkout.project_name}-LICENSE"
        )
    if plan.request.target.platform.has_frameworks:
        return draft, _collect_frameworks(draft, facts_by_path, output_directory)

    libraries = []
    for product, paths in paths_by_product.items():
        binaries = {
            _resolve_min_os(plan, slice_, facts_by_path[path]): path for slice_, path in paths.items()
        }
        header_directory = _collect_headers(plan, product, output_directory)
        exports = _list_common_exports([facts_by_path[path] for path in paths.values()])
        libraries.append(BuiltLibrary(product.name, binaries, header_directory, license_directory, exports))
    return draft, libraries


def _collect_frameworks(
    draft: Manifest, binary_paths: Iterable[Path], output_directory: Path
) -> Sequence[BuiltLibrary]:
    """Read the frameworks with the prebuilt backend, as the `package` task would."""
    license_paths = tuple(list_files_recursively(output_directory / "licenses").values())
    request = PrebuiltRequest(draft.runtime_version, draft.pod_version, licenses=license_paths)
    bundles = [path.parent for path in binary_paths]
    (prebuilt_job,) = frameworks.plan_jobs(PrebuiltInputs(bundles, request, output_directory))
    return prebuilt_job.libraries


def _extract_binary(product: Product, slice_: Slice, output_directory: Path) -> Path:
    """Return the path of the binary of `product` for `slice_`, after unpacking a zipped framework."""
    slice_directory = output_directory / slice_.name
    path = slice_directory / product.file_name
    if path.suffix == ".zip" and path.is_file():
        unpack_directory = path.with_suffix("")
        unpack_archive(path, unpack_directory, product.file_name)
        path = unpack_directory / f"{product.name}.framework" / product.name
    if not path.is_file():
        expected_name = path.relative_to(slice_directory).as_posix()
        raise VerificationError(
            f"Bazel built {product.label} for {slice_.name}, but did not create {expected_name}.",
            _CHECK_FLAGS_HINT,
        )
    return path


def _verify_binary(product: Product, slice_: Slice, path: Path) -> SliceFacts:
    """Check the platform, architecture and exports of the binary at `path`, and return its facts.

    If a toolchain is missing, Bazel can succeed by building for the host.
    """
    actual_slices = read_slices(path)
    actual_names = [f"{facts.platform}-{facts.arch}" for facts in actual_slices]
    if actual_names != [slice_.name]:
        raise VerificationError(
            f"Bazel built {product.label} for {', '.join(actual_names)}, not {slice_.name}.",
            _CHECK_FLAGS_HINT,
        )
    facts = actual_slices[0]
    missing_symbols = [
        f"{symbol} ({facts.get_symbol_status(symbol)})"
        for symbol in product.required_symbols
        if symbol not in facts.exports
    ]
    if missing_symbols:
        raise VerificationError(
            f"{product.label} for {slice_.name} does not export "
            f"{', '.join(missing_symbols[:_MAX_LISTED_SYMBOL_COUNT])}.",
            _CHECK_FLAGS_HINT,
        )
    return facts


def _resolve_min_os(plan: UpstreamPlan, slice_: Slice, facts: SliceFacts) -> Slice:
    """Return `slice_` with the minimum OS version to record in the manifest.

    On Android, that is the requested API level, against which the audit checks the imports. On other
    platforms, the toolchain determines the version, so it is read from the binary.
    """
    if plan.ndk:
        return slice_
    return Slice(slice_.platform, slice_.arch, facts.min_os or slice_.min_os)


def _list_common_exports(slice_facts: Sequence[SliceFacts]) -> tuple[str, ...]:
    symbol_sets = [set(facts.exports.iter_with_prefix(*C_API_PREFIXES)) for facts in slice_facts]
    return tuple(sorted(set.intersection(*symbol_sets)))


def _collect_headers(plan: UpstreamPlan, product: Product, output_directory: Path) -> Path:
    """Copy the headers of `product`, from the checkout or an external repository, to a new directory."""
    header_paths = {}
    for header in product.headers:
        root = plan.checkout.source.root if plan.checkout.has_file(header) else output_directory / "include"
        if (root / header).is_file():
            header_paths[header] = root / header
    header_directory = output_directory / f"{product.name}-headers"
    header_directory.mkdir()
    layout.copy_files(header_paths, header_directory)
    return header_directory


def _resolve_runtime_version(plan: UpstreamPlan, core_path: Path) -> str:
    """Return the value of `TfLiteVersion`. In LiteRT, it comes from a TensorFlow outside the checkout."""
    declared_version = plan.checkout.version
    try:
        return detect_runtime_version(core_path, PrebuiltRequest(), declared_version)
    except InputError as error:
        if declared_version:
            return declared_version
        raise InputError(
            error.cause, "The checkout does not declare a version either. Set --upstream to a tag."
        ) from None
