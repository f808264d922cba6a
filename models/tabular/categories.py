"""Categories, such as a steel grade, as the indicator columns that a model takes (one-hot encoding)."""

import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from platevision.core.arrays import Array
from platevision.tables.cell_numbers import MISSING

_GAPS = MISSING - {"none", "-", "--"}  # these may well mean "no treatment"
_NUMBER = re.compile(r"[+-]?\d{1,15}([.,]\d+)?")


def category_key(value: str | float) -> str:
    """A category without its letter case, letter width and padding; "" for a gap.

    A grade that is a number may come as 304, "304" or "304,0", by the program that wrote it.
    """
    text = " ".join(unicodedata.normalize("NFKC", str(value)).replace("\0", " ").casefold().split())
    if _NUMBER.fullmatch(text):
        return f"{float(text.replace(',', '.')) + 0.0:.15g}"
    return "" if text in _GAPS else text


def are_given(values: Iterable[str | float]) -> list[bool]:
    """Flag the values that are no gaps."""
    return [bool(category_key(value)) for value in values]


def indicators(values: Iterable[str | float], categories: Sequence[str]) -> Array:
    """Encode values as (rows, categories) of 0 and 1. A row is NaN for a gap, and for a value that is no category."""
    positions = {category_key(category): position for position, category in enumerate(categories)}
    encodings = np.vstack([np.eye(len(categories)), np.full(len(categories), np.nan)])
    return np.asarray(encodings[[positions.get(category_key(value), -1) for value in values]])


@dataclass(frozen=True)
class InputLayout:
    """How a model's inputs become its columns: one for each number, and then one for each category of the others."""

    numbers: list[str]
    categories: Mapping[str, list[str]]  # by input

    @property
    def inputs(self) -> list[str]:
        """The inputs' names, as in the table."""
        return [*self.numbers, *self.categories]

    @property
    def columns(self) -> list[str]:
        """The columns' names, such as `grade=Q235`."""
        return [*self.numbers, *(f"{name}={each}" for name, known in self.categories.items() for each in known)]

    @cached_property
    def spans(self) -> list[slice]:
        """Each input's columns."""
        ends = np.cumsum([0, *[1] * len(self.numbers), *map(len, self.categories.values())]).tolist()
        return list(map(slice, ends[:-1], ends[1:]))

    def encode(self, numbers: Array, texts: Mapping[str, Sequence[str | float]]) -> Array:
        """Join `numbers`, (rows, numbers), and each other input's values into (rows, columns)."""
        return np.hstack([numbers, *(indicators(texts[name], known) for name, known in self.categories.items())])

    def by_input(self, flags: Array) -> Array:
        """Reduce flags of shape (rows, columns) to (rows, inputs): an input is flagged if any of its columns is."""
        return np.asarray(np.logical_or.reduceat(flags, [span.start for span in self.spans], axis=1))
