"""What the names of a data folder's subfolders and files say: image or mask, which split, and which class."""

import re
import unicodedata
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path

from indzoo.data.splits import split_named
from indzoo.good_class import means_good

# A folder whose name is made of these words and split names, as `train_masks` is, belongs to the layout.
_IMAGE_WORDS = {"image", "images", "img", "imgs", "jpegimages", "pngimages", "frames", "photos", "pictures"}
_LABEL_WORDS = {
    *("mask", "masks", "label", "labels", "annotation", "annotations", "ann", "anns", "annot", "gt", "groundtruth"),
    *("seg", "segmentation", "segmentations", "segmentationclass", "segmentationclasspng"),
}
_OTHER_WORDS = {
    *("json", "jsons", "xml", "xmls", "txt", "labelme", "coco", "yolo", "voc", "cvat", "data", "dataset", "default"),
    *("dir", "obj", "set", "labelled", "labeled", "unlabelled", "unlabeled"),
}
# Pictures that VOC exports hold beside the class masks.
_DERIVED_FOLDER = re.compile(r"segmentationobject.*|(segmentation|annotations).*visuali[sz]ation", re.I)
_MASK_ENDING = re.compile(r"[-_. ](mask|label|seg|gt|edge)s?$", re.I)


def fold_name(name: str) -> str:
    """Return the form in which names are compared: a Mac encodes accents differently, and Windows ignores case."""
    return unicodedata.normalize("NFC", name).casefold()


def spelling_clashes(places: Mapping[str, object]) -> list[str]:
    """Return a problem for each class that is another spelt differently, given a place where each name is used."""
    first_spellings: dict[str, str] = {}
    problems = []
    for name, place in places.items():
        first = first_spellings.setdefault(re.sub(r"[-_\s]+", " ", fold_name(name)), name)
        if first != name:
            problems.append(f"{place}: the class {name!r} is spelt {first!r} in {places[first]}. Spell them alike.")
    return problems


def written_path(text: str) -> Path:
    """Parse a path that an annotation file gives, perhaps from Windows."""
    return Path(text.strip().replace("\\", "/"))


def _words(name: str) -> list[str]:
    name = re.sub(r"ground[-_ ]?truths?", "groundtruth", name.lower())
    name = re.sub(r"(?<=[a-z])[-_]?20\d\d$", "", name)  # COCO's `train2017`; but `test2` is somebody's second trial
    return re.split(r"[-_. ]+", name)


@lru_cache(maxsize=4096)
def _layout_words(folder: str) -> frozenset[str]:
    """Return the words of a layout's folder; none for one that the user named, after a class or a source."""
    words, known = _words(folder), _IMAGE_WORDS | _LABEL_WORDS | _OTHER_WORDS
    return frozenset(words if all(word in known or split_named(word) for word in words) else ())


def split_of_folder(folder: str) -> str | None:
    splits = {split_named(word) for word in _layout_words(folder)} - {None}
    return splits.pop() if len(splits) == 1 else None


def split_in_name(file: Path) -> str | None:
    """Return the split that a file name such as `instances_val2017.json` gives."""
    splits = {split_named(word) for word in _words(file.stem)} - {None}
    return splits.pop() if len(splits) == 1 else None


def is_label_folder(folder: str) -> bool:
    return bool(_layout_words(folder) & _LABEL_WORDS)


def mask_ending(path: Path) -> str | None:
    match = _MASK_ENDING.search(path.stem)
    return match[1].lower() if match else None


def without_mask_ending(stem: str) -> str:
    return _MASK_ENDING.sub("", stem)


class Layout:
    """The meaning of the folders below `root`. `split_folders` are splits whatever their names."""

    def __init__(self, root: Path, pictures: list[Path], split_folders: list[Path]) -> None:
        self.root, self.split_folders = root, split_folders
        folders = {self.folders(path) for path in pictures}
        self.wrappers = _count_wrappers(folders)
        # `edges` is also the name of a defect, so it holds masks only where `images` stands beside it.
        self.beside_images = {
            names[:depth] for names in folders for depth, name in enumerate(names) if _layout_words(name) & _IMAGE_WORDS
        }

    def folders(self, path: Path) -> tuple[str, ...]:
        depth = len(self.root.parts)
        return path.parts[depth:-1] if path.parts[:depth] == self.root.parts and ".." not in path.parts[depth:] else ()

    def is_derived(self, path: Path) -> bool:
        return any(_DERIVED_FOLDER.fullmatch(name) for name in self.folders(path))

    def mask_folder(self, path: Path) -> int | None:
        """Return the depth of the folder that makes this picture a mask, if there is one."""
        folders = self.folders(path)
        for depth, name in reversed(list(enumerate(folders))):
            if is_label_folder(name) or (name.lower() == "edges" and folders[:depth] in self.beside_images):
                return depth
            if _layout_words(name) & _IMAGE_WORDS and "groundtruth" not in _words(folders[0]):
                break
        return None

    def split(self, path: Path) -> str | None:
        return next(filter(None, map(split_of_folder, self.folders(path))), None)

    def named_folders(self, image: Path) -> tuple[str, ...]:
        """Return the folders that the user named: first those below the split's folder, and then those above it."""
        depths = [
            len(split.parts) - len(self.root.parts) for split in self.split_folders if image.is_relative_to(split)
        ]
        folders = self.folders(image)[max([self.wrappers, *depths]) :]
        start = next((depth for depth, name in enumerate(folders) if split_of_folder(name)), 0)
        names = [name for name in folders[start:] + folders[:start] if not _layout_words(name)]
        return tuple(unicodedata.normalize("NFC", name) for name in names)

    def mask_class(self, mask: Path, image: Path) -> str | None:
        """Return the folder that names a mask's class: MVTec's `ground_truth/crack`, or one its image is not in."""
        depth = self.mask_folder(mask)
        if depth is None:
            return None
        holder, *below = self.folders(mask)[depth:]
        names = [name for name in below if not _layout_words(name)]
        if "groundtruth" not in _words(holder):
            names = [name for name in names if fold_name(name) not in signs(self.folders(image))]
        return unicodedata.normalize("NFC", names[0]) if names else None


def signs(folders: tuple[str, ...]) -> set[str]:
    """Return the folder names that an image and its annotation share: the split, the class and the source."""
    named = {fold_name(name) for name in folders if not _layout_words(name)}
    return named | set(filter(None, map(split_of_folder, folders)))


def _count_wrappers(folders: set[tuple[str, ...]]) -> int:
    """Count the folders that only wrap the data, as the `line3` of an unpacked `line3/images` does."""
    depth = 0
    while len({names[: depth + 1] for names in folders}) == 1:
        if not all(any(map(_layout_words, names[depth + 1 :])) and not means_good(names[depth]) for names in folders):
            break
        depth += 1
    return depth
