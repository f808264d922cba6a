"""The `dashboard:` section of the configuration. By default only this computer can open it."""

from typing import Annotated, Self

from pydantic import Field, IPvAnyAddress, model_validator

from platevision.edge.config import ConfigPath, Section
from platevision.edge.links.config import LOOPBACK, Port

HostName = Annotated[str, Field(pattern=r"^([A-Za-z0-9._-]+|\[[0-9A-Fa-f:]+\])$")]  # as in an address, less the port


class TlsConfig(Section):
    certificate: ConfigPath
    key: ConfigPath


class DashboardConfig(Section):
    host: IPvAnyAddress = LOOPBACK
    port: Port = 8850
    names: tuple[HostName, ...] = ()  # what other machines call this one
    tls: TlsConfig | None = None

    @property
    def is_shared(self) -> bool:
        """Whether other machines can reach it. A name on loopback means that a proxy passes them on."""
        return not self.host.is_loopback or bool(self.names)

    @property
    def own_name(self) -> str:
        """The host in the address that the log gives."""
        return self.names[0] if self.names else self.address_name

    @property
    def address_name(self) -> str:
        """`host` as it is written in a web address."""
        return f"[{self.host}]" if self.host.version == 6 else str(self.host)

    @model_validator(mode="after")
    def _needs_tls_when_shared(self) -> Self:
        if self.is_shared and self.tls is None:
            raise ValueError(
                f"{self.own_name} can be reached from other machines, and passwords must not travel in clear: "
                "add tls: {certificate: FILE, key: FILE}"
            )
        if self.host.is_unspecified and not self.names:
            raise ValueError(f"with host {self.host}, list in names what browsers call this machine")
        return self
