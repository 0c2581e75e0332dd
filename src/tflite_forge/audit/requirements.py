"""The symbols that must be exported on each target, which is a platform and an architecture."""

from collections.abc import Sequence
from typing import NamedTuple

from tflite_forge.audit import policy
from tflite_forge.audit.context import (
    AuditContext,
    get_slice_system,
    group_binaries,
    has_interpreter,
    is_exported_by_any,
)
from tflite_forge.binary.facts import UNKNOWN_PLATFORM
from tflite_forge.binary.tree import Binary


class SymbolRequirement(NamedTuple):
    """The slices of one target. Each of `symbols` must be exported by at least one of `binaries`."""

    binaries: Sequence[Binary]
    symbols: Sequence[str]

    @property
    def target(self) -> str:
        return self.binaries[0].target

    @property
    def system(self) -> str:
        return get_slice_system(self.binaries[0].facts)

    def find_missing_symbols(self) -> list[str]:
        return [symbol for symbol in self.symbols if not is_exported_by_any(symbol, self.binaries)]


def find_binaries_without_requirements(context: AuditContext) -> list[Binary]:
    """Return the slices for which no option or manifest lists symbols. The default profile applies."""
    if context.request.symbols or context.request.profile:
        return []
    binaries = []
    for binary in context.reachable_binaries:
        # A wheel's extension module is called from Python, and need not export the C API.
        is_extension_module = ".whl/" in binary.path and not has_interpreter(binary)
        if not is_extension_module and not context.find_build(binary.path):
            binaries.append(binary)
    return binaries


def is_linked_directly(context: AuditContext, binary: Binary) -> bool:
    """Return whether `binary` is in an app that is linked against the runtime, and needs no exports."""
    profile = context.request.profile
    if not profile or get_slice_system(binary.facts) not in profile.links_on:
        return False
    return context.find_app(binary) in context.app_executables


def compute_requirements(context: AuditContext) -> list[SymbolRequirement]:
    """Return one requirement for each target among the reachable binaries."""
    request = context.request
    requested_symbols = [_normalize_symbol(symbol, context.tree.binaries) for symbol in request.symbols]
    default_profile_binaries = set(find_binaries_without_requirements(context))
    input_systems = {get_slice_system(binary.facts) for binary in context.reachable_binaries}
    requirements = []
    for binaries in _group_by_target(context.reachable_binaries):
        system = get_slice_system(binaries[0].facts)
        symbols = [symbol for symbol in requested_symbols if _is_required_on(symbol, system, input_systems)]
        if not all(is_linked_directly(context, binary) for binary in binaries):
            if request.profile:
                symbols += request.profile.symbols
            if default_profile_binaries.intersection(binaries):
                symbols += policy.load_profile(policy.DEFAULT_PROFILE).symbols
            for feature in request.features.values():
                # A feature that supports no input's system is still required, so that the report explains it.
                if system in feature.platforms or input_systems.isdisjoint(feature.platforms):
                    symbols += feature.symbols
        requirements.append(SymbolRequirement(binaries, list(dict.fromkeys(symbols))))
    return requirements


def _is_required_on(symbol: str, system: str, input_systems: set[str]) -> bool:
    """Return whether `symbol` is required on `system`.

    A platform-specific symbol is required only on its platforms, unless none is in `input_systems`.
    """
    if len(input_systems) == 1:
        return True  # The result does not depend on the family, so families.toml need not be loaded.
    family = policy.find_family(symbol)
    return not family or system in family.platforms or input_systems.isdisjoint(family.platforms)


def _group_by_target(binaries: Sequence[Binary]) -> list[list[Binary]]:
    """Group `binaries` by platform and architecture.

    A Mach-O object that declares no platform can be linked on any, so it is added to every Mach-O group
    of its architecture.
    """
    with_platform = [binary for binary in binaries if binary.facts.platform != UNKNOWN_PLATFORM]
    without_platform = [binary for binary in binaries if binary.facts.platform == UNKNOWN_PLATFORM]
    groups = list(group_binaries(with_platform, lambda binary: binary.target).values())
    mach_o_groups = [group for group in groups if group[0].facts.format == "mach-o"]
    for arch, objects in group_binaries(without_platform, lambda binary: binary.facts.arch).items():
        matching_groups = [group for group in mach_o_groups if group[0].facts.arch == arch]
        for group in matching_groups:
            group.extend(objects)
        if not matching_groups:
            groups.append(objects)
    return groups


def _normalize_symbol(symbol: str, binaries: Sequence[Binary]) -> str:
    """Remove the leading underscore that Apple's tools print, unless it is part of the name."""

    def is_present(name: str) -> bool:
        return any(binary.facts.get_symbol_status(name) != "absent" for binary in binaries)

    if not symbol.startswith("_") or symbol == "_" or is_present(symbol):
        return symbol
    is_mangled = symbol.startswith("_Z") and not is_present(symbol[1:])
    return symbol if is_mangled else symbol[1:]
