"""Reads the NDK's settings from three environment variables, as upstream's android_configure does."""

_VARIABLE_SUFFIXES = ["HOME", "API_LEVEL", "VERSION"]

def _write_settings(ctx):
    ctx.file("BUILD", "")
    ctx.file("settings.bzl", "NDK = " + repr({name: ctx.os.environ.get("ANDROID_NDK_" + name) for name in _VARIABLE_SUFFIXES}))

ndk = repository_rule(_write_settings, environ = ["ANDROID_NDK_" + name for name in _VARIABLE_SUFFIXES])
