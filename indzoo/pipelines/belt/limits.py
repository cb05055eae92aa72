"""A user's limits on a tyre's geometry, from a small YAML file or a dict."""

import math
from collections.abc import Mapping
from numbers import Real
from typing import Any

import yaml

from indzoo.errors import InputError, suggest
from indzoo.io.files import PathLike, user_path
from indzoo.results.separated import MEASURES

Range = tuple[float, float]


def read_limits(given: PathLike | Mapping[str, Any] | None, unit: str) -> dict[str, Range]:
    """Each of the table's measures that is limited, with its lowest and highest value."""
    if given is None:
        return {}
    name = "limits" if isinstance(given, Mapping) else str(given)
    try:
        stated = given if isinstance(given, Mapping) else yaml.safe_load(user_path(given).read_bytes())
    except (OSError, yaml.YAMLError) as error:
        raise InputError(f"{name} can't be read as a YAML file of limits: {error}") from None
    if not isinstance(stated, Mapping):
        raise InputError(f"{name} must hold lines such as `carcass_pitch: [1.9, 2.1]`.")
    if stated.get("unit", unit) != unit:
        raise InputError(f"{name} is in {stated['unit']}, but the sizes are in {unit}. mm_per_pixel makes them mm.")
    return {key: _range(name, key, value) for key, value in stated.items() if key != "unit"}


def _range(name: str, key: str, value: Any) -> Range:
    if key not in MEASURES:
        raise InputError(f"{name}: there is no measure {key!r}. {suggest(str(key), MEASURES)}")
    if isinstance(value, list | tuple) and len(value) == 2 and all(v is None or isinstance(v, Real) for v in value):
        low, high = -math.inf if value[0] is None else value[0], math.inf if value[1] is None else value[1]
        if low <= high:
            return low, high
    raise InputError(f"{name}: {key} must be [lowest, highest], with null for no limit, not {value!r}.")
