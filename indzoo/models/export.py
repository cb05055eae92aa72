"""One self-contained ONNX file of a model."""

import json
import logging
import warnings
from copy import deepcopy
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from indzoo.errors import InputError
from indzoo.io.files import replacing


class _Outputs(nn.Module):
    def __init__(self, model: Any) -> None:
        super().__init__()
        self.model = model

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.outputs(images).values())


def write_onnx(model: Any, path: Path, channels: int) -> None:
    """`model.outputs` as a graph for any batch and image size, with the model's description as metadata."""
    if path.suffix != ".onnx":
        raise InputError(f"An ONNX file's name must end in .onnx, which {path} does not.")
    if channels not in (1, 3):
        raise InputError(f"channels must be 1 (grey) or 3 (RGB), not {channels}.")
    model = deepcopy(model).cpu().float().eval()
    model._jit_is_scripting = True  # or else Lightning raises when the exporter looks at the `trainer` property
    example = torch.rand(2, channels, 75, 101)
    free = torch.export.Dim.DYNAMIC
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings(action="ignore"), torch.no_grad():
        program = torch.onnx.export(
            _Outputs(model).eval(),
            (example,),
            input_names=["images"],
            output_names=list(model.outputs(example)),
            dynamic_shapes=({0: free, 2: free, 3: free},),
            verbose=False,
        )
    assert program is not None
    batch, _, height, width = map(str, program.model.graph.inputs[0].shape or ())
    program.rename_axes({batch: "batch", height: "height", width: "width"})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this computer's paths in them
    header = model.header()
    described = {"model": header["class"], "bit_depth": header["bit_depth"], "card": header["card"], **model.metadata()}
    program.model.metadata_props.update({key: json.dumps(value) for key, value in described.items()})
    with replacing(path) as partial:
        program.save(partial, external_data=False)
