"""Which of a picture's shapes are the wear land, and the pixels inside them."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from difflib import get_close_matches

import numpy as np

from indzoo.data.labels.masks import has_bright_border
from indzoo.data.labels.parsing import collect_errors
from indzoo.data.labels.records import Labelled, Shape, Size
from indzoo.errors import InputError, raise_all, suggest
from indzoo.geometry import fill
from indzoo.io.files import IMAGE_SUFFIXES

_WEAR = re.compile(r"((tool|flank)[-_ ]?)?wear([-_ ]?land)?|worn|vb|(后刀面)?磨损", re.I)
_NEW_FOLDERS = ("new", "unworn")
_MISTYPED = 0.7  # a name more like the land's than this is a slip


def wear_lands(labelled: list[Labelled], wanted: Sequence[str] | None = None) -> Iterator[np.ndarray]:
    """HxW bool for each upright picture, in order; 1x1 for a new tool with no label file.

    Every label is checked before this returns. The masks are then unpacked one at a time.
    """
    # A report page offers one class, so its corrections say nothing of what the user's own labels mean.
    named = [{_name(shape, record) for shape in record.shapes} for record in labelled if not record.corrected]
    lands = _land_names(sorted(filter(None, set().union(*named))), wanted) if named else []
    # Something that is outlined beside most lands, such as the tool, may stand alone on a new one.
    worn = [names for names in named if names.intersection(lands)]
    beside = Counter(name for names in worn for name in names)
    harmless = set().union(*named) if wanted else {name for name, count in beside.items() if 2 * count >= len(worn)}
    masks, problems = [], []
    for record in labelled:
        size = record.size or (1, 1)
        if not record.annotated and str(record.label).lower() not in _NEW_FOLDERS:
            problems.append(
                f"{record.path} has no label. Outline its wear or, if it has none, put it in a folder `new`."
            )
            continue
        with collect_errors(problems, record.annotation or record.path, record.path.name):
            mask = np.zeros(size, bool)
            for shape in record.shapes if record.corrected else _land_shapes(record, lands, harmless):
                mask |= _inside(shape, size)
            masks.append((Shape.of_mask(None, mask), size))
    raise_all("Some labels can't be used:", problems)
    return (mask.mask(size) for mask, size in masks)


def _name(shape: Shape, record: Labelled) -> str | None:
    """A mask file that is named only by its folder, as in `masks/tool1`, has no class."""
    is_picture = record.annotation is not None and record.annotation.suffix.lower() in IMAGE_SUFFIXES
    return None if is_picture and shape.name == record.label else shape.name


def _land_names(names: list[str], wanted: Sequence[str] | None) -> list[str]:
    for name in wanted or ():
        if name not in names:
            raise InputError(f"No shape is labelled {name!r}. {suggest(name, names)}")
    lands = list(wanted or filter(_WEAR.fullmatch, names))
    if len(names) > 1 and not lands:
        raise InputError(
            f"The labels have the classes {', '.join(sorted(names))}, and none is named `wear`. "
            "Say which of them make up the wear land, with land (--land)."
        )
    return lands or names


def _land_shapes(record: Labelled, lands: list[str], harmless: set[str | None]) -> list[Shape]:
    own = [shape for shape in record.shapes if _name(shape, record) in (None, *lands)]
    for name in {str(shape.name) for shape in record.shapes if shape not in own} - harmless:
        if not own or get_close_matches(name, lands, cutoff=_MISTYPED):
            raise InputError(
                f"the label {name!r} is not the wear land's, {lands[0]!r}. Rename it if it is wear. "
                "If not, say which labels are, with land (--land)."
            )
    return own


def _inside(shape: Shape, size: Size) -> np.ndarray:
    if shape.kind == "mask":
        marked = shape.mask(size)
        if has_bright_border(marked):
            raise InputError("it is bright along its border. Save the wear bright on a black ground.")
        return marked
    if shape.kind in ("box", "point") or len(shape.points) < 3:
        raise InputError(
            f"the wear is marked with a {shape.kind}, which has no width to learn. Draw a polygon round it."
        )
    region = fill(shape.points - 0.5, size)  # a line strip round the land is closed like a polygon
    if not region.any():
        raise InputError("the wear's outline encloses no pixel. Draw it again.")
    return region
