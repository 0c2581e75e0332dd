"""Lists the files that a job copies out of the runner, and converts them to the packagers' input."""

import re
import shutil
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from tflite_forge.backends.recipe.plan import LibrarySpec, RecipePlan
from tflite_forge.core.errors import InputError, VerificationError
from tflite_forge.package.library import BuiltLibrary
from tflite_forge.recipe.model import RECIPE_SOURCE_NAME

TEST_APP_NAME = "app"
CLASSES_JAR_NAME = "classes.jar"

_MAX_LISTED_SYMBOL_COUNT = 5
_INCLUDE_PATTERN = re.compile(
    rb'^(?P<directive>[ \t]*#[ \t]*(?:include|import)[ \t]*)"(?P<path>[^"\n]+)"', re.MULTILINE
)


def list_bazel_outputs(plan: RecipePlan) -> list[str]:
    """Return the files to copy from the output directory of the //forge package."""
    target = plan.request.target
    file_names = []
    for spec in plan.library_specs:
        file_names.append(spec.file_name)
        if side_file_name := _get_side_file_name(plan, spec):
            file_names.append(side_file_name)
    for spec in plan.library_specs:
        file_names += [_get_alias_file_name(plan, alias) for alias in spec.aliases]
    if plan.library_specs[0].java_labels:
        file_names.append(CLASSES_JAR_NAME)
    if target.platform.toolchain.family == "apple":
        file_names.append(TEST_APP_NAME)
    return [f"{slice_.name}/{file_name}" for slice_ in target.slices for file_name in file_names]


def list_source_copies(plan: RecipePlan, source_directories: dict[str, str]) -> dict[str, str]:
    """Map the destination of each header and licence below `out` to its path below `unpacked`."""
    copies = {}
    for spec in plan.library_specs:
        for source_name, path in (*_iter_headers(plan, spec), *_iter_licenses(plan, spec)):
            if source_name != RECIPE_SOURCE_NAME:
                copies[f"files/{source_name}/{path}"] = f"{source_directories[source_name]}/{path}"
    return copies


def collect_libraries(plan: RecipePlan, output_directory: Path) -> list[BuiltLibrary]:
    """Write each library's headers and licences below `output_directory`, and return the libraries."""
    target = plan.request.target
    libraries = []
    for spec in plan.library_specs:
        header_directory = _collect_headers(plan, spec, output_directory)
        license_directory = _collect_licenses(plan, spec, output_directory)
        directories = {slice_: output_directory / "bin" / slice_.name for slice_ in target.slices}
        binaries = {slice_: directory / spec.file_name for slice_, directory in directories.items()}
        side_files = {}
        if side_file_name := _get_side_file_name(plan, spec):
            side_files = {slice_: directory / side_file_name for slice_, directory in directories.items()}
        pod = spec.pod if target.platform.has_frameworks else None
        classes_jar = directories[target.slices[0]] / CLASSES_JAR_NAME if spec.java_labels else None
        libraries.append(
            BuiltLibrary(
                spec.name,
                binaries,
                header_directory,
                license_directory,
                spec.exports,
                pod,
                side_files,
                classes=classes_jar,
            )
        )
        for alias, exports in spec.aliases.items():
            empty_directory = output_directory / alias
            empty_directory.mkdir()
            alias_file_name = _get_alias_file_name(plan, alias)
            alias_binaries = {
                slice_: directory / alias_file_name for slice_, directory in directories.items()
            }
            libraries.append(BuiltLibrary(alias, alias_binaries, empty_directory, empty_directory, exports))
    return libraries


def verify_dead_stripping(plan: RecipePlan, output_directory: Path) -> None:
    """Check that the test app, which uses dead stripping and references no symbol, retains every export."""
    from tflite_forge.binary import read_slices

    if plan.request.target.linkage != "static":
        return
    for slice_ in plan.request.target.slices:
        (app_facts,) = read_slices(output_directory / "bin" / slice_.name / TEST_APP_NAME)
        missing_symbols = [
            symbol
            for spec in plan.library_specs
            for symbol in spec.exports
            if symbol not in app_facts.exports
        ]
        if missing_symbols:
            raise VerificationError(
                f"Linking an app for {slice_.name} with -dead_strip removes "
                f"{', '.join(missing_symbols[:_MAX_LISTED_SYMBOL_COUNT])}.",
                "dlsym would not find these symbols on a device. "
                "Check the recipe's flags, and the Bazel flags after --.",
            )


def _collect_headers(plan: RecipePlan, spec: LibrarySpec, output_directory: Path) -> Path:
    """Write the public headers of `spec` to a new directory, and return its path."""
    header_directory = output_directory / spec.name / "headers"
    header_directory.mkdir(parents=True)
    header_owners = _map_header_owners(plan)
    for source_name, path in _iter_headers(plan, spec):
        content = (_get_source_root(plan, source_name, output_directory) / path).read_bytes()
        if plan.request.target.platform.has_frameworks:
            content = _rewrite_includes(content, spec, header_owners)
            destination = header_directory / PurePosixPath(path).name
        else:
            destination = header_directory / path.removeprefix("include/")
        _write_header(destination, content)
    return header_directory


def _collect_licenses(plan: RecipePlan, spec: LibrarySpec, output_directory: Path) -> Path:
    """Copy the licence files of `spec` to a new directory, and return its path."""
    license_directory = output_directory / spec.name / "licenses"
    license_directory.mkdir(parents=True)
    for source_name, path in _iter_licenses(plan, spec):
        prefix = plan.request.recipe.file.name if source_name == RECIPE_SOURCE_NAME else source_name
        destination = license_directory / f"{prefix}-{PurePosixPath(path).name}"
        if destination.exists():  # Code vendored in a source may have a licence file with the same name.
            destination = license_directory / f"{prefix}-{path.replace('/', '-')}"
        shutil.copyfile(_get_source_root(plan, source_name, output_directory) / path, destination)
    return license_directory


def _get_source_root(plan: RecipePlan, source_name: str, output_directory: Path) -> Path:
    if source_name == RECIPE_SOURCE_NAME:
        return plan.request.recipe.directory
    return output_directory / "files" / source_name


def _get_alias_file_name(plan: RecipePlan, alias: str) -> str:
    return plan.request.target.platform.library_file.format(alias)


def _get_side_file_name(plan: RecipePlan, spec: LibrarySpec) -> str:
    """Return the name of the import library or debug symbol file of `spec`, or "" if it has none."""
    target = plan.request.target
    return target.platform.toolchain.side_files.get(target.linkage, "").format(name=spec.name)


def _iter_headers(plan: RecipePlan, spec: LibrarySpec) -> Iterator[tuple[str, str]]:
    """Yield the source name and the path of each public header of `spec`."""
    for component in spec.components.values():
        header_groups = list(component.headers.items())
        if not plan.request.target.platform.has_frameworks:
            header_groups += component.desktop_headers.items()
        for source_name, paths in header_groups:
            for path in paths:
                yield source_name, path


def _iter_licenses(plan: RecipePlan, spec: LibrarySpec) -> Iterator[tuple[str, str]]:
    """Yield the source name and the path of each licence file of `spec`.

    A delegate's framework contains copies of core code, so it also includes the licences of the core.
    """
    used_source_names = {*plan.library_specs[0].source_names, *spec.source_names, *plan.sysroots}
    for source_name, source in plan.sources_and_sysroots.items():
        if source_name in used_source_names:
            for path in source.license_files:
                yield source_name, path
    for license_path in sorted(plan.request.recipe.directory.glob("LICENSE*")):
        yield RECIPE_SOURCE_NAME, license_path.name


def _map_header_owners(plan: RecipePlan) -> dict[str, LibrarySpec]:
    """Map the file name of each header to the first library that ships it."""
    header_owners: dict[str, LibrarySpec] = {}
    for spec in plan.library_specs:
        for _, path in _iter_headers(plan, spec):
            header_owners.setdefault(PurePosixPath(path).name, spec)
    return header_owners


def _rewrite_includes(content: bytes, spec: LibrarySpec, header_owners: dict[str, LibrarySpec]) -> bytes:
    """Rewrite includes for a framework's flat layout: "name.h", or <Framework/name.h> in another framework.

    Headers are matched by file name only, because upstream also includes them through forwarding headers.
    """

    def rewrite_include(match: re.Match[bytes]) -> bytes:
        file_name = PurePosixPath(match["path"].decode(errors="replace")).name
        owner = header_owners.get(file_name)
        if owner is None:
            return match[0]
        reference = f'"{file_name}"' if owner is spec else f"<{owner.name}/{file_name}>"
        return match["directive"] + reference.encode()

    return _INCLUDE_PATTERN.sub(rewrite_include, content)


def _write_header(path: Path, content: bytes) -> None:
    if path.exists():
        raise InputError(
            f"The recipe ships two headers as {path.name}.", "Remove one of them from the recipe's headers."
        )
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
