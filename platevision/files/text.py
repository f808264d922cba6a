"""Decoding text files, and sorting names that hold numbers."""

import codecs
import re
from collections.abc import Iterator
from pathlib import Path

import webencodings

MAX_BOM_BYTES = 3


def text_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Yield each line of a text file, with its ending. A byte-order mark outranks `encoding`.

    Raises UnicodeError if the file is not such text, and LookupError if there is no such encoding.
    """
    with path.open(encoding=encoding) as start:
        named = webencodings.Encoding(encoding, codecs.lookup(encoding))
        _, detected = webencodings.decode(bytes(start.buffer.read(MAX_BOM_BYTES)), named, errors="ignore")
    with path.open(newline="", encoding=detected.codec_info.name) as file:
        for index, line in enumerate(file):
            if index == 0 and "\0" in line:
                raise UnicodeError  # UTF-16 read as if it were one byte a letter
            yield line.removeprefix("\ufeff")  # on any line, since files that were joined keep their marks


def natural_sort_key(text: str) -> str:
    """A key that sorts runs of digits by their value, so that A10 follows A9."""
    return re.sub(r"\d+", lambda digits: digits[0].zfill(20), text)
