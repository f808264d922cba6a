"""Small plant tables, models of them from the baselines alone, and what the commands write."""

import csv

import numpy as np

from platevision.models.tabular.predictor import TableModel
from platevision.models.tabular.training.dataset import TrainingOptions, build_dataset, read_targets
from platevision.models.tabular.training.model_selection import select_model
from platevision.models.tabular.training.report import METRICS, summarise
from platevision.models.tabular.training.saving import save_model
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


def dataset(table, **options):
    return build_dataset(table, read_targets(table, ["y"]), {"y": "the target"}, TrainingOptions(**options))


def selection_of(data, **options):
    return select_model(data, {}, TrainingOptions(**options), lambda *_: None)


def model_of(table, folder):
    selection = selection_of(dataset(table))
    save_model(selection, summarise(selection, METRICS), "oxygen", folder, "")
    return TableModel.load(folder)
