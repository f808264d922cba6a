"""`platevision oxygen`: predict the oxygen that a converter heat needs."""

from typing import Annotated, Literal

import typer

from platevision.cli import table_models as shared
from platevision.cli.options import Encoding, OutputTable, Seed, Sheet, command_group
from platevision.cli.table_models import ModelFolder, TableFile

app = command_group("Predict the oxygen that a converter heat needs.", "platevision oxygen example -o heats.csv")


@app.command()
def example(output: OutputTable, rows: shared.Rows = 1400, seed: Seed = 0) -> None:
    """Write simulated converter heats, with their oxygen in the column oxygen_m3.

    Example: platevision oxygen example -o heats.csv
    """
    from platevision.simulator.heats import simulate_heats

    shared.write_example(output, simulate_heats, rows, seed)


@app.command()
def train(
    source: TableFile,
    target: Annotated[str, typer.Option(help="The column to predict.")],
    output: shared.OutputFolder,
    tolerance: Annotated[
        float,
        typer.Option(callback=shared.finite, help="Report the share of errors within this, in the target's unit."),
    ] = 800.0,
    inputs: shared.Inputs = None,
    ignore: shared.Ignore = None,
    depth: Annotated[int, typer.Option(min=1, max=4, help="How many times to divide.")] = 2,
    min_rows: Annotated[int, typer.Option(min=10, help="The fewest training rows in a part.")] = 100,
    family: Annotated[Literal["best", "svr", "mlp"], typer.Option(help="The kind of model in each part.")] = "best",
    grids: Annotated[
        Literal["wide", "paper"], typer.Option(help="Widen the published grids where validation gains, or keep them.")
    ] = "wide",
    sigmas: shared.Sigmas = None,
    shuffle: shared.Shuffle = False,
    model: shared.ModelName = None,
    seed: Seed = 0,
    encoding: Encoding = "utf-8",
    sheet: Sheet = None,
) -> None:
    """Divide the heats, fit a model to each part, compare with undivided models, and save their average.

    Example: platevision oxygen train heats.csv --target oxygen_m3 -o oxygen-model
    """
    from platevision.models.bundles import check_replaceable
    from platevision.models.oxygen.training.division import DividedRegressor
    from platevision.models.oxygen.training.train import train_oxygen
    from platevision.models.tabular.training.dataset import TrainingOptions
    from platevision.tables.reading import read_table

    check_replaceable(output)
    table = read_table(source, encoding, [target], sheet)
    method = DividedRegressor(depth, min_rows, family, widen=grids == "wide", random_state=seed % 2**32)
    options = TrainingOptions(inputs, ignore, shuffle, sigmas, model, seed)
    with shared.training_progress() as report:
        results = train_oxygen(table, target, output, method, tolerance, options, report)
    shared.show_training(*results, output)


@app.command()
def predict(
    folder: ModelFolder, source: TableFile, output: OutputTable, encoding: Encoding = "utf-8", sheet: Sheet = None
) -> None:
    """Predict each heat's oxygen with a 90% interval, and flag heats outside the training range.

    Example: platevision oxygen predict oxygen-model heats.csv -o predicted.csv
    """
    shared.predict_file("oxygen", folder, source, output, encoding, sheet)
