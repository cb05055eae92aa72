"""SheetDefectNet as in its paper."""

from collections.abc import Sequence
from dataclasses import replace

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch.nn import functional as F

from indzoo.exchange import DataRequirements
from indzoo.models.base import Loss
from indzoo.models.sheet_defect_net.classifier import DefectClassifier
from indzoo.models.sheet_defect_net.task import PAPER_CLASSES, SheetTask
from indzoo.networks.inception_se import InceptionSEResNet


class SheetDefectNet(SheetTask):
    """The paper's Inception-SE-ResNet and SGD. `fit` sets `classes`, `window` and `colour` from the data.

    Args:
        classes: the class names.
        normal_class: the class of good sheet, which passes as ok. A class named good, ok, normal, no_defect or
            defect_free is taken for it unless another is given.
        size: the side that images are resized to.
        window: the height and width of the training photos. A much larger frame is seen in windows of this size.
        colour: whether the network sees colour.
        width: the stem's channels; the three stages have 3, 6 and 12 times as many.
        blocks: the Inception blocks of each kind.
        se: whether the last block of each kind has squeeze-and-excitation.
        se_ratio: its reduction.
        activation: "leaky_relu" (slope 0.1) or "relu".
        learning_rate: SGD's rate.
        momentum: SGD's momentum.
        loss: in place of cross-entropy; called with (logits, labels).
    """

    fit_epochs = 100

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
        loss: Loss | None = None,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="loss")
        self.set_classes(classes)
        self.classifier = DefectClassifier(InceptionSEResNet(width, blocks, se, se_ratio, activation), len(classes))
        self.loss = loss or F.cross_entropy

    def needs(self) -> DataRequirements:
        return replace(super().needs(), as_in_paper=True)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return torch.optim.SGD(self.parameters(), self.hparams["learning_rate"], self.hparams["momentum"])
