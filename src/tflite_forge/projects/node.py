"""The packages of a React Native app."""

from pathlib import Path

from tflite_forge.projects.formats.mappings import Fields, get_section, read_json

REACT_NATIVE_PLUGIN = "react-native-fast-tflite"


def read_package_json(directory: Path) -> Fields:
    """Node's and Unity's packages both have this file. Return an empty mapping if there is none."""
    return read_json(directory / "package.json")


def is_react_native_app(root: Path) -> bool:
    fields = read_package_json(root)
    dependencies = get_section(fields, "dependencies") | get_section(fields, "devDependencies")
    return not dependencies.keys().isdisjoint(("react-native", "expo", REACT_NATIVE_PLUGIN))


def find_node_package(root: Path, name: str) -> Path | None:
    """Search as Node does, since a monorepo has `node_modules` above the app."""
    candidates = (parent / "node_modules" / name for parent in (root, *root.resolve().parents))
    return next(filter(Path.is_dir, candidates), None)
