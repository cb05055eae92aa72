"""What every model does alike as a LightningModule: run its network for `predict`, and meet its data in a fit."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np
import torch
from lightning import Callback
from torch import Tensor, nn
from torchmetrics import Metric

from indzoo.camera import Camera, Frame, JobOptions
from indzoo.camera.options import TRAINED_SIZES
from indzoo.exchange import DataRequirements, DatasetInfo
from indzoo.io.files import PathLike, user_path
from indzoo.io.sources import Source, read_frames
from indzoo.models.callbacks import SamplePictures, SeveralProcesses
from indzoo.models.saving import SaveableModule
from indzoo.networks.mode import evaluating
from indzoo.networks.precision import has_fast_bf16
from indzoo.pipelines.base import MAIN
from indzoo.pipelines.predictor import Predictor
from indzoo.results.base import Result
from indzoo.weights.catalogue import family_of

if TYPE_CHECKING:
    from matplotlib.figure import Figure

Loss = nn.Module | Callable[..., Tensor]  # naming the module lets a LightningCLI config give one
Stage = Callable[[Tensor], dict[str, Tensor]]


class Model[ResultT: Result](SaveableModule, Predictor[ResultT]):
    """A job's task gives `pipeline` and the Trainer's steps. Its variants give the network, loss and optimiser."""

    monitor: ClassVar[str] = "val_loss"
    """The metric for `ModelCheckpoint` and `EarlyStopping`. Every validation logs it, and lower is better."""
    fit_epochs: ClassVar[int]
    """How long `indzoo.fit` trains unless told otherwise."""
    fine_tuning_epochs: ClassVar[int | None] = None
    """The same for a model that starts from shipped weights, where that is shorter."""
    loss: Loss
    """Called as `loss(output, target)`. Give your own as an argument, or set this. It is not saved."""

    def __init__(self) -> None:
        super().__init__()
        self.found: DatasetInfo | None = None
        """What the DataModule found, while a fit lasts. None with a plain DataLoader."""
        self.source: PathLike | None = None
        """The name or file that `indzoo.load` opened, until training changes the weights."""
        self.pictures: dict[str, Figure] = {}
        """The latest pictures from validation and test, by name."""
        self.mixed_precision = True
        """Whether `predict` and `stream` use bfloat16 where the hardware has it."""

    def __setattr__(self, name: str, value: Any) -> None:
        if name == "loss":  # PyTorch would refuse a function in the place of a module
            self._modules.pop(name, None)
        super().__setattr__(name, value)

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"found": None}  # a copy takes no part in the running fit

    # Inspecting

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        """Returns what an exported file gives for float NCHW in [0, 1] of any size, by name."""
        raise NotImplementedError

    def stages(self) -> dict[str, Stage]:
        """Returns the parts of the network that the pipeline can run, by name."""
        return {MAIN: self.outputs}

    def stage_channels(self) -> dict[str, int]:
        """Returns the number of input channels of each stage that takes more than a picture."""
        return {}

    def metadata(self) -> dict[str, Any]:
        """Returns what a program without indzoo needs to know to read `outputs`."""
        return {}

    def export_onnx(self, path: PathLike, channels: int | None = None, int8: PathLike | None = None) -> None:
        """Writes one ONNX file that `indzoo.load` runs without PyTorch. Its graph takes grey, or 3 `channels`.

        `int8` is a folder or video of usual images. The file then computes in 8 bits, if that changes no verdict or
        size on them; otherwise this raises InputError, and writes nothing.
        """
        from indzoo.export.onnx_file import write_onnx

        write_onnx(self, user_path(path), channels or (3 if self.hparams.get("colour") else 1), int8)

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
        """Returns what `predict` gives for a validation or test batch's images, which are cut to the roi already."""
        return self.inspect(list(read_frames(images, Camera())), JobOptions())

    @contextmanager
    def inferring(self) -> Iterator[None]:
        """Sets evaluation mode, no gradients, and the fastest safe precision unless the caller has chosen one."""
        kind = self.device.type
        chosen = torch.is_autocast_enabled(kind)
        fast = self.mixed_precision and self.dtype == torch.float32 and has_fast_bf16(self.device)
        dtype = torch.get_autocast_dtype(kind) if chosen else torch.bfloat16
        with evaluating(self), torch.inference_mode(), torch.autocast(kind, dtype, enabled=chosen or fast):
            yield

    def limit_in_use(self) -> float | None:
        """Returns the score above which a part does not pass, if the model's verdicts follow from one."""
        return None

    @torch.compiler.disable
    def predict_step(self, batch: Source, batch_idx: int = 0, dataloader_idx: int = 0) -> list[ResultT]:
        """Takes a batch of images or frames; or a plain loader's tuple, which starts with the images."""
        first = batch[0] if isinstance(batch, list | tuple) and batch else None
        return list(self.stream(first if isinstance(first, Tensor) and first.ndim == 4 else batch))

    # Training

    @property
    def monitor_mode(self) -> str:
        """Whether the best `monitor` is the "min" or the "max"."""
        return "min"

    @property
    def keeps_best_epoch(self) -> bool:
        """Whether `indzoo.fit` ends with the epoch that validated best. Otherwise it ends with the last."""
        return True

    @property
    def best_epoch_by(self) -> tuple[str, str]:
        """The logged metric by which `indzoo.fit` picks that epoch, and its mode, such as ("val_iou", "max")."""
        return self.monitor, self.monitor_mode

    def needs(self) -> DataRequirements:
        """Returns what the model asks of a DataModule."""
        return DataRequirements(
            data=family_of(type(self)).data,
            bit_depth=self.bit_depth,
            roi=self.camera.get("roi"),
            seen=self.provenance.seen,
            taught=self.provenance.taught,
            taught_from=self.provenance.taught_from,
            saved_options=dict(self.camera),
        )

    def check_options(self, names: Iterable[str]) -> None:
        """Refuses those of the camera's options that its job would not use."""
        self.pipeline().check_options(names, JobOptions())

    def adapt_to(self, found: DatasetInfo) -> None:
        """Takes on what a DataModule found in the training images, before the first step."""
        self.found = found
        set_up: Any = {"bit_depth": found.bit_depth or self.bit_depth, "roi": found.roi}
        if found.trained_sizes:
            set_up[TRAINED_SIZES] = found.trained_sizes
        self.camera.update(set_up)
        self.provenance.record_images(found.trained, found.validated)
        self.provenance.record_labels(found.labelled, found.names)

    def setup(self, stage: str) -> None:
        for module in self.modules():
            if isinstance(module, Metric):
                module.reset()  # a test leaves its states as inference tensors, which a fit can't add to
        if stage == "fit":
            self.train()  # a loaded model is in evaluation mode, and the Trainer would leave it there
            self.provenance.start_training()
            self.source = None

    def teardown(self, stage: str) -> None:
        self.found = None

    def configure_callbacks(self) -> list[Callback]:
        present = set(map(type, self.trainer.callbacks))  # type: ignore[attr-defined]
        return [kind() for kind in (SeveralProcesses, SamplePictures) if kind not in present]

    def log_val_loss(self, loss: Tensor, batch_size: int) -> None:
        """Logs a validation batch's loss, of which `val_loss` is the mean over all images and processes."""
        self.log("val_loss", loss, prog_bar=True, batch_size=batch_size, sync_dist=True)


def _as_array(values: Tensor) -> np.ndarray:
    return (values.float() if values.is_floating_point() else values).cpu().numpy()
