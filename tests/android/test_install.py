"""`install` of a real build, and real Gradle on what it writes. Android's plugin for Gradle is not here."""

import os
import shutil
from pathlib import Path

import pytest

from tests.install import projects
from tests.install.test_other_projects import create_react_native_app
from tests.support.commands import run_command, run_forge
from tests.support.file_server import serve_files
from tflite_forge.recipe.model import Archive, Source

pytestmark = pytest.mark.full("android")

GRADLE = Archive(
    conda="noarch",
    file="gradle-8.11.1-h707e725_0.conda",
    sha256="f915593b543c4156d0d9dce05e0056975482ae25b1637cb5830efaeb4bffb78a",
)
AAR = "tensorflowlite_c-android.aar"
MOCK_PLUGIN = """
ext.android = [defaultConfig: [externalNativeBuild: [cmake: [abiFilters: ['x86', 'x86_64', 'arm64-v8a']]]]]
repositories { maven { url = uri('elsewhere') } }
configurations { extractSO }
dependencies {
    extractSO 'com.google.ai.edge.litert:litert:1.4.0'
    extractSO 'com.google.ai.edge.litert:litert-gpu:1.4.0'
    extractSO 'org.tensorflow:tensorflow-lite-api:2.12.0'
}
task show {
    doLast {
        println android.defaultConfig.externalNativeBuild.cmake.abiFilters
        configurations.extractSO.files.each { println it }
    }
}
"""
EAGER_APP = """
repositories { flatDir { dirs '.' } }
configurations { tools }
dependencies { tools 'example:tool:1' }
assert configurations.tools.files
"""
"""Some Gradle plugins resolve their dependencies while the app is still being configured."""
INCLUDE = "include ':app', ':react-native-fast-tflite'\n"
APP_FIRST = "subprojects { project.evaluationDependsOn(':app') }\n"
"""Flutter's template has this, and React Native's root plugin does the same."""
MODULES = {
    "android/settings.gradle": INCLUDE,
    "android/build.gradle": APP_FIRST,
    "android/app/build.gradle": EAGER_APP,
    "android/app/tool-1.jar": "",
    "android/react-native-fast-tflite/build.gradle": MOCK_PLUGIN,
}
IN_SETTINGS = """
dependencyResolutionManagement {
    repositoriesMode = RepositoriesMode.PREFER_SETTINGS
    repositories { flatDir { dirs file('app') } }
}
"""
IN_KOTLIN = {
    "android/settings.gradle": None,
    "android/build.gradle": None,
    "android/settings.gradle.kts": 'include(":app", ":react-native-fast-tflite")\r\n',
    "android/build.gradle.kts": APP_FIRST.replace("'", '"'),
}


@pytest.fixture(scope="module")
def gradle(toolchain, tmp_path_factory):
    directory = toolchain.unpack_source(
        "gradle", Source(version="8.11.1", license="Apache-2.0", archives=(GRADLE,))
    )
    variables = {
        "JAVA_HOME": str(toolchain.prefix / "lib/jvm"),
        "GRADLE_USER_HOME": str(tmp_path_factory.mktemp("gradle")),
    }
    program = next(path for path in directory.rglob("bin/gradle") if not path.is_symlink())

    def run_show_task(app):
        options = ["--offline", "--no-daemon", "--quiet", "show"]
        return run_command(
            "sh", program, *options, cwd=app / "android", env=os.environ | variables
        ).splitlines()

    return run_show_task


def assert_resolves_to_installed_aar(gradle, app, android_directory):
    abis, file = gradle(app)
    assert abis == "[x86_64, arm64-v8a]"
    assert Path(file).name.startswith("litert-2.22.0-")
    assert Path(file).read_bytes() == (android_directory / AAR).read_bytes()


def test_a_flutter_app_resolves_the_installed_aar_until_uninstall(android_directory, gradle, tmp_path):
    files = {name: text for name, text in (MODULES | IN_KOTLIN).items() if text is not None}
    app, _ = projects.create_flutter_app(tmp_path, files)
    before = projects.read_files(app)
    projects.install(android_directory, app)
    assert_resolves_to_installed_aar(gradle, app, android_directory)
    expected_text = run_forge("diagnose", app).stdout
    assert "android gets TensorFlow Lite 2.22.0" in expected_text
    assert "LiteRT" not in expected_text
    projects.uninstall(app)
    assert {
        name: data
        for name, data in projects.read_files(app).items()
        if ".gradle/" not in name and "/build/" not in name
    } == before


def test_from_a_published_release_no_binary_enters_a_react_native_app(android_directory, gradle, tmp_path):
    shutil.copytree(android_directory, tmp_path / "dist/android")
    app = create_react_native_app(tmp_path / "my app", MODULES)
    with serve_files(projects.map_assets(projects.stage_test_release(tmp_path / "dist"))) as server:
        projects.install(server.url + projects.ASSETS, app)
        assert not list(app.rglob("*.aar"))
        assert_resolves_to_installed_aar(gradle, app, android_directory)


@pytest.mark.parametrize(
    "files",
    [
        {"android/settings.gradle": INCLUDE + IN_SETTINGS},
        {"android/app/build.gradle": "evaluationDependsOn(':react-native-fast-tflite')\n"},
    ],
    ids=["repositories in the settings", "the plugin is configured early"],
)
def test_the_aar_is_resolved_in_each_gradle_layout(android_directory, gradle, tmp_path, files):
    app = create_react_native_app(tmp_path, MODULES | files)
    projects.install(android_directory, app)
    assert_resolves_to_installed_aar(gradle, app, android_directory)


@pytest.mark.parametrize(
    ("settings", "winner"), [("", "plugin"), (IN_SETTINGS, "my app")], ids=["alone", "both"]
)
def test_an_apps_aar_overrides_a_plugins_aar(android_directory, gradle, tmp_path, settings, winner):
    plugin = projects.write_files(
        tmp_path / "plugin", projects.CURRENT_PLUGIN | {"android/build.gradle": MOCK_PLUGIN}
    )
    projects.write_files(plugin, {"android/settings.gradle": "rootProject.name = 'tflite_flutter'\n"})
    projects.install(android_directory, plugin)
    settings_header = (
        "include ':app', ':plugin'\nproject(':plugin').projectDir = file('../../plugin/android')\n"
    )
    app, _ = projects.create_flutter_app(
        tmp_path, MODULES | {"android/settings.gradle": settings_header + settings}
    )
    if winner == app.name:
        projects.install(android_directory, app)
        (plugin / "android/tflite-forge" / AAR).unlink()
    _, file = gradle(app)
    assert Path(file).is_relative_to(tmp_path / winner)
    assert Path(file).read_bytes() == (android_directory / AAR).read_bytes()


@pytest.mark.parametrize(("content", "cause"), [(None, "cannot be read"), (b"damaged", "has the SHA-256")])
def test_gradle_reports_the_fix_for_a_missing_or_corrupt_aar(
    android_directory, gradle, tmp_path, content, cause
):
    app = create_react_native_app(tmp_path, MODULES)
    projects.install(android_directory, app)
    copy = app / "android/tflite-forge" / AAR
    copy.write_bytes(content) if content else copy.unlink()
    with pytest.raises(AssertionError, match=f"{AAR} {cause}.* Run tflite-forge install again"):
        gradle(app)


def test_tflite_flutter_0_9_gets_the_aar_in_place_of_its_downloaded_libraries(
    android_directory, gradle, tmp_path
):
    """That version declares no Gradle dependency: its script downloads libraries into the app's jniLibs."""
    library = "android/app/src/main/jniLibs/arm64-v8a/libtensorflowlite_c.so"
    module = "apply plugin: 'java-library'\n"
    module += "task show { doLast { println configurations.runtimeClasspath.singleFile } }\n"
    files = {
        "android/settings.gradle": "include ':tflite_flutter'\n",
        "android/tflite_flutter/build.gradle": module,
        library: b"\0Google's library.",
    }
    app, _ = projects.create_flutter_app(
        tmp_path, files, projects.OLD_PLUGIN | {"android/build.gradle": module}
    )
    projects.install(android_directory, app)
    assert not (app / library).exists()
    assert Path(*gradle(app)).read_bytes() == (android_directory / AAR).read_bytes()
    projects.uninstall(app)
    assert (app / library).read_bytes() == files[library]


def test_an_install_for_android_alone_leaves_out_the_plugins_unused_kotlin(android_directory, tmp_path):
    app, _ = projects.create_flutter_app(tmp_path, MODULES, projects.WITH_UNUSED_KOTLIN)
    projects.install(android_directory, app)
    assert (app / projects.COPY / "android/build.gradle").exists() and not list(app.rglob("*.kt"))
