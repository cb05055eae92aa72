"""One self-contained ONNX file of a model, with all that its pipeline needs."""

import base64
import json
import logging
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from copy import deepcopy
from dataclasses import asdict
from pathlib import Path
from typing import Any

import onnx
import torch
from torch import Tensor, nn

from indzoo.errors import InputError
from indzoo.export.calibration import Calibration
from indzoo.export.graph_rewrites import rewrite_for_int8
from indzoo.export.quantize import quantize
from indzoo.io.files import PathLike, replacing
from indzoo.pipelines.base import MAIN
from indzoo.pipelines.exported import Exported
from indzoo.weights.checksum import BLANK, add_checksum

OPSET = 20  # fixed, so that a newer PyTorch doesn't write files that a line's older runtime refuses


class _Stage(nn.Module):
    def __init__(self, model: Any, stage: str) -> None:
        super().__init__()
        self.model, self.stage = model, stage

    def forward(self, images: Tensor) -> tuple[Tensor, ...]:
        return tuple(self.model.stages()[self.stage](images).values())


def write_onnx(model: Any, path: Path, channels: int, int8: PathLike | None = None) -> None:
    """Writes the model to `path`. With `int8`, a folder or video of usual images, it is written in 8 bits."""
    if path.suffix != ".onnx":
        raise InputError(f"An ONNX file's name must end in .onnx, which {path} does not.")
    if channels not in (1, 3):
        raise InputError(f"channels must be 1 (grey) or 3 (RGB), not {channels}.")
    calibration = None if int8 is None else Calibration(model, int8)
    model = deepcopy(model, {id(model.loss): None, id(model.pictures): {}}).cpu().float().eval()
    model._jit_is_scripting = True  # or else Lightning raises when the exporter looks at the `trainer` property
    rewrite_for_int8(model)
    graphs = {stage: _trace(model, stage, channels) for stage in model.stages()}
    data = _serialize(model, graphs)
    if calibration:
        original = Exported(path, data)
        for stage, batches in calibration.batches(original).items():
            with _quietly():
                graphs[stage] = quantize(graphs[stage], [original.as_input(batch, stage) for batch in batches])
        data = _serialize(model, graphs)
        drift = calibration.drift(original, Exported(path, data))
        if drift.moved:
            raise InputError(f"8 bits would change this model's answers, so export it without int8. {drift}")
        for problem in sorted(calibration.unreadable):
            print(f"Left out: {problem}")
        print(f"8 bits, against float32. {drift}")
    with replacing(path) as partial:
        partial.write_bytes(data)


def _serialize(model: Any, graphs: dict[str, onnx.ModelProto]) -> bytes:
    """Returns the file's bytes. Its graph is `model.outputs`, and its metadata holds any further stages' graphs."""
    header, pipeline = model.header(), model.pipeline()
    further = {stage: graph.SerializeToString() for stage, graph in graphs.items() if stage != MAIN}
    metadata = {
        "model": header["class"],
        "bit_depth": model.bit_depth,
        "card": header["card"],
        **model.metadata(),
        "camera": header["camera"],
        "pipeline": {"class": type(pipeline).__name__, "settings": asdict(pipeline)},
        "stages": {stage: base64.b64encode(graph).decode() for stage, graph in further.items()},
        "checksum": BLANK,
    }
    graph = deepcopy(graphs[MAIN])
    for key, value in metadata.items():
        graph.metadata_props.add(key=key, value=json.dumps(value, default=lambda number: number.tolist()))
    return add_checksum(graph.SerializeToString())


def _trace(model: Any, stage: str, channels: int) -> onnx.ModelProto:
    """Traces one stage, for any batch and image size."""
    channels = model.stage_channels().get(stage, channels)
    example = torch.rand(2, channels, 75, 101, generator=torch.Generator().manual_seed(0))
    free = torch.export.Dim.DYNAMIC
    with _quietly(), torch.no_grad():
        program = torch.onnx.export(
            _Stage(model, stage).eval(),
            (example,),
            input_names=["images"],
            output_names=list(model.stages()[stage](example)),
            dynamic_shapes=({0: free, 2: free, 3: free},),
            opset_version=OPSET,
            verbose=False,
        )
    assert program is not None
    batch, _, height, width = map(str, program.model.graph.inputs[0].shape or ())
    program.rename_axes({batch: "batch", height: "height", width: "width"})
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this computer's paths in them
    return program.model_proto


@contextmanager
def _quietly() -> Iterator[None]:
    """Silences the exporter's warnings, and the quantiser's advice, which would also set up the root logger."""
    root, handler = logging.getLogger(), logging.NullHandler()
    disabled = root.manager.disable
    root.addHandler(handler)
    logging.disable(logging.WARNING)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(disabled)
        root.removeHandler(handler)
