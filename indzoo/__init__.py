"""A PyTorch Lightning model zoo for industrial inspection."""

import os
from importlib import import_module
from typing import TYPE_CHECKING, Any

from indzoo.errors import InputError
from indzoo.loading import load
from indzoo.weights.catalogue import CLASS_MODULES, list_weights

if TYPE_CHECKING:
    from indzoo import losses, metrics
    from indzoo.data.belt import BeltDataModule
    from indzoo.data.pool import PoolDataModule
    from indzoo.data.sheet import SheetDataModule
    from indzoo.data.tool import ToolDataModule
    from indzoo.data.wear import WearDataModule
    from indzoo.images import read_image
    from indzoo.models.belt_cyclegan import BeltCycleGAN, FastBeltCycleGAN
    from indzoo.models.loading import from_weights
    from indzoo.models.pool_hed import FastPoolHED, PoolHED
    from indzoo.models.sheet_defect_net import FastSheetDefectNet, SheetDefectNet
    from indzoo.models.tool_sr import FastToolSR, ToolSR
    from indzoo.models.tool_wear import ToolWear
    from indzoo.results.life import ToolLife
    from indzoo.results.weld import Weld
    from indzoo.training import fit, test

__version__ = "0.2.0"

# ONNX Runtime reports to its maker unless this is set before it is imported, which Lightning can do unasked.
os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")

# Names are imported on first use, so that an exported file runs without PyTorch, and `indzoo --help` is quick.
_LAZY = {"fit": "indzoo.training", "test": "indzoo.training", "read_image": "indzoo.images", **CLASS_MODULES}
_LAZY["from_weights"] = "indzoo.models.loading"
_LAZY["Weld"] = "indzoo.results.weld"
_LAZY["ToolLife"] = "indzoo.results.life"

__all__ = [
    "BeltCycleGAN",
    "BeltDataModule",
    "FastBeltCycleGAN",
    "FastPoolHED",
    "FastSheetDefectNet",
    "FastToolSR",
    "InputError",
    "PoolDataModule",
    "PoolHED",
    "SheetDataModule",
    "SheetDefectNet",
    "ToolDataModule",
    "ToolLife",
    "ToolSR",
    "ToolWear",
    "WearDataModule",
    "Weld",
    "fit",
    "from_weights",
    "list_weights",
    "load",
    "losses",
    "metrics",
    "read_image",
    "test",
]


def __getattr__(name: str) -> Any:
    if name in ("losses", "metrics"):
        return import_module(f"indzoo.{name}")
    if name in _LAZY:
        return getattr(import_module(_LAZY[name]), name)
    raise AttributeError(f"module 'indzoo' has no attribute {name!r}")


def __dir__() -> list[str]:
    return __all__
