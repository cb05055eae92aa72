"""Pool labels as users save them: LabelMe polygons, or masks of regions or of thin edges."""

import json
import re
from collections import defaultdict
from pathlib import Path
from typing import Any

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from indzoo.errors import InputError, raise_all
from indzoo.geometry import fill
from indzoo.images import read_labels
from indzoo.io.files import find_files, subfolder

_MASK_ENDING = re.compile(r"[-_. ](mask|label|seg|gt|edge)s?$", re.I)
_POOL = re.compile(r"((weld(ing)?|molten|melt)[-_ ]?)?(pool|puddle)|熔池", re.I)


def find_labelled(folder: Path) -> list[tuple[Path, Path]]:
    """Each image with its label: a .json or an `x_mask.png` beside it, or a file of its name in `masks/`."""
    images, masks = subfolder(folder, "images"), subfolder(folder, "masks", "labels", "edges", "annotations")
    if images and masks:
        image_files, label_files = find_files(images), find_files(masks) + find_files(masks, {".json"})
    else:
        images = masks = folder
        image_files = [path for path in find_files(folder) if not _MASK_ENDING.search(path.stem)]
        label_files = [path for path in find_files(folder) if _MASK_ENDING.search(path.stem)] + find_files(
            folder, {".json"}
        )
    if not image_files:
        raise InputError(f"No images found in {images}.")

    def key(path: Path, root: Path) -> str:
        return (path.relative_to(root).parent / _MASK_ENDING.sub("", path.stem)).as_posix().casefold()

    named: dict[str, tuple[list[Path], list[Path]]] = defaultdict(lambda: ([], []))
    for path in image_files:
        named[key(path, images)][0].append(path)
    for path in label_files:
        named[key(path, masks)][1].append(path)
    problems = []
    for own, labels in named.values():
        if len(own) > 1 or len(labels) > 1:
            problems.append(f"{' and '.join(map(str, own + labels))} have the same name.")
        elif not labels:
            problems.append(f"{own[0]} has no label. For a frame with no pool, save an empty one.")
        elif not own and (labels[0].suffix.lower() != ".json" or b'"shapes"' in labels[0].read_bytes()):
            problems.append(f"{labels[0]} has no image.")
    raise_all("Images and labels don't pair up:", problems)
    return [(own[0], labels[0]) for own, labels in named.values() if own]


def pool_names(labels: list[Path]) -> set[str]:
    """Which names in a data set's LabelMe files mean the pool: those that say so, or else the only one there is."""
    names = {
        str(shape["label"]) for path in labels if path.suffix.lower() == ".json" for shape in _labelme(path)["shapes"]
    }
    pools = {name for name in names if _POOL.fullmatch(name.strip())}
    if len(names) > 1 and not pools:
        raise InputError(f"The labels are {sorted(names)}. Name the pool's polygons `pool`.")
    return pools or names


def read_region(label: Path, size: tuple[int, int], image: Path, names: set[str]) -> np.ndarray:
    """HxW bool. `size` is that of the upright image."""
    if label.suffix.lower() == ".json":
        labelled_size, region = _from_labelme(label, size, names)
    else:
        region = _from_mask(label)
        labelled_size = region.shape
    if labelled_size != size:
        raise InputError(f"{label} is for {labelled_size[1]}x{labelled_size[0]}, but {image} is {size[1]}x{size[0]}.")
    return region


def _labelme(path: Path) -> dict[str, Any]:
    try:
        document = json.loads(path.read_bytes())
        for shape in document["shapes"]:
            shape.update(label=shape["label"], points=np.array(shape["points"], np.float64).reshape(-1, 2))
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut off or is not a LabelMe file ({error!r}).") from None
    return document


def _from_labelme(path: Path, size: tuple[int, int], names: set[str]) -> tuple[tuple[int, ...], np.ndarray]:
    document, region = _labelme(path), np.zeros(size, bool)
    for shape in (shape for shape in document["shapes"] if str(shape["label"]) in names):
        if (shape.get("shape_type") or "polygon") not in ("polygon", "linestrip") or len(shape["points"]) < 3:
            raise InputError(f"{path} has a {shape.get('shape_type')} for the pool. Draw a polygon round it.")
        region |= fill(shape["points"] - 0.5, size)  # LabelMe counts from a pixel's corner, and we from its centre
    return (document.get("imageHeight") or size[0], document.get("imageWidth") or size[1]), region


def _from_mask(path: Path) -> np.ndarray:
    pixels = np.atleast_3d(read_labels(path))
    levels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1].max(2)
    if pixels.shape[2] in (2, 4) and pixels[..., -1].min() < pixels[..., -1].max():  # painted on a clear layer
        levels = np.where(pixels[..., -1] > 0, levels if levels.min() < levels.max() else pixels[..., -1], 0)
    lossy = path.suffix.lower() in (".jpg", ".jpeg")
    if lossy and 0 < levels.max() < 16:
        raise InputError(f"{path} is a JPEG of values up to {levels.max()}, which JPEG can't keep. Save it as PNG.")
    colours = pixels[..., :3] @ np.array([1, 2**16, 2**32])[: pixels.shape[2]]
    flat = (colours[1:, 1:] == colours[:-1, :-1]) & (colours[1:, :-1] == colours[:-1, 1:])
    if not lossy and (np.unique(colours[1:, 1:][flat], return_counts=True)[1] > 50).sum() > 2:
        raise InputError(f"{path} has several classes. Save a mask of the pool alone.")
    marked = levels > levels.max() / 2
    if np.concatenate([marked[0], marked[-1], marked[:, 0], marked[:, -1]]).mean() > 0.6:
        raise InputError(f"{path} is bright along its border. Save the pool bright on a black ground.")
    region = binary_fill_holes(marked)
    # A line that runs out of the picture is closed by the border, and the pool is the smaller side.
    if marked.any() and not _is_solid(region):
        count, parts = cv2.connectedComponents((~marked).astype(np.uint8), connectivity=4)
        if count < 3:
            raise InputError(f"{path} has an edge that is not closed. Close the line, or fill the region.")
        region = parts != 1 + np.bincount(parts.ravel())[1:].argmax()
    return region


def _is_solid(region: np.ndarray) -> bool:
    """Whether a region is more than a thin line."""
    return cv2.erode(region.astype(np.uint8), np.ones((3, 3), np.uint8)).sum() > 0.35 * region.sum()
