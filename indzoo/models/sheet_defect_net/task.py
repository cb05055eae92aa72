"""Classifying sheet: the steps, calibration and scores that both variants share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Frame
from indzoo.errors import InputError, suggest
from indzoo.exchange import DataRequirements, DatasetInfo
from indzoo.good_class import usual_good_class
from indzoo.io.files import PathLike
from indzoo.models.base import Model
from indzoo.models.callbacks import log_figure
from indzoo.models.sheet_defect_net.calibration import (
    HeldOut,
    Survey,
    best_temperature,
    fit_space,
    survey_of_loader,
    with_features,
)
from indzoo.models.sheet_defect_net.scoring import Scoring
from indzoo.networks.class_space import GaussianClassModel
from indzoo.networks.pixels import luma, resize
from indzoo.networks.precision import full_precision
from indzoo.pipelines.base import Pipeline, as_batch
from indzoo.pipelines.quality import Ranges
from indzoo.pipelines.resizing import resize_frame
from indzoo.pipelines.sheet.classify import ClassificationPipeline
from indzoo.results.classified import Classified
from indzoo.weights.format import Header

Labelled = tuple[Tensor, Tensor]

PAPER_CLASSES = ("dent", "exposed_base", "powder_bump", "scratch")


def side_for_photos(least: int, window: Sequence[int] | None) -> int:
    """Photos keep their size up to 224, and from 448 to 1024 half of it; in steps of 32, and never under `least`."""
    longest = max(window or [least])
    own = min(longest, 224) if longest <= 448 else min(longest // 2, 512)
    return max(least, own // 32 * 32)


class ClassificationTask(Model[Classified]):
    """A batch is (images, labels): NCHW in [0, 1], and places in `classes`. The loss gets (logits, labels).

    A SheetDataModule sets `classes`, `window` and `colour` from the data.
    """

    best_epoch_by = ("val_accuracy", "max")
    tied_arguments: ClassVar[tuple[str, ...]] = ("classes", "normal_class", "size", "window", "colour")
    network: Any
    """Gives `maps` of normalised images, `pool`s those into features, and tells where their `evidence` lies."""
    temperature: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.mixed_precision = False  # bfloat16 is no faster on networks this small, and blurs strangeness
        self.register_buffer("temperature", torch.tensor(1.0))
        self.needs_survey = self.has_new_head = False
        self.exposure: Ranges | None = None
        """The light and focus of the training images, beyond which nothing passes."""
        self.fitted_with: dict[str, str | None] = {}
        """The `normal_class` that its weights were fitted with, once they are."""
        self.scoring: Scoring | None = None
        """Of the latest validation or test."""

    @property
    def input_side(self) -> int:
        raise NotImplementedError

    def standardised(self, images: Tensor) -> Tensor:
        """Grey or RGB in [0, 1], on the scale that the network takes."""
        return (images - 0.45) / 0.225

    def backbone_maps(self, standardised: Tensor) -> list[Tensor]:
        return self.network.maps(standardised)

    def head_inputs(self, features: Tensor) -> Tensor:
        raise NotImplementedError

    def slopes(self, weights: Tensor) -> Tensor:
        """Weights on `head_inputs`, as weights on the features themselves."""
        raise NotImplementedError

    def start_head(self, held_out: HeldOut) -> None:
        """Called when the class space has been fitted."""

    def use_classes(self, classes: Sequence[str]) -> None:
        """Makes a new, untrained head."""
        self.classes = self.hparams["classes"] = [str(name) for name in classes]
        good_alone = self.classes == [self.hparams["normal_class"]]
        if len(set(self.classes)) < max(2, len(self.classes)) and not good_alone:
            raise InputError(f"A classifier needs two or more distinct classes, not {self.classes}.")
        self.space = GaussianClassModel(self.network.feature_count, len(classes)).to(self.temperature.device)
        self.head = nn.Linear(self.network.head_inputs, len(classes), device=self.temperature.device)

    @property
    def normal_class(self) -> str | None:
        given = self.hparams["normal_class"]
        if given is None:
            return usual_good_class(self.classes)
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
    def network_learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.network.parameters())

    def maps(self, images: Tensor) -> list[Tensor]:
        images = resize(images if self.hparams["colour"] else luma(images), (self.input_side,) * 2)
        images = self.standardised(images).to(self.head.weight.dtype).expand(-1, 3, -1, -1)
        return self.backbone_maps(images.contiguous(memory_format=torch.channels_last))

    def features(self, images: Tensor) -> Tensor:
        return self.network.pool(self.maps(images))

    def logits(self, features: Tensor) -> Tensor:
        with full_precision(features):
            return F.linear(self.head_inputs(features), self.head.weight.float(), self.head.bias.float())

    def forward(self, images: Tensor) -> Tensor:
        """Calibrated logits, one for each of `classes`."""
        return self.logits(self.features(images)) / self.temperature

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        maps = self.maps(images)
        features = self.network.pool(maps)
        placement, logits = self.space.place(self.space(features)), self.logits(features)
        # The classifier's own odds say nothing about an unfamiliar image, so they fall towards chance.
        trust = torch.where(placement.strangeness > 1, 0.25 / placement.strangeness**4, 1.0)[:, None]
        with full_precision(features):
            leads = (self.head.weight - self.head.weight.mean(0)).float()[logits.argmax(1)]
            evidence = self.network.evidence(maps, features, self.slopes(leads))
        return {
            "probabilities": trust * (logits / self.temperature).softmax(1) + (1 - trust) / len(self.classes),
            "strangeness": placement.strangeness,
            "plain": placement.plain,
            "clutter": placement.clutter,
            "evidence": evidence,
        }

    def pipeline(self) -> Pipeline[Classified]:
        self._check_normal_class()
        colour = self.hparams["colour"]
        return ClassificationPipeline(
            self.classes, self.normal_class, self.window, self.input_side, colour, self.exposure
        )

    def _check_normal_class(self) -> None:
        """What passes is learnt in another way than what doesn't, so it can't be named afterwards."""
        if self.fitted_with.get("normal_class", self.normal_class) != self.normal_class:
            raise InputError(
                f"These weights were not fitted with {self.normal_class!r} as good sheet. "
                f"Fit them again with normal_class={self.normal_class!r} (--normal-class)."
            )

    def metadata(self) -> dict[str, Any]:
        return {"classes": self.classes, "normal_class": self.normal_class, "window": self.window}

    def header(self) -> Header:
        return super().header() | {"exposure": self.exposure, "fitted_with": self.fitted_with}

    def save(self, path: PathLike, half: bool = False) -> None:
        self.pipeline()  # refuses settings that the weights can't be used with
        super().save(path, half)

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        if list(map(str, self.hparams["classes"])) != self.classes:
            self.use_classes(self.hparams["classes"])
        self.exposure = header.get("exposure")
        saved, names = header["arguments"].get("normal_class"), header["arguments"].get("classes", self.classes)
        normal = usual_good_class(names) if saved is None else str(saved)
        self.fitted_with = header.get("fitted_with", {"normal_class": normal})
        self.has_new_head = len(names) != len(self.classes)
        if self.has_new_head:
            self.fitted_with = {}
        elif (normal := self.fitted_with.get("normal_class")) in names:  # the classes may have been renamed
            self.fitted_with = {"normal_class": self.classes[list(names).index(normal)]}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        if self.has_new_head:  # loaded with another number of classes, to learn those from a plain DataLoader
            own = {name: value for name, value in self.state_dict().items() if name.startswith(("head.", "space."))}
            kept = {name: value for name, value in state_dict.items() if not name.startswith("committee.")}
            state_dict, self.has_new_head = kept | own, False
        return super().load_state_dict(state_dict, strict, assign)

    def needs(self) -> DataRequirements:
        given = self.hparams["normal_class"]
        normal = usual_good_class(self.classes) if given is None else str(given)
        return replace(
            super().needs(), side=self.input_side, classes=self.classes, normal_class=normal, whole_frames=True
        )

    def adapt_to(self, found: DatasetInfo) -> None:
        super().adapt_to(found)
        self.normal_class, self.exposure = found.normal_class, found.exposure
        if list(found.classes) != self.classes:
            self.use_classes(found.classes)
        self.hparams.update(window=found.photo_size, colour=found.colour)
        self.fitted_with = {"normal_class": self.normal_class}

    def on_train_start(self) -> None:
        if self.found is None:  # a plain DataLoader says what its photos are like only through its batches
            images, *_ = next(iter(self.trainer.train_dataloader or ()))
            self.hparams.update(window=list(images.shape[-2:]), colour=bool((images != images[:, :1]).any()))

    def training_step(self, batch: Labelled, batch_idx: int) -> Tensor:
        images, labels = batch
        loss = self.loss(self.logits(self.features(images)), labels)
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
        self.needs_survey, self.fitted_with = False, {"normal_class": self.normal_class}
        with self.inferring(), full_precision(self.temperature):
            held_out = fit_space(self.space, self._survey())
            self.start_head(held_out)
            validation = self.trainer.val_dataloaders
            if self.network_learns and validation:  # the network has seen the training images, whatever their fold
                views = ((self._seen_whole(images), labels) for images, labels, *_ in validation)
                features, labels = with_features(self.features, views, len(validation.dataset), self.device)
                held_out = HeldOut(self.logits(features), labels, self.space.place(self.space(features)).distances)
                self.temperature.copy_(best_temperature(held_out.logits, labels))
            self.space.set_limits(held_out.distances)

    def _survey(self) -> Survey:
        if self.found and self.found.survey:
            batches: Any = self.found.survey(self.normal_class is None, self.network_learns)
            return Survey(*with_features(self.features, batches, len(batches.dataset), self.device))
        return survey_of_loader(self.features, self.trainer.train_dataloader, self.classes, self.device)

    def _seen_whole(self, images: list[Frame] | Tensor) -> Tensor:
        if isinstance(images, Tensor):
            return images
        size = (self.input_side, self.input_side)
        return torch.from_numpy(as_batch([resize_frame(f, f.whole, size, self.hparams["colour"]) for f in images]))

    def on_validation_epoch_start(self) -> None:
        self.scoring = Scoring(self.classes, self.normal_class)

    def on_test_epoch_start(self) -> None:
        self.on_validation_epoch_start()

    @torch.compiler.disable
    def validation_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        """A SheetDataModule adds each image's `Truth` to the images and labels."""
        images, labels, *truths = batch
        assert self.scoring
        self.scoring.update(self.predict_batch(images), labels.tolist(), *truths)

    def on_validation_epoch_end(self) -> None:
        assert self.scoring
        figures = self.scoring.figures()
        # A line keeps its last weights, for which its limit was set: without accuracy, no checkpoint is picked.
        names = ("accuracy", "macro_f1") if self.limit_in_use() is None else ("escapes", "false_rejects", "auroc")
        self.log_dict({f"val_{name}": figures[name] for name in names if name in figures}, prog_bar=True)

    def test_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_test_epoch_end(self) -> None:
        assert self.scoring
        self.log_dict({f"test_{name}": value for name, value in self.scoring.figures().items()})
        self.pictures.clear()
        for name, figure in self.scoring.pictures(self.limit_in_use()).items():
            log_figure(self, name, figure)
        if self.trainer.is_global_zero and (words := self.scoring.in_words(self.limit_in_use())):
            print(words)
