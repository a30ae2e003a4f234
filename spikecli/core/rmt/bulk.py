"""The spectrum of pure noise: the semicircle, and the Marchenko–Pastur law of singular values."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from spikecli.core.types import Floats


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
