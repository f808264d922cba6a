"""Building ONNX graphs one operation at a time."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from platevision.core.arrays import Array
from platevision.models.scaling import Scaling

# onnx's own defaults are newer than onnxruntime accepts.
OPSET = 17
IR_VERSION = 10

Shape = Sequence[int | str]  # a name stands for any length


class Graph:
    """An ONNX graph under construction. Tensors go by name, and an array given in place of a name becomes a constant.

    graph = Graph()
    scaled = graph.op("Mul", graph.input("x", ["rows", 3]), np.array([1.0, 2.0, 3.0]))
    content = graph.serialise(y=(scaled, ["rows", 3]))
    """

    def __init__(self, float_type: type[np.floating[Any]] = np.float32) -> None:
        self._float_type = np.dtype(float_type)
        self._inputs: list[onnx.ValueInfoProto] = []
        self._constants: list[onnx.TensorProto] = []
        self._nodes: list[onnx.NodeProto] = []

    def input(self, name: str, shape: Shape) -> str:
        """Declare an input of the graph's float type, and return its name."""
        self._inputs.append(self._declare(name, shape))
        return name

    def op(self, kind: str, *operands: str | Array, **attributes: Any) -> str:
        """Add the ONNX operator `kind`, such as "Mul", and return the name of its one output."""
        names = [each if isinstance(each, str) else self._constant(each) for each in operands]
        result = f"{kind.lower()}_{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, names, [result], **attributes))
        return result

    def affine(self, values: str, weights: Array, bias: Array) -> str:
        """Add values @ weights + bias, and return the result's name."""
        return self.op("Add", self.op("MatMul", values, weights), bias)

    def standardise(self, values: str, scaling: Scaling) -> str:
        """Add the z-score (values - mean) / scale, and return the result's name."""
        return self.op("Mul", self.op("Sub", values, scaling.mean), 1 / scaling.scale)

    def serialise(self, **outputs: tuple[str, Shape]) -> bytes:
        """Check the graph and return its file's content. Each keyword is an output, with its tensor and shape."""
        renames = [helper.make_node("Identity", [tensor], [name]) for name, (tensor, _) in outputs.items()]
        declared = [self._declare(name, shape) for name, (_, shape) in outputs.items()]
        graph = helper.make_graph(self._nodes + renames, "platevision", self._inputs, declared, self._constants)
        model = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
        onnx.checker.check_model(model, full_check=True)
        return bytes(model.SerializeToString())

    def _constant(self, values: Array) -> str:
        values = np.asarray(values)
        if values.dtype.kind == "f":
            values = values.astype(self._float_type)
        name = f"constant_{len(self._constants)}"
        self._constants.append(numpy_helper.from_array(values, name))
        return name

    def _declare(self, name: str, shape: Shape) -> onnx.ValueInfoProto:
        return helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(self._float_type), shape)
