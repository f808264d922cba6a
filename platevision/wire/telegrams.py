"""Fixed big-endian telegrams for PLCs: a 12-byte header, then the message's fields in order.

Every field is a multiple of four bytes long, so that no PLC's structure needs padding.
"""

import struct
from asyncio import StreamReader
from functools import cache
from typing import Any

import numpy as np

from platevision.core import messages
from platevision.core.messages import Message
from platevision.wire.fields import MessageField, fields_of, type_name, unpadded, used_slots
from platevision.wire.framing import FramingError, WireError

MARKER = b"PV"
VERSION = 1
HEADER = struct.Struct(">2sHHHI")  # marker, version, length with the header, telegram id, request_id
MAX_TELEGRAM_BYTES = 8192

LIFE_ID = 1
TELEGRAM_IDS: dict[type[Message], int] = {
    messages.SlabRequest: 10,
    messages.Acknowledge: 11,
    messages.Applied: 12,
    messages.Pass: 13,
    messages.PieceLeft: 14,
    messages.ModelRequest: 15,
    messages.SlabOrder: 16,
    messages.Subscribe: 17,
    messages.SizingOrder: 18,
    messages.SizingAcknowledge: 19,
    messages.SizingApplied: 20,
    messages.Health: 101,
    messages.Accepted: 102,
    messages.Refused: 103,
    messages.Setup: 110,
    messages.Measurement: 111,
    messages.Prediction: 112,
    messages.WidthDeviation: 113,
    messages.ModelReply: 115,
    messages.SetupCurve: 116,
    messages.Outline: 117,
    messages.CutPlan: 118,
    messages.SizingSetup: 119,
    messages.WidthPrediction: 120,
}
_CLASSES_BY_ID = {telegram_id: message_class for message_class, telegram_id in TELEGRAM_IDS.items()}

NAMED_SLOTS = 64
NAME_BYTES = 60
_NAMED_SLOT = struct.Struct(f">{NAME_BYTES}sf")
_WORD = struct.Struct(">I")
CLOCK_FIELD = "expires_at_s"  # sent in whole seconds: a REAL would round a date by a minute


class Telegrams:
    """The WireFormat of binary telegrams. A bare header with LIFE_ID is a life signal."""

    life_signal = HEADER.pack(MARKER, VERSION, HEADER.size, LIFE_ID, 0)

    def encode(self, message: Message) -> bytes:
        try:
            body = b"".join(_pack(field, getattr(message, field.name)) for field in fields_of(type(message)))
        except (ValueError, OverflowError, struct.error) as error:
            raise WireError(f"does not fit a telegram: {error}", message.request_id) from None
        telegram_id = TELEGRAM_IDS[type(message)]
        return HEADER.pack(MARKER, VERSION, HEADER.size + len(body), telegram_id, message.request_id) + body

    async def read(self, reader: StreamReader) -> dict[str, Any] | None:
        marker, version, length, telegram_id, request_id = HEADER.unpack(await reader.readexactly(HEADER.size))
        if marker != MARKER:
            raise FramingError("a telegram must start with the letters PV")
        if version != VERSION:
            raise FramingError(f"version {version} is not {VERSION}; numbers must be big-endian")
        if not HEADER.size <= length <= MAX_TELEGRAM_BYTES:
            raise FramingError(f"length {length} is outside {HEADER.size} to {MAX_TELEGRAM_BYTES}", request_id)
        message_class = _CLASSES_BY_ID.get(telegram_id)
        if message_class and length != (expected := telegram_bytes(message_class)):
            raise FramingError(f"telegram {telegram_id} has {expected} bytes, not {length}", request_id)
        body = await reader.readexactly(length - HEADER.size)
        if telegram_id == LIFE_ID:
            return None
        if message_class is None:
            raise WireError(f"there is no telegram {telegram_id}", request_id)
        return _unpack_body(message_class, body, request_id)


def field_bytes(field: MessageField) -> int:
    """The fixed size of a field in a telegram."""
    sizes = {"text": field.max_length, "numbers": 4 * field.max_length, "named_values": NAMED_SLOTS * _NAMED_SLOT.size}
    return sizes.get(field.kind, 4)


@cache
def telegram_bytes(message_class: type[Message]) -> int:
    """The fixed size of a message's telegram, with its header."""
    return HEADER.size + sum(map(field_bytes, fields_of(message_class)))


def _unpack_body(message_class: type[Message], body: bytes, request_id: int) -> dict[str, Any]:
    values: dict[str, Any] = {"type": type_name(message_class), "request_id": request_id}
    for field in fields_of(message_class):
        slot, body = body[: field_bytes(field)], body[field_bytes(field) :]
        try:
            values[field.name] = _unpack(field, slot)
        except ValueError as error:
            raise WireError(f"{field.name}: {error}", request_id) from None
    return values


def _pack(field: MessageField, value: Any) -> bytes:
    match field.kind:
        case "number" if field.name != CLOCK_FIELD:
            return struct.pack(">f", value)
        case "numbers":
            return struct.pack(f">{field.max_length}f", *value)
        case "text":
            whole_letters = str(value).encode()[: field.max_length].decode(errors="ignore")
            return whole_letters.encode().ljust(field.max_length, b"\0")
        case "choice":
            return _WORD.pack(field.choices.index(value))
        case "named_values":
            if len(value) > NAMED_SLOTS or any(len(name.encode()) > NAME_BYTES for name in value):
                raise ValueError(f"it takes {NAMED_SLOTS} values with names of {NAME_BYTES} bytes; use JSON or OPC UA")
            slots = b"".join(_NAMED_SLOT.pack(name.encode(), number) for name, number in value.items())
            return slots.ljust(field_bytes(field), b"\0")
        case _:
            return _WORD.pack(int(value))


def _unpack(field: MessageField, slot: bytes) -> Any:
    match field.kind:
        case "number" if field.name != CLOCK_FIELD:
            return _shortest_decimal(struct.unpack(">f", slot)[0])
        case "numbers":
            return list(map(_shortest_decimal, struct.unpack(f">{field.max_length}f", slot)))
        case "text":
            return unpadded(slot)
        case "flag" | "choice":
            options = field.choices or (False, True)
            if (position := _WORD.unpack(slot)[0]) >= len(options):
                raise ValueError(f"{position} is outside 0 to {len(options) - 1}")
            return options[position]
        case "named_values":
            return used_slots((name, _shortest_decimal(number)) for name, number in _NAMED_SLOT.iter_unpack(slot))
        case _:
            return _WORD.unpack(slot)[0]


def _shortest_decimal(real: float) -> float:
    """The shortest decimal that gives this REAL: 4.2, not 4.199999809, so that every link brings the same number."""
    return float(str(np.float32(real)))
