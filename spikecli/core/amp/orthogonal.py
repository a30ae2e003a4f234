"""Orthogonal AMP, for a spike in rotationally invariant noise (Dudeja, Liu and Ma 2024).

The prior's step is that of plain AMP. The matrix is applied as (t + φ(M))⁻¹, with the φ of
`NoiseSpectrum`, and each side passes on only what it adds to the other, so that there is no
Onsager term between them. A message has ‖B‖²/p = A(1 + ρA), so its norm gives its precision.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.amp.guards import LEAST_STEPS
from spikecli.core.amp.prior_step import State, change, descend, has_diverged
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.structured import Diagonalized, RotatedNoise
from spikecli.core.linalg.iteration import IterationResult, Step, Watcher, damp, iterate
from spikecli.core.rmt.noise_spectrum import NoiseSpectrum
from spikecli.core.types import Floats, Schedule

_FIRST_PRECISION = 0.01
"""ρA of a random start."""
_CLEAR_OVERLAP = 0.9
"""An outlier with more than this shows ‖v‖ better than the prior does."""
_WARM_UP = 4
"""Extra passes through the layers at the start, in which they catch up with the first message."""
_NOTHING_NEW = 1e-12
"""The t below which the prior has nothing to add, as a Gaussian one never has."""


class Round(NamedTuple):
    """The matrix's message (B, A) to v, and the levels that last answered it."""

    b: Floats
    a: float
    levels: State


@dataclass(frozen=True)
class _Filter:
    """The matrix's half of a step. `outlier` is the part of v along its eigenvector, or zero."""

    matrix: Diagonalized
    spectrum: NoiseSpectrum
    theta: float
    rho: float
    phi: Floats
    outlier: Floats

    @staticmethod
    def of(matrix: Diagonalized, model: Model) -> "_Filter":
        assert isinstance(model.noise, RotatedNoise)
        spectrum, values = model.noise.spectrum, matrix.eigenvalues / model.delta**0.5
        theta = model.strength(model.network.rhos[-1])
        measured = spectrum.strength_of_outlier(values[0])
        theta = measured if spectrum.overlap(np.array([measured]))[0] > _CLEAR_OVERLAP else theta
        rho, (overlap,) = theta * model.delta**0.5, spectrum.overlap(np.array([theta]))
        p = matrix.shape[0]
        outlier = (p * rho * overlap) ** 0.5 * matrix.top() if overlap else np.zeros(p)
        return _Filter(matrix, spectrum, theta, rho, spectrum.phi(theta, values), outlier)

    def answer(self, field: Floats, t: float, side: Floats) -> tuple[Floats, float]:
        """What the matrix adds to the message (`field`, t/ρ): (t + φ)⁻¹/m − 1 times it.

        m is the mean over this matrix's own eigenvalues, so that nothing of the message comes back.
        Along the outlier that would multiply the field's noise by 1/t, so its expected value stands
        in, with the sign of `side`.
        """
        bulk = self.phi > 0
        inverse = bulk / (t + self.phi)
        mean_phi = np.average(self.phi, weights=self.matrix.shares * inverse)  # 1/m − t
        b = self.matrix.with_values((mean_phi - self.phi) * inverse) @ field
        b += np.copysign(mean_phi / self.rho, self.outlier @ side) * self.outlier
        return self.calibrated(b, self.spectrum.precision(self.theta, t) / self.rho)

    def calibrated(self, b: Floats, a: float) -> tuple[Floats, float]:
        return b * (a * (1 + self.rho * a) / np.mean(b**2)) ** 0.5, a


def run(
    matrix: Diagonalized, model: Model, start: State, schedule: Schedule, watch: Watcher | None
) -> IterationResult[State]:
    """From the top eigenvector if there is an outlier, and else from the noise in `start`.

    A start with no variance is the truth, and is answered by the matrix at once.
    """
    noise = _Filter.of(matrix, model)
    first = Round(*_first_message(noise, model, start), start)
    for _ in range(_WARM_UP if model.network.weights else 0):
        first = first._replace(levels=descend(model.network, *first)[0])
    last = iterate(partial(_step, noise, model), first, schedule, watch, LEAST_STEPS)
    levels = last.state.levels
    return IterationResult(levels, last.estimate, last.variance, last.iterations, last.status)


def explained(matrix: Diagonalized, model: Model, v: Floats) -> float:
    """vᵀ(1 − φ(M))v, which is the log-likelihood's term in vvᵀ."""
    return float(v @ (matrix.with_values(1 - _Filter.of(matrix, model).phi) @ v))


def _step(noise: _Filter, model: Model, last: Round, damping: float) -> Step[Round]:
    (b, a, old), rhos = last, model.network.rhos
    new = descend(model.network, b, a, old)[0]
    v, variance = new.estimates[-1], max(new.variances[-1], 1e-12 * noise.rho)
    added = v / variance - b
    square = noise.rho * float(np.mean(added**2))
    if (t := square / (0.5 + (0.25 + square) ** 0.5)) > _NOTHING_NEW:
        b, a = damp([b, a], list(noise.answer(added, t, v)), damping)
    kept = State(*(damp(*pair, damping) for pair in zip(old[:3], new[:3], strict=True)))
    moved = change(old, new, rhos)
    return Step(Round(b, a, kept), v, new.variances[-1], moved, has_diverged(new, rhos))


def _first_message(noise: _Filter, model: Model, start: State) -> tuple[Floats, float]:
    """The start holds the prior's mean or, without one, decides between the two signs."""
    v, rho = start.estimates[-1], noise.rho
    if not start.variances[-1]:
        t = 1e3 * float(noise.phi.max())
        return noise.answer(t / rho * v, t, v)
    if not noise.outlier.any():
        return noise.calibrated(v - model.network.means[-1], _FIRST_PRECISION / rho)
    a = noise.spectrum.precision(noise.theta, 0.0) / rho
    return noise.calibrated(np.copysign(1, noise.outlier @ v) * noise.outlier, a)
