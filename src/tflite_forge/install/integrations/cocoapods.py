"""Editing a Flutter plugin's podspec in place. Only the lines about TensorFlow Lite change."""

import os
import re
from collections.abc import Callable
from pathlib import Path, PurePosixPath
from typing import Any, NoReturn

from tflite_forge.core import templating
from tflite_forge.core.errors import InputError
from tflite_forge.core.templating import format_shell_statement
from tflite_forge.core.versions import parse_version
from tflite_forge.package.podspec import INHERITED, LINKER_FLAGS, merge_attribute_values, merge_linker_flags
from tflite_forge.platforms.delegates import IOS_DELEGATES
from tflite_forge.projects.formats.podfile import RUNTIME_POD
from tflite_forge.projects.formats.podspec import Attributes
from tflite_forge.projects.formats.ruby import Computed, Program, Span, Statement, Value, flatten_value
from tflite_forge.projects.formats.text import match_line_endings

GENERATED_HEADER = "# Written by tflite-forge."
FIRST_LINE = "# From here, the lines are written by `tflite-forge install`."
LAST_LINE = "# The lines of `tflite-forge install` end here."

_GENERATED_LINES = re.compile(rf"(?ms)^[ \t]*{re.escape(FIRST_LINE)}.*?{re.escape(LAST_LINE)}\r?\n")
_PLURAL_ATTRIBUTES = {
    "framework": "frameworks",
    "library": "libraries",
    "resource_bundle": "resource_bundles",
    "vendored_framework": "vendored_frameworks",
    "weak_framework": "weak_frameworks",
}
_FRAMEWORK_ATTRIBUTES = ("dependency", "frameworks", "vendored_frameworks")
_OLD_LINKER_FLAGS = re.compile(
    r"(?<!\S)(-all_load|-Wl,-u,_(TfLite|TFL)\w*|-framework\s+\"?TensorFlowLite\w*\"?)(?!\S)"
)
_ARCHITECTURE_SETTINGS = ("EXCLUDED_ARCHS", "VALID_ARCHS")
_OLD_RUNTIME = re.compile(r"(?m)(?:^|[/:])\s*((?:TensorFlowLite|LiteRT)\w*)(?:/\w*|\.\w*framework)?\s*$")


class PodspecEditor:
    def __init__(self, path: Path, source: str, is_shared: bool = False) -> None:
        """`is_shared` is true if macOS uses the podspec too."""
        self.path = path
        self.notes: list[str] = []
        self._is_shared = is_shared
        self._is_generated = source.startswith(GENERATED_HEADER)
        self._added_lines: list[str] = []
        if re.search(r"\r(?!\n)", source):
            self._raise_error("has CR line ends, which Ruby does not read", "Save it with LF line ends")
        self._parse_source(_GENERATED_LINES.sub("", source))

    @property
    def has_sources(self) -> bool:
        return any(
            _get_attribute(statement) == "source_files" for statement in self._program.iter_statements()
        )

    def remove_runtime(self, framework_names: list[str], new_attributes: Attributes) -> None:
        """Remove each way in which the pod gets TensorFlow Lite, and the settings that `new_attributes`
        replace.
        """
        edits = []
        for statement in self._program.iter_statements():
            scope = statement.target.split(".")[1:-1]
            if scope and scope[0] != "ios":
                continue
            value = statement.value
            if statement.operator != "[]=":
                value = _remove_runtime_values(
                    _get_attribute(statement), value, framework_names, new_attributes
                )
            if self._is_generated:
                value = _remove_generated_values(_get_attribute(statement), value)
            if value != statement.value:
                edits.append(self._create_edit(statement, value))
        self._apply_edits(edits)
        self._reject_computed_runtime()

    def add_attributes(self, attributes: Attributes) -> None:
        """CocoaPods merges an attribute for all platforms with the same one for iOS, so both scopes work."""
        dependencies = (
            statement.value for statement in self._list_root_statements("dependency", "ios.dependency")
        )
        if not any(
            isinstance(arguments, list) and arguments[:1] == ["Flutter"] for arguments in dependencies
        ):
            self._add_statement(f"{'ios.' if self._is_shared else ''}dependency 'Flutter'")
        # Code that receives the spec, as React Native's does, may overwrite an attribute for all platforms.
        scopes = ("ios.",) if self._block.is_escaping or self._is_shared else ("", "ios.")
        for name, value in attributes.items():
            if not any(self._try_merge_attribute(f"{scope}{name}", value) for scope in scopes):
                self._raise_error(
                    f"sets {name} through code", f"Set {self._block.variable}.ios.{name} to a literal value"
                )

    def raise_deployment_target(self, version: str) -> None:
        statements = self._list_root_statements("platform", "platforms", "ios.deployment_target")
        literal = templating.format_ruby_literal(version)
        if not statements:
            self._add_statement(f"platform = :ios, {literal}")
            return
        statement = statements[-1]
        value = statement.value
        declared_version = value.get("ios") if isinstance(value, dict) else [*flatten_value(value)][-1]
        if statement.conditional or isinstance(declared_version, Computed):
            self.notes.append(
                f"{self.path.name} computes its deployment target. Make sure it is {version} or later."
            )
            return
        if (
            isinstance(declared_version, str)
            and declared_version[:1].isdigit()
            and parse_version(declared_version) >= parse_version(version)
        ):
            return
        match _get_attribute(statement):
            case "platforms":
                self._add_statement(f"ios.deployment_target = {literal}")
            case "platform":
                self._apply_edits([(statement.value_span, f":ios, {literal}")])
            case _:
                self._apply_edits([(statement.value_span, literal)])

    def set_license_file(self, filename: str, read_text: Callable[[Path], str]) -> str:
        """Make `filename` the pod's one licence.

        Return the text of its old licence, which that file must include.
        """
        statements = self._list_root_statements("license")
        value = statements[-1].value if statements else {}
        terms: Any = value if isinstance(value, dict) else {"type": value}
        is_computed = any(
            isinstance(term, Computed) for term in (value, terms.get("text"), terms.get("file"))
        )
        if is_computed or not _can_format(terms) or any(statement.conditional for statement in statements):
            self.notes.append(f"{self.path.name} computes its licence. Add the text of {filename} to that.")
            return ""
        type_entry = f":type => {_format_value(terms['type'])}, " if "type" in terms else ""
        self._add_statement(
            f"license = {{ {type_entry}:file => {templating.format_ruby_literal(filename)} }}"
        )
        old_path = Path(os.path.normpath(self.path.parent / str(terms.get("file", "LICENSE"))))
        return str(terms.get("text") or (read_text(old_path) if old_path.name != filename else ""))

    def add_download_script(self, script: str) -> None:
        self._added_lines.append(format_shell_statement(script))

    def render_source(self) -> str:
        """Return the edited podspec. Call this once, after all edits."""
        if self._added_lines:
            data = self._program.data
            addition = "".join(f"  {line}\n" for line in (FIRST_LINE, *self._added_lines, LAST_LINE))
            offset = data.rfind(b"\n", 0, self._block.end_offset) + 1
            if data[offset : self._block.end_offset].strip():
                offset = self._block.end_offset
                addition = f"\n{addition}"
            self._apply_edits([((offset, offset), match_line_endings(data.decode(), addition))])
        return self._program.data.decode()

    def _add_statement(self, code: str) -> None:
        self._added_lines.append(f"{self._block.variable}.{code}")

    def _reject_computed_runtime(self) -> None:
        names: list[Value] = []
        for statement in self._program.iter_statements():
            if _get_attribute(statement) in _FRAMEWORK_ATTRIBUTES:
                value = statement.value
                names.append(value[:1] if isinstance(value, list) and not statement.operator else value)
        if self._block.is_escaping or any(isinstance(name, Computed) for name in flatten_value(names)):
            for match in filter(None, map(_OLD_RUNTIME.search, self._program.iter_strings())):
                self._raise_error(f"seems to add {match[1]} through code", "Remove that name from it")

    def _try_merge_attribute(self, target: str, new_value: Any) -> bool:
        """Return False if the podspec sets `target` in a way that cannot be extended."""
        statements = self._list_root_statements(target)
        if not statements:
            self._add_statement(f"{target} = {templating.format_ruby_literal(new_value)}")
            return True
        statement = statements[-1]
        old_value = statement.value
        if (
            statement.conditional
            or statement.operator != "="
            or isinstance(old_value, Computed)
            or not _can_format(old_value)
        ):
            return False
        is_literal_mapping = isinstance(old_value, dict) and isinstance(old_value.get(LINKER_FLAGS, ""), str)
        if isinstance(new_value, dict) and not is_literal_mapping:
            return False
        merged_value = merge_attribute_values(old_value, new_value)
        if merged_value not in (old_value, [old_value]):
            self._apply_edits([self._create_edit(statement, merged_value)])
        return True

    def _list_root_statements(self, *targets: str) -> list[Statement]:
        """Return the statements that set `targets` on the spec itself, and not on a subspec."""
        qualified_targets = {f"{self._block.variable}.{target}" for target in targets}
        return [
            statement
            for statement in self._program.iter_statements()
            if f"{statement.target.rpartition('.')[0]}.{_get_attribute(statement)}" in qualified_targets
        ]

    def _create_edit(self, statement: Statement, value: Value) -> tuple[Span, str]:
        """Return the replacement that sets `value`.

        An empty value removes the statement, unless it overrides another.
        """
        if not _can_format(statement.value):
            self._raise_error(
                f"sets {statement.target} in a way that cannot be edited", "Set it to a literal value"
            )
        is_override = (
            statement.operator == "="
            and len(self._list_root_statements(statement.target.partition(".")[2])) > 1
        )
        if value or is_override:
            return statement.value_span, _format_value(value)
        data = self._program.data
        start, end = statement.span
        line_start = data.rfind(b"\n", 0, start) + 1
        line_end = data.find(b"\n", end) + 1
        fills_line = not data[line_start:start].strip() and re.fullmatch(rb"\s*(#.*\n)?", data[end:line_end])
        if statement.is_standalone and fills_line:
            return (line_start, line_end), ""
        return statement.span, "nil"

    def _apply_edits(self, edits: list[tuple[Span, str]]) -> None:
        data = self._program.data
        for (start, end), replacement in sorted(edits, reverse=True):
            data = data[:start] + replacement.encode() + data[end:]
        self._parse_source(data.decode())

    def _parse_source(self, source: str) -> None:
        self._program = Program(source, str(self.path))
        if line_number := self._program.find_error_line():
            self._raise_error(f"cannot be read as Ruby, from line {line_number}", "Check it with `ruby -c`")
        blocks = list(self._program.iter_spec_blocks())
        if len(blocks) != 1:
            self._raise_error("does not have exactly one `Pod::Spec.new do |s|`", "Write it in that form")
        self._block = blocks[0]

    def _raise_error(self, cause: str, fix: str) -> NoReturn:
        raise InputError(f"{self.path} {cause}.", f"{fix}.")


def _get_attribute(statement: Statement) -> str:
    name = statement.target.rpartition(".")[2]
    return _PLURAL_ATTRIBUTES.get(name, name)


def _remove_runtime_values(
    attribute: str, value: Value, framework_names: list[str], new_attributes: Attributes
) -> Value:
    def is_runtime(element: Value) -> bool:
        name = element.literal_prefix if isinstance(element, Computed) else element
        if not isinstance(name, str):
            return False
        if attribute != "dependency":
            name = PurePosixPath(name).stem.removesuffix("_privacy")
        return bool(RUNTIME_POD.match(name)) or name in framework_names

    elements = value if isinstance(value, list) else [value]
    if attribute == "dependency":
        return [] if any(map(is_runtime, elements[:1])) else value
    if attribute in _FRAMEWORK_ATTRIBUTES and any(map(is_runtime, elements)):
        return [element for element in elements if not is_runtime(element)]
    if attribute == "resource_bundles" and isinstance(value, dict):
        return {name: paths for name, paths in value.items() if not is_runtime(name)}
    if attribute.endswith("xcconfig") and isinstance(value, dict):
        app_settings = {} if "pod" in attribute else new_attributes.get("user_target_xcconfig", {})
        return _remove_runtime_settings(value, app_settings.keys() - {LINKER_FLAGS})
    return value


def _remove_runtime_settings(settings: dict[str, Value], replaced_names: set[str]) -> dict[str, Value]:
    settings = {
        name: value
        for name, value in settings.items()
        if name not in replaced_names and not name.startswith(_ARCHITECTURE_SETTINGS)
    }
    if isinstance(flags := settings.get(LINKER_FLAGS), str) and _OLD_LINKER_FLAGS.search(flags):
        settings[LINKER_FLAGS] = merge_linker_flags(_OLD_LINKER_FLAGS.sub("", flags))
        if settings[LINKER_FLAGS] == INHERITED:
            del settings[LINKER_FLAGS]
    return settings


def _remove_generated_values(attribute: str, value: Value) -> Value:
    """In a podspec that tflite-forge generated, these values were for the frameworks that it had then."""
    if attribute == "weak_frameworks" and isinstance(value, list):
        return [name for name in value if name not in [delegate.subspec for delegate in IOS_DELEGATES]]
    if attribute == "user_target_xcconfig" and isinstance(value, dict):
        return {name: setting for name, setting in value.items() if name != "STRIP_STYLE"}
    return value


def _can_format(value: Value) -> bool:
    """Return whether `_format_value` can reproduce `value`. A heredoc's text is outside its statement."""
    computed_values = (element for element in flatten_value(value) if isinstance(element, Computed))
    return all(element.code and "<<" not in element.code for element in computed_values)


def _format_value(value: Any) -> str:
    if isinstance(value, dict):
        return (
            "{ "
            + ", ".join(f"{_format_value(key)} => {_format_value(element)}" for key, element in value.items())
            + " }"
        )
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(_format_value, value)) + "]"
    return value.code if isinstance(value, Computed) else templating.format_ruby_literal(value)
