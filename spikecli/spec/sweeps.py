"""The notation for several values: `0.5,1,2`, `0.1:3:30` and `1e-2:1e3:60:log`."""

import re
from typing import Any

import numpy as np

MAX_POINTS = 250_000
_RANGE = re.compile(r"[-+.\d][^:/]*:.*")


def items(value: Any) -> list[Any]:
    """The members of a list, or of a text with commas."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [item for member in value for item in items(member)]
    return [part.strip() for part in value.split(",")] if isinstance(value, str) else [value]


def expand(value: Any, whole: bool = False) -> list[Any]:
    """Every value of a sweep. With `whole`, a range is rounded to whole numbers."""
    values: list[Any] = []
    for item in items(value):
        is_range = isinstance(item, str) and _RANGE.fullmatch(item)
        values += _range(item, whole) if is_range else [item]
        if len(values) > MAX_POINTS:
            raise ValueError(f"a sweep may have at most {MAX_POINTS:,} points")
    if not values:
        raise ValueError("needs at least one value")
    return values


def tidy(value: float) -> float:
    """Round away the last bits, so that a computed 0.30000000000000004 is the typed 0.3."""
    return float(f"{value:.12g}") + 0.0


def spaced(start: float, stop: float, count: int, log: bool = False) -> list[float]:
    values = np.geomspace(start, stop, count) if log else np.linspace(start, stop, count)
    return [tidy(value) for value in values.tolist()]


def is_wide(values: Any) -> bool:
    """Whether a sweep is better seen on a logarithmic scale."""
    ordered = np.unique(values)
    if ordered[0] <= 0 or ordered[-1] < 8 * ordered[0]:
        return False
    return len(ordered) < 3 or bool(np.median(ordered) < 0.35 * ordered[-1])


def _range(text: str, whole: bool) -> list[Any]:
    parts = [part.strip().lower() for part in text.split(":")]
    log = parts[-1] == "log"
    try:
        start, stop, count = map(float, parts[:-1] if log else parts)
    except ValueError:
        raise ValueError(f"'{text}' is not start:stop:count or start:stop:count:log") from None
    if not (np.isfinite([start, stop]).all() and count.is_integer() and count >= 2):
        raise ValueError(f"'{text}' needs finite ends and, third, a whole count of 2 or more")
    if count > MAX_POINTS:
        raise ValueError(f"a sweep may have at most {MAX_POINTS:,} points, not {count:,.0f}")
    if log and min(start, stop) <= 0:
        raise ValueError(f"'{text}' is logarithmic, so both ends must be positive")
    values = spaced(start, stop, int(count), log)
    return list(dict.fromkeys(map(round, values))) if whole else values
