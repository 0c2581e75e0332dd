"""The selection of a chip, and the hints for a missing build or delegate."""

from types import SimpleNamespace

import pytest

from tflite_forge.core.errors import InputError
from tflite_forge.emulator import chips, devices
from tflite_forge.emulator.backends import BACKENDS
from tflite_forge.emulator.selection import select_configuration, select_default_chip, select_earliest_chip
from tflite_forge.platforms.base import Slice


def get_hint(chip_key, backend_name):
    device = devices.create_device(chips.get_chip(chip_key), "12.0")
    return device.get_missing_delegate_hint(BACKENDS[backend_name].delegate)


@pytest.mark.parametrize(
    ("slices", "expected_name"),
    [
        ([("ios-simulator", "arm64"), ("android", "aarch64"), ("ios", "arm64")], "A15"),
        ([("macos", "x86_64"), ("macos", "arm64")], "M1"),
        ([("android", "armv7")], "armeabi-v7a phone"),
        ([("windows", "x86_64")], "A15"),
    ],
)
def test_default_chip_is_a15_or_the_first_chip_with_a_slice(slices, expected_name):
    binaries = [
        SimpleNamespace(facts=SimpleNamespace(platform=platform, arch=arch)) for platform, arch in slices
    ]
    assert select_default_chip(binaries).name == expected_name


@pytest.mark.parametrize(("min_os", "expected_name"), [("12.0", "A9"), ("16.0", "A11"), ("19.0", "A13")])
def test_earliest_chip_supports_the_minimum_os_of_the_slice(min_os, expected_name):
    assert select_earliest_chip(Slice("ios", "arm64", min_os)).name == expected_name


def test_chip_that_cannot_run_the_minimum_os_is_rejected():
    with pytest.raises(InputError, match=r"iOS 16\.0.*A9.*15\.8"):
        devices.create_device(chips.get_chip("a9"), "16.0")


@pytest.mark.parametrize(
    ("chip_key", "expected_slice", "expected_command"),
    [("a15", "ios-arm64", "build-ios --metal`"), ("android", "android-aarch64", "build-android`")],
)
def test_missing_build_error_names_the_slice_and_the_task(
    tmp_path, chip_key, expected_slice, expected_command
):
    with pytest.raises(InputError) as raised:
        select_configuration(None, tmp_path, chips.get_chip(chip_key), [])
    assert str(tmp_path) in raised.value.cause
    assert expected_slice in raised.value.cause
    assert expected_command in raised.value.fix


@pytest.mark.parametrize(
    ("chip_key", "backend_name", "expected_command"),
    [("simulator", "coreml", "build-ios --coreml`"), ("mac", "metal:fp16", "build-macos --metal`")],
)
def test_missing_delegate_hint_names_the_build_command(chip_key, backend_name, expected_command):
    assert expected_command in get_hint(chip_key, backend_name)


def test_coreml_hint_on_macos_names_no_build_command():
    hint = get_hint("mac", "coreml")
    assert "Core ML" in hint
    assert "macOS" in hint
    assert "build-" not in hint
