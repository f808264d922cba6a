"""The OPC UA link: publications go to tags, and method calls and tag writes become requests."""

import asyncio
from collections import Counter
from typing import Any, get_args

from asyncua import ua
from asyncua.crypto.permission_rules import User

from platevision.core import messages
from platevision.core.contours import END_NAMES
from platevision.core.messages import (
    CutPlan,
    Health,
    Measurement,
    Outline,
    Prediction,
    Publication,
    Refused,
    Reply,
    Setup,
    SizingSetup,
    WidthDeviation,
    WidthPrediction,
)
from platevision.edge.links.config import OpcUaConfig
from platevision.edge.links.guards import Incidents, RateLimit
from platevision.edge.links.opcua.mailboxes import REPLIES, Mailbox, without_fresh
from platevision.edge.links.opcua.server import HardenedServer
from platevision.edge.links.opcua.tags import NAMESPACE, Tag, TagGroup, tag_values, tags_of
from platevision.wire.fields import parse_request

SILENCE_S = 5.0  # the service publishes its health every second; after this long the tags stop looking live

UPDATE = Tag("update", ua.VariantType.UInt32)  # counts a group's messages, and is written last
NE107 = Tag("ne107", ua.VariantType.UInt32)  # the state, numbered as OPC UA's DeviceHealthEnumeration
# A width deviation has no tags of its own. These change together with its measurement's, so no flag outlasts its end.
OFF_WIDTH = Tag("off_width", ua.VariantType.Boolean)
EXPECTED_WIDTH = Tag("expected_width_mm", ua.VariantType.Double, "mm")
MEASUREMENT_TAGS = [*tags_of(Measurement), OFF_WIDTH, EXPECTED_WIDTH, UPDATE]
PUBLISHED_TAGS = {
    "health": [*tags_of(Health), NE107, UPDATE],
    "setup": [*without_fresh(tags_of(Setup)), UPDATE],
    "sizing_setup": [*without_fresh(tags_of(SizingSetup)), UPDATE],
    "prediction": [*tags_of(Prediction), UPDATE],
    "width_prediction": [*tags_of(WidthPrediction), UPDATE],
    "cuts": [*tags_of(CutPlan), UPDATE],
    **{f"outline.{stand}": [*tags_of(Outline), UPDATE] for stand in messages.STANDS},
    **{f"measurement.{stand}.{end}": MEASUREMENT_TAGS for stand in messages.STANDS for end in END_NAMES},
}


class OpcUaLink:
    """A link that is an OPC UA server, with a tag group for each publication and a Mailbox for each request."""

    def __init__(self, config: OpcUaConfig, handler: messages.Handler) -> None:
        self.name, self.host, self.port = "opcua", str(config.host), config.port
        self.incidents = Incidents(self.name)
        self._handler = handler
        self._rate = RateLimit(config.max_requests_per_s, burst=config.max_requests_per_s)
        self._server = HardenedServer(config, self.incidents)
        self._groups = {path: TagGroup(self._server, path, tags) for path, tags in PUBLISHED_TAGS.items()}
        self._mailboxes = [Mailbox(self._server, each, self._answer, self.incidents) for each in REPLIES]
        self._updates: Counter[str] = Counter()
        self._newest_sequences: Counter[str] = Counter()
        self._deviation: WidthDeviation | None = None  # it flags the measurement that comes next
        self._publications: asyncio.Queue[Publication] = asyncio.Queue()  # emptied without waiting for any client
        self._publisher: asyncio.Task[None] | None = None

    @property
    def connection_count(self) -> int:
        return len(self._server.iserver.asyncio_transports)

    async def start(self) -> None:
        """Build the address space, listen, and start to show publications."""
        await self._server.prepare()
        await self._server.register_namespace(NAMESPACE)
        for group in self._groups.values():
            await group.create()
        for mailbox in self._mailboxes:
            await mailbox.create()
        self.port = await self._server.listen(self._on_write)
        self._publisher = asyncio.create_task(self._show_publications())

    async def stop(self) -> None:
        if self._publisher:
            self._publisher.cancel()
            self._publisher = None
        await self._server.stop()

    def publish(self, message: Publication) -> None:
        """Queue a message for its tags. It is dropped if the link is not running."""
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
        if isinstance(message, WidthDeviation):
            self._deviation = message
            return
        path: str = message.type
        values, status = tag_values(message), ua.StatusCodes.Good
        if isinstance(message, Measurement | Outline | CutPlan) and not message.valid:
            status = ua.StatusCodes.UncertainSubNormal
        if isinstance(message, Outline):
            path += f".{message.stand}"
        elif isinstance(message, Measurement):
            path += f".{message.stand}.{message.end}"
            if self._deviation:
                values |= {OFF_WIDTH.name: True, EXPECTED_WIDTH.name: self._deviation.expected_width_mm}
            self._deviation = None
        elif isinstance(message, Health):
            values[NE107.name] = get_args(messages.HealthState).index(message.state)
        elif isinstance(message, Setup):
            for mailbox in self._mailboxes:
                await mailbox.withdraw_if_outdated(message)
            if message.sequence < self._newest_sequences[path]:
                return  # an older set's expiry must not hide the newest set
            self._newest_sequences[path] = message.sequence
        self._updates[path] += 1
        await self._groups[path].show(values | {UPDATE.name: self._updates[path] % 2**32}, status)

    async def _show_silence(self) -> None:
        """Mark the tags as stale. An old measurement is still worth a look; an old setting or health is not."""
        for path, group in self._groups.items():
            blank = path in ("health", "setup", "sizing_setup")
            await group.mark(ua.StatusCodes.BadNoCommunication if blank else ua.StatusCodes.UncertainLastUsableValue)

    async def _answer(self, values: dict[str, Any]) -> Reply:
        request = parse_request(values)
        if not isinstance(request, Refused) and not self._rate.allows():
            request = messages.refuse("too_many", "too many requests a second", request.request_id)
        if isinstance(request, Refused):
            return self.incidents.refused("Level 2", request)
        # asyncua cancels this task if the client goes. A request that is being stored runs to its end.
        return await asyncio.shield(self._handler(request))

    async def _on_write(self, writes: list[ua.WriteValue], writer: User) -> list[ua.StatusCode]:
        """Handle a Write. Each tag succeeds or fails alone; requests go out last, wherever request_id stood."""
        counts, statuses = Counter(write.NodeId for write in writes), []
        for write in writes:
            if tags := next((each.request_tags for each in self._mailboxes if each.request_tags.holds(write)), None):
                statuses.append(await tags.write(write, writer, repeated=counts[write.NodeId] > 1))
            elif write.NodeId in self._server.iserver.aspace:
                statuses.append(ua.StatusCode(ua.StatusCodes.BadNotWritable))
            else:
                statuses.append(ua.StatusCode(ua.StatusCodes.BadNodeIdUnknown))
        written = {write.NodeId for write, status in zip(writes, statuses, strict=True) if status.is_good()}
        # All are taken first: while one is being answered, another client may write.
        requests = [(mailbox, mailbox.request_tags.take_request(written)) for mailbox in self._mailboxes]
        for mailbox, request in requests:
            if request is not None:
                await mailbox.reply_to(request)
        return statuses
