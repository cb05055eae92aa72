"""Rebuilding a model from a catalogue name, a weights file or a Lightning checkpoint."""

import inspect
import pickle
from collections.abc import Iterator
from contextvars import Context
from importlib import import_module
from typing import Any

import torch
from lightning import LightningModule

from indzoo.errors import InputError, check_names, suggest
from indzoo.io.files import PathLike, user_path
from indzoo.models.base import Loss, Model
from indzoo.weights.catalogue import CLASS_MODULES, MODEL_CLASSES, SHIPPED, variant_of
from indzoo.weights.checksum import check_archive
from indzoo.weights.format import KEY, SUFFIX, Header, check_header, read_header, read_tensors
from indzoo.weights.migrations import upgrade_header, upgrade_tensors


def load(source: PathLike, **arguments: Any) -> Model[Any]:
    """Returns the model in shipped weights, a weights file or a checkpoint, as `indzoo.load` does."""
    return rebuild(*read_weights(source), source, arguments)


def from_weights(weights: str, loss: Loss | None = None, arguments: dict[str, Any] | None = None) -> LightningModule:
    """Returns what `indzoo.load` does, through a typed signature that LightningCLI can fill from a config.

    Args:
        weights: the name of shipped weights, or a .safetensors or .ckpt file.
        loss: in place of the model's own.
        arguments: in place of the saved ones, such as `learning_rate`.
    """
    replaced = dict(arguments or {})
    if loss is not None:
        replaced["loss"] = loss
    model: Any = load(weights, **replaced)
    # On resuming, LightningCLI would give this function whatever a checkpoint holds under Lightning's usual key.
    model.CHECKPOINT_HYPER_PARAMS_KEY = "arguments"
    return model


@torch.inference_mode(False)  # weights that are made in that mode can't be trained
def rebuild(
    header: Header, tensors: dict[str, torch.Tensor], source: PathLike, arguments: dict[str, Any]
) -> Model[Any]:
    """Returns the model that `read_weights` read from `source`."""
    cls = model_class(header["class"])
    # In the caller's context, LightningCLI would have `save_hyperparameters` store its config in their place.
    model = Context().run(cls, **_accepted_arguments(cls, header["arguments"], arguments))
    model.restore(header, header["arguments"] | arguments)
    try:
        model.load_state_dict(tensors)
    except RuntimeError:
        changed = f" built with {arguments}. To change a network's shape, train one from scratch" if arguments else ""
        raise InputError(f"The tensors in {source} don't fit a {header['class']}{changed}.") from None
    model.source = source
    if str(source) in SHIPPED:  # they are there to start new lines from, whatever their card says
        model.provenance.taught = None
    return model.eval()


def _accepted_arguments(cls: type, saved: dict[str, Any], given: dict[str, Any]) -> dict[str, Any]:
    """Returns the arguments to build with. A user's subclass may fix some of its parent's, and so not take them."""
    parameters = inspect.signature(cls).parameters
    if any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values()):
        return saved | given
    check_names(given, parameters)
    return {name: value for name, value in saved.items() if name in parameters} | given


def read_weights(source: PathLike) -> tuple[Header, dict[str, torch.Tensor]]:
    """Returns the header and the tensors, both in today's format."""
    header, tensors = _read_as_stored(source)
    variant = variant_of(model_class(header["class"]))
    return upgrade_header(header, variant), upgrade_tensors(tensors, header, variant)


def _read_as_stored(source: PathLike) -> tuple[Header, dict[str, torch.Tensor]]:
    path = SHIPPED.get(str(source), user_path(source))
    if not path.is_file():
        if path.suffix or len(path.parts) > 1:
            raise InputError(f"There is no weights file {path}.")
        raise InputError(f"There are no weights named {str(source)!r}. {suggest(str(source), SHIPPED)}")
    if path.suffix.lower() == SUFFIX:
        tensors = read_tensors(path)  # first, as its checksum also tells a damaged header from a foreign one
        return read_header(path), tensors
    check_archive(path)
    try:
        checkpoint = torch.load(path, map_location="cpu", weights_only=True)
    except pickle.UnpicklingError:
        raise InputError(f"{path} was not saved by indzoo: it holds pickled code or is no checkpoint.") from None
    except RuntimeError, EOFError, OSError, LookupError, ValueError:
        raise InputError(f"{path} is cut off or damaged, or is not a checkpoint.") from None
    header = check_header(checkpoint.get(KEY) if isinstance(checkpoint, dict) else None, path)
    return header, checkpoint["state_dict"]


def model_class(name: str) -> type[Model[Any]]:
    """Returns one of indzoo's classes, or a user's that is already imported. A file never picks what is imported."""
    if name in MODEL_CLASSES:
        return getattr(import_module(CLASS_MODULES[name]), name)
    known = {cls.__name__: cls for cls in _subclasses(Model)}
    if name not in known:
        raise InputError(f"These weights are for a class {name!r}. Import your own class first, or upgrade indzoo.")
    return known[name]


def _subclasses(cls: Any) -> Iterator[Any]:
    for subclass in cls.__subclasses__():
        yield subclass
        yield from _subclasses(subclass)
