"""What every model does alike as a LightningModule: run its network, meet its data, and save itself."""

import json
import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from pickle import UnpicklingError
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
import torch
from lightning import Callback, LightningModule
from torch import Tensor, nn
from torchmetrics import Metric

from indzoo.camera import Camera, Frame, JobOptions
from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, DatasetInfo
from indzoo.io.files import PathLike, user_path
from indzoo.io.sources import Source, read_frames
from indzoo.models.callbacks import SamplePictures, SeveralProcesses
from indzoo.networks.mode import evaluating
from indzoo.networks.precision import has_fast_bf16
from indzoo.pipelines.base import MAIN
from indzoo.pipelines.predictor import Predictor
from indzoo.results.base import Result
from indzoo.weights.catalogue import MODEL_CLASSES, family_of
from indzoo.weights.checksum import check_archive
from indzoo.weights.format import FORMAT_VERSION, KEY, Header, check_header, weights_path, write_weights
from indzoo.weights.provenance import Provenance

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Loss = Callable[..., Tensor]
Stage = Callable[[Tensor], dict[str, Tensor]]

_LOSS_KEYS = "loss."


class Model[ResultT: Result](LightningModule, Predictor[ResultT]):
    """A job's task gives `pipeline` and the Trainer's steps. Its variants give the network, loss and optimiser."""

    monitor: ClassVar[str | None]
    """The logged validation figure, higher is better, by which `indzoo.fit` picks its checkpoint; else the last."""
    fit_epochs: ClassVar[int]
    """How long `indzoo.fit` trains unless told otherwise."""
    fine_tuning_epochs: ClassVar[int | None] = None
    """The same for a model that starts from shipped weights, where that is shorter."""
    tied_arguments: ClassVar[tuple[str, ...]] = ()
    """The arguments that training sets, or without which the weights mean something else. They come with those."""
    loss: Loss
    """Called as `loss(output, target)`. Give your own as an argument, or set this. It is not saved."""

    def __init__(self) -> None:
        super().__init__()
        self.camera = {}
        self.provenance = Provenance()
        self.found: DatasetInfo | None = None
        """What the DataModule found, while a fit lasts. None with a plain DataLoader."""
        self.source: PathLike | None = None
        """The name or file that `indzoo.load` opened, until training changes the weights."""
        self.pictures: dict[str, Figure] = {}
        """The latest pictures from validation and test, by name."""
        self.mixed_precision = True
        """Whether `predict` and `stream` use bfloat16 where the hardware has it."""

    @property
    def card(self) -> dict[str, Any]:
        """Where the weights come from: data, terms and scores."""
        return self.provenance.card

    @card.setter
    def card(self, card: dict[str, Any]) -> None:
        self.provenance.card = card

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "edge_loss" and type(self).__name__ in MODEL_CLASSES:
            raise InputError(f"{type(self).__name__} would never use `edge_loss`. Set `loss` instead.")
        if name == "loss":  # PyTorch would refuse a function in the place of a module
            self._modules.pop(name, None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"found": None}  # it holds the whole data set

    # Inspecting

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        """What an exported file gives for float NCHW in [0, 1] of any size, by name."""
        raise NotImplementedError

    def stages(self) -> dict[str, Stage]:
        """The parts of the network that the pipeline can run, by name."""
        return {MAIN: self.outputs}

    def stage_channels(self) -> dict[str, int]:
        """How many channels those of the stages take that are given more than a picture."""
        return {}

    def run_network(self, images: np.ndarray, stage: str = MAIN) -> dict[str, np.ndarray]:
        try:
            with self.inferring():
                outputs = self.stages()[stage](torch.from_numpy(images).to(self.device))
                return {name: _as_array(values) for name, values in outputs.items()}
        except RuntimeError as error:
            if isinstance(error, torch.OutOfMemoryError) or "allocate memory" in str(error):
                raise MemoryError from None
            raise

    @torch.compiler.disable  # pipelines are NumPy and OpenCV, which compiling only trips over
    def inspect(self, frames: list[Frame], options: JobOptions) -> list[ResultT]:
        return super().inspect(frames, options)

    @torch.compiler.disable
    def predict_batch(self, images: Source) -> list[ResultT]:
        """What `predict` gives for the images of a validation or test batch, which are cut to the roi already."""
        return self.inspect(list(read_frames(images, Camera())), JobOptions())

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """Evaluation mode, no gradients, and the fastest safe precision unless the caller has chosen one."""
        kind = self.device.type
        chosen = torch.is_autocast_enabled(kind)
        fast = self.mixed_precision and self.dtype == torch.float32 and has_fast_bf16(self.device)
        dtype = torch.get_autocast_dtype(kind) if chosen else torch.bfloat16
        with evaluating(self), torch.inference_mode(), torch.autocast(kind, dtype, enabled=chosen or fast):
            yield

    def limit_in_use(self) -> float | None:
        """The score above which a part does not pass, if its verdicts follow from one."""
        return None

    def predict_step(self, batch: Source, batch_idx: int = 0, dataloader_idx: int = 0) -> list[ResultT]:
        """A batch of images or frames; or a plain loader's tuple, which starts with the images."""
        first = batch[0] if isinstance(batch, list | tuple) and batch else None
        return list(self.stream(first if isinstance(first, Tensor) and first.ndim == 4 else batch))

    # Training

    def needs(self) -> DataRequirements:
        data, roi, past = family_of(type(self)).data, self.camera.get("roi"), self.provenance
        return DataRequirements(data, self.bit_depth, roi, past.seen, past.taught, past.taught_from)

    def adapt_to(self, found: DatasetInfo) -> None:
        self.found = found
        self.camera.update({"bit_depth": found.bit_depth or self.bit_depth, "roi": found.roi})
        self.provenance.meet(found.trained, found.validated)
        self.provenance.teach(found.labelled, found.names)

    def setup(self, stage: str) -> None:
        for metric in (module for module in self.modules() if isinstance(module, Metric)):
            metric.reset()  # a test leaves their states as inference tensors, which a fit can't add to
        if stage == "fit":
            self.train()  # a loaded model is in evaluation mode, and the Trainer would leave it there
            self.provenance.start_training()
            self.source = None

    def teardown(self, stage: str) -> None:
        self.found = None

    def configure_callbacks(self) -> list[Callback]:
        present = set(map(type, self.trainer.callbacks))  # type: ignore[attr-defined]
        return [kind() for kind in (SeveralProcesses, SamplePictures) if kind not in present]

    # Saving

    def save(self, path: PathLike, half: bool = False) -> None:
        """Writes one file that `indzoo.load` opens. `half` rounds the parameters to float16, halving its size."""
        tensors = self.state_dict()
        if half:
            tensors |= {name: parameter.half() for name, parameter in self.named_parameters()}
        write_weights(weights_path(path), self.header(), _without_loss(tensors))

    def export_onnx(self, path: PathLike, channels: int | None = None, int8: PathLike | None = None) -> None:
        """Writes one ONNX file that `indzoo.load` runs without PyTorch. Its graph takes grey, or 3 `channels`.

        `int8` is a folder or video of usual images. The file then computes in 8 bits, if that changes no verdict or
        size on them; otherwise this raises InputError, and writes nothing.
        """
        from indzoo.export.onnx_file import write_onnx

        write_onnx(self, user_path(path), channels or (3 if self.hparams.get("colour") else 1), int8)

    def metadata(self) -> dict[str, Any]:
        """What a program without indzoo needs to know to read `outputs`."""
        return {}

    def header(self) -> Header:
        header = {
            "format": FORMAT_VERSION,
            "class": type(self).__name__,
            "arguments": dict(self.hparams),
            "card": self.card,
            "camera": {name: value for name, value in self.camera.items() if value is not None},
            "seen": self.provenance.seen,
            "taught": self.provenance.taught,
            "taught_from": self.provenance.taught_from,
        }
        # NumPy values among the arguments would save well and then be refused by a weights-only load.
        return json.loads(json.dumps(header, default=lambda value: value.tolist()))

    @classmethod
    def upgraded_arguments(cls, arguments: dict[str, Any], version: int) -> dict[str, Any]:
        """The arguments that rebuild today the model that a file of an earlier format `version` holds."""
        return arguments

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        """Takes on all that belongs to stored weights but is no tensor."""
        self.provenance, self.camera = Provenance.of(header, family_of(type(self)).all_labelled), header["camera"]
        self.hparams.update({name: arguments[name] for name in self.tied_arguments if name in arguments})

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        tensors = _without_loss(state_dict)
        if KEY in tensors:  # from a process that a notebook started; see SeveralProcesses
            header = json.loads(tensors.pop(KEY))
            self.restore(header, header["arguments"])
        if isinstance(self.loss, nn.Module):  # weights load with any loss, or none
            tensors |= {k: state_dict.get(k, own) for k, own in self.loss.state_dict(prefix=_LOSS_KEYS).items()}
        return super().load_state_dict(tensors, strict, assign)

    @classmethod
    def load_from_checkpoint(cls, checkpoint_path: Any, *args: Any, **kwargs: Any) -> Self:
        if isinstance(checkpoint_path, str | os.PathLike):
            check_archive(user_path(checkpoint_path))
            kwargs = cls._arguments_added_since(user_path(checkpoint_path)) | kwargs
        return super().load_from_checkpoint(checkpoint_path, *args, **kwargs)

    @classmethod
    def _arguments_added_since(cls, checkpoint: Path) -> dict[str, Any]:
        """Lightning builds the model before any hook runs, and today's defaults may build another network."""
        try:
            header = torch.load(checkpoint, "cpu", weights_only=True, mmap=True)[KEY]
        except OSError, RuntimeError, KeyError, UnpicklingError:  # it is remote, or Lightning will say what is wrong
            return {}
        upgraded = cls.upgraded_arguments(header["arguments"], header["format"])
        return {name: value for name, value in upgraded.items() if name not in header["arguments"]}

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        checkpoint[KEY] = self.header()
        checkpoint[self.CHECKPOINT_HYPER_PARAMS_KEY] = dict(checkpoint[KEY]["arguments"])

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        header = check_header(checkpoint.get(KEY), "This checkpoint")
        other_tensors = _without_loss(checkpoint["state_dict"]).keys() != _without_loss(self.state_dict()).keys()
        if header["class"] != type(self).__name__ and other_tensors:
            raise InputError(f"This checkpoint holds a {header['class']}. Open it with that class or `indzoo.load`.")
        # Lightning has put the keywords of `load_from_checkpoint` among these.
        arguments: Any = checkpoint.get(self.CHECKPOINT_HYPER_PARAMS_KEY, header["arguments"])
        self.restore(header, self.upgraded_arguments(arguments, header["format"]))


def _without_loss(tensors: Mapping[str, Any]) -> dict[str, Any]:
    return {name: tensor for name, tensor in tensors.items() if not name.startswith(_LOSS_KEYS)}


def _as_array(values: Tensor) -> np.ndarray:
    return (values.float() if values.is_floating_point() else values).cpu().numpy()
