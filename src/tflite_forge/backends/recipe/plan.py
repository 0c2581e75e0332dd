"""Resolves a request against its recipe: the libraries to link, their sources, and the fingerprint."""

import dataclasses
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from msgspec.structs import replace

from tflite_forge.backends import flags
from tflite_forge.backends.base import add_fingerprint
from tflite_forge.backends.ndk import NdkSysroot
from tflite_forge.backends.recipe.selection import OperatorSelection, select_operators
from tflite_forge.core.errors import InputError, format_suggestion
from tflite_forge.core.files import compute_sha256
from tflite_forge.dist.manifest import Manifest, Pin, Pod
from tflite_forge.platforms.base import Platform, Slice, Target
from tflite_forge.recipe.load import Recipe, Toolchain, load_shipped_sources, load_toolchain
from tflite_forge.recipe.model import CORE, Component, Source


@dataclass(frozen=True)
class RecipeRequest:
    """All the inputs that determine the bytes of the output."""

    recipe: Recipe
    target: Target
    features: tuple[str, ...] = ()
    """The names of the components to build in addition to the core."""
    models: tuple[Path, ...] = ()
    pod_version: str = ""
    bazel_flags: tuple[str, ...] = ()
    ndk: NdkSysroot | None = None


@dataclass(frozen=True)
class LibrarySpec:
    """One library to link. It contains one component on iOS, and all components on other platforms."""

    name: str
    file_name: str
    components: dict[str, Component]
    exports: tuple[str, ...]
    aliases: dict[str, tuple[str, ...]]
    """The exports of each alias library, by name."""

    def merge_component_lists(self, key: str) -> tuple[str, ...]:
        """Concatenate the lists under the recipe key `key` in all components, without duplicates."""
        values = (value for component in self.components.values() for value in getattr(component, key))
        return tuple(dict.fromkeys(values))

    @property
    def java_labels(self) -> tuple[str, ...]:
        labels: list[str] = []
        for component in self.components.values():
            for platform_settings in component.on.values():
                labels += platform_settings.java
        return tuple(labels)

    @property
    def source_names(self) -> tuple[str, ...]:
        """The names of the library's sources, including borrowed sources."""
        names = list(self.merge_component_lists("sources"))
        for component in self.components.values():
            for borrowed_names in component.borrowed_sources.values():
                names += borrowed_names
        return tuple(names)

    @property
    def pod(self) -> Pod:
        name, component = next(iter(self.components.items()))
        return Pod(
            component.subspec or name.capitalize(),
            self.merge_component_lists("libraries"),
            self.merge_component_lists("frameworks"),
            self.merge_component_lists("weak_frameworks"),
        )


@dataclass(frozen=True)
class RecipePlan:
    request: RecipeRequest
    toolchain: Toolchain
    library_specs: tuple[LibrarySpec, ...]
    """The libraries to link. The core library is first."""
    sources: dict[str, Source]
    sysroots: dict[str, Source]
    selection: OperatorSelection

    @property
    def name(self) -> str:
        """The job name. Both linkages share it, and so Bazel's output base: the second build only links."""
        return f"{self.request.recipe.file.name}-{self.request.target.name.removesuffix('-dynamic')}"

    @property
    def sources_and_sysroots(self) -> dict[str, Source]:
        return self.sources | self.sysroots

    @cached_property
    def draft(self) -> Manifest:
        """The manifest, without the fields that packaging adds."""
        request = self.request
        recipe = request.recipe
        pod_version = ""
        if request.target.platform.has_frameworks:
            pod_version = request.pod_version or recipe.file.version
        operator_versions = None
        if self.selection.operators is not None:
            operator_versions = {name: entry.versions for name, entry in self.selection.operators.items()}
        patches = [patch for source in self.sources.values() for patch in source.patches]
        draft = Manifest(
            target=request.target.name,
            recipe=recipe.file.name,
            runtime_version=recipe.file.version,
            pod_version=pod_version,
            deployment_target=request.target.deployment_target,
            linkage=request.target.linkage,
            fingerprint="",
            options=self._get_manifest_options(),
            flags=flags.redact_flags(request.bazel_flags),
            sources=_create_pins({name: source for name, source in self.sources.items() if not source.tool}),
            patches=tuple(Pin(patch, "", compute_sha256(recipe.directory / patch)) for patch in patches),
            tools=self._create_tool_pins(),
            ops=operator_versions,
            selective=bool(request.models),
            op_types=self.selection.operator_types,
        )
        input_directories = (recipe.directory, self.toolchain.directory)
        return add_fingerprint(draft, input_directories, flags.hash_flags(request.bazel_flags))

    def _create_tool_pins(self) -> tuple[Pin, ...]:
        tool_sources = {name: source for name, source in self.sources.items() if source.tool}
        toolchain_pins = tuple(
            Pin(tool.name, tool.version, tool.archive.sha256, tool.license) for tool in self.toolchain.tools
        )
        return _create_pins(self.sysroots | tool_sources) + toolchain_pins

    def _get_manifest_options(self) -> dict[str, str]:
        request = self.request
        options = {
            "components": ",".join(name for spec in self.library_specs for name in spec.components),
            "slices": ",".join(f"{slice_.name}@{slice_.min_os}" for slice_ in request.target.slices),
        }
        if request.ndk:
            options["ndk"] = f"{request.ndk.revision} {request.ndk.digest}"
        if request.models:
            options["models"] = ",".join(sorted({compute_sha256(model) for model in request.models}))
        return options


def make_plan(request: RecipeRequest) -> RecipePlan:
    """Resolve `request`. Raise InputError if the recipe cannot build a requested component or slice."""
    recipe = request.recipe
    platform = request.target.platform
    target = request.target.apply_min_os(recipe.file.oldest.get(platform.name, ""), recipe.file.name)
    request = dataclasses.replace(request, target=target)
    library_specs = _create_library_specs(recipe, platform, _select_components(request))
    for slice_ in target.slices:
        if slice_.name in platform.toolchain.unsupported_slices:
            raise InputError(
                f"Recipes cannot be built for {slice_.name}.",
                platform.toolchain.unsupported_slices[slice_.name],
            )
    sources = _select_sources(recipe, target, library_specs)
    toolchain = load_toolchain()
    sysroot_names = [get_sysroot_name(target, slice_) for slice_ in target.slices]
    sysroots = {name: toolchain.file.sysroots[name] for name in sysroot_names}
    return RecipePlan(
        request, toolchain, library_specs, sources, sysroots, select_operators(recipe, request.models)
    )


def get_sysroot_name(target: Target, slice_: Slice) -> str:
    return target.platform.toolchain.sysroot.format(arch=slice_.arch)


def _select_components(request: RecipeRequest) -> dict[str, Component]:
    """Return the core and the requested components in the recipe's order. Names are case-insensitive."""
    declared_names = {name.lower(): name for name in request.recipe.file.components}
    requested_names = {declared_names.get(name.lower(), name) for name in request.features}
    # Undeclared names come first, so that `_get_component` reports them before other errors.
    undeclared_names = sorted(requested_names - set(declared_names.values()))
    ordered_names = [name for name in declared_names.values() if name in requested_names]
    return {
        name: _get_component(request.recipe, name, request.target.platform)
        for name in (CORE, *undeclared_names, *ordered_names)
    }


def _get_component(recipe: Recipe, name: str, platform: Platform) -> Component:
    available_components = {
        component_name: component
        for component_name, component in recipe.file.components.items()
        if platform.name in component.platforms
    }
    if name in available_components:
        return available_components[name].merge_platform_extras(platform.name)
    cause = f"The recipe {recipe.file.name} has no {name} component for {platform.name}."
    if name == CORE:
        raise InputError(cause, "Select another recipe with --recipe.")
    optional_names = [component_name for component_name in available_components if component_name != CORE]
    raise InputError(
        cause,
        f"{format_suggestion(name, available_components)}Leave out --{name} or --with {name}. "
        f"Optional components: {', '.join(optional_names) or 'none'}.",
    )


def _create_library_specs(
    recipe: Recipe, platform: Platform, components: dict[str, Component]
) -> tuple[LibrarySpec, ...]:
    if not platform.has_frameworks:
        return (_create_library_spec(recipe, recipe.file.library, platform, components),)
    return tuple(
        _create_library_spec(recipe, component.framework or "", platform, {name: component})
        for name, component in components.items()
    )


def _create_library_spec(
    recipe: Recipe, name: str, platform: Platform, components: dict[str, Component]
) -> LibrarySpec:
    export_files: list[str | None] = []
    aliases = {}
    for component in components.values():
        platform_settings = component.on[platform.name]
        component_export_files = [component.exports, platform_settings.exports]
        export_files += component_export_files
        for alias, alias_export_file in platform_settings.aliases.items():
            aliases[alias] = _merge_symbol_lists(recipe, [*component_export_files, alias_export_file])
    exports = _merge_symbol_lists(recipe, export_files)
    return LibrarySpec(name, platform.library_file.format(name), components, exports, aliases)


def _merge_symbol_lists(recipe: Recipe, file_names: Iterable[str | None]) -> tuple[str, ...]:
    symbols = {symbol for file_name in file_names if file_name for symbol in recipe.symbol_lists[file_name]}
    return tuple(sorted(symbols))


def _select_sources(
    recipe: Recipe, target: Target, library_specs: Iterable[LibrarySpec]
) -> dict[str, Source]:
    """Return the sources that `library_specs` use and that apply to a slice of `target`."""
    used_names = {name for spec in library_specs for name in spec.source_names}
    slice_names = {slice_.name for slice_ in target.slices}
    sources = {}
    for name, source in (recipe.file.sources | _resolve_borrowed_sources(recipe)).items():
        applies_to_target = not source.slices or not slice_names.isdisjoint(source.slices)
        if name in used_names and applies_to_target:
            sources[name] = source
    return sources


def _resolve_borrowed_sources(recipe: Recipe) -> dict[str, Source]:
    """Return the sources that `recipe` borrows from shipped recipes, without their patches."""
    borrowed_sources = {}
    for component in recipe.file.components.values():
        for provider_name, names in component.borrowed_sources.items():
            provider_sources = load_shipped_sources(provider_name, recipe.file.version)
            for name in names:
                _validate_borrowed_source(recipe, name, provider_name, provider_sources)
                borrowed_sources[name] = replace(provider_sources[name], patches=())
    return borrowed_sources


def _validate_borrowed_source(
    recipe: Recipe, name: str, provider_name: str, provider_sources: dict[str, Source]
) -> None:
    prefix = f"The recipe {recipe.file.name} borrows {name} from {provider_name}"
    if name not in provider_sources:
        raise InputError(
            f"{prefix}, which has no such source.",
            f"{format_suggestion(name, provider_sources)}Correct the name in borrowed_sources.",
        )
    if name in recipe.file.sources:
        raise InputError(
            f"{prefix}, and also defines sources.{name}.",
            f"Remove either sources.{name} or the entry in borrowed_sources.",
        )
    build_file = recipe.directory / "sources" / f"{name}.BUILD"
    if not build_file.is_file():
        raise InputError(f"{prefix}, but {build_file} is missing.", "Create that build file.")


def _create_pins(sources: dict[str, Source]) -> tuple[Pin, ...]:
    pins = []
    for name, source in sources.items():
        for archive in source.downloads:
            pin_name = name if len(source.downloads) == 1 else archive.file
            pins.append(Pin(pin_name, source.version, archive.sha256, source.license, source.commit))
    return tuple(pins)
