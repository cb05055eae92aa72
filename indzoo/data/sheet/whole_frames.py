"""Telling a line's frames, among which some are good parts, from crops of defects, by the images alone."""

from collections import Counter
from collections.abc import Sequence

import cv2
import numpy as np

from indzoo.data.store import StoredImage

_FEWEST_IMAGES, _MOST_COMPARED = 10, 40
_THUMBNAIL = (16, 16)
_SAME_SCENE = 0.5  # the thumbnails' usual correlation: under 0.1 for NEU and X-SDD, and from 0.6 for parts in a holder
_LARGEST_CROP = 224  # the side up to which a classifier sees a photo at its own size
_USUAL_GOOD_PARTS = 20


def sign_of_a_line(images: Sequence[StoredImage], labels: Sequence[str]) -> str | None:
    """Return a clause that says why these look like a line's frames, if they do."""
    if len(images) < _FEWEST_IMAGES:
        return None
    [(name, count)] = Counter(labels).most_common(1)
    are_large = np.median([min(image.size) for image in images]) > _LARGEST_CROP
    if are_large and count >= _USUAL_GOOD_PARTS and count > len(images) / 2:
        return f"they are large, and most of them are {name!r}"
    if _usual_correlation(images[:: max(1, len(images) // _MOST_COMPARED)]) > _SAME_SCENE:
        return "they all show much the same scene"
    return None


def _usual_correlation(images: Sequence[StoredImage]) -> float:
    """Return the median correlation of two images' thumbnails. A blank image correlates with none."""
    thumbnails = [cv2.resize(image.frame().grey(), _THUMBNAIL, interpolation=cv2.INTER_AREA) for image in images]
    rows = np.reshape(thumbnails, (len(images), -1))
    rows = rows - rows.mean(1, keepdims=True)
    rows = rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-3)
    return float(np.median((rows @ rows.T)[np.triu_indices(len(rows), 1)]))
