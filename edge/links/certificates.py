"""The folder of OPC UA certificates: the server's own, and those of the clients that it trusts.

Trust is by the very certificate, not by its issuer, so a plant-wide authority cannot let a stranger in.
"""

import ipaddress
import socket
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Literal
from urllib.parse import quote

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from platevision.core.errors import InputError, errors_at, refused_as
from platevision.files.atomic import atomic_path, write_file

Role = Literal["level2", "viewer"]  # only Level 2 may write
ROLES: tuple[Role, Role] = ("level2", "viewer")

KEY_BITS = range(2048, 4097)  # what the policy Basic256Sha256 allows
BACKDATED_BY = timedelta(days=1)  # a PLC's clock is often set to local time
MAX_FILE_BYTES = 64_000
MAX_REJECTED = 20


@dataclass(frozen=True)
class CertificateFolder:
    """The OPC UA trust store: server.der and its key, and clients' certificates in level2, viewer and rejected."""

    path: Path

    @property
    def server_certificate(self) -> Path:
        return self.path / "server.der"

    @property
    def server_key(self) -> Path:
        return key_beside(self.server_certificate)

    def clients(self, role: Role | Literal["rejected"]) -> list[Path]:
        """The certificate files in one of the three subfolders."""
        return sorted((self.path / role).glob("*.der"))

    def find(self, certificate: x509.Certificate) -> tuple[Role, Path] | None:
        """The role that a client is trusted with, and the file that says so."""
        for role in ROLES:
            for path in self.clients(role):
                if path.read_bytes() == _der(certificate):
                    return role, path
        return None

    def trust(self, certificate: x509.Certificate, role: Role) -> Path:
        """Trust a client in this role and no other. Returns the file that was written."""
        self.distrust(certificate)
        (self.path / "rejected" / _file_name(certificate)).unlink(missing_ok=True)
        target = self.path / role / _file_name(certificate)
        write_file(target, _der(certificate))
        return target

    def distrust(self, certificate: x509.Certificate) -> None:
        """Delete every trusted copy of a certificate, in either role."""
        while found := self.find(certificate):
            found[1].unlink()

    def keep_rejected(self, certificate: x509.Certificate) -> Path:
        """Keep an unknown client's certificate for an engineer to look at. The oldest makes room."""
        target = self.path / "rejected" / _file_name(certificate)
        if not target.exists():
            newest_first = sorted(self.clients("rejected"), key=lambda path: -path.stat().st_mtime)
            for path in newest_first[MAX_REJECTED - 1 :]:
                path.unlink()
            write_file(target, _der(certificate))
        return target

    def load_server(self) -> tuple[x509.Certificate, rsa.RSAPrivateKey]:
        """Load the server's certificate and key. Raises InputError if they are not fit to serve with."""
        if not self.server_certificate.exists():
            raise InputError(f"{self.path}: holds no server.der; make one with: platevision certificates make")
        certificate = read_usable_certificate(self.server_certificate)
        with errors_at(self.server_key, OSError):
            if self.server_key.stat().st_mode & 0o007:
                raise InputError(f"{self.server_key}: every user may read this key; run: chmod 600 {self.server_key}")
            pem = self.server_key.read_bytes()
        with refused_as(f"{self.server_key}: is not a PEM private key without a password", ValueError, TypeError):
            key = serialization.load_pem_private_key(pem, password=None)
        if not isinstance(key, rsa.RSAPrivateKey) or key.public_key() != certificate.public_key():
            raise InputError(f"{self.server_key}: is not the key of {self.server_certificate}")
        return certificate, key


def key_beside(certificate_path: Path) -> Path:
    """The path of a certificate's private key: server.key.pem for server.der."""
    return certificate_path.with_suffix(".key.pem")


def make_certificate(path: Path, name: str, hosts: Sequence[str], valid_for: timedelta) -> x509.Certificate:
    """Write a self-signed application certificate (OPC 10000-6, 6.2.2), and beside it a key for its owner alone."""
    key = rsa.generate_private_key(public_exponent=65537, key_size=KEY_BITS[0])
    names = {NameOID.COMMON_NAME: name, NameOID.ORGANIZATION_NAME: "platevision"}
    subject = x509.Name([x509.NameAttribute(kind, text) for kind, text in names.items()])
    uri = x509.UniformResourceIdentifier(f"urn:{quote(socket.gethostname())}:{quote(name)}")
    usage = x509.KeyUsage(
        digital_signature=True,
        content_commitment=True,
        key_encipherment=True,
        data_encipherment=True,
        key_cert_sign=True,
        key_agreement=False,
        crl_sign=False,
        encipher_only=False,
        decipher_only=False,
    )
    now = datetime.now(UTC)
    certificate = (
        x509.CertificateBuilder(
            subject, subject, key.public_key(), x509.random_serial_number(), now - BACKDATED_BY, now + valid_for
        )
        .add_extension(x509.SubjectAlternativeName([uri, *map(_host_name, hosts)]), critical=False)
        .add_extension(x509.BasicConstraints(ca=False, path_length=None), critical=True)
        .add_extension(usage, critical=True)
        .add_extension(x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH, ExtendedKeyUsageOID.CLIENT_AUTH]), False)
        .add_extension(x509.SubjectKeyIdentifier.from_public_key(key.public_key()), critical=False)
        .add_extension(x509.AuthorityKeyIdentifier.from_issuer_public_key(key.public_key()), critical=False)
        .sign(key, hashes.SHA256())
    )
    with atomic_path(key_beside(path)) as draft:
        draft.touch(mode=0o600)
        pem, pkcs8 = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
        draft.write_bytes(key.private_bytes(pem, pkcs8, serialization.NoEncryption()))
    write_file(path, _der(certificate))
    return certificate


def read_certificate(path: Path) -> x509.Certificate:
    """Read a certificate from a DER or PEM file."""
    with path.open("rb") as file:
        content = file.read(MAX_FILE_BYTES)
    load = x509.load_pem_x509_certificate if b"-----BEGIN" in content else x509.load_der_x509_certificate
    damage = ValueError, x509.InvalidVersion, x509.DuplicateExtension, x509.UnsupportedGeneralNameType
    with refused_as(f"{path}: is not a certificate in DER or PEM form, or is damaged", *damage):
        certificate = load(content)
        _ = certificate.extensions  # they are parsed only when they are first asked for
    return certificate


def read_usable_certificate(path: Path) -> x509.Certificate:
    """Read a certificate, and raise InputError if `problem_with` finds a problem."""
    certificate = read_certificate(path)
    if problem := problem_with(certificate):
        raise InputError(f"{path}: {problem}")
    return certificate


def problem_with(certificate: x509.Certificate) -> str | None:
    """Why a certificate cannot be used today, if it cannot."""
    now = datetime.now(UTC)
    if now > certificate.not_valid_after_utc:
        return f"expired on {certificate.not_valid_after_utc:%Y-%m-%d}"
    if now < certificate.not_valid_before_utc:
        return f"is not valid until {certificate.not_valid_before_utc:%Y-%m-%d %H:%M} UTC; check the clocks"
    try:
        key = certificate.public_key()
    except (UnsupportedAlgorithm, ValueError):
        key = None
    if not isinstance(key, rsa.RSAPublicKey) or key.key_size not in KEY_BITS:
        return f"needs an RSA key of {KEY_BITS[0]} to {KEY_BITS[-1]} bits"
    if not application_uri(certificate):
        return "names no application URI, so it is not an OPC UA application certificate"
    return None


def application_uri(certificate: x509.Certificate) -> str:
    """The first URI among the certificate's subject alternative names, or ""."""
    try:
        names = certificate.extensions.get_extension_for_class(x509.SubjectAlternativeName).value
    except x509.ExtensionNotFound:
        return ""
    return next(iter(names.get_values_for_type(x509.UniformResourceIdentifier)), "")


def thumbprint(certificate: x509.Certificate) -> str:
    """The SHA-1 fingerprint in hex, as OPC UA tools show it for people to compare. Trust never rests on it."""
    return certificate.fingerprint(hashes.SHA1()).hex()


def _der(certificate: x509.Certificate) -> bytes:
    return certificate.public_bytes(serialization.Encoding.DER)


def _file_name(certificate: x509.Certificate) -> str:
    return f"{thumbprint(certificate)}.der"


def _host_name(host: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(host))
    except ValueError:
        if not host.isascii() or not host.replace("-", "").replace(".", "").replace("_", "").isalnum():
            raise InputError(f"{host!r} is neither an IP address nor a host name") from None
        return x509.DNSName(host)
