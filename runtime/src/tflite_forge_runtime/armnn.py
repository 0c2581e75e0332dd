"""Arm NN's delegate, with workarounds for the way it parses options."""

from __future__ import annotations

import platform
import warnings
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import ClassVar

from tflite_forge_runtime import locate, opencl
from tflite_forge_runtime.cache import CacheEntry
from tflite_forge_runtime.delegates import (
    Delegate,
    DelegateContext,
    ExternalDelegate,
    create_plugin_delegate,
    format_option_value,
    load_plugin_library,
)
from tflite_forge_runtime.errors import DelegateError
from tflite_forge_runtime.native import NativeLibrary, PathLike, compute_file_fingerprint

FILENAME = "libarmnnDelegate.so"
BACKENDS_BY_LOWERCASE_NAME = {name.lower(): name for name in ("CpuAcc", "GpuAcc", "CpuRef")}
_NON_ARM_DEFAULT_BACKENDS = ("CpuRef",)
"""This tuple is compared by identity, to tell the default from an explicit request for CpuRef."""
CACHE_PATH_OPTION = "cached-network-filepath"
SAVE_CACHE_OPTION = "save-cached-network"
BOOLEAN_OPTIONS = frozenset(
    {
        "allow-expanded-dims",
        "debug-data",
        "disable-tflite-runtime-fallback",
        "enable-external-profiling",
        "enable-fast-math",
        "enable-internal-profiling",
        "file-only-external-profiling",
        "gpu-enable-profiling",
        "gpu-kernel-profiling-enabled",
        "infer-output-shape",
        "memory-import",
        "reduce-fp32-to-fp16",
        SAVE_CACHE_OPTION,
        "timeline-profiling",
    }
)
# Arm NN reads some boolean options as true unless they start with "0", so "false" must never be passed.
BOOLEAN_VALUES = {"1": "1", "true": "1", "yes": "1", "on": "1", "0": "0", "false": "0", "no": "0", "off": "0"}


def _get_default_backends() -> Sequence[str]:
    is_arm = platform.machine().lower().startswith(("aarch64", "arm"))
    return "CpuAcc" if is_arm else _NON_ARM_DEFAULT_BACKENDS


@dataclass(frozen=True)
class ArmNNDelegate(Delegate):
    backends: str | Sequence[str] = field(default_factory=_get_default_backends)
    """The backends in order of preference. The default is CpuAcc on Arm processors, and CpuRef on others."""
    options: Mapping[str, object] = field(default_factory=dict)
    library: PathLike | None = None
    """The delegate's file or directory. The default is the C library's directory, then the loader's path."""

    display_name: ClassVar[str] = "Arm NN's delegate"
    failure_fix: ClassVar[str] = (
        "Check the options, and that this build has the backend: CpuAcc and GpuAcc need an Arm processor, "
        "and GpuAcc needs an OpenCL driver named libOpenCL.so, libGLES_mali.so or libmali.so."
    )

    def compute_cache_key(self, context: DelegateContext) -> list[object] | None:
        options = self._normalize_options()
        if "GpuAcc" not in options["backends"].split(",") or CACHE_PATH_OPTION in options:
            return None
        library = self._load_library(context.core)
        dependencies = sorted(library.path.parent.glob("libarm*.so*"))
        tuning_files = [Path(value) for key, value in options.items() if key.endswith("tuning-file")]
        fingerprints = [compute_file_fingerprint(path) for path in (*dependencies, *tuning_files)]
        return [sorted(options.items()), library.fingerprint, fingerprints, opencl.list_gpus()]

    def create_native(self, context: DelegateContext, cache_entry: CacheEntry | None) -> int:
        library = self._load_library(context.core)
        options = self._normalize_options()
        if self.backends is _NON_ARM_DEFAULT_BACKENDS and not self.options.get("backends"):
            warnings.warn(
                "On this processor Arm NN has only CpuRef, which is for checking results and is very slow. "
                'Omit the delegate for speed, or pass backends="CpuRef" to suppress this warning.',
                RuntimeWarning,
                stacklevel=2,
            )
        if context.thread_count and "CpuAcc" in options["backends"].split(","):
            options.setdefault("number-of-threads", str(context.thread_count))
        if cache_entry:
            options[CACHE_PATH_OPTION] = str(cache_entry.directory / "network.bin")
            options[SAVE_CACHE_OPTION] = format_option_value(not cache_entry.is_populated)
        if options.get(CACHE_PATH_OPTION):
            _prepare_cache_file(options)
        return create_plugin_delegate(self, context, library, options)

    def _normalize_options(self) -> dict[str, str]:
        """Return the options as strings. `backends` is first, because some versions drop earlier options."""
        raw_options = {key.strip().lower().replace("_", "-"): value for key, value in self.options.items()}
        options = {"backends": _format_backends(raw_options.pop("backends", self.backends))}
        for key, value in raw_options.items():
            options[key] = (
                _format_boolean(key, value) if key in BOOLEAN_OPTIONS else format_option_value(value)
            )
        return options

    def _load_library(self, core: NativeLibrary) -> NativeLibrary:
        if self.library:
            candidates = [locate.resolve_library(self.library, FILENAME)]
        else:
            candidates = [str(core.path.parent / FILENAME), FILENAME]
        fix = "Build it with `tflite-forge build-armnn`, and pass its directory as `library=` or --armnn."
        return load_plugin_library(candidates, self.display_name, fix)


def load_delegate(library: PathLike, options: Mapping[str, object] | None = None) -> Delegate:
    """Return an external delegate, like TensorFlow's `load_delegate`. Arm NN is detected by its filename."""
    if Path(library).name.startswith(FILENAME):
        return ArmNNDelegate(options=options or {}, library=library)
    return ExternalDelegate(library, options or {})


def _format_backends(backends: object) -> str:
    names = backends if isinstance(backends, (list, tuple)) else str(backends).split(",")
    return ",".join(
        BACKENDS_BY_LOWERCASE_NAME.get(name.lower(), name) for name in map(str.strip, names) if name
    )


def _format_boolean(key: str, value: object) -> str:
    text = str(value).strip().lower()
    if text not in BOOLEAN_VALUES:
        raise DelegateError(f"Arm NN's option {key} must be a boolean, got {value!r}.", "Pass True or False.")
    return BOOLEAN_VALUES[text]


def _prepare_cache_file(options: dict[str, str]) -> None:
    """Create the cache file, or remove it from `options` if there is nothing to save or load.

    Arm NN saves only to an existing file, and cannot load an empty file.
    """
    path = Path(options[CACHE_PATH_OPTION])
    try:
        is_empty = not path.is_file() or path.stat().st_size == 0
        options.setdefault(SAVE_CACHE_OPTION, format_option_value(is_empty))
        if options[SAVE_CACHE_OPTION] == "1":
            path.parent.mkdir(parents=True, exist_ok=True)
            path.touch()
        elif is_empty:
            del options[CACHE_PATH_OPTION]
    except OSError as error:
        raise DelegateError(
            f"Cannot write Arm NN's cached network: {error}.", f"Set {CACHE_PATH_OPTION} to a writable file."
        ) from None
