"""The input of every rule: the scanned files, their grouping into apps and builds, and the request."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, NamedTuple

from tflite_forge import platforms
from tflite_forge.audit.request import AuditRequest
from tflite_forge.binary.facts import SliceFacts
from tflite_forge.binary.sniff import is_runtime_path
from tflite_forge.binary.tree import Binary, FileTree, is_within, iter_parents
from tflite_forge.core.errors import attach_error_path
from tflite_forge.dist.manifest import Library, Manifest

if TYPE_CHECKING:
    from tflite_forge.binary.model import Model

API_PREFIXES = ("TfLite", "TFLGpuDelegate")
CORE_SYMBOL = "TfLiteInterpreterCreate"
PODSPEC_SUFFIXES = (".podspec", ".podspec.json")
SEPARATE_PROCESS_PATTERN = r"/(PlugIns|Extensions|Watch|AppClips|XPCServices|Helpers|LoginItems)/"


class AuditedBuild(NamedTuple):
    """A build's output directory, and those libraries of its manifest that are audited."""

    directory: str
    manifest: Manifest
    libraries: tuple[Library, ...]
    is_complete: bool = True
    """False if the input is a single library of the build rather than the output directory."""

    @property
    def declared_min_os_versions(self) -> list[str]:
        """The `min_os` of every slice in `libraries` that declares one."""
        return [slice_.min_os for library in self.libraries for slice_ in library.slices if slice_.min_os]


def group_binaries[Key](binaries: Iterable[Binary], key: Callable[[Binary], Key]) -> dict[Key, list[Binary]]:
    groups = defaultdict(list)
    for binary in binaries:
        groups[key(binary)].append(binary)
    return dict(groups)


def get_slice_system(facts: SliceFacts) -> str:
    """Return the operating system of a slice, such as `ios` for the platform `ios-simulator`."""
    return platforms.get_os_name(facts.platform)


def has_api_exports(facts: SliceFacts) -> bool:
    """Return whether the slice exports any function of TensorFlow Lite's C API."""
    return any(facts.exports.iter_with_prefix(*API_PREFIXES))


def has_interpreter(binary: Binary) -> bool:
    """Return whether `binary` is a runtime, as opposed to a delegate or an unrelated library."""
    return CORE_SYMBOL in binary.facts.exports


def is_exported_by_any(symbol: str, binaries: Iterable[Binary]) -> bool:
    return any(symbol in binary.facts.exports for binary in binaries)


def find_framework(binary: Binary) -> str | None:
    """Return the path of the framework whose main binary is `binary`, or None."""
    match = re.fullmatch(r"((?:.*/)?([^/]+)\.framework)/(?:Versions/[^/]+/)?([^/]+)", binary.path)
    return match[1] if match and match[2] == match[3] else None


@dataclass(frozen=True)
class AuditContext:
    """The scanned files, the builds among them, and the options of the audit."""

    tree: FileTree
    request: AuditRequest
    builds: tuple[AuditedBuild, ...] = ()

    def find_bundle(self, path: str, suffix: str) -> str | None:
        """Return the nearest ancestor of `path` that ends with `suffix`, if it was scanned completely."""
        bundle = next((parent for parent in iter_parents(path) if parent.endswith(suffix)), None)
        return bundle if bundle and self.tree.is_scanned(bundle) else None

    def find_app(self, binary: Binary) -> str | None:
        return self.find_bundle(binary.path, ".app")

    def find_build(self, path: str) -> AuditedBuild | None:
        return next((build for build in self.builds if is_within(path, build.directory)), None)

    def find_scope(self, path: str) -> str:
        """Return the app, archive or output directory that `path` is distributed in.

        All other files share one scope, the empty string.
        """
        for parent in iter_parents(path):
            if parent in self.tree.archives and not parent.endswith(".aar"):
                return parent
            if parent.endswith(".app") or any(parent == build.directory for build in self.builds):
                return parent
        return ""

    @cached_property
    def app_executables(self) -> dict[str, list[Binary]]:
        """The slices of each built app's main executable, by the path of the app."""
        executables: dict[str, list[Binary]] = {}
        for binary in self.tree.binaries:
            if binary.facts.kind != "executable" or binary.facts.format != "mach-o":
                continue
            app = self.find_app(binary)
            if app and binary.directory in (app, f"{app}/Contents/MacOS"):
                executables.setdefault(app, []).append(binary)
        return executables

    @cached_property
    def reachable_binaries(self) -> list[Binary]:
        """The slices that can satisfy a required symbol. In a built app, its process must load them."""
        return [binary for binary in self.tree.binaries if self._is_reachable(binary)]

    def _is_reachable(self, binary: Binary) -> bool:
        apps = [app for app in self.app_executables if is_within(binary.path, app)]
        if apps:
            return self._is_loadable(binary, outermost_app=min(apps, key=len))
        if self.tree.is_dependency_or_build_path(binary.path) and not self._is_runtime_component(binary):
            return False
        is_swift_support = "/SwiftSupport/" in f"/{binary.path}"
        return not (self.app_executables and is_swift_support)

    def _is_loadable(self, binary: Binary, outermost_app: str) -> bool:
        if binary.facts.is_static or re.search(SEPARATE_PROCESS_PATTERN, binary.path[len(outermost_app) :]):
            return False
        return any(executable.target == binary.target for executable in self.app_executables[outermost_app])

    def _is_runtime_component(self, binary: Binary) -> bool:
        has_required_symbol = any(
            binary.facts.get_symbol_status(name) != "absent" for name in self.request.symbols
        )
        return has_required_symbol or has_api_exports(binary.facts) or is_runtime_path(binary.path)

    @cached_property
    def models(self) -> dict[str, Model]:
        """The models inside scanned apps and those that `--model` names, by path."""
        from tflite_forge.binary.model import MEDIAPIPE_BUNDLE_SUFFIX, read_model, read_models_from_file

        models = {path: packed.model for path, packed in self.tree.models.items()}
        for path in self.request.models:
            with attach_error_path(path):
                if path.suffix.lower() == MEDIAPIPE_BUNDLE_SUFFIX:
                    with path.open("rb") as file:
                        models |= read_models_from_file(file, path.as_posix())
                else:
                    models[path.as_posix()] = read_model(path)
        return models

    def find_documents(self, *suffixes: str) -> list[str]:
        """Return the sorted paths of the scanned documents that end with any of `suffixes`."""
        return sorted(path for path in self.tree.documents if f"/{path}".endswith(suffixes))

    def get_document_text(self, path: str) -> str:
        """Return the scanned document at `path`, decoded as UTF-8."""
        return self.tree.documents[path].decode("utf-8-sig", errors="replace")

    def read_plist(self, path: str) -> dict[str, object] | None:
        """Return the property list at `path`, or None if it is missing, invalid or not a dictionary."""
        import plistlib

        try:
            content = plistlib.loads(self.tree.documents[path])
        except Exception:  # plistlib propagates any error that a damaged file causes in expat or struct.
            return None
        return content if isinstance(content, dict) else None
