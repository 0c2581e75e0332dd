"""The code that every task shares: its declaration, `--dry`, and the conversion of errors to messages."""

import errno
import functools
import io
import os
import re
import shutil
import signal
import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from invoke.context import Context
from invoke.exceptions import Exit
from invoke.tasks import Task

from tflite_forge.core.errors import ForgeError

INTERRUPTED_EXIT_CODE = 130
DISK_FULL_CAUSE = "The disk is full"
DIST_HELP = "The directory that contains the builds."

TaskGroup = Literal["Check", "Build", "Ship", "Run", "Machine", "Develop"]


class ForgeTask(Task[Any]):
    group: TaskGroup
    help_texts: Mapping[str, str]
    """The help text of each parameter. Invoke empties its copy, `help`, when it creates the arguments."""
    positional: str
    """The flag that receives a positional argument, or "" if the task accepts none."""


def forge_task(
    group: TaskGroup,
    help: dict[str, str] | None = None,
    iterable: Sequence[str] = (),
    positional: str = "",
) -> Callable[[Callable[..., None]], ForgeTask]:
    """Declare a task. Every parameter needs a default value, from which Invoke infers the flag's type."""

    def decorate(body: Callable[..., None]) -> ForgeTask:
        @functools.wraps(body)
        def run_task(*args: Any, **kwargs: Any) -> None:
            configure_output_streams()
            _install_signal_handlers()
            try:
                body(*args, **kwargs)
                sys.stdout.flush()
            except ForgeError as error:
                raise _create_exit(error) from None
            except BrokenPipeError:
                sys.stdout = None  # The reader has closed the pipe, so prevent the flush at exit.
                raise Exit(code=1) from None
            except OSError as error:
                raise _create_exit(_translate_os_error(error)) from None
            except KeyboardInterrupt:
                message = "Interrupted. Run the same command to resume."
                raise Exit(message, code=INTERRUPTED_EXIT_CODE) from None

        task = ForgeTask(run_task, help=help, iterable=list(iterable), auto_shortflags=False)
        task.group = group
        task.help_texts = help or {}
        task.positional = positional
        return task

    return decorate


def configure_output_streams() -> None:
    """Escape unencodable characters, write UTF-8 to files and pipes, and exit silently on SIGPIPE."""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding=None if stream.isatty() else "utf-8", errors="backslashreplace")
    if hasattr(signal, "SIGPIPE"):
        signal.signal(signal.SIGPIPE, signal.SIG_DFL)


def _install_signal_handlers() -> None:
    """Convert terminating signals to exceptions, so that a task can stop its processes and roll back."""
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if sys.platform != "win32":
        signal.signal(signal.SIGPIPE, signal.SIG_IGN)
        if signal.getsignal(signal.SIGHUP) is not signal.SIG_IGN:  # Under nohup, SIGHUP stays ignored.
            signal.signal(signal.SIGHUP, signal.default_int_handler)


def is_dry(context: Context) -> bool:
    """Return whether Invoke's `--dry` flag is set. Invoke itself applies it only to `context.run`."""
    return bool(context.config.run.dry)


def get_trailing_arguments(context: Context) -> list[str]:
    """Return the arguments after `--`. Invoke's `context.remainder` joins them, which loses their quoting."""
    if not context.remainder:
        return []
    return sys.argv[sys.argv.index("--") + 1 :]


def _create_exit(error: ForgeError) -> Exit:
    return Exit(f"error: {error}", code=error.exit_code)


def _translate_os_error(error: OSError) -> ForgeError:
    error = _unwrap_copytree_error(error)
    path_note = f" ({error.filename})" if error.filename else ""
    if error.errno in (errno.ENOSPC, errno.EDQUOT):
        return ForgeError(
            f"{DISK_FULL_CAUSE}{path_note}.", "Free disk space, then run the same command again."
        )
    return ForgeError(
        f"{error.strerror or error}{path_note}.",
        "Check that path and its permissions, then run the same command again.",
    )


def _unwrap_copytree_error(error: OSError) -> OSError:
    """Return the first failure in an error of `shutil.copytree`, and any other `error` unchanged.

    `copytree` lists the source, the destination and the message of each failure, and discards the errno.
    """
    if not (isinstance(error, shutil.Error) and isinstance(error.args[0], list)):
        return error
    _, destination, message = error.args[0][0]
    if match := re.match(r"\[Errno (\d+)\]", message):
        error_number = int(match[1])
        return OSError(error_number, os.strerror(error_number), destination)
    return OSError(message)
