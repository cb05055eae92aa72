"""A data set's examples: which source each has, which split it goes to, and which of them a test may score."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from indzoo.data.labels.layout import fold_name, signs, split_of_folder
from indzoo.data.splits import SPLITS, assign_splits, guessed_sources, is_copy_of, merge_identical, sources_by_pattern
from indzoo.data.store import StoredImage
from indzoo.errors import InputError, counted


@dataclass(eq=False)
class Example:
    """An image of a data set. Subclasses add its labels."""

    image: StoredImage
    source: str | None = field(default=None, kw_only=True)
    """The tool, weld or coil, where the labels name one."""


def split_of(path: Path, root: Path) -> str | None:
    """Return the split that a folder anywhere below `root` names, as in images/train."""
    return next(filter(None, map(split_of_folder, path.relative_to(root).parent.parts)), None)


def by_split[ExampleT: Example](
    examples: Iterable[ExampleT], splits: Sequence[str | None]
) -> dict[str, list[ExampleT]]:
    """Group examples by split. One with none goes to "train", or to "all" if no example has a split."""
    grouped = defaultdict(list)
    unsplit = "train" if any(splits) else "all"
    for example, split in zip(examples, splits, strict=True):
        grouped[split or unsplit].append(example)
    return dict(grouped)


@dataclass
class Splitter:
    """Finds the source of each example, and divides examples into splits by source."""

    root: Path | None
    group: str | None
    files_are_frames: bool
    stratum: Callable[[Any], str]

    def sources(self, examples: Sequence[Example]) -> dict[Example, str]:
        """Return each example's source. Identical images are of one source, whatever their names."""
        if self.root is None or not examples:
            return {example: example.image.digest for example in examples}
        paths = [Path(os.path.relpath(str(example.image.path), self.root)) for example in examples]
        strata = [self.stratum(example) for example in examples]
        if self.group is not None:
            guessed = sources_by_pattern(paths, self.group)
        else:
            named = [
                signs(path.parent.parts) - {fold_name(stratum), *SPLITS}
                for path, stratum in zip(paths, strata, strict=True)
            ]
            shared = set.intersection(*named)
            folders = ["/".join(sorted(names - shared)) for names in named]
            guessed = guessed_sources([path.stem for path in paths], folders, strata, self.files_are_frames)
        sources = [example.source or guess for example, guess in zip(examples, guessed, strict=True)]
        return dict(zip(examples, merge_identical(sources, [e.image.digest for e in examples]), strict=True))

    def divided[ExampleT: Example](
        self,
        examples: list[ExampleT],
        sources: Mapping[Example, str],
        wanted: list[str],
        enough: int,
        seed: int,
        seen: Mapping[str, str],
    ) -> dict[str, list[ExampleT]]:
        """Hold the `wanted` splits out of `examples`, keeping what a model has `seen` where it was."""
        strata = list(map(self.stratum, examples))
        names = [sources[example] for example in examples]
        learnt = learnt_sources(sources, seen)
        validated = {sources[example] for example in examples if seen.get(example.image.digest) == "val"}
        splits = assign_splits(names, strata, wanted, enough, seed, learnt, validated)
        return {"train": []} | by_split(examples, splits)


def learnt_sources(sources: Mapping[Example, str], seen: Mapping[str, str]) -> set[str]:
    """Return the sources that a model was trained on before, which can no longer say how good it is."""
    return {source for example, source in sources.items() if seen.get(example.image.digest) == "train"}


def to_score[ExampleT: Example](
    splits: dict[str, list[ExampleT]],
    user_splits: set[str],
    sources: Mapping[Example, str],
    seen: Mapping[str, str] | None,
    root: Path | None,
) -> tuple[list[ExampleT], str]:
    """Return the examples that a test may score, and a phrase that says which they are.

    `seen` is the model's record. A model that keeps none is taken to have learnt from these very splits.
    """
    if seen is None:
        seen = {example.image.digest: split for split in ("val", "train") for example in splits[split]}
    if "test" in user_splits:
        originals = {_name(example) for example in splits["train"] if example.image.digest in seen}
        new = [e for e in splits["test"] if e.image.digest not in seen and not is_copy_of(_name(e), originals)]
        if not new:
            raise InputError(f"The test folder of {root} holds only copies of images that the model learnt from.")
        copies = len(splits["test"]) - len(new)
        left_out = f", less {counted(copies, 'image')} that the model learnt from or was validated on"
        return new, "the test folder" + (left_out if copies else "")
    offered = splits["val"] if user_splits else [example for split in SPLITS for example in splits[split]]
    new = [example for example in offered if example.image.digest not in seen]
    which = "the validation images that are new to the model" if user_splits else "those that are new to the model"
    learnt = set() if user_splits else learnt_sources(sources, seen)
    if apart := [example for example in new if sources.get(example) not in learnt]:
        left_out = f", less {len(new) - len(apart)} from sources that it was trained on"
        return apart, which + (left_out if len(apart) < len(new) else "")
    if new:
        return new, f"{which}. They are from sources that it was trained on, so this flatters"
    if validated := [example for example in offered if seen[example.image.digest] == "val"]:
        return validated, "the validation images, as there are no others. They picked the checkpoint, so this flatters"
    raise InputError(f"{root} has nothing to test on but training images. Add a test folder.")


def _name(example: Example) -> str:
    return example.image.path.stem if example.image.path else ""


def describe(examples: Sequence[Example], sources: Mapping[Example, str]) -> str:
    """Return a phrase such as "12 images from 3 sources"."""
    distinct = {sources.get(example, example.image.digest) for example in examples}
    return f"{counted(len(examples), 'image')} from {counted(len(distinct), 'source')}"
