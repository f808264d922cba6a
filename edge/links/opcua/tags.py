"""Messages as flat, typed OPC UA tags."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from asyncua import Node, Server, ua

from platevision.core.messages import MAX_NAMED_VALUES, Message
from platevision.wire.fields import FieldKind, fields_of

NAMESPACE = "urn:platevision"
NAMESPACE_INDEX = 2  # after OPC UA's own and the application's

_TYPES: dict[FieldKind, ua.VariantType] = {
    "flag": ua.VariantType.Boolean,
    "count": ua.VariantType.UInt32,
    "number": ua.VariantType.Double,
    "text": ua.VariantType.String,
    "choice": ua.VariantType.String,
    "numbers": ua.VariantType.Double,
    "named_values": ua.VariantType.Double,
}
_ZEROS = {ua.VariantType.Boolean: False, ua.VariantType.UInt32: 0, ua.VariantType.Double: 0.0}
_UNECE_CODES = {"mm": "MMT", "mm²": "MMK", "s": "SEC", "°": "DD", "°C": "CEL"}
_UNECE_NAMESPACE = "http://www.opcfoundation.org/UA/units/un/cefact"


@dataclass(frozen=True)
class Tag:
    """The name, type and unit of one OPC UA variable or method argument."""

    name: str
    data_type: ua.VariantType
    unit: str = ""
    max_items: int = 0  # 0 for a single value
    least_items: int = 0

    def variant(self, value: Any) -> ua.Variant:
        """The value as a Variant. None gives zero, false or empty: on a null, many PLCs keep the old value."""
        if value is None:
            value = [0.0] * self.least_items if self.max_items else _ZEROS.get(self.data_type, "")
        return ua.Variant(value, self.data_type)

    def argument(self) -> ua.Argument:
        """Describe this tag as an argument of a method."""
        return ua.Argument(
            Name=self.name,
            DataType=ua.NodeId(self.data_type.value),
            ValueRank=ua.ValueRank.OneDimension if self.max_items else ua.ValueRank.Scalar,
            ArrayDimensions=[self.max_items] if self.max_items else [],
            Description=ua.LocalizedText(self.unit),
        )

    def write_error(self, write: ua.WriteValue) -> int | None:
        """The status code that refuses a write, or None. asyncua would take NaN, nulls, and arrays for scalars."""
        variant, status = write.Value.Value, write.Value.StatusCode
        if write.IndexRange or (status and not status.is_good()):
            return ua.StatusCodes.BadWriteNotSupported
        if variant is None or variant.VariantType != self.data_type or variant.Value is None:
            return ua.StatusCodes.BadTypeMismatch
        if isinstance(variant.Value, list) != bool(self.max_items) or len(variant.Dimensions or []) > 1:
            return ua.StatusCodes.BadTypeMismatch
        items = variant.Value if self.max_items else [variant.Value]
        if len(items) > max(self.max_items, 1) or any(isinstance(x, float) and not math.isfinite(x) for x in items):
            return ua.StatusCodes.BadOutOfRange
        return None


def tags_of(message_class: type[Message]) -> list[Tag]:
    """A tag for each of a message's fields. Named values take two arrays, `names` and `values`."""
    tags = []
    for field in fields_of(message_class):
        if field.kind == "named_values":
            tags.append(Tag("names", ua.VariantType.String, max_items=MAX_NAMED_VALUES))
        fixed_items = field.max_length if field.kind == "numbers" else 0
        max_items = MAX_NAMED_VALUES if field.kind == "named_values" else fixed_items
        tags.append(Tag(field.name, _TYPES[field.kind], field.unit, max_items, fixed_items))
    return tags


def tag_values(message: Message) -> dict[str, Any]:
    """A message's values, by the names of its tags."""
    values = message.model_dump()
    if "values" in values:
        values |= {"names": list(values["values"]), "values": list(values["values"].values())}
    return values


def node_id(path: str) -> ua.NodeId:
    """The string node id of a dotted path, such as `slab.In.piece_id`, in our namespace."""
    return ua.NodeId(path, NAMESPACE_INDEX)


def browse_name(path: str) -> ua.QualifiedName:
    """The last part of a dotted path, as a name in our namespace."""
    return ua.QualifiedName(path.rpartition(".")[2], NAMESPACE_INDEX)


async def folder_at(server: Server, path: str) -> Node:
    """The object with this dotted path, made with its parents if need be."""
    if not path:
        return server.nodes.objects
    if node_id(path) not in server.iserver.aspace:
        parent = await folder_at(server, path.rpartition(".")[0])
        await parent.add_object(node_id(path), browse_name(path))
    return server.get_node(node_id(path))


class TagGroup:
    """Tags that change together, in their order. No request is served in between, so one Read sees one message."""

    def __init__(self, server: Server, path: str, tags: Sequence[Tag]) -> None:
        self._server, self._path = server, path
        self.tags = {self.node_id(tag): tag for tag in tags}

    def node_id(self, tag: Tag) -> ua.NodeId:
        return node_id(f"{self._path}.{tag.name}")

    async def create(self, writable: bool = False) -> None:
        """Add the tags to the server. Read-only ones start blank."""
        folder = await folder_at(self._server, self._path)
        for identifier, tag in self.tags.items():
            data_type = ua.NodeId(tag.data_type.value)
            node = await folder.add_variable(identifier, browse_name(tag.name), tag.variant(None), datatype=data_type)
            if tag.max_items:
                await node.write_value_rank(ua.ValueRank.OneDimension)
                await node.write_array_dimensions([tag.max_items])
            if tag.unit:
                await _add_unit(node, tag.unit)
            await node.set_writable(writable)
        if not writable:
            await self.blank(self.tags.values())

    def values(self) -> dict[str, Any]:
        """What a client would read, by name; None for a blank tag."""
        shown = {tag.name: self._server.read_attribute_value(identifier) for identifier, tag in self.tags.items()}
        return {name: each.Value.Value if each.Value else None for name, each in shown.items()}

    async def show(self, values: Mapping[str, Any], status: int = ua.StatusCodes.Good) -> None:
        """Set every tag, with one status and one timestamp. A tag with no value gets zero, false or empty."""
        now = datetime.now(UTC)
        for tag in self.tags.values():
            await self._write(tag, values.get(tag.name), status, now)

    async def put(self, tag: Tag, value: Any) -> None:
        """Set one tag, with the status Good."""
        await self._write(tag, value, ua.StatusCodes.Good, datetime.now(UTC))

    async def blank(self, tags: Iterable[Tag]) -> None:
        """Take the tags' values away, with the status BadWaitingForInitialData."""
        for tag in tags:
            await self._write(tag, None, ua.StatusCodes.BadWaitingForInitialData, datetime.now(UTC))

    async def mark(self, status: int) -> None:
        """Change the status of what is shown. A bad status blanks the values, an uncertain one keeps them."""
        for identifier in self.tags:
            shown = self._server.read_attribute_value(identifier)
            if shown.StatusCode is None or not shown.StatusCode.is_bad():
                marked = replace(shown, StatusCode=ua.StatusCode(status), ServerTimestamp=datetime.now(UTC))
                await self._server.write_attribute_value(identifier, marked)

    async def _write(self, tag: Tag, value: Any, status: int, now: datetime) -> None:
        stamped = ua.DataValue(tag.variant(value), ua.StatusCode(status), SourceTimestamp=now, ServerTimestamp=now)
        await self._server.write_attribute_value(self.node_id(tag), stamped)


async def _add_unit(node: Node, unit: str) -> None:
    unit_id = int.from_bytes(_UNECE_CODES[unit].encode(), "big")  # OPC 10000-8, 5.6.3
    information = ua.EUInformation(_UNECE_NAMESPACE, unit_id, ua.LocalizedText(unit), ua.LocalizedText(unit))
    identifier, name = node_id(f"{node.nodeid.Identifier!s}.EngineeringUnits"), ua.QualifiedName("EngineeringUnits", 0)
    await node.add_property(identifier, name, information, datatype=ua.NodeId(ua.ObjectIds.EUInformation))
