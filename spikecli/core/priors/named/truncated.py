"""Log mass, mean and variance of a standard normal on an interval, stable far into the tails."""

import numpy as np
from scipy.special import erfcx

from spikecli.core.types import Floats

_ROOT_2_OVER_PI = (2 / np.pi) ** 0.5


def upper_tail(x: Floats) -> tuple[Floats, Floats, Floats]:
    """On (x, ∞). One erfcx serves both signs of x, and it is most of the cost."""
    scaled = erfcx(np.abs(x) * 0.5**0.5)
    exponent = -0.5 * x * x
    gauss = np.exp(np.maximum(exponent, -700))
    far = x > 0
    twice = np.where(far, scaled, 2 - scaled * gauss)
    mean = _ROOT_2_OVER_PI * np.where(far, 1.0, gauss) / twice
    variance = 1 - mean * (mean - x)
    if (remote := x > 100).any():
        inverse = x[remote] ** -2.0
        variance[remote] = inverse * (1 - inverse * (6 - 50 * inverse))
    return np.log(0.5 * twice) + exponent * far, mean, variance


def interval(x: Floats, y: Floats) -> tuple[Floats, Floats, Floats]:
    """On (x, y), mirrored first so that the two tails never nearly cancel."""
    flip = x + y < 0
    x, y = np.where(flip, -y, x), np.where(flip, -x, y)
    (log_x, mean_x, variance_x), (log_y, mean_y, variance_y) = upper_tail(x), upper_tail(y)
    log_ratio = np.minimum(log_y - log_x, -1e-300)
    ratio, kept = np.exp(log_ratio), np.maximum(-np.expm1(log_ratio), 1e-16)
    mean = np.clip((mean_x - ratio * mean_y) / kept, x, y)
    spread_x, spread_y = variance_x + (mean_x - mean) ** 2, variance_y + (mean_y - mean) ** 2
    variance = np.clip((spread_x - ratio * spread_y) / kept, 0, np.minimum((y - x) ** 2 / 4, 1))
    return log_x + np.log(kept), np.where(flip, -mean, mean), variance
