"""A hash of a fit's settings by their values, which is the same in every process."""

import hashlib
import inspect
import json
import os
from collections.abc import Mapping, Set
from functools import partial
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

import numpy as np
from lightning import LightningDataModule, LightningModule, Trainer
from torch import Tensor, nn

_DEEPEST = 12
_SCALARS = (str, int, float, type(None))
_MODULE_STATE = vars(nn.Module()).keys() - {"_parameters", "_buffers", "_modules"}  # hooks, and `training`


def hash_settings(settings: Any) -> str:
    """Returns eight characters that change with any value in `settings`, such as an argument of a loss."""
    return hashlib.sha256(json.dumps(_describe(settings, ())).encode()).hexdigest()[:8]


def constructor_arguments(value: Any) -> Any:
    """Reduces a callback, logger or other object of the Trainer's to its class and its plain arguments.

    The rest of such an object is state, which an interrupted fit has changed.
    """
    if isinstance(value, list | tuple):
        return [constructor_arguments(item) for item in value]
    if not hasattr(value, "__dict__"):
        return value
    names = inspect.signature(type(value).__init__).parameters
    plain = {name: item for name, item in vars(value).items() if isinstance(item, _SCALARS) and name in names}
    plain.pop("dirpath", None)  # a ModelCheckpoint fills this in when the fit starts
    return [type(value).__qualname__, plain]


def _describe(value: Any, parents: tuple[int, ...]) -> Any:
    """Returns `value` as JSON's types. `parents` are the ids of what holds it, which may refer to one another."""
    if isinstance(value, _SCALARS):
        return value
    if id(value) in parents or len(parents) > _DEEPEST:
        return type(value).__name__
    describe = partial(_describe, parents=(*parents, id(value)))
    match value:
        case os.PathLike():
            return os.fspath(value)
        case bytes():
            return hashlib.sha256(value).hexdigest()
        case nn.Parameter(requires_grad=True):  # training changes its values
            return list(value.shape)
        case Tensor():
            return describe(value.detach().cpu().double().numpy())
        case np.ndarray() | np.generic():
            return [value.shape, describe(value.tobytes())]
        case Mapping():
            return sorted(([describe(key), describe(item)] for key, item in value.items()), key=str)
        case Set():
            return sorted(map(describe, value), key=str)
        case list() | tuple() | range():
            return [describe(item) for item in value]
        case type() | ModuleType():
            return value.__name__
        case LightningModule() | LightningDataModule() | Trainer():  # the fit's own, which a loss may refer to
            return type(value).__name__
        case partial():
            return describe([value.func, value.args, value.keywords])
        case MethodType():
            return describe([value.__func__, value.__self__])
        case CodeType():
            return describe([value.co_code, value.co_consts, value.co_names])
        case FunctionType():
            return describe([value.__code__, value.__defaults__, value.__kwdefaults__, _outer_values(value)])
    name = getattr(value, "__qualname__", type(value).__qualname__)
    if not hasattr(value, "__dict__") and " at 0x" not in repr(value):
        return repr(value)  # a timedelta, a dtype or the like
    attributes = getattr(value, "__dict__", {})
    return [name, describe({key: item for key, item in attributes.items() if key not in _MODULE_STATE})]


def _outer_values(function: FunctionType) -> dict[str, Any]:
    """Returns the variables that a function reads from outside itself, less the functions of other modules."""
    outer = inspect.getclosurevars(function)
    from_its_module = {
        name: value
        for name, value in outer.globals.items()
        if not isinstance(value, FunctionType) or value.__module__ == function.__module__
    }
    return from_its_module | dict(outer.nonlocals)
