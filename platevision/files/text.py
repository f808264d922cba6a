"""From a file's bytes to its text."""

import codecs
from collections.abc import Iterator
from pathlib import Path

import webencodings

LONGEST_MARK_BYTES = 3


def text_lines(path: Path, encoding: str = "utf-8") -> Iterator[str]:
    """Each line with its ending. A byte-order mark outranks `encoding`.

    Raises UnicodeError if the file is not such text, and LookupError if there is no such encoding.
    """
    with path.open(encoding=encoding) as start:
        named = webencodings.Encoding(encoding, codecs.lookup(encoding))
        _, settled = webencodings.decode(bytes(start.buffer.read(LONGEST_MARK_BYTES)), named, errors="ignore")
    with path.open(newline="", encoding=settled.codec_info.name) as file:
        for index, line in enumerate(file):
            if index == 0 and "\0" in line:
                raise UnicodeError  # UTF-16 read as if it were one byte a letter
            yield line.removeprefix("\ufeff")  # on any line, since files that were joined keep their marks
