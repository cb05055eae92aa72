"""SheetDefectNet: classification of sheet-metal defects (Hu Ying, Hao Lutong)."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Camera, Frame
from indzoo.errors import InputError, suggest
from indzoo.metrics import ClassScores
from indzoo.models.base import Model
from indzoo.models.calibration import HeldOut, Survey, best_temperature, fit_space, with_features
from indzoo.networks.attribution import evidence_maps
from indzoo.networks.class_space import ClassSpace
from indzoo.networks.inception_se import InceptionSEResNet
from indzoo.networks.pixels import luma, resize
from indzoo.networks.precision import full_precision
from indzoo.networks.texture import TextureNet
from indzoo.pipelines.tiling import Part, windows
from indzoo.results.classified import Classified, Region, conclude, judge

Labelled = tuple[Tensor, Tensor]

PAPER_CLASSES = ("dent", "exposed_base", "powder_bump", "scratch")
_NAMES_OF_GOOD_SHEET = ("good", "ok", "normal", "no_defect", "defect_free")


class SheetDefectNet(Model[Classified]):
    """The paper's Inception-SE-ResNet and SGD. `fit` sets `classes`, `window` and `colour` from the data.

    Args:
        classes: the class names.
        normal_class: the class of good sheet, which passes as ok. A class named good, ok, normal, no_defect or
            defect_free is taken for it unless another is given.
        size: the least side that images are resized to. Larger photos keep theirs up to 224, then half, up to 512.
        window: the height and width of the training photos. A much larger frame is seen in windows of this size.
        colour: whether the network sees colour.
        width: the stem's channels; the three stages have 3, 6 and 12 times as many.
        blocks: the Inception blocks of each kind.
        se: whether the last block of each kind has squeeze-and-excitation.
        se_ratio: its reduction.
        activation: "leaky_relu" (slope 0.1) or "relu".
        learning_rate: SGD's rate.
        momentum: SGD's momentum.
    """

    monitor = "val_accuracy"
    fit_epochs = 100
    stream_batch = 32
    temperature: Tensor

    def __init__(
        self,
        classes: Sequence[str] = PAPER_CLASSES,
        normal_class: str | None = None,
        size: int = 224,
        window: Sequence[int] | None = None,
        colour: bool = False,
        width: int = 32,
        blocks: int = 2,
        se: bool = True,
        se_ratio: int = 16,
        activation: str = "leaky_relu",
        learning_rate: float = 1e-3,
        momentum: float = 0.9,
    ) -> None:
        super().__init__()
        self.save_hyperparameters()
        self.mixed_precision = False  # bfloat16 is no faster on networks this small, and blurs strangeness
        self.network = self.build_network()
        self.register_buffer("temperature", torch.tensor(1.0))
        self._use_classes(classes)
        self.needs_survey = False

    def build_network(self) -> InceptionSEResNet | TextureNet:
        return InceptionSEResNet(*(self.hparams[name] for name in ("width", "blocks", "se", "se_ratio", "activation")))

    def _use_classes(self, classes: Sequence[str]) -> None:
        self.classes = self.hparams["classes"] = [str(name) for name in classes]
        if len(set(self.classes)) < max(2, len(self.classes)):
            raise InputError(f"A classifier needs two or more distinct classes, not {self.classes}.")
        self.space = ClassSpace(self.network.feature_count, len(classes)).to(self.device)
        self.head = nn.Linear(self.network.head_inputs, len(classes), device=self.device)
        self.scores = ClassScores(self.classes).to(self.device)

    @property
    def normal_class(self) -> str | None:
        given = self.hparams["normal_class"]
        if given is None:
            usual = (c for c in self.classes if c.lower().replace("-", "_").replace(" ", "_") in _NAMES_OF_GOOD_SHEET)
            return next(usual, None)
        if str(given) not in self.classes:
            raise InputError(f"normal_class {given!r} is not a class. {suggest(str(given), self.classes)}")
        return str(given)

    @normal_class.setter
    def normal_class(self, name: str | None) -> None:
        self.hparams["normal_class"] = name

    @property
    def window(self) -> tuple[int, int]:
        height, width = self.hparams["window"] or (self.hparams["size"],) * 2
        return height, width

    @property
    def input_side(self) -> int:
        return max(
            self.hparams["size"], int(np.interp(max(self.window), [0, 224, 448, 1024], [0, 224, 224, 512])) // 32 * 32
        )

    @property
    def network_learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.network.parameters())

    def normalised(self, images: Tensor) -> Tensor:
        images = resize(images if self.hparams["colour"] else luma(images), (self.input_side,) * 2)
        images = ((images - 0.45) / 0.225).to(self.head.weight.dtype)
        return images.expand(-1, 3, -1, -1).contiguous(memory_format=torch.channels_last)

    def features(self, images: Tensor) -> Tensor:
        return self.network.pool(self.network.maps(self.normalised(images)))

    def logits(self, features: Tensor) -> Tensor:
        with full_precision(features):
            return F.linear(features[:, : self.head.in_features], self.head.weight.float(), self.head.bias.float())

    def forward(self, images: Tensor) -> Tensor:
        """Calibrated logits, one for each of `classes`."""
        return self.logits(self.features(images)) / self.temperature

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        features = self.features(images)
        _, strangeness, plain, clutter = self.space.place(self.space(features))
        probabilities = (self.logits(features) / self.temperature).softmax(1)
        # The classifier's own odds say nothing about an unfamiliar image, so they fall towards chance.
        trust = torch.where(strangeness > 1, 0.25 / strangeness**4, 1.0)[:, None]
        probabilities = trust * probabilities + (1 - trust) / len(self.classes)
        return {"probabilities": probabilities, "strangeness": strangeness, "plain": plain, "clutter": clutter}

    def metadata(self) -> dict[str, Any]:
        return {"classes": self.classes, "normal_class": self.normal_class, "window": self.window}

    def setup(self, stage: str) -> None:
        super().setup(stage)
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if stage == "fit" and hasattr(data, "classes"):
            if data.classes != self.classes:
                if self.hparams["normal_class"] in set(self.classes) - set(data.classes):  # the last line's
                    self.normal_class = None
                self._use_classes(data.classes)
            self.hparams.update(window=data.photo_size, colour=data.has_colour)
            self.normal_class = data.normal_class or self.normal_class

    def training_step(self, batch: Labelled, batch_idx: int) -> Tensor:
        images, labels = batch
        loss = F.cross_entropy(self.logits(self.features(images)), labels)
        self.log("train_loss", loss, prog_bar=True)
        self.needs_survey = self.network_learns
        return loss

    def on_validation_start(self) -> None:
        self.survey_if_needed()

    def on_train_epoch_end(self) -> None:
        self.survey_if_needed()

    def survey_if_needed(self) -> None:
        """Relearns where the classes lie among the network's features, and calibrates on held-out images."""
        if not self.needs_survey:
            return
        self.needs_survey = False
        data = self.trainer.datamodule  # type: ignore[attr-defined]
        if not hasattr(data, "survey_batches"):
            raise InputError("Give `fit` a SheetDataModule, not its loaders: calibration needs the images themselves.")
        with self.inferring(), full_precision(self.temperature):
            trained = self.network_learns
            batches = data.survey_batches(self.normal_class is None, few=trained)
            survey = Survey(*with_features(self.features, batches, len(batches.dataset), self.device))
            held_out = fit_space(self.space, survey)
            self.start_head(held_out)
            if trained and data.splits["val"]:  # the network has seen the training images, whatever their fold
                views = ((torch.cat([self._view(f, f.whole) for f in own]), y) for own, y in data.val_dataloader())
                features, labels = with_features(self.features, views, len(data.splits["val"]), self.device)
                held_out = HeldOut(self.logits(features), labels, self.space.place(self.space(features)).distances)
                self.temperature.copy_(best_temperature(held_out.logits, labels))
            self.space.set_limits(held_out.distances)

    def start_head(self, held_out: HeldOut) -> None:
        """The paper's head learns by gradient alone."""

    @torch.compiler.disable
    def validation_step(self, batch: tuple[list[Frame], Tensor], batch_idx: int) -> None:
        frames, labels = batch
        self.scores.update(labels.new_tensor([self.classes.index(r.label) for r in self.stream(frames)]), labels)

    def on_validation_epoch_end(self) -> None:
        figures = self.scores.figures()
        self.log_dict({f"val_{name}": figures[name] for name in ("accuracy", "macro_f1")}, prog_bar=True)
        self.scores.reset()

    def test_step(self, batch: tuple[list[Frame], Tensor], batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        from indzoo.results.figure import confusion_figure

        self.log_dict({f"test_{name}": value for name, value in self.scores.figures().items()})
        self.log_figure("confusion", confusion_figure(self.scores.compute().cpu().numpy(), self.classes))
        self.scores.reset()

    def predict_frames(self, frames: list[Frame], camera: Camera) -> Iterator[Classified]:
        normal, threshold = self.normal_class, 0.8 if camera.threshold is None else camera.threshold
        parts = [windows(frame.size, self.window) for frame in frames]
        parts = [[*own, frame.whole] if len(own) > 1 else own for frame, own in zip(frames, parts, strict=True)]
        figures = self._assess_in_batches((f, part) for f, own in zip(frames, parts, strict=True) for part in own)
        for frame, own in zip(frames, parts, strict=True):
            judged = [
                judge(frame.box_of(part), dict(zip(self.classes, odds, strict=True)), normal, threshold, *rest)
                for part, (odds, *rest) in zip(own, figures, strict=False)
            ]
            yield conclude(frame, judged[:-1] or judged, judged[-1], normal, self.evidence)

    def _assess_in_batches(self, views: Iterator[tuple[Frame, Part]]) -> Iterator[tuple[Any, ...]]:
        while batch := list(islice(views, self.stream_batch)):
            images = torch.cat([self._view(frame, part) for frame, part in batch])
            yield from zip(*(figure.tolist() for figure in self.outputs(images).values()), strict=True)

    def _view(self, frame: Frame, part: Part) -> Tensor:
        return self.to_resized(frame, part, self.input_side, self.hparams["colour"])

    def evidence(self, frame: Frame, regions: list[Region]) -> np.ndarray:
        """The frame's heat map: each region's evidence for its own class."""
        if any(region.label not in self.classes for region in regions):
            raise InputError("The model has learnt other classes since this result. Predict the image again.")
        heat = np.zeros(frame.size, np.float32)
        for start in range(0, len(regions), self.stream_batch):
            batch = regions[start : start + self.stream_batch]
            parts, labels = [frame.part_of(r.box) for r in batch], [self.classes.index(r.label) for r in batch]
            with self.inferring():
                maps = self.network.maps(self.normalised(torch.cat([self._view(frame, part) for part in parts])))
                size = heat[parts[0]].shape  # a frame's windows are all alike
                heats = evidence_maps(maps, lambda own: self.logits(self.network.pool(own)), labels, size)
            for part, local in zip(parts, heats, strict=True):
                np.maximum(heat[part], local, out=heat[part])
        return heat / max(float(heat.max()), 1e-12)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.SGD(self.parameters(), self.hparams["learning_rate"], self.hparams["momentum"])


class FastSheetDefectNet(SheetDefectNet):
    """An ImageNet backbone's texture statistics, under a head that starts from the closed-form best guess.

    Args:
        classes, normal_class, size, window, colour: as for SheetDefectNet.
        backbone: any convolutional timm model, by name. Its ImageNet weights are downloaded the first time.
        pretrained: False keeps the backbone's weights as they are, and downloads nothing.
        learning_rate: SGD's rate for the head.
        backbone_learning_rate: above 0, the backbone learns too. That needs hundreds of images a class.
    """

    fit_epochs = 2

    def __init__(
        self,
        classes: Sequence[str] = PAPER_CLASSES,
        normal_class: str | None = None,
        size: int = 128,
        window: Sequence[int] | None = None,
        colour: bool = False,
        backbone: str = "mobilenetv3_small_100.lamb_in1k",
        pretrained: bool = True,
        learning_rate: float = 3e-4,
        backbone_learning_rate: float = 0.0,
    ) -> None:
        super().__init__(classes, normal_class, size, window, colour, learning_rate=learning_rate)
        self.network.requires_grad_(backbone_learning_rate > 0)

    def build_network(self) -> TextureNet:
        network = TextureNet(self.hparams["backbone"], self.hparams["pretrained"])
        self.hparams["pretrained"] = False  # from here on, saved weights hold the backbone
        return network

    def logits(self, features: Tensor) -> Tensor:
        return super().logits(self.space(features))

    def on_train_start(self) -> None:
        self.needs_survey = self.global_step == 0  # a resumed run has its head already
        self.survey_if_needed()

    def start_head(self, held_out: HeldOut) -> None:
        temperature = best_temperature(held_out.logits, held_out.labels)
        for parameter, value in zip((self.head.weight, self.head.bias), self.space.discriminant(), strict=True):
            parameter.copy_(value / temperature)
        self.temperature.fill_(1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        groups: list[dict[str, Any]] = [{"params": self.head.parameters()}]
        if rate := self.hparams["backbone_learning_rate"]:
            groups.append({"params": self.network.parameters(), "lr": rate})
        return self.cosine_schedule(torch.optim.SGD(groups, self.hparams["learning_rate"], momentum=0.9))
