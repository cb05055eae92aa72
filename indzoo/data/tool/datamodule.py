"""ToolSR's data: sharp images that are degraded on the fly, or real low and high-resolution pairs."""

import math
import re
from copy import deepcopy
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path
from typing import Any, Self

import cv2
import numpy as np
from numpy.random import Generator
from tqdm.auto import tqdm

from indzoo.camera import Box, Frame
from indzoo.camera.noise import noise_level, noise_of
from indzoo.data.base import DataModule
from indzoo.data.examples import Example, by_split, split_of
from indzoo.data.image_set import Roots
from indzoo.data.store import ImageStore, StoredImage
from indzoo.data.tool.registration import register
from indzoo.data.tool.transforms import DEGRADATIONS, bicubic, paper, vary_exposure
from indzoo.errors import InputError, raise_all, suggest
from indzoo.exchange import ToolRequirements
from indzoo.images import to_bytes
from indzoo.io.files import find_files
from indzoo.results.checking import Expected
from indzoo.simulate.tool import draw_tool

_SCORED_SIDE = 900  # validation and test score a centre crop of at most this size
_SMALLEST_SIDE = 24
_SIDES = {"low": "low", "lr": "low", "high": "high", "hr": "high"}
_PAIR_ENDING = re.compile(r"(?i)([-_](lr|hr|low|high)|(?<=[\d_-])x[234])$")


@dataclass(eq=False)
class ToolExample(Example):
    """A sharp image, and its real low-resolution partner if it has one."""

    low: StoredImage | None = None
    noise: float = 0.0
    """What `noise_of` finds in the partner or else, before any is added, in the image made small."""


class ToolDataModule(DataModule[ToolExample]):
    """A folder of sharp images, or folders `low` and `high` with pairs of the same name, which it registers.

    A batch is (low, high), both N x 1 x H x W in [0, 1]; for a model that reads it, a training batch also has the noise
    of each patch's whole picture. A roi of pairs is in the pixels of `low`.

    Args:
        root: the data folder.
        scale: 2, 3 or 4; by default the model's.
        degradation: how sharp images are made small: "camera", "paper" or "bicubic". By default "camera", and
            "paper" for the paper's model.
        patch: the side of a training patch, in low-resolution pixels.
        vary: whether zoom, contrast and brightness are varied. By default yes, but not for the paper's model.
        flips: whether patches are mirrored as well as turned. By default yes, but not for the paper's model.
        noise: that of the "paper" degradation, in grey levels of 255.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    def __init__(
        self,
        root: Roots | None,
        scale: int | None = None,
        degradation: str | None = None,
        patch: int = 48,
        vary: bool | None = None,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
        flips: bool | None = None,
        noise: float = 5.0,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        if degradation is not None and degradation not in DEGRADATIONS:
            raise InputError(f"There is no degradation {degradation!r}. {suggest(degradation, DEGRADATIONS)}")
        if patch < 4:
            raise InputError(f"patch must be at least 4, not {patch}.")
        self._scale = scale
        self.degradation, self.patch, self.vary, self.flips = degradation, patch, vary, flips
        self.noise = noise
        self.cumulative_detail = np.empty(0)

    @classmethod
    def simulated(cls, images: int = 16, size: int = 288, **options: Any) -> Self:
        """Returns drawn end mills: `images` to train on, and a quarter as many each to validate and test."""
        data = cls(None, **options)
        rng = np.random.default_rng(data.seed)
        counts = {"train": images, "val": max(1, images // 4), "test": max(1, images // 4)}
        data.use_splits(
            {
                split: [ToolExample(StoredImage.of(Frame(draw_tool(rng, size)))) for _ in range(count)]
                for split, count in counts.items()
            }
        )
        return data

    @property
    def job(self) -> ToolRequirements:
        return self.needs.for_job(ToolRequirements)

    @property
    def scale(self) -> int:
        return self._scale or self.job.scale or 3

    def default_sizes(self) -> tuple[int, int]:
        return 16, 1600  # the paper gives neither

    def read(self, root: Path, store: ImageStore) -> dict[str, list[ToolExample]]:
        if not root.is_dir():
            raise InputError(f"{root} is not a folder.")
        paths = find_files(root)
        if not paths:
            raise InputError(f"No images found in {root}.")
        singles, lows, highs = _pair_up(paths, root)
        examples = [ToolExample(image) for image in store.read(singles)]
        pairs = list(zip(store.read(highs, replace(store.camera, roi=None)), store.read(lows), strict=True))
        problems = []
        for high, low in tqdm(pairs, "Matching", unit="pair", delay=2, leave=False, disable=None):
            try:
                examples.append(_register_pair(high, low, self.scale))
            except InputError as error:
                problems.append(f"{high} {error} {low}.")
        raise_all("Some pairs can't be matched. Take them out, or give the scale that they have:", problems)
        return by_split(examples, [split_of(path, root) for path in singles + highs])

    def prepare(self, stage: str | None) -> None:
        if self.job.scale not in (None, self.scale):
            raise InputError(f"The model enlarges x{self.job.scale}, but the data has scale={self.scale}.")
        problems = [self._size_problem(example) for examples in self.splits.values() for example in examples]
        raise_all("Some images have the wrong size:", [problem for problem in problems if problem])
        if stage in ("fit", None) and self.splits["train"]:
            # Patches go where there is something to learn, not to images that are mostly smooth backdrop.
            detail = [np.abs(np.diff(e.image.frame().grey()[::4])).sum() + 1e-6 for e in self.splits["train"]]
            self.cumulative_detail = np.cumsum(detail, dtype=np.float64)
            if self.job.noise:
                for example in self.splits["train"]:
                    example.noise = noise_of(example.low.frame() if example.low else self._shrink(example.image))

    def _shrink(self, image: StoredImage) -> Frame:
        return Frame(bicubic(image.frame().grey(), self.scale, self.training_rng(0), image.white), white=1)

    def _size_problem(self, example: ToolExample) -> str | None:
        high, low = example.image, example.low
        if low and tuple(side * self.scale for side in low.size) != high.size:
            return f"{high} is not {self.scale} times the size of {low}."
        if min(high.size) < _SMALLEST_SIDE:
            return f"{high} is under {_SMALLEST_SIDE} pixels a side."
        return None

    def _degrade(self, high: np.ndarray, example: ToolExample, rng: Generator) -> np.ndarray:
        name = self.degradation or ("paper" if self.needs.as_in_paper else "camera")
        degrade = partial(paper, noise=self.noise) if name == "paper" else DEGRADATIONS[name]
        return degrade(high, self.scale, rng, example.image.white)

    def training_sample(self, number: int) -> tuple[Any, ...]:
        low, high, noise = self._patch(number)
        return (low[None], high[None], np.float32(noise)) if self.job.noise else (low[None], high[None])

    def _patch(self, number: int) -> tuple[np.ndarray, np.ndarray, float]:
        """Returns a low-resolution patch, its sharp partner, and the noise of the whole picture."""
        rng, vary = self.training_rng(number), self.unless_in_paper(self.vary)
        chosen = np.searchsorted(self.cumulative_detail, rng.random() * self.cumulative_detail[-1])
        example = self.splits["train"][chosen]
        rows, columns = (side // self.scale for side in example.image.size)
        zoomed = vary and example.low is None and rng.random() < 0.3
        side = max(self.patch, min(round(self.patch * rng.uniform(1.2, 2)), rows, columns)) if zoomed else self.patch
        top, left = (int(rng.integers(max(0, length - side) + 1)) for length in (rows, columns))
        turns = int(rng.integers(4))
        flip = rng.choice([1, -1]) if self.unless_in_paper(self.flips) else 1

        def cut(image: StoredImage, scale: int) -> np.ndarray:
            patch = image.frame().grey(_box(top, left, min(side, rows), min(side, columns), scale))
            missing = [(0, side * scale - length) for length in patch.shape]
            patch = np.pad(patch, missing, mode="symmetric") if side > min(rows, columns) else patch
            return np.rot90(patch, turns)[::flip].copy()

        high = cut(example.image, self.scale)
        if example.low:
            return cut(example.low, 1), high, example.noise
        if zoomed:
            high = cv2.resize(high, (self.patch * self.scale,) * 2, interpolation=cv2.INTER_AREA)
        if vary:
            high = vary_exposure(high, rng)
        # The same camera, pointed at a blank wall, shows the noise that the calm parts of a whole picture would.
        # A picture is calm only in part, and so reads a little noisier than the wall.
        wall = self._degrade(np.full_like(high, high.mean().clip(0.1, 0.9)), example, deepcopy(rng))
        image_gain, wall_gain = rng.spawn(1)[0].uniform((0.6, 1.1), (1.2, 1.5))
        noise = math.hypot(example.noise * image_gain, noise_level(wall[None])[0] * wall_gain)
        return self._degrade(high, example, rng), high, noise

    def evaluation_sample(self, example: ToolExample, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        size = example.image.size
        rows, columns = (min(side, _SCORED_SIDE) // self.scale for side in size)
        if example.low:
            top, left = (example.low.size[0] - rows) // 2, (example.low.size[1] - columns) // 2
            high = example.image.frame().grey(_box(top, left, rows, columns, self.scale))
            return example.low.frame().grey(_box(top, left, rows, columns))[None], high[None]
        rows, columns = rows * self.scale, columns * self.scale
        high = example.image.frame().grey(_box((size[0] - rows) // 2, (size[1] - columns) // 2, rows, columns))
        return self._degrade(high, example, rng)[None], high[None]

    def camera_images(self, examples: list[ToolExample]) -> list[StoredImage]:
        return [example.low or example.image for example in examples]

    def has_label(self, example: ToolExample) -> bool:
        return example.low is not None  # a real pair teaches a lens, which sharp images alone would unteach

    def test_case(self, example: ToolExample, rng: Generator) -> tuple[Frame, Expected]:
        low, high = self.evaluation_sample(example, rng)
        return Frame(low[0], 1, (example.low or example.image).path), Expected(picture=to_bytes(high[0]))

    def prediction_frame(self, example: ToolExample, rng: Generator) -> Frame:
        if example.image.path is None:  # a drawn tool stands for the truth, not for a camera's picture
            return Frame(self.evaluation_sample(example, rng)[0][0], white=1)
        return (example.low or example.image).frame()


def _register_pair(high: StoredImage, low: StoredImage, scale: int) -> ToolExample:
    sharp, frame = high.frame(), low.frame()
    part, placed = register(frame.grey(), sharp.grey(), scale, low.origin)
    pixels = (placed if high.white == 1 else np.rint(placed.clip(0, 1) * high.white)).astype(sharp.pixels.dtype)
    if not np.array_equal(pixels, sharp.pixels):
        high = replace(high, pixels=pixels, size=pixels.shape)
    if part != frame.whole:
        cut = frame.pixels[part]
        low = replace(low, pixels=cut, size=cut.shape[:2], origin=frame.box_of(part)[:2])
    return ToolExample(high, low)


def _box(top: int, left: int, rows: int, columns: int, scale: int = 1) -> tuple[slice, slice]:
    return slice(top * scale, (top + rows) * scale), slice(left * scale, (left + columns) * scale)


def _pair_up(paths: list[Path], root: Path) -> tuple[list[Path], list[Path], list[Path]]:
    """Returns the lone sharp images, and the low and high ones that pair up by name, less an ending such as `x3`."""
    singles, problems = [], []
    sides: dict[str, dict[Path, Path]] = {"low": {}, "high": {}}
    for path in paths:
        folders = path.relative_to(root).parent.parts
        side = next((_SIDES[name.lower()] for name in folders if name.lower() in _SIDES), None)
        name = Path(*(name for name in folders if name.lower() not in _SIDES), _PAIR_ENDING.sub("", path.stem))
        if side is None:
            singles.append(path)
        elif sides[side].setdefault(name, path) != path:
            problems.append(f"{path} and {sides[side][name]} have the same name.")
    lows, highs = sides["low"], sides["high"]
    if not lows:
        return paths, [], []
    problems += [f"{path} has no partner in a folder `high`." for name, path in lows.items() if name not in highs]
    problems += [f"{path} has no partner in a folder `low`." for name, path in highs.items() if name not in lows]
    raise_all("The low and high-resolution images don't pair up:", problems)
    return singles, [lows[name] for name in highs], list(highs.values())
