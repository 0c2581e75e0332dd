"""Every rule, by its stable name. Each has an entry in docs/reference/audit-rules.md."""

from collections.abc import Iterable

from tflite_forge.audit.rules import (
    android,
    apps,
    bundles,
    consumers,
    desktop,
    exports,
    loading,
    models,
    pods,
    store,
    xcode_projects,
)
from tflite_forge.audit.verify import SYMBOL_RULES, Rule
from tflite_forge.core.errors import parse_choice

ALL_RULES: dict[str, Rule] = {
    **SYMBOL_RULES,
    "simulator-slice": bundles.check_simulator_slice,
    "xcframework-slice": bundles.check_xcframework_slices,
    "info-plist": bundles.check_info_plists,
    "minimum-os": bundles.check_minimum_os,
    "privacy-manifest": apps.check_privacy_manifests,
    "embedded-static": apps.check_embedded_static_libraries,
    "app-exports": apps.check_app_exports,
    "loose-dylib": store.check_standalone_dylibs,
    "bitcode": store.check_bitcode,
    "ipa-simulator-slice": store.check_ipa_simulator_slices,
    "framework-newer": store.check_framework_minimum_os,
    "two-copies": exports.check_duplicate_runtimes,
    "leaked-symbols": exports.check_leaked_symbols,
    "podspec-path": pods.check_vendored_paths,
    "podspec-metal": pods.check_metal_vendored,
    "podspec-all-load": pods.check_all_load_flag,
    "podspec-floor": pods.check_deployment_target,
    "podspec-keep-symbols": pods.check_symbol_retention,
    "package-floor": xcode_projects.check_package_floor,
    "app-strip-style": xcode_projects.check_app_strip_style,
    "consumer-version": consumers.check_pinned_version,
    "consumer-header": consumers.check_headers,
    "consumer-delegate": consumers.check_optional_delegates,
    "consumer-struct": consumers.check_option_structs,
    "consumer-library": consumers.check_library_name,
    "page-alignment": android.check_page_alignment,
    "apk-alignment": android.check_apk_alignment,
    "abi-folder": android.check_abi_directory,
    "min-sdk": android.check_min_sdk,
    "glibc-floor": loading.check_glibc_version,
    "libstdcxx-floor": desktop.check_libstdcxx_version,
    "executable-stack": desktop.check_executable_stack,
    "wheel-tag": desktop.check_wheel_tags,
    "visual-cpp": desktop.check_visual_cpp_runtime,
    "needed-library": loading.check_needed_libraries,
    "model-flex": models.check_flex_ops,
    "model-custom-op": models.check_custom_ops,
    "model-op": models.check_builtin_ops,
    "model-runtime-version": models.check_runtime_version,
    "model-compressed": models.check_model_compression,
}


def parse_rule_names(names: Iterable[str]) -> frozenset[str]:
    """Return the rules that the `--ignore` values `names` select. Raise InputError for an unknown rule."""
    return frozenset(parse_choice("--ignore", name, ALL_RULES) for name in names)
