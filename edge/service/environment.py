"""The service's environment variables, so that a command run by hand finds the same camera drivers as the service."""

import re
from collections.abc import Mapping
from pathlib import Path

from platevision.core.errors import InputError

ENVIRONMENT_FILE = Path("/etc/platevision/environment")  # the unit's EnvironmentFile

# These describe the user and the terminal. The shell's other variables never reach the service.
SESSION_VARIABLE = re.compile(r"PATH|HOME|USER|LOGNAME|SHELL|LANG|LC_\w+|TZ|TMPDIR|TERM|COLUMNS|LINES|NO_COLOR")

# The grammar of EnvironmentFile in systemd.exec(5). Quotes count only before a value's first plain character.
_QUOTED = r"""[ \t]* (?: '(?P<single>[^']*)'? | "(?P<double>(?:[^"\\]|\\.)*) (?:"|\\?\Z) )"""
_ENTRY = re.compile(
    rf"""[ \t\r\n]* (?:
        [#;] (?:[^\\\r\n]|\\.?)*
        | (?P<name>[^\r\n][^=\r\n]*) (?: = (?P<quoted>(?:{_QUOTED})*) [ \t]* (?P<plain>(?:[^\\\r\n]|\\.?)*) )?
    )""",
    re.VERBOSE | re.DOTALL,
)
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def service_environment(path: Path, shell: Mapping[str, str]) -> dict[str, str]:
    """The variables of the file at `path`, on top of those few of the `shell` that describe the session."""
    try:
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; it holds the camera driver's variables") from error
    text = content.decode(errors="replace")
    if "\0" in text or text.encode() != content:
        raise InputError(f"{path}: is not UTF-8 text; save it as UTF-8")
    return {name: value for name, value in shell.items() if SESSION_VARIABLE.fullmatch(name)} | parse_variables(text)


def parse_variables(text: str) -> dict[str, str]:
    """The assignments that systemd takes from an EnvironmentFile. It expands no `$NAME`, and skips `export` lines."""
    variables = {}
    for entry in _ENTRY.finditer(text):
        if entry["plain"] is not None and _NAME.fullmatch(name := entry["name"].rstrip(" \t")):
            parts = re.finditer(_QUOTED, entry["quoted"], re.VERBOSE | re.DOTALL)
            variables[name] = "".join(map(_unquoted, parts)) + _unescaped(entry["plain"])
    return variables


def _unquoted(part: re.Match[str]) -> str:
    """Single quotes keep everything. In double quotes, a backslash joins lines or escapes one of four characters."""
    return part["single"] or re.sub(r'\\(?:\n|(["\\`$]))', r"\1", part["double"] or "")


def _unescaped(plain: str) -> str:
    """Outside quotes, a backslash joins lines or escapes any character, and blanks at the end are dropped."""
    return re.sub(r"\\(?:[\r\n]|\Z|(.))|[ \t]+\Z", r"\1", plain)
