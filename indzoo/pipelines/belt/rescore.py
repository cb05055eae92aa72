"""A second look at a finding's place alone, which names its kind and has a say in its score."""

from dataclasses import replace

import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.defects import KINDS, LAYERS, STRIDE, Defect, defect_score
from indzoo.pipelines.base import Network

SECOND_LOOK = "second_look"  # the network's stage

_SIDE = 192  # of the crop, as in training
_MARGIN = 2  # cells round the box
_AT_A_TIME = 8


def rescore_rotated(network: Network, scan: Frame, findings: list[Defect]) -> list[Defect]:
    """Turned half round, a real defect looks the same, while the network's own slips fall elsewhere."""
    seen: list[Defect] = []
    for start in range(0, len(findings), _AT_A_TIME):
        batch = findings[start : start + _AT_A_TIME]
        parts = [_around(own.spot, scan) for own in batch]
        turned = network(np.stack([scan.grey(part)[None, ::-1, ::-1] for part in parts]), SECOND_LOOK)["kinds"]
        seen += map(_judged, batch, parts, turned[..., ::-1, ::-1], strict=True)
    return seen


def _around(spot: tuple[int, int], scan: Frame) -> Slices:
    top, left = (
        int(np.clip(middle - _SIDE // 2, 0, max(0, length - _SIDE)))
        for middle, length in zip(spot[::-1], scan.size, strict=True)
    )
    return slice(top, top + _SIDE), slice(left, left + _SIDE)


def _judged(defect: Defect, part: Slices, maps: np.ndarray) -> Defect:
    own = maps.reshape(len(LAYERS), len(KINDS), *maps.shape[1:])[LAYERS.index(defect.layer)]
    cells = np.subtract(defect.box, (part[1].start, part[0].start) * 2) // STRIDE
    x0, y0, x1, y1 = np.add(cells, (-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)).clip(0)
    kinds = own[:, y0:y1, x0:x1]
    score = (defect.score + defect_score(kinds.sum(0).ravel())) / 2
    return replace(defect, score=score, kind=KINDS[int(kinds.sum((1, 2)).argmax())])
