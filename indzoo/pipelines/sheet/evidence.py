"""A line's kinds of evidence against a part, and the one scale on which they are added up."""

from collections.abc import Mapping
from dataclasses import dataclass

import cv2
import numpy as np

from indzoo.pipelines.sheet.alignment import Alignment, Pose

# What the decoders have learnt: a FLAW is any mark at all, and a DEFECT is one like the labelled classes.
FLAW, DEFECT = "flaw", "defect"
# How far the picture is from every good part; see `networks.part_memory`.
PATCH, AREA, LAYOUT = "patch", "area", "layout"
ANYWHERE = "anywhere"  # AREA, if places didn't matter. It is no evidence, but tells a wrong shape from a flaw.

WORST_CELLS = {PATCH: 5, AREA: 2, ANYWHERE: 2}  # a map of distances counts by the mean of its worst few cells
EVEN_SUSPICION = 2.5  # scores 0.5


@dataclass(frozen=True)
class EvidenceScale:
    """How good parts score on each kind of evidence, and how much each kind counts."""

    means: Mapping[str, float]
    spreads: Mapping[str, float]
    weights: Mapping[str, float]
    """They sum to 1."""
    least_weight: float = 0.15
    """Any one kind counts this much by itself, so that labels never blind a line to what they don't show."""

    def deviations(self, values: Mapping[str, float]) -> dict[str, float]:
        """Returns by how many of the good parts' standard deviations each value exceeds their mean."""
        return {name: (values[name] - mean) / self.spreads[name] for name, mean in self.means.items()}

    def level(self, name: str, deviation: float) -> float:
        """Returns the value that has this deviation."""
        return self.means[name] + deviation * self.spreads[name]

    def score(self, deviations: Mapping[str, float]) -> float:
        """Returns a part's score, from 0 to 1. A usual good part has about 0.3.

        Squares let several faint signs add up, and let one plain sign decide however usual the others are.
        """
        squares = {name: max(0.0, deviations[name] + 1) ** 2 for name in self.weights}
        together = sum(weight * squares[name] for name, weight in self.weights.items())
        suspicion = max(together, self.least_weight * max(squares.values())) ** 0.5
        return suspicion / (suspicion + EVEN_SUSPICION)


def summarize(name: str, values: np.ndarray) -> float:
    """Returns the one number that a map of this kind of evidence counts as."""
    count = min(WORST_CELLS.get(name, 1), values.size)
    return float(values.max() if count == 1 else np.sort(values, None)[-count:].mean())


def memory_view(picture: np.ndarray, size: tuple[int, int], alignment: Alignment | None) -> tuple[np.ndarray, Pose]:
    """Returns an HxWxC picture as the memory sees it, resized and aligned, and the pose that its part had."""
    shrinks = picture.shape[0] * picture.shape[1] > size[0] * size[1]
    view = cv2.resize(
        picture.astype(np.float32), size[::-1], interpolation=cv2.INTER_AREA if shrinks else cv2.INTER_CUBIC
    )
    view = np.atleast_3d(view)
    pose = alignment.pose_of(view) if alignment else Pose()
    return pose.undo(view), pose
