"""A user's limits on sizes, for every job: from a pair of numbers, a dict or a small YAML file."""

import math
import reprlib
from collections.abc import Mapping
from numbers import Real
from typing import Any, Literal, NamedTuple

import numpy as np
import yaml

from indzoo.errors import InputError
from indzoo.io.files import PathLike, user_path

Limits = tuple[float | None, float | None]  # the lowest and highest, as a user gives them
SizeState = Literal["too small", "too large", "not measured"]


class Tolerance(NamedTuple):
    """The lowest and highest value that a size may have. None is no limit."""

    low: float | None = None
    high: float | None = None

    def is_under(self, value: float) -> bool:
        return self.low is not None and value < self.low

    def is_over(self, value: float) -> bool:
        return self.high is not None and value > self.high

    def judge(self, value: float | None, cut_off: bool = False) -> SizeState | None:
        """Returns None for a size that is known to be within the limits. A size that is `cut_off` is truly larger."""
        if value is not None and self.is_over(value):  # the part in view is enough to tell
            return "too large"
        if value is None or cut_off:
            return "not measured"
        return "too small" if self.is_under(value) else None


class WearLimit(Tolerance):
    """A tool is worn out as soon as it reaches its limit."""

    def is_over(self, value: float) -> bool:
        return self.high is not None and value >= self.high


def as_tolerance(limits: Limits | None) -> Tolerance:
    """Returns limits that are known to be valid as a Tolerance. None becomes one that allows any size."""
    return limits if isinstance(limits, Tolerance) else Tolerance(*limits or ())


def check_limits(name: str, limits: Any) -> Tolerance:
    """Returns a user's pair of limits as a Tolerance, or refuses it by its `name`."""
    is_pair = len(limits) == 2 if isinstance(limits, list | tuple) else np.shape(limits) == (2,)
    if is_pair and all(limit is None or (isinstance(limit, Real) and not math.isnan(limit)) for limit in limits):
        low, high = limits
        if low is None or high is None or low <= high:
            return Tolerance(low, high)
    raise InputError(f"{name} must be [lowest, highest], with None or null for no limit, not {reprlib.repr(limits)}.")


def check_wear_limit(limit: Any) -> WearLimit:
    if isinstance(limit, str):
        raise InputError(f"wear_limit must be a number, not the text {limit!r}.")
    if not 0 < limit < math.inf:
        raise InputError(f"wear_limit must be above 0, not {limit}.")
    return WearLimit(high=limit)


def read_limits(given: PathLike | Mapping[str, Any], unit: str) -> dict[str, Tolerance]:
    """Returns the tolerance of each size that a dict or YAML file names. If it states a unit, that must be `unit`."""
    name = "limits" if isinstance(given, Mapping) else str(given)
    try:
        stated = given if isinstance(given, Mapping) else yaml.safe_load(user_path(given).read_bytes())
    except (OSError, TypeError, RecursionError, yaml.YAMLError) as error:
        raise InputError(f"{name} can't be read as a YAML file of limits: {error}") from None
    if not isinstance(stated, Mapping):
        raise InputError(f"{name} must hold lines such as `width: [1.9, 2.1]`.")
    if stated.get("unit", unit) != unit:
        raise InputError(
            f"{name} is in {reprlib.repr(stated['unit'])}, but the sizes are in {unit}. mm_per_pixel makes them mm."
        )
    return {str(size): check_limits(f"{name}: {size}", limits) for size, limits in stated.items() if size != "unit"}
