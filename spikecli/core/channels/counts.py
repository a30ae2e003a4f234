"""Counts and links, whose mean is a base rate plus a multiple of the signal."""

from abc import abstractmethod
from dataclasses import dataclass
from typing import ClassVar

import numpy as np
from scipy.special import gammaln, xlog1py, xlogy

from spikecli.core.channels.channel import Channel
from spikecli.core.types import Floats


@dataclass(frozen=True)
class RateChannel(Channel):
    """y has the mean `rate` + κs, kept within 0 and `greatest`. κ is such that Δ_eff = Δ."""

    rate: float
    greatest: ClassVar[float]

    @property
    @abstractmethod
    def variance(self) -> float:
        """The variance of y, without a signal."""

    def scored(self, y: Floats) -> Floats:
        return (y - self.rate) / self._slope

    def clips(self, s: Floats) -> int:
        return int(np.count_nonzero(self._mean(s) != self.rate + self._slope * s))

    @property
    def _slope(self) -> float:
        return float((self.variance / self.delta) ** 0.5)

    def _mean(self, s: Floats) -> Floats:
        return np.clip(self.rate + self._slope * s, 0, self.greatest)


class PoissonChannel(RateChannel):
    """Poisson counts."""

    greatest = np.inf

    @property
    def variance(self) -> float:
        return self.rate

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return rng.poisson(self._mean(s)).astype(float)

    def log_likelihood(self, y: Floats, s: Floats) -> Floats:
        mean = self._mean(s)
        return xlogy(y, mean) - mean - gammaln(y + 1)


class BernoulliChannel(RateChannel):
    """The links of a graph. With labels as the spike, this is the dense stochastic block model."""

    greatest = 1.0

    @property
    def variance(self) -> float:
        return self.rate * (1 - self.rate)

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return (rng.random(s.shape) < self._mean(s)).astype(float)

    def log_likelihood(self, y: Floats, s: Floats) -> Floats:
        mean = self._mean(s)
        return xlogy(y, mean) + xlog1py(1 - y, -mean)
