"""The OPC UA link: publications go to tags, and method calls and tag writes become requests."""

import asyncio
from collections import Counter
from itertools import product
from typing import Any, get_args

from asyncua import ua
from asyncua.common.callback import CallbackType, ServerItemCallback

from platevision.core.contours import END_NAMES
from platevision.core.messages import (
    Handler,
    Health,
    HealthState,
    Measurement,
    Prediction,
    Publication,
    Refused,
    Reply,
    Setup,
    Stand,
    refuse,
)
from platevision.core.wire.fields import parse_request
from platevision.edge.links.config import OpcUaConfig
from platevision.edge.links.guards import Incidents, RateLimit
from platevision.edge.links.opcua.mailboxes import REPLIES, Mailbox, lasting
from platevision.edge.links.opcua.server import HardenedServer
from platevision.edge.links.opcua.tags import NAMESPACE, Tag, TagGroup, tag_values, tags_of

SILENCE_S = 5.0  # the service publishes its health every second; after this long the tags stop looking live

UPDATE = Tag("update", ua.VariantType.UInt32)  # counts a group's messages, and is written last
NE107 = Tag("ne107", ua.VariantType.UInt32)  # the state, numbered as OPC UA's DeviceHealthEnumeration
PUBLISHED_TAGS = {
    "health": [*tags_of(Health), NE107, UPDATE],
    "setup": [*lasting(tags_of(Setup)), UPDATE],
    "prediction": [*tags_of(Prediction), UPDATE],
    **{f"measurement.{s}.{end}": [*tags_of(Measurement), UPDATE] for s, end in product(get_args(Stand), END_NAMES)},
}


class OpcUaLink:
    def __init__(self, config: OpcUaConfig, handler: Handler) -> None:
        self.name, self.host, self.port = "opcua", str(config.host), config.port
        self.incidents = Incidents(self.name)
        self._handler = handler
        self._rate = RateLimit(config.max_requests_per_s, burst=config.max_requests_per_s)
        self._server = HardenedServer(config, self.incidents)
        self._groups = {path: TagGroup(self._server, path, tags) for path, tags in PUBLISHED_TAGS.items()}
        self._mailboxes = [Mailbox(self._server, request_class, self._answer) for request_class in REPLIES]
        self._updates: Counter[str] = Counter()
        self._newest_sequence = 0
        self._publications: asyncio.Queue[Publication] = asyncio.Queue()  # emptied without waiting for any client
        self._publisher: asyncio.Task[None] | None = None

    @property
    def connection_count(self) -> int:
        return len(self._server.iserver.asyncio_transports)

    async def start(self) -> None:
        await self._server.prepare()
        await self._server.register_namespace(NAMESPACE)
        for group in self._groups.values():
            await group.create()
        for mailbox in self._mailboxes:
            await mailbox.create()
        self._server.subscribe_server_callback(CallbackType.PreWrite, self._before_write)
        self._server.subscribe_server_callback(CallbackType.PostWrite, self._after_write)
        self.port = await self._server.listen()
        self._publisher = asyncio.create_task(self._show_publications())

    async def stop(self) -> None:
        if self._publisher:
            self._publisher.cancel()
            self._publisher = None
        await self._server.stop()

    def publish(self, message: Publication) -> None:
        if self._publisher:
            self._publications.put_nowait(message)

    async def _show_publications(self) -> None:
        while True:
            try:
                async with asyncio.timeout(SILENCE_S):
                    message = await self._publications.get()
            except TimeoutError:
                await self._show_silence()
            else:
                await self._show(message)

    async def _show(self, message: Publication) -> None:
        path: str = message.type
        values, status = tag_values(message), ua.StatusCodes.Good
        if isinstance(message, Measurement):
            path += f".{message.stand}.{message.end}"
            status = status if message.valid else ua.StatusCodes.UncertainSubNormal
        elif isinstance(message, Health):
            values[NE107.name] = get_args(HealthState).index(message.state)
        elif isinstance(message, Setup):
            for mailbox in self._mailboxes:
                await mailbox.withdraw_if_outdated(message)
            if message.sequence < self._newest_sequence:
                return  # an older set's expiry must not hide the newest set
            self._newest_sequence = message.sequence
        self._updates[path] += 1
        await self._groups[path].show(values | {UPDATE.name: self._updates[path] % 2**32}, status)

    async def _show_silence(self) -> None:
        """An old measurement is still worth a look; an old setting or state of health is not."""
        for path, group in self._groups.items():
            blank = path in ("health", "setup")
            await group.mark(ua.StatusCodes.BadNoCommunication if blank else ua.StatusCodes.UncertainLastUsableValue)

    async def _answer(self, values: dict[str, Any]) -> Reply:
        request = parse_request(values)
        if isinstance(request, Refused):
            return self.incidents.refused("Level 2", request)
        if not self._rate.allows():
            refusal = refuse("too_many", "too many requests a second", request.request_id)
            return self.incidents.refused("Level 2", refusal)
        # asyncua cancels this task if the client goes. A request that is being stored runs to its end.
        return await asyncio.shield(self._handler(request))

    async def _before_write(self, event: ServerItemCallback, _dispatcher: object) -> None:
        """One bad value refuses the whole Write, and with it the request that was being put together."""
        for write, mailbox in product(event.request_params.NodesToWrite, self._mailboxes if event.is_external else []):
            if (tag := mailbox.inbox.tags.get(write.NodeId)) and (status := tag.objection(write)):
                mailbox.forget_written()
                self.incidents.note("malformed", "Level 2", f"{tag.name}: {ua.StatusCode(status).name}")
                raise ua.UaStatusCodeError(status)

    async def _after_write(self, event: ServerItemCallback, _dispatcher: object) -> None:
        outcomes = zip(event.request_params.NodesToWrite, event.response_params, strict=True)
        done = {write.NodeId: write.Value.Value.Value for write, status in outcomes if status.is_good()}
        for mailbox in self._mailboxes if event.is_external else []:
            if values := {tag.name: done[node] for node, tag in mailbox.inbox.tags.items() if node in done}:
                await mailbox.on_written(values, event.user)
