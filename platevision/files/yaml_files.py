"""YAML files, read into typed models with errors that name the line and the key."""

import re
from pathlib import Path
from typing import Any, TypeVar

import yaml
from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from platevision.core.errors import InputError, errors_at, refused_as
from platevision.files.atomic import write_file
from platevision.files.text import text_lines

MAX_BYTES = 4_000_000
MAX_DEPTH = 20
_NUMBER_TAGS = ("tag:yaml.org,2002:int", "tag:yaml.org,2002:float")
_OTHER_BASE = re.compile(r"[+-]?0[0-7_]+|.*:.*")  # YAML reads 0100 as 64, and 1:30 as 90

ModelT = TypeVar("ModelT", bound=BaseModel)


class _BooleansAsWords(yaml.SafeLoader):
    """A loader that keeps `yes` as a word. Pydantic would take True for the number 1, but refuses the word."""


_BooleansAsWords.add_constructor("tag:yaml.org,2002:bool", lambda loader, node: node.value)


def read_yaml(path: Path, model: type[ModelT], context: dict[str, Any] | None = None) -> ModelT:
    """Read a YAML file into a pydantic `model`, as `parse_yaml` does with text."""
    with errors_at(path, OSError), refused_as(f"{path}: is not UTF-8 text; save it as UTF-8", UnicodeError):
        if path.stat().st_size > MAX_BYTES:
            raise InputError(f"{path}: is larger than {MAX_BYTES // 10**6} MB, so it is not a settings file")
        text = "".join(text_lines(path))
    return parse_yaml(text, str(path), model, context)


def parse_yaml(text: str, source: str, model: type[ModelT], context: dict[str, Any] | None = None) -> ModelT:
    """Parse YAML text into a pydantic `model`, whose validators get `context`.

    Raises InputError with `source` and, where they are known, the line and the key.
    """
    try:
        root = yaml.compose(text, yaml.SafeLoader)
        fields = yaml.safe_load(text)
    except yaml.MarkedYAMLError as error:
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise InputError(f"{source}{line}: not valid YAML: {error.problem}") from error
    except (yaml.YAMLError, RecursionError, ValueError) as error:
        raise InputError(f"{source}: not valid YAML: {error}") from error
    except (AttributeError, LookupError) as error:  # how PyYAML fails on '!!bool maybe'
        raise InputError(f"{source}: not valid YAML: a value does not suit its !! tag") from error
    if not isinstance(root, yaml.MappingNode):
        raise InputError(f"{source}: expected lines of 'key: value'")
    _check_nodes(root, source, depth=0, seen=set())
    try:
        # The words are only a check: where any value will do, as for a camera's features, a boolean stays one.
        model.model_validate(_BooleansAsWords("").construct_document(root), context=context)
        return model.model_validate(fields, context=context)
    except ValidationError as error:
        raise InputError("\n".join(_describe(each, root, source) for each in error.errors()[:10])) from error


def write_yaml(path: Path, fields: dict[str, Any]) -> None:
    """Write `fields` atomically, in their order."""
    write_file(path, yaml.safe_dump(fields, sort_keys=False, default_flow_style=None, allow_unicode=True))


def _check_nodes(node: yaml.Node, source: str, depth: int, seen: set[int]) -> None:
    """Refuse what PyYAML would silently misread (a repeated key, a number in base 8 or 60) and runaway nesting."""
    if isinstance(node, yaml.ScalarNode) and node.tag in _NUMBER_TAGS and _OTHER_BASE.fullmatch(node.value):
        advice = "write a number with no leading zero or colon, or put text in quotes"
        raise InputError(f"{source}, line {node.start_mark.line + 1}: {node.value} is ambiguous; {advice}")
    if id(node) in seen or isinstance(node, yaml.ScalarNode):
        return
    seen.add(id(node))
    if depth > MAX_DEPTH:
        raise InputError(f"{source}, line {node.start_mark.line + 1}: nested more than {MAX_DEPTH} deep")
    children = node.value
    if isinstance(node, yaml.MappingNode):
        keys = set()
        for key, _ in node.value:
            if str(key.value) in keys:
                raise InputError(f"{source}, line {key.start_mark.line + 1}: {key.value} is given twice")
            keys.add(str(key.value))
        children = [value for _, value in node.value]
    for child in children:
        _check_nodes(child, source, depth + 1, seen)


def _describe(error: ErrorDetails, root: yaml.Node, source: str) -> str:
    node, line = root, ""
    for step in error["loc"]:
        if isinstance(node, yaml.MappingNode):
            found = [(key, value) for key, value in node.value if key.value == step]
        else:
            items = node.value if isinstance(node, yaml.SequenceNode) else []
            found = [(item, item) for index, item in enumerate(items) if index == step]
        if found:
            line, node = f", line {found[0][0].start_mark.line + 1}", found[0][1]
    plain = {
        "missing": "is missing",
        "extra_forbidden": "is not a known key",
        "float_parsing": "must be a number",
        "int_parsing": "must be a whole number",
    }
    cause = plain.get(error["type"], error["msg"].removeprefix("Value error, "))
    key = ".".join(map(str, error["loc"]))
    return f"{source}{line}: {key}: {cause}" if key else f"{source}: {cause}"
