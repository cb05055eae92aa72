"""The wear land as the target of a data set's labels."""

import re
from collections.abc import Iterator, Sequence

import numpy as np

from indzoo.data.labels.records import Labelled
from indzoo.data.labels.targets import Target, target_masks
from indzoo.errors import raise_all

_WEAR_NAMES = re.compile(r"((tool|flank)[-_ ]?)?wear([-_ ]?land)?|worn|vb|(后刀面)?磨损", re.I)
_WEAR = Target("wear", _WEAR_NAMES, 0.7, "You can say which classes make up the wear land with land (--land).")
_NEW_FOLDERS = ("new", "unworn")


def wear_lands(labelled: list[Labelled], wanted: Sequence[str] | None = None) -> Iterator[np.ndarray]:
    """Return the wear land of each upright picture as HxW bool, in order; 1x1 for a new tool with no label file."""
    problems = [
        f"{record.path} has no label. Outline its wear or, if it has none, put it in a folder `new`."
        for record in labelled
        if not record.annotated and str(record.label).lower() not in _NEW_FOLDERS
    ]
    raise_all("Some labels can't be used:", problems)
    return target_masks(labelled, _WEAR, wanted or ())
