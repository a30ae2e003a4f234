"""The tricritical point, at which a first-order transition shrinks to nothing."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spikecli.core.theory.thresholds import Thresholds

_ACCURACY = 1e-6
"""The relative width at which the bisection stops."""
_MOST_HALVINGS = 40
_CLOSED = 1e-4
"""The width in log Δ of a fold that has closed. A hard phase can also end with its fold open."""


class Tricritical(NamedTuple):
    """The value of the setting that was varied, and the Δ at which the lines meet."""

    setting: float
    delta: float


def tricritical(lines: Callable[[float], Thresholds], a: float, b: float) -> Tricritical | None:
    """The point between the settings `a` and `b` at which a fold closes, if there is one."""
    folds = {end: lines(end).folds for end in (a, b)}
    inside, outside = sorted(folds, key=lambda end: -len(folds[end]))
    last, fewest = folds[inside], len(folds[outside])
    if len(last) == fewest:
        return None
    for _ in range(_MOST_HALVINGS):
        middle = (inside + outside) / 2
        if len(found := lines(middle).folds) > fewest:
            inside, last = middle, found
        else:
            outside = middle
        if abs(inside - outside) < _ACCURACY * abs(middle):
            break
    low, high = min(last, key=lambda fold: fold[1] / fold[0] if fold[0] else np.inf)
    return Tricritical(inside, (low + high) / 2) if high < low * (1 + _CLOSED) else None
