"""Naming a tyre defect's kind, from a second look at its place alone."""

import numpy as np

from indzoo.camera import Frame
from indzoo.defects import KINDS, LAYERS, STRIDE, Defect
from indzoo.pipelines.base import Network, as_batch

NAME = "name"  # the network's stage

_SIDE = 160  # of the crop, as in training


def kind_of(network: Network, scan: Frame, defect: Defect) -> str:
    """The kind that most of the defect shows, round its surest spot. `scan` is upright."""
    left, top = (
        int(np.clip(middle - _SIDE // 2, 0, max(0, length - _SIDE)))
        for middle, length in zip(defect.spot, scan.size[::-1], strict=True)
    )
    crop = scan.grey((slice(top, top + _SIDE), slice(left, left + _SIDE)))
    maps = network(as_batch([crop]), NAME)["kinds"][0]
    own = maps.reshape(len(LAYERS), len(KINDS), *maps.shape[1:])[LAYERS.index(defect.layer)]
    x0, y0, x1, y1 = (np.subtract(defect.box, (left, top) * 2) // STRIDE).clip(0)
    return KINDS[int(own[:, y0 : y1 + 1, x0 : x1 + 1].sum((1, 2)).argmax())]
