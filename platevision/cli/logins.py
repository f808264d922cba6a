"""`platevision login`: who may use the dashboard. A running service follows at once."""

import sys
from typing import Annotated

import typer

from platevision.cli.options import Config, command_group, load_config
from platevision.cli.terminal import print_table, say

app = command_group("Set who may log in to the dashboard.", "platevision login set platevision.yaml pulpit")

Name = Annotated[str, typer.Argument(help="The name to log in with. Changes are logged under it.")]


@app.command("set")
def set_login(
    config: Config,
    name: Name,
    may_change: Annotated[
        bool | None,
        typer.Option("--may-change/--view-only", help="With neither, a login keeps its rights; a new one may change."),
    ] = None,
) -> None:
    """Add a login, or change its password. The password is asked for, or read from a pipe.

    Example: platevision login set platevision.yaml pulpit
    """
    from platevision.edge.dashboard.logins import Logins

    logins = Logins(load_config(config).data_folder)
    if sys.stdin.isatty():
        password = typer.prompt("Password", hide_input=True, confirmation_prompt=True, err=True)
    else:
        password = sys.stdin.readline().rstrip("\r\n")
    login = logins.set(name, password, may_change)
    say(f"{name} may now log in, {'and make changes' if login.may_change else 'to view only'}.")


@app.command()
def remove(config: Config, name: Name) -> None:
    """Remove a login, which also logs it out.

    Example: platevision login remove platevision.yaml pulpit
    """
    from platevision.edge.dashboard.logins import Logins

    Logins(load_config(config).data_folder).remove(name)
    say(f"{name} is removed.")


@app.command("list")
def list_logins(config: Config) -> None:
    """List the logins.

    Example: platevision login list platevision.yaml
    """
    from platevision.edge.dashboard.logins import Logins

    logins = Logins(load_config(config).data_folder).read()
    print_table(["Name", "May"], [(name, "change" if each.may_change else "view") for name, each in logins.items()])
