"""Small plant tables, and what the commands write."""

import csv

import numpy as np

from platevision.tables.reading import read_table
from platevision.tables.rows import write_table


def saved(path, columns):
    cells = [column.tolist() if isinstance(column, np.ndarray) else column for column in columns.values()]
    write_table(path, list(columns), zip(*cells, strict=True))
    return read_table(path)


def rows_of(path):
    with path.open(newline="", encoding="utf-8") as file:
        return list(csv.DictReader(file))


def plain_columns(count=200, seed=0):
    """Three inputs, and a target y that follows two of them with a scatter of 0.1."""
    a, b, c, noise = np.random.default_rng(seed).uniform(-1.7, 1.7, (4, count))
    return {"a": a, "b": b, "c": c, "y": 3 * a - b + 0.1 * noise}
