"""BeltCycleGAN's fast variant."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.defects import LAYERS, STRIDE, SURE_CELLS
from indzoo.losses import CycleLoss
from indzoo.models.base import Loss
from indzoo.models.belt_cyclegan.task import Batch, SeparatingTask, idle
from indzoo.models.optimisers import adam, scheduled
from indzoo.networks.cyclegan import PatchGAN
from indzoo.networks.layer_net import DefectNet, LayerNet, log_contrast, recombine
from indzoo.networks.pixels import luma
from indzoo.pipelines.tyre import TiledSeparating

_CPU_TILE, _GPU_TILE = 1280, 4096
_CORRECTIONS_WEIGHT = 0.02
_FAR_LOGIT = 1e4


class FastBeltCycleGAN(SeparatingTask):
    """One small generator for all three layers, with X-ray physics as the way back round the cycle.

    It always learns from simulated pairs, defects included. Unlabelled scans add the adversarial and cycle losses.

    Args:
        width: the generator's channels at its finest level.
        tile: the side of the training tiles.
        cycle_norm: "l2" or "l1".
        cycle_weight: the cycle loss's λ.
        history: how many generated images the discriminator is reminded of.
        real_weight: how much the losses on real scans count beside the simulated pairs'.
        learning_rate: Adam's highest rate.
        loss: in place of smooth L1; called with (separated, true layers). If it gives a value a pixel, defects
            weigh five times as much as the rest.
    """

    fit_epochs = 1
    batch_keys = ("simulated", "layers", "defects")

    def __init__(
        self,
        width: int = 64,
        tile: int = 128,
        cycle_norm: str = "l2",
        cycle_weight: float = 15.0,
        history: int = 50,
        real_weight: float = 0.01,
        learning_rate: float = 1e-3,
        loss: Loss | None = None,
    ) -> None:
        super().__init__(LAYERS, tile, history, judged=["layer"])
        self.save_hyperparameters(ignore="loss")
        self.generators = nn.ModuleDict({"layer": LayerNet(width)})
        self.discriminators = nn.ModuleDict({"layer": PatchGAN(3, 16)})
        self.detector = DefectNet()
        self.loss = loss or nn.SmoothL1Loss(reduction="none", beta=0.05)
        self.cycle_loss = CycleLoss(cycle_norm, cycle_weight)

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        layers = self(images)
        return {"layers": layers, "defect_probability": self.detector(layers).sigmoid()}

    def pipeline(self) -> TiledSeparating:
        return TiledSeparating(self.layers, _CPU_TILE if self.device.type == "cpu" else _GPU_TILE)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        separated = self.generators["layer"](luma(batch["simulated"]))
        # Defects are few, so plain error would be least with perfect cords painted over them.
        stress = 1 + 4 * batch["defects"]
        terms = {
            "layers": (self.loss(separated, batch["layers"]) * stress).mean(),
            "defects": self.defect_loss(self.detector(separated.clamp(0, 1)), batch["defects"]),
        }
        if "marked" in batch:
            terms["corrections"] = _CORRECTIONS_WEIGHT * self._correction_loss(batch)
        if "scan" not in batch:
            return terms | {"discriminator_layer": idle(self.discriminators)}
        scan = luma(batch["scan"])
        made = self.generators["layer"](scan)
        real = {"cycle_scan": self.cycle_loss(recombine(made, scan), log_contrast(scan))}
        real |= self.adversarial_losses("layer", made, batch["layers"])
        return terms | {name: self.hparams["real_weight"] * term for name, term in real.items()}

    def _correction_loss(self, batch: Batch) -> Tensor:
        """Only the detector learns from this: the layers must go on showing what is there."""
        with torch.no_grad():
            separated = self(batch["marked"])
        logits = self.detector(separated).flatten(1)
        missed, false_alarms = (F.max_pool2d(batch[key], STRIDE).flatten(1) > 0 for key in ("missed", "false_alarms"))
        # A box is loose and need not name the layer, so only its surest cells are held to the mark.
        surest_missed, surest_false = (
            logits.masked_fill(~cells, -_FAR_LOGIT).topk(SURE_CELLS, dim=1).values for cells in (missed, false_alarms)
        )
        to_raise = F.softplus(-surest_missed) * (surest_missed > -_FAR_LOGIT)
        return (to_raise + F.softplus(surest_false)).mean()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return scheduled(self, adam(self, betas=(0.9, 0.99)), warm_up=0.03)
