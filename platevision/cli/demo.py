"""`demo` and `example`: try platevision with no hardware and no files of your own."""

from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.options import Seed
from platevision.cli.terminal import print_table, say


def demo(
    plates: Annotated[int | None, typer.Option(min=1, help="Stop after this many plates, not at Ctrl-C.")] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the config, model, database and frames in a new folder.")
    ] = None,
    seed: Seed = 0,
) -> None:
    """Watch the real service control a simulated mill, plate after plate.

    Example: platevision demo --plates 10
    """
    say("Everything here is SIMULATED but the service itself. Ctrl-C stops it.")
    from platevision.cli.demonstration.shift import run_demo

    raise typer.Exit(run_demo(plates, keep, seed))


def example(folder: Annotated[Path, typer.Argument(help="Where to write them.")], seed: Seed = 0) -> None:
    """Write simulated files to try the other commands on: history, slabs, limits, frames and a survey.

    Example: platevision example trial
    """
    from platevision.simulator.examples import CONTENTS, write_examples

    write_examples(folder, seed)
    print_table(["Simulated", "What it holds"], [(str(folder / name), what) for name, what in CONTENTS.items()])
