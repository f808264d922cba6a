"""`report`, `allowances`, `export`, `replay` and `backup`: using the history. All are safe while the service runs."""

import time
from collections import deque
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import lru_cache, partial
from itertools import chain
from math import inf
from pathlib import Path
from typing import Annotated, TypeVar

import typer

from platevision.cli.options import Config, OutputTable, load_config
from platevision.cli.terminal import CHECK_FAILED, print_table, progress, say
from platevision.core.errors import InputError

FIRST_YEAR, LAST_YEAR = 1900, 2999  # local time cannot be worked out at the calendar's very ends
SHIFT_HOURS, MOST_HOURS = 8, 366 * 24
TIME_FORMATS = ["%Y-%m-%d", "%Y-%m-%d %H:%M", "%Y-%m-%dT%H:%M"]
Since = Annotated[
    datetime | None, typer.Option(formats=TIME_FORMATS, metavar="TIME", help="Such as '2027-03-01 06:00'.")
]
Until = Annotated[datetime | None, typer.Option(formats=TIME_FORMATS, metavar="TIME", help="Up to this local time.")]

Item = TypeVar("Item")


def report(
    config: Config,
    output: Annotated[Path, typer.Option("--output", "-o", help="The .html file to write.")],
    shift: Annotated[
        datetime | None, typer.Option(formats=TIME_FORMATS, metavar="TIME", help="When the shift began, in local time.")
    ] = None,
    hours: Annotated[
        int | None,
        typer.Option(
            min=1, max=MOST_HOURS, help=f"The period's length. A shift has {SHIFT_HOURS}, unless this is given."
        ),
    ] = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the saving, the allowances and the trends as one HTML file.

    With no times, it covers the shift that ends now.

    Example: platevision report platevision.yaml --shift '2027-03-01 06:00' -o early-shift.html
    """
    from platevision.edge.history import database
    from platevision.edge.results.report import LOSS_NAMES, shift_report
    from platevision.files.atomic import write_file

    if output.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"{output}: give the report a name that ends in .html")
    period, mill = _report_period(shift, hours, since, until), load_config(config)
    with database.opened(mill.data_folder) as connection:
        html, proofs = shift_report(connection, period, mill.hold_out_share, mill.allowance_risk)
    write_file(output, html)
    for name, proof in proofs.items():
        typer.echo(f"{name.capitalize()}: " * (len(proofs) > 1) + "Simulated. " * proof.simulated + proof.statement)
        if (percent := proof.percent) and (tonnes := proof.tonnes):
            saved = f"{percent.estimate:.1f}% (95% interval {percent.low:.1f} to {percent.high:.1f})"
            typer.echo(f"{LOSS_NAMES[name].capitalize()} saved: {saved}, or {tonnes.estimate:,.2f} t.")
    say(f"Wrote {output}.")


def allowances(
    config: Config,
    output: OutputTable,
    risk: Annotated[
        float | None, typer.Option(help="Of a plate missing its order, such as 0.005. By default, allowance_risk.")
    ] = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the length and width allowances that each product family needs, as a table for slab designers.

    Example: platevision allowances platevision.yaml -o allowances.xlsx --since 2027-03-01
    """
    from platevision.core.cuts import require_risk
    from platevision.edge.history import database
    from platevision.edge.results import allowances as advising
    from platevision.edge.results.allowance_table import write_allowances
    from platevision.edge.results.columns import grade_names, read_columns

    mill, period = load_config(config), _period(since, until)
    _require_table_name(output)
    risk = mill.allowance_risk if risk is None else require_risk(risk)
    with database.opened(mill.data_folder) as connection:
        pieces = read_columns(connection, period)
        advice = advising.allowances(pieces, grade_names(connection, pieces), risk, mill.hold_out_share)
    if not advice.families:
        raise InputError("no finished plate's whole outline was measured in that time")
    write_allowances(output, advice)
    typer.echo("\n".join(["Simulated. " * advice.simulated + advice.statement, *advice.notes]))
    say(f"Wrote {len(advice.families)} families to {output}.")


def export(
    config: Config,
    output: OutputTable,
    since: Since = None,
    until: Until = None,
) -> None:
    """Write the broadsided pieces whose finished ends are known, in rolling order, as a table for `platevision train`.

    Example: platevision export platevision.yaml -o history.csv --since 2027-03-01
    """
    from platevision.edge.history import database, reading
    from platevision.tables.pieces import write_pieces

    period = _period(since, until)
    _require_table_name(output)
    with database.opened(load_config(config).data_folder) as connection:
        listed = reading.list_learnable(connection, period, reading.FINISHED)
        pieces = reading.count_pieces(connection, period)
        if not listed:
            raise InputError(
                f"none of the {pieces} pieces in that time is broadsided, with applied settings and finished ends"
            )
        exported = _with_progress("Exporting", reading.each_listed(connection, listed), len(listed))
        write_pieces(output, exported, with_sizing=any(each.has_sizing for each in listed))
    say(f"Wrote {len(listed)} of {pieces} pieces to {output}.")
    if len(listed) < pieces:
        say("The others lack their slab, their applied settings or a finished end, or were rejected or not broadsided.")
    if (fit := reading.count_fit(listed)) < len(listed):
        say(f"{fit} of them are fit to train on.")
    if replaced := sum(each.calibration_replaced for each in listed):
        say(f"{replaced} are marked, as their calibration was replaced.")
    if finished_only := sum(not each.is_whole for each in listed):
        say(f"{finished_only} have no intermediate ends.")


def replay(
    config: Config,
    model: Annotated[Path | None, typer.Option(help="A bundle to try, in place of the service's own.")] = None,
    roughing_calibration: Annotated[Path | None, typer.Option(help="Measure its ends again with this.")] = None,
    finishing_calibration: Annotated[Path | None, typer.Option(help="Likewise, for the finishing camera.")] = None,
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A table to write, a row for each piece.")
    ] = None,
    since: Since = None,
    until: Until = None,
) -> None:
    """Run recorded pieces under another model or calibration, and compare that with what happened.

    Example: platevision replay platevision.yaml --model new-bundle -o replay.csv
    """
    from platevision.calibration.camera import Calibration
    from platevision.core.messages import Stand
    from platevision.edge.advice import registry
    from platevision.edge.gauge.gauge import Gauge
    from platevision.edge.history import database, reading
    from platevision.edge.replay.run import Replay
    from platevision.edge.replay.table import ReplayTable
    from platevision.models.plan_view.model import PlanViewModel
    from platevision.tables.rows import write_table

    mill, period = load_config(config), _period(since, until)
    limits = mill.load_limits("shadow")
    table = ReplayTable(has_sizing="sizing" in limits)
    if output:
        _require_table_name(output)
    calibrations: dict[Stand, Path | None] = {"roughing": roughing_calibration, "finishing": finishing_calibration}
    gauges = {}
    for stand, path in ((stand, path) for stand, path in calibrations.items() if path):
        # With a camera on each side of one stand, the entry side's goes by roughing, and the exit side's by finishing.
        serving = sorted(mill.cameras.items(), key=lambda item: item[1].main_stand != stand)
        name, camera = next(((name, each) for name, each in serving if stand in each.stands), ("", None))
        if not camera or name in gauges:
            problem = "has one camera for both stands; give one option" if camera else f"has no {stand} camera"
            raise InputError(f"--{stand}-calibration: {config} {problem}")
        gauges[name] = Gauge(Calibration.load(path), region_px=camera.region_px)
    with database.opened(mill.data_folder) as connection:
        records, pieces = reading.pieces_in(connection, period), reading.count_pieces(connection, period)
        if not (first := next(records, None)):
            raise InputError("the history has no pieces in that time")
        bundle = model or registry.active_bundle(connection, mill.data_folder)
        loaded = PlanViewModel.load(bundle) if bundle else None
        shelf = lru_cache(2)(partial(registry.load_shelved, mill.data_folder))
        runner = Replay(mill.data_folder, limits, loaded, gauges, None if model else shelf)
        replayed = runner.run(chain([first], records), reading.pieces_learned_before(connection, first.id))
        rows = map(table.row, _with_progress("Replaying", replayed, pieces))
        if output:
            write_table(output, table.header, rows)
        deque(rows, maxlen=0)
    print_table(["Mean of", "Pieces", "Recorded", "Replayed"], table.means())
    typer.echo(f"The advice differs for {table.changed_advice} of {table.pieces} pieces.")
    if table.with_notes:
        say(f"{table.with_notes} pieces have an end or outline that was not measured again; the table (-o) says why.")


def backup(
    config: Config,
    output: Annotated[Path, typer.Option("--output", "-o", metavar="FOLDER", help="The new folder to write.")],
    key_frames: Annotated[bool, typer.Option(help="Copy the key frames, which take most of the space.")] = True,
) -> None:
    """Copy the data folder, whole and checked, while the service runs. The copy can take its place.

    Example: platevision backup platevision.yaml -o backups/monday
    """
    from platevision.edge.backup import back_up

    mill = load_config(config)
    made = back_up(mill.data_folder, output, mill.history, key_frames)
    say(f"Copied {made.pieces} pieces and {made.files} files to {output}.")
    for problem in made.problems:
        say(f"failed: {problem}")
    if made.problems:
        raise typer.Exit(CHECK_FAILED)
    say("The copy's history, models, logins and camera backgrounds were read back, and are sound.")


def _seconds_at(local: datetime, option: str) -> float:
    """A local time that `option` was given, in seconds since 1970."""
    if not FIRST_YEAR <= local.year <= LAST_YEAR:
        raise InputError(f"{option}: give a year from {FIRST_YEAR} to {LAST_YEAR}")
    return local.timestamp()


def _period(since: datetime | None, until: datetime | None) -> tuple[float, float]:
    return _seconds_at(since, "--since") if since else -inf, _seconds_at(until, "--until") if until else inf


def _report_period(
    shift: datetime | None, hours: int | None, since: datetime | None, until: datetime | None
) -> tuple[float, float]:
    if shift and (since or until):
        raise InputError("give either --shift, or --since and --until")
    if since and until and hours:
        raise InputError("give only two of --since, --until and --hours")
    length_s = 3600 * (hours or SHIFT_HOURS)
    if start := shift or (since if hours else None):
        start_at = _seconds_at(start, "--shift" if shift else "--since")
        return start_at, start_at + length_s
    until_at = _seconds_at(until, "--until") if until else time.time()
    since_at = _seconds_at(since, "--since") if since else until_at - length_s
    if since_at >= until_at:
        raise InputError(f"--since must lie before {'--until' if until else 'now'}")
    return since_at, until_at


def _require_table_name(output: Path) -> None:
    """A slip of the hand must not replace the history or the configuration."""
    if output.suffix.lower() not in (".csv", ".tsv", ".xlsx"):
        raise InputError(f"{output}: give the table a name that ends in .csv, .tsv or .xlsx")


def _with_progress(step: str, items: Iterable[Item], count: int) -> Iterator[Item]:
    with progress() as report:
        for done, item in enumerate(items):
            report(step, done / count)
            yield item
