"""Training with defaults that work: the best checkpoint is kept, and a killed run goes on where it stopped."""

import hashlib
import json
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from pathlib import Path
from typing import Any
from weakref import WeakKeyDictionary

from filelock import FileLock, Timeout
from lightning import Trainer
from lightning.pytorch.callbacks import ProgressBar, TQDMProgressBar
from lightning.pytorch.loggers import CSVLogger

from indzoo.camera import merge_options
from indzoo.data.base import DataModule
from indzoo.data.image_set import Roots
from indzoo.errors import InputError
from indzoo.io.files import PathLike, mark_as_output, set_aside
from indzoo.models.base import Model
from indzoo.training.arguments import device_after, new_trainer, split_arguments
from indzoo.training.checkpoints import BestCheckpoint, LastCheckpoint, SafeCheckpointIO
from indzoo.training.comparing import compare
from indzoo.weights.format import Header, weights_path

# Training changes a model's header. A notebook that runs an interrupted fit again must still find its checkpoints.
_started_as: WeakKeyDictionary[Model[Any], Header] = WeakKeyDictionary()
_earlier_self: WeakKeyDictionary[Model[Any], Model[Any] | None] = WeakKeyDictionary()


def fit(
    model: Model[Any], data: DataModule[Any] | Roots, out: PathLike, forget: bool = False, **options: Any
) -> Trainer:
    """Trains `model` on a folder or DataModule, leaves it with the weights that validated best, and saves them.

    Logs and checkpoints go to the folder `<out>.run`, and an earlier `out` is kept under another name.

    `data` may be a list: the earlier data, and then corrections files or further folders. Weights that you fitted
    before are refused data that lacks what they learnt, unless you let them `forget`. At the end they are compared
    with the new ones on held-out images.

    `options` are the Trainer's and, given a folder, the DataModule's. `roi`, `bit_depth`, `mm_per_pixel` and
    `direction` are saved with the weights, and are then `predict`'s defaults.
    """
    out = weights_path(out)
    data, camera, options = split_arguments(model, data, options)
    if not options.get("enable_checkpointing", True):
        raise InputError("`fit` needs its checkpoints. To train without them, use a plain Trainer.")
    if model not in _earlier_self:
        _earlier_self[model] = None if model.provenance.taught is None else _copy_to_predict(model)
    model.camera = merge_options(model.camera, camera)  # type: ignore[assignment]
    folder = out.with_suffix(".run")
    mark_as_output(folder)
    # Only the very same job may resume, so its checkpoints live under a name made from its settings.
    checkpoints = folder / f"checkpoints-{_job_name(model, data, options | camera)}"
    metric, mode = model.best_epoch_by
    best, last = (
        BestCheckpoint(checkpoints, metric if model.keeps_best_epoch else None, mode),
        LastCheckpoint(checkpoints),
    )
    trainer = _trainer(model, folder, options | {"callbacks": [best, last, *options["callbacks"]]})
    with _only_fit(out, folder) if trainer.is_global_zero else nullcontext(), _allowing(data, forget):
        if last.path.exists() and trainer.is_global_zero:
            print(f"Resuming from {last.path}")
        trainer.fit(model, datamodule=data, ckpt_path=last.path if last.path.exists() else None, weights_only=True)
        trainer.strategy.barrier()
        if model.keeps_best_epoch and best.path.exists():
            # The last epoch is not yet validated when a limit on steps or time cuts it short.
            [scores] = trainer.validate(model, datamodule=data, verbose=False)
            best.restore_unless_beaten(model, scores[metric])
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            set_aside(out)
            model.save(out)
            shutil.rmtree(checkpoints, ignore_errors=True)
    del _started_as[model]
    model.eval()
    if (old := _earlier_self.pop(model)) and trainer.is_global_zero:
        _print_comparison(old, model, data, trainer)
    return trainer


def _copy_to_predict(model: Model[Any]) -> Model[Any]:
    return deepcopy(model, {id(model.loss): None, id(model.pictures): {}}).eval()


@contextmanager
def _allowing(data: DataModule[Any], forget: bool) -> Iterator[None]:
    before, data.may_forget = data.may_forget, forget
    try:
        yield
    finally:
        data.may_forget = before


def _print_comparison(old: Model[Any], new: Model[Any], data: DataModule[Any], trainer: Trainer) -> None:
    home, device = new.device, device_after(trainer)
    try:
        print(*compare(old.to(device), new.to(device), data), sep="\n")
    except InputError as error:
        print(f"It is not known whether the new model is better than the old one. {error}")
    finally:
        new.to(home)


def _trainer(model: Model[Any], folder: Path, options: dict[str, Any]) -> Trainer:
    epochs = (model.card and model.fine_tuning_epochs) or model.fit_epochs
    defaults: dict[str, Any] = {
        "max_epochs": -1 if "max_steps" in options else epochs,
        "logger": CSVLogger(folder, name="logs"),
        "log_every_n_steps": 10,
        "num_sanity_val_steps": 0,
        "enable_model_summary": False,
        "plugins": [SafeCheckpointIO()],
    }
    has_bar = any(isinstance(callback, ProgressBar) for callback in options["callbacks"])
    if options.get("enable_progress_bar", True) and not has_bar:
        options["callbacks"].append(TQDMProgressBar(refresh_rate=5))
    return new_trainer(defaults | options, mixed_precision=True)


@contextmanager
def _only_fit(out: Path, folder: Path) -> Iterator[None]:
    """Two fits to one file would resume from, and then delete, each other's checkpoints."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another fit is training {out} right now. Wait for it, or give another name.") from None
    try:
        yield
    finally:
        lock.release()


def _job_name(model: Model[Any], data: DataModule[Any], options: dict[str, Any]) -> str:
    """Changes with any setting, and with any image or label file's name, size or date."""
    files = [(str(path.absolute()), path.stat().st_size, path.stat().st_mtime) for path in data.files()]
    loss = getattr(model.loss, "__qualname__", type(model.loss).__name__)
    untied = {name: value for name, value in model.hparams.items() if name not in model.tied_arguments}
    settings = [_started_as.setdefault(model, model.header()), untied, loss, files, data.settings(), options]
    plain = json.dumps(settings, default=lambda value: type(value).__name__)
    return hashlib.sha256(plain.encode()).hexdigest()[:8]
