"""How large LAMP's top eigenvalue at the threshold, T = λ₁(θ_c), is when there is only noise."""

from dataclasses import dataclass
from functools import cached_property, lru_cache

import numpy as np

from spikecli.core.ensembles.dense import symmetric_gaussian
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.rmt.tracy_widom import tracy_widom_tail
from spikecli.core.types import Floats

DRAWS = 999
MOST_AXES = 96
_LEAST_DIMENSION = 50


def is_universal(eigenvalues: Floats) -> bool:
    """Whether enough eigenvalues of Σ matter for T to follow the Tracy–Widom law."""
    return bool(np.sum(eigenvalues**2) ** 3 / np.sum(eigenvalues**3) ** 2 >= _LEAST_DIMENSION)


def universal_p_value(statistic: float, eigenvalues: Floats, geometry: Geometry) -> float:
    """T ≈ 1 + w·TW₁, for `eigenvalues` of mean 1."""
    cubic = geometry.lamp_edge_cubic(np.mean(eigenvalues**2), np.mean(eigenvalues**3))
    return tracy_widom_tail((statistic - 1) / (cubic / len(eigenvalues) ** 2) ** (1 / 3))


@dataclass(frozen=True)
class SimulatedNull:
    """The test on Σ's leading axes alone, where noise is cheap to simulate exactly.

    `variances` are Σ's eigenvalues there, `rows` is None for the Wigner model, and the noise level
    is taken from the whole matrix in both data and simulation. `templates` are unit vectors in the
    same axes; the best match to one is a second statistic, and the test takes the more telling.
    """

    variances: tuple[float, ...]
    theta: float
    rows: int | None
    columns: int
    templates: tuple[tuple[float, ...], ...] = ()

    def p_value(self, block: Floats, index: int = 0) -> float:
        """`block` is Z or ZᵀZ on the axes, and the test is of eigenvalue `index` from the top."""
        statistics = np.vstack([self._statistics(block, index), _simulate(self)])
        statistics = statistics[:, :1] if index else statistics
        ranks = [np.searchsorted(np.sort(-one), -one, side="right") for one in statistics.T]
        best = np.min(ranks, axis=0)
        return float(np.mean(best <= best[0]))

    def _statistics(self, block: Floats, index: int = 0) -> list[float]:
        shift = self.theta if self.rows is None else (1 + self.theta) * self.rows / self.columns
        top = np.linalg.eigvalsh(self._weights * (block - shift * np.eye(len(block))))[-1 - index]
        matches = np.vecdot(self._templates @ block, self._templates) if self.templates else [0]
        return [top, max(matches)]

    @cached_property
    def _weights(self) -> Floats:
        return np.sqrt(np.outer(self.variances, self.variances))

    @cached_property
    def _templates(self) -> Floats:
        return np.array(self.templates)


@lru_cache(maxsize=32)
def _simulate(null: SimulatedNull) -> Floats:
    rng, size, p = np.random.default_rng(0), len(null.variances), null.columns
    draws = []
    for _ in range(DRAWS):
        if null.rows is None:
            block = symmetric_gaussian(size, rng)
            elsewhere = (p * (p + 1) - size * (size + 1)) / 2
            variance = (np.sum(block**2) + 4 * rng.gamma(elsewhere / 2)) / (p * (p + 1))
            draws.append(null._statistics(block / (variance * p) ** 0.5))
        else:  # Bartlett's factor has the Gram matrix of a tall Gaussian block
            height = min(null.rows, size)
            root = np.triu(rng.standard_normal((height, size)), 1)
            np.fill_diagonal(root, np.sqrt(rng.chisquare(null.rows - np.arange(height))))
            variance = (np.sum(root**2) + 2 * rng.gamma(null.rows * (p - size) / 2)) / (
                null.rows * p
            )
            draws.append(null._statistics(root.T @ root / (variance * p)))
    return np.array(draws)
