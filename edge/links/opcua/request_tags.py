"""The tags in which a client puts a request together.

A request is what its tags show. A tag keeps its value from one request to the next, since gateways write only what
changed. Wherever the client may believe in another value than the tag holds, the tag is blank until it is written.
A blank tag holds a request up, unless it is optional and nothing suggests that the client has a value for it.
"""

import textwrap
import time
from collections.abc import Mapping
from typing import Any

from asyncua import Server, ua
from asyncua.crypto.permission_rules import User

from platevision.core.messages import MAX_REASON_LENGTH, Refused, refuse
from platevision.edge.links.guards import Incidents
from platevision.edge.links.opcua.tags import Tag, TagGroup

REQUEST_ID = Tag("request_id", ua.VariantType.UInt32)  # never blank: a PLC may read it to go on counting
REPEAT_WITHIN_S = 15.0  # later, the same request again is a gateway that writes its whole block in each cycle


class RequestTags:
    """The writable `In` tags of one kind of request. Writing `request_id` sends what they hold.

    `not_known` names the optional tags, each with the value that says so.
    """

    def __init__(
        self, server: Server, path: str, fields: list[Tag], not_known: Mapping[str, Any], incidents: Incidents
    ) -> None:
        self._path, self._incidents = path, incidents
        self._group = TagGroup(server, path, [*fields, REQUEST_ID])
        self._fields, self._not_known = fields, not_known
        self._unused = set(not_known)  # the optional tags for which no client has, or has tried to write, a value
        self._writer_skips_tags = False  # it counts on values that it has not written over this connection
        self._writer: User | None = None  # whose values the tags hold; a new object each time a client connects
        self._last_request: dict[str, Any] = {}
        self._last_writer, self._last_sent_s = self._writer, 0.0

    async def create(self) -> None:
        """Add the tags to the server, all blank but `request_id`."""
        await self._group.create(writable=True)
        await self._group.blank(self._fields)

    def holds(self, write: ua.WriteValue) -> bool:
        """Whether the write is to the value of one of these tags."""
        return write.NodeId in self._group.tags and write.AttributeId == ua.AttributeIds.Value

    async def write(self, write: ua.WriteValue, writer: User, repeated: bool) -> ua.StatusCode:
        """Write one tag. `repeated` says that the same Write names it again, and OPC UA gives the two no order."""
        if writer is not self._writer:
            # These are another client's values, or a Write may have been lost with this client's last connection.
            self._writer, self._writer_skips_tags = writer, False
            await self._group.blank(self._fields)
        tag = self._group.tags[write.NodeId]
        write_error = ua.StatusCodes.BadWriteNotSupported if repeated else tag.write_error(write)
        self._unused.discard(tag.name)
        if write_error is None:
            await self._group.put(tag, value := write.Value.Value.Value)
            if tag.name in self._not_known and value in (self._not_known[tag.name], ""):
                self._unused.add(tag.name)
            return ua.StatusCode()
        if tag != REQUEST_ID:
            await self._group.blank([tag])
        status = ua.StatusCode(write_error)
        self._incidents.note("malformed", "Level 2", f"{self._path}.{tag.name}: {status.name}")
        return status

    def take_request(self, written: set[ua.NodeId]) -> dict[str, Any] | Refused | None:
        """The request that a Write to the nodes `written` has sent: its values, a refusal, or None for no request."""
        if self._group.node_id(REQUEST_ID) not in written:
            return None
        shown = self._group.values()
        if not (request_id := shown[REQUEST_ID.name]):
            self._last_request = {}  # after a 0, any id is new
            return None
        blank = [name for name, value in shown.items() if value is None]
        required = [name for name in blank if name not in self._not_known]
        self._writer_skips_tags |= bool(required)
        if owed := required or [name for name in blank if self._writer_skips_tags or name not in self._unused]:
            reason = f"these tags are blank and must be written: {', '.join(owed)}"
            return refuse("malformed", textwrap.shorten(reason, MAX_REASON_LENGTH, placeholder=" and more"), request_id)
        shown |= {name: self._not_known[name] for name in blank}
        if shown == self._last_request:
            return shown if time.monotonic() - self._last_sent_s < REPEAT_WITHIN_S else None
        if request_id == self._last_request.get(REQUEST_ID.name) and self._writer is self._last_writer:
            # A gateway that writes its whole block in each cycle may be halfway to the next piece.
            return refuse("malformed", f"request_id: {request_id} was sent with other values", request_id)
        self._last_request, self._last_writer, self._last_sent_s = shown, self._writer, time.monotonic()
        return shown
