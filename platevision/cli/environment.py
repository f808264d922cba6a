"""Gives the commands that open cameras the service's environment variables."""

import os
import sys
from collections.abc import Callable
from functools import wraps
from pathlib import Path
from typing import ParamSpec

from platevision.cli.terminal import say
from platevision.edge.service.environment import ENVIRONMENT_FILE, service_environment

FILE_VARIABLE = "PLATEVISION_ENVIRONMENT_FILE"  # names another file or, if empty, none
DRIVER_PATHS = ("GENICAM_GENTL64_PATH", "LD_LIBRARY_PATH")

Arguments = ParamSpec("Arguments")


def in_service_environment(command: Callable[Arguments, None]) -> Callable[Arguments, None]:
    """Where the service is installed, run `command` with its variables in place of the shell's."""

    @wraps(command)
    def run(*args: Arguments.args, **kwargs: Arguments.kwargs) -> None:
        path = os.environ.get(FILE_VARIABLE, str(ENVIRONMENT_FILE) if ENVIRONMENT_FILE.exists() else "")
        started_by_systemd = "NOTIFY_SOCKET" in os.environ  # which has read the file already
        if path and not started_by_systemd:
            _restart_with(Path(path))
        command(*args, **kwargs)

    return run


def _restart_with(path: Path) -> None:
    """Run this command again with the file's variables: LD_LIBRARY_PATH is read only when a program starts."""
    variables = service_environment(path, os.environ)
    for name in DRIVER_PATHS:
        if os.environ.get(name) and name not in variables:
            say(f"This shell's {name} is not used, as the service would not have it. To use it, put it in {path}.")
    os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], variables | {FILE_VARIABLE: ""})
