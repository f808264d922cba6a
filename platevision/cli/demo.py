"""`demo` and `example`: try platevision with no hardware and no files of your own."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from platevision.cli.options import CONFIG_FILE, LIMITS_FILE, Seed
from platevision.cli.terminal import print_table, say

SIMULATED_LIMITS_FILE = "simulated-limits.yaml"


def demo(
    plates: Annotated[int | None, typer.Option(min=1, help="Stop after this many plates, not at Ctrl-C.")] = None,
    keep: Annotated[
        Path | None, typer.Option(metavar="FOLDER", help="Keep the config, model, database and frames in a new folder.")
    ] = None,
    first_day: Annotated[
        bool, typer.Option("--first-day", help="Start with no history and no model, and learn.")
    ] = False,
    mill: Annotated[
        Literal["two-stand", "single-stand", "finishing-only", "both-sides"],
        typer.Option(
            metavar="LAYOUT",
            help="two-stand has a camera after each stand, and finishing-only after the second. "
            "single-stand has one stand and one camera, and both-sides a camera on each side of it.",
        ),
    ] = "two-stand",
    mode: Annotated[
        Literal["shadow", "advisory", "closed_loop"],
        typer.Option(help="The mode to start in. The dashboard can change it."),
    ] = "closed_loop",
    hold_out: Annotated[
        float | None,
        typer.Option(
            min=0,
            max=0.5,
            metavar="SHARE",
            help="The share of slabs that stay on the mill's own settings, to prove the saving. "
            "By default 0.3, or 0.1 with --first-day.",
        ),
    ] = None,
    seed: Seed = 0,
) -> None:
    """Watch the real service control a simulated mill, plate after plate.

    Example: platevision demo --plates 10
    """
    say("Everything here is SIMULATED but the service itself. Ctrl-C stops it.")
    from platevision.cli.demonstration.shift import run_demo

    raise typer.Exit(run_demo(mill, plates, keep, seed, first_day, mode, hold_out))


def example(folder: Annotated[Path, typer.Argument(help="Where to write them.")], seed: Seed = 0) -> None:
    """Write simulated files to try the other commands on: history, slabs, limits, frames and a survey.

    Example: platevision example trial
    """
    from platevision.simulator.examples import contents, write_examples
    from platevision.simulator.rolling import holds_simulated_limits

    # A configuration whose limits file is missing must not find the simulator's in its place.
    name_is_taken = (folder / LIMITS_FILE).exists() or (folder / CONFIG_FILE).exists()
    is_real_mill = name_is_taken and not holds_simulated_limits(folder / LIMITS_FILE)
    limits_name = SIMULATED_LIMITS_FILE if is_real_mill else LIMITS_FILE
    write_examples(folder, seed, limits_name)
    rows = [(str(folder / name), what) for name, what in contents(limits_name).items()]
    print_table(["Simulated", "What it holds"], rows)
    if is_real_mill:
        say(f"{folder / LIMITS_FILE} is left for your mill; the simulator's limits are in {folder / limits_name}.")
