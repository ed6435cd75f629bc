"""A BERT-family transformer as an ONNX graph of ONNX Runtime's fused operators, in int8 or float32.

The graph takes one text at a time. So it needs no padding, and a vector never depends on
its batch mates, as it would when activations are quantised over a batch.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from toolsift_indexes import Vectors

CONTRIB = "com.microsoft"
# Without VNNI, x86 adds pairs of products in 16 bits, which full-range weights overflow.
WEIGHT_RANGE = 63


def quantise_rows(matrix: Vectors, limit: int) -> tuple[np.ndarray[Any, np.dtype[np.int8]], Vectors]:
    scales = np.maximum(np.abs(matrix).max(axis=1), 1e-12) / limit
    return np.rint(matrix / scales[:, None]).astype(np.int8), scales


class _Builder:
    def __init__(self, weights: Mapping[str, Vectors], epsilon: float, int8: bool) -> None:
        self.weights = weights
        self.epsilon = epsilon
        self.int8 = int8
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[onnx.TensorProto] = []

    def op(self, kind: str, *inputs: str | np.ndarray[Any, Any], **attributes: Any) -> str:
        names = []
        for value in inputs:
            if not isinstance(value, str):
                self.constants.append(numpy_helper.from_array(value, f"constant{len(self.constants)}"))
            names.append(value if isinstance(value, str) else self.constants[-1].name)
        output = f"value{len(self.nodes)}"
        self.nodes.append(helper.make_node(kind, names, [output], **attributes))
        return output

    def linear(self, x: str, layer: str) -> str:
        weight, bias = self.weights[f"{layer}.weight"], self.weights[f"{layer}.bias"]
        if not self.int8:
            return self.op("Add", self.op("MatMul", x, weight.T), bias)
        rounded, scales = quantise_rows(weight, WEIGHT_RANGE)
        return self.op("DynamicQuantizeMatMul", x, rounded.T, scales, "", bias, domain=CONTRIB)

    def add_and_norm(self, x: str, skip: str, layer: str) -> str:
        gain, bias = (self.weights[f"{layer}.LayerNorm.{part}"] for part in ("weight", "bias"))
        return self.op("LayerNormalization", self.op("Add", x, skip), gain, bias, epsilon=self.epsilon)

    def block(self, x: str, context: str, mask: str, layer: str, heads: int) -> str:
        query = self.linear(x, f"{layer}.attention.self.query")
        key, value = (self.linear(context, f"{layer}.attention.self.{part}") for part in ("key", "value"))
        attended = self.op("MultiHeadAttention", query, key, value, "", "", mask, domain=CONTRIB, num_heads=heads)
        attended = self.linear(attended, f"{layer}.attention.output.dense")
        x = self.add_and_norm(attended, x, f"{layer}.attention.output")
        hidden = self.op("Gelu", self.linear(x, f"{layer}.intermediate.dense"), domain=CONTRIB)
        return self.add_and_norm(self.linear(hidden, f"{layer}.output.dense"), x, f"{layer}.output")


def build_graph(weights: Mapping[str, Vectors], *, layers: int, heads: int, epsilon: float, int8: bool) -> bytes:
    """Maps the embeddings of `words` and `positions` to the final states of the `wanted` tokens."""
    builder = _Builder(weights, epsilon, int8)
    x = builder.add_and_norm("words", "positions", "embeddings")
    for number in range(layers):
        kept, mask = x, "mask"
        if number == layers - 1:
            kept, mask = builder.op("Gather", x, "wanted", axis=1), builder.op("Gather", mask, "wanted", axis=2)
        x = builder.block(kept, x, mask, f"encoder.layer.{number}", heads)
    width = len(weights["embeddings.LayerNorm.bias"])
    inputs = [
        helper.make_tensor_value_info("words", onnx.TensorProto.FLOAT, (1, "tokens", width)),
        helper.make_tensor_value_info("positions", onnx.TensorProto.FLOAT, (1, "tokens", width)),
        helper.make_tensor_value_info("mask", onnx.TensorProto.FLOAT, (1, 1, "tokens", "tokens")),
        helper.make_tensor_value_info("wanted", onnx.TensorProto.INT64, ("states",)),
    ]
    states = helper.make_tensor_value_info(x, onnx.TensorProto.FLOAT, (1, "states", width))
    graph = helper.make_graph(builder.nodes, "encoder", inputs, [states], builder.constants)
    opsets = [helper.make_opsetid("", 17), helper.make_opsetid(CONTRIB, 1)]
    serialised: bytes = helper.make_model(graph, opset_imports=opsets, ir_version=8).SerializeToString()
    return serialised
