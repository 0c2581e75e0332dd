"""Errors that occur outside the emulated app. Their messages become the `cause` in a report."""


class ToolError(Exception):
    """A compiler or linker failed. The message is its standard error."""


class LaunchError(Exception):
    """The app cannot be linked, or dyld would not start it."""


class InvalidModelError(Exception):
    """A Core ML model violates a rule of the schema or of the validator."""


class UnsupportedFeatureError(Exception):
    """A Core ML model may be valid, but uses a feature that the emulator does not implement."""


def require_valid(is_valid: bool, violation: str) -> None:
    """Raise InvalidModelError with the message `violation` if `is_valid` is false."""
    if not is_valid:
        raise InvalidModelError(violation)
