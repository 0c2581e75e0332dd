"""Forwards to the built-in rules."""

py_binary = native.py_binary
py_test = native.py_test
