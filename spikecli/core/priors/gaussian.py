"""Gaussian priors with a covariance, and mixtures of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.special

from spikecli.core.linalg.operator import dense, diagonal
from spikecli.core.linalg.principal import principal_axes
from spikecli.core.priors.denoiser import Averages
from spikecli.core.priors.moment import Eigensystem, SecondMoment, independent_moment
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.types import Floats


@dataclass(frozen=True, eq=False)
class DiagonalGaussian:
    """A centred Gaussian with this diagonal covariance. Its theory serves every rotation of it.

    `source` is the prior that this one was resized from, whose spectrum is the limit of its own.
    """

    eigenvalues: Floats
    source: "DiagonalGaussian | None" = None
    mean = 0.0
    third_moment = 0.0
    is_symmetric = True

    @cached_property
    def rho(self) -> float:
        return float(self.eigenvalues.mean())

    @property
    def seconds(self) -> float:
        return 2e-8 * len(self.eigenvalues)

    def resized(self, size: int) -> "DiagonalGaussian":
        """Each eigenvalue repeated equally, as nearly as `size` allows."""
        picks = ((np.arange(size) + 0.5) * len(self.eigenvalues) / size).astype(int)
        return DiagonalGaussian(np.sort(self.eigenvalues)[picks], self)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return np.sqrt(self.eigenvalues) * rng.standard_normal(size)

    def second_moment(self, size: int) -> SecondMoment:
        limit = self.source or self
        return independent_moment(self.eigenvalues, CovarianceLaw(limit.eigenvalues, (), limit.rho))

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        variances = self.eigenvalues / (1 + a * self.eigenvalues)
        return variances * b, float(variances.mean())

    def average(self, a: Floats) -> Averages:
        snr = np.outer(a, self.eigenvalues)
        left = self.eigenvalues / (1 + snr)
        return Averages.of((snr * left).mean(1), left.mean(1), a, np.log1p(snr).mean(1) / 2)


@dataclass(frozen=True, eq=False)
class LowRankGaussian:
    """A Gaussian with `variances` along the orthonormal rows of `axes`, and `floor` across them."""

    mean: Floats
    axes: Floats
    variances: Floats
    floor: float = 0.0

    @cached_property
    def eigenvalues(self) -> Floats:
        return np.append(self.variances, np.full(len(self.mean) - len(self.axes), self.floor))

    @cached_property
    def rho(self) -> float:
        return float(np.mean(self.eigenvalues + self.mean**2))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        along = np.sqrt(self.variances - self.floor) * rng.standard_normal(len(self.axes))
        return self.mean + along @ self.axes + self.floor**0.5 * rng.standard_normal(size)

    def evidence(self, b: Floats, a: float) -> tuple[Floats, Floats]:
        """log Z of each row of `b`, and the coordinates that `posterior` goes on from."""
        residual = b - a * self.mean
        along, (flat, extra) = residual @ self.axes.T, self._shrinkage(a)
        square = flat * np.vecdot(residual, residual) + along**2 @ extra
        log_z = (b - a * self.mean / 2) @ self.mean + (
            square - np.log1p(a * self.eigenvalues).sum()
        ) / 2
        return log_z, along

    def posterior(self, b: Floats, a: float, along: Floats) -> tuple[Floats, float]:
        """The mean for each row of `b`, and the average variance."""
        flat, extra = self._shrinkage(a)
        mean = self.mean + flat * (b - a * self.mean) + (extra * along) @ self.axes
        return mean, flat + extra.sum() / len(self.mean)

    def _shrinkage(self, a: float) -> tuple[float, Floats]:
        """The posterior variance off the axes, and what each axis has beyond it."""
        flat = self.floor / (1 + a * self.floor)
        return flat, self.variances / (1 + a * self.variances) - flat


@dataclass(frozen=True, eq=False)
class Mixture:
    """A mixture of Gaussians over whole vectors, as learned from examples."""

    weights: Floats
    components: tuple[LowRankGaussian, ...]

    @staticmethod
    def of(only: LowRankGaussian) -> "Mixture":
        return Mixture(np.ones(1), (only,))

    @cached_property
    def mean(self) -> Floats:
        return self.weights @ np.array([one.mean for one in self.components])

    @cached_property
    def rho(self) -> float:
        return float(self.weights @ [one.rho for one in self.components])

    @cached_property
    def _matched(self) -> LowRankGaussian:
        """The centred Gaussian whose covariance is E vvᵀ."""
        rows, floor = [], 0.0
        for weight, one in zip(self.weights, self.components, strict=True):
            along = np.sqrt(weight * (one.variances - one.floor))[:, None] * one.axes
            rows += [weight**0.5 * one.mean[None], along]
            floor += weight * one.floor
        axes, variances = principal_axes(np.concatenate(rows))
        return LowRankGaussian(np.zeros_like(self.mean), axes, variances + floor, floor)

    def second_moment(self, size: int) -> SecondMoment:
        matched = self._matched
        eigenvalues, norms = matched.eigenvalues, matched.variances - matched.floor
        factor = dense(matched.axes.T * np.sqrt(norms))
        if matched.floor:
            factor = factor.beside(diagonal(np.full(size, matched.floor**0.5)))
            norms = np.append(norms, np.full(size, matched.floor))
        return SecondMoment(
            factor,
            norms,
            CovarianceLaw(eigenvalues, (), float(eigenvalues.mean())),
            self.mean if self.mean.any() else None,
            templates=tuple(one.mean for one in self.components if len(self.components) > 1),
            diagonalize=lambda count: Eigensystem(eigenvalues, matched.axes[:count]),
        )

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.components[rng.choice(len(self.weights), p=self.weights)].sample(size, rng)

    def denoise_rows(self, b: Floats, a: float) -> tuple[Floats, Floats]:
        """Mean and average variance for each row of `b`."""
        evidence = [one.evidence(b, a) for one in self.components]
        logs = np.array([log_z for log_z, _ in evidence]) + np.log(self.weights)[:, None]
        mean, square = np.zeros_like(b), np.zeros(len(b))
        for one, shares, (_, along) in zip(
            self.components, scipy.special.softmax(logs, axis=0), evidence, strict=True
        ):
            if (rows := np.flatnonzero(shares > 1e-16)).size:  # most components are ruled out
                estimate, variance = one.posterior(b[rows], a, along[rows])
                mean[rows] += shares[rows, None] * estimate
                square[rows] += shares[rows] * (variance + np.mean(estimate**2, axis=1))
        return mean, np.maximum(square - np.mean(mean**2, axis=1), 0)

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        mean, variance = self.denoise_rows(b[None], a)
        return mean[0], float(variance[0])
