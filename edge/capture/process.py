"""The start and end of a camera's process. The supervisor runs it, with the service's process id as argument."""

import ctypes
import os
import signal
import sys
import threading
import traceback
from dataclasses import replace

PR_SET_PDEATHSIG = 1
STDOUT, STDERR = 1, 2


def main() -> None:
    _die_with(int(sys.argv[1]))
    threading.excepthook = _die_of
    # Drivers print as they please, so stdout goes to the log and the pipe gets a descriptor of its own.
    pipe = os.fdopen(os.dup(STDOUT), "wb")
    os.dup2(STDERR, STDOUT)

    from platevision.core.errors import InputError
    from platevision.edge.capture.loop import CameraLoop
    from platevision.edge.capture.messages import Inbox
    from platevision.edge.capture.outbox import Outbox

    inbox = Inbox(sys.stdin.buffer)
    status = inbox.assignment.status
    outbox = Outbox(status.camera, pipe)
    try:
        CameraLoop(inbox.assignment, inbox, outbox).run()
    except InputError as error:
        outbox.send_status(replace(status, state="lost", problem=str(error)))
    outbox.wait_until_sent()


def _die_with(service_id: int) -> None:
    """Have the kernel kill this process when the service ends. That works even while a driver hangs."""
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, ctypes.c_ulong(signal.SIGKILL))
        if os.getppid() != service_id:
            os._exit(1)


def _die_of(failure: threading.ExceptHookArgs) -> None:
    if failure.exc_type is not BrokenPipeError:
        traceback.print_exception(failure.exc_value)
    os._exit(1)


if __name__ == "__main__":
    try:
        main()
    except Exception:
        traceback.print_exc()
        os._exit(1)
    os._exit(0)  # a driver's own clean-up at exit can hang
