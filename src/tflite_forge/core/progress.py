"""The interface through which tasks report progress."""

from collections.abc import Callable

ProgressCallback = Callable[[int], None]
"""A callback that receives the number of bytes transferred so far. The count restarts at 0 on a retry."""


def ignore_event(_: object) -> None:
    """Do nothing. This is the default callback."""


class Reporter:
    """A reporter that discards all events. The subclasses in `cli` display them."""

    def start_step(self, text: str) -> None:
        """Report the start of the step that `text` describes."""

    def report_progress(self, done: int, total: int) -> None:
        """Report that `done` of the current step's `total` units are complete."""

    def start_transfer(self, verb: str, name: str, size: int) -> ProgressCallback:
        """Report the start of a transfer of `size` bytes for the file `name`. Return a progress callback."""
        self.start_step(f"{verb} {name}")
        return lambda transferred_bytes: self.report_progress(transferred_bytes // 1000, size // 1000)

    def report_upload(self, name: str, uploaded: bool) -> None:
        """Report that the server has the file `name` with the expected hash.

        `uploaded` is false if the server already had the file.
        """

    def warn(self, text: str) -> None:
        """Report a problem that does not stop the task."""
