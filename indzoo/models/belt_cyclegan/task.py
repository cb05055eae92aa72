"""Separating cord layers: the steps, adversarial losses and scores that both variants share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from indzoo.defects import COARSEST_STRIDE, LAYERS, STRIDE
from indzoo.errors import InputError
from indzoo.exchange import BeltRequirements, DataRequirements
from indzoo.losses import LSGANLoss
from indzoo.metrics import SSIM, Correlation, DefectScores
from indzoo.models.base import Model
from indzoo.networks.cyclegan import ImageHistory, frozen
from indzoo.networks.pixels import luma
from indzoo.results.separated import Separated

Batch = dict[str, Tensor]
AnyBatch = Mapping[str, Tensor] | Sequence[Tensor] | Tensor


class LayerSeparationTask(Model[Separated]):
    """A training batch is a dict with the variant's `batch_keys`, or a tuple in their order; see BeltDataModule.

    Validation and test take scans alone, or (scan, layers, defects) to be scored against the truth.

    One Adam updates generators and discriminators together, with the gradients that two would get, so that every
    option of the Trainer keeps its meaning.
    """

    keeps_best_epoch = False  # the paper's score rewards copying the input, and real scans have no true layers
    batch_keys: ClassVar[tuple[str, ...]]
    generators: nn.ModuleDict
    """Each under the name of the domain that it makes: "layer" or "scan"."""
    discriminators: nn.ModuleDict

    def __init__(self, layers: Sequence[str], tile: int, history: int, judged: Sequence[str]) -> None:
        super().__init__()
        if tile < 32 or tile % COARSEST_STRIDE:
            raise InputError(f"tile must be a multiple of {COARSEST_STRIDE}, and at least 32, not {tile}.")
        self.layers, self.tile = tuple(layers), tile
        self.histories = {domain: ImageHistory(history) for domain in judged}
        self.gan_loss = LSGANLoss()
        self.input_ssim, self.true_ssim, self.defect_scores = SSIM(), SSIM(), DefectScores()
        self.correlations: Any = nn.ModuleList(Correlation() for _ in self.layers)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms that are summed, by name."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        """One channel for each of `layers`."""
        return self.generators["layer"](luma(images)).clamp(0, 1)

    def metadata(self) -> dict[str, Any]:
        return {"layers": self.layers}

    def needs(self) -> DataRequirements:
        return replace(super().needs(), side=self.tile, job=BeltRequirements(self.layers))

    def adversarial_losses(self, domain: str, made: Tensor, real: Tensor) -> dict[str, Tensor]:
        judge = self.discriminators[domain]
        earlier = self.histories[domain].exchange(made, seed=2 * self.global_step + (domain == "scan"))
        if real.shape == made.shape:  # one pass is faster than two
            on_real, on_earlier = judge(torch.cat([real, earlier])).chunk(2)
        else:
            on_real, on_earlier = judge(real), judge(earlier)
        return {
            f"generator_{domain}": self.gan_loss(frozen(judge, made), real=True),
            f"discriminator_{domain}": self.gan_loss.discriminator(on_real, on_earlier),
        }

    def defect_loss(self, logits: Tensor, defects: Tensor) -> Tensor:
        truth = F.avg_pool2d(self.own(defects).float(), STRIDE, ceil_mode=True)
        return F.binary_cross_entropy_with_logits(logits, truth)

    def own(self, three_layers: Tensor) -> Tensor:
        return three_layers.narrow(1, LAYERS.index(self.layers[0]), len(self.layers))

    def training_step(self, batch: AnyBatch, batch_idx: int) -> Tensor:
        named = _named(batch, self.batch_keys)
        if not named.keys() >= set(self.batch_keys):
            raise InputError(f"A training batch of {type(self).__name__} is a tuple or dict of {self.batch_keys}.")
        terms = self.losses(named)
        loss = torch.stack(list(terms.values())).sum()
        self._log_losses(loss, terms)
        return loss

    @torch.compiler.disable  # Lightning's logging would be compiled again for each name
    def _log_losses(self, loss: Tensor, terms: dict[str, Tensor]) -> None:
        self.log_dict({f"train_{name}": term for name, term in terms.items()})
        self.log("train_loss", loss, prog_bar=True)

    @torch.compiler.disable
    def validation_step(self, batch: AnyBatch, batch_idx: int) -> None:
        named = _named(batch, ("scan", "layers", "defects"))
        scans = luma(named["scan"] if "scan" in named else named["simulated"])
        for number, result in enumerate(self.predict_batch(scans)):
            layers = torch.from_numpy(np.stack(list(result.layers.values())))[:, None].to(self.device)
            self.input_ssim.update(layers, scans[number].expand_as(layers))
            if "defects" not in named:
                continue
            truth = self.own(named["layers"])[number, :, None]
            self.true_ssim.update(layers, truth)
            for correlation, layer, true in zip(self.correlations, layers, truth, strict=True):
                correlation.update(layer[None], true[None])
            if result.defects is not None:
                kinds = self.own(named["kinds"])[number] if "kinds" in named else None
                self.defect_scores.update(result.defects, self.own(named["defects"])[number], self.layers, kinds)

    def test_step(self, batch: AnyBatch, batch_idx: int) -> None:
        self.validation_step(batch, batch_idx)

    def on_validation_epoch_end(self) -> None:
        self._log_scores("val")

    def on_test_epoch_end(self) -> None:
        self._log_scores("test")

    def _log_scores(self, stage: str) -> None:
        metrics: dict[str, Any] = {"input_ssim": self.input_ssim, "true_ssim": self.true_ssim}
        metrics |= {f"correlation_{name}": metric for name, metric in zip(self.layers, self.correlations, strict=True)}
        scores = {name: metric.compute() for name, metric in metrics.items() if metric.update_called}
        if self.defect_scores.update_called:
            scores |= self.defect_scores.compute()
        self.log_dict({f"{stage}_{name}": value for name, value in scores.items()})
        for metric in (*metrics.values(), self.defect_scores):
            metric.reset()

    def on_save_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_save_checkpoint(checkpoint)
        checkpoint["histories"] = {name: history.images for name, history in self.histories.items()}

    def on_load_checkpoint(self, checkpoint: dict[str, Any]) -> None:
        super().on_load_checkpoint(checkpoint)
        for name, history in self.histories.items():
            history.images = checkpoint["histories"][name]


def zero_loss_for(network: nn.Module) -> Tensor:
    """Zero, with a gradient of zero for a network that this batch has nothing for. DDP would wait for one."""
    return 0 * torch.stack([weight.flatten()[0] for weight in network.parameters()]).sum()


def _named(batch: AnyBatch, keys: Sequence[str]) -> Batch:
    if isinstance(batch, Mapping):
        return dict(batch)
    return dict(zip(keys, [batch] if isinstance(batch, Tensor) else batch, strict=False))
