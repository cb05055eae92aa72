"""ToolWear's figures. The parts `peer` and `speed` need `pip install segmentation-models-pytorch`.

python benchmarks/tool_wear.py DATA
"""

import math
import tempfile
import time
from collections.abc import Callable
from dataclasses import replace
from functools import cache, partial
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import torch
from common import run, table
from lightning import seed_everything

import indzoo
from indzoo.camera import Frame
from indzoo.data.store import StoredImage
from indzoo.data.wear import WearDataModule
from indzoo.geometry import mask_iou
from indzoo.images import to_bytes
from indzoo.io.files import find_files
from indzoo.networks.pixels import shrink
from indzoo.pipelines.wear.land import width_of_mask
from indzoo.simulate.wear import SimulatedRig

FLUTE, SHRINK, UNET_PIXELS = "wear/flute", 3, 1_200_000
RIGS, MILLS_A_RIG = range(101, 103), 25  # designs were tried on other rigs


class Outlined(NamedTuple):
    """A mask as the U-Net takes it."""

    image: StoredImage
    mask: np.ndarray

    def marks(self) -> list[tuple]:
        return [("wear", (0, 0, *self.mask.shape[::-1]), self.mask, None)]


def fit_rig(data: WearDataModule, seed: int = 0, **arguments: Any) -> tuple[indzoo.ToolWear, float]:
    """Returns a model trained by `fit`'s defaults, and the processor seconds that it took."""
    seed_everything(seed, verbose=False)
    started, model = time.process_time(), indzoo.ToolWear(**arguments)
    with tempfile.TemporaryDirectory() as folder:
        indzoo.fit(model, data, Path(folder, "rig.safetensors"), enable_progress_bar=False)
    return model, time.process_time() - started


@cache
def flute(data: Path) -> WearDataModule:
    pictures = WearDataModule(data / FLUTE)
    pictures.setup()
    return pictures


@cache
def flute_model(data: Path) -> tuple[indzoo.ToolWear, float]:
    return fit_rig(WearDataModule(data / FLUTE))


def circle(mask: np.ndarray) -> float:
    """Returns the diameter of the largest circle in the mask: a width that owes nothing to ToolWear's gauge."""
    return 2 * float(cv2.distanceTransform(mask.astype(np.uint8), cv2.DIST_L2, cv2.DIST_MASK_PRECISE).max())


def score(outline: Callable[[Frame], np.ndarray], examples: list) -> dict[str, float]:
    """Returns means over the pictures. A picture that gets no figure counts as if its wear had been missed."""
    rows = []
    for example in examples:
        mask, truth = outline(example.image.frame()), example.mask()
        ours, theirs = width_of_mask(mask), width_of_mask(truth)
        errors = circle(mask) - circle(truth), ours.most - theirs.most, ours.mean - theirs.mean
        rows.append([mask_iou(mask, truth), *np.abs(errors)])
    names = ("IoU", "width error, px", "vb_max error, px", "vb_mean error, px")
    return dict(zip(names, np.mean(rows, 0).tolist(), strict=True))


def milliseconds(work: Callable[[], object], runs: int = 7) -> float:
    times = []
    for _ in range(runs):
        started = time.process_time()
        work()
        times.append(time.process_time() - started)
    return 1000 * float(np.median(times))


def real(data: Path) -> None:
    (model, seconds), examples = flute_model(data), flute(data).splits["test"]
    row = score(lambda frame: model.predict(frame).mask, examples) | {"fit, s": seconds}
    table({"ToolWear": row})


def outline_by(unet: Any, frame: Frame) -> np.ndarray:
    return cv2.resize(unet.logits(frame)[0], frame.size[::-1], interpolation=cv2.INTER_LINEAR) > 0


def peer(data: Path) -> None:
    from line_peers import UNet

    seed_everything(0, verbose=False)
    unet, splits, started = UNet(["wear"], UNET_PIXELS), flute(data).splits, time.process_time()
    unet.fit([Outlined(example.image, example.mask()) for example in splits["train"]], 600)
    seconds = time.process_time() - started
    table({"U-Net": score(partial(outline_by, unet), splits["test"]) | {"fit, s": seconds}})


def speed(data: Path) -> None:
    """Times the way from a picture in memory to its mask. The U-Net's time does not depend on what it has learnt."""
    from line_peers import UNet

    model, unet = flute_model(data)[0], UNet(["wear"], UNET_PIXELS).eval()
    frame = flute(data).splits["test"][-1].image.frame()
    works = {"ToolWear": lambda: model.predict(frame.pixels).mask, "U-Net": partial(outline_by, unet, frame)}
    table({name: {"ms": milliseconds(work)} for name, work in works.items()}, 0)


def simulated(data: Path) -> None:
    """Each rig is learnt from ten pictures, and then shown other mills, from new to more worn than any of those."""
    rows = {}
    for seed in RIGS:
        model, _ = fit_rig(WearDataModule.simulated(seed=seed))
        rig, rng = SimulatedRig(seed), np.random.default_rng([seed, 1])
        rows[f"rig {seed}"] = against_truth(model, rig, rng)
    table(rows, 2)


def against_truth(model: indzoo.ToolWear, rig: SimulatedRig, rng: np.random.Generator) -> dict[str, Any]:
    mills = [rig.draw(rng, wear) for wear in np.linspace(0.1, 1.15, MILLS_A_RIG)]
    results = [model.predict(mill.picture) for mill in mills]
    truths = np.array([[mill.vb_max, mill.vb_mean] for mill in mills])
    errors = np.abs([[wear.vb_max or 0, wear.vb_mean or 0] for wear in results] - truths)
    within = errors[:, 0] <= np.maximum(1, 0.03 * truths[:, 0])
    new, empty = ([model.predict(rig.draw(rng, 0, tool).picture) for _ in range(10)] for tool in (True, False))
    return {
        "vb_max within 3% or 1 px": f"{within.sum()} of {len(mills)}",
        "its mean error, px": errors[:, 0].mean(),
        "its worst, px": errors[:, 0].max(),
        "vb_mean's mean error, px": errors[:, 1].mean(),
        "new tools at 0": f"{sum(wear.vb_max == 0 for wear in new)} of 10",
        "no tool, no figure": f"{sum(wear.vb_max is None for wear in empty)} of 10",
    }


def shrink_frame(frame: Frame) -> np.ndarray:
    grey = frame.grey()[: frame.size[0] // SHRINK * SHRINK, : frame.size[1] // SHRINK * SHRINK]
    return to_bytes(shrink(torch.from_numpy(grey.copy())[None, None], SHRINK)[0, 0].numpy())


def sharpening(data: Path, refit: bool = False) -> None:
    """Every picture is shrunk x3 and enlarged again. The labels stay those of the originals.

    The model is the one that learnt from the originals or, to `refit`, one that learnt from such pictures.
    """
    sharpener = indzoo.load("tool-sr")
    enlargers = {
        "bicubic": lambda low: cv2.resize(low, None, fx=SHRINK, fy=SHRINK, interpolation=cv2.INTER_CUBIC),
        "ToolSR": lambda low: sharpener.predict(low).image,
    }
    original, given = flute_model(data)[0], flute(data).splits
    rows = {"originals": score(lambda frame: original.predict(frame).mask, given["test"])}
    for name, enlarge in enlargers.items():

        def through(example: Any, enlarge: Callable = enlarge) -> Any:
            picture = enlarge(shrink_frame(example.image.frame()))
            missing = [(0, side) for side in np.subtract(example.image.size, picture.shape)]
            return replace(example, image=StoredImage.of(Frame(np.pad(picture, missing, "edge"))))

        pictures = WearDataModule(None)
        pictures.use_splits({"val": []} | {split: list(map(through, given[split])) for split in ("train", "test")})
        model = fit_rig(pictures)[0] if refit else original
        rows[name] = score(lambda frame, model=model: model.predict(frame).mask, pictures.splits["test"])
    table(rows)


def strangers(data: Path) -> None:
    """Prints what the flute's model makes of its test pictures when the rig changes, and of other things."""
    model, examples, rows = flute_model(data)[0], flute(data).splits["test"][1::4], {}

    def turned(degrees: float, zoom: float = 1) -> Callable[[np.ndarray], np.ndarray]:
        matrix = cv2.getRotationMatrix2D((1100, 1024), degrees, zoom)
        return lambda plane: cv2.warpAffine(plane, matrix, plane.shape[::-1], borderMode=cv2.BORDER_REPLICATE)

    moves = {"turned by 10°": turned(10), "turned by 30°": turned(30), "turned by 90°": np.rot90, "mirrored": np.fliplr}
    moves |= {"zoomed out by 15%": turned(0, 0.85), "zoomed out by half": turned(0, 0.5)}
    lights = {
        "as they are": lambda grey: grey,
        "half as bright": lambda grey: grey // 2,
        "twice as bright": lambda grey: cv2.add(grey, grey),
        "noise of 8 grey levels": lambda grey: to_bytes(np.random.default_rng(0).normal(grey, 8) / 255),
        "blurred by 2 px": lambda grey: cv2.GaussianBlur(grey, (0, 0), 2),
        "blurred by 5 px": lambda grey: cv2.GaussianBlur(grey, (0, 0), 5),
        "blurred by 12 px": lambda grey: cv2.GaussianBlur(grey, (0, 0), 12),
    }
    for name, change in (lights | moves).items():
        errors = []
        for example in examples:
            truth = change(example.mask().astype(np.uint8)) > 0 if name in moves else example.mask()
            result = model.predict(np.ascontiguousarray(change(example.image.frame().pixels)))
            if not result.reason:
                errors.append(abs(result.vb_max - width_of_mask(truth).most))
        rows[name] = {"measured": f"{len(errors)} of {len(examples)}"}
        rows[name] |= {"vb_max error, px": np.mean(errors), "worst": max(errors)} if errors else {}
    for folder in ("tools/train", "t91", "neu/test", "lines", "cameras", "tyre"):
        paths = [path for path in find_files(data / folder) if "ground_truth" not in path.parts]
        pictures = (cv2.imread(str(path)) for path in paths[:: math.ceil(len(paths) / 12)])
        results = [model.predict(cv2.resize(picture, examples[0].image.size[::-1])) for picture in pictures]
        rows[folder] = {"measured": f"{sum(not result.reason for result in results)} of {len(results)}"}
    table(rows, 1)


if __name__ == "__main__":
    parts = {"real": real, "peer": peer, "speed": speed, "simulated": simulated, "strangers": strangers}
    run(__doc__, **parts, sharpening=sharpening, sharpening_refitted=partial(sharpening, refit=True))
