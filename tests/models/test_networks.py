import numpy as np
import pytest
from sklearn.metrics import mean_absolute_percentage_error, r2_score

from platevision.models import metrics
from platevision.models.bundles import Network
from platevision.models.networks.fitting import Schedule, fit, search_start
from platevision.models.networks.perceptron import Examples, Perceptron
from platevision.models.onnx_graphs import Graph
from platevision.models.optimisers.beluga import BelugaWhales


@pytest.mark.parametrize(("centred", "dropout"), [(False, 0), (True, 0), (False, 0.3)])
def test_the_gradient_agrees_with_finite_differences(centred, dropout):
    rng, network = np.random.default_rng(0), Perceptron((3, 5, 4, 2), centred)
    parameters = network.initial(rng) + rng.normal(0, 0.3, network.weight_count + 2)
    examples = Examples(rng.normal(size=(1, 6, 3)), rng.normal(size=(1, 6, 2)), np.full((1, 1, 1), 0.7))
    if dropout:
        examples = Examples(examples.inputs[:, 0], examples.targets[:, 0], np.ones((1, 1)))
    # For one example, dropout is the same as scaling the weights that leave each unit.
    draws, scales = np.random.default_rng(1), np.ones_like(parameters)
    for layer in network._layers(scales)[1:]:
        layer.weights[:] = (draws.random((len(layer.weights), 1), np.float32) >= dropout) / (1 - dropout)
    steps = 1e-6 * np.eye(len(parameters))
    losses = np.array([[network.loss((parameters + s * step) * scales, examples) for s in (1, -1)] for step in steps])
    gradient = network.gradient(parameters, examples, dropout, np.random.default_rng(1))
    np.testing.assert_allclose(gradient, (losses[:, 0] - losses[:, 1]) / 2e-6, atol=1e-5)


def test_a_network_learns_a_curve_and_runs_the_same_in_onnx():
    rng, network = np.random.default_rng(0), Perceptron((2, 24, 24, 1))
    inputs = rng.uniform(-2, 2, (600, 2)).astype(np.float32)
    examples = Examples(inputs, np.sin(inputs[:, :1]) * inputs[:, 1:], np.ones((600, 1), np.float32))
    training, held = examples.take(slice(500)), examples.take(slice(500, None))
    initial = network.initial(rng)
    start = search_start(network, initial, 0.1, training, BelugaWhales(8, 8), rng)
    assert network.loss(start, training) < network.loss(initial, training)
    parameters, _ = fit(network, start, training, held, Schedule(1500, 64, 1e-2), rng)
    assert network.loss(parameters, held) < 0.01 * held.targets.var()

    graph = Graph()
    onnx = graph.serialise(y=(network.add_to(graph, parameters, graph.input("x", ["rows", 2])), ["rows", 1]))
    np.testing.assert_allclose(Network(onnx)(inputs), network.predict(parameters, inputs), atol=1e-5)


def test_whales_find_a_minimum_off_the_origin_within_bounds():
    tried, bound = [], np.ones(3)

    def cost(position):
        tried.append(position.copy())
        return float(((position - [0.3, -0.2, 0.1]) ** 2).sum())

    search = BelugaWhales(30, 80).minimise(cost, -bound, bound, np.random.default_rng(0))
    assert search.costs == sorted(search.costs, reverse=True)
    assert cost(search.best) == search.costs[-1] < search.costs[0] / 10
    assert np.abs(tried).max() <= 1


def test_metrics_agree_with_scikit_learn():
    rng = np.random.default_rng(0)
    truth = rng.uniform(1, 5, (40, 3))
    predicted = truth + rng.normal(0, 0.3, truth.shape)
    assert metrics.r_squared(truth, predicted) == pytest.approx(r2_score(truth, predicted))
    assert metrics.mape_percent(truth, predicted) == pytest.approx(
        100 * mean_absolute_percentage_error(truth, predicted)
    )
    assert np.isnan(metrics.r_squared(np.ones(3), np.zeros(3)))
