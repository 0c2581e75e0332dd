"""A no-op stub for a rule that is used only to generate documentation."""

def bzl_library(**_attributes):
    pass
