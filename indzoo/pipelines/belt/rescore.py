"""Test-time augmentation: each finding's place is scored again, turned half round, which also names its kind."""

from dataclasses import replace
from itertools import batched

import numpy as np

from indzoo.camera import Frame, Slices
from indzoo.defects import KINDS, LAYERS, STRIDE, Defect, defect_score
from indzoo.pipelines.base import Network, as_batch
from indzoo.pipelines.tiling import window_at

SECOND_LOOK = "second_look"  # the network's stage

_SIDE = 192  # of the crop, as in training
_MARGIN = 2  # cells round the box
_AT_A_TIME = 8


def rescore_rotated(network: Network, scan: Frame, findings: list[Defect]) -> list[Defect]:
    """Returns the findings with their kinds, and with the mean of their first score and that of a turned crop.

    Turned half round, a real defect looks the same, while the network's slips fall elsewhere.
    """
    rescored = []
    for batch in batched(findings, _AT_A_TIME, strict=False):
        crops = [window_at(finding.spot[::-1], (_SIDE, _SIDE), scan.size) for finding in batch]
        turned = _turn_half(as_batch([scan.grey(crop) for crop in crops])).copy()
        kind_maps = _turn_half(network(turned, SECOND_LOOK)["kinds"])
        for finding, crop, maps in zip(batch, crops, kind_maps, strict=True):
            rescored.append(_rescore(finding, crop, maps))
    return rescored


def _turn_half(images: np.ndarray) -> np.ndarray:
    return images[..., ::-1, ::-1]


def _rescore(defect: Defect, crop: Slices, maps: np.ndarray) -> Defect:
    rows, columns = crop
    layer_maps = maps.reshape(len(LAYERS), len(KINDS), *maps.shape[1:])[LAYERS.index(defect.layer)]
    cells = np.subtract(defect.box, (columns.start, rows.start, columns.start, rows.start)) // STRIDE
    x0, y0, x1, y1 = np.add(cells, (-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)).clip(0)
    kinds = layer_maps[:, y0:y1, x0:x1]
    score = (defect.score + defect_score(kinds.sum(0).ravel())) / 2
    return replace(defect, score=score, kind=KINDS[int(kinds.sum((1, 2)).argmax())])
