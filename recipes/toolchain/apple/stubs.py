"""Generate the link stubs of an Apple system from the symbol table: stubs.py TABLE TARGET OUT_DIR.

OUT_DIR becomes a `-syslibroot` of .tbd files. They export only the symbols in TABLE, so an import
with no evidence fails at link time.
"""

import json
import sys
import tomllib
from pathlib import Path
from typing import Any

Table = dict[str, Any]

TARGETS = ("arm64-ios", "arm64-ios-simulator", "x86_64-ios-simulator", "arm64-macos", "x86_64-macos")


def validate_table(table: Table) -> None:
    """Raise ValueError if `table` repeats a symbol or has an invalid library, evidence or target."""
    seen_symbols: set[str] = set()
    for group in table["imports"]:
        if not isinstance(group["symbols"], list) or not group["symbols"]:
            raise ValueError(f"symbols must be a list of names, not {group['symbols']!r}")
        for key, valid_names in [("library", table["libraries"]), ("witness", table["witnesses"])]:
            if group.get(key) not in valid_names:
                raise ValueError(
                    f"the {key} of {group['symbols'][0]} must be one of: {', '.join(valid_names)}"
                )
        if unknown_targets := set(group.get("targets", ())) - set(TARGETS):
            raise ValueError(f"{min(unknown_targets)} is not one of: {', '.join(TARGETS)}")
        for symbol in group["symbols"]:
            if symbol in seen_symbols:
                raise ValueError(f"{symbol} is listed twice; keep one entry")
            seen_symbols.add(symbol)


def list_symbols(table: Table, library: str, target: str, *, replaceable: bool) -> list[str]:
    return sorted(
        symbol
        for group in table["imports"]
        if group["library"] == library and target in group.get("targets", TARGETS)
        if group.get("replaceable", False) == replaceable
        for symbol in group["symbols"]
    )


def get_install_name(table: Table, library: str, target: str) -> str:
    """Return the path that dyld opens. Only on macOS is a framework's binary under Versions/."""
    entry = table["libraries"][library]
    return str(entry.get("macos_path", entry["path"]) if target.endswith("macos") else entry["path"])


def format_stub(table: Table, library: str, target: str) -> str:
    """Return a version 4 text-based stub. The format is YAML, which accepts JSON lists and strings."""
    entry = table["libraries"][library]
    targets = f"targets: [ {target} ]"
    lines = [
        "--- !tapi-tbd",
        "tbd-version: 4",
        targets,
        f"install-name: {json.dumps(get_install_name(table, library, target))}",
        f"current-version: {entry['compatibility_version']}",
        f"compatibility-version: {entry['compatibility_version']}",
    ]
    if reexports := [get_install_name(table, name, target) for name in entry.get("reexports", ())]:
        lines += ["reexported-libraries:", f"  - {targets}", f"    libraries: {json.dumps(reexports)}"]
    lines += [
        "exports:",
        f"  - {targets}",
        f"    symbols: {json.dumps(list_symbols(table, library, target, replaceable=False))}",
        f"    weak-symbols: {json.dumps(list_symbols(table, library, target, replaceable=True))}",
        "...",
    ]
    return "\n".join(lines) + "\n"


def get_stub_paths(table: Table, library: str, target: str) -> set[str]:
    """Return the paths where the linker finds `library`: for `-l` or `-framework`, and as a re-export."""
    framework = f"System/Library/Frameworks/{library}.framework/{library}"
    search_path = f"usr/lib/{library}" if library.startswith("lib") else framework
    install_path = get_install_name(table, library, target).removeprefix("/").removesuffix(".dylib")
    return {f"{search_path}.tbd", f"{install_path}.tbd"}


def write_stubs(table: Table, target: str, root: Path) -> None:
    validate_table(table)
    for library in table["libraries"]:
        for path in get_stub_paths(table, library, target):
            (root / path).parent.mkdir(parents=True, exist_ok=True)
            (root / path).write_text(format_stub(table, library, target), encoding="utf-8")


def main(arguments: list[str]) -> None:
    if len(arguments) != 3 or arguments[1] not in TARGETS:
        raise SystemExit(f"usage: stubs.py TABLE TARGET OUT_DIR, with TARGET one of: {', '.join(TARGETS)}")
    path, target, root = arguments
    try:
        write_stubs(tomllib.loads(Path(path).read_text(encoding="utf-8-sig")), target, Path(root))
    except KeyError as key:
        raise SystemExit(f"error: {path}: an entry lacks {key}") from None
    except (OSError, ValueError) as error:
        raise SystemExit(f"error: {path}: {error}") from None


if __name__ == "__main__":
    main(sys.argv[1:])
