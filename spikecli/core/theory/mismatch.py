"""The limit of AMP that assumes a wrong separable prior, or a wrong noise variance Δ₀.

Its estimate no longer knows its own error, so three numbers evolve: m = v̂·v/p, q = ‖v̂‖²/p, and χ,
the mean of the denoiser's variance c. The message to an entry v is

    B = (mv + √(Δq)·z)/Δ₀        A = (q + χ)/Δ₀ − Δχ/Δ₀²

AMP converges only while `stability` = Δ·E c²/Δ₀² is below 1 (de Almeida and Thouless 1978).
"""

from dataclasses import dataclass, replace
from itertools import combinations
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.iteration import damp
from spikecli.core.linalg.quadrature import gaussian_rule
from spikecli.core.priors.denoiser import TINY
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import Separable
from spikecli.core.rmt.geometry import Wigner, Wishart
from spikecli.core.types import Floats, Status

_FIRST_OVERLAP = 1e-4
_PLAIN_STEPS, _DAMPING = 25, 0.5
_MOST_STEPS = 200
_TOLERANCE = 1e-8
"""The last step in the logarithms. It is Newton's, so the error left is far smaller."""
_PROBE, _STRIDE = 1e-6, 1.0
"""The finite difference that gives the Jacobian, and the longest step, both in the logarithms."""
_EXTINCT = 1e-12
"""An estimate with less than this share of the assumed prior's power has died away."""
_NO_OVERLAP, _SAME_OVERLAP = 1e-10, 1e-4
"""An overlap² that counts as none, and a difference of two that tells fixed points apart."""
_MARGINAL = 1 + 1e-7
"""A Gaussian prior without an overlap has a stability of exactly 1, up to this rounding."""
_SWITCH_WIDTHS = np.array([-32, -12, -4, -1.5, 0, 1.5, 4, 12, 32])
"""Panel edges around a message at which two components are equally likely, in its log-odds."""
_LEAST_RATIO = 1e-3
"""The line of instability is sought down to this Δ₀/Δ."""


class OrderParameters(NamedTuple):
    """m, q and χ of one factor, and E c²."""

    m: float
    q: float
    chi: float
    square: float = 0.0


class MismatchLimit(NamedTuple):
    """`overlap2` is None if the estimate dies away. Past `stability` 1 the limit is approximate."""

    mse: float | None
    overlap2: float | None
    overlap2_u: float | None
    stability: float | None
    status: Status

    @property
    def is_unstable(self) -> bool:
        return self.stability is not None and self.stability > _MARGINAL


@dataclass(frozen=True)
class Mismatch:
    """The true law of an entry of v and the assumed one. `u` is None for Wigner, and is known."""

    truth: Separable
    assumed: Separable
    u: Separable | None
    beta: float
    delta: float
    assumed_delta: float

    def limit(self, informed: bool = False) -> MismatchLimit:
        """From the truth, or from a random start as large as the assumed prior.

        That start can end in an unstable point with little or no overlap. AMP then starts again
        from PCA's estimate, so the limit from there is taken, if it is stable or knows more.
        Without a mismatch, that second start lies on the Bayes-optimal path.
        """
        rho, rho_0 = self.truth.rho, self.assumed.rho
        if informed:
            return self._limit_from(rho, rho)
        means, size = self.truth.mean * self.assumed.mean, (rho * rho_0) ** 0.5
        first = self._limit_from(means + _FIRST_OVERLAP * size, rho_0)
        if not first.is_unstable:
            return first
        share = max(self._pca_overlap(), _FIRST_OVERLAP**2)
        for power in (share, 1.0):  # under too small a Δ₀, a faint estimate has no posterior
            m = np.copysign((share * power) ** 0.5 * size, means)
            second = self._limit_from(m, power * rho_0)
            knows_more = (second.overlap2 or 0) > (first.overlap2 or 0) + _SAME_OVERLAP
            if second.status == "converged" and (knows_more or not second.is_unstable):
                return second
        return first

    def _pca_overlap(self) -> float:
        geometry, rho_u = (Wishart(self.beta), self.u.rho) if self.u else (Wigner(), 1.0)
        return float(geometry.overlap(geometry.strength(self.truth.rho * rho_u, self.delta)))

    def _limit_from(self, m: float, q: float) -> MismatchLimit:
        (x, status), rho = self._settle(np.array([m, q, 0])), self.truth.rho
        if status == "diverged":
            return MismatchLimit(None, None, None, None, status)
        v, u = self._sweep(x)
        gain = self.delta / self.assumed_delta**2
        stability = gain * v.square * (self.beta * gain * u.square if u else 1)
        if v.q < _EXTINCT * self.assumed.rho:
            return MismatchLimit(rho, None, None, stability, status)
        if (overlap := v.m**2 / (rho * v.q)) < _NO_OVERLAP:
            return MismatchLimit(rho + v.q, 0.0, 0.0 if u else None, stability, status)
        overlap_u = u.m**2 / (self.u.rho * u.q) if u and self.u else None
        return MismatchLimit(rho - 2 * abs(v.m) + v.q, overlap, overlap_u, stability, status)

    def least_stable_delta(self) -> float | None:
        """The Δ₀ below which AMP does not converge; None if no Δ₀ down to Δ/1000 is such."""
        from scipy.optimize import brentq

        def excess(log_delta: float) -> float:
            stability = replace(self, assumed_delta=np.exp(log_delta)).limit().stability
            return 1.0 if stability is None else stability - _MARGINAL

        # Above this, the stability of any estimate that has died away is far below 1.
        size = self.assumed.rho if self.u is None else (self.assumed.rho * self.u.rho) ** 0.5
        high = np.log(4 * max(self.delta, size * (self.delta * max(self.beta, 1)) ** 0.5))
        while excess(high) > 0:
            high += 1
        while high > np.log(_LEAST_RATIO * self.delta):
            if excess(high - 0.5) > 0:
                return float(np.exp(brentq(excess, high - 0.5, high, xtol=1e-7)))
            high -= 0.5
        return None

    def _settle(self, x: Floats) -> tuple[Floats, Status]:
        """Damped sweeps choose the basin. Implicit steps along the same flow, in the logarithms,
        then cross what would take thousands of them near a threshold."""
        for _ in range(_PLAIN_STEPS):
            x = damp(x, np.array(self._sweep(x)[0][:3]), _DAMPING)
        signs, rho_0 = np.copysign(1, x), self.assumed.rho

        def flow(logs: Floats) -> Floats:
            return np.log(np.abs(self._sweep(signs * np.exp(logs))[0][:3]) + TINY) - logs

        logs = np.log(np.abs(x) + TINY)
        for _ in range(_MOST_STEPS):
            if not np.isfinite(here := flow(logs)).all():
                return x, "diverged"
            # What is dying away is held once it is negligible: q, m beside √q, or χ.
            floors = np.log(_EXTINCT * np.array([np.exp(logs[1]) * self.truth.rho, rho_0, rho_0]))
            live = np.flatnonzero((logs > floors * [0.5, 1, 1] - 3) | (here > 0))
            live = live if 1 in live else live[live == 2]
            probes = [flow(logs + _PROBE * axis)[live] for axis in np.eye(3)[live]]
            jacobian = (probes - here[live]).T / _PROBE
            growth = max(np.linalg.eigvals(jacobian).real.max(), -1e-9)
            for gap in 1e-9 * 4.0 ** np.arange(24):
                shift = growth + gap + max(growth, 0)
                step = np.linalg.solve(shift * np.eye(len(live)) - jacobian, here[live])
                if np.abs(step).max() < _STRIDE:
                    break
            logs[live] += step
            if np.abs(step).max() < _TOLERANCE:
                return signs * np.exp(logs), "converged"
        return signs * np.exp(logs), "iteration_limit"

    def _sweep(self, x: Floats) -> tuple[OrderParameters, OrderParameters | None]:
        if self.u is None:
            return self._answer(self.truth, self.assumed, x), None
        u = self._answer(self.u, self.u, x)
        return self._answer(self.truth, self.assumed, self.beta * np.array(u[:3])), u

    def _answer(self, truth: Separable, assumed: Separable, x: Floats) -> OrderParameters:
        """The moments of one factor, from those of the other."""
        (m, q, chi), delta_0 = x, self.assumed_delta
        a = (q + chi * (1 - self.delta / delta_0)) / delta_0
        if not all(1 + a * one.variance > 0 for one in assumed.components):
            return OrderParameters(np.nan, np.nan, np.nan)
        weights, means, variances = np.array(truth.components).T[..., None]
        spread = np.sqrt(m * m * variances + self.delta * q + 1e-300)
        cuts = _switches(assumed, a) * delta_0
        z, shares = gaussian_rule(m * means[:, 0], spread, 0.5, cuts)
        f, c = assumed.denoise_entries((m * means + spread * z) / delta_0, a)
        v, shares = means + m * variances * z / spread, weights * shares
        return OrderParameters(*(float(np.sum(shares * one)) for one in (v * f, f * f, c, c * c)))


def entry_law(prior: LayeredPrior) -> Separable:
    """The law of one entry of v. That of a network is given by quadrature."""
    if not prior.layers:
        if isinstance(prior.latent, Separable):
            return prior.latent
        variances, counts = np.unique(prior.latent.eigenvalues, return_counts=True)
        return Separable.of(*zip(counts / counts.sum(), 0 * variances, variances, strict=True))
    layer = prior.layers[-1]
    spread = (prior.levels[-2].rho + layer.noise) ** 0.5
    if layer.activation.is_linear:
        mean = prior.levels[-1].mean
        return Separable.of((1, mean, prior.rho - mean**2))
    t, weights = gaussian_rule(np.array(0.0), spread, 0.25, (0.0, *layer.activation.kinks))
    values, inverse = np.unique(layer.activation(spread * t), return_inverse=True)
    return Separable.of(*zip(np.bincount(inverse, weights), values, 0 * values, strict=True))


def _switches(prior: Separable, a: float) -> Floats:
    """Values of B around which the denoiser passes from one component to another."""
    weights, means, variances = np.array(prior.components).T
    d = 1 + a * variances
    # Each component's log-weight is a quadratic in B.
    logs = [variances / (2 * d), means / d, np.log(weights / d**0.5) - a * means**2 / (2 * d)]
    cuts = [np.zeros(1)]
    for one, other in combinations(np.transpose(logs), 2):
        odds = one - other
        for root in np.roots(odds).real:
            slope = max(abs(2 * odds[0] * root + odds[1]), abs(odds[0]) ** 0.5)
            cuts.append(root + _SWITCH_WIDTHS / slope)
    return np.concatenate(cuts)
