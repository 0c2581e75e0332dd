"""Forwards to the built-in rules."""

java_runtime = native.java_runtime
