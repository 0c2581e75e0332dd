"""Rendering Jinja2 templates, with filters that escape user input to prevent code injection."""

import functools
import re
import textwrap
from collections.abc import Mapping, Sequence
from pathlib import Path

import jinja2

from tflite_forge.core.paths import get_data_directory


def format_ruby_literal(value: object) -> str:
    """Return a non-interpolating Ruby literal for a string, or for a sequence or mapping of strings."""
    match value:
        case str() if value.isprintable():
            escaped = re.sub(r"['\\]", r"\\\g<0>", value)
            return f"'{escaped}'"
        case str():
            escaped = re.sub(r"[^A-Za-z0-9 ./_-]", lambda match: f"\\u{{{ord(match[0]):x}}}", value)
            return f'"{escaped}"'
        case Mapping():
            return (
                "{ "
                + ", ".join(
                    f"{format_ruby_literal(key)} => {format_ruby_literal(item)}"
                    for key, item in value.items()
                )
                + " }"
            )
        case Sequence():
            return "[" + ", ".join(map(format_ruby_literal, value)) + "]"
    raise TypeError(f"value must be a string, sequence or mapping, got {value!r}")


def format_shell_statement(script: str) -> str:
    """Return a Ruby statement, indented by one level, that runs `script` when the podspec is evaluated.

    CocoaPods evaluates a local podspec in every `pod install`, in the podspec's directory, but it skips
    `prepare_command` when `Pods/` is up to date. The script's output is redirected to standard error,
    because `pod ipc spec` uses standard output.
    """
    call = "system('/bin/sh', '-c', <<~'SCRIPT', out: :err) or raise 'TensorFlow Lite was not downloaded.'"
    return f"{call}\n{textwrap.indent(script, '    ')}  SCRIPT"


@functools.cache
def _get_environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(get_data_directory("templates")),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(ruby=format_ruby_literal, shell_statement=format_shell_statement)
    return environment


def render_template(template_name: str, /, **values: object) -> str:
    return _get_environment().get_template(template_name).render(values)


def write_utf8_text(path: Path, text: str) -> None:
    """Write `text` as UTF-8 without newline translation, so that the bytes are the same on all systems."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
