"""The two ways to send a request over OPC UA: one method call, or tags for a PLC that cannot call methods."""

from collections.abc import Awaitable, Callable
from typing import Any

from asyncua import Server, ua

from platevision.core import messages
from platevision.core.messages import HANDSHAKES, Message, Refused, Reply, Setup, refuse
from platevision.edge.links.guards import Incidents
from platevision.edge.links.opcua.request_tags import REQUEST_ID, RequestTags
from platevision.edge.links.opcua.tags import Tag, TagGroup, browse_name, folder_at, node_id, tag_values, tags_of
from platevision.wire.fields import type_name, unpadded, used_slots

REPLIES: dict[type[Message], type[Message]] = {
    messages.SlabRequest: Setup,
    **{each.order: each.setup for each in HANDSHAKES.values()},
    **{report: messages.Accepted for each in HANDSHAKES.values() for report in (each.acknowledge, each.applied)},
    messages.Pass: messages.Accepted,
    messages.PieceLeft: messages.Accepted,
    messages.ModelRequest: messages.ModelReply,
}
# By name, the value that stands for "not known". The defaults of other messages are real values, such as "not turned".
NOT_KNOWN = {
    name: field.default
    for name, field in messages.SlabOrder.model_fields.items()
    if name not in messages.SlabRequest.model_fields
}

RawRequestHandler = Callable[[dict[str, Any]], Awaitable[Reply]]  # from a request's unchecked values


def reply_tags(request_class: type[Message]) -> list[Tag]:
    """The tags for a request's reply and for a refusal. `type` says which of the two they hold."""
    either = [Tag("type", ua.VariantType.String), *tags_of(REPLIES[request_class]), *tags_of(Refused)]
    return list(dict.fromkeys(either))


def without_fresh(tags: list[Tag]) -> list[Tag]:
    """Leave out the tag `fresh`: a tag can be read any number of times, so none may claim to be fresh."""
    return [tag for tag in tags if tag.name != "fresh"]


class Mailbox:
    """The nodes for one kind of request: the method `Send`, the tags `In` and the tags `Reply`."""

    def __init__(
        self, server: Server, request_class: type[Message], answer: RawRequestHandler, incidents: Incidents
    ) -> None:
        self._server, self._answer, self._incidents = server, answer, incidents
        self._type = type_name(request_class)
        self._inputs, self._outputs = tags_of(request_class), reply_tags(request_class)
        self._not_known = NOT_KNOWN if issubclass(request_class, messages.SlabOrder) else {}
        self.request_tags = RequestTags(server, f"{self._type}.In", self._inputs, self._not_known, incidents)
        self._reply_group = TagGroup(server, f"{self._type}.Reply", [*without_fresh(self._outputs), REQUEST_ID])
        self._shown: Reply | None = None

    async def create(self) -> None:
        """Add the method and both groups of tags to the server."""
        await self.request_tags.create()
        await self._reply_group.create()
        await self._reply_group.show({})
        inputs, outputs = ([tag.argument() for tag in tags] for tags in (self._inputs, self._outputs))
        folder, path = await folder_at(self._server, self._type), f"{self._type}.Send"
        await folder.add_method(node_id(path), browse_name(path), self._on_call, inputs, outputs)

    async def reply_to(self, request: dict[str, Any] | Refused) -> None:
        """Answer, in the reply tags, what was taken from the request tags."""
        if isinstance(request, Refused):
            await self._show(self._incidents.refused("Level 2", request))
        else:
            await self._show(await self._ask(request))

    async def withdraw_if_outdated(self, latest: Setup) -> None:
        """Keep the reply tags from showing a set that has since expired, or been withdrawn or replaced."""
        shown = self._shown
        if not (isinstance(shown, Setup) and shown.valid):
            return
        if (shown.piece_id, shown.profiled_pass) != (latest.piece_id, latest.profiled_pass):
            return
        if latest.sequence > shown.sequence or (latest.sequence == shown.sequence and not latest.valid):
            await self._show(refuse("expired", f"set {shown.sequence} is no longer valid", shown.request_id))

    async def _show(self, reply: Reply) -> None:
        self._shown = reply
        await self._reply_group.show(tag_values(reply))

    async def _on_call(self, _parent: ua.NodeId, *arguments: ua.Variant) -> list[ua.Variant]:
        reply = await self._ask({tag.name: each.Value for tag, each in zip(self._inputs, arguments, strict=True)})
        values = tag_values(reply)
        return [tag.variant(values.get(tag.name)) for tag in self._outputs]

    async def _ask(self, values: dict[str, Any]) -> Reply:
        fields: dict[str, Any] = {"type": self._type}
        for name, value in values.items():
            try:
                if name == "values":
                    fields[name] = _named_values(values["names"], value)
                elif name != "names":
                    fields[name] = unpadded(_as_sent(value)) if isinstance(value, str) else value
            except ValueError as error:
                refusal = refuse("malformed", f"{name}: {error}", values.get(REQUEST_ID.name, 0))
                return self._incidents.refused("Level 2", refusal)
        empty = {name: value for name, value in self._not_known.items() if fields[name] == ""}  # a PLC's unset string
        return await self._answer(fields | empty)


def _named_values(names: Any, numbers: Any) -> dict[str, float]:
    """Pair the two arrays up. Only empty names may go on past the last number."""
    if not isinstance(names, list) or not isinstance(numbers, list):
        raise ValueError("names and values must be arrays")
    if not all(isinstance(name, str | None) for name in names):
        raise ValueError("names must be an array of strings")
    sent_names = [_as_sent(name) for name in names]
    if len(numbers) > len(names) or any(map(unpadded, sent_names[len(numbers) :])):
        raise ValueError(f"there are {len(numbers)} values for {len(names)} names")
    return used_slots(zip(sent_names, numbers, strict=False))


def _as_sent(text: str | None) -> bytes:
    """A string's bytes as sent. Some clients send an empty string as a null, and asyncua escapes what is not UTF-8."""
    return (text or "").encode(errors="surrogateescape")
