"""Pool labels as users save them: LabelMe polygons, or masks of regions or of thin edges."""

import json
import re
from collections import defaultdict
from pathlib import Path

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from indzoo.errors import InputError, raise_all
from indzoo.files import find_files, subfolder
from indzoo.geometry import fill
from indzoo.images import read_labels

_MASK_ENDING = re.compile(r"[-_. ](mask|label|seg|gt|edge)s?$", re.I)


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


def read_region(label: Path, size: tuple[int, int], image: Path) -> np.ndarray:
    """HxW bool. `size` is that of the upright image."""
    if label.suffix.lower() == ".json":
        labelled_size, region = _from_labelme(label, size)
    else:
        region = _from_mask(label)
        labelled_size = region.shape
    if labelled_size != size:
        raise InputError(f"{label} is for {labelled_size[1]}x{labelled_size[0]}, but {image} is {size[1]}x{size[0]}.")
    return region


def _from_labelme(path: Path, size: tuple[int, int]) -> tuple[tuple[int, ...], np.ndarray]:
    region = np.zeros(size, bool)
    try:
        document = json.loads(path.read_bytes())
        shapes = document["shapes"]
        if len(names := {shape["label"] for shape in shapes}) > 1:
            shapes = [shape for shape in shapes if "pool" in shape["label"].lower() or "熔池" in shape["label"]]
            if not shapes:
                raise InputError(f"{path} has the labels {sorted(names)}. Name the pool's polygon `pool`.")
        for shape in shapes:
            if (shape.get("shape_type") or "polygon") not in ("polygon", "linestrip") or len(shape["points"]) < 3:
                raise InputError(f"{path} has a {shape.get('shape_type')} for the pool. Draw a polygon round it.")
            # LabelMe counts from a pixel's corner, and we count from its centre.
            region |= fill(np.array(shape["points"], np.float64) - 0.5, size)
        return (int(document.get("imageHeight", size[0])), int(document.get("imageWidth", size[1]))), region
    except InputError:
        raise
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise InputError(f"{path} is cut off or is not a LabelMe file ({error!r}).") from None


def _from_mask(path: Path) -> np.ndarray:
    pixels = np.atleast_3d(read_labels(path))
    levels = pixels[..., : 3 if pixels.shape[2] >= 3 else 1].max(2)
    if pixels.shape[2] in (2, 4) and pixels[..., -1].min() < pixels[..., -1].max():  # painted on a clear layer
        levels = np.where(pixels[..., -1] > 0, levels if levels.min() < levels.max() else pixels[..., -1], 0)
    lossy = path.suffix.lower() in (".jpg", ".jpeg")
    if lossy and 0 < levels.max() < 16:
        raise InputError(f"{path} is a JPEG of values up to {levels.max()}, which JPEG can't keep. Save it as PNG.")
    if not lossy and 2 < len(values := np.unique(levels)) < 8 and values[-1] < 8:
        raise InputError(f"{path} has the classes {values.tolist()}. Save a mask of the pool alone.")
    marked = levels > levels.max() / 2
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
