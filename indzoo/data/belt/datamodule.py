"""BeltCycleGAN's data: tiles in CycleGAN's folders, whole scans, or simulated tyres."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor

from indzoo.camera import Box, Frame
from indzoo.data.base import DataModule
from indzoo.data.belt.cache import TyreCache
from indzoo.data.belt.marked_tiles import MarkedBox, marked_tiles
from indzoo.data.belt.scans import BeltExample, Columns, middle_of, read_scan
from indzoo.data.examples import by_split
from indzoo.data.image_set import NOTES, Roots
from indzoo.data.labels import is_corrections, label_notes, read_labelled
from indzoo.data.store import ImageStore, StoredImage
from indzoo.defects import LAYERS
from indzoo.errors import InputError, counted, raise_all
from indzoo.exchange import BeltRequirements
from indzoo.images import to_bytes
from indzoo.io.files import find_files, subfolder
from indzoo.results.checking import Expected
from indzoo.results.view import Marking
from indzoo.simulate.belt import draw_tyres

type Place = tuple[StoredImage, Columns]

_PAPER_TILES = 1500  # in an epoch


@dataclass(eq=False)
class BeltTile(BeltExample):
    """A tile from CycleGAN's folders. One from trainB may show any layer, whereas a scan's sidewall is carcass."""


class BeltDataModule(DataModule[BeltExample]):
    """Folders trainA (belt tiles), trainB (one layer alone), testA and testB; or a folder of whole scans.

    A training batch is a dict. `simulated`, `layers`, `defects` and `kinds` are simulated scans with their truth.
    `scan` and `layer` are the two unpaired domains; a model of all three layers gets only `scan`, and only from files.
    Boxes beside whole scans add `marked` tiles, with masks of their `missed` defects and `false_alarms`.

    Args:
        root: the data folder.
        belt: the columns (x0, x1) of the belt in whole scans; found automatically unless given.
        sidewall: likewise the columns of bare carcass.
        half_turns: whether real tiles are also turned upside down. By default yes, but not for the paper's model.
        batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi: as for every DataModule.
    """

    enough_images = 5
    always_draws = True

    def __init__(
        self,
        root: Roots | None,
        belt: Columns | None = None,
        sidewall: Columns | None = None,
        batch_size: int | None = None,
        epoch_samples: int | None = None,
        group: str | None = None,
        bit_depth: int | None = None,
        num_workers: int | None = None,
        seed: int = 0,
        roi: Box | None = None,
        half_turns: bool | None = None,
    ) -> None:
        super().__init__(root, batch_size, epoch_samples, group, bit_depth, num_workers, seed, roi)
        self.belt, self.sidewall, self.half_turns = belt, sidewall, half_turns
        self.marked: list[tuple[StoredImage, MarkedBox]] = []
        self.belts: list[Place] = []
        self.sidewalls: list[Place] = []
        """The bare carcass of whole scans."""
        self.layer_tiles: list[Place] = []
        """The tiles of trainB."""
        self.lots = TyreCache()

    @classmethod
    def simulated(cls, images: int = 4, size: int = 256, **options: Any) -> Self:
        """Returns data that draws fresh tyres at every step, with `images` of `size` each to validate and test."""
        data = cls(None, **options)
        splits: dict[str, list[BeltExample]] = {"val": [], "test": []}
        for number, examples in enumerate(splits.values()):
            for seed in np.random.default_rng([data.seed, number]).integers(2**62, size=images):
                tyre = draw_tyres(int(seed), 1, size, belt_only=len(examples) % 2 == 0)
                truth = {"layers": tyre.layers[0], "defects": tyre.defects[0], "kinds": tyre.kinds[0]}
                examples.append(BeltExample(StoredImage.of(Frame(to_bytes(tyre.scans[0, 0].numpy()))), truth=truth))
        data.use_splits(splits)
        return data

    @property
    def tile(self) -> int:
        return self.needs.side or 128

    @property
    def layers(self) -> Sequence[str]:
        return self.needs.for_job(BeltRequirements).layers or LAYERS[:1]

    @property
    def in_tiles(self) -> bool:
        """Whether any training image comes from CycleGAN's folders."""
        return any(isinstance(example, BeltTile) for example in self.splits.get("train", ()))

    def default_sizes(self) -> tuple[int, int]:
        if not self.needs.as_in_paper:
            return 4, 500
        if self.in_tiles:  # as many as the larger domain has
            belts = sum(bool(example.belt) for example in self.splits["train"])
            return 1, max(belts, len(self.splits["train"]) - belts)
        return 1, _PAPER_TILES if self.root else 500

    def read(self, root: Path, store: ImageStore) -> dict[str, list[Any]]:
        def read_tiles(name: str) -> list[StoredImage]:
            folder = subfolder(root, name)
            return store.read(find_files(folder), replace(store.camera, roi=None)) if folder else []  # cut already

        if not root.is_dir() and not is_corrections(root):
            raise InputError(f"{root} is not a folder.")
        if not root.is_dir() or subfolder(root, "traina", "testa") is None:
            labelled = read_labelled(root)
            pairs = zip(store.read(labelled), labelled, strict=True)
            scans = [read_scan(image, record, self.belt, self.sidewall) for image, record in pairs]
            return by_split(scans, [record.split for record in labelled]) | {NOTES: label_notes(labelled)}
        if (self.belt or self.sidewall) and len(self.roots) == 1:
            raise InputError(f"belt and sidewall are columns of whole scans, and {root} has tiles. Leave them out.")
        train: list[BeltExample] = [BeltTile(image, belt=[(0, image.size[1])]) for image in read_tiles("traina")]
        train += [BeltTile(image, sidewall=[(0, image.size[1])]) for image in read_tiles("trainb")]
        test: list[BeltExample] = [BeltTile(image) for image in read_tiles("testa")]
        return {"train": train, "val": []} | ({"test": test} if test else {})

    def use_splits(self, given: dict[str, list[BeltExample]], added: Sequence[BeltExample] = ()) -> None:
        """Splits as usual, but holds out no corrected scan unless the user did: it is there to be learnt from."""
        super().use_splits(given, added)
        for split in {"val", "test"} - self.own_splits:
            self.splits["train"] += [example for example in self.splits[split] if example.marks]
            self.splits[split] = [example for example in self.splits[split] if not example.marks]

    def camera_images(self, examples: list[BeltExample]) -> list[StoredImage]:
        return [example.image for example in examples if not isinstance(example, BeltTile)]

    def has_label(self, example: BeltExample) -> bool:
        return bool(example.marks)

    def summary(self, stage: str) -> str:
        marks = [mark for example in self.splits["train"] for mark in example.marks]
        if stage != "fit" or not marks:
            return super().summary(stage)
        defects = sum(mark.is_defect for mark in marks)
        learnt = f"{counted(defects, 'marked defect')} and {counted(len(marks) - defects, 'false alarm')}"
        return f"{super().summary(stage)}\nLearning from {learnt}."

    def prepare(self, stage: str | None) -> None:
        # An error inside `train_dataloader` would leave the Trainer's patches on every DataLoader.
        if stage == "fit" and self.trainer:
            self._find_places()

    def train_dataloader(self) -> Any:
        self._find_places()
        return super().train_dataloader()

    def _find_places(self) -> None:
        if self.root is None:
            return
        examples = self.splits["train"]
        small = [example.image for example in examples if min(example.upright.size) < self.tile]
        problems = [f"{image} is smaller than the model's tile of {self.tile}." for image in small]
        raise_all("Some images are too small:", problems)
        self.marked = [(example.upright, mark) for example in examples for mark in example.marks]
        if self.marked and len(self.layers) == 1:
            raise InputError(f"{self.root} has marked boxes, which only the fast variant learns from.")
        self.belts = self._wide_enough(examples, "belt")
        self.sidewalls = self._wide_enough([e for e in examples if not isinstance(e, BeltTile)], "sidewall")
        self.layer_tiles = self._wide_enough([e for e in examples if isinstance(e, BeltTile)], "sidewall")
        if not self.belts:
            raise self._nothing_found("belt", "trainA")
        if len(self.layers) == 1 and not self.sidewalls and not self.layer_tiles:
            raise self._nothing_found("sidewall", "trainB")

    def _wide_enough(self, examples: list[BeltExample], region: str) -> list[Place]:
        """Returns the examples' columns of "belt" or "sidewall" that a tile fits in."""
        places = [(example.upright, columns) for example in examples for columns in getattr(example, region)]
        return [(image, (first, last)) for image, (first, last) in places if last - first >= self.tile]

    def _nothing_found(self, region: str, folder: str) -> InputError:
        remedy = f"Put tiles in {folder}." if self.in_tiles else f"Give its columns, as in {region}=(200, 700)."
        return InputError(f"Found no {region} at least {self.tile} pixels wide in {self.root}. {remedy}")

    def training_batch(self, numbers: list[int]) -> dict[str, Tensor]:
        rngs = [self.training_rng(number) for number in numbers]
        batch = {}
        if self.needs.for_job(BeltRequirements).simulated_pairs:
            rows, columns = self.tile - rngs[0].integers(16, size=2)  # few scans are a multiple of the networks' stride
            drawn = (planes[..., :rows, :columns] for planes in self._draw(numbers, "flawed"))
            batch = dict(zip(("simulated", "layers", "defects", "kinds"), drawn, strict=True))
        if len(self.layers) == 1:
            return batch | self._two_domains(numbers, self.layers[0])
        if self.root is not None:  # belts are drawn twice as often as bare carcass
            batch["scan"] = self._cut_tiles(rngs, [*self.belts, *self.belts, *self.sidewalls])
        if self.marked:
            batch |= marked_tiles(rngs[: math.ceil(len(rngs) / 2)], self.marked, self.tile)
        return batch

    def _two_domains(self, numbers: list[int], layer: str) -> dict[str, Tensor]:
        """Returns unpaired tiles of scans and of one layer: real ones if the data shows that layer alone."""
        rngs = [np.random.default_rng([self.seed, 3, number]) for number in numbers]
        real_layer = self.layer_tiles + self.sidewalls if layer == "carcass" else self.layer_tiles
        if real_layer:
            return {"scan": self._cut_tiles(rngs, self.belts), "layer": self._cut_tiles(rngs, real_layer)}
        # As in the paper, both domains are free of defects, and unpaired.
        scans, layers, *_ = self._draw(numbers, "scan")
        if self.root is not None:  # the paper's two drawn oblique layers over real sidewall, with noise
            noise = torch.from_numpy(rngs[0].normal(0, 0.01, scans.shape).astype(np.float32))
            obliques = layers[:, 1:].prod(1, keepdim=True).cpu()
            scans = (self._cut_tiles(rngs, self.sidewalls) * obliques + noise).clamp(0, 1)
        return {"scan": scans, "layer": self._draw(numbers, "layer")[1][:, [LAYERS.index(layer)]]}

    def _draw(self, numbers: list[int], use: str) -> list[Tensor]:
        return self.lots.take(numbers, use, self.seed, self.batch_size, self.tile, self.ranks, self.drawing_device)

    def _cut_tiles(self, rngs: list[Generator], places: list[Place]) -> Tensor:
        tiles = []
        for rng in rngs:
            image, (first, last) = places[rng.integers(len(places))]
            top, left = rng.integers(image.size[0] - self.tile + 1), rng.integers(first, last - self.tile + 1)
            tile = image.frame().grey((slice(top, top + self.tile), slice(left, left + self.tile)))
            turned = self.unless_in_paper(self.half_turns) and rng.integers(2)
            tiles.append(tile[::-1, ::-1] if turned else tile)  # a flip would turn rising cords into falling ones
        return torch.from_numpy(np.stack(tiles))[:, None]

    def evaluation_sample(self, example: BeltExample, rng: Generator) -> dict[str, Any]:
        if example.truth:
            return {"scan": example.image.frame().grey()[None], **example.truth}
        return {"scan": middle_of(example.upright)[None]}

    def test_case(self, example: BeltExample, rng: Generator) -> tuple[Frame, Expected]:
        markings = [
            Marking("defect", mark.drawn) if mark.is_defect else Marking("false alarm", mark.drawn, "ok")
            for mark in example.marks
        ]
        if example.truth is None:
            return example.image.frame(), Expected(markings=markings)
        masks = zip(LAYERS, example.truth["defects"].bool().numpy(), strict=True)
        markings = [Marking.of_mask(layer, mask, (0, 0)) for layer, mask in masks if mask.any()]
        return example.image.frame(), Expected(is_good=not markings, markings=markings)
