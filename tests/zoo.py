"""Every model and variant, small enough to train in a test. A new model joins the suite by adding itself here."""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import torch
from lightning import Trainer
from torch import nn
from torch.utils.data import DataLoader, TensorDataset

import indzoo
from indzoo.cli.demo import simulated_job
from indzoo.images import to_bytes
from indzoo.networks.pixels import shrink
from indzoo.simulate.belt import draw_tyres
from indzoo.simulate.pool import draw_pools
from indzoo.simulate.sheet import DEFECTS, draw_sheet
from indzoo.simulate.tool import draw_tool
from indzoo.simulate.wear import SimulatedRig
from indzoo.weights.catalogue import FAMILIES, family_of

NAMES = [family.name + ending for family in FAMILIES if family.weights for ending in ("", "-paper")]
FAST_NAMES = [name for name in NAMES if not name.endswith("-paper")]
WITH_WEAR = [*NAMES, "tool-wear"]  # it ships no weights: see `wear_weights`

SMALL_MODELS = {
    "tool-sr": lambda: indzoo.FastToolSR(features=16, layers=2),
    "tool-sr-paper": lambda: indzoo.ToolSR(features=16, shrunk=8, blocks=1),
    "sheet-defect-net": lambda: indzoo.load("sheet-defect-net", size=64),
    "sheet-defect-net-paper": lambda: indzoo.SheetDefectNet(size=48, width=8, blocks=1, learning_rate=0.02),
    "pool-hed": lambda: indzoo.FastPoolHED(size=128, width=12),
    "pool-hed-paper": lambda: indzoo.PoolHED(size=64, width=0.06, learning_rate=2e-3),
    "belt-cyclegan": lambda: indzoo.FastBeltCycleGAN(width=16, tile=48),
    "belt-cyclegan-paper": lambda: indzoo.BeltCycleGAN(width=4, blocks=1, tile=32, history=2, learning_rate=2e-3),
    "tool-wear": lambda: indzoo.load(wear_weights()),
}
SMALL_DATA = {
    "ToolDataModule": {"images": 4, "size": 72, "patch": 16},
    "SheetDataModule": {"images": 2},
    "PoolDataModule": {"images": 2, "size": 96},
    "BeltDataModule": {"images": 2, "size": 64},
    "WearDataModule": {"images": 2, "size": 96, "crop": 32},
}

shipped = cache(indzoo.load)  # for tests that leave the model as it is


@cache
def wear_weights():
    """Returns the file of a ToolWear that has learnt the demo's rig."""
    wear_weights.folder = tempfile.TemporaryDirectory()
    path = Path(wear_weights.folder.name, "tool-wear.safetensors")
    with torch.random.fork_rng(devices=[]):
        simulated_job(family_of(indzoo.ToolWear))[0].save(path)
    return path


def small_data(model, **options):
    name = family_of(type(model)).data
    return getattr(indzoo, name).simulated(**{"batch_size": 4, "epoch_samples": 8} | SMALL_DATA[name] | options)


def plain_tensors(name):
    """Returns what a user would make with no DataModule: images and their targets, at a size of their own."""
    rng = np.random.default_rng(0)
    if name == "tool-wear":
        mills = [SimulatedRig(size=100).draw(rng, wear) for wear in (0, 0.5, 0.8, 1)]
        pictures = torch.from_numpy(np.stack([mill.picture for mill in mills]))
        masks = torch.from_numpy(np.stack([mill.mask for mill in mills]))
        return pictures[:, None] / 255, masks[:, None]
    if "tool" in name:
        high = torch.stack([torch.from_numpy(draw_tool(rng, 48))[None] / 255 for _ in range(4)])
        return shrink(high, 3), high
    if name == "line":
        images = np.stack([draw_sheet(rng, None, 70) for _ in range(6)])
        masks = np.zeros(images.shape, np.uint8)
        images[3:, 20:30, 30:40], masks[3:, 20:30, 30:40] = 0, 1
        return torch.from_numpy(images)[:, None] / 255, torch.from_numpy(masks)
    if "sheet" in name:
        images = np.stack([draw_sheet(rng, kind, 70) for kind in DEFECTS * 3])
        return torch.from_numpy(images)[:, None] / 255, torch.arange(12) % 4
    if "pool" in name:
        images, distance = draw_pools(0, 4, 100, empty=0)
        return images, distance > 0
    tyres = draw_tyres(0, 4, 48)
    if "paper" in name:
        return tyres.scans, tyres.layers[:, :1]
    return tyres.scans, tyres.layers, tyres.defects


def plain_arguments(name):
    """Returns the arguments that tell shipped weights what `plain_tensors` holds."""
    if name == "line":
        return {"classes": ["good", "pit"]}
    return {"classes": list(DEFECTS)} if "sheet" in name else {}


def plain_loader(name):
    return DataLoader(TensorDataset(*plain_tensors(name)), 2)


class SpyLoss(nn.Module):
    """A user's own loss, with a weight of its own, that counts its calls."""

    def __init__(self):
        super().__init__()
        self.factor = nn.Parameter(torch.ones(()))
        self.calls = 0

    def forward(self, output: torch.Tensor, target: torch.Tensor) -> torch.Tensor:
        self.calls += 1
        return self.factor * output.square().mean()


def trainer(**options):
    quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
    return Trainer(**{"accelerator": "cpu", "max_epochs": 1, "num_sanity_val_steps": 0} | quiet | options)


@cache
def example(name):
    """Returns an 8-bit grey picture of what this model is for."""
    if name == "tool-wear":
        return indzoo.WearDataModule.simulated(1, 256, seed=2).sample_frame().pixels
    data = getattr(indzoo, family_of(type(shipped(name))).data)
    options = {"sheet": {}, "pool": {"size": 192, "seed": 1}}.get(name.split("-")[0], {"size": 192})
    frame = next(iter(data.simulated(1, **options).predict_dataloader()))[0]
    return to_bytes(frame.grey())


def numbers(result):
    """Returns a result's main array, on the scale of [0, 1]."""
    if hasattr(result, "image"):
        return np.atleast_3d(result.image)[..., 0] / result.frame.white
    if hasattr(result, "vb_max"):
        return result.mask * np.float32(result.confidence)
    if hasattr(result, "layers"):
        return np.stack(list(result.layers.values()))
    return result.probability if hasattr(result, "found") else np.array(list(result.probabilities.values()))
