"""An exported ONNX file as a model that predicts and streams, through ONNX Runtime."""

import base64
import json
import os
import re
from contextlib import suppress
from dataclasses import replace
from importlib import import_module
from numbers import Real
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

_LOAD_ERRORS = (
    runtime.InvalidProtobuf,
    runtime.InvalidGraph,
    runtime.InvalidArgument,
    runtime.NotImplemented,
    runtime.Fail,
)
_CHECKSUM = re.compile(rb"sha256:[0-9a-f]{64}")
_TOO_NEW = re.compile("Unsupported model IR version|Current official support for domain")  # the runtime's words


class Exported(Predictor[Any]):
    """What `indzoo.load` gives for an .onnx file. It has `predict`, `stream` and `card`, and needs no PyTorch."""

    # So that a setting of the weights' model is refused here, and not ignored.
    _SETTABLE = frozenset({"camera", "bit_depth", "pass_limit", "card", "path", "mixed_precision"})
    mixed_precision = False
    """It has no effect: a file's precision is chosen when it is exported."""

    def __init__(self, path: Path, data: bytes | None = None) -> None:
        """Opens the file at `path`, or the `data` of one that is not written yet."""
        if data is None and not path.is_file():
            raise InputError(f"There is no exported file {path}.")
        self.path = path
        data = data or path.read_bytes()
        try:
            self._open(data)
        except _LOAD_ERRORS as error:
            raise _explain_failure(path, data, error) from None

    def _open(self, data: bytes) -> None:
        path, main = self.path, new_session(data)
        stored = main.get_modelmeta().custom_metadata_map
        if "checksum" not in stored:
            raise InputError(f"{path} holds a bare network. Export the weights again with this indzoo.")
        if not is_intact(data, stored["checksum"].strip('"')):
            raise damaged(path)
        self.card: dict[str, Any] = json.loads(stored["card"])
        self.camera = json.loads(stored["camera"])
        self._pipeline = self._stored_pipeline = _rebuild_pipeline(
            upgrade_pipeline(json.loads(stored["pipeline"])), path
        )
        stages = json.loads(stored["stages"])
        self._sessions = {MAIN: main} | {name: new_session(base64.b64decode(graph)) for name, graph in stages.items()}

    def pipeline(self) -> Pipeline[Any]:
        return self._pipeline

    @property
    def pass_limit(self) -> float | None:
        """A line's part with a higher score does not pass. Setting None restores the file's. Other jobs have none."""
        return getattr(self._pipeline, "pass_limit", None)

    @pass_limit.setter
    def pass_limit(self, limit: float | None) -> None:
        stored: Any = self._stored_pipeline
        if limit is None:
            self._pipeline = stored
        elif self.pass_limit is None:
            raise InputError(f"Only a model that has learnt a line has a pass_limit, and {self.path} holds none.")
        elif isinstance(limit, Real) and 0 < limit < 1:
            self._pipeline = replace(stored, pass_limit=float(limit))
        else:
            raise InputError(f"pass_limit is a score between 0 and 1, not {limit!r}.")

    def __setattr__(self, name: str, value: Any) -> None:
        if name not in self._SETTABLE and not name.startswith("_"):
            raise InputError(f"An exported file has no setting {name!r}. Set it on the weights, and export them again.")
        super().__setattr__(name, value)

    def as_input(self, images: np.ndarray, stage: str) -> np.ndarray:
        """Returns the images with as many channels as the stage's graph takes."""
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
        return Exported, (self.path.absolute(),), {"camera": self.camera, "_pipeline": self._pipeline}


def new_session(graph: bytes) -> onnxruntime.InferenceSession:
    """Returns a session on the CPU that keeps to the process's thread limit and cores."""
    options = onnxruntime.SessionOptions()
    # Left to choose, ONNX Runtime takes every core of the computer, and pins its threads to them.
    options.intra_op_num_threads = _thread_limit()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # between runs, the pipeline needs the cores
    return onnxruntime.InferenceSession(graph, options, ["CPUExecutionProvider"])


def _explain_failure(path: Path, data: bytes, error: Exception) -> InputError:
    """Returns the error for a file that the runtime refuses. If its checksum holds, the file is not to blame."""
    if any(is_intact(data, checksum.decode()) for checksum in _CHECKSUM.findall(data)) or _TOO_NEW.search(str(error)):
        return InputError(
            f"{path} is too new for ONNX Runtime {onnxruntime.__version__}. Upgrade onnxruntime. It says: {error}"
        )
    return InputError(f"{path} is cut off or damaged, or is not an ONNX file.")


def _thread_limit() -> int:
    cores = os.process_cpu_count() or 1
    wanted = os.environ.get("OMP_NUM_THREADS", "").split(",")[0]
    return min(cores, int(wanted)) if wanted.isdigit() and int(wanted) else cores


def _rebuild_pipeline(stored: dict[str, Any], path: Path) -> Pipeline[Any]:
    """Returns one of indzoo's pipelines, or a user's that is imported already. A file never picks what is imported."""
    for family in FAMILIES:
        import_module(f"indzoo.pipelines.{family.pipeline_module}")
    known: list[Any] = [Pipeline]
    for kind in known:
        known += kind.__subclasses__()
        if kind.__name__ == stored["class"]:
            with suppress(TypeError):  # it has other fields
                return from_settings(kind, stored["settings"])
    raise InputError(f"{path} was exported by another version of indzoo. Install that one, or export it again.")
