"""Whether a matrix holds a spike that looks like a draw from the prior.

The statistic is LAMP's top eigenvalue at the threshold, T = λ₁(θ_c).
"""

from dataclasses import dataclass
from functools import lru_cache, partial

import numpy as np
from scipy.special import airy

from spikecli.core.linalg.quadrature import panels
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.spectral.pencil import Pencil
from spikecli.core.types import Floats

_MOST_AXES, _LEAST_AXES = 96, 16
_POWER_KEPT = 0.99
"""An axis adds its squared eigenvalue to the test's signal. The simulated null keeps this share."""
_DRAWS = 999
"""The draws of a simulated null, whose least p-value is then 0.001."""
_BATCHES = 9
"""The draws are made in this many parts, to bound their memory."""
_LEAST_DIMENSION = 50
"""The effective number of eigenvalues from which the Tracy–Widom law holds."""
_TRACY_WIDOM_RANGE = (-7, 90)
"""Outside it, the tail is 1 or 0 as nearly as any test can need."""
_TRACY_WIDOM_NODES = 48


@dataclass(frozen=True)
class Detector:
    """A test of pure noise by LAMP's top eigenvalue at the threshold.

    Attributes:
        eigenvalues: Those of Σ over their mean `rho`, the largest first.
        axes: The leading eigenvectors, as rows.
        templates: The directions of a mixture's component means, as rows.
    """

    eigenvalues: Floats
    axes: Floats
    rho: float
    templates: Floats

    @staticmethod
    def of(moment: SecondMoment) -> "Detector":
        eigenvalues, axes = moment.eigensystem(_MOST_AXES)
        rho = float(eigenvalues.mean())
        directions = [one / np.linalg.norm(one) for one in moment.templates if one.any()]
        return Detector(eigenvalues / rho, axes, rho, np.reshape(directions, (-1, axes.shape[1])))

    def p_value(
        self, pencil: Pencil, index: int, rescale: float, tolerance: float, most_steps: int
    ) -> float:
        """The p-value of spike `index`, from 0. The test's Z is the pencil's times `rescale`."""
        geometry, p = pencil.geometry, len(self.eigenvalues)
        gain = geometry.data_eigenvalue(rescale)
        theta = float(geometry.critical_strength(np.mean(self.eigenvalues**2)))
        if _is_universal(self.eigenvalues):
            top = pencil.solve(index, theta, tolerance, most_steps, gain=gain).eigenvalue
            return _universal_p_value(
                top * pencil.moment.law.rho / self.rho, self.eigenvalues, geometry
            )
        if index >= len(self.axes):
            return 1.0
        count = self._axes_needed(index)
        basis = self._with_templates(self.axes[:count])
        null = _SimulatedNull(
            tuple(self.eigenvalues[:count]),
            theta,
            None if geometry.symmetric else geometry.rows(p),
            p,
            tuple(map(tuple, self.templates @ basis.T)),
        )
        return null.p_value(gain * basis @ pencil.data_times(basis.T), index)

    def _axes_needed(self, index: int) -> int:
        power = np.cumsum(self.eigenvalues[index : len(self.axes)] ** 2)
        needed = int(np.searchsorted(power, _POWER_KEPT * power[-1])) + 1
        return min(index + max(needed, _LEAST_AXES), len(self.axes))

    def _with_templates(self, axes: Floats) -> Floats:
        """`axes`, and further orthonormal rows with which they span the templates."""
        if not len(self.templates):
            return axes
        further = np.linalg.qr(np.vstack([axes, self.templates]).T)[0].T[len(axes) :]
        return np.vstack([axes, further])


def _is_universal(eigenvalues: Floats) -> bool:
    """Whether enough eigenvalues of Σ matter for T to follow the Tracy–Widom law."""
    return bool(np.sum(eigenvalues**2) ** 3 / np.sum(eigenvalues**3) ** 2 >= _LEAST_DIMENSION)


def _universal_p_value(statistic: float, eigenvalues: Floats, geometry: Geometry) -> float:
    """T ≈ 1 + w·TW₁, for `eigenvalues` of mean 1."""
    cubic = geometry.lamp_edge_cubic(np.mean(eigenvalues**2), np.mean(eigenvalues**3))
    return tracy_widom_tail((statistic - 1) / (cubic / len(eigenvalues) ** 2) ** (1 / 3))


@dataclass(frozen=True)
class _SimulatedNull:
    """The null of T on Σ's leading axes alone, where noise is cheap to simulate exactly.

    `variances` are Σ's eigenvalues there, `rows` is None for the Wigner model, and the noise level
    is taken from the whole matrix in both data and simulation. `templates` are unit vectors, in
    those axes and any further ones that they need. The best match to one is a second statistic,
    and the test takes the more telling.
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

    def _statistics(self, blocks: Floats, index: int = 0) -> Floats:
        """The eigenvalue and the best match, along a last axis, of one block or a stack of them."""
        count, roots = len(self.variances), np.sqrt(self.variances)
        shift = self.theta if self.rows is None else (1 + self.theta) * self.rows / self.columns
        weighted = np.outer(roots, roots) * (blocks[..., :count, :count] - shift * np.eye(count))
        statistics = [np.linalg.eigvalsh(weighted)[..., -1 - index]]
        if self.templates:
            templates = np.array(self.templates)
            statistics.append(np.vecdot(templates @ blocks, templates).max(axis=-1))
        return np.stack(statistics, axis=-1)


@lru_cache(maxsize=32)
def _simulate(null: _SimulatedNull) -> Floats:
    rng = np.random.default_rng(0)
    size = len(null.templates[0] if null.templates else null.variances)
    if null.rows is None:
        draw = partial(_wigner_blocks, size, null.columns)
    else:
        draw = partial(_wishart_blocks, size, null.rows, null.columns)
    return np.vstack([null._statistics(draw(_DRAWS // _BATCHES, rng)) for _ in range(_BATCHES)])


def _wigner_blocks(size: int, p: int, count: int, rng: np.random.Generator) -> Floats:
    """Corners of Z, each over the noise level that its whole p × p matrix would show."""
    blocks = _upper_normal(count, size, size, 0, rng)
    blocks[:, np.arange(size), np.arange(size)] *= 0.5**0.5
    blocks = blocks + blocks.mT
    elsewhere = 4 * rng.gamma((p * (p + 1) - size * (size + 1)) / 4, size=count)
    variances = (np.sum(blocks**2, axis=(1, 2)) + elsewhere) / (p * (p + 1))
    return blocks / np.sqrt(variances * p)[:, None, None]


def _wishart_blocks(size: int, n: int, p: int, count: int, rng: np.random.Generator) -> Floats:
    """The same for ZᵀZ. Bartlett's triangular factor has the Gram matrix of n Gaussian rows."""
    steps = np.arange(min(n, size))
    roots = _upper_normal(count, len(steps), size, 1, rng)
    roots[:, steps, steps] = np.sqrt(rng.chisquare(n - steps, (count, len(steps))))
    elsewhere = 2 * rng.gamma(n * (p - size) / 2, size=count)
    variances = (np.sum(roots**2, axis=(1, 2)) + elsewhere) / (n * p)
    return roots.mT @ roots / (variances * p)[:, None, None]


def _upper_normal(
    count: int, rows: int, columns: int, offset: int, rng: np.random.Generator
) -> Floats:
    """Matrices that are standard normal from diagonal number `offset` up, and zero below it."""
    i, j = np.triu_indices(rows, offset, columns)
    matrices = np.zeros((count, rows, columns))
    matrices[:, i, j] = rng.standard_normal((count, len(i)))
    return matrices


def tracy_widom_tail(s: float) -> float:
    """P(TW₁ > s), for the Tracy–Widom law of the top eigenvalue of a real Gaussian matrix.

    It is 1 − det(I − ½Ai((x + y)/2)) on (s, ∞), by Gauss–Legendre quadrature (Bornemann 2010).
    """
    if not _TRACY_WIDOM_RANGE[0] < s < _TRACY_WIDOM_RANGE[1]:
        return float(s < 0)
    x, weights = panels(np.array([s, max(s, 0) + 20 / max(s, 1) ** 0.25]), _TRACY_WIDOM_NODES)
    kernel = np.sqrt(np.outer(weights, weights)) * airy(np.add.outer(x, x) / 2)[0] / 2
    return float(-np.expm1(np.log1p(-np.minimum(np.linalg.eigvalsh(kernel), 1 - 1e-16)).sum()))
