"""The work of a fit that is not a gradient step. A model asks for these in `configure_callbacks`.

A model never touches its DataModule. These callbacks carry plain values from one to the other.
"""

from typing import Any

import torch
from lightning import Callback, Trainer


class PseudoLabeling(Callback):
    """Before each epoch from `first_epoch` on, lets the model label what nobody labelled.

    The DataModule gives `unlabelled_samples()` and takes `set_pseudo_labels(labels)`. The model gives
    `pseudo_label(samples)`, with one label or None for each. A plain DataLoader has nothing unlabelled.
    """

    def __init__(self, first_epoch: int = 0) -> None:
        self.first_epoch = first_epoch

    @torch.compiler.disable
    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        data = datamodule_with(trainer, "set_pseudo_labels")
        if data and trainer.current_epoch >= self.first_epoch and (samples := data.unlabelled_samples()):
            data.set_pseudo_labels(pl_module.pseudo_label(samples))


class HardNegativeMining(Callback):
    """Before each epoch but the first, shows the data where the model raises false alarms, so more crops go there.

    The DataModule gives `mining_pictures()` and takes `set_hard_negatives(maps)`. The model gives
    `mask_logits(picture)` for each picture. A plain DataLoader chooses its own samples.
    """

    @torch.compiler.disable
    def on_train_epoch_start(self, trainer: Trainer, pl_module: Any) -> None:
        data = datamodule_with(trainer, "set_hard_negatives")
        if data and trainer.current_epoch > 0:
            data.set_hard_negatives([pl_module.mask_logits(picture) for picture in data.mining_pictures()])


class Calibration(Callback):
    """Has the model set its thresholds again whenever its weights have changed, before it is validated or saved.

    The model gives `calibrate(data)`, where `data` is the DataModule, or else the Trainer's plain DataLoader.
    `before_training` also calibrates before the first step.
    """

    def __init__(self, before_training: bool = False) -> None:
        self.before_training, self.is_due = before_training, False

    def on_train_start(self, trainer: Trainer, pl_module: Any) -> None:
        self.is_due = self.before_training and trainer.global_step == 0  # a resumed run has done this
        self._calibrate_if_due(trainer, pl_module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: Any, *_: Any) -> None:
        self.is_due = True

    def on_validation_start(self, trainer: Trainer, pl_module: Any) -> None:
        self._calibrate_if_due(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        self._calibrate_if_due(trainer, pl_module)

    @torch.compiler.disable
    def _calibrate_if_due(self, trainer: Trainer, model: Any) -> None:
        if self.is_due:
            self.is_due = False
            model.calibrate(training_data(trainer))


def datamodule_with(trainer: Trainer, method: str) -> Any:
    """Returns the Trainer's DataModule if it has this method, and None otherwise."""
    data = trainer.datamodule  # type: ignore[attr-defined]
    return data if hasattr(data, method) else None


def training_data(trainer: Trainer) -> Any:
    """Returns the Trainer's DataModule if it is one of indzoo's, and otherwise its training DataLoader."""
    return datamodule_with(trainer, "training_batch") or trainer.train_dataloader
