"""The half of a DataModule that knows which images there are, which split each is in, and what that means."""

import os
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, ClassVar

from indzoo.camera import Box, Camera
from indzoo.data.examples import Example, Splitter, describe, learnt_sources, to_score
from indzoo.data.incremental import check_spellings, forgetting, left_behind, merge_roots, refusal
from indzoo.data.labels import is_corrections
from indzoo.data.labels.documents import DOCUMENT_SUFFIXES
from indzoo.data.splits import SPLITS
from indzoo.data.store import ImageStore
from indzoo.errors import InputError, counted
from indzoo.exchange import DataRequirements
from indzoo.io.files import IMAGE_SUFFIXES, PathLike, find_files, user_path

Roots = PathLike | Sequence[PathLike]

UNLABELLED, NOTES = "unlabelled", "notes"


class ImageSet[ExampleT: Example]:
    """A data set's examples, read from its roots and split by source. The arguments are `DataModule`'s."""

    enough_images: ClassVar[int] = 2
    """With fewer images than this, all of them are needed for training and none is held out."""
    files_are_frames: ClassVar[bool] = False
    """Numbered files of one name are frames of one video, and so of one source."""
    keeps_colour: ClassVar[bool] = False

    def __init__(
        self, root: Roots | None, group: str | None, bit_depth: int | None, seed: int, roi: Box | None
    ) -> None:
        super().__init__()
        given = [root] if isinstance(root, str | os.PathLike) else root or []
        self.roots = sorted(dict.fromkeys(map(user_path, given)), key=is_corrections)
        self.root = self.roots[0] if self.roots else None
        for path in self.roots:
            if not path.exists():
                raise InputError(f"{path} does not exist.")
        self.may_forget = True
        """Whether a model may learn from this data although it lacks the model's earlier data. `fit` says no."""
        self.given_options: set[str] = set()
        """The camera's options that came with the running `fit` or `test`, and so hold for frames of any size."""
        self.forgotten: str | None = None
        self.group, self.bit_depth, self.seed, self.roi = group, bit_depth, seed, roi
        self.needs = DataRequirements()
        """The requirements of the model that last used this data."""
        self.store: ImageStore | None = None
        self.splits: dict[str, list[ExampleT]] = {}
        self.unlabelled_files: list[Path] = []
        """The files with no label, of all roots."""
        self.notes: list[str] = []
        """What reading the labels assumed or left out."""
        self.own_splits: set[str] = set()
        """The splits that the user made."""
        self.sources: dict[Example, str] = {}
        self.copies_in_val = 0
        self.some_were_learnt = False

    # What a subclass gives

    def read(self, root: Path, store: ImageStore) -> dict[str, list[Any]]:
        """Returns one root's examples by the user's own split (see `by_split`), and changes nothing in `self`.

        The paths of any files that have no label go under the key UNLABELLED, and sentences to print under NOTES.
        """
        raise NotImplementedError

    def stratum(self, example: ExampleT) -> str:
        """Returns the example's class. Each class is split on its own, so that every split gets its share."""
        return ""

    def has_label(self, example: ExampleT) -> bool:
        """Returns whether somebody said what it shows, so that a later fit without it forgets something."""
        return True

    # Reading and splitting

    def camera(self) -> Camera:
        roi: Any = self.needs.roi if self.roi is None else self.roi
        return Camera(None if roi is None else tuple(roi), self.bit_depth or self.needs.bit_depth)

    def files(self) -> list[Path]:
        """Returns every image and label file that it may read."""
        found = []
        for root in self.roots:
            folder = root if root.is_dir() else root.parent
            found += [root] if is_corrections(root) else find_files(folder, IMAGE_SUFFIXES | DOCUMENT_SUFFIXES)
        return [path for path in found if path.exists()]  # reading will name a broken link

    def _read_if_needed(self) -> None:
        if self.root is None:
            if not self.splits:
                raise InputError(f"{type(self).__name__} needs a data folder. For drawn images, use `.simulated()`.")
            return
        camera = self.camera()
        if self.store is None or self.store.camera != camera:
            store = ImageStore(camera, self.keeps_colour)
            readings = [self.read(root, store) for root in self.roots]
            self.unlabelled_files = [path for reading in readings for path in reading.pop(UNLABELLED, [])]
            self.notes = [note for reading in readings for note in reading.pop(NOTES, [])]
            self.use_splits(*merge_roots(readings))
            self.store = store

    def use_splits(self, given: dict[str, list[ExampleT]], added: Sequence[ExampleT] = ()) -> None:
        """Keeps the given train, val and test examples as they are, and splits "all" or a lone "train" further.

        The examples that are `added` are all trained on, and have no bearing on how the others are split.
        """
        self.own_splits = given.keys() - {"all"}
        self.splits = {split: given.get(split, []) for split in SPLITS}
        splitter = Splitter(self.root, self.group, self.files_are_frames, self.stratum)
        self.sources = splitter.sources([example for examples in given.values() for example in examples])
        self.some_were_learnt = bool(learnt_sources(self.sources, self.needs.seen))
        if "val" in given:
            trained = {example.image.digest for example in [*self.splits["train"], *added]}
            self.splits["val"] = [example for example in given["val"] if example.image.digest not in trained]
        else:
            wanted = ["val"] if self.own_splits else ["val", "test"]
            examples = given.get("all") or given.get("train", [])
            seen = {**self.needs.seen, **{example.image.digest: "train" for example in added}}
            self.splits |= splitter.divided(examples, self.sources, wanted, self.enough_images, self.seed, seen)
        if added:
            self.splits["train"] = [*self.splits["train"], *added]
            guessed = replace(splitter, group=None).sources(added)  # `group` is about the earlier data's names
            self.sources |= {example: f"added {source}" for example, source in guessed.items()}
            check_spellings({example: self.stratum(example) for split in self.splits.values() for example in split})
        self.copies_in_val = len(given.get("val", self.splits["val"])) - len(self.splits["val"])

    def _labelled(self, examples: list[ExampleT]) -> dict[str, str]:
        return {e.image.digest: self.stratum(e) for e in examples if e.image.path and self.has_label(e)}

    def _names(self) -> list[str]:
        return [root.resolve().name for root in self.roots]

    def _check_nothing_is_forgotten(self) -> None:
        taught, classes, examples = self.needs.taught, self.needs.classes, self.splits["train"] + self.splits["val"]
        present = {e.image.digest: self.stratum(e) for e in examples if self.has_label(e) or e.image.corrected}
        lost = left_behind(classes, present.values()) if taught is None else forgetting(taught, present, classes)
        if lost and lost.is_grave and not self.may_forget:
            raise refusal(lost, self.needs.taught_from, self._names())
        self.forgotten = lost.words if lost else None

    def test_examples(self) -> list[ExampleT]:
        return self._to_score()[0]

    def which_are_tested(self) -> str:
        return self._to_score()[1]

    def _to_score(self) -> tuple[list[ExampleT], str]:
        seen = self.needs.seen if self.needs.data else None
        return to_score(self.splits, self.own_splits, self.sources, seen, self.root)

    def summary(self, stage: str) -> str:
        """Returns the sentences that say which images a "fit" or a "test" uses."""
        roi = self.camera().roi
        lines = [] if roi is None else [f"Using only the roi {roi} of each image."]
        lines += self.notes
        if stage == "test":
            examples, which = self._to_score()
            return "\n".join([*lines, f"Scoring {describe(examples, self.sources)}: {which}."])
        uses = {"train": "Training on", "val": "Validating on", "test": "Keeping for a test"}
        lines += [f"{use} {describe(self.splits[s], self.sources)}." for s, use in uses.items() if self.splits[s]]
        for split, use in {"train": "Learning from", "val": "Only validating on", "test": "Only testing on"}.items():
            if count := sum(bool(example.image.corrected) for example in self.splits[split]):
                why = "" if split == "train" else f", as they lie in your {split} folder"
                lines.append(f"{use} {counted(count, 'corrected image')}{why}.")
        if self.forgotten:
            lines.append(self.forgotten)
        if self.copies_in_val:
            lines.append(f"Copies of training images that are left out of validation: {self.copies_in_val}.")
        if not self.splits["val"]:
            cause = "" if "val" in self.own_splits else ": there are too few images or sources"
            if cause and self.some_were_learnt:
                cause += " that these weights have not learnt from"
            lines.append(f"Nothing is held out to validate on{cause}. The last weights are kept.")
        return "\n".join(lines)
