"""Turning an ONNX graph's inner convs to 8-bit arithmetic, with ONNX Runtime's quantiser."""

import tempfile
from collections.abc import Iterable
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantType, quantize_static

from indzoo.export.gptq import round_weights
from indzoo.export.graph_rewrites import CHANNELS_AT_A_TIME

_REARRANGING = ("Transpose", "Reshape", "Slice")
_BETWEEN_CONVS = ("Relu", "Add", "Resize", *_REARRANGING)


class _Batches(CalibrationDataReader):
    def __init__(self, batches: Iterable[np.ndarray]) -> None:
        self.feeds = ({"images": batch} for batch in batches)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self.feeds, None)


def quantize(graph: onnx.ModelProto, batches: list[np.ndarray]) -> onnx.ModelProto:
    """Returns the graph in 8 bits. Each layer's 256 levels span the values that it takes on `batches`."""
    convs = _wide_convs(graph.graph)
    if not convs:
        return graph
    round_weights(graph, convs, batches)
    with tempfile.TemporaryDirectory() as scratch:
        path = Path(scratch, "graph.onnx")
        quantize_static(
            graph,
            path,
            _Batches(batches),
            per_channel=True,
            reduce_range=True,  # weights of 7 bits: with 8, the sums overflow on a line computer without VNNI
            activation_type=QuantType.QUInt8,
            nodes_to_quantize=_nodes_to_quantize(graph.graph, convs),
        )
        return onnx.load(path)


def _wide_convs(graph: onnx.GraphProto) -> set[str]:
    """Returns the names of the convs that have enough channels to gain from 8 bits."""
    stored = {weights.name: weights.dims for weights in graph.initializer}
    convs = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in stored]
    shapes = {conv.name: stored[conv.input[1]] for conv in convs}  # outputs, inputs, height, width
    if any(_is_grouped(conv) and shapes[conv.name][2] > 1 for conv in convs):
        # Round a mobile backbone's depthwise convs, channels differ a hundredfold in size and can't share 256 levels.
        shapes = {name: shape for name, shape in shapes.items() if shape[2] > 1}
    return {name for name, shape in shapes.items() if min(shape[:2]) >= CHANNELS_AT_A_TIME}


def _is_grouped(conv: onnx.NodeProto) -> bool:
    return any(attribute.name == "group" and attribute.i > 1 for attribute in conv.attribute)


def _nodes_to_quantize(graph: onnx.GraphProto, convs: set[str]) -> list[str]:
    """Returns the names of the convs and of the steps round them, so that values stay in 8 bits from conv to conv.

    After the last conv the values are grey levels and sizes, and sums of those stay in float.
    """
    reaches_a_conv = _values_that_reach(graph, convs, through=_BETWEEN_CONVS)
    rearranged_for_a_conv = _values_that_reach(graph, convs, through=_REARRANGING)
    in_8_bits: set[str] = set()
    names = []
    for node in graph.node:
        reads_8_bits = not in_8_bits.isdisjoint(node.input)
        if node.op_type in _REARRANGING:  # bytes are moved faster than floats
            is_chosen = node.input[0] in in_8_bits or node.output[0] in rearranged_for_a_conv
        elif node.op_type == "Relu":
            is_chosen = reads_8_bits
        elif node.op_type in _BETWEEN_CONVS:
            is_chosen = reads_8_bits and node.output[0] in reaches_a_conv
        else:
            is_chosen = node.name in convs
        if is_chosen:
            names.append(node.name)
            in_8_bits.update(node.output)
    return names


def _values_that_reach(graph: onnx.GraphProto, convs: set[str], through: tuple[str, ...]) -> set[str]:
    """Returns the names of the values that reach one of the convs by these operators alone."""
    values: set[str] = set()
    for node in reversed(graph.node):
        if node.name in convs or (node.op_type in through and node.output[0] in values):
            values.update(node.input if node.op_type == "Add" else node.input[:1])  # the rest are weights and shapes
    return values
