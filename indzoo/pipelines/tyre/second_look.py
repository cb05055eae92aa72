"""A second look at a finding's place alone, which names its kind and has a say in its score."""

from dataclasses import replace

import numpy as np

from indzoo.camera import Frame
from indzoo.defects import KINDS, LAYERS, STRIDE, Defect, score_of
from indzoo.pipelines.base import Network, as_batch

SECOND_LOOK = "second_look"  # the network's stage

_SIDE = 192  # of the crop, as in training
_MARGIN = 2  # cells round the box


def looked_at_again(network: Network, scan: Frame, defect: Defect) -> Defect:
    """Turned half round, a real defect looks the same, while the network's own slips fall elsewhere."""
    left, top = (
        int(np.clip(middle - _SIDE // 2, 0, max(0, length - _SIDE)))
        for middle, length in zip(defect.spot, scan.size[::-1], strict=True)
    )
    crop = scan.grey((slice(top, top + _SIDE), slice(left, left + _SIDE)))
    maps = network(as_batch([crop[::-1, ::-1].copy()]), SECOND_LOOK)["kinds"][0, :, ::-1, ::-1]
    own = maps.reshape(len(LAYERS), len(KINDS), *maps.shape[1:])[LAYERS.index(defect.layer)]
    cells = np.subtract(defect.box, (left, top) * 2) // STRIDE + (-_MARGIN, -_MARGIN, _MARGIN, _MARGIN)
    x0, y0, x1, y1 = cells.clip(0)
    kinds = own[:, y0:y1, x0:x1]
    score = (defect.score + score_of(kinds.sum(0).ravel())) / 2
    return replace(defect, score=score, kind=KINDS[int(kinds.sum((1, 2)).argmax())])
