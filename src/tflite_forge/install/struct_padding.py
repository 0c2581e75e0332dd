"""Making the option structs of a Dart or C# binding agree with the installed headers.

A library reads and writes all of its own struct. If the binding's struct is shorter, the library reads the
adjacent memory as a file's path, and its `OptionsDefault` function overwrites that memory.
"""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from tflite_forge.audit import policy, structs
from tflite_forge.core.errors import ForgeError
from tflite_forge.dist.build_output import BuildOutput
from tflite_forge.install.plan import InstallPlan
from tflite_forge.install.plugin_copy import ProjectPlugin
from tflite_forge.projects import unity
from tflite_forge.projects.formats import csharp, dart
from tflite_forge.projects.formats.dart import StructDeclaration
from tflite_forge.projects.formats.text import match_line_endings
from tflite_forge.projects.lockfile import InstalledRelease, StructLayout

FALLBACK_LAYOUT = StructLayout({}, 256)
"""The layout of a struct whose header is missing or unreadable. It is larger than that of any version."""
PADDING_COMMENT = "// From tflite-forge: the library has more fields here."


def read_layouts(build: BuildOutput) -> dict[str, list[StructLayout]]:
    """Return, for the option struct of each delegate in `build`, its distinct layouts in the headers."""
    exports = {name for library in build.manifest.libraries for name in library.exports}
    paths = [
        build.directory / name
        for name in build.manifest.files
        if Path(name).name in structs.OPTIONS_HEADER_NAMES
    ]
    headers = [path.read_text(encoding="utf-8", errors="replace") for path in paths]
    layouts_by_name = {}
    for feature in policy.load_profile("tflite-flutter").features.values():
        if not feature.options or feature.symbols[0] not in exports:
            continue
        layouts: list[StructLayout] = []
        for header in headers:
            if body := structs.find_struct_body(header, feature.options.name):
                parsed = structs.parse_struct_layout(header, body)
                layout = StructLayout(parsed.offsets, parsed.size) if parsed else FALLBACK_LAYOUT
                if layout not in layouts:
                    layouts.append(layout)
        layouts_by_name[feature.options.name] = layouts or [FALLBACK_LAYOUT]
    return layouts_by_name


def reject_short_structs(plan: InstallPlan, directories: Iterable[Path]) -> None:
    """Add an error for each short struct in `directories`, whose code `install` must not change."""
    for directory in directories:
        for path in _compute_padded_sources(plan, directory):
            if path.suffix == ".cs":
                fix = (
                    "Add the headers' fields to it. If it belongs to the package, "
                    "pass the Unity project's directory to --into."
                )
            else:
                fix = "Generate that binding again from this release's headers."
            cause = (
                f"{path} declares a delegate's options shorter than the library's, which would overrun them."
            )
            plan.add_error(ForgeError(cause, fix))


def pad_plugin_structs(plan: InstallPlan, plugin: ProjectPlugin, source_directory_name: str) -> None:
    directory = plugin.find_directory()
    for path, source in _compute_padded_sources(plan, directory / source_directory_name).items():
        relative_path = path.relative_to(directory)
        plan.changes.set_content(
            plugin.ensure_writable() / relative_path, source.encode(errors="surrogateescape")
        )
        plan.notes.append(
            f"The delegates' options in the plugin's {relative_path} are padded to the library's size."
        )


def _compute_padded_sources(plan: InstallPlan, directory: Path) -> dict[Path, str]:
    """Return the new text of each file below `directory` that has a struct in need of padding."""
    sources = {
        path: plan.changes.read_bytes(path).decode(errors="surrogateescape")
        for path in plan.changes.list_files(directory)
        if path.match("*.dart") or path.match("*Delegate*.cs")
    }
    padded_sources: dict[Path, str] = {}
    for name in sorted({name for release in plan.lock.releases for name in release.layouts}):
        releases = [release for release in plan.lock.releases if name in release.layouts]
        users = {path: source for path, source in sources.items() if name in source}
        for path in users:
            source = padded_sources.get(path, users[path])
            padded_source = _pad_for_releases(path, source, name, releases)
            if padded_source != source:
                _validate_zero_initialized(path, name, users)
                padded_sources[path] = padded_source
    return padded_sources


def _pad_for_releases(path: Path, source: str, name: str, releases: Sequence[InstalledRelease]) -> str:
    layouts = sorted(
        (layout for release in releases for layout in release.layouts[name]), key=lambda layout: -layout.size
    )
    for layout in layouts:
        source = _pad_struct(path, source, name, layout, releases)
    if any(_pad_struct(path, source, name, layout, releases) != source for layout in layouts):
        raise ForgeError(
            f"{path} declares {name} too short, and the installed builds have incompatible layouts of it.",
            "Install one version for every system.",
        )
    return source


def _validate_zero_initialized(path: Path, name: str, users: dict[Path, str]) -> None:
    for user, source in users.items():
        if re.search(rf"\bmalloc\b[^;]*\b{name}\b", dart.mask_comments_and_strings(source)):
            raise ForgeError(
                f"{path} declares {name} too short, and {user} allocates it with malloc, "
                "which leaves padding uninitialized.",
                "Use calloc there.",
            )


def _pad_struct(
    path: Path, source: str, name: str, layout: StructLayout, releases: Sequence[InstalledRelease]
) -> str:
    """Zero is every delegate's default for a newer field, so padding only has to move the fields to their
    offsets.
    """
    is_dart = path.suffix == ".dart"
    if not (struct := dart.find_struct(source, name) if is_dart else csharp.find_struct(source, name)):
        return source
    for index, offsets in reversed(_find_gaps(path, name, struct, layout)):
        if is_dart:
            lines = _format_dart_padding(struct, offsets)
        else:
            lines = _format_csharp_padding(releases, offsets)
            if not source.startswith(("\r", "\n"), index):
                lines += "\n"  # `#endif` must end its line.
        source = source[:index] + match_line_endings(source, lines) + source[index:]
    return source


def _find_gaps(
    path: Path, name: str, struct: StructDeclaration, layout: StructLayout
) -> list[tuple[int, range]]:
    """Return the source index and the byte offsets of each gap that padding must fill."""
    expected_offsets = {
        _normalize_field_name(field_name): offset for field_name, offset in layout.offsets.items()
    }
    fix = "Use a release of the TensorFlow Lite version that the plugin was written for."
    gaps = []
    end_offset = 0
    index = struct.body_index
    for field in struct.fields:
        if not field.alignment:
            raise ForgeError(f"{path}: {name}.{field.name} has an unsupported type.", fix)
        actual_offset = structs.align_offset(end_offset, field.alignment)
        expected_offset = expected_offsets.get(_normalize_field_name(field.name), actual_offset)
        if expected_offset < actual_offset:
            raise ForgeError(
                f"{path}: {name}.{field.name} is at offset {actual_offset}, "
                f"but the release's header declares offset {expected_offset}.",
                fix,
            )
        if expected_offset > actual_offset:
            gaps.append((index, range(end_offset, expected_offset)))
        end_offset = expected_offset + field.size
        index = field.end_index
    struct_alignment = max((field.alignment for field in struct.fields), default=1)
    if structs.align_offset(end_offset, struct_alignment) < layout.size:
        gaps.append((index, range(end_offset, layout.size)))
    return gaps


def _format_dart_padding(struct: StructDeclaration, offsets: range) -> str:
    ffi = struct.ffi_prefix
    field = f"external {ffi}Array<{ffi}Uint8> padding{offsets.start}to{offsets.stop};"
    return f"\n\n  {PADDING_COMMENT}\n  @{ffi}Array({len(offsets)})\n  {field}"


def _format_csharp_padding(releases: Sequence[InstalledRelease], offsets: range) -> str:
    """On the other systems, the package keeps its own libraries, and so its own layout."""
    condition = " || ".join(unity.get_plugin_slot(release.target).condition for release in releases)
    lines = [PADDING_COMMENT, *(f"private int padding{offset};" for offset in offsets[::4])]
    return f"\n#if {condition}\n" + "".join(f"            {line}\n" for line in lines) + "#endif"


def _normalize_field_name(name: str) -> str:
    """`num_threads` equals `numThreads`, and ffigen appends `AsInt` to the name of an enum field."""
    return name.removesuffix("AsInt").replace("_", "").lower()
