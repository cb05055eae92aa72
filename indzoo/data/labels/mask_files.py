"""Telling masks from images: by folder and name, and by their pixels where a photo could have the same name."""

from collections import defaultdict
from pathlib import Path

from indzoo.data.labels.layout import Layout, fold_name, mask_ending, without_mask_ending
from indzoo.errors import InputError
from indzoo.images import read_labels

_FLAT_SHARE = 0.8  # of a mask's pixels are equal to their neighbour, and of a photo's far fewer
_TWO_TONE_SHARE = 0.95  # of a JPEG mask's pixels are nearly black or nearly at their brightest
_LOOKED_AT = 3  # pictures of a folder


def find_masks(pictures: list[Path], layout: Layout) -> set[Path]:
    """Return the masks: pictures in a folder of masks, an `x_mask.png`, and a drawn `x.png` beside `x.jpg`."""
    folders: dict[tuple[str, ...], list[Path]] = defaultdict(list)
    for path in pictures:
        if (depth := layout.mask_folder(path)) is not None:
            folders[layout.folders(path)[: depth + 1]].append(path)
    masks: set[Path] = set()
    for folder, members in folders.items():
        # People also keep their photos in `labels` or `annotations`, beside the files that label them.
        if "mask" in folder[-1].lower() or any(map(_looks_drawn, members[:_LOOKED_AT])):
            masks.update(members)
    stems = {(path.parent, fold_name(path.stem)) for path in pictures}
    jpegs = {(path.parent, fold_name(path.stem)) for path in pictures if is_lossy(path)}
    for path in set(pictures) - masks:
        ending = mask_ending(path)
        has_image = (path.parent, fold_name(without_mask_ending(path.stem))) in stems
        if ending is None:
            possible = not is_lossy(path) and (path.parent, fold_name(path.stem)) in jpegs
        else:
            possible = has_image or ending != "edge"  # `left_edge.png` is a photo
        if (ending == "mask" and has_image) or (possible and _looks_drawn(path)):
            masks.add(path)
    return masks


def is_lossy(path: Path) -> bool:
    return path.suffix.lower() in (".jpg", ".jpeg", ".jfif")


def _looks_drawn(path: Path) -> bool:
    try:
        pixels = read_labels(path)
    except InputError:
        return True  # so that it is named now, as a mask that can't be read
    if pixels.shape[1] > 1 and (pixels[:, 1:] == pixels[:, :-1]).mean() > _FLAT_SHARE:
        return True
    top = pixels.max()
    return is_lossy(path) and bool(((pixels < 0.1 * top) | (pixels > 0.9 * top)).mean() > _TWO_TONE_SHARE)
