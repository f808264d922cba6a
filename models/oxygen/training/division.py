"""Recursive division of the feature space, with a model of its own in each part."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.validation import check_is_fitted, validate_data

from platevision.core.arrays import Array
from platevision.models.onnx_graphs import Graph
from platevision.models.oxygen.training.part_search import MIN_SEARCH_ROWS, Family, search_part
from platevision.models.tabular.training.export import add_to_graph
from platevision.models.tabular.training.model_selection import fit_clone


class Condition(NamedTuple):
    """One side of a split: input number `feature` is above `threshold`, or else at or below it."""

    feature: int
    threshold: float
    above: bool


@dataclass(frozen=True)
class Part:
    """A region of the feature space, where all the conditions hold, and the model for it."""

    conditions: tuple[Condition, ...]
    model: Any  # unfitted, with its settings chosen


def satisfies(x: Array, conditions: tuple[Condition, ...]) -> Array:
    """Flag the rows of `x`, (rows, inputs), for which all the conditions hold."""
    inside = np.ones(len(x), dtype=bool)
    for feature, threshold, above in conditions:
        inside &= (x[:, feature] > threshold) == above
    return inside


def divide(x: Array, y: Array, max_depth: int, min_rows: int) -> list[tuple[Condition, ...]]:
    """Divide the feature space by a regression tree (CART), and return each leaf's conditions.

    Each split is at the threshold that leaves the least squared error about each side's mean.
    """
    if max_depth == 0:
        return [()]
    tree = DecisionTreeRegressor(max_depth=max_depth, min_samples_leaf=min_rows, random_state=0).fit(x, y).tree_

    def parts_below(node: int, conditions: tuple[Condition, ...]) -> list[tuple[Condition, ...]]:
        if tree.children_left[node] < 0:
            return [conditions]
        split = int(tree.feature[node]), float(tree.threshold[node])
        return [
            *parts_below(tree.children_left[node], (*conditions, Condition(*split, above=False))),
            *parts_below(tree.children_right[node], (*conditions, Condition(*split, above=True))),
        ]

    return parts_below(0, ())


@dataclass(eq=False, repr=False)  # scikit-learn supplies the repr
class DividedRegressor(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """Divides standardised rows, and fits a grid-searched SVR or MLP in each part.

    `widen` lets the search leave the published grids. Given `parts`, it keeps their splits and settings and only fits.
    """

    max_depth: int = 2
    min_rows: int = 100
    family: Family = "best"
    widen: bool = True
    parts: list[Part] | None = None
    random_state: int | None = 0

    def plan(self, x: Array, y: Array) -> list[Part]:
        """Divide `x`, (rows, inputs), by `y`, (rows,), and grid-search each part's model, leaving it unfitted."""
        parts = []
        for conditions in divide(x, y, self.max_depth, self.min_rows):
            inside = satisfies(x, conditions)
            model = search_part(x[inside], y[inside], self.family, self.widen, self.random_state)
            parts.append(Part(conditions, model))
        return parts

    def fit(self, x: Array, y: Array) -> Self:
        """Fit each part's model to its rows of `x`, (rows, inputs), and `y`, (rows,)."""
        x, y = validate_data(self, x, y, dtype=np.float64, y_numeric=True)
        self.parts_ = self.parts or self.plan(x, y.astype(float))
        self.models_ = []
        for part in self.parts_:
            inside = satisfies(x, part.conditions)
            # A validation fold may leave a given part almost empty.
            rows = inside if inside.sum() >= min(self.min_rows, MIN_SEARCH_ROWS) else np.ones_like(inside)
            self.models_.append(fit_clone(part.model, x[rows], y[rows]))
        return self

    def predict(self, x: Array) -> Array:
        """Predict (rows,), each row by the model of its own part."""
        check_is_fitted(self)
        x = validate_data(self, x, dtype=np.float64, reset=False)
        y = np.empty(len(x))
        for part, model in zip(self.parts_, self.models_, strict=True):
            if (inside := satisfies(x, part.conditions)).any():
                y[inside] = model.predict(x[inside])
        return y


@add_to_graph.register(DividedRegressor)
def _divided(divided: DividedRegressor, graph: Graph, x: str) -> str:
    """Every part's model runs on every row; all results but that of the row's own part are set to 0."""
    results = []
    for part, model in zip(divided.parts_, divided.models_, strict=True):
        result = add_to_graph(model, graph, x)
        for feature, threshold, above in part.conditions:
            value = graph.op("Gather", x, np.array([feature], dtype=np.int64), axis=1)
            holds = graph.op("Greater" if above else "LessOrEqual", value, np.array(threshold))
            result = graph.op("Where", holds, result, np.array(0.0))
        results.append(result)
    return graph.op("Sum", *results)
