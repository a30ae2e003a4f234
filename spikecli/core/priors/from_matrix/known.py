"""A known separable prior, placed on each component by a fitted scale and shift.

The scale is the component's strength, with its sign. The shift is what centring took away.
"""

from dataclasses import dataclass
from functools import partial

import numpy as np

from spikecli.core.priors.from_matrix.product import ProductPrior
from spikecli.core.priors.from_matrix.protocol import LEAST_VARIANCE, Family, Message
from spikecli.core.priors.from_matrix.scalar import Histogram, ScalarMixtures
from spikecli.core.priors.named.separable import Separable
from spikecli.core.types import Floats

_START_SCALES = np.array([1, -1, 0.7, -0.7, 1.4, -1.4])
"""Multiples of the scale that matches the variance, which is rough for a very sparse factor."""
_CHOOSING_STEPS, _REFITTING_STEPS = 30, 10
_LARGEST_CHANGE = 0.5
"""Share by which one step may change a scale, so that it keeps its sign."""


def known_family(law: Separable) -> Family:
    """Products whose columns all follow `law`."""
    if law.rho - law.mean**2 <= 0:
        raise ValueError("a known prior must allow more than one value")
    return partial(ProductPrior.fit, choose=partial(KnownShape.choose, law))


@dataclass(frozen=True)
class KnownShape:
    """Each column is shift + scale·(a draw from `law` less its mean). Both are (column, 1, 1)."""

    law: Separable
    scale: Floats
    shift: Floats

    @staticmethod
    def choose(law: Separable, message: Message) -> "KnownShape":
        starts, columns = len(_START_SCALES), message.values.shape[1]
        bins = Histogram.of(message).repeat(starts)
        mean, variance = bins.moments()
        scale = np.sqrt(np.maximum(variance, LEAST_VARIANCE) / (law.rho - law.mean**2))
        rivals = KnownShape(law, scale * np.tile(_START_SCALES, columns)[:, None, None], mean)
        for _ in range(_CHOOSING_STEPS):
            rivals = rivals._em_step(bins)
        _, likelihood = rivals.mixtures.assign(bins)
        best = likelihood.reshape(columns, starts).argmax(1) + starts * np.arange(columns)
        return KnownShape(law, rivals.scale[best], rivals.shift[best])

    def refit(self, message: Message) -> "KnownShape":
        shape, bins = self, Histogram.of(message)
        for _ in range(_REFITTING_STEPS):
            shape = shape._em_step(bins)
        return shape

    @property
    def mixtures(self) -> ScalarMixtures:
        weight, mean, variance = np.array(self.law.components, dtype=float).T[..., None]
        means = self.shift + self.scale * (mean - self.law.mean)
        everywhere = np.ones_like(means)
        variances = self.scale**2 * variance
        return ScalarMixtures(weight * everywhere, means, variances, everywhere, 0 * everywhere)

    def _em_step(self, bins: Histogram) -> "KnownShape":
        """One step of EM, with Fisher scoring on the shift and the log of the scale."""
        mixtures = self.mixtures
        counts, _ = mixtures.assign(bins)
        precision = 1 / (mixtures.variance + bins.noise)

        def total(values: Floats) -> Floats:
            return (counts * values).sum((1, 2), keepdims=True)

        residual, lever = bins.mean - mixtures.mean, mixtures.mean - self.shift
        signal_share = mixtures.variance * precision
        misfit = (residual**2 + bins.spread) * precision - 1
        shift_slope = total(precision * residual)
        scale_slope = total(precision * residual * lever + signal_share * misfit)
        shift_information, coupling = total(precision), total(precision * lever)
        scale_information = total(precision * lever**2 + 2 * signal_share**2)
        # The 1 is a weak prior on the step, for a column whose rows all sit on one point.
        growth = (scale_slope - coupling * shift_slope / shift_information) / (
            1 + scale_information - coupling**2 / shift_information
        )
        growth = np.clip(growth, -_LARGEST_CHANGE, _LARGEST_CHANGE)
        shift = self.shift + (shift_slope - coupling * growth) / shift_information
        return KnownShape(self.law, self.scale * (1 + growth), shift)
