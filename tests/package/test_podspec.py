import json
import random

import pytest
from msgspec.structs import replace

from tests.support.commands import run_forge
from tests.support.ruby import evaluate_podspec
from tests.support.stub_releases import CORE, DEVICE, METAL
from tflite_forge.cli.tasks.podspec import resolve_vendored_build
from tflite_forge.dist import manifest as manifests
from tflite_forge.package import podspec

NAMES_WITH_SPECIAL_CHARACTERS = ["it's", 'a"b', "#{File.write('ran','')}", "'+`touch${IFS}ran`+'", "é😀"]


@pytest.fixture(scope="module")
def static_directory(stub_release_factory, tmp_path_factory):
    return stub_release_factory.create_ios_build(tmp_path_factory.mktemp("dist"), pod_version="2.14.0")


def test_static_podspec_attributes(static_directory):
    spec = evaluate_podspec(static_directory / f"{CORE}.podspec")
    core, metal = spec["subspecs"]
    assert spec["name"] == CORE
    assert spec["version"] == "2.14.0"
    assert spec["platforms"] == {"ios": "15.0"}
    assert manifests.read_manifest(static_directory).runtime_version == "2.14.1"
    assert spec["default_subspecs"] == [core["name"], metal["name"]] == ["Core", "Metal"]
    assert spec["pod_target_xcconfig"] == {"OTHER_LDFLAGS": "$(inherited) -all_load"}
    assert spec["user_target_xcconfig"] == {"STRIP_STYLE": "non-global"}
    assert core["libraries"] == ["c++"]
    assert metal["dependencies"] == {f"{CORE}/Core": []}
    assert metal["frameworks"] == ["Foundation"]
    assert metal["weak_frameworks"] == ["Metal"]
    for subspec, name in ((core, CORE), (metal, METAL)):
        assert subspec["vendored_frameworks"] == [f"{name}.xcframework"]
        assert (static_directory / subspec["resource_bundles"][f"{name}_privacy"][0]).is_file()
        assert "user_target_xcconfig" not in subspec


def test_dynamic_podspec_has_no_build_settings_or_resource_bundles(stub_release_factory, tmp_path):
    spec = evaluate_podspec(stub_release_factory.create_ios_build(tmp_path, "dynamic") / f"{CORE}.podspec")
    assert [subspec["name"] for subspec in spec["subspecs"]] == ["Core", "Metal"]
    assert "xcconfig" not in str(spec)
    assert "resource_bundles" not in str(spec)


def test_ruby_and_json_podspecs_are_equivalent_for_random_strings(static_directory, tmp_path):
    rng = random.Random(2)
    fragments = ["'", '"', "\\", "#{1}", "#$x", "\n", "\0", "\r", "é", "😀", "\u2028", " ", "a"]
    strings = ["".join(rng.choices(fragments, k=rng.randrange(1, 9))) for _ in range(400)]
    manifest = manifests.read_manifest(static_directory)
    core_library = replace(manifest.libraries[0], pod=manifests.Pod(strings[0], tuple(strings)))
    source = {"http": strings[1], "sha256": "0" * 64}
    spec = podspec.create_framework_podspec(replace(manifest, libraries=(core_library,)), source)
    ruby_path = tmp_path / "a.podspec"
    ruby_path.write_text(spec.to_ruby(), encoding="utf-8")
    assert evaluate_podspec(ruby_path) == json.loads(spec.to_json())


@pytest.mark.parametrize("name", NAMES_WITH_SPECIAL_CHARACTERS)
@pytest.mark.slow
def test_plugin_name_is_escaped(tmp_path, name):
    assert run_forge("podspec", "--flutter-plugin", name, cwd=tmp_path).returncode == 0
    path = tmp_path / "dist/flutter" / f"{name}.podspec"
    assert evaluate_podspec(path)["name"] == name
    assert list(path.parent.iterdir()) == [path]


def test_plugin_podspec_supports_both_tflite_flutter_layouts(stub_release_factory, tmp_path):
    stub_release_factory.create_ios_build(tmp_path, slices=(DEVICE,), xcframework=False)
    run_forge("podspec", "--flutter-plugin", "tflite_flutter", "--dist", tmp_path, "--pod-version", "0.9.0")
    path = tmp_path / "flutter/tflite_flutter.podspec"
    spec = evaluate_podspec(path)
    assert spec["source_files"] == ["Classes/**/*"]
    assert spec["static_framework"] is True
    assert spec["version"] == "0.9.0"
    assert spec["dependencies"] == {"Flutter": []}
    assert spec["vendored_frameworks"] == [f"{CORE}.framework", f"{METAL}.framework"]
    assert "-all_load" in spec["pod_target_xcconfig"]["OTHER_LDFLAGS"]
    assert spec["user_target_xcconfig"] == {"STRIP_STYLE": "non-global"}
    assert "_ARCHS" not in path.read_text()


def test_podspec_without_a_build_vendors_the_default_build_outputs(static_directory, tmp_path):
    predicted_manifest, build_directory = resolve_vendored_build(tmp_path)
    assert build_directory is None
    predicted_spec = podspec.create_framework_podspec(predicted_manifest)
    actual_spec = podspec.create_framework_podspec(manifests.read_manifest(static_directory))
    attribute_names = ("vendored_frameworks", "resource_bundles", "license")
    assert predicted_spec.list_values(*attribute_names) == actual_spec.list_values(*attribute_names)


@pytest.mark.parametrize(
    ("arguments", "expected_values"),
    [
        ([], ["--flutter-plugin tflite_flutter"]),
        (["--flutter-plugin", "../up"], ["'../up'", "pubspec.yaml"]),
        (["--flutter-plugin", "a", "--pod-version", "1'; exit"], ["--pod-version", "1'; exit"]),
    ],
)
def test_invalid_arguments_write_no_files(tmp_path, arguments, expected_values):
    result = run_forge("podspec", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    for value in expected_values:
        assert value in result.stderr
    assert list(tmp_path.iterdir()) == []
