"""Heavy tails: large residuals are softened by the pseudo-Huber score r/√(1 + (r/corner)²).

Divided by its mean slope, the score is an unbiased stand-in for the residual, with less noise.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats

_CORNERS = np.array([1, 2, 4, np.inf])
_HANDICAP = np.array([1, 1, 1, 0.8])
"""Softening must remove a fifth of the variance to be chosen, so Gaussian noise is left alone."""
_TAIL = 4
"""Mean absolute deviations from which a residual counts as lying in a tail."""
_OUTLIER = 8
_MOST_TRIED = 30_000


class Tails(NamedTuple):
    """`corner` is infinite if nothing is softened. With `is_final` it is not chosen again."""

    corner: float = np.inf
    is_final: bool = False

    @property
    def are_heavy(self) -> bool:
        return bool(np.isfinite(self.corner))


def choose_tails(residual: Floats, seen: Floats) -> Tails:
    """The most efficient corner for residuals that are already divided by their rows' sd."""
    t = _relative(residual, seen)[seen]
    fewer, more = sorted([np.count_nonzero(t > _TAIL), np.count_nonzero(t < -_TAIL)])
    if fewer == 0 or 2 * fewer < more:
        # A lopsided tail carries the mean, as that of counts does, and is never softened.
        return Tails(is_final=bool(more - fewer > 3 * (more + fewer) ** 0.5))
    # The tails decide, so they are kept whole and the rest is thinned.
    stride, far = 1 + len(t) // _MOST_TRIED, np.abs(t) > _TAIL
    squares = np.append(t[far], t[~far][::stride]) ** 2
    counts = np.where(np.arange(len(squares)) < far.sum(), 1, stride)
    shares = 1 / (1 + squares / _CORNERS[:, None] ** 2)
    variances = (shares @ (squares * counts)) / ((shares * np.sqrt(shares)) @ counts) ** 2
    return Tails(float(_CORNERS[np.argmin(variances * _HANDICAP)]))


def soften(residual: Floats, seen: Floats, row_sd: Floats, corner: float) -> tuple[Floats, Floats]:
    """The softened residuals, and the slope of each over its column's mean slope."""
    weights = _relative(residual / row_sd[:, None], seen) / corner
    weights = seen / np.sqrt(1 + weights * weights)
    slopes = weights * weights * weights
    mean_slope = slopes.sum(axis=0) / seen.sum(axis=0)
    return residual * weights / mean_slope, np.where(seen, slopes / mean_slope, 1)


def column_sizes(residual: Floats, seen: Floats) -> Floats:
    """Each column's mean absolute value, to which no outlier adds more than its share."""
    sizes, counts = np.abs(residual * seen), np.maximum(seen.sum(axis=0), 1)
    for _ in range(2):
        np.minimum(sizes, _OUTLIER * sizes.sum(axis=0) / counts, out=sizes)
    return sizes.sum(axis=0) / counts + 1e-300


def _relative(residual: Floats, seen: Floats) -> Floats:
    return residual * seen / column_sizes(residual, seen)
