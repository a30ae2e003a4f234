"""Piecewise-linear activations, whose posterior is a mixture of truncated Gaussians."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from scipy.special import erfcx, ndtr

from spikecli.core.linalg.quadrature import normal_density, panels
from spikecli.core.priors.denoiser import (
    Averages,
    Posterior,
    Precision,
    blend,
    log_evidence,
    softmax,
)
from spikecli.core.priors.named.activation import Activation
from spikecli.core.priors.named.truncated import interval, upper_tail
from spikecli.core.types import Floats

_STEPS = np.arange(-8, 9, 2)
"""Edges of quadrature panels, in standard deviations."""
_CACHED_NODES = 8192
"""Nodes evaluated at once, which stay in the processor's cache."""
# Trapezoid nodes for `Sign`. Its averages are even in t = ω/√V, so half of its line is enough.
_T = np.linspace(0, 9, 28)
_T_WEIGHTS = np.where(_T > 0, 2, 1) * _T[1]
_B = np.linspace(-1, 1, 129)


class Piecewise(Activation):
    """slopes[j]·x + offsets[j] between kinks j − 1 and j."""

    def __init__(
        self, kinks: Sequence[float], slopes: Sequence[float], offsets: Sequence[float]
    ) -> None:
        self.kinks = tuple(kinks)
        self._slopes, self._offsets = np.array(slopes, float), np.array(offsets, float)
        ends = pairwise([-np.inf, *kinks, np.inf])
        self._pieces = list(zip(ends, slopes, offsets, strict=True))
        # Where two inputs give one output the posterior switches sharply, and needs more nodes.
        self._folds = not np.all(np.diff(self(np.linspace(-8, 8, 400))) >= 0)
        self.seconds = 4e-3 * max(len(kinks), 1) ** 3 * (1 + 2 * self._folds)

    def __call__(self, x: Floats) -> Floats:
        piece = np.searchsorted(self.kinks, x)
        return self._slopes[piece] * x + self._offsets[piece]

    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior:
        return self._posterior(b, a, omega, v, density=False)[1]

    def _posterior(
        self, b: Floats, a: Any, omega: Floats, v: Any, density: bool
    ) -> tuple[Floats, Posterior]:
        log_weights, means, variances, gs, dgs = [], [], [], [], []
        for (low, high), slope, offset in self._pieces:
            output, d = slope * omega + offset, 1 + a * slope**2 * v
            width = (v / d) ** 0.5
            pull: Any = (b - a * output) * (slope / d) if slope else 0.0
            log_mass, t1, t2 = _restrict(low, high, omega + v * pull, width)
            log_weights.append(log_evidence(b, a, output, slope**2 * v, density) + log_mass)
            gs.append(pull + t1 * (width / v))
            dgs.append((t2 - 1) / (v * d) - a * slope**2 / d)
            means.append(output + (slope * v) * gs[-1] if slope else offset)
            variances.append((slope * width) ** 2 * t2 if slope else 0.0)
        shares, log_z = softmax(log_weights)
        return log_z, Posterior(*blend(shares, means, variances), *blend(shares, gs, dgs))

    def _integrate(self, a: float, q: float, v: float, rough: bool) -> Floats:
        """Two dimensions, ω and y = B/√A. Gauss–Hermite nodes miss the narrow features of both."""
        order = (7 if rough else 10) + 6 * self._folds
        spread = q**0.5
        edges = np.append(_STEPS, np.clip(self._cuts_in_omega(a, v) / spread, -8, 8))
        t, weights = self._halved(*panels(np.unique(edges), order))
        omega, weights = spread * t[:, None], (weights * normal_density(t))[:, None]

        kinks = np.array(self.kinks)
        limits = [self._slopes[s] * kinks + self._offsets[s] for s in (np.s_[:-1], np.s_[1:])]
        levels = np.unique([*limits[0], *limits[1]])
        y_edges = [a**0.5 * level + _STEPS + 0 * omega for level in levels] + [
            a**0.5 * (slope * omega + offset) + _STEPS * (1 + a * slope**2 * v) ** 0.5
            for _, slope, offset in self._pieces
            if slope
        ]
        y, y_weights = panels(np.sort(np.concatenate(y_edges, axis=1)), order)
        totals = np.zeros(4)
        rows = max(_CACHED_NODES // y.shape[1], 1)
        for part in (slice(start, start + rows) for start in range(0, len(omega), rows)):
            log_p, post = self._posterior(a**0.5 * y[part], a, omega[part], v, density=True)
            mass = weights[part] * y_weights[part] * np.exp(log_p)
            totals += [
                np.vdot(mass, f) for f in (post.mean**2, post.variance, post.g**2, -0.5 - log_p)
            ]
        return totals / (2 * np.pi) ** 0.5


def _restrict(low: float, high: float, centre: Floats, width: Any) -> tuple[Any, Any, Any]:
    if low == -np.inf and high == np.inf:
        return 0.0, 0.0, 1.0
    if high == np.inf:
        return upper_tail((low - centre) / width)
    if low == -np.inf:
        log_mass, mean, variance = upper_tail((centre - high) / width)
        return log_mass, -mean, variance
    return interval((low - centre) / width, (high - centre) / width)


class Linear(Piecewise):
    """The identity, whose posterior and averages have closed forms."""

    def __init__(self) -> None:
        super().__init__((), (1,), (0,))
        self.seconds, self.has_closed_form = 1e-7, True

    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior:
        d = 1 + a * v
        g = (b - a * omega) / d
        return Posterior(omega + v * g, np.full_like(g, v / d), g, np.full_like(g, -a / d))

    def average(self, a: Floats, q: Floats, v: Floats, rough: bool = False) -> Averages:
        d = 1 + a * v
        return Averages.of(q + a * v * v / d, v / d, a / d, np.log1p(a * v) / 2)


class Sign(Piecewise):
    """The sign activation. Its two outputs make both the posterior and its averages cheap."""

    def __init__(self) -> None:
        super().__init__((0,), (0, 0), (-1, 1))
        self.seconds = 4e-5

    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior:
        """mean = tanh(B + ½ logit Φ(t)), worked out for |t| and mirrored."""
        side, t = np.copysign(1.0, omega), np.abs(omega) * v**-0.5
        scaled, exponent = 0.5 * erfcx(t * 0.5**0.5), -0.5 * t * t
        gauss = np.exp(np.maximum(exponent, -700))
        likely = 1 - scaled * gauss
        agreement = np.tanh(side * b + 0.5 * (np.log(likely / scaled) - exponent))
        g = ((1 + agreement) * gauss / likely - (1 - agreement) / scaled) * (8 * np.pi * v) ** -0.5
        return Posterior(side * agreement, 1 - agreement**2, side * g, -g * (g + t * v**-0.5))

    def average(self, a: Floats, q: Floats, v: Floats, rough: bool = False) -> Averages:
        parts = [
            _sign_average(a[i : i + 8], q[i : i + 8], v[i : i + 8]) for i in range(0, len(a), 8)
        ]
        return Averages(*np.concatenate(parts, axis=1))


def _sign_average(a: Floats, q: Floats, v: Floats) -> Floats:
    """B has density N(B; 0, A) e^(−A/2) Z, with Z = Φ(t)e^B + Φ(−t)e^(−B).

    So the share of the prior variance 4Φ(t)Φ(−t) that is left is e^(−A/2) ∫ N(B; 0, A)/Z, an
    integral over |B| < 28 however large A is. For A < 1 the share removed is integrated instead.
    """
    spread = np.sqrt(q / v)[:, None]
    reach = np.minimum(spread, 1)
    t = reach * _T
    t_weights = _T_WEIGHTS * (reach / spread) * normal_density(t / spread)
    up, down = ndtr(t), ndtr(-t)
    prior = 4 * up * down

    deviation = np.sqrt(a)[:, None]
    b = np.minimum(10 * deviation, 28) * _B
    b_weights = (b[:, 1:2] - b[:, :1]) / deviation * normal_density(b / deviation)
    sides, tilts = np.stack([up, down], axis=2), np.exp(np.stack([b, -b], axis=1))
    z = sides @ tilts
    inverse = 1 / z
    decay = np.exp(-a / 2)[:, None]

    left = np.matvec(inverse, b_weights)
    removed = prior * decay * np.matvec(inverse, b_weights * np.sinh(b) ** 2)
    removed = np.where(deviation < 1, removed, 1 - decay * left)
    overlap = 2 / np.pi * np.arctan2(q, np.sqrt(v * (v + 2 * q))) + np.vecdot(
        t_weights, prior * removed
    )
    log_mmse = np.log(np.vecdot(t_weights, prior * left)) - a / 2
    gain = np.vecdot(t_weights, 4 * normal_density(t) ** 2 / prior * removed) / v

    # Z times the posterior's entropy is Z log Z less terms that separate in t and B.
    log_sides, tilted = np.log(sides), b_weights * tilts[:, 0]
    entropy = np.matvec(z * np.log(z), b_weights) - np.vecdot(tilted, b)[:, None]
    lost = (
        -np.vecdot(sides, log_sides) * (1 - decay * tilted.sum(axis=1)[:, None]) - decay * entropy
    )
    return np.array([np.log(overlap) - log_mmse, np.log(gain), np.vecdot(t_weights, lost)])
