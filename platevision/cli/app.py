"""The `platevision` command: gathers the commands, and turns errors into one plain line."""

import sys
from typing import Annotated

import typer

from platevision.cli import active_model, calibrate, certificates, flatness, history, logins, oxygen, plan_view, service
from platevision.cli.cameras import cameras
from platevision.cli.demo import demo, example
from platevision.cli.environment import in_service_environment
from platevision.cli.measure import measure
from platevision.cli.report import report
from platevision.cli.terminal import BAD_INPUT, say
from platevision.core.errors import InputError

app = typer.Typer(no_args_is_help=True, add_completion=False, rich_markup_mode=None, pretty_exceptions_enable=False)
app.command()(demo)
app.command()(example)
app.command()(measure)
app.command()(plan_view.train)
app.command()(plan_view.predict)
app.command()(plan_view.recommend)
app.command()(plan_view.trials)
app.command()(service.init)
app.command()(in_service_environment(service.check))
app.command()(in_service_environment(service.run))
app.command()(report)
app.command()(history.export)
app.command()(history.replay)
app.command()(history.backup)
app.add_typer(calibrate.app, name="calibrate")
app.add_typer(active_model.app, name="model")
app.add_typer(logins.app, name="login")
app.add_typer(certificates.app, name="certificates")
app.add_typer(flatness.app, name="flatness")
app.add_typer(oxygen.app, name="oxygen")
app.command()(in_service_environment(cameras))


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
    try:
        app(prog_name="platevision")
    except InputError as error:
        say(f"error: {error}")
        sys.exit(BAD_INPUT)
    except OSError as error:
        say(f"error: {error.filename}: {error.strerror}" if error.filename else f"error: {error}")
        sys.exit(BAD_INPUT)
