"""Training with defaults that work: the best checkpoint is kept, and a killed run goes on where it stopped."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from copy import deepcopy
from dataclasses import dataclass
from pathlib import Path
from typing import Any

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
from indzoo.training.arguments import device_after, new_trainer, split_arguments, telling
from indzoo.training.checkpoints import BestCheckpoint, LastCheckpoint, SafeCheckpointIO
from indzoo.training.comparing import compare
from indzoo.training.settings_hash import constructor_arguments, hash_settings
from indzoo.weights.format import Header, weights_path


@dataclass
class _Start:
    """A model as a fit first met it."""

    header: Header
    earlier_model: Model[Any] | None
    """A copy to compare with at the end, if the user had fitted these weights before."""


def fit(
    model: Model[Any], data: DataModule[Any] | Roots, out: PathLike, forget: bool = False, **options: Any
) -> Trainer:
    """Trains `model` on a folder or DataModule, leaves it with the weights that validated best, and saves them.

    Logs and checkpoints go to the folder `<out>.run`, and an earlier `out` is kept under another name.

    `data` may be a list: the earlier data, and then corrections files or further folders. Weights that you fitted
    before are refused data that lacks what they learnt, unless you let them `forget`. At the end they are compared
    with the new ones on held-out images.

    `options` are the Trainer's and, given a folder, the DataModule's. `roi`, `bit_depth`, `mm_per_pixel` and
    `direction` are saved with the weights, and are then `predict`'s defaults. To fit again on frames of another
    size, give a saved `roi` or scale anew.
    """
    out = weights_path(out)
    data, camera, options = split_arguments(model, data, options)
    if not options.get("enable_checkpointing", True):
        raise InputError("`fit` needs its checkpoints. To train without them, use a plain Trainer.")
    with _remembering_start(model, camera) as start, telling(data, camera, forget):
        # Only the very same job may resume, so its checkpoints live under a name made from its settings.
        job = _job_name(model, start.header, data, options | camera)
        trainer = _train_and_save(model, data, out, job, options)
    model.eval()
    if start.earlier_model and trainer.is_global_zero:
        _print_comparison(start.earlier_model, model, data, trainer)
    return trainer


def _train_and_save(model: Model[Any], data: DataModule[Any], out: Path, job: str, options: dict[str, Any]) -> Trainer:
    folder = out.with_suffix(".run")
    mark_as_output(folder)
    checkpoints = folder / f"checkpoints-{job}"
    metric, mode = model.best_epoch_by
    best = BestCheckpoint(checkpoints, metric if model.keeps_best_epoch else None, mode)
    last = LastCheckpoint(checkpoints)
    trainer = _build_trainer(model, folder, options | {"callbacks": [best, last, *options["callbacks"]]})
    with _locking(out, folder) if trainer.is_global_zero else nullcontext():
        if last.path.exists() and trainer.is_global_zero:
            print(f"Resuming from {last.path}")
        trainer.fit(model, datamodule=data, ckpt_path=last.path if last.path.exists() else None, weights_only=True)
        trainer.strategy.barrier()
        if best.monitor and model.keeps_best_epoch and best.path.exists():
            # The last epoch is not yet validated when a limit on steps or time cuts it short.
            [scores] = trainer.validate(model, datamodule=data, verbose=False)
            best.restore_unless_beaten(model, scores[metric])
        trainer.strategy.barrier()
        if trainer.is_global_zero:
            set_aside(out)
            model.save(out)
            shutil.rmtree(checkpoints, ignore_errors=True)
    return trainer


@contextmanager
def _remembering_start(model: Model[Any], camera: dict[str, Any]) -> Iterator[_Start]:
    """Gives the model's start, and saves the camera's set-up in it. An interrupted fit leaves the start on the model.

    Training changes the header, and a notebook that runs the same fit again must still find its checkpoints.
    """
    start = vars(model).pop("_interrupted_fit", None)
    earlier_model = None if start or model.provenance.taught is None else _copy_to_predict(model)
    model.camera = merge_options(model.camera, camera)  # type: ignore[assignment]
    start = start or _Start(model.header(), earlier_model)
    try:
        yield start
    except BaseException:
        vars(model)["_interrupted_fit"] = start
        raise


def _copy_to_predict(model: Model[Any]) -> Model[Any]:
    return deepcopy(model, {id(model.loss): None, id(model.pictures): {}}).eval()


def _print_comparison(old: Model[Any], new: Model[Any], data: DataModule[Any], trainer: Trainer) -> None:
    home, device = new.device, device_after(trainer)
    try:
        print(*compare(old.to(device), new.to(device), data), sep="\n")
    except InputError as error:
        print(f"It is not known whether the new model is better than the old one. {error}")
    finally:
        new.to(home)


def _build_trainer(model: Model[Any], folder: Path, options: dict[str, Any]) -> Trainer:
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
def _locking(out: Path, folder: Path) -> Iterator[None]:
    """Refuses a second fit to one file. They would resume from, and then delete, each other's checkpoints."""
    lock = FileLock(folder / ".lock", timeout=0)
    try:
        lock.acquire()
    except Timeout:
        raise InputError(f"Another fit is training {out} right now. Wait for it, or give another name.") from None
    try:
        yield
    finally:
        lock.release()


def _job_name(model: Model[Any], header: Header, data: DataModule[Any], options: dict[str, Any]) -> str:
    """Returns a name that changes with any setting, and with any image or label file's name, size or date."""
    files = [(str(path.absolute()), path.stat().st_size, path.stat().st_mtime) for path in data.files()]
    untied = {name: value for name, value in model.hparams.items() if name not in model.tied_arguments}
    for_trainer = {name: constructor_arguments(value) for name, value in options.items()}
    return hash_settings([header, untied, model.loss, files, data.settings(), for_trainer])
