"""The patches that are applied to the copy of a checkout.

A patch is applied only if its defect is detected. If the defect is present but the code to replace has
changed, planning fails with InputError.
"""

import difflib
import fnmatch
import hashlib
import re
from dataclasses import dataclass, field

from tflite_forge.backends.upstream.checkout import Checkout
from tflite_forge.core.errors import InputError
from tflite_forge.core.paths import get_data_directory
from tflite_forge.core.versions import parse_version
from tflite_forge.dist.manifest import Pin

METAL_OPTIONS_SYMBOL = "TFLGpuDelegateOptionsDefault"
RESIZE_AFTER_REFUSAL_PATCH = "tensorflow-lite/patches/resize-after-refusal.patch"
RESIZE_SPARSE_FP16_PATCH = "released/resize-sparse-fp16.patch"

_NATIVE_WINDOW_STATEMENT = 'return ["-lnativewindow"]'
_MINIMUM_IOS_PATTERN = re.compile(r'(?m)^(?P<prefix>TFL_MINIMUM_OS_VERSION\s*=\s*")(?P<version>[0-9.]+)"')


@dataclass
class PatchSet:
    """An in-memory overlay of patched files on `checkout`, which is never modified."""

    checkout: Checkout
    patched_files: dict[str, str] = field(default_factory=dict)
    """The new text of each patched file, by relative path."""
    pins: list[Pin] = field(default_factory=list)
    """The manifest entry of each applied patch."""

    def read_text(self, file_name: str) -> str:
        return self.patched_files.get(file_name) or self.checkout.read_text(file_name)

    def write_text(self, patch_name: str, file_name: str, new_text: str) -> None:
        """Set the text of `file_name`, and record `patch_name` with the hash of the changed lines."""
        old_text = self.read_text(file_name)
        if new_text == old_text:
            return
        diff_lines = difflib.unified_diff(
            old_text.split("\n"), new_text.split("\n"), file_name, file_name, n=0, lineterm=""
        )
        digest = hashlib.sha256("\n".join(diff_lines).encode(errors="surrogateescape")).hexdigest()
        self.pins.append(Pin(patch_name, "", digest))
        self.patched_files[file_name] = new_text

    def replace_code(self, patch_name: str, file_name: str, old_code: str, new_code: str) -> None:
        """Replace the only occurrence of `old_code` in `file_name`, ignoring whitespace between tokens."""
        text = self.read_text(file_name)
        tokens = re.findall(r"\w+|\S", old_code)
        matches = list(re.finditer(r"\s*".join(map(re.escape, tokens)), text))
        if len(matches) != 1:
            raise InputError(
                f"The patch {patch_name} does not apply to {file_name} "
                f"of {self.checkout.source.display_name}: "
                "the defect appears to be present, but the code to replace has changed.",
                "Set --upstream to a version that the patch applies to, such as 2.14.1, or omit --upstream.",
            )
        start, end = matches[0].span()
        self.write_text(patch_name, file_name, text[:start] + new_code.strip() + text[end:])


def enable_xnnpack(patches: PatchSet) -> None:
    """Enable XNNPACK in the C API's resolver, and fix two resize paths that crash when it is enabled."""
    lite_package = patches.checkout.lite_package
    for directory in (lite_package, f"{lite_package}/core"):
        resolver_file = f"{directory}/create_op_resolver_with_builtin_ops.cc"
        if "WithoutDefaultDelegates" in patches.read_text(resolver_file):
            old_code = "BuiltinOpResolverWithoutDefaultDelegates()"
            patches.replace_code("xnnpack-by-default", resolver_file, old_code, "BuiltinOpResolver()")
    subgraph_file = f"{lite_package}/core/subgraph.cc"
    _fix_resize_after_refusal(patches, subgraph_file)
    _fix_resize_sparse_fp16(patches, subgraph_file)


def _fix_resize_after_refusal(patches: PatchSet, subgraph_file: str) -> None:
    text = patches.read_text(subgraph_file)
    body = _extract_method_body(text, "RedoAllDelegates")
    if "RedoAllDelegates" not in text or "UndoAllDelegates" in body:
        return
    old_code, new_code = _read_single_hunk(RESIZE_AFTER_REFUSAL_PATCH)
    if "DelegateImpl" not in body:
        old_code = old_code.replace("ModifyGraphWithDelegateImpl", "ModifyGraphWithDelegate")
        new_code = new_code.replace("ModifyGraphWithDelegateImpl", "ModifyGraphWithDelegate")
    patches.replace_code("resize-after-refusal", subgraph_file, old_code, new_code)


def _fix_resize_sparse_fp16(patches: PatchSet, subgraph_file: str) -> None:
    body = _extract_method_body(patches.read_text(subgraph_file), "UndoAllDelegates")
    if "fp16_to_fp32" in body and not re.search(r"fp16_to_fp32\[\w+\]\s*(!=|==|>=|>|<)", body):
        old_code, new_code = _read_single_hunk(RESIZE_SPARSE_FP16_PATCH)
        patches.replace_code("resize-sparse-fp16", subgraph_file, old_code, new_code)


def _extract_method_body(source_code: str, method_name: str) -> str:
    """Return the body of `Subgraph::<method_name>()`, or "" if `source_code` does not define it."""
    match = re.search(rf"(?ms)Subgraph::{method_name}\(\)(.*?)^}}", source_code)
    return match[1] if match else ""


def _read_single_hunk(patch_path: str) -> tuple[str, str]:
    """Return the removed text and the added text of a patch with one hunk, at `patch_path` in recipes/."""
    patch_text = (get_data_directory("recipes") / patch_path).read_text(encoding="utf-8")
    _, hunk = re.split(r"(?m)^@@.*\n", patch_text)
    lines = hunk.splitlines(keepends=True)
    removed_text = "".join(line[1:] for line in lines if line.startswith("-"))
    added_text = "".join(line[1:] for line in lines if line.startswith("+"))
    return removed_text, added_text


def add_ios_build_file(patches: PatchSet) -> None:
    """Copy BUILD.apple to BUILD in the iOS package. `configure` links it only for some packages."""
    package = patches.checkout.ios_package
    if text := patches.checkout.read_text(f"{package}/BUILD.apple"):
        patches.patched_files[f"{package}/BUILD"] = text


def declares_metal_options(checkout: Checkout) -> bool:
    header_text = checkout.read_text(f"{checkout.lite_package}/delegates/gpu/metal_delegate.h")
    return f"{METAL_OPTIONS_SYMBOL}(" in header_text


def export_metal_options(patches: PatchSet) -> None:
    """Add `METAL_OPTIONS_SYMBOL` to the Metal framework's allowlist if it is declared but hidden."""
    checkout = patches.checkout
    symbol = f"_{METAL_OPTIONS_SYMBOL}"
    for prefix in ("allowlist", "whitelist"):
        file_name = f"{checkout.ios_package}/{prefix}_TensorFlowLiteCMetal.txt"
        patterns = checkout.read_code(file_name).split()
        is_hidden = patterns and not any(fnmatch.fnmatchcase(symbol, pattern) for pattern in patterns)
        if is_hidden and declares_metal_options(checkout):
            new_text = f"{checkout.read_text(file_name).rstrip()}\n{symbol}\n"
            patches.write_text("export-metal-options-default", file_name, new_text)


def raise_minimum_ios(patches: PatchSet, requested_version: str) -> str:
    """Raise the checkout's minimum iOS version to `requested_version`.

    A higher minimum is never lowered, because the sources may require it. Return it if there is one, else "".
    """
    file_name = f"{patches.checkout.ios_package}/ios.bzl"
    text = patches.read_text(file_name)
    match = _MINIMUM_IOS_PATTERN.search(text)
    if not match:
        return ""
    declared_version = match["version"]
    if parse_version(declared_version) > parse_version(requested_version):
        return declared_version
    if parse_version(declared_version) < parse_version(requested_version):
        new_text = _MINIMUM_IOS_PATTERN.sub(rf'\g<prefix>{requested_version}"', text)
        patches.write_text("minimum-ios", file_name, new_text)
    return ""


def links_native_window(checkout: Checkout) -> bool:
    """Return whether the GPU delegate always links libnativewindow, which Android has from API level 26."""
    return _NATIVE_WINDOW_STATEMENT in checkout.read_code(_get_gpu_build_defs_path(checkout))


def remove_native_window(patches: PatchSet) -> None:
    file_name = _get_gpu_build_defs_path(patches.checkout)
    patches.replace_code("no-nativewindow", file_name, _NATIVE_WINDOW_STATEMENT, "return []")


def _get_gpu_build_defs_path(checkout: Checkout) -> str:
    return f"{checkout.lite_package}/delegates/gpu/build_defs.bzl"
