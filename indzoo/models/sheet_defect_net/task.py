"""Inspecting sheet: the steps and scores that both variants share. A delegate holds the networks."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import torch
from lightning import Callback
from torch import Tensor

from indzoo.errors import InputError, suggest
from indzoo.exchange import DataRequirements, DatasetInfo, SheetInfo, SheetRequirements
from indzoo.good_class import usual_good_class
from indzoo.io.files import PathLike
from indzoo.models.base import Model, Stage
from indzoo.models.callbacks import log_figure
from indzoo.models.sheet_defect_net.classifier import DefectClassifier
from indzoo.models.sheet_defect_net.delegate import SheetSettings
from indzoo.models.sheet_defect_net.plain_loader import first_batch, has_masks
from indzoo.models.sheet_defect_net.scoring import Scoring
from indzoo.models.training_callbacks import Calibration
from indzoo.networks.precision import full_precision
from indzoo.pipelines.base import Pipeline
from indzoo.pipelines.quality import Ranges
from indzoo.pipelines.sheet import SheetThresholds
from indzoo.results.classified import Classified
from indzoo.weights.format import Header

PAPER_CLASSES = ("dent", "exposed_base", "powder_bump", "scratch")

_VALIDATION_FIGURES = ("accuracy", "macro_f1", "escapes", "false_rejects", "auroc")


class SheetTask(Model[Classified]):
    """A classifier's batch is (images, labels): NCHW in [0, 1], and places in `classes`.

    The training data sets `classes`, `window` and `colour`.
    """

    best_epoch_by = ("val_accuracy", "max")
    tied_arguments: ClassVar[tuple[str, ...]] = ("classes", "normal_class", "size", "window", "colour")

    def __init__(self) -> None:
        super().__init__()
        self.mixed_precision = False  # bfloat16 would blur the distances that verdicts rest on
        self.thresholds = SheetThresholds()
        self.classifier: DefectClassifier | None = None
        self.exposure: Ranges | None = None
        """The light and focus of the training images, beyond which nothing passes."""
        self.fitted_with: dict[str, str | None] = {}
        """The `normal_class` that its weights were fitted with, once they are."""
        self.scoring: Scoring | None = None
        """The results of the latest validation or test."""
        self._keys_to_skip: tuple[str, ...] = ()

    @property
    def delegate(self) -> Any:
        """The classifier or the segmenter that the model holds."""
        return self.classifier

    @property
    def classes(self) -> list[str]:
        return self.hparams["classes"]

    def set_classes(self, classes: Sequence[str]) -> None:
        names = [str(name) for name in classes]
        is_good_alone = len(names) == 1 and (self.hparams["normal_class"] or usual_good_class(names))
        if len(set(names)) < max(2, len(names)) and not is_good_alone:
            raise InputError(f"A classifier needs two or more distinct classes, not {names}.")
        self.hparams["classes"] = names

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
        height, width = self.hparams["window"] or (self.hparams["size"], self.hparams["size"])
        return height, width

    def settings(self) -> SheetSettings:
        given = self.hparams["normal_class"]  # it may name a class of the data that is still to come
        return SheetSettings(
            classes=self.classes,
            normal_class=usual_good_class(self.classes) if given is None else str(given),
            size=self.hparams["size"],
            window=self.window,
            colour=self.hparams["colour"],
            exposure=self.exposure,
            pass_limit=self.hparams.get("pass_limit"),
            thresholds=self.thresholds,
        )

    # Inspecting

    def forward(self, images: Tensor) -> Tensor:
        """Returns calibrated logits, one for each of `classes`."""
        return self.delegate(images, self.settings())

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        return self.delegate.outputs(images, self.settings())

    def stages(self) -> dict[str, Stage]:
        return super().stages() | self.delegate.stages(self.settings())

    def pipeline(self) -> Pipeline[Classified]:
        # What passes is learnt in another way than what doesn't, so it can't be named afterwards.
        if self.fitted_with.get("normal_class", self.normal_class) != self.normal_class:
            raise InputError(
                f"These weights were not fitted with {self.normal_class!r} as good sheet. "
                f"Fit them again with normal_class={self.normal_class!r} (--normal-class)."
            )
        return self.delegate.pipeline(self.settings())

    def metadata(self) -> dict[str, Any]:
        return {"classes": self.classes, "normal_class": self.normal_class, "window": self.window}

    # Training

    def needs(self) -> DataRequirements:
        settings = self.settings()
        return replace(
            super().needs(),
            side=self.classifier.input_side(settings) if self.classifier else None,
            classes=self.classes,
            job=SheetRequirements(settings.normal_class, whole_frames=True),
        )

    def adapt_to(self, found: DatasetInfo) -> None:
        super().adapt_to(found)
        self.prepare_to_learn(found.job)

    def setup(self, stage: str) -> None:
        if stage == "fit" and self.found is None:
            self.prepare_to_learn(self.describe_loader())
        super().setup(stage)

    def describe_loader(self) -> SheetInfo:
        """Returns what a plain DataLoader's first batch says of its photos."""
        images, targets = first_batch(self.trainer)
        if has_masks(targets):
            raise InputError(f"{type(self).__name__} learns from (images, labels). FastSheetDefectNet takes masks.")
        is_colour = bool((images != images[:, :1]).any())
        return SheetInfo(self.classes, self.normal_class, list(images.shape[-2:]), is_colour)

    def prepare_to_learn(self, data: SheetInfo) -> None:
        """Takes on the data's classes and photo size. New classes get a new head."""
        if self.classifier and list(data.classes) != self.classes:
            self.classifier.reset_head(len(data.classes))
        self.normal_class, self.exposure = data.normal_class, data.exposure
        self.set_classes(data.classes)
        self.hparams.update(window=data.photo_size, colour=data.colour)
        self.fitted_with = {"normal_class": self.normal_class}

    def configure_callbacks(self) -> list[Callback]:
        return [*super().configure_callbacks(), Calibration()]

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        loss = self.delegate.training_loss(batch, self.loss, self.settings())
        self.log("train_loss", loss, prog_bar=True)
        return loss

    def calibrate(self, data: Any) -> None:
        """Sets what the verdicts rest on, from images that were not learnt from. `Calibration` calls this."""
        assert self.classifier
        if self.classifier.network_learns or self.global_step == 0:  # frozen features don't move
            with self.inferring(), full_precision(self.classifier.temperature):
                self.classifier.calibrate(data, self.trainer.val_dataloaders, self.settings())

    # Validating and testing

    def on_validation_epoch_start(self) -> None:
        self.scoring = Scoring(self.classes, self.normal_class)

    def on_test_epoch_start(self) -> None:
        self.scoring = Scoring(self.classes, self.normal_class)

    @torch.compiler.disable
    def validation_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        self.log_val_loss(self.delegate.validation_loss(batch, self.loss, self.settings()), len(batch[0]))
        self.test_step(batch, batch_idx)

    @torch.compiler.disable
    def test_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        """Scores what `predict` gives. A SheetDataModule adds each image's `Truth` to the images and labels."""
        images, labels, *truths = batch
        assert self.scoring
        self.scoring.update(self.predict_batch(images), labels, *truths)

    def on_validation_epoch_end(self) -> None:
        assert self.scoring
        figures = self.scoring.figures()
        self.log_dict({f"val_{name}": figures[name] for name in _VALIDATION_FIGURES if name in figures}, prog_bar=True)

    def on_test_epoch_end(self) -> None:
        assert self.scoring
        self.log_dict({f"test_{name}": value for name, value in self.scoring.figures().items()})
        self.pictures.clear()
        for name, figure in self.scoring.pictures(self.limit_in_use()).items():
            log_figure(self, name, figure)
        if self.trainer.is_global_zero and (words := self.scoring.in_words(self.limit_in_use())):
            print(words)

    # Saving

    def header(self) -> Header:
        return super().header() | {"exposure": self.exposure, "fitted_with": self.fitted_with}

    def save(self, path: PathLike, half: bool = False) -> None:
        self.pipeline()  # refuses settings that the weights can't be used with
        super().save(path, half)

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        self.set_classes(self.classes)
        self.exposure, self.fitted_with = header["exposure"], header["fitted_with"]
        stored_classes = header["arguments"].get("classes", self.classes)
        if self.classifier and self.classifier.head.out_features != len(self.classes):
            self.classifier.reset_head(len(self.classes))
        if len(stored_classes) != len(self.classes):  # loaded to learn other classes from a plain DataLoader
            self.fitted_with, self._keys_to_skip = {}, ("classifier.head.", "classifier.space.")
        elif (good := self.fitted_with.get("normal_class")) in stored_classes:  # the classes may have been renamed
            self.fitted_with = {"normal_class": self.classes[stored_classes.index(good)]}

    def load_state_dict(self, state_dict: Mapping[str, Any], strict: bool = True, assign: bool = False) -> Any:
        """Loads all but the parts that `restore` has replaced, because their arguments were changed."""
        skipped, self._keys_to_skip = self._keys_to_skip, ()
        stored = {key: value for key, value in state_dict.items() if not key.startswith(skipped)}
        new = {key: value for key, value in self.state_dict().items() if key.startswith(skipped)}
        return super().load_state_dict(stored | new, strict, assign)
