"""Running a small backbone in ONNX Runtime. On one small image, PyTorch spends most of its time between kernels.

PyTorch's own exporter takes seconds, so the few operations of a MobileNetV3 are translated here.
"""

import ctypes
import os
from collections.abc import Callable
from typing import Any
from weakref import WeakKeyDictionary

import torch
from torch import Tensor, nn
from torch.overrides import TorchFunctionMode

_MOST_VALUES = 8 * 3 * 128**2  # on larger batches PyTorch is as fast, and uses every core
_ACTIVATIONS: dict[str, tuple[str, dict[str, float]]] = {
    "relu": ("Relu", {}),
    "hardswish": ("HardSwish", {}),
    "hardsigmoid": ("HardSigmoid", {"alpha": 1 / 6}),
}

# Kept apart from the networks, so that they can still be copied, pickled and saved.
_sessions: WeakKeyDictionary[nn.Module, tuple[list[bytes], Any]] = WeakKeyDictionary()


def run(network: nn.Module, images: Tensor) -> list[Tensor]:
    """`network(images)`, for a network that gives a list of maps; through the runtime where that is faster."""
    if torch.compiler.is_compiling() or not torch.is_inference_mode_enabled() or torch.is_autocast_enabled("cpu"):
        return network(images)
    if not images.is_cpu or images.dtype != torch.float32 or images.numel() > _MOST_VALUES:
        return network(images)
    weights = _weights(network)
    known, session = _sessions.get(network, (None, None))
    if known != weights:
        _, session = _sessions[network] = weights, _session(network, images)
    if session is None:
        return network(images)
    return [torch.from_numpy(output) for output in session.run(None, {"images": images.contiguous().numpy()})]


def _weights(network: nn.Module) -> list[bytes]:
    """The bytes themselves, as weights can change without PyTorch counting it. `parameters()` would take too long."""
    modules: list[Any] = [network]
    for module in modules:
        modules += module._modules.values()
    weights = (weight for module in modules for weight in module._parameters.values() if weight is not None)
    return [ctypes.string_at(weight.data_ptr(), weight.nbytes) for weight in weights if weight.is_cpu]


def _session(network: nn.Module, images: Tensor) -> Any:
    """None for a network with other operations."""
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # or else it reports to its maker
    import onnxruntime

    with _Recorder(images) as recorder:
        maps = network(images)
    if not recorder.understood:
        return None
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1  # a second thread gains little, and would fight PyTorch's for the cores
    return onnxruntime.InferenceSession(recorder.onnx(maps), options, ["CPUExecutionProvider"])


class _Recorder(TorchFunctionMode):
    """Writes down the operations of one pass, as ONNX names them."""

    def __init__(self, images: Tensor) -> None:
        super().__init__()
        self.names = {images: "images"}
        self.constants: list[Tensor] = []
        self.steps: list[tuple[str, list[str], list[str], dict[str, Any]]] = []
        self.understood = True

    def __torch_function__(self, func: Callable[..., Any], types: Any, args: Any = (), kwargs: Any = None) -> Any:
        output = func(*args, **kwargs or {})
        if not isinstance(output, Tensor):
            return output
        name, tensors = func.__name__, [value for value in args if isinstance(value, Tensor)]
        attributes: dict[str, Any] = {}
        if name == "conv2d" and len(args) == 7 and isinstance(args[4], tuple):
            operation = "Conv"
            attributes = {"strides": args[3], "pads": args[4] * 2, "dilations": args[5], "group": args[6]}
        elif name == "mean" and (args[1:], kwargs) == (((2, 3),), {"keepdim": True}):
            operation = "GlobalAveragePool"
        elif name in ("add", "mul") and len(tensors) == 2 and not kwargs:
            operation = name.capitalize()
        elif name in _ACTIVATIONS:
            operation, attributes = _ACTIVATIONS[name]
        else:
            self.understood = False
            return output
        for tensor in tensors:
            if tensor not in self.names:
                self.names[tensor] = f"constant{len(self.constants)}"
                self.constants.append(tensor)
        inputs = [self.names[tensor] for tensor in tensors]
        self.names[output] = f"map{len(self.steps)}"
        self.steps.append((operation, inputs, [self.names[output]], attributes))
        return output

    def onnx(self, maps: list[Tensor]) -> bytes:
        from onnx import TensorProto, helper, numpy_helper

        graph = helper.make_graph(
            [helper.make_node(operation, inputs, outputs, **rest) for operation, inputs, outputs, rest in self.steps],
            "backbone",
            [helper.make_tensor_value_info("images", TensorProto.FLOAT, ["batch", 3, "height", "width"])],
            [helper.make_tensor_value_info(self.names[own], TensorProto.FLOAT, None) for own in maps],
            [numpy_helper.from_array(own.detach().contiguous().numpy(), self.names[own]) for own in self.constants],
        )
        return helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)]).SerializeToString()
