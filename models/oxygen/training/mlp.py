"""The oxygen paper's multilayer perceptron (MLP): one hidden layer of ReLU neurons, trained by Adam.

With the same seed it ends at the weights of scikit-learn's MLPRegressor. That one spends most of a step this small on
checking its arguments, and a grid search takes some 15,000 steps.
"""

from dataclasses import dataclass
from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, RegressorMixin

from platevision.core.arrays import Array
from platevision.models.networks.adam import Adam
from platevision.models.onnx_graphs import Graph
from platevision.models.tabular.training.export import add_to_graph

LEARNING_RATE, BATCH_ROWS = 0.01, 200
MIN_LOSS_GAIN = 1e-4
PATIENCE_EPOCHS = 40  # Adam's first overshoot outlasts the usual 10 when an epoch is a single step


@dataclass(eq=False, repr=False)  # scikit-learn supplies the repr
class Mlp(RegressorMixin, BaseEstimator):  # type: ignore[misc]
    """An MLP for one target. `alpha` is the penalty on its squared weights; it stops early once the loss is level."""

    neurons: int
    alpha: float
    epochs: int
    random_state: int | None = 0

    def fit(self, x: Array, y: Array) -> Self:
        """Fit to standardised `x`, (rows, inputs), and `y`, (rows,)."""
        rng = np.random.RandomState(self.random_state)
        parameters = np.concatenate([_glorot(x.shape[1], self.neurons, rng), _glorot(self.neurons, 1, rng)])
        # Both layers are views of `parameters`, and have their bias last.
        self.hidden_, self.output_ = (
            parameters[: -self.neurons - 1].reshape(-1, self.neurons),
            parameters[-self.neurons - 1 :],
        )
        adam = Adam(parameters, LEARNING_RATE)
        x, order = np.column_stack([x, np.ones(len(x))]), np.arange(len(x))
        least_loss, level_epochs = np.inf, 0
        for _ in range(self.epochs):
            order, loss = rng.permutation(order), 0.0
            for first in range(0, len(x), BATCH_ROWS):
                batch = order[first : first + BATCH_ROWS]
                batch_loss, gradient = self._loss_and_gradient(x[batch], y[batch])
                loss += batch_loss * len(batch) / len(x)
                adam.step(gradient)
            level_epochs = level_epochs + 1 if loss > least_loss - MIN_LOSS_GAIN else 0
            least_loss = min(least_loss, loss)
            if level_epochs > PATIENCE_EPOCHS:
                break
        return self

    def predict(self, x: Array) -> Array:
        """Predict (rows,) from (rows, inputs)."""
        return np.asarray(
            np.maximum(x @ self.hidden_[:-1] + self.hidden_[-1], 0) @ self.output_[:-1] + self.output_[-1]
        )

    def _loss_and_gradient(self, x: Array, y: Array) -> tuple[float, Array]:
        """Half the mean squared error with the penalty, and its gradient. The last column of `x` is 1, for the bias."""
        hidden_weights, output_weights = self.hidden_[:-1], self.output_[:-1]
        activations = np.maximum(x @ self.hidden_, 0)
        errors = activations @ output_weights + self.output_[-1] - y
        of_hidden = ((x.T * errors) @ (activations > 0).astype(float)) * output_weights
        of_hidden[:-1] += self.alpha * hidden_weights
        of_output = errors @ activations + self.alpha * output_weights
        penalty = self.alpha * (np.vdot(hidden_weights, hidden_weights) + output_weights @ output_weights)
        gradient = np.concatenate([of_hidden.ravel(), of_output, [errors.sum()]])
        return float(errors @ errors + penalty) / (2 * len(x)), gradient / len(x)


def _glorot(inputs: int, outputs: int, rng: np.random.RandomState) -> Array:
    """Draw a layer's starting weights and then its bias, flat, by Glorot's rule."""
    reach = np.sqrt(6 / (inputs + outputs))
    return rng.uniform(-reach, reach, (inputs + 1) * outputs)


@add_to_graph.register(Mlp)
def _mlp(model: Mlp, graph: Graph, x: str) -> str:
    activations = graph.op("Relu", graph.affine(x, model.hidden_[:-1], model.hidden_[-1]))
    return graph.affine(activations, model.output_[:-1, None], model.output_[-1:])
