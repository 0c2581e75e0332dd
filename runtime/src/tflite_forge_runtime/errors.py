"""The exceptions. Each has a `cause`, which quotes TensorFlow Lite's message if any, and a `fix`."""

from __future__ import annotations


class TFLiteError(RuntimeError):
    def __init__(self, cause: str, fix: str) -> None:
        super().__init__(cause, fix)
        self.cause = cause
        self.fix = fix

    def __str__(self) -> str:
        return f"{self.cause}\n{self.fix}"


class LibraryError(TFLiteError):
    """A native library cannot be loaded, or does not export a required function."""


class ModelError(TFLiteError, ValueError):
    """The model is unreadable, fails verification, or uses an operator that is missing from the library."""


class TensorError(TFLiteError, ValueError):
    """An input has the wrong name, shape or type."""


class ResizeError(TFLiteError, ValueError):
    """The model does not support the requested shape. The model keeps its previous shapes."""


class DelegateError(TFLiteError):
    """A delegate cannot be created, or cannot be applied to the model."""


class BackendUnavailableError(DelegateError):
    """The delegate's library loaded, but none of the requested backends is available in it."""


class InvokeError(TFLiteError):
    """The model failed during inference."""
