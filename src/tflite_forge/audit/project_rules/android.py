"""The problems that a project's Gradle scripts and Android manifests will cause."""

import re
from collections.abc import Iterator

from tflite_forge.audit.findings import Finding
from tflite_forge.core.command import FORGE
from tflite_forge.core.versions import parse_version
from tflite_forge.platforms.android import MIN_API_LEVEL
from tflite_forge.platforms.delegates import GPU
from tflite_forge.projects.facts import ProjectFacts
from tflite_forge.projects.formats import gradle
from tflite_forge.projects.formats.text import read_code

FIRST_ALIGNED_LITERT = "1.4.0"
"""The first LiteRT that has 16 kB pages for every ABI. No tensorflow-lite artifact has them."""
FIRST_ALIGNED_LITERT_API = 26
_AAR_ALTERNATIVE = (
    f"Or use the AAR that `{FORGE} build-android --gpu` makes, "
    f"which has 16 kB pages and runs from API {MIN_API_LEVEL}."
)


def check_android_project(facts: ProjectFacts) -> Iterator[Finding]:
    yield from _check_second_runtime(facts)
    yield from _check_page_size(facts)
    yield from _check_api_level(facts)
    for name in ("tensorflow-lite-gpu", "litert-gpu"):
        if name in facts.android_dependencies:
            yield from _check_gpu_api(facts, name)
            yield from _check_opencl_declaration(facts)
    yield from _check_buildozer_quotes(facts)


def _check_second_runtime(facts: ProjectFacts) -> Iterator[Finding]:
    tensorflow = facts.android_dependencies.get("tensorflow-lite")
    litert = facts.android_dependencies.get("litert")
    if tensorflow and litert:
        message = (
            f"This file adds tensorflow-lite, and {litert.path} adds LiteRT, which has the same classes."
        )
        fix = "Add `configurations.all { exclude group: 'org.tensorflow' }` to the app's build.gradle."
        yield Finding("android-two-runtimes", "error", str(tensorflow.path), message, fix)


def _check_page_size(facts: ProjectFacts) -> Iterator[Finding]:
    unaligned = facts.android_dependencies.get("tensorflow-lite")
    litert = facts.android_dependencies.get("litert")
    if (
        litert
        and litert.value[0].isdigit()
        and parse_version(litert.value) < parse_version(FIRST_ALIGNED_LITERT)
    ):
        unaligned = unaligned or litert
    if unaligned:
        message = f"Version {unaligned.value} has libraries for 4 kB pages, which Google Play rejects."
        fix = f"Use com.google.ai.edge.litert:litert:{FIRST_ALIGNED_LITERT} or newer, or a plugin that does."
        yield Finding("android-pages", "warning", str(unaligned.path), message, f"{fix} {_AAR_ALTERNATIVE}")


def _check_api_level(facts: ProjectFacts) -> Iterator[Finding]:
    litert = facts.android_dependencies.get("litert")
    if not litert or litert.value != FIRST_ALIGNED_LITERT:
        return
    for path in facts.gradle_scripts:
        min_sdk = gradle.find_min_sdk(read_code(path)) if path in facts.app_files else None
        if min_sdk is not None and min_sdk < FIRST_ALIGNED_LITERT_API:
            message = (
                f"minSdk is {min_sdk}, and LiteRT {litert.value} needs {FIRST_ALIGNED_LITERT_API}, "
                "for strtod_l."
            )
            fix = f"Raise minSdk to {FIRST_ALIGNED_LITERT_API}. {_AAR_ALTERNATIVE}"
            yield Finding("android-api", "warning", str(path), message, fix)


def _check_gpu_api(facts: ProjectFacts, name: str) -> Iterator[Finding]:
    path, version = facts.android_dependencies[name]
    has_separate_api = name == "litert-gpu" or not version[0].isdigit() or parse_version(version) >= (2, 10)
    if has_separate_api and f"{name}-api" not in facts.android_dependencies:
        message = f"This file adds {name} without {name}-api, so R8 can miss a class in a release build."
        fix = f"Add {name}-api, in version {version}, to the app's dependencies."
        yield Finding("android-gpu-api", "warning", str(path), message, fix)


def _check_opencl_declaration(facts: ProjectFacts) -> Iterator[Finding]:
    manifests = [path for path in facts.all_files if path.match("main/AndroidManifest.xml")]
    uses_gpu = any(usage.delegate is GPU for usage in facts.delegate_usages)
    if uses_gpu and manifests and not any("libOpenCL.so" in read_code(path) for path in manifests):
        message = "<application> does not declare libOpenCL.so, so from Android 12 the delegate uses OpenGL."
        fix = 'Add <uses-native-library android:name="libOpenCL.so" android:required="false"/> to it.'
        yield Finding("android-opencl", "warning", str(manifests[0]), message, fix)


def _check_buildozer_quotes(facts: ProjectFacts) -> Iterator[Finding]:
    for path in facts.gradle_scripts:
        if path.name == "buildozer.spec" and re.search(
            r"""(?m)^android\.gradle_dependencies\s*=.*['"]""", read_code(path)
        ):
            message = "android.gradle_dependencies has quotes, which Buildozer passes on as part of the name."
            yield Finding("kivy-quotes", "error", str(path), message, "Remove the quotes.")
