"""Separable priors: independent entries, each from a mixture of Gaussians and point masses."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.quadrature import panels
from spikecli.core.priors.denoiser import NO_MEAN, Averages, Precision, blend, log_evidence, softmax
from spikecli.core.priors.moment import SecondMoment, independent_moment
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.types import Floats


class Component(NamedTuple):
    weight: float
    mean: float
    variance: float


@dataclass(frozen=True)
class Separable:
    """Independent entries, each from the same mixture of Gaussians and point masses."""

    components: tuple[Component, ...]

    @staticmethod
    def of(*components: tuple[float, float, float]) -> "Separable":
        """From (weight, mean, variance), as floats: an integer moment would make integer arrays."""
        return Separable(tuple(Component(*map(float, one)) for one in components if one[0] > 0))

    @cached_property
    def mean(self) -> float:
        return sum(w * m for w, m, _ in self.components)

    @cached_property
    def rho(self) -> float:
        return sum(w * (m * m + v) for w, m, v in self.components)

    @property
    def eigenvalues(self) -> Floats:
        return np.array([self.rho - self.mean**2])

    @property
    def seconds(self) -> float:
        return 2e-5 * (len(self.components) ** 2 - 1)

    @property
    def third_moment(self) -> float:
        return sum(w * m * (m * m + 3 * v) for w, m, v in self.components)

    @property
    def is_symmetric(self) -> bool:
        return sorted(self.components) == sorted((w, -m, v) for w, m, v in self.components)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        weights, means, variances = np.array(self.components, dtype=float).T
        chosen = rng.choice(len(weights), size, p=weights / weights.sum())
        return means[chosen] + np.sqrt(variances[chosen]) * rng.standard_normal(size)

    def resized(self, size: int) -> "Separable":
        return self

    def second_moment(self, size: int) -> SecondMoment:
        mean = np.full(size, self.mean) if self.mean**2 > NO_MEAN * self.rho else None
        law = CovarianceLaw(self.eigenvalues, (), self.rho)
        return independent_moment(np.full(size, self.eigenvalues[0]), law, mean)

    def posterior(
        self, b: Floats, a: Precision, density: bool = False
    ) -> tuple[Floats, Floats, Floats]:
        """log Z, mean and variance of each entry. The precision `a` may differ by entry."""
        shares, log_z = softmax(
            [np.log(w) + log_evidence(b, a, m, v, density) for w, m, v in self._arrays]
        )
        means = [(m + v * b) / (1 + a * v) for _, m, v in self._arrays]
        return log_z, *blend(shares, means, [v / (1 + a * v) for _, _, v in self._arrays])

    def denoise_entries(self, b: Floats, a: Precision) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each entry."""
        return self.posterior(b, a)[1:]

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        if len(self.components) == 1:
            _, m, v = self.components[0]
            return (m + v * b) / (1 + a * v), v / (1 + a * v)
        mean, variance = self.denoise_entries(b, a)
        return mean, float(variance.mean())

    def average(self, a: Floats) -> Averages:
        if len(self.components) == 1:
            _, m, v = self.components[0]
            return Averages.of(
                m * m + a * v * v / (1 + a * v), v / (1 + a * v), a, np.log1p(a * v) / 2
            )
        parts = [self._integrate(part[:, None]) for part in np.array_split(a, len(a) // 32 + 1)]
        overlap, mmse, information = np.concatenate(parts, axis=1)
        return Averages.of(overlap, mmse, a, information)

    def _integrate(self, a: Floats) -> Floats:
        """One integral over y = B/√A, on panels that follow each component's Gaussian."""
        steps = np.arange(-9, 10)
        edges = [np.sqrt(a) * m + steps * np.sqrt(1 + a * v) for _, m, v in self.components]
        y, weights = panels(np.sort(np.concatenate(edges, axis=1)), 20)
        log_p, mean, variance = self.posterior(np.sqrt(a) * y, a, density=True)
        mass = weights * np.exp(log_p) / np.sqrt(2 * np.pi)
        return np.array([(mass * f).sum(axis=1) for f in (mean**2, variance, -0.5 - log_p)])

    @cached_property
    def _arrays(self) -> Floats:
        return np.array(self.components, dtype=float)


SEPARABLE: dict[str, Callable[[float], Separable]] = {
    "gaussian": lambda s: Separable.of((1, 0, 1)),
    "rademacher": lambda s: Separable.of((0.5, 1, 0), (0.5, -1, 0)),
    "gauss-bernoulli": lambda s: Separable.of((1 - s, 0, 0), (s, 0, 1)),
    "sparse-rademacher": lambda s: Separable.of((1 - s, 0, 0), (s / 2, 1, 0), (s / 2, -1, 0)),
    "bernoulli": lambda s: Separable.of((1 - s, 0, 0), (s, 1, 0)),
}
"""Each takes the sparsity. The sparse ones are not normalised: their ρ is the sparsity."""
GAUSSIAN = SEPARABLE["gaussian"](1)
