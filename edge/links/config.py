"""The `links:` section of the configuration. By default nothing can be reached from another machine."""

from ipaddress import IPv4Address
from typing import Annotated, Self

from pydantic import Field, IPvAnyAddress, model_validator

from platevision.edge.config import ConfigPath, Section

LOOPBACK = IPv4Address("127.0.0.1")

Port = Annotated[int, Field(ge=0, le=65_535, strict=True)]  # 0 takes any free port


class _Listener(Section):
    host: IPvAnyAddress = LOOPBACK
    max_requests_per_s: float = Field(default=200, ge=1)


class TcpConfig(_Listener):
    """The JSON and telegram links. With no list of peers, which only loopback allows, every client is Level 2."""

    json_port: Port | None = 4850
    telegram_port: Port | None = 4851
    level2_peers: tuple[IPvAnyAddress, ...] = ()
    viewer_peers: tuple[IPvAnyAddress, ...] = ()
    life_timeout_s: float = Field(default=10, gt=0)  # a telegram client that is silent for this long is dropped

    @model_validator(mode="after")
    def _needs_peers_beyond_loopback(self) -> Self:
        peers = self.level2_peers + self.viewer_peers
        if not self.host.is_loopback and not peers:
            raise ValueError(f"{self.host} can be reached from other machines: list the allowed ones in level2_peers")
        for peer in peers:
            if peer.is_unspecified or peer.version != self.host.version:
                raise ValueError(f"no client of {self.host} has the address {peer}: list each peer's own address")
        return self


class OpcUaConfig(_Listener):
    """The OPC UA link.

    With `certificates`, only trusted clients connect, signed and encrypted. Without, all count as Level 2.
    """

    port: Port = 4840
    certificates: ConfigPath | None = None

    @model_validator(mode="after")
    def _needs_certificates_beyond_loopback(self) -> Self:
        if not self.host.is_loopback and self.certificates is None:
            raise ValueError(
                f"{self.host} can be reached from other machines: name a folder in certificates "
                "(platevision certificates make FOLDER)"
            )
        return self


class LinksConfig(Section):
    """The settings of all links. One that is set to null is switched off."""

    tcp: TcpConfig | None = TcpConfig()
    opcua: OpcUaConfig | None = OpcUaConfig()

    @model_validator(mode="after")
    def _needs_distinct_ports(self) -> Self:
        ports = [self.opcua.port] if self.opcua else []
        if self.tcp:
            ports += [port for port in (self.tcp.json_port, self.tcp.telegram_port) if port is not None]
        if not ports:
            raise ValueError("every link is switched off, so the mill could not announce a slab")
        for port in ports:
            if port and ports.count(port) > 1:
                raise ValueError(f"port {port} is given to two links")
        return self
