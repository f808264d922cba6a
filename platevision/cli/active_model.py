"""`platevision model`: change the service's plan-view model. A running service follows within a second or two."""

from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from platevision.cli.options import Config, command_group, load_config
from platevision.cli.terminal import print_table, say

PINNED = "That holds until `platevision model release`."

app = command_group(
    "Change the service's model without a restart.", "platevision model activate platevision.yaml bundle"
)


@app.command()
def activate(
    config: Config, bundle: Annotated[Path, typer.Argument(help="A folder from `platevision train`.")]
) -> None:
    """Check a bundle, copy it into the data folder, and make it the active model. It must be ready.

    Example: platevision model activate platevision.yaml bundle
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import changes, database
    from platevision.edge.service.choices import note_file

    mill = load_config(config)
    with database.opened_as_stored(mill.data_folder) as connection:
        model = registry.shelve(mill.data_folder, bundle)
        with database.transaction(connection):
            changes.log_change(connection, "model", model.bundle_id, _who())
            note_file(connection, mill, "model")
    typer.echo(f"Model {model.bundle_id} is active. {PINNED}")
    if model.simulated:
        say("It was trained on simulated data, so the mill keeps its own settings.")


@app.command()
def rollback(
    config: Config,
    to: Annotated[str | None, typer.Option(metavar="MODEL", help="Refuse unless it leads to this model.")] = None,
) -> None:
    """Go back to the model that was active before this one. Repeat it to go further back.

    Example: platevision model rollback platevision.yaml
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import database
    from platevision.edge.service.choices import note_file

    mill = load_config(config)
    with database.opened_as_stored(mill.data_folder) as connection:
        to = to or registry.earlier_model(connection, mill.learning)
        registry.require_sound(mill.data_folder, to)
        with database.transaction(connection):
            registry.roll_back(connection, _who(), to, mill.learning)
            note_file(connection, mill, "model")
    typer.echo(f"Model {to} is active. {PINNED}")


@app.command()
def release(config: Config) -> None:
    """Unpin the model that a person chose, so that the service may promote a better one.

    Example: platevision model release platevision.yaml
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import database

    with database.opened_as_stored(load_config(config).data_folder) as connection, database.transaction(connection):
        registry.release(connection, _who())
    typer.echo("The model is released: the service may replace it with a better one.")


@app.command()
def log(config: Config) -> None:
    """List each change of model and mode, and who made it.

    Example: platevision model log platevision.yaml
    """
    from platevision.edge.advice import registry
    from platevision.edge.history import changes, database

    with database.opened_as_stored(load_config(config).data_folder) as connection:
        made, active = changes.changes_of(connection, *changes.MODEL_CHANGES, "mode"), registry.active_model(connection)
        is_pinned = registry.is_pinned(connection)
    rows = [(f"{datetime.fromtimestamp(each.changed_at):%Y-%m-%d %H:%M:%S}", each.in_words, each.who) for each in made]
    print_table(["Time", "Change", "By"], rows)
    if is_pinned:
        typer.echo("A person's choice pins the model.")
    typer.echo(f"Active model: {active or 'none'}")


def _who() -> str:
    import getpass
    import os

    return f"{os.environ.get('SUDO_USER') or getpass.getuser()} (command line)"
