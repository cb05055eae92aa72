"""An exported ONNX file as a model that predicts and streams, through ONNX Runtime."""

import base64
import json
import os
from contextlib import suppress
from importlib import import_module
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from onnxruntime.capi import onnxruntime_pybind11_state as runtime

from indzoo.errors import InputError
from indzoo.pipelines.base import MAIN, Pipeline, from_settings
from indzoo.pipelines.predictor import Predictor
from indzoo.weights.catalogue import FAMILIES
from indzoo.weights.checksum import damaged, is_intact
from indzoo.weights.migrations import upgrade_pipeline

_LOAD_ERRORS = (runtime.InvalidProtobuf, runtime.InvalidGraph, runtime.InvalidArgument, runtime.Fail)


class Exported(Predictor[Any]):
    """What `indzoo.load` gives for an .onnx file. It has `predict`, `stream` and `card`, and needs no PyTorch."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """`data` are the bytes of a file that is not written yet."""
        if data is None and not path.is_file():
            raise InputError(f"There is no exported file {path}.")
        self.path = path
        data = data or path.read_bytes()
        try:
            main = new_session(data)
        except _LOAD_ERRORS:
            raise InputError(f"{path} is cut off or damaged, or is not an ONNX file.") from None
        stored = main.get_modelmeta().custom_metadata_map
        if "checksum" not in stored:
            raise InputError(f"{path} holds a bare network. Export the weights again with this indzoo.")
        if not is_intact(data, stored["checksum"].strip('"')):
            raise damaged(path)
        self.card: dict[str, Any] = json.loads(stored["card"])
        self.camera = json.loads(stored["camera"])
        self._pipeline = _pipeline(upgrade_pipeline(json.loads(stored["pipeline"])), path)
        stages = json.loads(stored["stages"])
        self._sessions = {MAIN: main} | {name: new_session(base64.b64decode(graph)) for name, graph in stages.items()}

    def pipeline(self) -> Pipeline[Any]:
        return self._pipeline

    def as_input(self, images: np.ndarray, stage: str) -> np.ndarray:
        channels = self._sessions[stage].get_inputs()[0].shape[1]
        if images.shape[1] > channels:
            raise InputError(f"This model learnt from colour, but {self.path} takes grey. Export it with channels=3.")
        return np.ascontiguousarray(np.broadcast_to(images, (len(images), channels, *images.shape[2:])))

    def run_network(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
        session, batch = self._sessions[stage], self.as_input(images, stage)
        try:
            values = session.run(None, {"images": batch})
        except (runtime.Fail, runtime.RuntimeException) as error:
            if "alloc" in str(error):
                raise MemoryError from None
            raise
        return {output.name: value for output, value in zip(session.get_outputs(), values, strict=True)}

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process opens the file again, as sessions can't be pickled."""
        return Exported, (self.path.absolute(),), {"camera": self.camera}


def new_session(graph: bytes) -> onnxruntime.InferenceSession:
    """A session on the CPU that keeps to the process's thread limit and cores."""
    options = onnxruntime.SessionOptions()
    # Left to choose, ONNX Runtime takes every core of the computer, and pins its threads to them.
    options.intra_op_num_threads = _thread_limit()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs, the pipeline needs the cores
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _thread_limit() -> int:
    cores = os.process_cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return min(cores, int(wanted)) if wanted.isdigit() and int(wanted) else cores


def _pipeline(stored: dict[str, Any], path: Path) -> Pipeline[Any]:
    """One of indzoo's pipelines, or a user's that is already imported. A file never picks what is imported."""
    for family in FAMILIES:
        import_module(f"indzoo.pipelines.{family.pipeline_module}")
    known: list[Any] = [Pipeline]
    for kind in known:
        known += kind.__subclasses__()
        if kind.__name__ == stored["class"]:
            with suppress(TypeError):  # it has other fields
                return from_settings(kind, stored["settings"])
    raise InputError(f"{path} was exported by another version of indzoo. Install that one, or export it again.")
