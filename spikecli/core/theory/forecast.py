"""State evolution for a learned prior, from signals that it has not seen.

Each signal is denoised once at each of a ladder of noise levels. That gives its squared overlap
ε(A) in a Gaussian channel of precision A, and the matrix returns A = q/Δ, or βq_u/Δ in the Wishart
model, to an estimate with q = ε‖v‖²/p. Each signal settles at a fixed point of its own. It is
sought from above, since from below one unlucky draw of the noise would trap it near zero. So this
is a forecast and not a limit: it would miss a hard phase.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from scipy.special import expit, logit

from spikecli.core.amp.slack import with_slack
from spikecli.core.priors.from_examples.mixture_fit import stream
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.rmt.geometry import Geometry, Wigner, Wishart
from spikecli.core.types import Floats

Denoiser = Callable[[Floats, float], Floats]
"""Estimates v from each row of y = v + N(0, I/A), given y and A."""
_LEVELS = np.geomspace(1e-4, 1e4, 21)
"""A times the signals' power. Between levels, logit ε is nearly linear in log A."""
_LEAST_ENTRIES, _ENOUGH_ROWS = 200_000, 200
"""Signals that fall short of both are repeated, each time with new noise."""
_MOST_STEPS, _TOLERANCE = 300, 1e-6
_U_PRECISIONS = np.geomspace(1e-8, 1e8, 161)
"""Where the denoiser of u is tabulated, over ρ_u."""
_ROUNDING = 1e-15


@dataclass(frozen=True, eq=False)
class Forecast:
    """Each signal's power ‖v‖²/p, and its logit ε at each precision in `levels`."""

    powers: Floats
    levels: Floats
    logits: Floats

    @staticmethod
    def of(
        denoise: Denoiser, signals: Floats, progress: Callable[[float], None] = lambda share: None
    ) -> "Forecast":
        copies = math.ceil(min(_LEAST_ENTRIES / signals.size, _ENOUGH_ROWS / len(signals)))
        signals = np.tile(signals, (copies, 1))
        noise = stream("forecast").standard_normal(signals.shape)
        squares, overlaps = np.vecdot(signals, signals), []
        powers = squares / signals.shape[1]
        levels = _LEVELS / powers.mean()
        for done, a in enumerate(levels):
            progress(done / len(levels))
            v = denoise(signals + noise / a**0.5, a)
            norms = np.vecdot(v, v) * squares
            overlaps.append(np.vecdot(v, signals) ** 2 / np.where(norms, norms, 1))
        clipped = np.clip(np.transpose(overlaps), _ROUNDING, 1 - _ROUNDING)
        return Forecast(powers, levels, logit(clipped))

    def overlaps(self, delta: float, beta: float = 1, prior_u: LatentPrior | None = None) -> Floats:
        """Each signal's squared overlap at its fixed point. Without `prior_u`, that of Wigner."""
        if prior_u:
            precisions = np.log(_U_PRECISIONS / prior_u.rho)
            shares = np.log(expit(prior_u.average(np.exp(precisions)).logit))
        overlaps = np.ones(len(self.powers))
        for _ in range(_MOST_STEPS):
            log_a = np.log(overlaps * self.powers / delta + _ROUNDING**2)
            if prior_u:
                log_a = np.interp(log_a, precisions, shares) + np.log(beta * prior_u.rho / delta)
            before, overlaps = overlaps, self._at(log_a)
            if np.abs(overlaps - before).max() < _TOLERANCE:
                break
        return overlaps

    def _at(self, log_a: Floats) -> Floats:
        """ε of each signal at its own A. Above the ladder, the last step's slope goes on."""
        ladder, rows = np.log(self.levels), np.arange(len(log_a))
        place = np.maximum((log_a - ladder[0]) / (ladder[1] - ladder[0]), 0)
        below = np.minimum(place.astype(int), len(ladder) - 2)
        low, high = self.logits[rows, below], self.logits[rows, below + 1]
        return expit(low + (place - below) * (high - low))


def amp_denoiser(prior: LearnedPrior) -> Denoiser:
    """What AMP does to y at its fixed point: the prior's estimate, moved towards y by the slack."""

    def denoise(y: Floats, a: float) -> Floats:
        posterior = prior.mixture.posterior(a * y, a, rough=True)
        signal = posterior.mean
        if prior.correction:
            signal = signal + prior.correction(y, signal, a, rough=True)
        return signal + with_slack(y, a, signal, posterior.variance)[1][:, None] * (y - signal)

    return denoise


def lamp_denoiser(prior: LearnedPrior) -> Denoiser:
    """LAMP is AMP for the centred Gaussian that has the prior's second moment."""
    return prior.mixture.centred().estimates


@dataclass(frozen=True)
class Forecasts:
    """What each method should reach on some signals, whose powers ‖v‖²/p are `powers`."""

    powers: Floats
    lamp: Forecast | None
    amp: Forecast | None

    def overlaps(
        self, forecast: Forecast | None, delta: float, beta: float, prior_u: LatentPrior | None
    ) -> tuple[Floats, Floats]:
        """The powers and the squared overlaps. Without `forecast`, PCA's, which are exact."""
        if forecast:
            return forecast.powers, forecast.overlaps(delta, beta, prior_u)
        geometry: Geometry = Wishart(beta) if prior_u else Wigner()
        power = self.powers * (prior_u.rho if prior_u else 1)
        return self.powers, geometry.overlap(geometry.strength(power, delta))
