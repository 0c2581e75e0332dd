"""Loading and validating a recipe directory and the toolchain directory."""

import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import msgspec

from tflite_forge.binary.symbol_list import read_symbol_list
from tflite_forge.core.data_files import load_toml, validate_format
from tflite_forge.core.errors import InputError, format_suggestion
from tflite_forge.core.paths import get_data_directory
from tflite_forge.recipe import model
from tflite_forge.recipe.model import (
    CORE,
    RECIPE_SOURCE_NAME,
    Operator,
    RecipeFile,
    Source,
    Tool,
    ToolchainFile,
)

FILENAME = "recipe.toml"
CONDA_LOCK_FILENAME = "conda.lock"
MAX_TOML_BYTES = 2**20
_FORMAT_HINT = "Correct the file. docs/reference/recipes.md describes the format."
_SCHEMAS_WITH_SUGGESTED_KEYS = (
    RecipeFile,
    model.Component,
    model.PlatformExtras,
    Source,
    model.Archive,
    model.Excerpt,
    model.SmokeTest,
)


@dataclass(frozen=True)
class Recipe:
    directory: Path
    file: RecipeFile
    symbol_lists: dict[str, tuple[str, ...]]
    """The sorted symbol names, by the relative path of the file that lists them."""
    operators: dict[str, Operator] | None


@dataclass(frozen=True)
class Toolchain:
    directory: Path
    file: ToolchainFile
    tools: tuple[Tool, ...]


class _UnresolvedRecipe(msgspec.Struct):
    """The part of recipe.toml in which sources still refer to excerpts by name."""

    excerpts: dict[str, model.Excerpt] = {}
    sources: dict[str, dict[str, Any]] = {}


def load_recipe(name_or_path: str) -> Recipe:
    """Load a shipped recipe by name, or any recipe by the path of its directory or its recipe.toml."""
    directory = _find_recipe_directory(name_or_path)
    path = directory / FILENAME
    document = _read_document(path)
    if isinstance(actual_format := document.get("format"), int):
        validate_format(str(path), actual_format, model.FORMAT)
    _inline_excerpts(path, document)
    recipe_file = _convert_document(path, document, RecipeFile)
    _validate_references(directory, recipe_file)
    symbol_lists = {
        relative_path: _read_exports(directory / relative_path)
        for component in recipe_file.components.values()
        for relative_path in component.symbol_lists
    }
    operators = None
    if recipe_file.operators:
        operators = read_toml_file(directory / recipe_file.operators, dict[model.Name, Operator])
    return Recipe(directory, recipe_file, symbol_lists, operators)


def load_shipped_sources(recipe_name: str, version: str) -> dict[str, Source]:
    """Return a shipped recipe's sources from the snapshot of `version`, or else its current sources."""
    snapshot_path = get_data_directory("recipes") / "released" / f"{recipe_name}-{version}.toml"
    if snapshot_path.is_file():
        return read_toml_file(snapshot_path, dict[str, dict[str, Source]])["sources"]
    return load_recipe(recipe_name).file.sources


def load_toolchain() -> Toolchain:
    directory = get_data_directory("recipes") / "toolchain"
    tools = read_toml_file(directory / CONDA_LOCK_FILENAME, dict[str, tuple[Tool, ...]])["tools"]
    return Toolchain(directory, read_toml_file(directory / "toolchain.toml", ToolchainFile), tools)


def read_toml_file[T](path: Path, schema: type[T]) -> T:
    """Decode the TOML file at `path` as `schema`. Raise InputError if its content is invalid."""
    return _convert_document(path, _read_document(path), schema)


def _find_recipe_directory(name_or_path: str) -> Path:
    shipped_recipes = {
        path.parent.name: path.parent for path in get_data_directory("recipes").glob(f"*/{FILENAME}")
    }
    path = Path(name_or_path).expanduser()
    if path.name == FILENAME:
        path = path.parent
    directory = shipped_recipes.get(name_or_path, path)
    if not (directory / FILENAME).is_file():
        raise InputError(
            f"There is no recipe at {name_or_path!r}.",
            f"{format_suggestion(name_or_path, shipped_recipes)}Pass a directory that contains a {FILENAME}, "
            f"or one of: {', '.join(sorted(shipped_recipes))}.",
        )
    return directory.resolve()


def _read_document(path: Path) -> dict[str, Any]:
    if path.stat().st_size > MAX_TOML_BYTES:
        raise InputError(
            f"{path} exceeds the limit of {MAX_TOML_BYTES >> 20} MiB.", "Check that it is the intended file."
        )
    try:
        return load_toml(path, dict[str, Any])
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text.", "Save it as UTF-8.") from error
    except RecursionError as error:
        raise InputError(f"{path} is nested too deeply.", _FORMAT_HINT) from error
    except ValueError as error:
        raise InputError(f"{path} is not valid TOML: {error}.", _FORMAT_HINT) from error


def _inline_excerpts(path: Path, document: dict[str, Any]) -> None:
    """Replace the excerpt name in every source of `document` with the table of that excerpt."""
    recipe = _convert_document(path, document, _UnresolvedRecipe)
    for source_name, source in recipe.sources.items():
        excerpt_name = source.get("excerpt")
        if not isinstance(excerpt_name, str):
            continue
        if excerpt_name not in recipe.excerpts:
            raise InputError(
                f"{path}: the source {source_name} uses {excerpt_name}, which is not defined in [excerpts].",
                format_suggestion(excerpt_name, recipe.excerpts) + _FORMAT_HINT,
            )
        document["sources"][source_name]["excerpt"] = document["excerpts"][excerpt_name]


def _convert_document[T](path: Path, document: dict[str, Any], schema: type[T]) -> T:
    try:
        return msgspec.convert(document, schema)
    except msgspec.ValidationError as error:
        message = str(error).replace(" - at `$.", " at `")
        for pattern, description in model.PATTERN_DESCRIPTIONS.items():
            message = message.replace(f"`str` matching regex {pattern!r}", description)
        raise InputError(f"{path}: {message}.", _suggest_key(error) + _FORMAT_HINT) from error


def _suggest_key(error: msgspec.ValidationError) -> str:
    """Return a suggestion if `error` reports an unknown key that resembles a valid one."""
    match = re.search(r"unknown field `(.*?)`", str(error))
    if not match:
        return ""
    unknown_key = match[1]
    valid_keys = [key for schema in _SCHEMAS_WITH_SUGGESTED_KEYS for key in schema.__struct_fields__]
    return format_suggestion(unknown_key.lower(), (key for key in valid_keys if key != unknown_key))


def _validate_references(directory: Path, recipe_file: RecipeFile) -> None:
    """Raise InputError if `recipe_file` has no core component, or refers to a missing source or file."""
    path = directory / FILENAME
    if CORE not in recipe_file.components:
        raise InputError(f"{path} has no [components.{CORE}].", _FORMAT_HINT)
    for component_name, component in recipe_file.components.items():
        for source_name in _list_referenced_sources(component):
            if source_name not in recipe_file.sources:
                raise InputError(
                    f"{path}: the component {component_name} uses {source_name}, "
                    "which is not defined in [sources].",
                    format_suggestion(source_name, recipe_file.sources) + _FORMAT_HINT,
                )
    for relative_path in _list_referenced_files(recipe_file):
        if not (directory / relative_path).is_file():
            raise InputError(
                f"{path} requires {directory / relative_path}, which is missing.",
                "Add the file, or correct its path.",
            )


def _list_header_groups(component: model.Component) -> list[tuple[str, tuple[str, ...]]]:
    """Return the (source name, header paths) pairs of `component` on all platforms."""
    groups: list[tuple[str, tuple[str, ...]]] = []
    for platform_name in model.PLATFORM_NAMES:
        platform_component = component.merge_platform_extras(platform_name)
        groups.extend(platform_component.headers.items())
        groups.extend(platform_component.desktop_headers.items())
    return groups


def _list_referenced_sources(component: model.Component) -> list[str]:
    source_names: list[str] = []
    for platform_name in model.PLATFORM_NAMES:
        source_names.extend(component.merge_platform_extras(platform_name).sources)
    source_names.extend(name for name, _ in _list_header_groups(component) if name != RECIPE_SOURCE_NAME)
    return source_names


def _list_referenced_files(recipe_file: RecipeFile) -> list[str]:
    relative_paths = [recipe_file.operators] if recipe_file.operators else []
    for source_name, source in recipe_file.sources.items():
        relative_paths.append(f"sources/{source_name}.BUILD")
        relative_paths.extend(source.patches)
    for component in recipe_file.components.values():
        relative_paths.extend(component.symbol_lists)
        for source_name, header_paths in _list_header_groups(component):
            if source_name == RECIPE_SOURCE_NAME:
                relative_paths.extend(header_paths)
    return relative_paths


def _read_exports(path: Path) -> tuple[str, ...]:
    names = tuple(sorted(set(read_symbol_list(path))))
    for name in names:
        if not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise InputError(
                f"{path} lists {name!r}, which is not a C identifier.", "List one function per line."
            )
    if not names:
        raise InputError(f"{path} lists no symbol.", "List the functions to export, one per line.")
    return names
