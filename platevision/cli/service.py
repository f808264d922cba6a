"""`init`, `check` and `run`: from a first configuration to the running service."""

from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.terminal import CHECK_FAILED, say
from platevision.core.errors import InputError

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The service's configuration file.")]

CONFIG_FILE, LIMITS_FILE = "platevision.yaml", "limits.yaml"


def init(folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path()) -> None:
    """Write a commented configuration and example limits, to edit for your mill.

    Example: platevision init mill
    """
    from importlib.resources import files

    from platevision.core.files import write_file

    if (folder / CONFIG_FILE).exists():
        raise InputError(f"{folder / CONFIG_FILE}: exists already; move it, or name another folder")
    for name in (LIMITS_FILE, CONFIG_FILE):
        if (folder / name).exists():
            say(f"{folder / name} exists already, and is kept.")
            continue
        write_file(folder / name, (files("platevision.edge.service") / "examples" / name).read_bytes())
        typer.echo(folder / name)
    say(f"Put in your cameras and limits, then run: platevision check {folder / CONFIG_FILE}")


def check(config: Config) -> None:
    """Test a configuration against its files, ports and cameras. Stop the service first: it holds them.

    Example: platevision check platevision.yaml
    """
    from platevision.edge.service import checks
    from platevision.edge.service.config import ServiceConfig

    failed = False
    for finding in checks.check(ServiceConfig.load(config)):
        typer.echo(f"{'ok' if finding.ok else 'FAILED':7} {finding.subject:17} {finding.detail}")
        failed |= not finding.ok
    if failed:
        raise typer.Exit(CHECK_FAILED)


def run(config: Config) -> None:
    """Run the service: measure each piece, answer the mill and keep the history. SIGTERM or Ctrl-C stops it.

    Example: platevision run platevision.yaml
    """
    import asyncio

    from platevision.edge.service.config import ServiceConfig
    from platevision.edge.service.service import serve
    from platevision.edge.service.systemd import set_up_logging

    set_up_logging()
    asyncio.run(serve(ServiceConfig.load(config)))
