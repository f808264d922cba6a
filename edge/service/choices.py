"""Whose choice of mode or model is the latest: the configuration file's, or a person's at a dashboard or a terminal.

The history keeps what the file said at the latest start or choice. Only a later edit counts, so no clock is needed.
"""

import json
import sqlite3
from contextlib import suppress
from typing import Literal

from platevision.core.errors import InputError
from platevision.edge.history.changes import changes_of
from platevision.edge.history.reading import read_fact
from platevision.edge.service.config import ServiceConfig

BY_CONFIGURATION = "configuration file"

Key = Literal["mode", "model"]


def was_edited(connection: sqlite3.Connection, config: ServiceConfig, key: Key) -> bool:
    """Whether the file has the last word. What its model's folder holds plays no part."""
    if (said := read_fact(connection, f"configured_{key}")) is not None:
        return set(json.loads(said)).isdisjoint(_spellings(config, key))
    # A history with no such note has only its log, which names a model by its id and not by its folder.
    if key == "model":
        log = changes_of(connection, "model", "rollback")
        is_first_named = config.model and not any(change.value for change in log if change.who == BY_CONFIGURATION)
        return bool(is_first_named) or all(change.who == BY_CONFIGURATION for change in log[-1:])
    earlier = [change.value for change in changes_of(connection, "mode") if change.who == BY_CONFIGURATION]
    return earlier[-1:] != [config.mode]


def note_file(connection: sqlite3.Connection, config: ServiceConfig, key: Key) -> None:
    """Note what `config` says of `key`, so that it no longer counts as an edit. Call it as a choice is logged."""
    row = [f"configured_{key}", json.dumps(_spellings(config, key))]
    connection.execute("INSERT OR REPLACE INTO facts VALUES (?, ?)", row)


def as_on_disk(config: ServiceConfig) -> ServiceConfig:
    """The configuration with the edits that wait for the next start. An unreadable file holds up no operator."""
    with suppress(InputError, OSError):
        return ServiceConfig.load(config.path) if config.path else config
    return config


def _spellings(config: ServiceConfig, key: Key) -> list[str]:
    """A model's folder as written and in full: neither moving the file nor spelling the path anew is an edit."""
    if key == "mode":
        return [config.mode]
    return [config.model_as_written, str(config.model.resolve())] if config.model else [""]
