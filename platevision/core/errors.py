"""The one error that users are meant to see."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path


class InputError(ValueError):
    """Something the user gave cannot be used. The message names the file, the place and the cause."""


@contextmanager
def errors_at(place: object, *kinds: type[Exception]) -> Iterator[None]:
    """Raise an error of these kinds again as the InputError "place: cause", where the cause is its own text."""
    try:
        yield
    except kinds as error:
        raise InputError(f"{place}: {getattr(error, 'strerror', None) or error}") from error


@contextmanager
def refused_as(message: str, *kinds: type[Exception]) -> Iterator[None]:
    """Raise an InputError with this message in place of an error of these kinds, whose own text helps no user."""
    try:
        yield
    except kinds as error:
        raise InputError(message) from error


def newer_format(path: Path, version: object, newest: int) -> InputError:
    """The error for a stored file whose format version this platevision does not know."""
    return InputError(f"{path}: has format version {version}, but this platevision reads {newest}; upgrade")
