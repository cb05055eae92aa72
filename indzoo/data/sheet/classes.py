"""Which class of a sheet's data is that of good parts, and what each image is known to show.

An image is good only if someone said so. Where the labels can't tell, a note says what was assumed. Where they
contradict each other, or leave open which class is good, reading stops with a question.
"""

import unicodedata
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from indzoo.data.examples import by_split
from indzoo.data.labels import Labelled, Shape, label_notes, read_labelled
from indzoo.data.labels.reader import assumed_note
from indzoo.data.sheet.examples import SheetExample
from indzoo.data.sheet.whole_frames import sign_of_a_line
from indzoo.data.store import ImageStore, StoredImage
from indzoo.errors import InputError, counted, raise_all, suggest
from indzoo.good_class import (
    GOOD_NAMES,
    are_yes_and_no,
    may_mean_good,
    means_any_defect,
    means_batch,
    means_good,
    means_reject,
    means_unchecked,
    mentions_defect,
)
from indzoo.io.files import fingerprint

_UNNAMED = "defect"  # the class of a mask that has none
_NAME_IT = "name it with --normal-class (normal_class)"


def good_among(names: Iterable[str], *named: str | None) -> str | None:
    """Return the class of good parts: the first of `named` that is among `names`, or else one that means good."""
    names = sorted(names)
    return next((name for name in named if name in names), next(filter(means_good, names), None))


def describe_classes(examples: Sequence[SheetExample], good: str | None) -> str:
    """Return a sentence that says which classes are learnt as defects, so that a wrong one is seen at once."""
    counts = Counter(name for e in examples for name in {e.label, *(str(shape.name) for shape in e.shapes)})
    defects = ", ".join(f"{name} ({count})" for name, count in sorted(counts.items()) if name != good)
    if good is None:
        return f"Defects: {defects}. No class is taken for good parts, so no part will pass. If one is, {_NAME_IT}."
    return f"Good parts: {good} ({counts[good]}). Defects: {defects or 'none'}."


class SheetLabels:
    """The class of every image of some roots. They are read together, as one may correct or explain another.

    Args:
        roots: data folders, CSVs and corrections files.
        normal_class: the class of good parts, if the user named one.
        model_good: the model's class of good parts, if it has one.
        model_classes: the classes that the model knows. Nothing is asked about those.
    """

    def __init__(
        self,
        roots: Sequence[Path],
        normal_class: str | None = None,
        model_good: str | None = None,
        model_classes: Collection[str] = (),
    ) -> None:
        self._named = normal_class or (None if model_good in model_classes else model_good)
        self._model_good, self._model_classes = model_good, set(model_classes)
        read = {root: self._read_root(root) for root in roots}
        self._corrections = [record for records in read.values() for record in records if record.corrected]
        originals = {root: list(_uncorrected(records)) for root, records in read.items()}
        self._originals = [record for records in originals.values() for record in records]

        self._good_names = self._find_good_names()
        self.good = self._named or model_good or next(iter(self._good_names), GOOD_NAMES[0])
        """The one name that all good parts are given."""
        self.notes = label_notes(self._originals)
        """Sentences for `fit` and `test` to print: what was assumed, and what was left out."""
        if len(self._good_names) > 1:
            self.notes.append(f"Taken together as good parts: {', '.join(self._good_names)}.")

        twins = list(_twins(self._originals, self._corrections))
        self._outlined = {shape.name for record in self._originals for shape in self._defects(record) if shape.name}
        self._relabelled = self._find_relabelled()
        self._batches = self._find_batches() | self._find_partly_checked(twins)
        self._classes: dict[Labelled, str | None] = {}
        self._classify(originals)
        self._check_good_is_clear()
        overruled = self._find_overruled(twins)
        for record in self._corrections:
            self._classes[record] = None if record in overruled else self._corrected_class(record)
        self._records = {root: list(_restore(records, overruled)) for root, records in read.items()}
        self._count_unlabelled(twins)

    def examples(self, root: Path, store: ImageStore) -> dict[str, list[SheetExample]]:
        """Return one root's examples by split."""
        records = [record for record in self._records[root] if self._classes[record]]
        examples = [self._example(record, image) for record, image in zip(records, store.read(records), strict=True)]
        self._check_are_crops(root, examples)
        return by_split(examples, [record.split for record in records])

    def _check_are_crops(self, root: Path, examples: list[SheetExample]) -> None:
        """Stop if no class is good, and yet the images look like a line's frames. This holds in any language."""
        folder = root if root.is_dir() else root.parent
        if self._good_names or self._named or means_any_defect(folder.resolve().name):
            return
        if any(example.shapes or example.image.corrected or example.label == self.good for example in examples):
            return
        labels = [example.label for example in examples]
        candidates = sorted(name for name in set(labels) - self._model_classes if not mentions_defect(name))
        if candidates and (sign := sign_of_a_line([example.image for example in examples], labels)):
            raise InputError(
                f"Which class is that of good parts: {' or '.join(candidates)}? The images look like a line's frames: "
                f"{sign}. No class is named good, so {_NAME_IT}. If all are defects, rename {folder} to defects."
            )

    def _example(self, record: Labelled, image: StoredImage) -> SheetExample:
        """Make an example. An outline outranks its image's folder, and one outside the roi is no defect."""
        label = str(self._classes[record])
        shapes = [replace(shape, name=shape.name or self._mask_class(record)) for shape in self._defects(record)]
        example = SheetExample(image, label, shapes, record.size, source=record.group)
        if shapes:
            names = [mark.name for mark in example.marks()]
            example.shapes = shapes if names else []
            example.label = label if label in names else next(iter(names), self.good)
        return example

    # What one image's labels say

    def _is_good(self, name: str | None) -> bool:
        return name is not None and (name in (self._named, self._model_good) or means_good(name))

    def _defects(self, record: Labelled) -> list[Shape]:
        return [shape for shape in record.shapes if not self._is_good(shape.name)]

    def _folder(self, record: Labelled) -> str | None:
        """Return the class that an image's folder gives it, or its line in a CSV. `week12/crack` gives `crack`."""
        if not record.folders:
            return None if record.label in record.tags else record.label
        return next((name for name in record.folders if name in self._model_classes or not means_batch(name)), None)

    def _class_folder(self, record: Labelled) -> str | None:
        folder = self._folder(record)
        return None if folder in self._batches else folder

    def _mask_class(self, record: Labelled) -> str:
        name = record.tags[0] if len(record.tags) == 1 else self._class_folder(record)
        return _UNNAMED if name is None or self._is_good(name) else name

    def _corrected_class(self, record: Labelled) -> str:
        if defects := self._defects(record):
            names = [str(shape.name) for shape in defects]
            return record.label if record.label in names else names[0]
        return self.good if record.label is None or self._is_good(record.label) else record.label

    # What the data says as a whole

    def _read_root(self, root: Path) -> list[Labelled]:
        """Read a root, whose name counts as its images' folder if it is that of good parts."""
        records = read_labelled(root)
        name = root.resolve().name
        folders = {self._folder(record) for record in _uncorrected(records)} - {None}
        if not self._is_good(name) or any(map(self._is_good, folders)):
            return records
        if folders:
            raise InputError(
                f"{root} is named for good parts, but has the folders {', '.join(sorted(map(str, folders)))}. "
                "If all are good parts, put it into another folder and give that. If they are classes, rename it."
            )
        return [record if record.corrected else replace(record, label=name, folders=(name,)) for record in records]

    def _find_good_names(self) -> list[str]:
        """Return the names that the data uses for good parts. A class that the user named must be there."""
        names = {name for record in self._originals for name in (self._folder(record), *_names_in_file(record)) if name}
        good_names = sorted(filter(self._is_good, names))
        if good_names and self._named and self._named not in names and self._named not in self._model_classes:
            raise InputError(f"normal_class {self._named!r} is not a class. {suggest(self._named, sorted(names))}")
        return good_names

    def _find_relabelled(self) -> set[str]:
        """Return the folders whose images are given other classes by their label files, and never the folder's."""
        names: dict[str, set[str]] = defaultdict(set)
        for record in self._originals:
            folder = self._folder(record)
            if record.folders and folder and not self._is_good(folder):
                names[folder] |= _names_in_file(record)
        classes = {name for record in self._originals for name in _names_in_file(record)}
        return {folder for folder in names if names[folder] and folder not in classes}

    def _names_a_defect(self, folder: str) -> bool:
        like_a_class = any(not name.isdigit() and name.casefold() in folder.casefold() for name in self._outlined)
        return like_a_class or folder in self._model_classes or mentions_defect(folder)

    def _find_batches(self) -> set[str]:
        """Return the relabelled folders that say nothing of their images. Beside `good`, one with no number does."""
        has_good_folder = any(self._is_good(self._folder(record)) for record in self._originals)
        return {
            folder
            for folder in self._relabelled
            if not self._names_a_defect(folder) and (not has_good_folder or any(map(str.isdigit, folder)))
        }

    def _find_partly_checked(self, twins: list[tuple[Labelled, Labelled]]) -> set[str]:
        """Return the folders that an inspector checked some images of, and that the page did not offer as a class."""
        offered = {name for record in self._corrections if record.correction for name in record.correction.offered}
        batches, problems = set(), {}
        for original, corrected in twins:
            folder = self._folder(original)
            if not original.folders or folder is None or self._is_good(folder) or folder in offered:
                continue
            if original.split not in (None, "train") or corrected.annotation is None:
                continue
            was_inspected = folder in _inspected_in(corrected) or corrected.annotation.resolve().parent.name == folder
            if not was_inspected and self._names_a_defect(folder):
                continue
            if was_inspected or self._corrected_class(corrected) != self.good:
                batches.add(folder)
            if not was_inspected and self._corrected_class(corrected) == self.good and folder not in self._relabelled:
                problems[folder] = f"{original.path} is good in {corrected.annotation}, but has moved to {folder!r}."
        raise_all(
            "Is the folder a new class of defect, or a batch? If it is a batch, put its corrections file into it. "
            "If it is a class, take the image out of it, or correct it again:",
            list(problems.values()),
        )
        return batches

    def _classify(self, originals: dict[Path, list[Labelled]]) -> None:
        """Find the class of each uncorrected image; None for one that nobody has labelled."""
        replaced = {record.correction.replaced for record in self._corrections if record.correction}
        sorted_as = {self._class_folder(record) for record in self._originals}
        beside_outlines = {tag for record in self._originals if self._defects(record) for tag in record.tags}
        remarks = {tag for tag in beside_outlines - self._outlined - sorted_as if not mentions_defect(tag)}
        assumed, problems = [], []
        for root, records in originals.items():
            # Where good parts get a tag or a box of their own, an image with none has not been looked at.
            marks_good = any(self._is_good(name) for record in records for name in _names_in_file(record))
            empty = []
            for record in records:
                label = None
                try:
                    label = self._stated_class(record, remarks, sorted_as)
                    if label is None and record.annotated and not marks_good and record not in replaced:
                        _check_not_among_rejects(record, root)
                        if not any(map(means_unchecked, _folders_from(root, record))):
                            label = self.good
                            empty.append(record)
                except InputError as error:
                    if record not in replaced:
                        problems.append(f"{record.path} {error}")
                self._classes[record] = label
            if empty and not any(record.shapes or record.tags for record in records):
                problems.append(
                    f"{root} has label files, but no shape in any. If the export dropped the shapes, use another "
                    "format. If all are good parts, put them in a folder named good."
                )
            assumed += empty
        raise_all("It is not clear what some images show:", problems)
        if assumed:
            self.notes.append(assumed_note(assumed, "good"))

    def _stated_class(self, record: Labelled, remarks: set[str], sorted_as: set[str | None]) -> str | None:
        """Return the class that an image's outlines, tags or folder give it, in that order."""
        folder = self._class_folder(record)
        if defects := self._defects(record):
            names = [shape.name or self._mask_class(record) for shape in defects]
            return record.label if record.label in names else names[0]
        said = sorted({self.good if self._is_good(name) else name for name in _names_in_file(record)})
        if len(said) > 1:
            raise InputError(f"is marked as {' and '.join(said)}. Leave only its class, or outline its defects.")
        if said:
            label = said[0]
            is_known = label in self._outlined or label in sorted_as
            if label != self.good and label in remarks:
                raise InputError(f"has only the tag {label!r}, which may be no class. Outline it, or tag it as good.")
            if folder and self._is_good(folder) != (label == self.good) and (label == self.good or not is_known):
                raise InputError(f"is marked as {label!r}, but sorted as {folder!r}. Change one of the two.")
            return label
        if folder is None:
            return None
        below = record.folders[record.folders.index(folder) + 1 :] if record.folders else ()
        for inner in below:
            if means_reject(inner) if self._is_good(folder) else self._is_good(inner):
                raise InputError(f"lies in both {folder!r} and {inner!r}. Put the class folders first.")
        if self._is_good(folder):
            return self.good
        if record.annotated and folder in self._relabelled:
            raise InputError(f"has no shapes, but lies in {folder!r}. Outline it, or move it to a folder named good.")
        return folder

    def _check_good_is_clear(self) -> None:
        """Stop if a class that would be learnt as a defect may be that of good parts."""
        labels = {label for record in self._originals if (label := self._classes[record])}
        typed = {name for record in self._corrections for name in (record.label, *_names_in_file(record)) if name}
        defects = {name for name in labels | self._outlined | typed if not self._is_good(name)}
        new = defects - self._model_classes
        for name in sorted(new):
            if may_mean_good(name, defects):
                raise InputError(
                    f"Is {name!r} a class of good parts? If it is, rename it to good or {_NAME_IT}; several such "
                    "folders can lie in one named good. If it is a defect, give it the defect's name."
                )
        if self._good_names or self._named:
            return
        marked = [record for record in self._originals if self._defects(record)]
        if marked:
            explained = self._outlined | {name for r in marked for name in (self._classes[r], self._folder(r))}
            unclear = labels - explained
            if any(map(means_reject, self._outlined)):
                unclear |= self._outlined
            remedy = "outline an image of each, under its defect's name"
        else:
            unclear = labels if any(map(means_any_defect, labels)) or are_yes_and_no(labels) else set()
            remedy = "name each folder after its defect"
        if candidates := sorted(name for name in unclear & new if not mentions_defect(name)):
            raise InputError(
                f"Which class is that of good parts: {' or '.join(candidates)}? No class is named good, so "
                f"{_NAME_IT}. If all are defects, {remedy}."
            )

    def _find_overruled(self, twins: list[tuple[Labelled, Labelled]]) -> set[Labelled]:
        """Return the corrections to good whose picture has since been sorted or outlined as a defect elsewhere."""
        moved = {}
        for original, corrected in twins:
            folders = original.folders or (unicodedata.normalize("NFC", original.path.absolute().parent.name),)
            is_defect = self._classes[original] not in (None, self.good)
            if is_defect and self._corrected_class(corrected) == self.good and set(folders) - _inspected_in(corrected):
                moved[corrected] = original.path
        if moved:
            paths = sorted(set(moved.values()))
            self.notes.append(
                f"Taken as defects: {counted(len(paths), 'image')} corrected to good, and since labelled as a defect "
                f"in another folder, such as {paths[0]}. Move out any that are good."
            )
        return set(moved)

    def _count_unlabelled(self, twins: list[tuple[Labelled, Labelled]]) -> None:
        """Note the images that have no label. Where only folders give labels, one outside them is an error."""
        corrected = {original for original, _ in twins}
        count = 0
        for root, records in self._records.items():
            unlabelled = [record for record in records if self._classes[record] is None and record not in corrected]
            if unlabelled and not any(record.annotated for record in records):
                if len(unlabelled) == len(records):
                    raise InputError(
                        f"{root} needs a subfolder of images for each class; if all are good parts, one named good. "
                        "Or give outlines, or a CSV of file and label."
                    )
                raise_all("Some images are in no class folder:", [str(r.path) for r in unlabelled if not r.folders])
            count += len(unlabelled)
        if count:
            self.notes.append(
                f"Left out: {counted(count, 'image')} with no label. Put good parts in a folder named good."
            )


def _names_in_file(record: Labelled) -> set[str]:
    """Return the names of an image's tags and shapes."""
    return {*record.tags, *(shape.name for shape in record.shapes if shape.name)}


def _inspected_in(corrected: Labelled) -> set[str]:
    return corrected.correction.inspected_in if corrected.correction else set()


def _uncorrected(records: list[Labelled]) -> Iterator[Labelled]:
    """Yield what a data folder itself says of each of its images."""
    return _restore(records, {record for record in records if record.corrected})


def _restore(records: list[Labelled], corrections: Collection[Labelled]) -> Iterator[Labelled]:
    """Yield the records without `corrections`, and with whatever those had replaced."""
    for record in records:
        if record not in corrections:
            yield record
        elif record.correction and record.correction.replaced:
            yield record.correction.replaced


def _twins(originals: list[Labelled], corrections: list[Labelled]) -> Iterator[tuple[Labelled, Labelled]]:
    """Yield each image of the data folders with each correction of the same picture, wherever that lies."""
    sizes = {corrected.path.stat().st_size for corrected in corrections}
    by_contents = defaultdict(list)
    for corrected in corrections:
        by_contents[fingerprint(corrected.path)].append(corrected)
    for original in originals:
        if sizes and original.path.is_file() and original.path.stat().st_size in sizes:
            for corrected in by_contents[fingerprint(original.path)]:
                yield original, corrected


def _folders_from(root: Path, record: Labelled) -> tuple[str, ...]:
    """Return the names of all folders that an image lies in, from the root's own down."""
    top = root.absolute() if root.is_dir() else root.absolute().parent
    return top.resolve().name, *record.path.absolute().parts[len(top.parts) : -1]


def _check_not_among_rejects(record: Labelled, root: Path) -> None:
    """Refuse to take an image as good below a folder such as `NG`, or under a name such as `NG_012`."""
    if means_reject(record.path.stem):
        raise InputError("has no shapes, but is named as a reject. Outline it, or move it to a folder named good.")
    for name in _folders_from(root, record):
        if means_reject(name):
            raise InputError(f"has no shapes, but lies in {name!r}. Outline it, or move it to a folder named good.")
