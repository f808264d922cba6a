"""The two ways to send a request over OPC UA: one method call, or tags for a PLC that cannot call methods."""

from collections.abc import Awaitable, Callable
from typing import Any

from asyncua import Server, ua

from platevision.core import messages
from platevision.core.messages import Message, Refused, Reply, Setup, refuse
from platevision.core.wire.fields import type_name
from platevision.edge.links.opcua.tags import Tag, TagGroup, browse_name, folder_at, node_id, tag_values, tags_of

REPLIES: dict[type[Message], type[Message]] = {
    messages.SlabRequest: Setup,
    messages.Acknowledge: messages.Accepted,
    messages.Applied: messages.Accepted,
    messages.Pass: messages.Accepted,
    messages.PieceLeft: messages.Accepted,
    messages.ModelRequest: messages.ModelReply,
}
REQUEST_ID = Tag("request_id", ua.VariantType.UInt32)

Answer = Callable[[dict[str, Any]], Awaitable[Reply]]  # from a request's unchecked values


def reply_tags(request_class: type[Message]) -> list[Tag]:
    """Room for either outcome: `type` says whether it is the reply or a refusal."""
    either = [Tag("type", ua.VariantType.String), *tags_of(REPLIES[request_class]), *tags_of(Refused)]
    return list(dict.fromkeys(either))


def lasting(tags: list[Tag]) -> list[Tag]:
    """A tag can be read any number of times, so none may claim to be fresh."""
    return [tag for tag in tags if tag.name != "fresh"]


class Mailbox:
    """For one kind of request: the method `Send`, the tags `In` and the tags `Reply`."""

    def __init__(self, server: Server, request_class: type[Message], answer: Answer) -> None:
        self._server, self._answer = server, answer
        self._type = type_name(request_class)
        self._inputs, self._outputs = tags_of(request_class), reply_tags(request_class)
        self.inbox = TagGroup(server, f"{self._type}.In", [*self._inputs, REQUEST_ID])
        self._reply_group = TagGroup(server, f"{self._type}.Reply", [*lasting(self._outputs), REQUEST_ID])
        self._shown: Reply | None = None
        self._written: dict[str, Any] = {}  # since the last request: nothing carries over from the slab before
        self._writer: object = None

    async def create(self) -> None:
        await self.inbox.create(writable=True)
        await self._reply_group.create()
        await self._reply_group.show({})
        inputs, outputs = ([tag.argument() for tag in tags] for tags in (self._inputs, self._outputs))
        folder, path = await folder_at(self._server, self._type), f"{self._type}.Send"
        await folder.add_method(node_id(path), browse_name(path), self._on_call, inputs, outputs)

    def forget_written(self) -> None:
        self._written = {}

    async def on_written(self, values: dict[str, Any], writer: object) -> None:
        """Take the tags of one Write. A request_id other than 0 sends all that this client has written."""
        if writer is not self._writer:
            self._written, self._writer = {}, writer
        self._written |= values
        if not self._written.get(REQUEST_ID.name):
            return
        written, self._written = self._written, {}
        await self._show(await self._ask(written))

    async def withdraw_if_outdated(self, latest: Setup) -> None:
        """Keep the reply tags from showing a set that has since expired, or been withdrawn or replaced."""
        shown = self._shown
        if not isinstance(shown, Setup) or shown.piece_id != latest.piece_id or not shown.valid:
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
        if "names" in values:
            names, numbers = values.pop("names"), values.get("values")
            if not _pair_up(names, numbers):
                reason = "names and values must be arrays of one length, with no name twice"
                return refuse("malformed", reason, values.get(REQUEST_ID.name, 0))
            values["values"] = dict(zip(names, values["values"], strict=True))
        return await self._answer(values | {"type": self._type})


def _pair_up(names: Any, numbers: Any) -> bool:
    if not isinstance(names, list) or not isinstance(numbers, list):
        return False
    return len({name for name in names if isinstance(name, str)}) == len(names) == len(numbers)
