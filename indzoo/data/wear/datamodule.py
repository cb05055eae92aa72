"""ToolWear's data: pictures from one rig, with the wear land outlined."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.random import Generator

from indzoo.camera import Box, Frame
from indzoo.data.base import DataModule
from indzoo.data.examples import Example, by_split
from indzoo.data.image_set import NOTES, Roots
from indzoo.data.labels import Shape, label_notes, read_labelled
from indzoo.data.labels.wear import wear_lands
from indzoo.data.store import ImageStore, StoredImage
from indzoo.data.wear.transforms import WearSample, directions_vary, random_crop
from indzoo.errors import InputError
from indzoo.exchange import DatasetInfo, RigStats, WearRequirements
from indzoo.images import to_bytes
from indzoo.pipelines.quality import exposure_of
from indzoo.pipelines.segmentation import STRIDE, normalize_exposure, shrink_frame
from indzoo.pipelines.wear.land import width_of_mask
from indzoo.pipelines.wear.pipeline import BRIGHTEST, at_working_size
from indzoo.pipelines.wear.rig import layout_of
from indzoo.results.checking import Expected
from indzoo.simulate import wear as mill

_LAND_PIXELS = 24  # pictures are resized until the usual land is one to two times this wide, at its widest
_MOST_ENLARGED, _MOST_PIXELS = 3, 4e6  # how far that may enlarge them, and to what size
_MOST_MINED = 20


@dataclass(eq=False)
class WearExample(Example):
    land: Shape

    def mask(self) -> np.ndarray:
        return self.land.mask(self.image.size)


class WearDataModule(DataModule[WearExample]):
    """Pictures of a tool with the wear land's outline or mask, in any format that indzoo reads.

    A training batch is (crops, the share of each pixel that is worn, a map of the cutting edge), at the network's
    resolution. Validation and test give (picture, mask).

    Args:
        root: the data folder.
        land: the label, or the labels, of the wear land. By default `wear`, or the only label there is.
        any_direction: whether to learn edges that lie in any direction. By default only if the labelled ones differ.
        crop: the side of a training crop, at the network's resolution.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    enough_images = 20  # one or two held-out pictures would pick a checkpoint by luck, and be missed in training
    keeps_colour = True

    def __init__(
        self,
        root: Roots | None,
        land: str | Sequence[str] | None = None,
        any_direction: bool | None = None,
        crop: int = 128,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        if crop < 2 * STRIDE or crop % STRIDE:
            raise InputError(f"crop must be a multiple of {STRIDE}, and at least {2 * STRIDE}, not {crop}.")
        self.land, self.any_direction, self.crop = land, any_direction, crop
        self.samples: list[WearSample] = []
        self.rig: RigStats | None = None
        self.turns = False

    @classmethod
    def simulated(cls, images: int = 10, size: int = 384, **options: Any) -> Self:
        """Returns a drawn end mill's life in `images` pictures to learn from, and another in half as many to test."""
        data = cls(None, **options)
        rig, rng = mill.SimulatedRig(data.seed, size), np.random.default_rng(data.seed)
        lives = {
            "train": np.linspace(1, -0.15, images).clip(0),
            "val": np.array([0.6]),
            "test": np.linspace(0, 0.9, images // 2 + 1) ** 0.5,
        }
        splits = {}
        for split, life in lives.items():
            mills = [rig.draw(rng, wear) for wear in life]
            splits[split] = [_example(StoredImage.of(Frame(drawn.picture)), drawn.mask) for drawn in mills]
        data.use_splits(splits)
        return data

    def default_sizes(self) -> tuple[int, int]:
        return 6, 1200

    def read(self, root: Path, store: ImageStore) -> dict[str, list[Any]]:
        found = read_labelled(root)
        records = [record for record in found if not record.passed_over]
        masks = wear_lands(records, [self.land] if isinstance(self.land, str) else self.land)
        images = store.read(records)
        examples = [_example(image, mask[image.part]) for image, mask in zip(images, masks, strict=True)]
        for example, record in zip(examples, records, strict=True):
            example.source = record.group
        return by_split(examples, [record.split for record in records]) | {NOTES: label_notes(found, "unworn")}

    def prepare_for(self, model: Any, stage: str | None) -> None:
        """Brings the training pictures to the network's resolution, and describes their rig."""
        if stage != "fit":
            return
        examples = self.splits["train"]
        widths = [width for example in examples if (width := width_of_mask(example.mask()).most)]
        if not widths:
            within = " inside the roi" if self.camera().roi else ""
            raise InputError(f"No training picture has any wear outlined{within}. Label some worn tools too.")
        shrink = _shrink_for(float(np.median(widths)), max(math.prod(example.image.size) for example in examples))
        colour = any(example.image.is_colour for example in examples)
        sharpen = model.sharpen_frame if self.needs.for_job(WearRequirements).sharpens else None
        self.samples, exposures = [], []
        for example in examples:
            picture = at_working_size(example.image.frame(), shrink, colour, sharpen)
            cover = to_bytes(shrink_frame(Frame(example.mask().view(np.uint8) * 255), shrink, colour=False)[..., 0])
            exposures.append(exposure_of(picture))
            self.samples.append(WearSample(normalize_exposure(picture, BRIGHTEST).astype(np.float16), cover))
        worn = [sample for sample in self.samples if len(sample.points)]
        if not worn:
            raise InputError(
                "The outlined wear is only a few scattered pixels. Check that the masks are the right ones."
            )
        self.turns = directions_vary(worn) if self.any_direction is None else self.any_direction
        sizes = {example.image.size for example in examples}
        thumbnails = [layout_of(sample.picture) for sample in self.samples]
        self.rig = RigStats(
            shrink=shrink,
            colour=colour,
            least_land=float(min(len(sample.points) for sample in worn)),
            least_light=min(exposure.light for exposure in exposures),
            most_white=max(exposure.white for exposure in exposures),
            most_dead=max(exposure.dead for exposure in exposures),
            size=list(sizes.pop()) if len(sizes) == 1 else None,
            layout=None if self.turns else np.mean(thumbnails, 0).tolist(),
        )

    def found(self) -> DatasetInfo:
        return replace(super().found(), job=self.rig)

    @property
    def changes_between_epochs(self) -> bool:
        return True

    def mining_pictures(self) -> list[np.ndarray]:
        """Returns the whole training pictures, as the network takes them, for mining and for calibration."""
        return [sample.picture for sample in self._mining_samples()]

    def set_hard_negatives(self, maps: Sequence[np.ndarray]) -> None:
        """Takes the land's logits in each of those pictures, so that more crops go where the model is wrong."""
        for sample, logits in zip(self._mining_samples(), maps, strict=True):
            sample.note_false_alarms(logits)

    def _mining_samples(self) -> list[WearSample]:
        return self.samples[:: math.ceil(len(self.samples) / _MOST_MINED)]

    def training_sample(self, number: int) -> tuple[np.ndarray, ...]:
        picture, cover, edge = random_crop(self.training_rng(number), self.samples, self.crop, self.turns)
        return picture.transpose(2, 0, 1), cover[None], edge[None]

    def evaluation_sample(self, example: WearExample, rng: Generator) -> tuple[np.ndarray, np.ndarray]:
        frame = example.image.frame()
        return frame.rgb().transpose(2, 0, 1) if example.image.is_colour else frame.grey()[None], example.mask()[None]

    def test_case(self, example: WearExample, rng: Generator) -> tuple[Frame, Expected]:
        return example.image.frame(), Expected(mask=example.mask())

    def sample_frame(self) -> Frame:
        """Returns a whole picture, as its middle may not hold the edge."""
        return self._prediction_frame(self.splits["val"] or self.splits["train"] or self.splits["test"], 0)


def _example(image: StoredImage, mask: np.ndarray) -> WearExample:
    return WearExample(image, Shape.of_mask(None, mask if mask.size else np.zeros((1, 1), bool)))


def _shrink_for(width: float, pixels: float) -> float:
    """Returns the factor that brings a land of this width to the network's, in pictures of so many pixels."""
    if width >= _LAND_PIXELS:
        return int(width / _LAND_PIXELS)
    return 1 / max(1, min(_MOST_ENLARGED, math.ceil(_LAND_PIXELS / width), int((_MOST_PIXELS / pixels) ** 0.5)))
