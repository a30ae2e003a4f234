"""The law of the noise: Gaussian, or with heavy tails and the pseudo-Huber loss.

That gives a residual r the weight 1/√(1 + (r/corner)²). Over its mean slope, the weighted residual
is an unbiased stand-in for r with less noise, so the fit goes on as if the noise were Gaussian.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats

_CORNERS = np.array([1, 2, 4, np.inf])
_HANDICAP = np.array([1, 1, 1, 0.8])
"""Softening must remove a fifth of the variance to be chosen, so Gaussian noise is left alone."""
_SHOULDER, _TAIL, _OUTLIER = 2, 4, 8
"""In mean absolute deviations: where a residual begins to count for its side, lies in a tail, and
adds no more to its column's size."""
_LOPSIDED = 0.25
"""The correlation between the signs of a column's large residuals, if three in four share one."""
_MOST_TRIED = 30_000


class Likelihood(NamedTuple):
    """`corner` is in units of the columns' `sizes`, and is infinite for Gaussian noise.

    `slopes` are the columns' mean slopes. With `is_final`, the corner is not chosen again.
    """

    corner: float = np.inf
    is_final: bool = False
    sizes: Floats = np.ones(1)
    slopes: Floats = np.ones(1)

    @property
    def has_heavy_tails(self) -> bool:
        return bool(np.isfinite(self.corner))

    def weights(self, residual: Floats) -> Floats:
        """Of residuals that are divided by their rows' sd."""
        return 1 / np.sqrt(1 + np.square(residual / (self.corner * self.sizes)))

    def working(
        self, residual: Floats, seen: Floats, row_sd: Floats, floor: Floats
    ) -> tuple["Likelihood", Floats, Floats]:
        """The law with its sizes fitted, the weighted residuals, and the slope of each."""
        relative = residual / row_sd[:, None]
        fitted = self._replace(sizes=_column_sizes(_magnitudes(residual, row_sd, floor), seen))
        weights = seen * fitted.weights(relative)
        slopes = weights * weights * weights
        mean = slopes.sum(axis=0) / seen.sum(axis=0)
        return (
            fitted._replace(slopes=mean),
            residual * weights / mean,
            np.where(seen, slopes / mean, 1),
        )


def choose_likelihood(residual: Floats, seen: Floats, row_sd: Floats, floor: Floats) -> Likelihood:
    """The most efficient corner for these residuals."""
    magnitudes = _magnitudes(residual, row_sd, floor)
    t = seen * magnitudes / _column_sizes(magnitudes, seen)
    # A lopsided tail carries the mean, as that of counts does, and is never softened. Signs are
    # compared within each column, whose own sign is arbitrary.
    large = np.clip(t - _SHOULDER, 0, _TAIL)
    alone = np.vdot(large, large)
    pairs = np.sum(large.sum(axis=0) ** 2) - alone
    agreement = np.sum(np.copysign(large, residual).sum(axis=0) ** 2) - alone
    if not (far := t > _TAIL).any() or agreement > _LOPSIDED * pairs:
        chance = 2**0.5 * np.linalg.norm(np.sum(large**2, axis=0))
        return Likelihood(is_final=bool(agreement > max(_LOPSIDED * pairs, 3 * chance)))
    # The tails decide, so they are kept whole and the rest is thinned.
    stride = 1 + seen.sum() // _MOST_TRIED
    squares = np.append(t[far], t[seen & ~far][::stride]) ** 2
    counts = np.where(np.arange(len(squares)) < far.sum(), 1, stride)
    shares = 1 / (1 + squares / _CORNERS[:, None] ** 2)
    variances = (shares @ (squares * counts)) / ((shares * np.sqrt(shares)) @ counts) ** 2
    return Likelihood(float(_CORNERS[np.argmin(variances * _HANDICAP)]))


def _magnitudes(residual: Floats, row_sd: Floats, floor: Floats) -> Floats:
    """Over the rows' sds. None is below the floor, or ties would look like heavy tails."""
    return np.maximum(np.abs(residual) / row_sd[:, None], np.sqrt(floor / np.mean(row_sd**2)))


def _column_sizes(magnitudes: Floats, seen: Floats) -> Floats:
    """Each column's mean, to which no outlier adds more than its share."""
    sizes, counts = magnitudes * seen, np.maximum(seen.sum(axis=0), 1)
    for _ in range(2):
        np.minimum(sizes, _OUTLIER * sizes.sum(axis=0) / counts, out=sizes)
    return sizes.sum(axis=0) / counts + 1e-100
