"""How each entry is observed, and its posterior when the prior is N(ω, b)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from spikecli.core.types import Floats


@dataclass(frozen=True)
class Channel(ABC):
    """The distribution of an observed entry y given the signal's entry s, with noise variance Δ."""

    delta: float

    @abstractmethod
    def sample(self, s: Floats, rng: np.random.Generator) -> Floats: ...

    @abstractmethod
    def posterior(self, y: Floats, omega: Floats, b: float) -> tuple[Floats, Floats, Floats]:
        """log Z, mean and variance of each s ~ N(ω, b), given its y."""

    @abstractmethod
    def averages(self, b: float, spread: float) -> tuple[float, float]:
        """E log Z and E variance, when ω ~ N(0, `spread`) and the prior is right."""

    def observe(self, s: Floats, symmetric: bool, rng: np.random.Generator) -> Floats:
        y = self.sample(s, rng)
        return np.where(np.tri(len(y), dtype=bool), y, y.T) if symmetric else y

    def _noisy(self, s: Floats, rng: np.random.Generator) -> Floats:
        return s + self.delta**0.5 * rng.standard_normal(s.shape)
