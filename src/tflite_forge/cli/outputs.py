"""Prints the plan and the result of a task that writes a directory in `dist/`."""

import sys
from collections.abc import Mapping
from pathlib import Path

from rich.console import Console
from rich.filesize import decimal
from rich.table import Table
from rich.text import Text

from tflite_forge.backends.base import BuildJob
from tflite_forge.core.files import FileDigest
from tflite_forge.dist import outputs
from tflite_forge.pipeline import BuildResult

DISPLAYED_HASH_LENGTH = 16
UP_TO_DATE_MESSAGE = "Nothing has changed since the last build."


def print_build_plan(build: BuildJob, dist_directory: Path) -> None:
    """Print the labelled rows of the description of `build`, and then its unlabelled text."""
    output_directory = dist_directory / build.target.name
    description = build.describe_plan()
    is_current = output_directory.exists() and outputs.find_up_to_date_build(
        output_directory, build.draft.fingerprint
    )
    output_note = " (up to date)" if is_current else ""
    rows = description | {"Output": f"{output_directory}{output_note}"}
    for label, value in rows.items():
        if label and value:
            print(f"{label + ':':<11}{value}")
    print(f"\n{description.get('', '')}", end="")


def print_file_table(heading: str, name_header: str, files: Mapping[str, FileDigest]) -> None:
    """Print `heading` and a table of the size and hash of `files`, with `name_header` above the names."""
    table = Table(name_header, "Size", "SHA-256", box=None, pad_edge=False)
    table.columns[0].overflow = "fold"
    table.columns[1].justify = "right"
    for name, file in files.items():
        table.add_row(Text(name), decimal(file.size), file.sha256[:DISPLAYED_HASH_LENGTH])
    print(heading)
    Console().print(table)


def print_build_result(result: BuildResult) -> None:
    if not result.is_new:
        print(UP_TO_DATE_MESSAGE)
    for warning in result.warnings:
        print(f"warning: {warning.message} [{warning.rule}]\n  {warning.fix}", file=sys.stderr)
    print_file_table(
        f"Verified, in {result.output_directory}:", "Output", _collapse_directories(result.manifest.files)
    )


def _collapse_directories(files: Mapping[str, FileDigest]) -> dict[str, FileDigest]:
    """Replace the files in each top-level directory by one entry with their total size and no hash."""
    rows: dict[str, FileDigest] = {}
    for path, file in sorted(files.items()):
        top_level_name, separator, _ = path.partition("/")
        if separator:
            row_name = f"{top_level_name}/"
            previous_size = rows[row_name].size if row_name in rows else 0
            rows[row_name] = FileDigest("", previous_size + file.size)
        else:
            rows[path] = file
    return rows
