"""What every model does alike: predict, stream, save and describe itself."""

import inspect
import json
import math
import os
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, Unpack

import numpy as np
import torch
from lightning import Callback, LightningModule
from lightning.pytorch.loggers import TensorBoardLogger
from lightning.pytorch.utilities.types import OptimizerLRSchedulerConfig
from torch import Tensor
from torch.optim import Optimizer
from torch.optim.lr_scheduler import LambdaLR

from indzoo.camera import Camera, CameraOptions, Frame
from indzoo.errors import InputError, check_names
from indzoo.images import ImageLike
from indzoo.io.files import PathLike
from indzoo.io.sources import ErrorHandler, Source, batched, is_live, is_video, read_frames
from indzoo.memory import KeepFreedMemory, keep_some_freed_memory
from indzoo.networks.mode import evaluating
from indzoo.networks.pixels import resize
from indzoo.networks.precision import has_fast_bf16
from indzoo.pipelines.tiling import Part
from indzoo.results.base import Result
from indzoo.weights.catalogue import FAMILIES, family_of
from indzoo.weights.format import FORMAT_VERSION, KEY, Header, checked_header, weights_path, write_weights

if TYPE_CHECKING:
    from matplotlib.figure import Figure

ResultT = TypeVar("ResultT", bound=Result)

_STRIP_PIXELS = 2**21


class Model(LightningModule, Generic[ResultT]):
    """A subclass gives `forward` (float NCHW in [0, 1], any size), the Trainer's steps, and `predict_frames`."""

    monitor: ClassVar[str | None]
    """The logged validation figure, higher is better, by which `indzoo.fit` picks its checkpoint; else the last."""
    fit_epochs: ClassVar[int]
    """How long `indzoo.fit` trains unless told otherwise."""
    stream_batch: ClassVar[int] = 1

    def __init__(self) -> None:
        super().__init__()
        keep_some_freed_memory()
        self.card: dict[str, Any] = {}
        """Where the weights come from: data, terms and scores."""
        self.bit_depth: int | None = None
        """The bit depth of the 16-bit images that it was trained on, and so the default for `predict`."""
        self.seen: dict[str, str] = {}
        """The digest of each image that it has met, with "train" or "val". A test must leave those out."""
        self.pictures: dict[str, Figure] = {}
        """The latest pictures from validation and test, by name."""
        self._next_sample = 0.0
        self.mixed_precision = True
        """Whether `predict` and `stream` use bfloat16 where the hardware has it."""

    def predict_frames(self, frames: list[Frame], camera: Camera) -> Iterable[ResultT]:
        """One result a frame. The frames may differ in size."""
        raise NotImplementedError

    def predict(self, image: ImageLike, **camera: Unpack[CameraOptions]) -> ResultT:
        """The result for one path, NumPy array (grey or RGB), PIL image or CHW tensor."""
        if isinstance(image, str | os.PathLike) and (is_video(Path(image)) or Path(image).is_dir()):
            raise InputError(f"{image} holds many images, and `predict` takes one. Use `stream`.")
        set_up = self._camera(camera)
        return self._run([set_up.capture(image)], set_up)[0]

    def stream(
        self,
        source: Source,
        batch_size: int | None = None,
        on_error: ErrorHandler | None = None,
        **camera: Unpack[CameraOptions],
    ) -> Iterator[ResultT]:
        """Results for a folder, glob, video, list or iterator of images: lazily and in order.

        An iterator's frames are answered one by one, as they come. A bad file raises, or goes to `on_error`.
        """
        set_up = self._camera(camera)
        size = batch_size or (1 if is_live(source) else self.stream_batch)
        batches = batched(read_frames(source, set_up, on_error), size)
        return (result for batch in batches for result in self._run(batch, set_up))

    def _camera(self, options: CameraOptions) -> Camera:
        check_names(options, CameraOptions.__annotations__)
        if options.get("bit_depth") is None:
            options["bit_depth"] = self.bit_depth
        return Camera(**options)

    @torch.compiler.disable  # tiling and measuring are NumPy and OpenCV, which compiling only trips over
    def _run(self, frames: list[Frame], camera: Camera) -> list[ResultT]:
        with self.inferring():
            return list(self.predict_frames(frames, camera))

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """Evaluation mode, no gradients, and the fastest safe precision unless the caller has chosen one."""
        kind = self.device.type
        chosen = torch.is_autocast_enabled(kind)
        fast = self.mixed_precision and self.dtype == torch.float32 and has_fast_bf16(self.device)
        dtype = torch.get_autocast_dtype(kind) if chosen else torch.bfloat16
        with evaluating(self), torch.inference_mode(), torch.autocast(kind, dtype, enabled=chosen or fast):
            yield

    def to_batch(self, images: Sequence[np.ndarray]) -> Tensor:
        """NCHW on the model's device, from float HxW or HxWxC arrays of one size."""
        batch = torch.from_numpy(images[0][None] if len(images) == 1 else np.stack(images)).to(self.device)
        return batch[:, None] if batch.ndim == 3 else batch.permute(0, 3, 1, 2)

    def to_resized(self, frame: Frame, part: Part, side: int, colour: bool = False) -> Tensor:
        """1 x C x side x side, as `resize` gives it, without ever holding a large frame in floats."""
        read, (rows, columns) = frame.rgb if colour else frame.grey, part
        step = max(1, _STRIP_PIXELS // (columns.stop - columns.start))
        tops = range(rows.start, rows.stop, step)
        strips = (self.to_batch([read((slice(top, min(top + step, rows.stop)), columns))]) for top in tops)
        narrowed = torch.cat([resize(strip, (strip.shape[2], side)) for strip in strips], 2)
        return resize(narrowed, (side, side))

    def setup(self, stage: str) -> None:
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        wanted, given = family_of(type(self)).data, {cls.__name__ for cls in type(data).__mro__}
        if stage != "predict" and wanted not in given and given & {family.data for family in FAMILIES}:
            raise InputError(f"{type(self).__name__} needs a {wanted}, not a {type(data).__name__}.")
        if stage == "fit":
            self.train()  # a loaded model is in evaluation mode, and the Trainer would leave it there
            self.bit_depth = getattr(data, "bit_depth", None) or self.bit_depth
            for digest, split in getattr(data, "learnt_digests", ()):
                self.seen[digest] = min(split, self.seen.get(digest, split))  # once "train", always "train"
            if "scores" in self.card:  # they describe the weights that training is about to change
                self.card = {"fine_tuned_from": {key: self.card[key] for key in self.card if key != "scores"}}

    def configure_callbacks(self) -> list[Callback]:
        present = any(isinstance(callback, KeepFreedMemory) for callback in self.trainer.callbacks)  # type: ignore[attr-defined]
        return [] if present else [KeepFreedMemory()]

    def on_validation_end(self) -> None:
        if time.monotonic() > self._next_sample and not self.trainer.sanity_checking:
            self.log_sample()

    def on_train_end(self) -> None:
        self.log_sample()

    def log_sample(self) -> None:
        """Shows the Trainer's logger what the model now makes of one image."""
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if self.loggers and self.trainer.is_global_zero and hasattr(data, "sample_frame"):
            self.log_figure("sample", next(self.stream([data.sample_frame()])).plot())
            self._next_sample = time.monotonic() + 60  # drawing takes longer than a short epoch

    def predict_step(self, batch: Source, batch_idx: int = 0, dataloader_idx: int = 0) -> list[ResultT]:
        return list(self.stream(batch))

    def log_figure(self, name: str, figure: "Figure") -> None:
        """Keeps a picture in `pictures`, and puts it beside the Trainer's logs and into TensorBoard."""
        from indzoo.results.figure import save_figure

        self.pictures[name] = figure
        for logger in self.loggers if self.trainer.is_global_zero else ():
            if isinstance(logger, TensorBoardLogger):
                logger.experiment.add_figure(name, figure, self.global_step, close=False)
            if folder := logger.log_dir or getattr(logger, "save_dir", None):
                save_figure(figure, Path(folder, f"{name}.png"))

    def adam(self, **options: Any) -> Optimizer:
        """At the model's `learning_rate`, in one kernel for all weights. Lightning can't clip gradients for that."""
        fused = not self.trainer.gradient_clip_val
        options = {"weight_decay": 0.0, "fused": fused} | options
        return torch.optim.AdamW(self.parameters(), self.hparams["learning_rate"], **options)

    def schedule(
        self, optimizer: Optimizer, curve: Callable[[float], float], warm_up: float = 0.0
    ) -> OptimizerLRSchedulerConfig:
        """Scales the rate by `curve(share of the Trainer's run done)`, after rising for the share `warm_up` of it."""
        steps = self.trainer.estimated_stepping_batches

        def factor(step: int) -> float:
            if not 0 < steps < math.inf:  # a run without a known end
                return 1.0
            return min(1.0, (step + 1) / (warm_up * steps + 1)) * curve(min(1.0, step / steps))

        return {"optimizer": optimizer, "lr_scheduler": {"scheduler": LambdaLR(optimizer, factor), "interval": "step"}}

    def cosine_schedule(self, optimizer: Optimizer, warm_up: float = 0.0) -> OptimizerLRSchedulerConfig:
        return self.schedule(optimizer, lambda done: (1 + math.cos(math.pi * done)) / 2, warm_up)

    def save(self, path: PathLike, half: bool = False) -> None:
        """Writes one file that `indzoo.load` opens. `half` rounds the parameters to float16, halving its size."""
        tensors = self.state_dict()
        if half:
            tensors |= {name: parameter.half() for name, parameter in self.named_parameters()}
        write_weights(weights_path(path), self.header(), tensors)

    def export_onnx(self, path: PathLike, channels: int | None = None) -> None:
        """Writes one ONNX file that takes float NCHW in [0, 1] of any size: grey, or RGB with `channels=3`."""
        from indzoo.models.export import write_onnx

        write_onnx(self, Path(path), channels or (3 if self.hparams.get("colour") else 1))

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        """What an exported file gives, by name."""
        raise NotImplementedError

    def metadata(self) -> dict[str, Any]:
        """What a program needs to know to read `outputs`."""
        return {}

    def header(self) -> Header:
        accepted = inspect.signature(type(self).__init__).parameters
        header = {
            "format": FORMAT_VERSION,
            "class": type(self).__name__,
            "arguments": {name: value for name, value in self.hparams.items() if name in accepted},
            "card": self.card,
            "bit_depth": self.bit_depth,
            "seen": self.seen,
        }
        # NumPy values among the arguments would save well and then be refused by a weights-only load.
        return json.loads(json.dumps(header, default=lambda value: value.tolist()))

    def restore(self, header: Header) -> None:
        self.card, self.bit_depth, self.seen = header["card"], header["bit_depth"], header["seen"]

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self.header()
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = dict(checkpoint[KEY]["arguments"])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header = checked_header(checkpoint.get(KEY), "This checkpoint")
        if header["class"] != type(self).__name__ and checkpoint["state_dict"].keys() != self.state_dict().keys():
            raise InputError(f"This checkpoint holds a {header['class']}. Open it with that class or `indzoo.load`.")
        self.restore(header)
