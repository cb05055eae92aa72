"""Guessing the outline of a defect that has only a box, or only its frame's class."""

import cv2
import numpy as np

from indzoo.segmentation.samples import CLEAN, UNKNOWN, SegSample

_RIM = 9  # pixels round a guessed defect that are left unknown
_NEAR_BEST = 0.5  # logits


def pseudo_mask_from_boxes(sample: SegSample, logits: np.ndarray) -> np.ndarray:
    """Returns the target with its boxes filled in. A tight box has some of its defect in every row and column."""
    target = sample.target.copy()
    logits = cv2.resize(logits, target.shape[::-1])
    for number, (x0, y0, x1, y1) in sample.boxes:
        inside = logits[y0:y1, x0:x1]
        best_of_row, best_of_column = inside.max(1, keepdims=True), inside.max(0, keepdims=True)
        marked = (inside > 0) | (inside > best_of_row - _NEAR_BEST) | (inside > best_of_column - _NEAR_BEST)
        target[y0:y1, x0:x1][marked & (sample.target[y0:y1, x0:x1] == UNKNOWN)] = number
    return target


def pseudo_mask_from_label(sample: SegSample, suspicion: np.ndarray, level: float) -> np.ndarray:
    """Returns a target with the worst spot, as far as it is above `level`, for the defect, in a ring of clean sheet.

    The rest stays unknown, as it may hold more defects.
    """
    suspicion = cv2.resize(suspicion, sample.target.shape[::-1])
    _, pieces = cv2.connectedComponents((suspicion >= min(level, suspicion.max())).view(np.uint8))
    marked = pieces == pieces.flat[suspicion.argmax()]
    rim, ring = (cv2.dilate(marked.view(np.uint8), np.ones((side, side), np.uint8)) > 0 for side in (_RIM, 4 * _RIM))
    target = np.full_like(sample.target, UNKNOWN)
    target[ring & ~rim] = CLEAN
    target[marked] = sample.image_label
    return target
