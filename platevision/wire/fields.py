"""The fields of each message, and the parsing that all links share.

Tags, telegram layouts and the manual's tables are all made from `fields_of`.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import cache
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import Field, TypeAdapter, ValidationError
from pydantic.fields import FieldInfo

from platevision.core.messages import MAX_ID_LENGTH, Counter, Message, Publication, Refused, Reply, Request, refuse

FieldKind = Literal["flag", "count", "number", "text", "choice", "numbers", "named_values"]

_KINDS: dict[object, FieldKind] = {
    bool: "flag",
    int: "count",
    float: "number",
    str: "text",
    list: "numbers",
    dict: "named_values",
}
_UNITS_BY_SUFFIX = {"mm": "mm", "mm2": "mm²", "s": "s", "deg": "°", "c": "°C"}

_REQUESTS: TypeAdapter[Request] = TypeAdapter(Annotated[Request, Field(discriminator="type")])
_ANSWERS: TypeAdapter[Reply | Publication] = TypeAdapter(Annotated[Reply | Publication, Field(discriminator="type")])
_COUNTERS: TypeAdapter[int] = TypeAdapter(Counter)


@dataclass(frozen=True)
class MessageField:
    """One field of a message, as the wire formats need to know it."""

    name: str
    kind: FieldKind
    choices: tuple[str, ...] = ()
    max_length: int = 0  # of a text; an array of numbers has just this many

    @property
    def unit(self) -> str:
        """The unit that the name's suffix stands for, or ""."""
        return _UNITS_BY_SUFFIX.get(self.name.rpartition("_")[2], "")


def type_name(message_class: type[Message]) -> str:
    """The value of the message's `type` field, such as "slab"."""
    return str(message_class.model_fields["type"].default)


@cache
def fields_of(message_class: type[Message]) -> tuple[MessageField, ...]:
    """A message's fields in order, without the `type` and `request_id` that every message has."""
    declared = message_class.model_fields.items()
    return tuple(_describe(name, info) for name, info in declared if name not in ("type", "request_id"))


def parse_request(values: Any) -> Request | Refused:
    """Validate the values of a request from the mill. Invalid ones give a refusal that names the first bad field."""
    try:
        return _REQUESTS.validate_python(values)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"][1:]))  # the first step is the message's type
        reason = f"{place}: {first['msg']}" if place else first["msg"]
        return refuse("malformed", reason.encode("ascii", "backslashreplace").decode(), _request_id(values))


def parse_answer(values: Any) -> Reply | Publication:
    """Validate the values of a reply or a publication, as a client does. Raises ValidationError."""
    return _ANSWERS.validate_python(values)


def unpadded(text: bytes) -> str:
    """Decode a PLC's fixed-length string: up to its first zero byte, and without spaces at the end.

    Raises ValueError if it is not UTF-8.
    """
    return text.partition(b"\0")[0].rstrip(b" ").decode()


def used_slots(slots: Iterable[tuple[bytes, float]]) -> dict[str, float]:
    """Turn a PLC's fixed array of (padded name, number) into a dict, without the slots whose name is empty.

    Raises ValueError for a name that is given twice.
    """
    named = [(name, number) for padded, number in slots if (name := unpadded(padded))]
    if len(dict(named)) < len(named):
        raise ValueError("a name is given twice")
    return dict(named)


def _request_id(values: Any) -> int:
    try:
        return _COUNTERS.validate_python(values["request_id"], strict=True)
    except (ValidationError, KeyError, TypeError):
        return 0


def _describe(name: str, info: FieldInfo) -> MessageField:
    python_type = get_origin(info.annotation) or info.annotation
    if python_type is Literal:
        choices = get_args(info.annotation)
        return MessageField(name, "choice", choices) if isinstance(choices[0], str) else MessageField(name, "count")
    lengths = [rule.max_length for rule in info.metadata if hasattr(rule, "max_length")]
    return MessageField(name, _KINDS[python_type], max_length=min(lengths, default=MAX_ID_LENGTH))
