"""The Plefka–Georges–Yedidia expansion: denoisers as series in the signal's free cumulants."""

import numpy as np
from scipy.special import eval_gegenbauer

from spikecli.core.channels.channel import Channel
from spikecli.core.extensive.limit import Limit
from spikecli.core.extensive.signals import Signal
from spikecli.core.types import Floats


def shrinkers(signal: Signal, y: Floats, delta: float, order: int) -> Floats:
    """ξ(y) under Gaussian noise, a row for each order from 2 to `order`.

    ξ = y − Δ(g₊ + g₋), where g± are the two roots of vg² − yg + 1 + Σ κ_j gʲ that the semicircle
    also has. Their sum is a residue at infinity, and the term of order k + 2 is

        Δ Σ_n (−1)ⁿ⁺¹/n · [tᵏ](Σ κ_{j+2} tʲ)ⁿ · v^(−n − (k+1)/2) · C⁽ⁿ⁾_{k+1}(y/2√v)

    with Gegenbauer's polynomials C. Order 3 is κ₃Δ(y² − v)/v³.
    """
    v, count = signal.variance + delta, order - 2
    series = np.append(0, signal.cumulants(count))
    terms, power = np.zeros((count + 1, len(y))), np.eye(count + 1)[0]
    terms[0] = y * signal.variance / v
    for n in range(1, count + 1):
        power = np.convolve(power, series)[: count + 1]
        for k in range(n, count + 1):
            weight = delta * (-1) ** (n + 1) / n * power[k] * v ** (-n - (k + 1) / 2)
            terms[k] += weight * eval_gegenbauer(k + 1, n, y / (2 * v**0.5))
    return np.cumsum(terms, axis=0)


def gaussian_error(signal: Signal, limit: Limit, delta: float, order: int) -> tuple[float, bool]:
    """The MSE at `order`, and whether the series has diverged by then.

    It has if it is worse than the linear estimator, or twice as far from the MMSE as it once was.
    """
    errors = np.array([limit.error_of(xi) for xi in shrinkers(signal, limit.y, delta, order)])
    excess = errors - limit.mmse
    slack = 1e-9 * limit.mmse
    return float(errors[-1]), bool(excess[-1] > min(excess[0], 2 * excess.min()) + slack)


def denoise(signal: Signal, channel: Channel, y: Floats, order: int) -> tuple[Floats, float]:
    """Order 2 or 3 for any channel, with the TAP free entropy per entry.

    Order 3 takes one step from ω = 0: iterated, it has no fixed point beyond small α.
    """
    b, omega = signal.variance, np.zeros_like(y)
    log_z, mean, _ = channel.posterior(y, omega, b)
    if not signal.symmetric:
        return mean, float(log_z.mean())
    m, cubic = len(y), 0.0
    apart = 1 - np.eye(m)
    if order == 3:
        coupling, g = signal.cumulants(1)[0] / m**0.5, apart * mean / b
        omega = coupling * apart * (g @ g)
        log_z, mean, _ = channel.posterior(y, omega, b)
        g = apart * (mean - omega) / b
        log_z, cubic = log_z - omega * g, coupling * np.vdot(g @ g, g) / 6
    return mean, float(np.vdot(apart, log_z) / 2 + cubic) / (m * (m - 1))


def channel_limits(signal: Signal, channel: Channel, order: int) -> tuple[float, float, bool]:
    """Order 2's MSE, the TAP free entropy to first order in α, and whether order 3 diverges.

    With F = E g², order 3 does more harm than good once κ₃·F exceeds the signal's spread.
    """
    b = signal.variance
    log_z, error = channel.averages(b, 0)
    fisher, skew = (b - error) / b**2, signal.cumulants(1)[0] * (order == 3)
    entropy = log_z / (1 + signal.symmetric) - skew**2 * fisher**3 / 12
    return error, entropy, bool((skew * fisher) ** 2 > b)
