"""A fully connected PReLU network. Its parameters are one flat vector, which Adam and BWO both work on."""

from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from platevision.core.arrays import Array
from platevision.models.onnx_graphs import Graph

INITIAL_SLOPE = 0.25  # of PReLU below zero; each hidden layer learns its own


class Layer(NamedTuple):
    """One layer's weights, (inputs, outputs), and bias, (outputs,), as views into the flat parameter vector."""

    weights: Array
    bias: Array


class Examples(NamedTuple):
    """Inputs with their targets and loss weights, for training or validation."""

    inputs: Array  # (rows, ..., inputs)
    targets: Array  # (rows, ..., outputs)
    weights: Array  # of each squared error; broadcasts against targets

    def take(self, rows: Array | slice) -> "Examples":
        """Select rows."""
        return Examples(*(values[rows] for values in self))


@dataclass(frozen=True)
class Perceptron:
    """The architecture of a multilayer perceptron. It holds no parameters: methods take them as a flat vector."""

    sizes: tuple[int, ...]  # inputs, each hidden layer, outputs
    centred: bool = False  # the loss ignores a constant offset along axis 1, as suits the lanes of a contour

    @property
    def weight_count(self) -> int:
        """The number of weights and biases. The PReLU slopes follow them in the parameter vector."""
        return sum((inputs + 1) * outputs for inputs, outputs in pairwise(self.sizes))

    def initial(self, rng: np.random.Generator) -> Array:
        """Draw starting parameters by He initialisation, with the last layer's weights scaled by 0.1."""
        parameters = self.with_slopes(np.zeros(self.weight_count))
        layers = self._layers(parameters)
        for layer in layers:
            layer.weights[:] = rng.normal(0, np.sqrt(2 / len(layer.weights)), layer.weights.shape)
        layers[-1].weights[:] *= 0.1
        return parameters

    def with_slopes(self, weights: Array) -> Array:
        """Append the initial PReLU slopes to `weights`, (weight_count,), to make a whole parameter vector."""
        return np.concatenate([weights, np.full(len(self.sizes) - 2, INITIAL_SLOPE)], dtype=np.float32)

    def predict(self, parameters: Array, inputs: Array) -> Array:
        """Run the network, from (..., inputs) to (..., outputs)."""
        *hidden, last = self._layers(parameters)
        values = inputs.reshape(-1, self.sizes[0])
        for layer, slope in zip(hidden, parameters[self.weight_count :], strict=True):
            values = values @ layer.weights + layer.bias
            values += (slope - 1) * np.minimum(values, 0)
        return np.asarray(values @ last.weights + last.bias).reshape(*inputs.shape[:-1], -1)

    def loss(self, parameters: Array, examples: Examples) -> float:
        """The mean of the weighted squared errors."""
        errors = self._errors(self.predict(parameters, examples.inputs), examples)
        return float(np.mean(examples.weights * errors**2))

    def gradient(self, parameters: Array, examples: Examples, dropout: float, rng: np.random.Generator) -> Array:
        """The gradient of `loss` by backpropagation, (parameters,), with inverted dropout at the rate `dropout`."""
        layers, slopes = self._layers(parameters), parameters[self.weight_count :]
        values = [examples.inputs.reshape(-1, self.sizes[0])]
        below_zero, masks = [], []
        for layer, slope in zip(layers[:-1], slopes, strict=True):
            sums = values[-1] @ layer.weights + layer.bias
            below_zero.append(np.minimum(sums, 0))
            sums += (slope - 1) * below_zero[-1]
            if dropout:
                masks.append((rng.random(sums.shape, np.float32) >= dropout) / np.float32(1 - dropout))
                sums *= masks[-1]
            values.append(sums)
        outputs = (values[-1] @ layers[-1].weights + layers[-1].bias).reshape(examples.targets.shape)
        delta = (examples.weights * self._errors(outputs, examples) * (2 / outputs.size)).reshape(-1, self.sizes[-1])

        gradient = np.empty_like(parameters)
        for index, part in reversed(list(enumerate(self._layers(gradient)))):
            part.weights[:] = values[index].T @ delta
            part.bias[:] = np.ones(len(delta), delta.dtype) @ delta
            if index:
                delta = np.dot(delta, layers[index].weights.T)
                if dropout:
                    delta *= masks[index - 1]
                gradient[self.weight_count + index - 1] = np.vdot(delta, below_zero[index - 1])
                delta *= 1 + (slopes[index - 1] - 1) * (below_zero[index - 1] < 0)
        return gradient

    def add_to(self, graph: Graph, parameters: Array, inputs: str) -> str:
        """Add the network to an ONNX graph, reading the tensor `inputs`, and return the name of its output."""
        *hidden, last = self._layers(parameters)
        for layer, slope in zip(hidden, parameters[self.weight_count :], strict=True):
            # PReLU with one slope a layer is LeakyRelu, which onnxruntime runs faster.
            inputs = graph.op("LeakyRelu", graph.affine(inputs, *layer), alpha=float(slope))
        return graph.affine(inputs, *last)

    def _errors(self, outputs: Array, examples: Examples) -> Array:
        errors = outputs - examples.targets
        return np.asarray(errors - errors.mean(axis=1, keepdims=True) if self.centred else errors)

    def _layers(self, parameters: Array) -> list[Layer]:
        layers, start = [], 0
        for inputs, outputs in pairwise(self.sizes):
            block = parameters[start : start + (inputs + 1) * outputs].reshape(inputs + 1, outputs)
            layers.append(Layer(block[:-1], block[-1]))
            start += block.size
        return layers
