"""How each entry is observed, and its posterior when the prior is N(ω, b)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spikecli.core.linalg.quadrature import gaussian_rule, panels
from spikecli.core.priors.denoiser import blend, softmax
from spikecli.core.priors.truncated import upper_tail
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Channel(ABC):
    delta: float

    @abstractmethod
    def sample(self, s: Floats, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def posterior(self, y: Floats, omega: Floats, b: float) -> tuple[Floats, Floats, Floats]:
        """log Z, mean and variance."""

    @abstractmethod
    def averages(self, b: float, spread: float) -> tuple[float, float]:
        """E log Z and E variance, when ω ~ N(0, `spread`) and the prior is right."""

    def observe(self, s: Floats, symmetric: bool, rng: np.random.Generator) -> Floats:
        y = self.sample(s, rng)
        return np.where(np.tri(len(y), dtype=bool), y, y.T) if symmetric else y

    def _noisy(self, s: Floats, rng: np.random.Generator) -> Floats:
        return s + self.delta**0.5 * rng.standard_normal(s.shape)


@dataclass(frozen=True)
class Missing(Channel):
    """Gaussian noise, after which each entry is kept with probability `keep`, or else is NaN."""

    keep: float = 1.0

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return np.where(rng.random(s.shape) < self.keep, self._noisy(s, rng), np.nan)

    def posterior(self, y: Floats, omega: Floats, b: float) -> tuple[Floats, Floats, Floats]:
        seen, total = ~np.isnan(y), b + self.delta
        surprise = np.where(seen, y - omega, 0)
        log_z = -0.5 * (surprise**2 / total + seen * np.log(2 * np.pi * total))
        return log_z, omega + b / total * surprise, np.where(seen, b * self.delta / total, b)

    def averages(self, b: float, spread: float) -> tuple[float, float]:
        log_z = -self.keep * np.log(2 * np.pi * np.e * (b + self.delta)) / 2
        return log_z, b * (self.delta + (1 - self.keep) * b) / (b + self.delta)


class Gaussian(Missing):
    def observe(self, s: Floats, symmetric: bool, rng: np.random.Generator) -> Floats:
        noise = rng.standard_normal(s.shape)
        return s + self.delta**0.5 * ((noise + noise.T) * 0.5**0.5 if symmetric else noise)


class Sign(Channel):
    """The sign of the entry after Gaussian noise."""

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return np.copysign(1.0, self._noisy(s, rng))

    def posterior(self, y: Floats, omega: Floats, b: float) -> tuple[Floats, Floats, Floats]:
        width = (b + self.delta) ** 0.5
        log_z, mean, variance = upper_tail(-y * omega / width)
        return log_z, omega + y * mean * (b / width), b - (1 - variance) * (b / width) ** 2

    def averages(self, b: float, spread: float) -> tuple[float, float]:
        cuts = np.arange(-8, 9, 2) * (b + self.delta) ** 0.5
        t, weights = gaussian_rule(np.array(0.0), spread**0.5 + 1e-100, 0.5, cuts)
        log_z, _, variance = self.posterior(np.ones_like(t), spread**0.5 * t, b)
        weights = 2 * weights * np.exp(log_z)
        return weights @ log_z, weights @ variance


class Laplace(Channel):
    """Additive Laplace noise of variance Δ."""

    def sample(self, s: Floats, rng: np.random.Generator) -> Floats:
        return s + rng.laplace(scale=(self.delta / 2) ** 0.5, size=s.shape)

    def posterior(self, y: Floats, omega: Floats, b: float) -> tuple[Floats, Floats, Floats]:
        """The entry lies above y or below it, and on each side is a truncated Gaussian."""
        rate, width = (2 / self.delta) ** 0.5, b**0.5
        log_weights, means, variances = [], [], []
        for side in (1, -1):
            gap = side * (y - omega)
            log_mass, mean, variance = upper_tail(gap / width + rate * width)
            log_weights.append(log_mass + rate * gap + (rate**2 * b / 2 + np.log(rate / 2)))
            means.append(omega + side * (width * mean - rate * b))
            variances.append(b * variance)
        shares, log_z = softmax(log_weights)
        return log_z, *blend(shares, means, variances)

    def averages(self, b: float, spread: float) -> tuple[float, float]:
        edges = np.append(np.arange(10) * b**0.5, np.arange(0, 30, 2) * self.delta**0.5)
        y, weights = panels(np.unique(edges), 12)
        log_z, _, variance = self.posterior(y, np.zeros_like(y), b)
        weights = 2 * weights * np.exp(log_z)
        return weights @ log_z, weights @ variance
