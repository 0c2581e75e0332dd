"""Podspecs for an iOS build: one for its frameworks, and one for a Flutter plugin that vendors them."""

from typing import Any

from tflite_forge.dist.manifest import Library, Manifest, Pod
from tflite_forge.package import layout
from tflite_forge.package.names import validate_pod_name, validate_pod_version
from tflite_forge.projects.formats.podspec import Attributes, Podspec

LINKER_FLAGS = "OTHER_LDFLAGS"
INHERITED = "$(inherited)"


def create_framework_podspec(manifest: Manifest, source: dict[str, str] | None = None) -> Podspec:
    """Return a podspec named after the first library of `manifest`, with a subspec for each library.

    `source` is the pod's `source` attribute, which defaults to the podspec's directory.
    """
    core_library, *dependent_libraries = manifest.libraries
    core_subspec_name = _get_pod(core_library, "Core").subspec
    core_dependency: Attributes = {"dependencies": {f"{core_library.name}/{core_subspec_name}": []}}
    subspecs = [{"name": core_subspec_name, **get_link_attributes(manifest, core_library)}]
    for library in dependent_libraries:
        link_attributes = get_link_attributes(manifest, library)
        subspecs.append({"name": _get_pod(library).subspec, **core_dependency, **link_attributes})
    summary = f"TensorFlow Lite {manifest.runtime_version}: the C API, as {manifest.linkage} frameworks"
    attributes = _get_metadata_attributes(core_library.name, "", summary, manifest)
    attributes |= _get_symbol_retention_attributes(manifest)
    attributes["default_subspecs"] = [subspec["name"] for subspec in subspecs]
    attributes["subspecs"] = subspecs
    if source:
        attributes["source"] = source
    return Podspec.from_attributes(attributes)


def create_plugin_podspec(name: str, manifest: Manifest, version: str = "") -> Podspec:
    """Return the podspec of the Flutter plugin `name`, which vendors the frameworks of `manifest`.

    It supports both layouts of tflite_flutter: 0.9 has sources in `Classes/`, and later versions are static.
    """
    plugin_attributes: Attributes = {
        "static_framework": True,
        "swift_versions": "5.0",
        "dependencies": {"Flutter": []},
        "source_files": ["Classes/**/*"],
        "pod_target_xcconfig": {"DEFINES_MODULE": "YES"},
    }
    summary = "A Flutter plugin that carries TensorFlow Lite"
    metadata = _get_metadata_attributes(name, version, summary, manifest)
    return Podspec.from_attributes(
        metadata | _merge_attributes(plugin_attributes, get_vendoring_attributes(manifest))
    )


def get_vendoring_attributes(manifest: Manifest) -> Attributes:
    """Return the attributes with which a pod without subspecs vendors every framework of `manifest`."""
    link_attributes = [get_link_attributes(manifest, library) for library in manifest.libraries]
    return _merge_attributes(_get_symbol_retention_attributes(manifest), *link_attributes)


def get_link_attributes(manifest: Manifest, library: Library) -> Attributes:
    """Return the attributes that make an app link `library` and retain its exported symbols."""
    pod = _get_pod(library)
    attributes: Attributes = {
        "vendored_frameworks": [library.path],
        "libraries": sorted({"c++", *pod.libraries}),
        "frameworks": sorted(set(pod.frameworks)),
        "weak_frameworks": sorted(set(pod.weak_frameworks) - set(pod.frameworks)),
    }
    if manifest.linkage == "static":
        # An app embeds the entire bundle of a dynamic framework, but only the code of a static framework.
        privacy_manifest_path = f"{layout.get_primary_framework_path(library)}/{layout.PRIVACY_MANIFEST}"
        attributes["resource_bundles"] = {f"{library.name}_privacy": [privacy_manifest_path]}
    retention_flags = [f"-Wl,-u,_{symbol}" for symbol in list_retained_symbols(manifest, library)]
    if retention_flags:
        attributes["user_target_xcconfig"] = {LINKER_FLAGS: " ".join([INHERITED, *retention_flags])}
    return {name: value for name, value in attributes.items() if value}


def list_retained_symbols(manifest: Manifest, library: Library) -> list[str]:
    """Return the exports of `library` that linker flags must protect from dead stripping.

    Only a static framework that was not built from a recipe needs them: a recipe marks its exports.
    """
    if manifest.linkage != "static" or manifest.recipe:
        return []
    return [symbol for symbol in library.exports if symbol.isidentifier()]


def merge_attribute_values(base_value: Any, added_value: Any) -> Any:
    """Merge two values of one podspec attribute.

    Lists and linker flags are concatenated. For any other build setting, `added_value` takes precedence.
    """
    if not isinstance(added_value, dict):
        base_items = base_value if isinstance(base_value, list) else [base_value]
        return [*base_items, *(item for item in added_value if item not in base_items)]
    merged = base_value | added_value
    if LINKER_FLAGS in base_value and LINKER_FLAGS in added_value:
        merged[LINKER_FLAGS] = merge_linker_flags(base_value[LINKER_FLAGS], added_value[LINKER_FLAGS])
    return merged


def merge_linker_flags(*settings: str) -> str:
    """Concatenate the flags of `settings` after a single `$(inherited)`."""
    flag_groups = [setting.replace(INHERITED, "").strip() for setting in settings]
    return " ".join([INHERITED, *filter(None, flag_groups)])


def find_notices_file(manifest: Manifest) -> str:
    """Return the name of the combined licence file, or an empty string if `manifest` does not list it."""
    filename = layout.get_notices_filename(manifest)
    return filename if filename in manifest.files else ""


def _merge_attributes(*attribute_sets: Attributes) -> Attributes:
    merged: Attributes = {}
    for attributes in attribute_sets:
        for name, value in attributes.items():
            merged[name] = merge_attribute_values(merged[name], value) if name in merged else value
    return merged


def _get_metadata_attributes(name: str, version: str, summary: str, manifest: Manifest) -> Attributes:
    license_attribute = {"type": "Apache-2.0"}
    if notices_filename := find_notices_file(manifest):
        license_attribute["file"] = notices_filename
    return {
        "name": validate_pod_name(name),
        "version": validate_pod_version(version or manifest.pod_version or manifest.runtime_version),
        "summary": summary,
        "homepage": "https://www.tensorflow.org/lite",
        "authors": "The TensorFlow Authors",
        "license": license_attribute,
        "source": {"path": "."},
        "platforms": {"ios": layout.get_deployment_target(manifest)},
        "cocoapods_version": ">= 1.10.0",  # The first version that supports xcframeworks.
    }


def _get_symbol_retention_attributes(manifest: Manifest) -> Attributes:
    """Return the build settings that retain symbols which are referenced only through `dlsym`.

    `-all_load` is set on the pod target only. On the app target, it would cause duplicate symbols between
    the archives of other pods.
    """
    if manifest.linkage == "dynamic":
        return {}
    return {
        "pod_target_xcconfig": {LINKER_FLAGS: f"{INHERITED} -all_load"},
        "user_target_xcconfig": {"STRIP_STYLE": "non-global"},
    }


def _get_pod(library: Library, default_subspec: str = "") -> Pod:
    return library.pod or Pod(default_subspec or library.name)
