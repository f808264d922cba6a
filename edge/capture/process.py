"""The start and end of a child process. Its arguments are its parent's process id and the module that serves it."""

import ctypes
import os
import signal
import sys
import threading
import traceback
from importlib import import_module
from typing import NoReturn

from platevision.edge.capture.heap import return_large_blocks

PR_SET_PDEATHSIG = 1
STDOUT, STDERR = 1, 2


def main(parent_id: str, module: str) -> NoReturn:
    """Run `serve(requests, replies)` of `module` on stdin and stdout, and exit without running clean-up handlers."""
    _exit_with_parent(int(parent_id))
    return_large_blocks()
    threading.excepthook = lambda failure: _exit_with_error(failure.exc_value)
    # Drivers print as they please, so stdout goes to the log and the replies get a descriptor of their own.
    replies = os.fdopen(os.dup(STDOUT), "wb")
    os.dup2(STDERR, STDOUT)
    try:
        import_module(module).serve(sys.stdin.buffer, replies)
    except Exception as error:
        _exit_with_error(error)
    os._exit(0)  # a driver's own clean-up at exit can hang


def _exit_with_parent(parent_id: int) -> None:
    """Have the kernel kill this process when its parent ends. That works even while a driver hangs."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != parent_id:
            os._exit(1)


def _exit_with_error(error: BaseException | None) -> NoReturn:
    """Print the error on one line, and last: the parent shows that line to the user."""
    if error and not isinstance(error, BrokenPipeError):
        traceback.print_tb(error.__traceback__)
        print(f"{type(error).__name__}:", *str(error).split(), file=sys.stderr, flush=True)
    os._exit(1)


if __name__ == "__main__":
    main(*sys.argv[1:])
