"""Comparing the exports of two inputs."""

from collections.abc import Sequence
from dataclasses import dataclass

from tflite_forge.audit.context import group_binaries
from tflite_forge.binary.names import NameCollector, NameSet
from tflite_forge.binary.tree import Binary


@dataclass(frozen=True)
class ExportDiff:
    target: str | None
    """The platform and architecture in the new input, or None if only the old input has them."""
    against: str | None
    """The platform and architecture in the old input, or None if only the new input has them."""
    added: Sequence[str]
    removed: Sequence[str]


def compare_exports(new_binaries: Sequence[Binary], old_binaries: Sequence[Binary]) -> list[ExportDiff]:
    """Compare the exports for each target. If the inputs share no target, compare all their exports."""
    new_by_target = group_binaries(new_binaries, lambda binary: binary.target)
    old_by_target = group_binaries(old_binaries, lambda binary: binary.target)
    if new_by_target.keys().isdisjoint(old_by_target):
        return [_compute_diff(", ".join(new_by_target), ", ".join(old_by_target), new_binaries, old_binaries)]
    diffs = []
    for target in sorted(new_by_target.keys() | old_by_target.keys()):
        if target not in old_by_target:
            diffs.append(ExportDiff(target, None, [], []))
        elif target not in new_by_target:
            diffs.append(ExportDiff(None, target, [], []))
        else:
            diffs.append(_compute_diff(target, target, new_by_target[target], old_by_target[target]))
    return diffs


def _compute_diff(
    new_target: str, old_target: str, new_binaries: Sequence[Binary], old_binaries: Sequence[Binary]
) -> ExportDiff:
    added_symbols = list(_collect_exports(new_binaries, _collect_exports(old_binaries)))
    removed_symbols = list(_collect_exports(old_binaries, _collect_exports(new_binaries)))
    return ExportDiff(new_target, old_target, added_symbols, removed_symbols)


def _collect_exports(binaries: Sequence[Binary], *excluded_symbols: NameSet) -> NameSet:
    collector = NameCollector()
    for binary in binaries:
        for symbol in binary.facts.exports:
            collector.add(symbol)
    return collector.build_set(*excluded_symbols)
