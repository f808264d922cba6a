"""`platevision model`: change the service's plan-view model. A running service follows within a second or two."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.service import Config
from platevision.cli.terminal import print_table, say

app = typer.Typer(
    no_args_is_help=True,
    rich_markup_mode=None,
    help="Change the service's model without a restart.\n\nExample: platevision model activate platevision.yaml bundle",
)


@app.command()
def activate(
    config: Config, bundle: Annotated[Path, typer.Argument(help="A folder from `platevision train`.")]
) -> None:
    """Check a bundle, copy it into the data folder, and make it the active model.

    Example: platevision model activate platevision.yaml bundle
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import changes
    from platevision.edge.history.database import opened_as_stored, transaction
    from platevision.edge.history.store import require_trim
    from platevision.edge.service.choices import note_file
    from platevision.edge.service.config import ServiceConfig

    mill = ServiceConfig.load(config)
    with opened_as_stored(mill.data_folder) as connection:
        require_trim(connection, mill.trim_mm)
        model = registry.shelve(mill.data_folder, bundle, mill.trim_mm)
        with transaction(connection):
            changes.log_change(connection, "model", model.bundle_id, _who())
            note_file(connection, mill, "model")
    typer.echo(f"Model {model.bundle_id} is active.")
    if model.simulated:
        say("It was trained on simulated data, so the mill keeps its own settings.")


@app.command()
def rollback(config: Config) -> None:
    """Go back to the model that was active before this one. Repeat it to go further back.

    Example: platevision model rollback platevision.yaml
    """
    from platevision.edge.advice import registry
    from platevision.edge.history.database import opened_as_stored, transaction
    from platevision.edge.service.choices import note_file
    from platevision.edge.service.config import ServiceConfig

    mill = ServiceConfig.load(config)
    with opened_as_stored(mill.data_folder) as connection, transaction(connection):
        bundle_id = registry.roll_back(connection, _who())
        note_file(connection, mill, "model")
    typer.echo(f"Model {bundle_id} is active." if bundle_id else "No model is active: the mill keeps its own settings.")


@app.command()
def log(config: Config) -> None:
    """List each change of model and mode, and who made it.

    Example: platevision model log platevision.yaml
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import changes
    from platevision.edge.history.database import opened_as_stored
    from platevision.edge.service.config import ServiceConfig

    with opened_as_stored(ServiceConfig.load(config).data_folder) as connection:
        made, active = changes.changes_of(connection, "model", "rollback", "mode"), registry.active_model(connection)
    rows = [(f"{datetime.fromtimestamp(at):%Y-%m-%d %H:%M:%S}", kind, to or "none", who) for at, kind, to, who in made]
    print_table(["Time", "Change", "To", "By"], rows)
    typer.echo(f"Active model: {active or 'none'}")


def _who() -> str:
    import getpass
    import os

    return f"{os.environ.get('SUDO_USER') or getpass.getuser()} (command line)"
