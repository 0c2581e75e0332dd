import pytest

from tests.support.fixtures import ANDROID_BUILD
from tests.support.real_files import fetch_react_native_fast_tflite


@pytest.fixture(scope="session")
def android_directory(build):
    """The output directory of `build-android --gpu`."""
    return build(*ANDROID_BUILD) / "android"


@pytest.fixture(scope="session")
def google_libraries():
    """The directory of the TensorFlow Lite libraries that Google built with an NDK."""
    return fetch_react_native_fast_tflite() / "android/src/main/cpp/lib/tensorflow/jni"
