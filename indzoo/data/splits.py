"""Splitting by source, so that no tool, weld or original image lands on two sides."""

import re
from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from pathlib import Path
from statistics import median

import numpy as np

from indzoo.errors import InputError

SPLITS = ("train", "val", "test")
_FOLDER_NAMES = {"train": ("train", "training"), "val": ("val", "valid", "validation"), "test": ("test", "testing")}
_HELD_OUT_SHARE = 0.15
_STRAY_IMAGES, _STRAY_SHARE = 2, 0.2  # at most so many, and this share of a usual source

# What augmentation scripts, Roboflow and file managers add to the name of a copy.
_COPY = r"aug(mented)?|[hv]?flip(ped)?|mirror(ed)?|rot(ated?)?|blur(red)?|nois[ey]|bright(ness)?|crop(ped)?|copy|副本"
_COPY_ENDING = re.compile(rf"((_(jpe?g|png|bmp))?\.rf\.\w+|([-_ ]+({_COPY})([-_ ]?(\(?\d+\)?|h|v|lr|ud))?)+)$", re.I)
_NUMBER = re.compile(r"\d+")
_BEFORE_A_FRAME_NUMBER = re.compile(r"(frame|image|img)?[-_ ]*#", re.I)


def split_named(name: str) -> str | None:
    """Return the split that a name such as `Valid` means."""
    return next((split for split, names in _FOLDER_NAMES.items() if name.lower() in names), None)


def sources_by_pattern(paths: Sequence[Path], pattern: str) -> list[str]:
    """Return each path's source: the pattern's first group in it, or else its whole match."""
    try:
        matches = [re.search(str(pattern), path.as_posix()) for path in paths]
    except re.error as error:
        raise InputError(f"group={pattern!r} is not a regular expression: {error}.") from None
    if None in matches:
        raise InputError(f"group={pattern!r} matches nothing in {paths[matches.index(None)]}.")
    return [match[min(1, len(match.groups()))] for match in matches if match]


def guessed_sources(names: Sequence[str], folders: Sequence[str], strata: Sequence[str], are_frames: bool) -> list[str]:
    """Return each file's source: its folder, if the files lie in several; or else its series (`weld3` of `weld3_42`).

    Numbered files that are all of one series show a thing each, unless they `are_frames`. A copy goes with its
    original.
    """
    if len(_without_strays(Counter(folders))) < 2:
        folders = [""] * len(names)
    originals = [_COPY_ENDING.sub("", name) for name in names]
    series = _series_of(originals, are_frames)
    loose: dict[str, Counter[str]] = defaultdict(Counter)
    for stratum, folder, series_name in zip(strata, folders, series, strict=True):
        if not folder:
            loose[stratum][series_name] += 1
    in_series = {stratum for stratum, sizes in loose.items() if are_frames or len(_without_strays(sizes)) > 1}
    sources = []
    for stratum, folder, series_name, original in zip(strata, folders, series, originals, strict=True):
        if folder:
            sources.append(f"folder {folder}")
        else:
            sources.append(f"series {series_name}" if stratum in in_series else f"file {stratum}/{original}")
    return sources


def _series_of(names: Sequence[str], are_frames: bool) -> list[str]:
    """Return each name's series.

    Among names that differ only in their numbers, the first of several changing numbers names the series. So
    `weld1_0012_raw` and `weld1 (12)` are of weld 1. A frame's number may also come first, as in `0012_weld1`.
    """
    numbers: dict[str, list[list[str]]] = defaultdict(list)
    for name in names:
        numbers[_NUMBER.sub("#", name)].append(_NUMBER.findall(name))
    naming: dict[str, slice] = {}
    for form, rows in numbers.items():
        counts = [len(set(column)) for column in zip(*rows, strict=True)]
        changing = [place for place, count in enumerate(counts) if count > 1]
        if len(changing) < 2:
            naming[form] = slice(0, changing[0] if changing else max(0, len(counts) - 1))
        elif are_frames and _BEFORE_A_FRAME_NUMBER.match(form) and counts[0] == max(counts):
            naming[form] = slice(changing[1], changing[1] + 1)
        else:
            naming[form] = slice(0, changing[0] + 1)
    forms = [_NUMBER.sub("#", name) for name in names]
    return [f"{form} {_NUMBER.findall(name)[naming[form]]}" for form, name in zip(forms, names, strict=True)]


def is_copy_of(name: str, originals: Collection[str]) -> bool:
    """Return whether a name is one of the `originals` with the mark of a copy, such as `_flip`."""
    original = _COPY_ENDING.sub("", name)
    return original != name and original in originals


def _without_strays(sizes: Counter[str]) -> Counter[str]:
    """Drop the sources that are a picture or two beside long series, such as a ruler's: they can't give a score."""
    usual = median(size for size in sizes.values() for _ in range(size))
    return Counter({name: size for name, size in sizes.items() if size > min(_STRAY_IMAGES, _STRAY_SHARE * usual)})


def merge_identical(sources: Sequence[str], digests: Sequence[str]) -> list[str]:
    """Return each image's source, with the sources that share an image joined into one."""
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
    sources: Sequence[str],
    strata: Sequence[str],
    wanted: Sequence[str],
    enough: int,
    seed: int,
    learnt: Collection[str] = (),
    validated: Collection[str] = (),
) -> list[str]:
    """Return each image's split: about 15% of each stratum goes to each of `wanted`, in whole sources.

    Each split that is held out of a stratum takes `enough` of its images, and two sources, to be there. Sources
    that a model has `learnt` from stay in train, and those that it was `validated` on in val.
    """
    members: dict[str, Counter[str]] = defaultdict(Counter)
    for source, stratum in zip(sources, strata, strict=True):
        members[stratum][source] += 1
    rng = np.random.default_rng(seed)
    regular_sources = {stratum: _without_strays(sizes) for stratum, sizes in members.items()}
    split_of = dict.fromkeys(validated, "val") | dict.fromkeys(learnt, "train")

    def can_be_spared(name: str) -> bool:
        """Return whether every stratum that this source spans would keep another source to train on."""
        for stratum, sizes in members.items():
            others = (other for other in regular_sources[stratum] if other != name)
            if name in sizes and not any(split_of.get(other, "train") == "train" for other in others):
                return False
        return name not in split_of

    for stratum in sorted(members, key=lambda name: len(members[name])):  # the scarcest chooses first
        sizes, regular = members[stratum], regular_sources[stratum]
        order = [str(name) for name in rng.permutation(sorted(regular))]
        goal = _HELD_OUT_SHARE * sizes.total()
        possible = wanted[: min(len(regular) // 2, sizes.total() // enough)]
        for split in possible[::-1] if learnt else possible:  # what is still new to a model is kept to test it
            held = sum(size for name, size in sizes.items() if split_of.get(name) == split)
            for name in order[1:]:
                if abs(held + sizes[name] - goal) < abs(held - goal) and can_be_spared(name):
                    split_of[name], held = split, held + sizes[name]
            if held == 0:
                smallest = next(filter(can_be_spared, sorted(order, key=sizes.__getitem__)), None)
                if smallest:
                    split_of[smallest] = split
        split_of |= {name: "train" for name in sizes if name not in split_of}
    return [split_of[source] for source in sources]
