"""The leading eigenpairs of LAMP's operator, for a strength θ that changes as they converge.

With Σ = FFᵀ scaled to ρ = 1, and Z the matrix over its noise level,

    Wigner  Γ(θ) = θΣ(Z − θ)          Wishart  Γ(θ) = θΣ(ZᵀZ/(1 + θ) − β)

so Γ has the eigenvalues of c₁FᵀDF − c₂FᵀF, where D is Z or ZᵀZ. A Davidson subspace keeps both
terms apart. Changing θ then costs no product, where a Lanczos solver would start again.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats

_SPARE, _KEPT = 12, 3
"""Vectors held beyond twice the rank, and those kept beyond the rank at a restart."""


class Eigenpair(NamedTuple):
    """An eigenvalue of Γ(θ), and its eigenvector x, of unit length."""

    eigenvalue: float
    x: Floats
    theta: float
    converged: bool


class Pencil:
    """A Davidson solver for Γ(θ). `rank` is the number of pairs that will be asked for."""

    def __init__(
        self,
        z: Operator,
        geometry: Geometry,
        moment: SecondMoment,
        start: Floats,
        rank: int = 1,
        on_step: Callable[[int], None] = lambda step: None,
    ) -> None:
        self.z, self.geometry, self.moment, self.steps = z, geometry, moment, 0
        self._factor = moment.factor.scaled(moment.law.rho**-0.5)
        self._norms = moment.norms / moment.law.rho
        self._rank, self._on_step, self._count = rank, on_step, 0
        p, size = self._factor.shape
        height = min(2 * rank + _SPARE, size)
        self._y, self._x, self._dx = np.empty((height, size)), *np.empty((2, height, p))
        self._small = np.zeros((2, height, height))
        for y in start:
            self._extend(y)

    @property
    def threshold(self) -> float:
        """θ_c, at which the edge of the bulk touches 1."""
        return float(self.geometry.critical_strength(self.moment.chi / self.moment.law.rho**2))

    def coefficients(self, theta: float, gain: float = 1.0) -> tuple[float, float]:
        """c₁ and c₂, for D multiplied by `gain`."""
        c1, c2 = self.geometry.lamp_coefficients(theta)
        return gain * c1, c2

    def data_times(self, x: Floats) -> Floats:
        return self.geometry.data_times(self.z, x)

    def solve(
        self,
        index: int,
        theta: float,
        tolerance: float,
        most_steps: int,
        tune: bool = False,
        precondition: bool = True,
        gain: float = 1.0,
    ) -> Eigenpair:
        """Eigenpair `index` from the top. With `tune`, θ rises to the largest root of λ(θ) = 1.

        Stops when the next correction would move the vector by less than `tolerance`.
        """
        previous, limit = np.zeros(0), self.steps + most_steps
        while True:
            used = slice(self._count)
            (c1, c2), small = self.coefficients(theta, gain), self._small[:, used, used]
            values, vectors = np.linalg.eigh(c1 * small[0] - c2 * small[1])
            value, weights = values[-1 - index], vectors[:, -1 - index]
            if tune and value > 1:
                data, square = small @ weights @ weights
                theta, value = self.geometry.lamp_strength(data / square, 1 / square), 1.0
                c1, c2 = self.coefficients(theta)
            x = weights @ self._x[used]
            residual = self._factor.backward(c1 * (weights @ self._dx[used]) - c2 * x)
            residual -= value * (weights @ self._y[used])
            residual /= 1 + c2 * (self._norms if precondition else self._norms.max())
            converged = bool(np.linalg.norm(residual) < tolerance)
            if converged or self.steps >= limit:
                return Eigenpair(float(value), x / (np.linalg.norm(x) or 1), theta, converged)
            if self._count == len(self._y) and self._count < self._y.shape[1]:
                weights = self._restart(vectors, previous).T @ weights
            previous = weights
            self._extend(residual)

    def _extend(self, y: Floats) -> None:
        self.steps += 1
        self._on_step(self.steps)
        used, last = slice(self._count), self._count
        if last == len(self._y):  # the whole space is spanned, and only θ still moves
            return
        size = np.linalg.norm(y)
        for _ in range(3):
            y = y - (self._y[used] @ y) @ self._y[used]
            before, size = size, np.linalg.norm(y)
            if size > 0.5 * before:
                break
        else:
            return
        self._y[last] = y / size
        self._x[last] = x = self._factor @ self._y[last]
        self._dx[last] = self.data_times(x)
        self._count += 1
        for small, rows in zip(self._small, (self._dx, self._x), strict=True):
            small[last, : last + 1] = small[: last + 1, last] = rows[: last + 1] @ x

    def _restart(self, vectors: Floats, previous: Floats) -> Floats:
        """Keep the best vectors and the last step, which preserves the pace of Lanczos."""
        last_step = np.pad(previous, (0, self._count - len(previous)))
        basis = np.linalg.qr(np.column_stack([vectors[:, -self._rank - _KEPT :], last_step]))[0]
        self._count = kept = basis.shape[1]
        for rows in (self._y, self._x, self._dx):
            rows[:kept] = basis.T @ rows
        self._small[:, :kept, :kept] = basis.T @ self._small @ basis
        return basis
