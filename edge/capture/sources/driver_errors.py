"""Turns a driver's errors into messages that keep its own text.

An error whose text is not UTF-8, as with Hikrobot's drivers, comes through the genicam binding in one of two ways. Most
Pythons raise UnicodeDecodeError in its place, which still holds the text, and in it the GenTL error code. Debian 12's
Python 3.11.2 keeps the error's type, and loses its text.
"""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from genicam import genapi, gentl

from platevision.core.errors import InputError

DRIVER_ERRORS = (gentl.GenericException, genapi.GenericException, UnicodeDecodeError)
TIMEOUT_MARK = "(ID: -1011)"  # GC_ERR_TIMEOUT


@contextmanager
def reraised_as(action: str) -> Iterator[None]:
    """Re-raise a driver's error as an InputError that starts with `action`."""
    try:
        yield
    except DRIVER_ERRORS as error:
        raise InputError(f"{action}: {error_text(error)}") from error


def error_text(error: Exception) -> str:
    """The driver's own message in an error, on one line."""
    text = error.object.decode(errors="backslashreplace") if isinstance(error, UnicodeDecodeError) else str(error)
    if isinstance(error, genapi.GenericException):
        text = re.split(r" : \w+ thrown", text)[0]  # the rest is a place in GenApi's source
    return printable(text.removeprefix("GenTL exception: ")) or type(error).__name__


def is_timeout(error: Exception) -> bool:
    """Whether the error is GenTL's GC_ERR_TIMEOUT. Either its type or its text may be lost."""
    return isinstance(error, gentl.TimeoutException) or error_text(error).endswith(TIMEOUT_MARK)


def printable(text: str) -> str:
    """The text on one line, with any bytes that were not UTF-8 spelt out."""
    return " ".join(text.encode(errors="backslashreplace").decode().split())


def info_of(module: object, name: str, otherwise: Any = 0) -> Any:
    """Read a GenTL property of a device, an interface, a stream or a buffer, or return `otherwise` if that fails.

    Drivers leave out many properties, each with an error of its own choice.
    """
    try:
        info = getattr(module, name)
        return info() if callable(info) else info
    except DRIVER_ERRORS:
        return otherwise
