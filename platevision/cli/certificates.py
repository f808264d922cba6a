"""`platevision certificates`: make the OPC UA server's certificate, and say which clients to trust."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from platevision.cli.options import command_group
from platevision.cli.terminal import print_table, say
from platevision.core.errors import InputError

app = command_group(
    "Make and trust OPC UA certificates.", "platevision certificates make certificates --host 10.20.0.5"
)

Folder = Annotated[Path, typer.Argument(help="The folder that the config names under opcua.certificates.")]
Years = Annotated[int, typer.Option(min=1, max=50, help="How long the certificate lasts. Nothing renews it for you.")]
ClientCertificate = Annotated[Path, typer.Argument(help="The client's certificate, DER or PEM.")]


@app.command()
def make(
    folder: Folder,
    host: Annotated[
        list[str] | None, typer.Option(help="An address or name that clients reach this machine by. May be repeated.")
    ] = None,
    years: Years = 10,
    replace: Annotated[bool, typer.Option("--replace", help="Make a new one; each client must trust it anew.")] = False,
) -> None:
    """Make the server's certificate and key.

    Example: platevision certificates make certificates --host 10.20.0.5
    """
    from platevision.edge.links.certificates import CertificateFolder

    path = CertificateFolder(folder).server_certificate
    if path.exists() and not replace:
        raise InputError(f"{path}: exists, and clients may trust it; add --replace to make a new one")
    _make(path, "platevision", host or [], years)
    say("Give server.der to each client to trust. The key never leaves this machine.")


@app.command()
def client(path: Annotated[Path, typer.Argument(help="The .der file to write.")], years: Years = 10) -> None:
    """Make a certificate and key for a client that cannot make its own.

    Example: platevision certificates client level2.der
    """
    if path.suffix != ".der" or len(path.stem.encode()) > 64:
        raise InputError(f"{path}: give a name of at most 64 letters that ends in .der")
    if path.exists():
        raise InputError(f"{path}: exists; choose another name")
    _make(path, path.stem, [], years)
    say(f"Trust it with: platevision certificates trust FOLDER {path} --role level2")


@app.command()
def trust(
    folder: Folder,
    certificate: ClientCertificate,
    role: Annotated[Literal["level2", "viewer"], typer.Option(help="level2 may write; a viewer may only read.")],
) -> None:
    """Let a client connect. A running service needs no restart.

    Example: platevision certificates trust certificates level2.der --role level2
    """
    from platevision.edge.links.certificates import CertificateFolder, read_usable_certificate

    store = CertificateFolder(folder)
    store.load_server()  # a mistyped folder must not look like success
    typer.echo(f"Trusted as {role}: {store.trust(read_usable_certificate(certificate), role)}")


@app.command()
def distrust(folder: Folder, certificate: ClientCertificate) -> None:
    """Shut a client out, even one that is connected.

    Example: platevision certificates distrust certificates level2.der
    """
    from platevision.edge.links.certificates import CertificateFolder, read_certificate

    store, unwanted = CertificateFolder(folder), read_certificate(certificate)
    if not store.find(unwanted):
        raise InputError(f"{certificate}: is not among the trusted certificates in {folder}")
    store.distrust(unwanted)
    typer.echo(f"No longer trusted: {certificate}")


@app.command("list")
def show(folder: Folder) -> None:
    """List the server's certificate, the trusted clients, and the clients that were turned away.

    Example: platevision certificates list certificates
    """
    from platevision.edge.links import certificates

    store = certificates.CertificateFolder(folder)
    clients = [*store.clients("level2"), *store.clients("viewer"), *store.clients("rejected")]
    rows = []
    for role, path in [("server", store.server_certificate), *((path.parent.name, path) for path in clients)]:
        certificate = certificates.read_certificate(path)
        validity = certificates.problem_with(certificate) or f"until {certificate.not_valid_after_utc:%Y-%m-%d}"
        # A stranger wrote the URI of a rejected certificate: repr() keeps escape codes out of the terminal.
        uri = repr(certificates.application_uri(certificate))[1:-1]
        rows.append([role, uri, validity, certificates.thumbprint(certificate)])
    print_table(["Role", "Application URI", "Valid", "Thumbprint"], rows)


def _make(path: Path, name: str, hosts: list[str], years: int) -> None:
    import socket
    from datetime import timedelta

    from platevision.edge.links.certificates import application_uri, key_beside, make_certificate, thumbprint

    all_hosts = list(dict.fromkeys([socket.gethostname(), "localhost", "127.0.0.1", *hosts]))
    certificate = make_certificate(path, name, all_hosts, timedelta(days=365.25 * years))
    typer.echo(f"Certificate      {path}\nKey              {key_beside(path)}")
    typer.echo(f"Application URI  {application_uri(certificate)}\nThumbprint       {thumbprint(certificate)}")
