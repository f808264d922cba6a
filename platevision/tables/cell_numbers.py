"""Numbers as they are written in the cells of a table."""

import re
import unicodedata
from collections.abc import Iterable

MISSING = frozenset({"", "-", "--", "?", "na", "n/a", "#n/a", "nan", "null", "none"})
AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")  # 2.065: a fraction, or two thousand and sixty-five

_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
_SPACED_THOUSANDS = re.compile(r"(?<=\d)[ '\u2019\u00a0\u202f](?=\d{3}(?!\d))")
_GROUPED = {
    ".": re.compile(r"[+-]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?"),
    ",": re.compile(r"[+-]?[1-9]\d{0,2}(\.\d{3})+(,\d*)?"),
}
_SUPERSCRIPT = re.compile(r"[\u00b2\u00b3\u00b9\u2070-\u2079]")


def normalised(cell: str) -> str:
    """The cell's text with ordinary digits and minus signs, and no spaces or apostrophes between thousands."""
    if _SUPERSCRIPT.search(cell):
        return cell  # normalising would turn a power or a footnote mark into one more digit
    return _SPACED_THOUSANDS.sub("", unicodedata.normalize("NFKC", cell).strip().replace("\u2212", "-"))


def parse_number(text: str, decimal_mark: str) -> float | None:
    """The value of normalised text, or None if it is no number with this decimal mark."""
    thousands_mark = "," if decimal_mark == "." else "."
    if _GROUPED[decimal_mark].fullmatch(text):
        text = text.replace(thousands_mark, "")
    if thousands_mark in text:
        return None
    text = text.replace(decimal_mark, ".")
    return float(text) if _PLAIN.fullmatch(text) else None


def possible_marks(cell: str) -> set[str]:
    """The decimal marks with which the cell is a number."""
    text = normalised(cell)
    return {mark for mark in ".," if parse_number(text, mark) is not None}


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either decimal mark."""
    return bool(possible_marks(cell))


def count_filled(cells: Iterable[str]) -> int:
    """How many cells hold more than white space."""
    return sum(bool(cell.strip()) for cell in cells)
