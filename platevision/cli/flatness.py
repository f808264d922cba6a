"""`platevision flatness`: describe and predict the flatness of hot strip."""

from collections import Counter
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from platevision.cli import table_models as shared
from platevision.cli.options import Encoding, OutputTable, Seed, Sheet, command_group, protect_inputs
from platevision.cli.table_models import ModelFolder, TableFile
from platevision.cli.terminal import print_table, say
from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.models.tabular.legendre import FlatnessGauge
    from platevision.tables.reading import Table

app = command_group("Describe and predict the flatness of hot strip.", "platevision flatness example -o coils.csv")

CHANNELS_HELP = "The gauge's columns: a pattern such as 'flat_*', or names with commas."
Sign = Literal["long", "tight"]
Positive = Annotated[Sign, typer.Option(help="Which fibres read positive: long (elongation) or tight (stress).")]
FlatBelow = Annotated[
    float, typer.Option(callback=shared.finite, help="A profile is flat up to this height from peak to valley.")
]


@app.command()
def example(output: OutputTable, rows: shared.Rows = 3000, seed: Seed = 0) -> None:
    """Write simulated coils: 45 process variables over stands F1 to F7, and 9 flatness channels.

    Example: platevision flatness example -o coils.csv
    """
    from platevision.simulator.coils import simulate_coils

    shared.write_example(output, simulate_coils, rows, seed)


@app.command()
def describe(
    source: TableFile,
    channels: Annotated[str, typer.Option(help=CHANNELS_HELP)],
    output: OutputTable,
    positive: Positive = "long",
    flat_below: FlatBelow = 1.0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Turn each row's gauge channels into Legendre coefficients c1..c4, PLA and a named defect.

    Example: platevision flatness describe coils.csv --channels 'flat_*' -o described.csv
    """
    from platevision.models.flatness.channels import describe_table
    from platevision.tables.reading import read_table

    protect_inputs(output, source)
    table = read_table(source, encoding, channels.split(","), sheet)
    columns = describe_table(table, *_gauge(table, channels, positive, flat_below))
    shared.write_columns(output, columns)
    counts = Counter(str(defect) or "too few channels" for defect in columns["defect"])
    print_table(["Defect", "Rows"], [(defect, f"{count:,}") for defect, count in counts.most_common()])


@app.command()
def train(
    source: TableFile,
    output: shared.OutputFolder,
    channels: Annotated[str | None, typer.Option(help=CHANNELS_HELP)] = None,
    targets: Annotated[str | None, typer.Option(help="Or any columns to predict, with commas.")] = None,
    inputs: shared.Inputs = None,
    ignore: shared.Ignore = None,
    components: Annotated[
        Literal["validation", "q2", "variance"], typer.Option(help="How to choose the number of PLS components.")
    ] = "validation",
    sigmas: shared.Sigmas = None,
    shuffle: shared.Shuffle = False,
    model: shared.ModelName = None,
    positive: Positive = "long",
    flat_below: FlatBelow = 1.0,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Learn flatness from the process variables, compare the methods on held-out rows, and save their average.

    Example: platevision flatness train coils.csv --channels 'flat_*' -o flatness-model
    """
    if (channels is None) == (targets is None):
        raise InputError("name what to predict with either --channels 'flat_*' or --targets A,B,C")

    from platevision.models.bundles import check_replaceable
    from platevision.models.flatness.training.train import train_flatness
    from platevision.models.tabular.columns import match_columns
    from platevision.models.tabular.training.dataset import TrainingOptions
    from platevision.tables.reading import read_table

    check_replaceable(output)
    table = read_table(source, encoding, (channels or targets or "").split(","), sheet)
    columns, gauge = (
        _gauge(table, channels, positive, flat_below) if channels else (match_columns(table, targets or ""), None)
    )
    options = TrainingOptions(inputs, ignore, shuffle, sigmas, model, seed)
    with shared.training_progress() as report:
        results = train_flatness(table, columns, gauge, output, components, options, report)
    shared.show_training(*results, output)


@app.command()
def predict(
    folder: ModelFolder, source: TableFile, output: OutputTable, encoding: Encoding = "utf-8", sheet: Sheet = None
) -> None:
    """Predict each row's coefficients with 90% intervals, its profile and its defect, and flag unfamiliar rows.

    Example: platevision flatness predict flatness-model coils.csv -o predicted.csv
    """
    shared.predict_file("flatness", folder, source, output, encoding, sheet)


def _gauge(table: "Table", patterns: str, positive: Sign, flat_below: float) -> tuple[list[str], "FlatnessGauge"]:
    from platevision.models.flatness.channels import find_channels
    from platevision.models.tabular.legendre import FlatnessGauge

    channels = find_channels(table, patterns)
    gauge = FlatnessGauge(positions=list(channels.values()), positive=positive, flat_below=flat_below)
    first, *_, last = channels
    say(f"{len(channels)} channels, from {first} to {last}, give {', '.join(gauge.descriptors)}")
    return list(channels), gauge
