"""Separating cord layers: the steps, adversarial losses and scores that both variants share."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor, nn

from indzoo.defects import COARSEST_STRIDE, LAYERS
from indzoo.errors import InputError
from indzoo.exchange import BeltRequirements, DataRequirements
from indzoo.losses import LSGANLoss
from indzoo.metrics import SSIM, Correlation, DefectScores
from indzoo.models.base import Model
from indzoo.models.masks import as_cover
from indzoo.networks.cyclegan import ImageHistory, frozen
from indzoo.networks.pixels import luma
from indzoo.pipelines.belt import BeltThresholds
from indzoo.results.separated import Separated

type Batch = dict[str, Tensor]
type AnyBatch = Mapping[str, Tensor] | Sequence[Tensor] | Tensor

_EVALUATION_KEYS = ("scan", "layers", "defects")
_VAL_LOSS_SIDE = 256  # the middle of a scan stands for the rest, which would take as long as `predict` again


class LayerSeparationTask(Model[Separated]):
    """A training batch is a dict with the variant's `batch_keys`, or a tuple in their order; see BeltDataModule.

    Validation and test take scans alone, or (scan, layers, defects) to be scored against the truth.

    One Adam updates generators and discriminators together, with the gradients that two would get, so that every
    option of the Trainer keeps its meaning.
    """

    keeps_best_epoch = False  # the paper's score rewards copying the input, and real scans have no true layers
    batch_keys: ClassVar[tuple[str, ...]]
    generators: nn.ModuleDict
    """The generators, each under the name of the domain that it makes: "layer" or "scan"."""
    discriminators: nn.ModuleDict

    def __init__(self, layers: Sequence[str], tile: int, history: int, domains: Sequence[str]) -> None:
        super().__init__()
        if tile < 32 or tile % COARSEST_STRIDE:
            raise InputError(f"tile must be a multiple of {COARSEST_STRIDE}, and at least 32, not {tile}.")
        self.layers, self.tile = tuple(layers), tile
        self.thresholds = BeltThresholds()
        self.histories = {domain: ImageHistory(history) for domain in domains}
        self.gan_loss = LSGANLoss()
        self.input_ssim, self.true_ssim, self.defect_scores = SSIM(), SSIM(), DefectScores()
        self.correlations: Any = nn.ModuleList(Correlation() for _ in self.layers)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Returns the terms that are summed, by name."""
        raise NotImplementedError

    def validation_loss(self, batch: Batch) -> Tensor:
        """Returns the terms that need no discriminator, for a `scan` with or without `layers` and `defects`."""
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        """Returns one channel for each of `layers`."""
        return self.generators["layer"](luma(images)).clamp(0, 1)

    def metadata(self) -> dict[str, Any]:
        return {"layers": self.layers}

    def needs(self) -> DataRequirements:
        return replace(super().needs(), side=self.tile, job=BeltRequirements(self.layers))

    def adversarial_losses(self, domain: str, made: Tensor, real: Tensor) -> dict[str, Tensor]:
        """Returns the generator's and the discriminator's loss in one domain."""
        discriminator = self.discriminators[domain]
        earlier = self.histories[domain].exchange(made, seed=2 * self.global_step + (domain == "scan"))
        if real.shape == made.shape:  # one pass is faster than two
            on_real, on_earlier = discriminator(torch.cat([real, earlier])).chunk(2)
        else:
            on_real, on_earlier = discriminator(real), discriminator(earlier)
        return {
            f"generator_{domain}": self.gan_loss(frozen(discriminator, made), real=True),
            f"discriminator_{domain}": self.gan_loss.discriminator(on_real, on_earlier),
        }

    def select_layers(self, three_layers: Tensor) -> Tensor:
        """Returns the channels of this model's `layers`, out of one for each of a tyre's three."""
        return three_layers.narrow(1, LAYERS.index(self.layers[0]), len(self.layers))

    def training_step(self, batch: AnyBatch, batch_idx: int) -> Tensor:
        terms = self.losses(self._as_training_batch(batch))
        loss = torch.stack(list(terms.values())).sum()
        self._log_losses(loss, terms)
        return loss

    def _as_training_batch(self, batch: AnyBatch) -> Batch:
        named = _as_dict(batch, self.batch_keys)
        if not named.keys() >= set(self.batch_keys):
            raise InputError(f"A training batch of {type(self).__name__} is a tuple or dict of {self.batch_keys}.")
        return named

    @torch.compiler.disable  # Lightning's logging would be compiled again for each name
    def _log_losses(self, loss: Tensor, terms: dict[str, Tensor]) -> None:
        self.log_dict({f"train_{name}": term for name, term in terms.items()})
        self.log("train_loss", loss, prog_bar=True)

    @torch.compiler.disable
    def validation_step(self, batch: AnyBatch, batch_idx: int) -> None:
        named = _as_evaluation_batch(batch)
        middles = {name: _crop_middle(planes) for name, planes in named.items() if name in _EVALUATION_KEYS}
        self.log_val_loss(self.validation_loss(middles), len(named["scan"]))
        self._score(named)

    def test_step(self, batch: AnyBatch, batch_idx: int) -> None:
        self._score(_as_evaluation_batch(batch))

    @torch.compiler.disable
    def _score(self, named: Batch) -> None:
        """Scores what `predict` gives: against the scans, and against their truth if the batch has it."""
        scans = named["scan"]
        for number, result in enumerate(self.predict_batch(scans)):
            layers = torch.from_numpy(np.stack(list(result.layers.values())))[:, None].to(self.device)
            self.input_ssim.update(layers, scans[number].expand_as(layers))
            if "defects" not in named:
                continue
            truth = self.select_layers(named["layers"])[number, :, None]
            self.true_ssim.update(layers, truth)
            for correlation, layer, true in zip(self.correlations, layers, truth, strict=True):
                correlation.update(layer[None], true[None])
            if result.defects is not None:
                kinds = self.select_layers(named["kinds"])[number] if "kinds" in named else None
                self.defect_scores.update(
                    result.defects, self.select_layers(named["defects"])[number], self.layers, kinds
                )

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
    """Returns zero, which gives a gradient to a network that this batch has nothing for. DDP would wait for one."""
    return 0 * torch.stack([weight.flatten()[0] for weight in network.parameters()]).sum()


def _as_dict(batch: AnyBatch, keys: Sequence[str]) -> Batch:
    """Returns a dict, a tuple in the order of `keys`, or scans alone as a dict, with any defect masks as floats."""
    if isinstance(batch, Mapping):
        named = dict(batch)
    else:
        named = dict(zip(keys, [batch] if isinstance(batch, Tensor) else batch, strict=False))
    if "defects" in named:
        named["defects"] = as_cover(named["defects"], len(LAYERS))
    return named


def _as_evaluation_batch(batch: AnyBatch) -> Batch:
    named = _as_dict(batch, _EVALUATION_KEYS)
    # In a training batch, the truth belongs to the simulated scans.
    return named | {"scan": luma(named["simulated"] if "simulated" in named else named["scan"])}


def _crop_middle(planes: Tensor) -> Tensor:
    top, left = (max(0, side - _VAL_LOSS_SIDE) // 2 for side in planes.shape[-2:])
    return planes[..., top : top + _VAL_LOSS_SIDE, left : left + _VAL_LOSS_SIDE]
