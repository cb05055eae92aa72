"""The classifiers of cropped defects: the paper's, and the fast one on texture statistics."""

from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Frame
from indzoo.models.base import Loss
from indzoo.models.sheet_defect_net.classifier_calibration import (
    FeatureBank,
    HeldOut,
    best_temperature,
    extract_features,
    features_of_loader,
    fit_space,
)
from indzoo.models.sheet_defect_net.delegate import Delegate, SheetSettings
from indzoo.networks.class_space import GaussianClassModel
from indzoo.networks.pixels import luma, resize
from indzoo.networks.precision import full_precision
from indzoo.networks.texture import TextureNet
from indzoo.pipelines.base import as_batch
from indzoo.pipelines.resizing import resize_frame
from indzoo.pipelines.sheet import ClassificationPipeline


class DefectClassifier(Delegate):
    """A network under a linear head, with a model of where each class lies among its features.

    The network gives `maps` of normalised images, `pool`s those into features, and tells where their `evidence` lies.
    """

    temperature: Tensor

    def __init__(self, network: Any, classes: int) -> None:
        super().__init__()
        self.register_buffer("temperature", torch.tensor(1.0))
        self.network = network
        self.reset_head(classes)

    def reset_head(self, classes: int) -> None:
        self.space = GaussianClassModel(self.network.feature_count, classes).to(self.temperature.device)
        self.head = nn.Linear(self.network.head_inputs, classes, device=self.temperature.device)

    @property
    def network_learns(self) -> bool:
        return any(parameter.requires_grad for parameter in self.network.parameters())

    # What the fast classifier does differently

    def input_side(self, settings: SheetSettings) -> int:
        return settings.size

    def network_maps(self, images: Tensor) -> list[Tensor]:
        return self.network.maps(self._network_input((images - 0.45) / 0.225))

    def head_inputs(self, features: Tensor) -> Tensor:
        return features[:, : self.head.in_features]

    def slopes(self, weights: Tensor) -> Tensor:
        """Returns weights on `head_inputs` as weights on the features themselves."""
        return weights

    def start_head(self, held_out: HeldOut) -> None:
        """Sets the head from the class model, if it does not learn by gradients alone."""

    # Inspecting

    def _network_input(self, standardised: Tensor) -> Tensor:
        rgb = standardised.to(self.head.weight.dtype).expand(-1, 3, -1, -1)
        return rgb.contiguous(memory_format=torch.channels_last)

    def maps(self, images: Tensor, settings: SheetSettings) -> list[Tensor]:
        side = self.input_side(settings)
        return self.network_maps(resize(images if settings.colour else luma(images), (side, side)))

    def features(self, images: Tensor, settings: SheetSettings) -> Tensor:
        return self.network.pool(self.maps(images, settings))

    def logits(self, features: Tensor) -> Tensor:
        with full_precision(features):
            return F.linear(self.head_inputs(features), self.head.weight.float(), self.head.bias.float())

    def forward(self, images: Tensor, settings: SheetSettings) -> Tensor:
        return self.logits(self.features(images, settings)) / self.temperature

    def outputs(self, images: Tensor, settings: SheetSettings) -> dict[str, Tensor]:
        maps = self.maps(images, settings)
        features = self.network.pool(maps)
        novelty, logits = self.space.place(self.space(features)), self.logits(features)
        # The classifier's own odds say nothing about an unfamiliar image, so they fall towards chance.
        trust = torch.where(novelty.strangeness > 1, 0.25 / novelty.strangeness**4, 1.0)[:, None]
        with full_precision(features):
            leads = (self.head.weight - self.head.weight.mean(0)).float()[logits.argmax(1)]
            evidence = self.network.evidence(maps, features, self.slopes(leads))
        return {
            "probabilities": trust * (logits / self.temperature).softmax(1) + (1 - trust) / len(settings.classes),
            "strangeness": novelty.strangeness,
            "plain": novelty.plain,
            "clutter": novelty.clutter,
            "evidence": evidence,
        }

    def pipeline(self, settings: SheetSettings) -> ClassificationPipeline:
        return ClassificationPipeline(
            classes=settings.classes,
            normal_class=settings.normal_class,
            window=settings.window,
            side=self.input_side(settings),
            colour=settings.colour,
            exposure=settings.exposure,
            thresholds=settings.thresholds,
        )

    # Learning

    def training_loss(self, batch: Sequence[Tensor], loss: Loss, settings: SheetSettings) -> Tensor:
        images, labels = batch
        return loss(self.logits(self.features(images, settings)), labels)

    def validation_loss(self, batch: Sequence[Any], loss: Loss, settings: SheetSettings) -> Tensor:
        return self.training_loss((self._whole_views(batch[0], settings), batch[1]), loss, settings)

    def calibrate(self, data: Any, validation: Any, settings: SheetSettings) -> None:
        """Relearns where the classes lie among the features, and sets the temperature and the limit of strangeness."""
        device = self.temperature.device

        def features(images: Tensor) -> Tensor:
            return self.features(images, settings)

        if hasattr(data, "calibration_loader"):
            loader = data.calibration_loader(plain=settings.normal_class is None, few=self.network_learns)
            bank = FeatureBank(*extract_features(features, loader, len(loader.dataset), device))
        else:
            bank = features_of_loader(features, data, settings.classes, device)
        held_out = fit_space(self.space, bank)
        self.start_head(held_out)
        if self.network_learns and validation:  # the network has seen the training images, whatever their fold
            views = ((self._whole_views(images, settings), labels) for images, labels, *_ in validation)
            found, labels = extract_features(features, views, len(validation.dataset), device)
            held_out = HeldOut(self.logits(found), labels, self.space.place(self.space(found)).distances)
            self.temperature.copy_(best_temperature(held_out.logits, labels))
        self.space.set_limits(held_out.distances)

    def _whole_views(self, images: Iterable[Frame] | Tensor, settings: SheetSettings) -> Tensor:
        if isinstance(images, Tensor):
            return images
        side = self.input_side(settings)
        views = [resize_frame(frame, frame.whole, (side, side), settings.colour) for frame in images]
        return torch.from_numpy(as_batch(views)).to(self.temperature.device)


class TextureClassifier(DefectClassifier):
    """An ImageNet backbone's texture statistics, under a head that starts from the closed-form best guess."""

    network: TextureNet
    like_timm = True
    """False for weights of format 1, which learnt with one mean and spread, and without a stem's own activation."""

    def input_side(self, settings: SheetSettings) -> int:
        """Returns the photos' own side up to 224, and from 448 to 1024 half of it; never under `size`."""
        longest = max(settings.window)
        side = min(longest, 224) if longest <= 448 else min(longest // 2, 512)
        return max(settings.size, side // 32 * 32)

    def network_maps(self, images: Tensor) -> list[Tensor]:
        standardised = self.network.standardised(images) if self.like_timm else (images - 0.45) / 0.225
        return self.network.maps(self._network_input(standardised), stem_activation=self.like_timm)

    def head_inputs(self, features: Tensor) -> Tensor:
        return self.space(features)

    def slopes(self, weights: Tensor) -> Tensor:
        return F.linear(weights, self.space.whitening.float())

    def start_head(self, held_out: HeldOut) -> None:
        temperature = best_temperature(held_out.logits, held_out.labels)
        weight, bias = self.space.discriminant()
        self.head.weight.copy_(weight / temperature)
        self.head.bias.copy_(bias / temperature)
        self.temperature.fill_(1)

    def header(self) -> dict[str, Any]:
        return {"like_timm": self.like_timm}
