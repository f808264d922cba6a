"""The links that a configuration asks for."""

from typing import Protocol

from platevision.core.messages import Handler, Publication
from platevision.edge.links.config import LinksConfig
from platevision.edge.links.guards import Incidents
from platevision.edge.links.tcp import TcpLink
from platevision.wire.json_lines import JsonLines
from platevision.wire.telegrams import Telegrams


class ListeningLink(Protocol):
    """A server by which the mill reaches the service. It is made with a Handler, and used only from the event loop."""

    name: str  # json, telegram or opcua
    host: str
    port: int  # once started, the real one
    incidents: Incidents

    @property
    def connection_count(self) -> int: ...

    async def start(self) -> None:
        """Listen, or raise an InputError that says why not."""

    async def stop(self) -> None:
        """Stop listening, and drop every client."""

    def publish(self, message: Publication) -> None:
        """Pass a message on to whoever listens. Never waits and never raises."""


def make_links(config: LinksConfig, handler: Handler) -> list[ListeningLink]:
    """Make the links that are switched on, not yet started. Each passes its requests to `handler`."""
    links: list[ListeningLink] = []
    if (tcp := config.tcp) and tcp.json_port is not None:
        links.append(TcpLink("json", JsonLines(), tcp.json_port, None, tcp, handler))
    if tcp and tcp.telegram_port is not None:
        links.append(TcpLink("telegram", Telegrams(), tcp.telegram_port, tcp.life_timeout_s, tcp, handler))
    if config.opcua:
        # asyncua takes a second and tens of megabytes to import.
        from platevision.edge.links.opcua.link import OpcUaLink

        links.append(OpcUaLink(config.opcua, handler))
    return links
