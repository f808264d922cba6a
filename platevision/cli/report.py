"""`platevision report`: the proof of the saving and the trends, for a shift or a range of dates."""

import time
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.history import TIME_FORMATS, Since, Until, seconds_at
from platevision.cli.service import Config
from platevision.cli.terminal import say
from platevision.core.errors import InputError


def report(
    config: Config,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    shift: Annotated[
        datetime | None, typer.Option(formats=TIME_FORMATS, metavar="TIME", help="When the shift began, in local time.")
    ] = None,
    hours: Annotated[int, typer.Option(min=1, max=24, help="The length of a shift.")] = 8,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the saving and the trends as one HTML file. With no times, it covers the shift that ends now.

    Example: platevision report platevision.yaml --shift '2027-03-01 06:00' -o early-shift.html
    """
    from platevision.edge.history.database import opened
    from platevision.edge.results.report import shift_report
    from platevision.edge.service.config import ServiceConfig
    from platevision.files.atomic import write_file

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: give the report a name that ends in .html")
    period = _period(shift, hours * 3600, since, until)
    with opened(ServiceConfig.load(config).data_folder) as connection:
        html, proof = shift_report(connection, period)
    write_file(output, html)
    typer.echo(("Simulated. " if proof.simulated else "") + proof.statement)
    if (percent := proof.percent) and (tonnes := proof.tonnes):
        interval = f"95% interval {percent.low:.1f} to {percent.high:.1f}"
        typer.echo(f"Crop saved: {percent.estimate:.1f}% ({interval}), or {tonnes.estimate:,.2f} t.")
    say(f"Wrote {output}.")


def _period(
    shift: datetime | None, shift_s: float, since: datetime | None, until: datetime | None
) -> tuple[float, float]:
    if shift:
        if since or until:
            raise InputError("give either --shift, or --since and --until")
        start_at = seconds_at(shift, "--shift")
        return start_at, start_at + shift_s
    until_at = seconds_at(until, "--until") if until else time.time()
    since_at = seconds_at(since, "--since") if since else until_at - shift_s
    if since_at >= until_at:
        raise InputError(f"--since must lie before {'--until' if until else 'now'}")
    return since_at, until_at
