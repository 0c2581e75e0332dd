"""Forwards to the built-in rules."""

cc_binary = native.cc_binary
cc_library = native.cc_library
