"""BeltCycleGAN as in its paper."""

from dataclasses import replace

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.defects import LAYERS
from indzoo.errors import InputError, suggest
from indzoo.exchange import BeltRequirements, DataRequirements
from indzoo.losses import CycleLoss, defect_map_loss
from indzoo.models.base import Loss, Stage
from indzoo.models.belt_cyclegan.task import Batch, LayerSeparationTask, zero_loss_for
from indzoo.models.optimisers import adam, with_schedule
from indzoo.networks.cyclegan import PatchGAN, ResnetGenerator
from indzoo.networks.layer_net import DefectNet
from indzoo.networks.pixels import luma
from indzoo.pipelines.belt import BlendedBeltPipeline

_DOMAINS = ("layer", "scan")
_ORIGINAL_CYCLE_WEIGHT = 10


class BeltCycleGAN(LayerSeparationTask):
    """The paper's CycleGAN, for one layer.

    Args:
        layer: "carcass", "belt_rising" or "belt_falling".
        width: the base channels of generators and discriminators.
        blocks: the generators' residual blocks; 6 for tiles of 128 pixels, 9 for 256.
        tile: the side of the training tiles. A scan is seen in blended windows of this size.
        cycle_norm: "l2" or "l1".
        cycle_weight: the paper's λ.
        identity_share: the L1 identity loss's weight, as a share of the original CycleGAN's λ of 10. Without it,
            cords and gaps may swap places.
        history: how many generated images the discriminators are reminded of.
        learning_rate: Adam's rate for the first half of the run; it then falls to zero.
        detector: whether a small network of ours learns beside it, from simulated tyres, to find defects in the
            layer. It has no effect on the CycleGAN.
        loss: in place of the weighted cycle loss; called with (returned, original), both in [-1, 1].
    """

    fit_epochs = 200
    fine_tuning_epochs = 6
    batch_keys = ("scan", "layer")

    def __init__(
        self,
        layer: str = "carcass",
        width: int = 64,
        blocks: int = 6,
        tile: int = 128,
        cycle_norm: str = "l2",
        cycle_weight: float = 15.0,
        identity_share: float = 0.5,
        history: int = 50,
        learning_rate: float = 2e-4,
        detector: bool = True,
        loss: Loss | None = None,
    ) -> None:
        if layer not in LAYERS:
            raise InputError(f"There is no layer {layer!r}. {suggest(str(layer), LAYERS)}")
        super().__init__([layer], tile, history, _DOMAINS)
        self.save_hyperparameters(ignore="loss")
        self.generators = nn.ModuleDict({domain: ResnetGenerator(width, blocks) for domain in _DOMAINS})
        self.discriminators = nn.ModuleDict({domain: PatchGAN(1, width) for domain in _DOMAINS})
        self.detector = DefectNet() if detector else None
        self.loss = loss or CycleLoss(cycle_norm, cycle_weight)
        self.identity_loss = CycleLoss("l1", identity_share * _ORIGINAL_CYCLE_WEIGHT)

    def defect_logits(self, layer: Tensor) -> Tensor:
        """Returns a logit for each cell of 4x4 pixels. The detector is shown the other two layers as blank."""
        assert self.detector
        place = LAYERS.index(self.layers[0])
        three_layers = F.pad(layer, (0, 0, 0, 0, place, len(LAYERS) - 1 - place), value=1)
        return self.select_layers(self.detector(three_layers))

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        separated = self._separate(images)
        return separated | self._detect(separated["layers"]) if self.detector else separated

    def stages(self) -> dict[str, Stage]:
        # Defects are sought in the blended layer, and not window by window.
        return super().stages() | {"separate": self._separate} | ({"detect": self._detect} if self.detector else {})

    def _separate(self, images: Tensor) -> dict[str, Tensor]:
        return {"layers": self(images)}

    def _detect(self, layer: Tensor) -> dict[str, Tensor]:
        return {"defect_probability": self.defect_logits(luma(layer)).sigmoid()}

    def pipeline(self) -> BlendedBeltPipeline:
        return BlendedBeltPipeline(
            self.layers, self.tile, detects=self.detector is not None, thresholds=self.thresholds
        )

    def needs(self) -> DataRequirements:
        job = BeltRequirements(self.layers, simulated_pairs=self.detector is not None)
        return replace(super().needs(), as_in_paper=True, job=job)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        real = {domain: luma(batch[domain]) for domain in _DOMAINS}
        made, returned, kept = self._round_trips(real["scan"], real["layer"])
        terms: dict[str, Tensor] = {}
        for domain in _DOMAINS:
            # The original works in [-1, 1], which its λ is meant for.
            terms[f"cycle_{domain}"] = self.loss(2 * returned[domain] - 1, 2 * real[domain] - 1)
            if kept:
                terms[f"identity_{domain}"] = self.identity_loss(2 * kept[domain] - 1, 2 * real[domain] - 1)
            terms |= self.adversarial_losses(domain, made[domain], real[domain])
        if self.detector and "simulated" in batch:
            with torch.no_grad():
                separated = self(batch["simulated"])
            terms["defects"] = defect_map_loss(self.defect_logits(separated), self.select_layers(batch["defects"]))
        elif self.detector:
            terms["defects"] = zero_loss_for(self.detector)
        return terms

    def validation_loss(self, batch: Batch) -> Tensor:
        returned = self.generators["scan"](self.generators["layer"](batch["scan"]))
        return self.loss(2 * returned - 1, 2 * batch["scan"] - 1)

    def _round_trips(self, scan: Tensor, layer: Tensor) -> tuple[Batch, Batch, Batch]:
        """Returns the translated images, those back from a round trip, and the identity loss's, each by domain."""
        made, returned, kept = {}, {}, {}
        if self.identity_loss.weight:
            made["layer"], kept["layer"] = self._generate("layer", scan, layer)
            made["scan"], returned["scan"], kept["scan"] = self._generate("scan", layer, made["layer"], scan)
        else:
            [made["layer"]] = self._generate("layer", scan)
            made["scan"], returned["scan"] = self._generate("scan", layer, made["layer"])
        [returned["layer"]] = self._generate("layer", made["scan"])
        return made, returned, kept

    def _generate(self, domain: str, *images: Tensor) -> tuple[Tensor, ...]:
        """Runs a generator on all the images in one pass, which is faster than several."""
        return self.generators[domain](torch.cat(images)).chunk(len(images))

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_schedule(self, adam(self, betas=(0.5, 0.999)), lambda done: min(1.0, 2 * (1 - done)))
