"""SheetDefectNet's fast variant."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from lightning import Callback
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.errors import InputError
from indzoo.exchange import DataRequirements, SheetInfo
from indzoo.losses import DefectSegmentationLoss
from indzoo.models.base import Loss
from indzoo.models.loading import read_weights
from indzoo.models.muon import Muon
from indzoo.models.optimisers import with_schedule
from indzoo.models.sheet_defect_net.classifier import TextureClassifier
from indzoo.models.sheet_defect_net.format_2_line import Format2Line
from indzoo.models.sheet_defect_net.line_training import LineTraining
from indzoo.models.sheet_defect_net.plain_loader import first_batch, has_masks
from indzoo.models.sheet_defect_net.segmenter import DefectSegmenter, LineState
from indzoo.models.sheet_defect_net.task import PAPER_CLASSES, SheetTask
from indzoo.models.training_callbacks import Calibration, HardNegativeMining, PseudoLabeling
from indzoo.networks.pretrained import takes_any_size
from indzoo.networks.texture import TextureNet
from indzoo.pipelines.base import Pipeline, from_settings
from indzoo.pipelines.segmentation import peaks_of
from indzoo.results.classified import Classified
from indzoo.segmentation.samples import SegSample
from indzoo.weights.format import Header

_CLASSIFIER_BACKBONE = "mobilenetv3_small_100.lamb_in1k"
_CLASSIFIER_RATE, _LINE_RATE = 3e-4, 1e-2


class FastSheetDefectNet(SheetTask):
    """Passes or fails a line's parts and outlines each defect; or, from cropped defects alone, names them.

    Given good parts, outlines or batches of (images, masks), it holds a segmenter, and otherwise a classifier. A mask
    is N x H x W or N x 1 x H x W: 0 for good, and then a number for each of the other `classes`.

    Args:
        classes: the class names.
        normal_class: the class of good sheet, which passes as ok. A class named good, ok, normal, no_defect or
            defect_free is taken for it unless another is given.
        size: the least side that images are resized to, for the classifier or for a line's memory of good parts.
        window: the training photos' height and width, which a fit sets. A much larger frame is seen in such windows.
        colour: whether the network sees colour. A fit sets this too.
        backbone: any timm model by name, such as vit_small_patch14_reg4_dinov2, in place of those in the package.
            It is downloaded the first time. A classifier needs a convolutional one.
        pretrained: False leaves a new backbone's weights random, and downloads nothing.
        learning_rate: by default 0.01 for a line's Muon, and 0.0003 for a classifier's SGD.
        backbone_learning_rate: above 0, a classifier's backbone learns too. That needs hundreds of images a class.
        loss: in place of cross-entropy or, on a line, of DefectSegmentationLoss; called as those are.
        pass_limit: the score above which a line's part does not pass, in place of the limit that `fit` set.
    """

    fit_epochs = 2
    tied_arguments = (*SheetTask.tied_arguments, "pass_limit")
    classifier: TextureClassifier | None

    def __init__(
        self,
        classes: Sequence[str] = PAPER_CLASSES,
        normal_class: str | None = None,
        size: int = 128,
        window: Sequence[int] | None = None,
        colour: bool = False,
        backbone: str | None = None,
        pretrained: bool = True,
        learning_rate: float | None = None,
        backbone_learning_rate: float = 0.0,
        loss: Loss | None = None,
        pass_limit: float | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="loss")
        self.hparams["pretrained"] = False  # from here on, saved weights hold the backbone
        self.set_classes(classes)
        self.loss = loss or default_loss
        self.segmenter: DefectSegmenter | Format2Line | None = None
        self.line_training: LineTraining | None = None
        """What a line's fit keeps between its steps."""
        self._fetches_backbone = pretrained
        if backbone is None or takes_any_size(backbone):
            self.classifier = self._new_classifier(pretrained)

    @property
    def delegate(self) -> Any:
        if self.segmenter is None and self.classifier is None:
            raise InputError("With this backbone or these classes, the model has learnt nothing yet. Fit it first.")
        return self.classifier if self.segmenter is None else self.segmenter

    def _new_classifier(self, pretrained: bool) -> TextureClassifier:
        network = TextureNet(self.hparams["backbone"] or _CLASSIFIER_BACKBONE, pretrained)
        network.requires_grad_(self.hparams["backbone_learning_rate"] > 0)
        return TextureClassifier(network, len(self.classes))

    # The pass limit

    @property
    def pass_limit(self) -> float | None:
        """A part with a higher score does not pass. It is `fit`'s, until you set one. None unless it learnt a line."""
        if self.hparams["pass_limit"] is None:
            return self.delegate.fitted_limit
        self._check_limit(self.hparams["pass_limit"])
        return self.hparams["pass_limit"]

    @pass_limit.setter
    def pass_limit(self, limit: float | None) -> None:
        if limit is not None:
            self._check_limit(limit)
        self.hparams["pass_limit"] = None if limit is None else float(limit)

    def _check_limit(self, limit: float) -> None:
        if self.segmenter is None:
            raise InputError("Only a model that has learnt a line has a pass_limit. Fit this one on good parts first.")
        if isinstance(limit, str) or not 0 < limit < 1:
            raise InputError(f"pass_limit is a score between 0 and 1, not {limit!r}.")

    def limit_in_use(self) -> float | None:
        return self.pass_limit

    def pipeline(self) -> Pipeline[Classified]:
        if self.hparams["pass_limit"] is not None:
            self._check_limit(self.hparams["pass_limit"])
        return super().pipeline()

    # Choosing what to learn

    def needs(self) -> DataRequirements:
        needs = super().needs()
        return replace(needs, job=replace(needs.job, learns_lines=True))

    def describe_loader(self) -> SheetInfo:
        _, targets = first_batch(self.trainer)
        if has_masks(targets):
            if self.normal_class is None:
                raise InputError(
                    f"A mask's 0 is good, but none of {self.classes} is. Give classes=['good', ...] or normal_class."
                )
            return LineTraining.describe_loader(self.trainer.train_dataloader, self.classes, self.normal_class)
        if self.segmenter is not None:
            raise InputError(
                "This model has learnt a line, which needs batches of (images, masks). For whole frames with only a "
                "class each, use a SheetDataModule. For a classifier, start from `indzoo.load('sheet-defect-net')`."
            )
        if self.normal_class and self.trainer.is_global_zero:
            print("Learning a classifier, with no pass limit or sizes. For a line, give batches of (images, masks).")
        return super().describe_loader()

    def prepare_to_learn(self, data: SheetInfo) -> None:
        """Gives the model a new segmenter for a line's data, or else a classifier."""
        if self.hparams["pass_limit"] is not None:
            print(f"The chosen pass limit {self.hparams['pass_limit']} belongs to the earlier weights, and is dropped.")
            self.pass_limit = None
        super().prepare_to_learn(data)
        if data.is_line:
            self._start_line(data)
        else:
            self._start_classifier()

    def _start_classifier(self) -> None:
        self.segmenter = self.line_training = None
        if self.classifier is None and self.hparams["backbone"] is None:
            self.classifier = self._new_classifier(pretrained=False)
            self.classifier.network.load_state_dict(_shipped_classifier_network())
        elif self.classifier is None:
            self.classifier = self._new_classifier(self._fetches_backbone)

    def _start_line(self, data: SheetInfo) -> None:
        """Makes new decoders, as ones that had learnt these images before would flatter the limit."""
        if self.hparams["backbone_learning_rate"]:
            raise InputError("A line's backbones stay frozen, so leave backbone_learning_rate at 0.")
        if self._trainer and self._trainer.precision in ("16-true", "bf16-true"):
            raise InputError("A line measures its distances in float32. Use mixed precision, such as bf16-mixed.")
        assert data.shrink is not None
        state = LineState.for_photos(self.window, data.shrink, self.hparams["size"])
        backbone = self.hparams["backbone"]
        fetch = self._fetches_backbone or backbone is None
        self.segmenter = DefectSegmenter(state, len(self.classes) - 1, backbone, pretrained=fetch)
        self.segmenter.load_pretrained_decoders()
        self.classifier, self.line_training = None, LineTraining(self.segmenter, data.samples)

    # Training

    @property
    def keeps_best_epoch(self) -> bool:
        return self.segmenter is None  # a line has too few defects to pick an epoch by

    def configure_callbacks(self) -> list[Callback]:
        others = [callback for callback in super().configure_callbacks() if not isinstance(callback, Calibration)]
        return [*others, PseudoLabeling(), HardNegativeMining(), Calibration(before_training=True)]

    def configure_optimizers(self) -> OptimizerLRScheduler:
        rate = self.hparams["learning_rate"]
        if self.line_training:
            optimizer = Muon(self.delegate.decoders.parameters(), _LINE_RATE if rate is None else rate)
            return with_schedule(self, optimizer, lambda done: 1 - done, warm_up=0.05)
        groups = [{"params": self.delegate.head.parameters()}]
        if backbone_rate := self.hparams["backbone_learning_rate"]:
            groups.append({"params": self.delegate.network.parameters(), "lr": backbone_rate})
        return with_schedule(self, torch.optim.SGD(groups, _CLASSIFIER_RATE if rate is None else rate, momentum=0.9))

    def training_step(self, batch: Sequence[Tensor], batch_idx: int) -> Tensor:
        if self.line_training and has_masks(batch[-1]):  # a plain DataLoader's; a SheetDataModule cuts the crops itself
            crops = self.line_training.crops_of(batch, self.settings(), seed=self.trainer.fit_loop.total_batch_idx)
            batch = [part.to(self.device) for part in crops]
        return super().training_step(batch, batch_idx)

    def pseudo_label(self, samples: Sequence[SegSample]) -> list[np.ndarray]:
        """Returns targets for samples whose defects nobody outlined. `PseudoLabeling` calls this."""
        assert self.line_training
        with self.inferring():
            return [self.line_training.pseudo_label(sample) for sample in samples]

    def mask_logits(self, sample: SegSample) -> np.ndarray:
        """Returns a sample's smoothed, held-out logits of any flaw. `HardNegativeMining` calls this."""
        assert self.line_training
        with self.inferring():
            return peaks_of(self.line_training.held_out_logits(sample).max(0))

    def calibrate(self, data: Any) -> None:
        if self.line_training is None:
            super().calibrate(data)
            return
        with self.inferring():
            loss = self.line_training.calibrate(self.loss)
        if not self.trainer.val_dataloaders and self.global_step:
            self.log("val_loss", loss, prog_bar=True)  # each image is validated by the decoder that never saw it

    def validation_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        if not (self.line_training and self.trainer.sanity_checking):  # a new line has no memory before it trains
            super().validation_step(self._with_truths(batch), batch_idx)

    def test_step(self, batch: Sequence[Any], batch_idx: int) -> None:
        super().test_step(self._with_truths(batch), batch_idx)

    def _with_truths(self, batch: Sequence[Any]) -> Sequence[Any]:
        """Returns a plain DataLoader's (images, masks) as a SheetDataModule gives them; other batches unchanged."""
        return LineTraining.frames_of(batch, self.settings()) if len(batch) == 2 and has_masks(batch[1]) else batch

    def on_train_end(self) -> None:
        if self.line_training and self.trainer.is_global_zero:
            print(self.delegate.state.expected)

    def teardown(self, stage: str) -> None:
        super().teardown(stage)
        self.line_training = None

    # Saving

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"line_training": None}  # it holds the whole data set

    def header(self) -> Header:
        holds_nothing = self.segmenter is None and self.classifier is None
        return super().header() | ({} if holds_nothing else self.delegate.header())

    def restore(self, header: Header, arguments: Mapping[str, Any]) -> None:
        super().restore(header, arguments)
        self._fetches_backbone = True
        stored = header["arguments"]
        is_line = "line" in header or "format_2_line" in header
        if self.line_training and "line" not in header:
            raise InputError("This checkpoint can't resume as a line of this release. Start the fit anew, without it.")
        has_other_classes = len(stored.get("classes", self.classes)) != len(self.classes)
        if stored.get("backbone") != self.hparams["backbone"] or (is_line and has_other_classes):
            self.classifier = self.segmenter = None  # the stored tensors are of no use, and the next fit starts anew
            self._keys_to_skip = ("classifier.", "segmenter.")
        elif "line" in header:
            self._restore_line(from_settings(LineState, header["line"]))
        elif "format_2_line" in header:
            classifier = self._new_classifier(pretrained=False)
            classifier.like_timm = header["like_timm"]
            self.classifier, self.segmenter = None, Format2Line(classifier, len(self.classes), header["format_2_line"])
        else:
            self.classifier, self.segmenter = self.classifier or self._new_classifier(pretrained=False), None
            self.classifier.like_timm = header["like_timm"]

    def _restore_line(self, state: LineState) -> None:
        if self.line_training:  # a resumed fit has made its segmenter already
            self.delegate.state = state
        else:
            self.segmenter = DefectSegmenter(state, len(self.classes) - 1, self.hparams["backbone"], pretrained=False)
        self.classifier = None


_SEGMENTATION_LOSS = DefectSegmentationLoss()


def default_loss(logits: Tensor, target: Tensor) -> Tensor:
    """Returns DefectSegmentationLoss for maps of logits, and cross-entropy for a classifier's."""
    return _SEGMENTATION_LOSS(logits, target) if logits.ndim == 4 else F.cross_entropy(logits, target)


def _shipped_classifier_network() -> dict[str, Tensor]:
    _, tensors = read_weights("sheet-defect-net")
    prefix = "classifier.network."
    return {key.removeprefix(prefix): tensor for key, tensor in tensors.items() if key.startswith(prefix)}
