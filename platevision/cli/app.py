"""The `platevision` command: gathers the commands, and turns errors into one plain line."""

import atexit
import gc
import os
import sys
from typing import Annotated

import typer

from platevision.cli import active_model, calibrate, certificates, flatness, history, logins, oxygen, plan_view, service
from platevision.cli.cameras import cameras
from platevision.cli.demo import demo, example
from platevision.cli.environment import in_service_environment
from platevision.cli.measure import measure
from platevision.cli.options import CommandGroup
from platevision.cli.scan import scan
from platevision.cli.terminal import BAD_INPUT, say
from platevision.core.errors import InputError

NEW_OBJECTS_PER_COLLECTION = 10_000  # at Python's 700, the collector searches the libraries over and over as they load

app = typer.Typer(
    cls=CommandGroup, no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False
)
# In the order in which --help lists them.
for command in (
    *(demo, example, measure, scan),
    *(plan_view.train, plan_view.predict, plan_view.recommend, plan_view.trials),
    *(service.init, in_service_environment(service.check), in_service_environment(service.run)),
    *(history.report, history.allowances, history.export, history.replay, history.backup),
    in_service_environment(cameras),
):
    app.command()(command)
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(active_model.app, name="model")
app.add_typer(logins.app, name="login")
app.add_typer(certificates.app, name="certificates")
app.add_typer(flatness.app, name="flatness")
app.add_typer(oxygen.app, name="oxygen")


def _show_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        typer.echo(version("platevision"))
        raise typer.Exit


@app.callback()
def _platevision(
    version: Annotated[bool, typer.Option("--version", callback=_show_version, help="Show the version.")] = False,
) -> None:
    """Measure the ends of hot steel plates, predict their finished shape and set plan-view control.

    Example: platevision demo --plates 5
    """


def main() -> None:
    """Run the command line. Bad input and system errors end it with a message and exit code 2."""
    # Our matrices are small, so more threads would only spin. NumPy reads this as it loads, which is yet to come.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    gc.set_threshold(NEW_OBJECTS_PER_COLLECTION)
    atexit.register(gc.freeze)  # the system takes the memory back much faster than the collector would
    try:
        app(prog_name="platevision")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(BAD_INPUT)
