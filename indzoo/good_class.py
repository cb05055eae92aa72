"""Which class of a data set or a model is that of good parts, going by its name."""

from collections.abc import Iterable

GOOD_NAMES = ("good", "ok", "normal", "no_defect", "defect_free")


def usual_good_class(names: Iterable[str]) -> str | None:
    """Return the first of `names` that is a usual name for good parts."""
    return next((name for name in names if name.lower().replace("-", "_").replace(" ", "_") in GOOD_NAMES), None)
