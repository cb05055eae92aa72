"""Training with defaults that work: the best checkpoint is kept, and a killed run goes on where it stopped."""

import hashlib
import inspect
import io
import json
import shutil
from pathlib import Path
from typing import Any

import torch
from lightning import Trainer
from lightning.pytorch.callbacks import ModelCheckpoint, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger
from lightning.pytorch.plugins.io import TorchCheckpointIO

from indzoo.data.base import DataModule
from indzoo.errors import InputError, check_names
from indzoo.io.files import IMAGE_SUFFIXES, PathLike, find_files, replacing, set_aside
from indzoo.models.base import Model
from indzoo.models.loading import read_weights
from indzoo.networks.precision import has_fast_bf16
from indzoo.weights.catalogue import family_of
from indzoo.weights.format import weights_path


class SafeCheckpointIO(TorchCheckpointIO):
    """Writes beside the target and renames. Lightning's own moves across disks, and can destroy the old file."""

    def save_checkpoint(self, checkpoint: dict[str, Any], path: PathLike, storage_options: Any = None) -> None:
        data = io.BytesIO()
        torch.save(checkpoint, data)
        with replacing(Path(path)) as partial:
            partial.write_bytes(data.getbuffer())


class _BestCheckpoint(ModelCheckpoint):
    """Keeps the best epoch, when the data has anything to validate on."""

    def on_train_epoch_end(self, trainer: Trainer, pl_module: Any) -> None:
        if self.monitor in trainer.callback_metrics:
            super().on_train_epoch_end(trainer, pl_module)


def fit(model: Model[Any], data: DataModule[Any], out: PathLike, **trainer_options: Any) -> Trainer:
    """Trains `model`, leaves it with the weights that validated best, and saves them as `out`.

    Logs and checkpoints go to the folder `<out>.run`, and an earlier `out` is kept under another name.
    `trainer_options` replace the Trainer's defaults.
    """
    out = weights_path(out)
    if not isinstance(data, DataModule):
        raise InputError(
            f"`fit` takes a DataModule, such as indzoo.{family_of(type(model)).data}(folder), not {data!r}."
        )
    check_names(trainer_options, inspect.signature(Trainer).parameters)
    if not trainer_options.get("enable_checkpointing", True):
        raise InputError("`fit` needs its checkpoints. To train without them, use a plain Trainer.")
    # Only the very same job may resume, so its checkpoints live under a name made from its settings.
    folder = out.with_suffix(".run")
    checkpoints = folder / f"checkpoints-{_job_name(model, data, trainer_options, folder)}"
    in_place = {"dirpath": checkpoints, "enable_version_counter": False, "save_on_train_epoch_end": True}
    best = _BestCheckpoint(filename="best", monitor=model.monitor, mode="max", **in_place)  # type: ignore[arg-type]
    callbacks = [best, ModelCheckpoint(filename="last", **in_place), *trainer_options.pop("callbacks", [])]  # type: ignore[arg-type]
    if trainer_options.get("enable_progress_bar", True):
        callbacks.append(TQDMProgressBar(refresh_rate=5))
    on_gpu = torch.cuda.is_available() and trainer_options.get("accelerator") != "cpu"
    defaults: dict[str, Any] = {
        "accelerator": "cuda" if on_gpu else "cpu",
        "devices": 1,
        "precision": "bf16-mixed" if has_fast_bf16(torch.device("cuda" if on_gpu else "cpu")) else "32-true",
        "max_epochs": -1 if "max_steps" in trainer_options else model.fit_epochs,
        "logger": CSVLogger(folder, name="logs"),
        "log_every_n_steps": 10,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "plugins": [SafeCheckpointIO()],
    }
    trainer = Trainer(callbacks=callbacks, **defaults | trainer_options)
    last = checkpoints / "last.ckpt"
    if last.exists() and trainer.is_global_zero:
        print(f"Resuming from {last}")
    trainer.fit(model, datamodule=data, ckpt_path=last if last.exists() else None, weights_only=True)
    trainer.strategy.barrier()
    if model.monitor and best.best_model_path:
        # The last epoch is not yet validated when a limit on steps or time cuts it short.
        final = trainer.validate(model, datamodule=data, verbose=False)[0][model.monitor]
        if best.best_model_score is not None and best.best_model_score > final:
            model.load_state_dict(read_weights(best.best_model_path)[1])
    trainer.strategy.barrier()
    sound = all(bool(weight.isfinite().all()) for weight in model.parameters())
    if trainer.is_global_zero:
        if sound:
            set_aside(out)
            model.save(out)
        shutil.rmtree(checkpoints, ignore_errors=True)
    if not sound:
        raise InputError("Training diverged, so nothing was saved. Try a lower learning rate.")
    model.eval()
    return trainer


def _job_name(model: Model[Any], data: DataModule[Any], trainer_options: dict[str, Any], logs: Path) -> str:
    """Changes with any setting, and with any image or label file's name, size or date."""
    files = []
    if data.root:
        found = find_files(data.root if data.root.is_dir() else data.root.parent, IMAGE_SUFFIXES | {".csv", ".json"})
        paths = [path for path in map(Path.absolute, found) if not path.is_relative_to(logs.absolute())]
        files = [(str(path), path.stat().st_size, path.stat().st_mtime) for path in paths]
    settings = [model.header(), files, data.settings(), trainer_options]
    plain = json.dumps(settings, default=lambda value: type(value).__name__)
    return hashlib.sha256(plain.encode()).hexdigest()[:8]
