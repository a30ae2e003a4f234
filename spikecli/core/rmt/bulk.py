"""The spectrum of pure noise: the semicircle, and the Marchenko–Pastur law of singular values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikecli.core.types import Floats

_LEAST_VALUES = 10
"""Fewer values of any spectrum can pass for a bulk."""
_ZERO = 1e-14
"""Of the largest squared value. Rows that repeat leave values below it, which are no noise."""
_APART = 2
"""A squared value is set apart from a bulk if it is this many times the bulk's greatest."""
_MOST_CROWDING = 0.07
"""A signal of rank 50 in 100 columns has up to 0.06, and a product of Gaussian matrices of
250 x 500 and 500 x 250, whose own spectrum passes for a bulk, has 0.08 or more."""


@dataclass(frozen=True)
class BulkLaw:
    """The spectrum of a matrix with entries of unit variance, divided by √(its longer side).

    `aspect` is the shorter side over the longer one, and the values are then singular values.
    Without it the matrix is symmetric, and the values are eigenvalues.
    """

    aspect: float | None = None

    @property
    def support(self) -> tuple[float, float]:
        if self.aspect is None:
            return -2.0, 2.0
        return 1 - self.aspect**0.5, 1 + self.aspect**0.5

    def density(self, y: Floats) -> Floats:
        low, high = self.support
        if self.aspect is None:
            return np.sqrt(np.maximum(4 - y * y, 0)) / (2 * np.pi)
        square = np.maximum(y, 1e-100) ** 2
        inside = np.maximum((high**2 - square) * (1 - low**2 / square), 0)
        return np.sqrt(inside) / (np.pi * self.aspect) * (y >= 0)

    def curve(self) -> tuple[Floats, Floats]:
        """Places across the support, and the density there."""
        grid = np.linspace(*self.support, 200)
        return grid, self.density(grid)

    def distance(self, values: Floats) -> float:
        """Kolmogorov's, between the law and `values` at their middle ranks."""
        shares = (np.arange(len(values)) + 0.5) / len(values)
        return float(np.abs(np.interp(np.sort(values), *self._table) - shares).max())

    def quantile(self, share: Floats | float) -> Floats:
        nodes, mass = self._table
        return np.asarray(np.interp(share, mass, nodes))

    @cached_property
    def _table(self) -> tuple[Floats, Floats]:
        # Nodes crowd at the edges, where the density has square-root ends.
        low, high = self.support
        nodes = low + (high - low) * np.sin(np.linspace(0, np.pi / 2, 4001)) ** 2
        mass = np.cumsum(self.density((nodes[1:] + nodes[:-1]) / 2) * np.diff(nodes))
        return nodes, np.append(0, mass / mass[-1])


def bulk_variance(values: Floats, shape: tuple[int, int], symmetric: bool) -> float | None:
    """The variance of white noise, if a spectrum holds its bulk and a signal beside it.

    `values` are all the singular values, or eigenvalues, of a matrix of this `shape`. The bulk must
    be set apart, or hold half of them. Many values just outside it are the top of a signal that
    goes on inside, where it would pass for noise.
    """
    inside, outside = _semicircle(values) if symmetric else _marchenko_pastur(values, max(shape))
    if len(inside) < _LEAST_VALUES or not len(outside) or inside.max() < _ZERO * outside.max():
        return None
    count, side = len(inside), max(shape) - len(outside)
    variance = float(inside.mean() / side)
    near = np.sum(outside < _APART * variance * (count**0.5 + side**0.5) ** 2)
    crowding = near / len(outside) * near / count * (count / side) ** 0.5
    is_wide = count >= len(outside) - 1 and crowding < _MOST_CROWDING
    return variance if is_wide or outside.min() > _APART * inside.max() else None


def _marchenko_pastur(values: Floats, longer: int) -> tuple[Floats, Floats]:
    """The squares of the lowest values, as many as pass John's test of sphericity, and the rest."""
    squares, counts = np.sort(values) ** 2, np.arange(1, len(values) + 1)
    mean = np.cumsum(squares) / counts
    scatter = np.cumsum(squares**2) / counts - mean**2
    passes = (longer - len(values) + counts) * scatter < (counts + 6) * mean**2
    count = counts[passes].max(initial=0)
    return squares[:count], squares[count:]


def _semicircle(values: Floats) -> tuple[Floats, Floats]:
    """The same for eigenvalues, about the middle of a run of them with the semicircle's skewness
    and kurtosis. The end with the longer tail is trimmed until it has those."""
    values, low, high = np.sort(values), 0, len(values)
    while True:
        centred, count = values - values[low:high].mean(), high - low
        second, third, fourth = (np.mean(centred[low:high] ** power) for power in (2, 3, 4))
        is_even = abs(third) < 2 / count * second**1.5
        if count < _LEAST_VALUES or (is_even and fourth < (2 + 4 / count) * second**2):
            return centred[low:high] ** 2, np.delete(centred, np.s_[low:high]) ** 2
        low, high = (low, high - 1) if third > 0 else (low + 1, high)
