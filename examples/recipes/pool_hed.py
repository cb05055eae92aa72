"""Trains pool-hed or pool-hed-paper on the simulators.

pool-hed first learns close-ups of arc welds. Those weights become its refiner, and the start of the main network,
which goes on to every process and to pictures of other things. DATA is described in docs/benchmarks.md.

python examples/recipes/pool_hed.py pool-hed --data DATA --out first
python examples/recipes/pool_hed.py pool-hed --data DATA --out second --start first/pool-hed.safetensors --epochs 96
python examples/recipes/pool_hed.py pool-hed-paper --data DATA
"""

import math
from functools import partial
from pathlib import Path

import cv2
import numpy as np
import torch
from common import parse_options, train, use_muon
from timm.optim import muon

import indzoo
from indzoo.images import to_grey
from indzoo.io.files import find_files
from indzoo.networks.precision import has_fast_bf16
from indzoo.simulate.pool import draw_pools

CLOSE_UP_CARD = {
    "recipe": "examples/recipes/pool_hed.py",
    "data": "Simulated only: close-ups of arc welds, fresh at every step.",
    "terms": "Apache-2.0.",
    "limits": "It knows arc welds seen from close by, and withholds its outline on most other cameras. It can take "
    "a round part for a pool. Check the overlay before you trust a width.",
}
CARD = CLOSE_UP_CARD | {
    "data": "Simulated welds of many processes. As plates and as pictures with no pool, the training splits of: "
    "Nonastreda and Mudestreda samples (H. Truchan, Z. Ahmadi et al.), khazzan/toolwearID, X-SDD (X. Feng, X. Gao, "
    "L. Luo) and City100 (C. Chen et al.). No real weld frame.",
    "terms": "Apache-2.0. The pictures' repositories are MIT or Apache-2.0; Nonastreda is reported as CC BY 4.0. "
    "A third-party listing gives Mudestreda's own record as GPL-3.0-or-later; see docs/terms.md.",
    "limits": "The outline is a guess under the arc and wherever pool and plate look alike. A glowing pool is "
    "outlined where its glow falls to half. A wire-fed arc or its drops can be taken for part of the pool. Check the "
    "overlay on a new camera, and fit on one or a few labelled frames if it is off or withheld. The real cameras "
    "that it was scored on also guided the simulator.",
}
SIDES = (128, 192, 192)
PHOTOS = {"tools/train": 500, "x-sdd/train": 500, "optics/train/high": 900}  # and how many places each set takes


class CloseUps(indzoo.PoolDataModule):
    """Close-ups, drawn on the training device. Drawing costs more than learning, so each serves in four turns."""

    def training_batch(self, numbers: list[int]) -> tuple[torch.Tensor, torch.Tensor]:
        rng = self.training_rng(numbers[0])
        side = int(rng.choice(self.paper_sides)) if self.augmentation == "paper" else 384
        drawn = draw_pools(int(rng.integers(2**62)), math.ceil(len(numbers) / 4), side, device=self.drawing_device)
        frames, truth = (torch.cat([x.rot90(turns, (2, 3)) for turns in range(4)])[: len(numbers)] for x in drawn)
        return frames, truth


def read_photos(data: Path) -> list[np.ndarray]:
    photos = []
    for folder, places in PHOTOS.items():
        resized = []
        for path in find_files(data / folder):
            photo = to_grey(indzoo.read_image(path))
            factor = min(1, 640 / max(photo.shape))
            resized.append(cv2.resize(photo, None, fx=factor, fy=factor, interpolation=cv2.INTER_AREA))
        photos += [resized[place * len(resized) // places] for place in range(places)]
    return photos


def train_paper(options) -> None:
    """A quarter of VGG16's channels fits the package. With no ImageNet start at that width, it needs a higher rate."""
    data = CloseUps.simulated(32, augmentation="paper", batch_size=12, epoch_samples=12_000)
    card = CLOSE_UP_CARD | {"narrowed": "A quarter of VGG16's channels (width=0.25)."}
    model = indzoo.PoolHED(size=384, width=0.25, learning_rate=4e-4)
    train(model, data, options, card, {"learning_rate": 1e-4}, half=True)


def train_on_close_ups(options) -> None:
    model = indzoo.FastPoolHED(learning_rate=3e-3)
    use_muon(model)
    data = CloseUps.simulated(32, batch_size=64, epoch_samples=6400)
    train(model, data, options, CLOSE_UP_CARD, half=True, finish=model.fold_batch_norms, gradient_clip_val=5)


def widen(options) -> None:
    """Trains on every process. Small frames buy several times as many samples."""
    start = indzoo.load(options.start)
    model = indzoo.load(options.start, size=192, learning_rate=6e-4, refiner=False)
    use_muon(model, weight_decay=0.02)
    if not torch.cuda.is_available() and not has_fast_bf16(torch.device("cpu")):  # it would be emulated, very slowly
        muon.zeropower_via_newtonschulz = partial(muon.zeropower_via_newtonschulz, dtype=torch.float32)
    data = indzoo.PoolDataModule.simulated(
        8, photos=read_photos(options.data), sides=SIDES, batch_size=16, epoch_samples=1600, seed=options.seed
    )

    def add_refiner() -> None:
        model.refiner, model.hparams["refiner"] = start.refiner or start.network, True

    train(model, data, options, CARD, {"learning_rate": 2e-4}, half=True, finish=add_refiner, gradient_clip_val=5)


if __name__ == "__main__":
    options = parse_options(__doc__, {"pool-hed": 80, "pool-hed-paper": 6})
    if options.paper:
        train_paper(options)
    elif options.start:
        widen(options)
    else:
        train_on_close_ups(options)
