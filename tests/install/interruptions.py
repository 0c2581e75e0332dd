"""Stopping a task at any one of its file operations, by Ctrl-C or by a kill."""

import itertools
import os
import sys
import traceback
import warnings

from tflite_forge.core.errors import ForgeError

EVENTS = ("os.rename", "os.remove", "os.rmdir", "shutil.copyfile")
COMPLETED, INTERRUPTED, CRASHED = 0, 9, 1


def run_interrupted(task, project, operation_index, is_kill):
    """Run `task` in a child process, and stop it before that operation. Return whether it was stopped."""
    counter = itertools.count()

    def interrupt(event, arguments):
        if event not in EVENTS:
            return
        # shutil.rmtree names files relative to a directory's descriptor.
        paths = [os.fsdecode(path) for path in arguments[:2] if isinstance(path, str | os.PathLike)]
        is_in_project = any(path.startswith(str(project)) or "/" not in path for path in paths)
        if is_in_project and next(counter) == operation_index:
            if is_kill:
                os._exit(INTERRUPTED)
            raise KeyboardInterrupt

    with warnings.catch_warnings(action="ignore"):  # The test's file server has a thread.
        child = os.fork()
    if not child:
        status = COMPLETED
        try:
            sys.addaudithook(interrupt)
            task()
        except KeyboardInterrupt:
            status = INTERRUPTED
        except ForgeError:
            pass
        except BaseException:
            traceback.print_exc()
            status = CRASHED
        os._exit(status)
    status = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    assert status in (COMPLETED, INTERRUPTED)
    return status == INTERRUPTED
