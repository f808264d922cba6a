"""Fitted estimators as ONNX operations."""

from functools import singledispatch
from typing import Any

import numpy as np
from onnx import TensorProto
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import RidgeCV
from sklearn.pipeline import Pipeline

from platevision.core.arrays import Array
from platevision.models.onnx_graphs import Graph
from platevision.models.tabular.training.averaging import Ensemble
from platevision.models.tabular.training.cleaning import Preprocessing
from platevision.models.tabular.training.projections import Projection
from platevision.models.tabular.training.svr import MultiOutputSVR
from platevision.models.tabular.training.trees import Forests


def export_ensemble(ensemble: Ensemble, preprocessing: Preprocessing, lower_bounds: Array) -> bytes:
    """Export an ensemble that works on standardised values, as one ONNX file in the user's units.

    Outputs are raised to `lower_bounds`, (targets,). The graph is in double precision: a wide kernel's weights are huge
    and cancel, which single precision turns into noise.
    """
    graph, inputs, targets = Graph(np.float64), preprocessing.inputs.scaling, preprocessing.targets
    x = graph.standardise(graph.input("inputs", ["rows", len(inputs.mean)]), inputs)
    members = zip(ensemble.estimators, ensemble.weights * targets.scale, strict=True)
    terms = [graph.op("Mul", add_to_graph(estimator, graph, x), weights) for estimator, weights in members]
    y = graph.op("Sum", *terms, targets.mean)
    return graph.serialise(targets=(graph.op("Max", y, lower_bounds), ["rows", len(lower_bounds)]))


@singledispatch
def add_to_graph(estimator: Any, graph: Graph, x: str) -> str:
    """Add what the estimator does to the tensor `x`, and return the result, of shape (rows, outputs)."""
    raise TypeError(f"no ONNX form is known for {type(estimator).__name__}")


@add_to_graph.register(Pipeline)
def _pipeline(pipeline: Pipeline, graph: Graph, x: str) -> str:
    for _, step in pipeline.steps:
        x = add_to_graph(step, graph, x)
    return x


@add_to_graph.register(DummyRegressor)
def _constant(model: DummyRegressor, graph: Graph, x: str) -> str:
    return graph.affine(x, np.zeros((model.n_features_in_, model.n_outputs_)), model.constant_)


@add_to_graph.register(RidgeCV)
def _linear(model: RidgeCV, graph: Graph, x: str) -> str:
    return graph.affine(x, np.atleast_2d(model.coef_).T, model.intercept_)


@add_to_graph.register(Projection)
def _projection(projection: Projection, graph: Graph, x: str) -> str:
    return graph.affine(x, projection.matrix_, -projection.mean_ @ projection.matrix_)


@add_to_graph.register(MultiOutputSVR)
def _svr(svr: MultiOutputSVR, graph: Graph, x: str) -> str:
    model = svr.model_
    landmarks, rate = model.landmarks, 1 / (2 * model.width**2)
    own_part = graph.op("MatMul", graph.op("Mul", x, x), np.full((landmarks.shape[1], 1), rate))
    other_parts = graph.affine(x, 2 * rate * landmarks.T, -rate * (landmarks**2).sum(axis=1))
    kernel = graph.op("Exp", graph.op("Sub", other_parts, own_part))
    return graph.op("Add", graph.op("MatMul", kernel, model.weights), graph.affine(x, model.slopes, model.bias))


@add_to_graph.register(Forests)
def _forests(model: Forests, graph: Graph, x: str) -> str:
    """Every row walks down all the trees at once, a level at a time. A leaf leads to itself."""
    trees = [estimator.tree_ for forest in model.forests_ for estimator in forest]
    counts = [tree.node_count for tree in trees]
    roots = np.cumsum([0, *counts[:-1]])

    def joined(attribute: str) -> Array:
        return np.concatenate([getattr(tree, attribute) for tree in trees])

    def children(side: str) -> Array:
        return np.where(joined(side) < 0, np.arange(sum(counts)), joined(side) + roots.repeat(counts))

    by_node = (joined("feature").clip(0), joined("threshold"), children("children_left"), children("children_right"))
    tables = [graph.op("Identity", table) for table in by_node]  # stored once, and used at every level
    # scikit-learn's trees see their inputs in single precision.
    x = graph.op("Cast", graph.op("Cast", x, to=TensorProto.FLOAT), to=TensorProto.DOUBLE)
    starts = graph.affine(x, np.zeros((model.n_features_in_, len(trees))), roots.astype(float))
    nodes = graph.op("Cast", starts, to=TensorProto.INT64)
    for _ in range(max(tree.max_depth for tree in trees)):
        feature, threshold, left, right = (graph.op("Gather", table, nodes) for table in tables)
        goes_right = graph.op("Greater", graph.op("GatherElements", x, feature, axis=1), threshold)
        nodes = graph.op("Where", goes_right, right, left)
    mean_by_target = np.eye(len(model.forests_)).repeat([*map(len, model.forests_)], axis=0) / model.trees
    return graph.op("MatMul", graph.op("Gather", joined("value")[:, 0, 0], nodes), mean_by_target)
