"""`init`, `check` and `run`: from a first configuration to the running service."""

import json
import logging
import re
from contextlib import suppress
from importlib.resources import files
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from platevision.cli.options import CONFIG_FILE, LIMITS_FILE, Config, load_config
from platevision.cli.terminal import CHECK_FAILED, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.edge.service.config import ServiceConfig

MILL_LIMITS_FILE = "mill-limits.yaml"  # where the simulator's limits have taken the usual name


def init(
    folder: Annotated[Path, typer.Argument(help="Where to write it.")] = Path(),
    data_folder: Annotated[Path | None, typer.Option(help="For the history. By default, data in that folder.")] = None,
) -> None:
    """Write a commented configuration and example limits, to edit for your mill.

    Example: platevision init mill
    """
    from platevision.files.atomic import write_file
    from platevision.simulator.rolling import holds_simulated_limits

    config, limits = folder / CONFIG_FILE, folder / LIMITS_FILE
    if config.exists():
        raise InputError(f"{config}: exists already; move it, or name another folder")
    if holds_simulated_limits(limits):
        say(f"{limits} holds the simulator's limits, so your mill's go in {folder / MILL_LIMITS_FILE}.")
        limits = folder / MILL_LIMITS_FILE
    if limits.exists():
        say(f"{limits} exists already, and is kept.")
    else:
        write_file(limits, _template(LIMITS_FILE))
        typer.echo(limits)
    text = _with_value(_template(CONFIG_FILE), "limits", limits.name)
    if data_folder:
        text = _with_value(text, "data_folder", str(data_folder.absolute()))
    write_file(config, text)
    typer.echo(config)
    say(f"Put in your cameras and limits, then run: platevision check {config}")


def check(
    config: Config,
    files_only: Annotated[
        bool, typer.Option("--files-only", help="Leave the ports and cameras alone, so that the service may run.")
    ] = False,
) -> None:
    """Test a configuration against its files, ports and cameras, and say what the next step is.

    Stop the service first, as it holds the ports and cameras, or give --files-only.

    Example: platevision check platevision.yaml
    """
    from platevision.edge.service import checks
    from platevision.edge.service.readiness.outlook import outlook

    mill, findings = _load(config), []
    for finding in checks.check(mill, files_only):
        typer.echo(f"{'ok' if finding.ok else 'FAILED':7} {finding.subject:17} {finding.detail}")
        findings.append(finding)
    typer.echo("\n".join(["", *outlook(mill, findings, _holds_example_limits(mill.limits))]))
    if not all(finding.ok for finding in findings):
        raise typer.Exit(CHECK_FAILED)


def run(config: Config) -> None:
    """Run the service: measure each piece, answer the mill and keep the history. SIGTERM or Ctrl-C stops it.

    Example: platevision run platevision.yaml
    """
    import asyncio

    from platevision.edge.service.service import serve
    from platevision.edge.service.systemd import set_up_logging

    set_up_logging()
    asyncio.run(serve(_load(config)))


def _load(config: Path) -> "ServiceConfig":
    from platevision.simulator.rolling import holds_simulated_limits

    mill = load_config(config)
    if holds_simulated_limits(mill.limits):
        logging.getLogger(__name__).warning("%s holds the simulator's limits; a real mill needs its own", mill.limits)
    return mill


def _holds_example_limits(path: Path) -> bool:
    """Whether the limits are the simulator's, or just as `init` wrote them."""
    from platevision.simulator.rolling import holds_simulated_limits

    with suppress(OSError):
        return holds_simulated_limits(path) or path.read_bytes() == _template(LIMITS_FILE).encode()
    return False


def _template(name: str) -> str:
    return (files("platevision.edge.service") / "examples" / name).read_text(encoding="utf-8")


def _with_value(text: str, key: str, value: str) -> str:
    """The template with another value for a top-level key. Its comments stay."""
    written = value if re.fullmatch(r"[\w./-]+", value) else json.dumps(value, ensure_ascii=False)
    return re.sub(rf"^{key}: \S+", lambda _: f"{key}: {written}", text, count=1, flags=re.MULTILINE)
