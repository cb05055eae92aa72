"""Corrections and further folders, taken together with the earlier data; and what a fit would forget without that."""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

from indzoo.data.examples import Example
from indzoo.data.labels.corrections import undone_saves
from indzoo.data.labels.layout import spelling_clashes
from indzoo.errors import InputError, counted, raise_all

_MAY_GO = 0.2  # the share of a class's images that can be missing, as when a few wrong ones were deleted


def merge_roots[ExampleT: Example](
    given: Sequence[dict[str, list[ExampleT]]],
) -> tuple[dict[str, list[ExampleT]], list[ExampleT]]:
    """Return the examples to split as usual, and those that were added in order to be learnt from.

    `given` is what each root holds, the earlier data first. The latest correction of a picture replaces all other
    examples of it, and stays in the user's own val or test folder if that is where the picture lies.
    """
    every = [example for root in given for examples in root.values() for example in examples]
    corrected = sorted((e for e in every if e.image.corrected), key=lambda example: str(example.image.corrected))
    undone = undone_saves((str(example.image.corrected), example.image.digest) for example in corrected)
    latest = {example.image.digest: example for example in corrected if example.image.corrected not in undone}
    splits: dict[str, list[ExampleT]] = {}
    added, held_out = [], set()
    for place, root in enumerate(given):
        for split, read in root.items():
            examples = [example for example in read if example.image.corrected not in undone]
            if split in ("val", "test"):
                held_out |= {example.image.digest for example in examples}
                splits.setdefault(split, []).extend(latest.get(e.image.digest, e) for e in examples)
            elif place == 0:
                splits[split] = [example for example in examples if example.image.digest not in latest]
            else:
                added += [example for example in examples if example.image.digest not in latest]
    if "all" in splits and len(splits) > 1:
        splits["train"] = splits.pop("all")
    return splits, added + [example for digest, example in latest.items() if digest not in held_out]


def check_spellings(examples: Mapping[Example, str]) -> None:
    """Refuse two spellings of a class among examples from several roots, given each example's class."""
    places = {name: example.image.path for example, name in examples.items()}
    raise_all("Some classes have two spellings:", spelling_clashes(places))


class Forgetting(NamedTuple):
    """What a fit would lose, as a sentence, and whether that is enough to stop it."""

    words: str
    is_grave: bool


def forgetting(taught: Mapping[str, str], present: Mapping[str, str], classes: Collection[str]) -> Forgetting | None:
    """Return what is lost if a model that knows `classes` from the images `taught` is fitted on those `present`.

    Both give each image's class by its digest. A class whose images are all there under another name is not lost.
    """
    totals = Counter(taught.values())
    missing = Counter(name for digest, name in taught.items() if digest not in present)
    if any(totals):
        lost = sorted(name for name in missing if name and name not in present.values())
    else:  # the images' classes were not recorded, or the images were no files
        lost = sorted(set(classes) - set(present.values())) if missing or not taught else []
    lacks = []
    if lost:
        lacks.append(f"the {'classes' if len(lost) > 1 else 'class'} {', '.join(lost)}")
    if missing:
        by_class = ", ".join(f"{name}: {count} of {totals[name]}" for name, count in sorted(missing.items()) if name)
        images = f"{missing.total()} of the {counted(len(taught), 'labelled image')}"
        lacks.append(f"{images} ({by_class})" if by_class else images)
    if not lacks:
        return None
    is_grave = bool(lost) or any(count > _MAY_GO * totals[name] for name, count in missing.items())
    return Forgetting(f"The data lacks what this model learnt from: {'; and '.join(lacks)}.", is_grave)


def left_behind(shipped: Collection[str], present: Collection[str]) -> Forgetting | None:
    """Name the shipped classes that the data lacks: a user who gives some may think that the rest are kept."""
    lost = sorted(set(shipped) - set(present))
    if not 0 < len(lost) < len(shipped):
        return None
    return Forgetting(f"This starts anew, so the new model will not know {', '.join(lost)}. The data has none.", False)


def refusal(lost: Forgetting, earlier: Sequence[str], given: Sequence[str]) -> InputError:
    """Return the error that stops a forgetful fit, with the command that gives the `earlier` data too."""
    missing = [name for name in earlier if name not in given] or ["EARLIER_DATA"]
    names = [*missing, *given]
    data = " ".join(sorted(names, key=lambda name: name.endswith(".xml")))  # corrections come last
    return InputError(
        f"{lost.words} A fit would forget that, so nothing was trained.\n"
        f"Give the earlier data too. Put each one's own path in place of these names: --data {data}\n"
        "To start anew, fit the shipped weights. To forget on purpose, add --forget (forget=True)."
    )
