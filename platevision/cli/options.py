"""The arguments and options that several commands share, and their handling."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperGroup

from platevision.core.errors import InputError

if TYPE_CHECKING:
    from platevision.edge.service.config import ServiceConfig

CONFIG_FILE, LIMITS_FILE = "platevision.yaml", "limits.yaml"

Config = Annotated[Path, typer.Argument(metavar="CONFIG", help="The service's configuration file.")]
Encoding = Annotated[str, typer.Option(help="The text encoding of input tables, such as cp1252 or gbk.")]
Sheet = Annotated[str | None, typer.Option(help="The sheet to read, if several in the workbook would fit.")]
Seed = Annotated[int, typer.Option(min=0, help="The same seed and input give the same result.")]
Trim = Annotated[float, typer.Option(metavar="MM", help="The side trim, on each side.")]
Region = Annotated[
    tuple[int, int, int, int] | None, typer.Option(metavar="LEFT TOP WIDTH HEIGHT", help="Look only at these pixels.")
]
OutputTable = Annotated[Path, typer.Option("--output", "-o", help="The table to write: .csv, .tsv or .xlsx.")]


class CommandGroup(TyperGroup):
    """Lists each command with the whole first sentence of its help. Typer's own list cuts that off at one line."""

    def __init__(self, **settings: Any) -> None:
        super().__init__(**settings)
        for command in self.commands.values():
            command.short_help = command.get_short_help_str(limit=sys.maxsize)


def command_group(summary: str, example: str) -> typer.Typer:
    """A command with subcommands, such as `platevision login`. Given none, it shows its help."""
    return typer.Typer(cls=CommandGroup, no_args_is_help=True, help=f"{summary}\n\nExample: {example}")


def load_config(path: Path) -> "ServiceConfig":
    """Read the service's configuration file. Its libraries are loaded only now, so that --help stays quick."""
    from platevision.edge.service.config import ServiceConfig

    return ServiceConfig.load(path)


def protect_inputs(output: Path, *inputs: Path | None) -> None:
    """Refuse an output that is one of the inputs, or a file of a model among them."""
    for path in filter(None, inputs):
        model_files = [path / "manifest.json", path / "report.html", *path.glob("*.onnx"), *path.glob("*.npz")]
        files = model_files if path.is_dir() else [path]
        if output.exists() and any(file.exists() and output.samefile(file) for file in files):
            raise InputError(f"{output}: is also an input; name another file to write")
