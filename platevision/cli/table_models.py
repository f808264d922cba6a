"""What the flatness and oxygen commands share."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from platevision.cli.options import protect_inputs
from platevision.cli.terminal import print_table, progress, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.models.tabular.details import ModelKind
    from platevision.models.tabular.training.report import SelectionSummary, TextTable
    from platevision.tables.rows import Cell

MAX_EXAMPLE_ROWS = 300_000


def above_zero(value: float | None) -> float | None:
    """Check that an option, if given, is above 0."""
    if value is not None and not value > 0:
        raise typer.BadParameter("must be above 0")
    return value


def finite(value: float) -> float:
    """Check that an option is finite and not negative."""
    if not 0 <= value < math.inf:
        raise typer.BadParameter("must be a number, 0 or more")
    return value


TableFile = Annotated[Path, typer.Argument(metavar="TABLE", help="A CSV, TSV or xlsx file.")]
ModelFolder = Annotated[Path, typer.Argument(metavar="MODEL", help="The folder that train wrote.")]
OutputFolder = Annotated[Path, typer.Option("--output", "-o", help="The folder for the model and its report.")]
Rows = Annotated[int, typer.Option(min=1, max=MAX_EXAMPLE_ROWS, help="How many rows to simulate.")]
Inputs = Annotated[str | None, typer.Option(help="Use only these columns: names or patterns, with commas.")]
Ignore = Annotated[str | None, typer.Option(help="Columns not to use, such as those known only afterwards.")]
Shuffle = Annotated[bool, typer.Option("--shuffle", help="Score on a random fifth of the rows, not on the last.")]
Sigmas = Annotated[
    float | None,
    typer.Option(
        callback=above_zero,
        help="Leave out training rows this many standard deviations out. Default: only what looks like a fault.",
    ),
]
ModelName = Annotated[str | None, typer.Option(help="Save this row of the comparison, not the average.")]


def write_columns(path: Path, columns: "dict[str, list[Cell]]") -> None:
    """Write columns, by name, as a table, and say how many rows it has."""
    from platevision.tables.rows import write_table

    write_table(path, list(columns), zip(*columns.values(), strict=True))
    say(f"Wrote {len(next(iter(columns.values()))):,} rows to {path}")


def write_example(path: Path, simulate: "Callable[..., dict[str, list[Cell]]]", rows: int, seed: int) -> None:
    """Write a simulated table, but never over an existing file: a plant's own table might have the same name."""
    import numpy as np

    if path.exists():
        raise InputError(f"{path}: exists, and simulated rows must not replace it; name a new file")
    write_columns(path, simulate(rows, np.random.default_rng(seed)))


@contextmanager
def training_progress() -> Iterator[Callable[[str, float], None]]:
    """Show a progress bar and limit numerical libraries to one thread. Yields the progress callback.

    On one thread the result is the same on any number of cores, and a service on this machine keeps the others.
    """
    from threadpoolctl import threadpool_limits

    with threadpool_limits(1), progress() as report:
        yield report


def show_training(summary: "SelectionSummary", details: "TextTable", folder: Path) -> None:
    """Print a training's remarks, its comparison of models, the table `details` and its warnings."""
    from platevision.models.bundles import REPORT_FILE

    for remark in summary.remarks:
        say(remark)
    typer.echo(f"{summary.split}\n")
    print_table(*summary.comparison)
    typer.echo()
    print_table(*details)
    saved = f"Saved: {summary.method}. Report: {folder / REPORT_FILE}"
    typer.echo("\n".join(["", summary.intervals, *summary.warnings, saved]))


def predict_file(kind: "ModelKind", folder: Path, source: Path, output: Path, encoding: str, sheet: str | None) -> None:
    """Predict the table `source` with the model in `folder`, write `output`, and print any warnings."""
    from platevision.models.tabular.columns import listed
    from platevision.models.tabular.predictor import TableModel
    from platevision.tables.reading import read_table

    protect_inputs(output, folder, source)
    model = TableModel.load(folder, kind)
    columns = model.predict_table(read_table(source, encoding, model.inputs, sheet))
    write_columns(output, columns)
    if model.simulated:
        say("warning: the model was trained on simulated data")
    if model.details.unskilled_targets:
        say(f"warning: the model has no skill for {listed(model.details.unskilled_targets)}")
    if noted := sum(map(bool, columns["note"])):
        say(f"warning: rows with a note: {noted:,}; outside the training range: {columns['out_of_range'].count(1):,}")
