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
    """Each layer's 256 levels span the values that it takes on `batches`."""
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
            nodes_to_quantize=_with_steps_between(graph.graph, convs),
        )
        return onnx.load(path)


def _wide_convs(graph: onnx.GraphProto) -> set[str]:
    stored = {weights.name: weights.dims for weights in graph.initializer}
    convs = [node for node in graph.node if node.op_type == "Conv" and node.input[1] in stored]
    shapes = {conv.name: stored[conv.input[1]] for conv in convs}  # outputs, inputs, height, width
    if any(_is_grouped(conv) and shapes[conv.name][2] > 1 for conv in convs):
        # Round a mobile backbone's depthwise convs, channels differ a hundredfold in size and can't share 256 levels.
        shapes = {name: shape for name, shape in shapes.items() if shape[2] > 1}
    return {name for name, shape in shapes.items() if min(shape[:2]) >= CHANNELS_AT_A_TIME}


def _is_grouped(conv: onnx.NodeProto) -> bool:
    return any(attribute.name == "group" and attribute.i > 1 for attribute in conv.attribute)


def _with_steps_between(graph: onnx.GraphProto, convs: set[str]) -> list[str]:
    """So that values stay in 8 bits from one conv to the next, and are rearranged as bytes.

    After the last conv they are grey levels and sizes, and sums of those stay in float.
    """
    before_conv, only_rearranged, names = set[str](), set[str](), []
    for node in reversed(graph.node):
        if node.name in convs or (node.op_type in _BETWEEN_CONVS and node.output[0] in before_conv):
            before_conv.update(node.input)
        if node.name in convs or (node.op_type in _REARRANGING and node.output[0] in only_rearranged):
            only_rearranged.add(node.input[0])
    in_8_bits = set[str]()
    for node in graph.node:
        rearranges = node.op_type in _REARRANGING and (node.input[0] in in_8_bits or node.output[0] in only_rearranged)
        leads_on = node.op_type == "Relu" or (node.op_type in _BETWEEN_CONVS and node.output[0] in before_conv)
        links = leads_on and in_8_bits.intersection(node.input)
        if node.name in convs or rearranges or links:
            names.append(node.name)
            in_8_bits.update(node.output)
    return names
