"""One mask an image, for a model that outlines one thing: which shapes are that thing, and their pixels."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import get_close_matches

import numpy as np

from indzoo.data.labels.masks import has_bright_border
from indzoo.data.labels.parsing import collect_errors
from indzoo.data.labels.records import Labelled, Shape, Size
from indzoo.errors import InputError, raise_all, suggest
from indzoo.geometry import fill
from indzoo.good_class import means_reject
from indzoo.io.files import IMAGE_SUFFIXES


@dataclass(frozen=True)
class Target:
    """The thing that a model outlines."""

    noun: str
    usual_names: re.Pattern[str]
    typo_likeness: float
    """Another class name that is at least this like the target's is refused as a typing mistake."""
    how_to_name: str
    """A sentence that tells the user how to say which class is the target."""
    region_of: Callable[[np.ndarray], np.ndarray] = np.asarray
    """Turns the marked pixels of a mask into the target's region."""


def target_masks(records: list[Labelled], target: Target, wanted: Sequence[str] = ()) -> Iterator[np.ndarray]:
    """Return HxW bool for each upright image, in order; 1x1 for one that has no label file.

    Give the whole data set, so that a name means one thing in it. `wanted` names the target's classes, where the
    user chose them. Every label is checked before this returns, and the masks are unpacked one at a time.
    """
    if not any(name in wanted or target.usual_names.fullmatch(name) for name in _first_uses(records)):
        records = [_without_folder_name(record) for record in records]
    # A report page offers one class, so its corrections say nothing of what the user's own labels mean.
    uncorrected = [record for record in records if not record.corrected]
    names = _target_names(uncorrected, target, wanted) if uncorrected else []
    companions = _companions(uncorrected, names)
    is_sorted = len({record.label for record in records}) > 1
    packed = []
    problems: list[str] = []
    for record in records:
        with collect_errors(problems, record.annotation or record.path, record.path.name):
            chosen = [*names, target.noun] if record.corrected else names
            shapes = [shape for shape in record.shapes if shape.name is None or shape.name in chosen]
            if record.corrected or not wanted:
                _check_other_shapes(record, shapes, chosen, companions[record.split], target)
            if not shapes:
                _check_is_empty([*record.tags, *record.folders] if is_sorted else list(record.tags), names, target)
            if _has_mask_file(record) and len(shapes) > len({shape.name for shape in shapes}):
                raise InputError(f"it has several classes. Save a mask of the {target.noun} alone.")
            size = record.size or (1, 1)
            mask = np.zeros(size, bool)
            for shape in shapes:
                mask |= _pixels_inside(shape, size, target)
            packed.append((Shape.of_mask(None, mask), size))
    raise_all("Some labels can't be used:", problems)
    return (shape.mask(size) for shape, size in packed)


def _first_uses(records: list[Labelled]) -> dict[str, Labelled]:
    """Return each shape name with an image that has it."""
    return {shape.name: record for record in reversed(records) for shape in record.shapes if shape.name}


def _has_mask_file(record: Labelled) -> bool:
    return record.annotation is not None and record.annotation.suffix.lower() in IMAGE_SUFFIXES


def _without_folder_name(record: Labelled) -> Labelled:
    """Unname a mask that only its folder names: in `ground_truth/weld1`, that is a weld and no class."""
    if _has_mask_file(record) and all(shape.name == record.label for shape in record.shapes):
        return replace(record, shapes=[replace(shape, name=None) for shape in record.shapes])
    return record


def _target_names(records: list[Labelled], target: Target, wanted: Sequence[str]) -> list[str]:
    """Return the names that the user chose, or else the target's usual ones, or else the only name there is."""
    uses = _first_uses(records)
    for name in wanted:
        if name not in uses:
            raise InputError(f"No shape is labelled {name!r}. {suggest(name, sorted(uses))}")
    names = list(wanted) or sorted(filter(target.usual_names.fullmatch, uses))
    if len(uses) > 1 and not names:
        raise_all(
            f"The labels have several classes, and none is named `{target.noun}`. {target.how_to_name}",
            [f"{name!r}, as in {uses[name].annotation}" for name in sorted(uses)],
        )
    return names or list(uses)


def _companions(records: list[Labelled], names: list[str]) -> dict[str | None, Counter[str | None]]:
    """Return, by split, the classes that are marked beside most targets, and the most shapes of each in an image."""
    images = defaultdict(list)
    for record in records:
        counts = Counter(shape.name for shape in record.shapes)
        if counts.keys() & {None, *names}:
            images[record.split].append(counts)
    companions: dict[str | None, Counter[str | None]] = defaultdict(Counter)
    for split, all_counts in images.items():
        for name in set().union(*all_counts):
            if 2 * sum(name in counts for counts in all_counts) >= len(all_counts):
                companions[split][name] = max(counts[name] for counts in all_counts)
    return companions


def _check_other_shapes(
    record: Labelled, shapes: list[Shape], names: list[str], companions: Counter[str | None], target: Target
) -> None:
    """Refuse a shape that may be the target under another name. An image with only its companions has no target."""
    others = Counter(shape.name for shape in record.shapes if shape not in shapes)
    for name in map(str, others):
        is_stray = not shapes and others[name] > companions[name]
        bare = re.sub(r"^\W+|[\W\d_]+$", "", name).lower()
        is_typo = get_close_matches(bare, [known.lower() for known in names], cutoff=target.typo_likeness)
        if is_stray or is_typo or target.usual_names.fullmatch(bare):
            remedy = f"outline the {target.noun} too, or move the image out" if is_stray else "give it another name"
            raise InputError(
                f"the label {name!r} is not the {target.noun}'s, {names[0]!r}. If it is the {target.noun}, rename it. "
                f"If not, {remedy}. {target.how_to_name}"
            )


def _check_is_empty(tags_and_folders: list[str], names: list[str], target: Target) -> None:
    """Refuse an image with no outline whose tag or folder says that it needs one."""
    for name in tags_and_folders:
        if name in names or target.usual_names.fullmatch(name) or means_reject(name):
            raise InputError(
                f"it has no outline, but its tag or folder is {name!r}. "
                f"Outline the {target.noun} or, if there is none, take the image out of {name!r}."
            )


def _pixels_inside(shape: Shape, size: Size, target: Target) -> np.ndarray:
    if shape.kind == "mask":
        marked = shape.mask(size)
        if has_bright_border(marked):
            raise InputError(f"it is bright along its border. Save the {target.noun} bright on a black ground.")
        return target.region_of(marked)
    if shape.kind in ("box", "point") or len(shape.points) < 3:
        raise InputError(f"the {target.noun} is marked with a {shape.kind}. Draw a polygon round it.")
    region = fill(shape.points - 0.5, size)  # a line strip round the target is closed like a polygon
    if not region.any():
        raise InputError(f"the {target.noun}'s outline encloses no pixel. Draw it again.")
    return region
