"""BeltCycleGAN: cord layers from a tyre X-ray (Yan Mingming, Chen Liang)."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch
from lightning.pytorch.utilities.types import OptimizerLRScheduler
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.camera import Camera, Frame
from indzoo.defects import LAYERS, find_defects
from indzoo.errors import InputError, suggest
from indzoo.losses import CycleLoss, LSGANLoss
from indzoo.metrics import SSIM, Correlation, DefectScores
from indzoo.models.base import Model
from indzoo.networks.cyclegan import ImageHistory, PatchGAN, ResnetGenerator, frozen
from indzoo.networks.layer_net import MULTIPLE, STRIDE, DefectNet, LayerNet, log_contrast, recombine
from indzoo.networks.pixels import luma
from indzoo.pipelines.tiling import feathered, tiles, windows
from indzoo.results.separated import Separated

Batch = dict[str, Tensor]  # see BeltDataModule


class BeltCycleGAN(Model[Separated]):
    """The paper's CycleGAN, for one layer. Beside it, a small network learns to find defects in what it separates.

    One Adam updates generators and discriminators together, with the gradients that two would get, so that every
    option of the Trainer keeps its meaning.

    Args:
        layer: "carcass", "belt_rising" or "belt_falling".
        width: the base channels of generators and discriminators.
        blocks: the generators' residual blocks; 6 for tiles of 128 pixels, 9 for 256.
        tile: the side of the training tiles. A scan is seen in blended windows of this size.
        cycle_norm: "l2" or "l1".
        cycle_weight: the paper's λ.
        identity_share: the identity loss's weight, as a share of λ. Without it, cords and gaps may swap places.
        history: how many generated images the discriminators are reminded of.
        learning_rate: Adam's rate for the first half of the run; it then falls to zero.
    """

    monitor = None  # the paper's score rewards copying the input, and real scans have no true layers
    fit_epochs = 20

    def __init__(
        self,
        layer: str | None = "carcass",
        width: int = 64,
        blocks: int = 6,
        tile: int = 128,
        cycle_norm: str = "l2",
        cycle_weight: float = 15.0,
        identity_share: float = 0.5,
        history: int = 50,
        learning_rate: float = 2e-4,
    ) -> None:
        super().__init__()
        if layer is not None and layer not in LAYERS:
            raise InputError(f"There is no layer {layer!r}. {suggest(layer, LAYERS)}")
        if tile < 32 or tile % MULTIPLE:
            raise InputError(f"tile must be a multiple of {MULTIPLE}, and at least 32, not {tile}.")
        self.save_hyperparameters()
        self.layer, self.tile = layer, tile
        self.layers = (layer,) if layer else LAYERS
        self.generators, self.discriminators = self.build_networks()
        self.detector = DefectNet()
        self.histories = {name: ImageHistory(history) for name in self.discriminators}
        self.gan_loss, self.cycle_loss = LSGANLoss(), CycleLoss(cycle_norm, cycle_weight)
        self.input_ssim, self.true_ssim, self.defect_scores = SSIM(), SSIM(), DefectScores()
        self.correlations = nn.ModuleList(Correlation() for _ in self.layers)

    def build_networks(self) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        """Each under the name of the domain that it makes or judges."""
        width, blocks, domains = self.hparams["width"], self.hparams["blocks"], ("layer", "scan")
        generators = nn.ModuleDict({name: ResnetGenerator(width, blocks) for name in domains})
        return generators, nn.ModuleDict({name: PatchGAN(1, width) for name in domains})

    def forward(self, images: Tensor) -> Tensor:
        """One channel for each of `layers`."""
        return self.generators["layer"](luma(images)).clamp(0, 1)

    def outputs(self, images: Tensor) -> dict[str, Tensor]:
        layers = self(images)
        return {"layers": layers, "defect_probability": self.defect_maps(layers)}

    def metadata(self) -> dict[str, Any]:
        return {"layers": self.layers}

    def defect_logits(self, layers: Tensor) -> Tensor:
        """For each layer and each cell of 4x4 pixels. The detector is shown the layers that are not learnt as blank."""
        if self.layer is None:
            return self.detector(layers)
        place = LAYERS.index(self.layer)
        return self.detector(F.pad(layers, (0, 0, 0, 0, place, 2 - place), value=1))[:, place : place + 1]

    def defect_maps(self, layers: Tensor) -> Tensor:
        return self.defect_logits(layers).sigmoid()

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        scan, layer, share = batch["scan"], batch["layer"], self.hparams["identity_share"]

        def generate(goal: str, *images: Tensor) -> tuple[Tensor, ...]:
            """A generator takes all that it can in one pass, which is faster than several."""
            return self.generators[goal](torch.cat(images)).chunk(len(images))

        made_layer, *kept_layer = generate("layer", scan, *[layer] * bool(share))
        made_scan, returned_scan, *kept_scan = generate("scan", layer, made_layer, *[scan] * bool(share))
        [returned_layer] = generate("layer", made_scan)
        terms: dict[str, Tensor] = {}
        for domain, real, made, returned, kept in (
            ("scan", scan, made_scan, returned_scan, kept_scan),
            ("layer", layer, made_layer, returned_layer, kept_layer),
        ):
            # The original works in [-1, 1], which its λ is meant for.
            terms[f"cycle_{domain}"] = self.cycle_loss(2 * returned, 2 * real)
            if kept:
                terms[f"identity_{domain}"] = share * self.cycle_loss(2 * kept[0], 2 * real)
            terms |= self.adversarial_losses(domain, made, real)
        with torch.no_grad():
            separated = self(batch["simulated"])
        return terms | {"defects": self.defect_loss(separated, batch)}

    def adversarial_losses(self, domain: str, made: Tensor, real: Tensor) -> dict[str, Tensor]:
        judge = self.discriminators[domain]
        earlier = self.histories[domain].exchange(made, seed=2 * self.global_step + (domain == "scan"))
        # Only tiles of one size can share a pass.
        verdicts = (
            judge(torch.cat([real, earlier])).chunk(2) if real.shape == made.shape else map(judge, (real, earlier))
        )
        return {
            f"generator_{domain}": self.gan_loss(frozen(judge, made), real=True),
            f"discriminator_{domain}": self.gan_loss.discriminator(*verdicts),
        }

    def defect_loss(self, separated: Tensor, batch: Batch) -> Tensor:
        truth = F.avg_pool2d(self.own(batch["defects"]), STRIDE, ceil_mode=True)
        return F.binary_cross_entropy_with_logits(self.defect_logits(separated), truth)

    def own(self, three_layers: Tensor) -> Tensor:
        return three_layers.narrow(1, LAYERS.index(self.layers[0]), len(self.layers))

    def training_step(self, batch: Batch, batch_idx: int) -> Tensor:
        terms = self.losses(batch)
        loss = torch.stack(list(terms.values())).sum()
        self._log_losses(loss, terms)
        return loss

    @torch.compiler.disable  # Lightning's logging would be compiled again for each name
    def _log_losses(self, loss: Tensor, terms: dict[str, Tensor]) -> None:
        self.log_dict({f"train_{name}": term for name, term in terms.items()})
        self.log("train_loss", loss, prog_bar=True)

    @torch.compiler.disable
    def validation_step(self, batch: Batch, batch_idx: int) -> None:
        for number, result in enumerate(self.stream(batch["scan"])):
            layers = self.to_batch(list(result.layers.values()))
            self.input_ssim.update(layers, batch["scan"][number].expand_as(layers))
            if "layers" in batch:
                truth = self.own(batch["layers"])[number, :, None]
                self.true_ssim.update(layers, truth)
                self.defect_scores.update(result.defects, self.own(batch["defects"])[number], self.layers)
                for correlation, layer, true in zip(self.correlations, layers, truth, strict=True):
                    correlation.update(layer[None], true[None])  # type: ignore[operator]

    def test_step(self, batch: Batch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, stage: str) -> None:
        metrics: dict[str, Any] = {"input_ssim": self.input_ssim, "true_ssim": self.true_ssim}
        metrics |= {f"correlation_{name}": metric for name, metric in zip(self.layers, self.correlations, strict=True)}
        for name, metric in (metrics | {"defects": self.defect_scores}).items():
            if metric.update_called:
                value = metric.compute()
                self.log_dict(
                    {f"{stage}_{k}": v for k, v in (value if isinstance(value, dict) else {name: value}).items()}
                )
                metric.reset()

    def predict_frames(self, frames: list[Frame], camera: Camera) -> Iterator[Separated]:
        threshold = 0.8 if camera.threshold is None else camera.threshold
        for frame in frames:
            layers, maps = self.separate(frame)
            defects = find_defects(maps, self.layers, STRIDE, frame.box_of(frame.whole), threshold)
            yield Separated(frame, dict(zip(self.layers, layers, strict=True)), defects)

    def separate(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        """A whole scan's layers and defect maps. Instance norm makes each window differ, so they are blended."""
        total, weight = np.zeros((1, *frame.size), np.float32), np.zeros(frame.size, np.float32)
        parts = windows(frame.size, (self.tile, self.tile))
        for start in range(0, len(parts), 8):
            batch = parts[start : start + 8]
            for part, layer in zip(
                batch, self(self.to_batch([frame.grey(p) for p in batch])).cpu().numpy(), strict=True
            ):
                total[:, *part] += layer * feathered(part)
                weight[part] += feathered(part)
        layers = np.minimum(total / weight, 1, out=total)
        maps = np.empty((1, *(-(-side // STRIDE) for side in frame.size)), np.float32)
        for tile in tiles(*frame.size, 1024, LayerNet.reach, multiple=MULTIPLE):
            coarse = tile.shrunk(STRIDE)
            maps[:, *coarse.write] = self.defect_maps(self.to_batch([layers[0][tile.read]]))[0, :, *coarse.keep].cpu()
        return layers, maps

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.schedule(self.adam(betas=(0.5, 0.999)), lambda done: min(1.0, 2 * (1 - done)))

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["histories"] = {name: history.images for name, history in self.histories.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        for name, history in self.histories.items():
            history.images = checkpoint["histories"][name]


class FastBeltCycleGAN(BeltCycleGAN):
    """One small generator for all three layers, with X-ray physics as the way back round the cycle.

    It always learns from simulated pairs, defects included. Unlabelled scans add the adversarial and cycle losses.

    Args:
        width: the generator's channels at its finest level.
        tile: the side of the training tiles.
        cycle_norm, cycle_weight, history: as for BeltCycleGAN.
        real_weight: how much the losses on real scans count beside the simulated pairs'.
        learning_rate: Adam's highest rate.
    """

    fit_epochs = 2

    def __init__(
        self,
        width: int = 64,
        tile: int = 128,
        cycle_norm: str = "l2",
        cycle_weight: float = 15.0,
        history: int = 50,
        real_weight: float = 0.01,
        learning_rate: float = 1e-3,
    ) -> None:
        super().__init__(None, width, 0, tile, cycle_norm, cycle_weight, 0, history, learning_rate)

    def build_networks(self) -> tuple[nn.ModuleDict, nn.ModuleDict]:
        return nn.ModuleDict({"layer": LayerNet(self.hparams["width"])}), nn.ModuleDict({"layer": PatchGAN(3, 16)})

    def setup(self, stage: str) -> None:
        super().setup(stage)
        if stage == "fit":  # with no real scans to judge they get no gradient, which DDP would wait for
            self.discriminators.requires_grad_(getattr(self.trainer.datamodule, "root", None) is not None)  # type: ignore[attr-defined]

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        separated = self.generators["layer"](batch["simulated"])
        # Defects are few, so plain error would be least with perfect cords painted over them.
        stress = 1 + 4 * batch["defects"]
        terms = {
            "layers": (F.smooth_l1_loss(separated, batch["layers"], reduction="none", beta=0.05) * stress).mean(),
            "defects": self.defect_loss(separated.clamp(0, 1), batch),
        }
        if "scan" in batch:
            made = self.generators["layer"](batch["scan"])
            real = {"cycle_scan": self.cycle_loss(recombine(made, batch["scan"]), log_contrast(batch["scan"]))}
            real |= self.adversarial_losses("layer", made, batch["layers"])
            terms |= {name: self.hparams["real_weight"] * term for name, term in real.items()}
        return terms

    def separate(self, frame: Frame) -> tuple[np.ndarray, np.ndarray]:
        layers = torch.empty(3, *frame.size)
        maps = torch.empty(3, *(-(-side // STRIDE) for side in frame.size))
        size = 1280 if self.device.type == "cpu" else 4096
        for tile in tiles(*frame.size, size, LayerNet.reach, multiple=MULTIPLE):
            separated, coarse = self(self.to_batch([frame.grey(tile.read)])), tile.shrunk(STRIDE)
            layers[:, *tile.write] = separated[0, :, *tile.keep]
            maps[:, *coarse.write] = self.defect_maps(separated)[0, :, *coarse.keep]
        return layers.numpy(), maps.numpy()

    def configure_optimizers(self) -> OptimizerLRScheduler:
        return self.cosine_schedule(self.adam(betas=(0.9, 0.99)), warm_up=0.03)
