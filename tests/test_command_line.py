import subprocess
import sys

import pytest
import typer
from typer.testing import CliRunner

from platevision.cli.app import app


def commands(group, names=()):
    for name, command in group.commands.items():
        yield from commands(command, (*names, name)) if hasattr(command, "commands") else [((*names, name), command)]


COMMANDS = {" ".join(names): command for names, command in commands(typer.main.get_command(app))}


@pytest.mark.parametrize("name", COMMANDS)
def test_each_help_has_an_example_of_that_command_with_real_options(name):
    example = COMMANDS[name].help.partition("Example")[2]
    assert f"platevision {name}" in example
    options = {option for parameter in COMMANDS[name].params for option in parameter.opts + parameter.secondary_opts}
    assert {word for word in example.split() if word.startswith("--")} <= options


@pytest.mark.parametrize("group", sorted({name.rpartition(" ")[0] for name in COMMANDS}))
def test_no_list_of_commands_cuts_a_summary_short(group):
    listed = CliRunner().invoke(app, [*group.split(), "--help"]).stdout.partition("Commands:")[2]
    assert listed.endswith(".\n") and "..." not in listed


def test_help_loads_no_heavy_library():
    script = "import sys, platevision.cli.app; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"numpy", "cv2", "pydantic", "onnxruntime", "asyncua", "matplotlib", "sklearn"} & set(loaded)


def test_a_usage_error_goes_to_stderr_with_exit_code_2(platevision):
    result = platevision("measure", "--no-such-option", exit_code=2)
    assert result.stdout == ""
    assert "--no-such-option" in result.stderr
