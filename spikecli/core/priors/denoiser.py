"""What every denoiser returns. A message (B, A) is the likelihood exp(Bh − Ah²/2)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.types import Floats

Precision = Any
"""The A of a message: one number, or an array with one for each entry."""
TINY = 1e-300
"""Added under a logarithm, to keep it finite."""
NO_MEAN = 1e-10
"""A squared mean below this share of ρ counts as zero, as overlaps below it do."""


class Posterior(NamedTuple):
    """Mean and variance of an activation's output, g = ∂ log Z/∂ω, and dg = ∂g/∂ω."""

    mean: Floats
    variance: Floats
    g: Floats
    dg: Floats


class Averages(NamedTuple):
    """A denoiser averaged over the messages that the model sends it.

    `logit` is log(overlap/mmse), which keeps either accurate when it is small. `log_gain` is
    log E g², the information that a layer passes down. `information` is in nats.
    """

    logit: Floats
    log_gain: Floats
    information: Floats

    @staticmethod
    def of(overlap: Floats, mmse: Floats, gain: Floats, information: Floats) -> "Averages":
        logit = np.log(overlap + TINY) - np.log(mmse + TINY)
        # The cap is beyond anything that rounding can tell from exact recovery.
        return Averages(np.minimum(logit, 60), np.log(gain + TINY), information)


def softmax(log_weights: Sequence[Floats]) -> tuple[list[Floats], Floats]:
    """The normalised weights, and the log of their sum."""
    top = log_weights[0]
    for log_weight in log_weights[1:]:
        top = np.maximum(top, log_weight)
    weights = [np.exp(log_weight - top) for log_weight in log_weights]
    total = sum(weights[1:], weights[0])
    return [weight / total for weight in weights], top + np.log(total)


def blend(
    shares: Sequence[Floats], means: Sequence[Any], spreads: Sequence[Any]
) -> tuple[Floats, Floats]:
    """Mean and variance of a mixture, without subtracting large squares."""
    terms = [share * mean for share, mean in zip(shares, means, strict=True)]
    mean = sum(terms[1:], terms[0])
    terms = [w * (s + (m - mean) ** 2) for w, m, s in zip(shares, means, spreads, strict=True)]
    return mean, sum(terms[1:], terms[0])


def log_evidence(b: Floats, a: Floats, mean: Floats, variance: Floats, density: bool) -> Floats:
    """log E exp(Bh − Ah²/2) for Gaussian h.

    With `density`, B²/2A is taken off exactly. That leaves log √(2π)·p(y) for y = B/√A, which
    the averages need, and which would otherwise be lost to cancellation when A is large.
    """
    d, e = 1 + a * variance, b - a * mean
    if density:
        return e * e * (-0.5 / (a * d)) - 0.5 * np.log(d)
    return (b - 0.5 * a * mean) * mean + e * e * (0.5 * variance / d) - 0.5 * np.log(d)
