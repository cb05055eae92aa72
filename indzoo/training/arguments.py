"""What `fit` and `test` make of their arguments: a DataModule, the camera's set-up, and the Trainer's options."""

import inspect
import multiprocessing
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.utilities.exceptions import MisconfigurationException

from indzoo.camera import SAVED_OPTIONS, split_options
from indzoo.camera.options import JOB_OPTIONS
from indzoo.data.base import DataModule
from indzoo.data.image_set import Roots
from indzoo.errors import InputError, check_names
from indzoo.models.base import Model
from indzoo.networks.device import choose_device
from indzoo.pipelines.base import Pipeline
from indzoo.weights.catalogue import CLASS_MODULES, family_of

_TRAINER_OPTIONS = inspect.signature(Trainer).parameters


def split_arguments(
    model: Model[Any], data: DataModule[Any] | Roots, options: dict[str, Any]
) -> tuple[DataModule[Any], dict[str, Any], dict[str, Any]]:
    """Returns the DataModule, the camera's options and the Trainer's. A folder's DataModule takes the others."""
    if not isinstance(model, Model):
        raise InputError(f"Give a model that `indzoo.load` made from weights, or a new one, not {model!r}.")
    data_name = family_of(type(model)).data
    data_class = getattr(import_module(CLASS_MODULES[data_name]), data_name)
    roots = data if isinstance(data, list | tuple) and data else [data]
    from_folder = all(isinstance(root, str | os.PathLike) for root in roots)
    data_options = inspect.signature(data_class).parameters.keys() - {"root"} if from_folder else set()
    check_names(options, [*SAVED_OPTIONS, *sorted(data_options), *_TRAINER_OPTIONS])
    camera = {name: options[name] for name in SAVED_OPTIONS if options.get(name) is not None}
    split_options(camera)  # it refuses bad values before the data is read
    if not_for_every_job := camera.keys() & JOB_OPTIONS - set(Pipeline.takes):
        model.check_options(sorted(not_for_every_job))
    if from_folder:
        data = data_class(data, **{name: value for name, value in options.items() if name in data_options})
    if not isinstance(data, DataModule):
        raise InputError(f"Give a folder or an indzoo.{data_class.__name__}. A DataLoader needs a plain Trainer.")
    for name, of_data in {"roi": data.roi, "bit_depth": data.bit_depth}.items():
        if of_data is not None and name in camera and not np.array_equal(of_data, camera[name]):
            raise InputError(f"The DataModule has {name}={of_data}, and this call {camera[name]}. Give one of them.")
    for_trainer = {name: value for name, value in options.items() if name in _TRAINER_OPTIONS}
    if str(options.get("max_time")).replace(".", "", 1).isdigit():
        for_trainer["max_time"] = {"seconds": float(options["max_time"])}
    callbacks = for_trainer.get("callbacks") or []
    for_trainer["callbacks"] = [callbacks] if isinstance(callbacks, Callback) else list(callbacks)
    return data, camera, for_trainer


@contextmanager
def telling(data: DataModule[Any], camera: dict[str, Any], forget: bool = False) -> Iterator[None]:
    """Tells the data, for one call, which options came with that call, and whether the model may forget."""
    before = data.given_options, data.may_forget
    data.given_options, data.may_forget = set(camera), forget
    try:
        yield
    finally:
        data.given_options, data.may_forget = before


def _device_options(options: dict[str, Any], mixed_precision: bool) -> dict[str, Any]:
    """Returns the Trainer's accelerator, devices and precision, where `options` leave them open."""
    accelerator = options.get("accelerator", "auto")
    if accelerator not in ("auto", "cpu", "cuda", "gpu", "mps"):
        return {"devices": options.get("devices", 1)}
    wanted = {"auto": None, "gpu": "mps" if sys.platform == "darwin" else "cuda"}.get(accelerator, accelerator)
    several = str(options.get("devices", 1)) != "1" or "strategy" in options
    before_a_fork = several and "fork" in multiprocessing.get_all_start_methods()
    device, has_bf16 = choose_device(wanted, before_a_fork, _first_gpu(options.get("devices", 1)))
    chosen = {"accelerator": device.type, "devices": options.get("devices", 1)}
    if accelerator == "auto" and device.type == "cpu" and not str(chosen["devices"]).isdigit():
        chosen["devices"] = 1  # a list of GPUs, none of which can be used
    return chosen | {"precision": options.get("precision", "bf16-mixed" if has_bf16 and mixed_precision else "32-true")}


def _first_gpu(devices: Any) -> int:
    """Returns the number of the first GPU that the Trainer's `devices` names. A mere count starts at GPU 0."""
    if isinstance(devices, str) and "," in devices:
        return int(devices.split(",")[0])
    return int(devices[0]) if isinstance(devices, list | tuple) and devices else 0


def device_after(trainer: Trainer) -> torch.device:
    """Returns the device on which this process may run a model once the Trainer is done.

    If the work was done in forked processes, this one has not started CUDA, and could not fork again if it did.
    """
    launcher = trainer.strategy.launcher
    return torch.device("cpu") if launcher and launcher.is_interactive_compatible else trainer.strategy.root_device


def new_trainer(options: dict[str, Any], mixed_precision: bool) -> Trainer:
    try:
        return Trainer(**options | _device_options(options, mixed_precision))
    except (ValueError, MisconfigurationException) as error:
        raise InputError(str(error)) from None
