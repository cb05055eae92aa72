"""Splitting by source, so that no tool, weld or original image lands on two sides."""

import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indzoo.errors import InputError
from indzoo.files import subfolder

SPLITS = ("train", "val", "test")
_FOLDER_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_HELD_OUT_SHARE = 0.15

# What augmentation scripts, Roboflow and file managers add to the name of a copy.
_COPY = r"aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|blur(red)?|nois[ey]|bright(ness)?|crop(ped)?|copy|副本"
_COPY_ENDING = re.compile(rf"((_(jpe?g|png|bmp))?\.rf\.\w+|([-_ ]+({_COPY})([-_ ]?(\(?\d+\)?|h|v|lr|ud))?)+)$", re.I)
_FRAME_NUMBER = re.compile(r"[-_ ]*\d+$")


def split_folders(root: Path) -> dict[str, Path]:
    """The user's own train, val and test folders; empty if there are none."""
    found = {split: subfolder(root, *names) for split, names in _FOLDER_NAMES.items()}
    return {split: folder for split, folder in found.items() if folder}


def sources_of(paths: Sequence[Path], pattern: str | None, enough: int) -> list[str]:
    """Names each file's source: by `pattern` if given, or else by the coarsest sign that gives `enough` sources.

    The signs are its folder, its name less a trailing number, and its name less the marks of a copy.
    """
    if pattern is not None:
        matches = [re.search(pattern, path.as_posix()) for path in paths]
        if None in matches:
            raise InputError(f"group={pattern!r} matches nothing in {paths[matches.index(None)]}.")
        return [match[min(1, len(match.groups()))] for match in matches if match]
    originals = [_COPY_ENDING.sub("", path.stem) for path in paths]
    for names in ([str(path.parent) for path in paths], [_FRAME_NUMBER.sub("", name) for name in originals]):
        if len(set(names)) >= enough:
            return names
    return originals


def merge_identical(sources: Sequence[str], digests: Sequence[str]) -> list[str]:
    """Joins sources that share an image into one."""
    parent: dict[str, str] = {}

    def root(name: str) -> str:
        while name in parent:
            name = parent[name]
        return name

    first_source: dict[str, str] = {}
    for source, digest in zip(sources, digests, strict=True):
        a, b = root(source), root(first_source.setdefault(digest, source))
        if a != b:
            parent[a] = b
    return [root(source) for source in sources]


def assign_splits(sources: Sequence[str], wanted: Sequence[str], enough: int, seed: int) -> list[str]:
    """A split for each image: about 15% to each of `wanted`, in whole sources, and the rest to train.

    Nothing is held out of fewer than `enough` sources, and a second split only out of twice as many.
    """
    sizes = Counter(sources)
    names = sorted(sizes)
    remaining = [names[i] for i in np.random.default_rng(seed).permutation(len(names))]
    goal = _HELD_OUT_SHARE * len(sources)
    split_of: dict[str, str] = {}
    for split in wanted[: len(names) // enough]:
        taken, held = [], 0
        for name in remaining:
            if abs(held + sizes[name] - goal) < abs(held - goal):
                taken.append(name)
                held += sizes[name]
        split_of |= dict.fromkeys(taken or [min(remaining, key=sizes.__getitem__)], split)
        remaining = [name for name in remaining if name not in split_of]
    return [split_of.get(source, "train") for source in sources]
