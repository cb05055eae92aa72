"""One region an image, for a model that outlines one thing: which shapes are the pool, and the pixels inside them."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import replace
from difflib import SequenceMatcher

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from indzoo.data.labels.masks import has_bright_border
from indzoo.data.labels.parsing import collect_errors
from indzoo.data.labels.records import Labelled, Shape, Size
from indzoo.errors import InputError, raise_all
from indzoo.geometry import fill
from indzoo.io.files import IMAGE_SUFFIXES

_POOL = re.compile(r"((weld(ing)?|molten|melt)[-_ ]?)?(pool|puddle)|熔池", re.I)
_MISTYPED = 0.8  # a name more like the pool's than this is a slip; `tool` is not
_SOLID_SHARE = 0.35  # of a region's pixels are not on its edge, and of a line's fewer


def is_pool(name: str) -> bool:
    return bool(_POOL.fullmatch(name))


def pool_regions(labelled: list[Labelled]) -> Iterator[np.ndarray]:
    """HxW bool for each upright image, in order. Give the whole data set, so that a name means one thing in it.

    Every label is checked before this returns. The regions are then unpacked one at a time.
    """
    if not any(name and is_pool(name) for record in labelled for name in _names(record)):
        labelled = list(map(_without_folder_name, labelled))  # in `ground_truth/weld1`, that is a weld and no class
    pools = _pool_names(labelled)
    companions = _companions(labelled, pools)
    regions, problems = [], []
    for record in labelled:
        if record.annotation is None or record.size is None:
            problems.append(f"{record.path} has no label. Outline its pool, or move it out of the folder.")
            continue
        with collect_errors(problems, record.annotation, record.path.name):
            region = np.zeros(record.size, bool)
            for shape in _pool_shapes(record, pools, companions[record.split]):
                region |= _inside(shape, record.size)
            regions.append((Shape.of_mask(None, region), record.size))
    raise_all("Some labels can't be used:", problems)
    return (region.mask(size) for region, size in regions)


def _names(record: Labelled) -> list[str | None]:
    return [shape.name for shape in record.shapes]


def _without_folder_name(record: Labelled) -> Labelled:
    if _is_named_by_folder(record):
        return replace(record, shapes=[replace(shape, name=None) for shape in record.shapes])
    return record


def _is_named_by_folder(record: Labelled) -> bool:
    is_picture = record.annotation is not None and record.annotation.suffix.lower() in IMAGE_SUFFIXES
    return is_picture and set(_names(record)) == {record.label}


def _pool_names(labelled: list[Labelled]) -> set[str | None]:
    """The names that say "pool", or else the only name there is."""
    places: dict[str, Labelled] = {}
    for record in labelled:
        for name in filter(None, _names(record)):
            places.setdefault(name, record)
    pools = set(filter(is_pool, places))
    if len(places) > 1 and not pools:
        raise_all(
            "The labels have several classes, and none is named `pool`. Name the pool's shapes so. For masks, save "
            "the pool alone, or list the classes by value in a classes.txt that begins with `background`.",
            [f"{name!r}, as in {record.annotation}" for name, record in places.items()],
        )
    return {None, *(pools or places)}


def _companions(labelled: list[Labelled], pools: set[str | None]) -> dict[str | None, Counter[str | None]]:
    """For each split, the other things that are marked beside most of its pools, and how many of each at most."""
    frames = defaultdict(list)
    for record in labelled:
        if pools.intersection(_names(record)):
            frames[record.split].append(Counter(_names(record)))
    companions: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    for split, own in frames.items():
        for name in set().union(*own) - pools:
            if 2 * sum(name in frame for frame in own) >= len(own):
                companions[split][name] = max(frame[name] for frame in own)
    return companions


def _pool_shapes(record: Labelled, pools: set[str | None], companions: Counter[str | None]) -> list[Shape]:
    names = _names(record)
    own = [shape for shape, name in zip(record.shapes, names, strict=True) if name in pools]
    others = Counter(name for name in names if name not in pools)
    pool = min(filter(None, pools), default="pool")
    # A frame that has only the wire marked has no pool. Under any other name, the shape may well be the pool.
    doubtful = [name for name in others if _resembles(str(name), pools)] or ([] if own else list(others - companions))
    if doubtful:
        raise InputError(
            f"the label {doubtful[0]!r} is not the pool's, {pool!r}. Rename it if it is the pool. If not, "
            + ("give it a name less like the pool's." if own else "outline the pool too, or move the frame out.")
        )
    if len(own) > 1 and (_is_named_by_folder(record) or own[0].name is None):
        raise InputError("it has several classes. Save a mask of the pool alone.")
    return own


def _resembles(name: str, pools: set[str | None]) -> bool:
    name = name.lower()
    if is_pool(re.sub(r"^\W+|[\W\d_]+$", "", name)):
        return True
    likeness = max(SequenceMatcher(None, name, pool.lower()).ratio() for pool in filter(None, pools))
    return likeness > _MISTYPED and name != "spool"


def _inside(shape: Shape, size: Size) -> np.ndarray:
    if shape.kind == "mask":
        return _filled(shape.mask(size))
    if shape.kind in ("box", "point") or len(shape.points) < 3:
        raise InputError(f"the pool is marked with a {shape.kind}. Draw a polygon round it.")
    region = fill(shape.points - 0.5, size)  # a line strip round the pool is closed like a polygon
    if not region.any():
        raise InputError("the pool's outline encloses no pixel. Draw it again.")
    return region


def _filled(marked: np.ndarray) -> np.ndarray:
    """The region that a mask shows, or whose edge it shows."""
    if has_bright_border(marked):
        raise InputError("it is bright along its border. Save the pool bright on a black ground.")
    region = binary_fill_holes(marked)
    if cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8)).sum() > _SOLID_SHARE * region.sum():
        return region
    # A line that runs out of the picture is closed by the border, and the pool is the smaller side.
    count, parts = cv2.connectedComponents((~marked).view(np.uint8), connectivity=4)
    if count < 3:
        raise InputError("it has an edge that is not closed. Close the line, or fill the region.")
    return parts != 1 + np.bincount(parts.ravel())[1:].argmax()
