"""BeltCycleGAN's fast variant."""

import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn

from indzoo.defects import LAYERS
from indzoo.losses import CycleLoss, defect_kind_loss, defect_map_loss, defect_score_loss, layer_loss, marked_box_loss
from indzoo.losses.belt import smooth_l1_map
from indzoo.models.base import Loss, Stage
from indzoo.models.belt_cyclegan.task import Batch, LayerSeparationTask, zero_loss_for
from indzoo.models.optimisers import adam, with_schedule
from indzoo.networks.cyclegan import PatchGAN
from indzoo.networks.layer_net import DefectNet, KindNet, LayerNet, log_contrast, recombine
from indzoo.networks.pixels import luma
from indzoo.pipelines.belt import TiledBeltPipeline
from indzoo.pipelines.belt.rescore import SECOND_LOOK

_CPU_TILE, _GPU_TILE = 1280, 4096
_CORRECTIONS_WEIGHT, _SCORES_WEIGHT, _KINDS_WEIGHT = 0.02, 0.02, 0.01


class FastBeltCycleGAN(LayerSeparationTask):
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
        kinds: whether it names each defect's kind. Weights that never learnt that have False.
        mends: whether the generator ends by mending the carcass along its cords. Likewise.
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
        kinds: bool = True,
        mends: bool = True,
    ) -> None:
        super().__init__(LAYERS, tile, history, domains=["layer"])
        self.save_hyperparameters(ignore="loss")
        self.generators = nn.ModuleDict({"layer": LayerNet(width, mends)})
        self.discriminators = nn.ModuleDict({"layer": PatchGAN(3, 16)})
        self.detector = DefectNet()
        self.namer = KindNet() if kinds else None
        self.loss = loss or smooth_l1_map
        self.cycle_loss = CycleLoss(cycle_norm, cycle_weight)

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        layers = self(images)
        return {"layers": layers, "defect_probability": self.detector(layers).sigmoid()}

    def stages(self) -> dict[str, Stage]:
        return super().stages() | ({SECOND_LOOK: self._classify_kinds} if self.namer else {})

    def _classify_kinds(self, images: Tensor) -> dict[str, Tensor]:
        """Returns how much each layer shows of each kind, at each place of a crop round a defect."""
        assert self.namer
        layers = self(images)
        features = self.detector.features(layers)
        defective = self.detector.logits(features, layers).sigmoid()
        return {"kinds": (self.namer(features, layers).softmax(2) * defective[:, :, None]).flatten(1, 2)}

    def pipeline(self) -> TiledBeltPipeline:
        tile = _CPU_TILE if self.device.type == "cpu" else _GPU_TILE
        return TiledBeltPipeline(self.layers, tile, looks_again=self.namer is not None, thresholds=self.thresholds)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        separated = self.generators["layer"](luma(batch["simulated"]))
        terms = {"layers": layer_loss(separated, batch["layers"], batch["defects"], self.loss)}
        terms |= self.defect_losses(separated.clamp(0, 1), batch)
        if "marked" in batch:
            terms["corrections"] = _CORRECTIONS_WEIGHT * self._correction_loss(batch)
        if "scan" not in batch:
            return terms | {"discriminator_layer": zero_loss_for(self.discriminators)}
        scan = luma(batch["scan"])
        made = self.generators["layer"](scan)
        real = {"cycle_scan": self.cycle_loss(recombine(made, scan), log_contrast(scan))}
        real |= self.adversarial_losses("layer", made, batch["layers"])
        return terms | {name: self.hparams["real_weight"] * term for name, term in real.items()}

    def validation_loss(self, batch: Batch) -> Tensor:
        scan = batch["scan"]
        separated = self.generators["layer"](scan)
        if "defects" not in batch:
            return self.cycle_loss(recombine(separated, scan), log_contrast(scan))
        detection = defect_map_loss(self.detector(separated.clamp(0, 1)), batch["defects"])
        return layer_loss(separated, batch["layers"], batch["defects"], self.loss) + detection

    def defect_losses(self, layers: Tensor, batch: Batch) -> dict[str, Tensor]:
        """Returns the terms for finding defects in separated layers, and for naming their kinds."""
        features = self.detector.features(layers)
        logits = self.detector.logits(features, layers)
        terms = {
            "defects": defect_map_loss(logits, batch["defects"]),
            "scores": _SCORES_WEIGHT * defect_score_loss(logits, batch["defects"]),
        }
        if self.namer and "kinds" in batch:
            kind_logits = self.namer(features, layers)
            terms["kinds"] = _KINDS_WEIGHT * defect_kind_loss(kind_logits, batch["kinds"], batch["defects"])
        elif self.namer:
            terms["kinds"] = zero_loss_for(self.namer)
        return terms

    def _correction_loss(self, batch: Batch) -> Tensor:
        """Returns the loss on an inspector's boxes. Only the detector learns: the layers must show what is there."""
        with torch.no_grad():
            separated = self(batch["marked"])
        return marked_box_loss(self.detector(separated), batch["missed"], batch["false_alarms"])

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return with_schedule(self, adam(self, betas=(0.9, 0.99)), warm_up=0.03)
