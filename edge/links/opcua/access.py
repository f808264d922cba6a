"""Who may connect over OPC UA, and what each role may ask."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

from asyncua import ua
from asyncua.common.utils import ServiceError
from asyncua.crypto.permission_rules import USER_TYPES, SimpleRoleRuleset, User, UserRole
from asyncua.crypto.uacrypto import x509_from_der
from asyncua.server.user_managers import UserManager
from cryptography import x509

from platevision.core.errors import InputError
from platevision.edge.links.certificates import CertificateFolder, application_uri, problem_with
from platevision.edge.links.guards import Incidents, RateLimit

REJECTED_KEPT_PER_S = 1.0  # keeping one writes to the disk
REJECTED_KEPT_AT_ONCE = 5

_WRITES = {ua.ObjectIds.WriteRequest_Encoding_DefaultBinary, ua.ObjectIds.CallRequest_Encoding_DefaultBinary}
_READS = set(USER_TYPES) - _WRITES


@dataclass
class Client(User):
    """An authenticated client. It is never an asyncua admin, who could overwrite read-only tags."""

    role: UserRole = UserRole.User
    may_write: bool = True
    trusted_by: Path | None = None  # the file in the certificate folder


class Permissions(SimpleRoleRuleset):
    """The check on each request: any client may read, and only Level 2 may write or call methods."""

    def check_validity(self, user: User, action_type_id: ua.NodeId, body: Any) -> bool:
        """Whether the request is allowed. None is, once the client's certificate file has been deleted."""
        if not isinstance(user, Client) or (user.trusted_by and not user.trusted_by.exists()):
            return False
        return action_type_id.Identifier in _READS or (user.may_write and action_type_id.Identifier in _WRITES)


class Authenticator(UserManager):
    """Identifies clients by the certificate folder, read anew for each session so that trust needs no restart.

    asyncua's CertificateUserManager reads its files once, and its TrustStore fails on an empty folder.
    """

    def __init__(self, folder: CertificateFolder | None, incidents: Incidents) -> None:
        self._folder, self._incidents = folder, incidents
        self._rejected_limit = RateLimit(REJECTED_KEPT_PER_S, REJECTED_KEPT_AT_ONCE)

    def get_user(
        self, iserver: Any, username: str | None = None, password: str | None = None, certificate: Any = None
    ) -> Client:
        """Identify the client by the secure channel's certificate, whose key it has proved that it holds."""
        if self._folder is None:
            return Client(name="local client")
        if not certificate:  # asyncua opens a plain channel for anyone, meant for discovery
            raise self._refuse(ua.StatusCodes.BadSecurityModeInsufficient, "it does not sign and encrypt")
        return self._trusted_client(self._folder, x509_from_der(certificate))

    async def validate(self, certificate: x509.Certificate, description: ua.ApplicationDescription) -> None:
        """Check a certificate as early as CreateSession, where clients expect to hear what is wrong with it."""
        if self._folder is None:
            return
        client = self._trusted_client(self._folder, certificate)
        if description.ApplicationUri != client.name:
            reason = f"it calls itself {description.ApplicationUri}, but its certificate says {client.name}"
            raise self._refuse(ua.StatusCodes.BadCertificateUriInvalid, reason)

    def _trusted_client(self, folder: CertificateFolder, certificate: x509.Certificate) -> Client:
        uri, found = application_uri(certificate), folder.find(certificate)
        if found is None:
            reason = f"the certificate of {uri} is not trusted{self._keep_rejected(folder, certificate)}"
            raise self._refuse(ua.StatusCodes.BadCertificateUntrusted, reason)
        role, path = found
        if problem := problem_with(certificate):
            raise self._refuse(ua.StatusCodes.BadCertificateTimeInvalid, f"{path} {problem}")
        return Client(name=uri, may_write=role == "level2", trusted_by=path)

    def _keep_rejected(self, folder: CertificateFolder, certificate: x509.Certificate) -> str:
        try:
            return f"; kept as {folder.keep_rejected(certificate)}" if self._rejected_limit.allows() else ""
        except (OSError, InputError):
            return ""  # the service may see the folder read-only

    def _refuse(self, status: int, reason: str) -> ServiceError:
        self._incidents.note("not_allowed", "a client", reason[:500])
        return ServiceError(status)
