"""The weld pool as the target of a data set's labels."""

import re
from collections.abc import Iterator

import cv2
import numpy as np
from scipy.ndimage import binary_fill_holes

from indzoo.data.labels.records import Labelled
from indzoo.data.labels.targets import Target, target_masks
from indzoo.errors import InputError, raise_all

POOL_NAMES = re.compile(r"((weld(ing)?|molten|melt)[-_ ]?)?(pool|puddle)|熔池", re.I)
_SOLID_SHARE = 0.35  # of a region's pixels are not on its edge, and of a line's fewer
_HOW_TO_NAME = "A mask's classes are named by a classes.txt that lists them by value, from `background`."


def pool_regions(labelled: list[Labelled]) -> Iterator[np.ndarray]:
    """Return the pool of each upright frame as HxW bool, in order. Give the whole data set."""
    unlabelled = [record.path for record in labelled if record.annotation is None]
    problems = [f"{path} has no label. Outline its pool, or move it out of the folder." for path in unlabelled]
    raise_all("Some labels can't be used:", problems)
    return target_masks(labelled, Target("pool", POOL_NAMES, 0.8, _HOW_TO_NAME, _fill_edge))


def _fill_edge(marked: np.ndarray) -> np.ndarray:
    """Return the region that a mask shows, or whose edge it shows."""
    region = binary_fill_holes(marked)
    if cv2.erode(region.view(np.uint8), np.ones((3, 3), np.uint8)).sum() > _SOLID_SHARE * region.sum():
        return region
    # A line that runs out of the picture is closed by the border, and the pool is the smaller side.
    count, parts = cv2.connectedComponents((~marked).view(np.uint8), connectivity=4)
    if count < 3:
        raise InputError("it has an edge that is not closed. Close the line, or fill the region.")
    largest = 1 + np.bincount(parts.ravel())[1:].argmax()
    return parts != largest
