"""SheetDefectNet's fast variant."""

from collections.abc import Sequence
from typing import Any

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor
from torch.nn import functional as F

from indzoo.models.base import Loss
from indzoo.models.optimisers import with_schedule
from indzoo.models.sheet_defect_net.calibration import HeldOut, best_temperature
from indzoo.models.sheet_defect_net.line import LineTask
from indzoo.models.sheet_defect_net.task import PAPER_CLASSES, side_for_photos
from indzoo.networks.texture import TextureNet


class FastSheetDefectNet(LineTask):
    """Passes or fails a line's parts and outlines each defect; or, from cropped defects alone, names them.

    The classifier of crops is an ImageNet backbone's texture statistics, under a head that starts from the
    closed-form best guess. From `size` to `like_timm`, the arguments are its own, apart from `colour`.

    Args:
        classes: the class names.
        normal_class: the class of good sheet, which passes as ok. A class named good, ok, normal, no_defect or
            defect_free is taken for it unless another is given.
        size: the least side that images are resized to. Larger photos keep theirs up to 224, then half, up to 512.
        window: the height and width of the training photos. A much larger frame is seen in windows of this size.
        colour: whether the network sees colour.
        backbone: any convolutional timm model, by name. Its ImageNet weights are downloaded the first time.
        pretrained: False keeps the backbone's weights as they are, and downloads nothing.
        learning_rate: SGD's rate for the head.
        backbone_learning_rate: above 0, the backbone learns too. That needs hundreds of images a class.
        like_timm: run the backbone exactly as timm does. Weights of format 1 learnt with one mean and spread for
            every backbone and without a stem's separate activation, and so have False.
        loss: in place of cross-entropy; called with (logits, labels). On a line, those of each defect's spots.
        pass_limit: the score above which a line's part does not pass, in place of the limit that `fit` set.
        line_learning_rate: the rate at which a line is learnt.
    """

    fit_epochs = 2
    tied_arguments = (*LineTask.tied_arguments, "like_timm", "pass_limit")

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
        like_timm: bool = True,
        loss: Loss | None = None,
        pass_limit: float | None = None,
        line_learning_rate: float = 1e-2,
    ) -> None:
        super().__init__()
        self.save_hyperparameters(ignore="loss")
        self.network = TextureNet(backbone, pretrained).requires_grad_(backbone_learning_rate > 0)
        self.hparams["pretrained"] = False  # from here on, saved weights hold the backbone
        self.use_classes(classes)
        self.loss = loss or F.cross_entropy

    @property
    def input_side(self) -> int:
        return side_for_photos(self.hparams["size"], self.window)

    def standardised(self, images: Tensor) -> Tensor:
        return self.network.standardised(images) if self.hparams["like_timm"] else super().standardised(images)

    def backbone_maps(self, standardised: Tensor) -> list[Tensor]:
        return self.network.maps(standardised, stem_activation=self.hparams["like_timm"])

    def head_inputs(self, features: Tensor) -> Tensor:
        return self.space(features)

    def slopes(self, weights: Tensor) -> Tensor:
        return F.linear(weights, self.space.whitening.float())

    def start_head(self, held_out: HeldOut) -> None:
        temperature = best_temperature(held_out.logits, held_out.labels)
        for parameter, value in zip((self.head.weight, self.head.bias), self.space.discriminant(), strict=True):
            parameter.copy_(value / temperature)
        self.temperature.fill_(1)

    def configure_optimizers(self) -> OptimizerLRScheduler:
        if self.line:
            return self.line_optimiser()
        groups: list[dict[str, Any]] = [{"params": self.head.parameters()}]
        if rate := self.hparams["backbone_learning_rate"]:
            groups.append({"params": self.network.parameters(), "lr": rate})
        return with_schedule(self, torch.optim.SGD(groups, self.hparams["learning_rate"], momentum=0.9))
