"""One JSON object a line, in UTF-8."""

import codecs
from asyncio import StreamReader
from typing import Any

from pydantic_core import from_json

from platevision.core.messages import Message
from platevision.wire.framing import FramingError, WireError

MAX_LINE_BYTES = 65_536  # open the stream with this limit


class JsonLines:
    """The WireFormat of one JSON object a line. An empty line is a life signal."""

    life_signal = b"\n"

    def encode(self, message: Message) -> bytes:
        return message.model_dump_json().encode() + b"\n"

    async def read(self, reader: StreamReader) -> dict[str, Any] | None:
        try:
            line = await reader.readline()
        except ValueError:
            raise FramingError(f"a line is longer than {MAX_LINE_BYTES} bytes") from None
        if not line:
            raise EOFError
        line = line.removeprefix(codecs.BOM_UTF8).strip()  # .NET's StreamWriter may start with one
        if not line:
            return None
        if not line.startswith(b"{"):
            # Any web page can POST to this port. Hanging up at "POST / HTTP/1.1" keeps its body from being read.
            raise FramingError("each line must be a JSON object, starting with {")
        try:
            return dict(from_json(line))
        except ValueError as error:
            raise WireError(f"not valid JSON: {error}") from None
