"""Splitting by source, so that no tool, weld or original image lands on two sides."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from indzoo.errors import InputError
from indzoo.io.files import subfolder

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


def split_named(name: str) -> str | None:
    return next((split for split, names in _FOLDER_NAMES.items() if name.lower() in names), None)


def split_in(path: Path) -> str | None:
    return next(filter(None, map(split_named, path.parent.parts)), None)


def sources_of(paths: Sequence[Path], strata: Sequence[str], pattern: str | None, enough: int) -> list[str]:
    """Names each file's source: by `pattern` if given, or else by the coarsest sign that gives a stratum `enough`.

    The signs are its folder, its name less a trailing number, and its name less the marks of a copy.
    """
    if pattern is not None:
        try:
            matches = [re.search(str(pattern), path.as_posix()) for path in paths]
        except re.error as error:
            raise InputError(f"group={pattern!r} is not a regular expression: {error}.") from None
        if None in matches:
            raise InputError(f"group={pattern!r} matches nothing in {paths[matches.index(None)]}.")
        return [match[min(1, len(match.groups()))] for match in matches if match]
    originals = [_COPY_ENDING.sub("", path.stem) for path in paths]
    sources = [f"{stratum}/{name}" for stratum, name in zip(strata, originals, strict=True)]
    for signs in ([_FRAME_NUMBER.sub("", name) for name in originals], [str(path.parent) for path in paths]):
        distinct = Counter(stratum for stratum, _ in set(zip(strata, signs, strict=True)))
        sources = [a if distinct[s] >= enough else b for s, a, b in zip(strata, signs, sources, strict=True)]
    return sources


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


def assign_splits(
    sources: Sequence[str], strata: Sequence[str], wanted: Sequence[str], enough: int, seed: int
) -> list[str]:
    """A split for each image: about 15% of each stratum to each of `wanted`, in whole sources; the rest to train.

    Nothing is held out of a stratum with fewer than `enough` sources, and a second split only with twice as many.
    """
    members: dict[str, Counter[str]] = defaultdict(Counter)
    for source, stratum in zip(sources, strata, strict=True):
        members[stratum][source] += 1
    rng = np.random.default_rng(seed)
    split_of: dict[str, str] = {}
    for sizes in sorted(members.values(), key=len):  # a source may span strata, so the scarcest chooses first
        free = [str(name) for name in rng.permutation(sorted(sizes)) if name not in split_of]
        goal = _HELD_OUT_SHARE * sizes.total()
        for split in wanted[: len(sizes) // enough]:
            held = sum(size for name, size in sizes.items() if split_of.get(name) == split)
            for name in free[1:]:
                if name not in split_of and abs(held + sizes[name] - goal) < abs(held - goal):
                    split_of[name], held = split, held + sizes[name]
            left = [name for name in free if name not in split_of]
            if held == 0 and len(left) > 1:
                split_of[min(left, key=sizes.__getitem__)] = split
        split_of |= {name: "train" for name in free if name not in split_of}
    return [split_of[source] for source in sources]
