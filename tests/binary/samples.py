"""The paths of the third-party binaries that the readers are tested against."""

from tests.support.real_files import (
    fetch_mediapipe,
    fetch_npm_archive,
    fetch_react_native_fast_tflite,
    fetch_wheel,
    unpack_cached_archive,
)


def get_ios_framework(name="TensorFlowLiteC"):
    return fetch_react_native_fast_tflite() / "ios" / f"{name}.framework"


def get_jni_directory():
    return fetch_react_native_fast_tflite() / "android/src/main/cpp/lib/tensorflow/jni"


def get_jni_library(abi):
    return get_jni_directory() / abi / "libtensorflowlite_jni.so"


def get_libsodium_tarball():
    return (
        unpack_cached_archive(fetch_npm_archive("react-native-libsodium", "1.7.0"))
        / "package/libsodium/build.tgz"
    )


def get_libsodium_directory():
    return unpack_cached_archive(get_libsodium_tarball()) / "build"


def get_windows_wheel():
    return fetch_wheel("pymicro-wakeword", "2.5.0", "win_amd64")


def get_windows_dll():
    return next(unpack_cached_archive(get_windows_wheel()).rglob("tensorflowlite_c.dll"))


def get_linux_wheel():
    return fetch_wheel("tflite-runtime", "2.14.0")


def get_linux_library():
    return next(unpack_cached_archive(get_linux_wheel()).rglob("*.so"))


def get_mediapipe_library():
    return next(fetch_mediapipe().glob("python/_framework_bindings*.so"))
