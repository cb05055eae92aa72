"""Finding the image that an annotation, or a line in a list, belongs to."""

import os
from collections import defaultdict
from pathlib import Path

from indzoo.data.labels.layout import Layout, fold_name, signs, without_mask_ending, written_path
from indzoo.data.labels.records import Annotation


class Images:
    """The images of a data folder, by name. A search gives all that fit equally well, so one is a match."""

    def __init__(self, paths: list[Path], layout: Layout) -> None:
        self.layout = layout
        self.signs = {path: signs(layout.folders(path)) for path in paths}
        self.all_signs = set().union(*self.signs.values())
        self.by_name: dict[str, list[Path]] = defaultdict(list)  # both with and without the suffix
        for path in paths:
            self.by_name[fold_name(path.name)].append(path)
            self.by_name[fold_name(path.stem)].append(path)

    def has_namesake(self, file: Path) -> bool:
        return bool(self._namesakes(file))

    def of(self, annotation: Annotation) -> list[Path]:
        """Return the annotation's image, by the file's name first: the name inside is stale once both are renamed."""
        file = annotation.file
        found = [] if annotation.listed else self._nearest(self._namesakes(file), self.layout.folders(file), file)
        if len(found) == 1 or not annotation.image:
            return found
        named = self.named(annotation.image, file, annotation.split)
        return [path for path in named if path in found] or found or named

    def named(self, text: str, file: Path, split: str | None = None) -> list[Path]:
        """Return the images that `file` may mean by `text`, which can be a foreign path or lack its suffix."""
        name = written_path(text)
        found = self.by_name.get(fold_name(name.name)) or self.by_name.get(fold_name(name.stem), [])
        exact = Path(os.path.normpath(file.parent / name))
        if exact in found:
            return [exact]
        found = self._nearest(found, self.layout.folders(file) + name.parts[:-1], file)
        return [path for path in found if split in self.signs[path]] or found

    def _namesakes(self, file: Path) -> list[Path]:
        return self.by_name.get(fold_name(file.stem)) or self.by_name.get(fold_name(without_mask_ending(file.stem)), [])

    def _nearest(self, found: list[Path], folders: tuple[str, ...], file: Path) -> list[Path]:
        # What lies in `masks/weld1` is never for an image in `images/weld2`. A folder that holds no image anywhere,
        # such as `my_labels`, says nothing.
        wanted = signs(folders) & self.all_signs
        found = [path for path in found if wanted <= self.signs[path]]
        beside = [path for path in found if path.parent == file.parent and path.stem == file.stem]
        return beside or [path for path in found if wanted == self.signs[path]] or found
