"""Checkpoints that survive a full disk, and a run that diverges."""

import io
from pathlib import Path
from typing import Any

import torch
from lightning import LightningModule, Trainer
from lightning.pytorch.callbacks import ModelCheckpoint
from lightning.pytorch.plugins.io import TorchCheckpointIO

from indzoo.errors import InputError
from indzoo.io.files import PathLike, replacing
from indzoo.weights.checksum import check_archive

_LAST = "last.ckpt"
_IN_PLACE: dict[str, Any] = {"enable_version_counter": False, "save_on_train_epoch_end": True}


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames. Lightning's own moves across disks, and can destroy the old file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: PathLike, storage_options: Any = None) -> None:
        data = io.BytesIO()
        torch.save(checkpoint, data)
        with replacing(Path(path)) as partial:
            partial.write_bytes(data.getbuffer())

    def load_checkpoint(self, path: Any, *args: Any, **kwargs: Any) -> dict[str, Any]:
        check_archive(Path(path))
        return super().load_checkpoint(path, *args, **kwargs)


class LastCheckpoint(ModelCheckpoint):
    """Keeps the latest finished epoch, to resume from."""

    def __init__(self, folder: Path) -> None:
        super().__init__(folder, "last", **_IN_PLACE)
        self.path = folder / _LAST


class BestCheckpoint(ModelCheckpoint):
    """Keeps the epoch that validated best. It ends the run with that one, or else the last, if the weights diverge."""

    def __init__(self, folder: Path, monitor: str | None, mode: str) -> None:
        super().__init__(folder, "best", monitor, mode=mode, **_IN_PLACE)
        self.path = folder / "best.ckpt"

    def on_validation_start(self, trainer: Trainer, pl_module: LightningModule) -> None:
        self._stop_if_diverged(trainer, pl_module)

    def on_train_batch_end(self, trainer: Trainer, pl_module: LightningModule, *args: Any, **kwargs: Any) -> None:
        # The model's own work at an epoch's end comes before this callback's, and must not meet NaN either.
        if trainer.is_last_batch or trainer.should_stop or trainer.global_step == trainer.max_steps:
            self._stop_if_diverged(trainer, pl_module)

    def on_train_epoch_end(self, trainer: Trainer, pl_module: LightningModule) -> None:
        if self.monitor in trainer.callback_metrics:  # there may be nothing to validate on
            super().on_train_epoch_end(trainer, pl_module)

    def _stop_if_diverged(self, trainer: Trainer, model: LightningModule) -> None:
        finite = all(bool(values.isfinite().all()) for values in model.state_dict().values())
        if trainer.strategy.reduce_boolean_decision(finite):
            return
        earlier = self.path if self.path.exists() else self.path.with_name(_LAST)
        if not earlier.exists():
            raise InputError("Training diverged, so nothing was saved. Try a lower learning rate.")
        _restore(model, _read(earlier))
        trainer.should_stop = True
        if trainer.is_global_zero:
            print(f"Training diverged in epoch {trainer.current_epoch + 1}. Keeping the {earlier.stem} one before it.")

    def restore_unless_beaten(self, model: LightningModule, score: float) -> None:
        """Loads the best epoch's weights, unless `score` is as good as theirs."""
        # That score is read from the file, as forked processes don't bring this callback's state back.
        checkpoint = _read(self.path)
        best = checkpoint["callbacks"][self.state_key]["best_model_score"]
        if not (score >= best if self.mode == "max" else score <= best):  # NaN beats nothing
            _restore(model, checkpoint)


def _restore(model: LightningModule, checkpoint: dict[str, Any]) -> None:
    """Loads an epoch's weights, with the calibration that belongs to them."""
    model.on_load_checkpoint(checkpoint)
    model.load_state_dict(checkpoint["state_dict"])


def _read(path: Path) -> dict[str, Any]:
    return SafeCheckpointIO().load_checkpoint(path, weights_only=True)
