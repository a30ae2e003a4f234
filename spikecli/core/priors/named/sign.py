"""The sign activation. Its two outputs make both the posterior and its averages cheap."""

import numpy as np
from scipy.special import erfcx, ndtr

from spikecli.core.linalg.quadrature import normal_density
from spikecli.core.priors.denoiser import Averages, Posterior, Precision
from spikecli.core.priors.named.piecewise import Piecewise
from spikecli.core.types import Floats

# Trapezoid nodes. The averages are even in t = ω/√V, so half of its line is enough.
_T = np.linspace(0, 9, 28)
_T_WEIGHTS = np.where(_T > 0, 2, 1) * _T[1]
_B = np.linspace(-1, 1, 129)


class Sign(Piecewise):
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
        parts = [_average(a[i : i + 8], q[i : i + 8], v[i : i + 8]) for i in range(0, len(a), 8)]
        return Averages(*np.concatenate(parts, axis=1))


def _average(a: Floats, q: Floats, v: Floats) -> Floats:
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
