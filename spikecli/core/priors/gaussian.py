"""Gaussian priors with a covariance, and mixtures of them."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import scipy.special

from spikecli.core.priors.denoiser import Averages
from spikecli.core.types import Floats


@dataclass(frozen=True, eq=False)
class Spectrum:
    """A centred Gaussian with this diagonal covariance. Its theory serves every rotation of it."""

    eigenvalues: Floats
    mean = 0.0
    is_symmetric = True

    @cached_property
    def rho(self) -> float:
        return float(self.eigenvalues.mean())

    @cached_property
    def chi(self) -> float:
        return float(np.mean(self.eigenvalues**2))

    def resized(self, size: int) -> "Spectrum":
        """Each eigenvalue repeated equally, as nearly as `size` allows."""
        picks = ((np.arange(size) + 0.5) * len(self.eigenvalues) / size).astype(int)
        return Spectrum(np.sort(self.eigenvalues)[picks])

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return np.sqrt(self.eigenvalues) * rng.standard_normal(size)

    def estimate(self, b: Floats, a: float) -> tuple[Floats, float]:
        variances = self.eigenvalues / (1 + a * self.eigenvalues)
        return variances * b, float(variances.mean())

    def average(self, a: Floats) -> Averages:
        snr = np.outer(a, self.eigenvalues)
        left = self.eigenvalues / (1 + snr)
        return Averages.of((snr * left).mean(1), left.mean(1), a, np.log1p(snr).mean(1) / 2)


@dataclass(frozen=True, eq=False)
class Gaussian:
    """Variances along the orthonormal rows of `axes`, and `floor` in every other direction."""

    mean: Floats
    axes: Floats
    variances: Floats
    floor: float = 0.0

    @property
    def eigenvalues(self) -> Floats:
        return np.append(self.variances, np.full(len(self.mean) - len(self.axes), self.floor))

    @cached_property
    def rho(self) -> float:
        return float(np.mean(self.eigenvalues + self.mean**2))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        along = np.sqrt(self.variances - self.floor) * rng.standard_normal(len(self.axes))
        return self.mean + along @ self.axes + self.floor**0.5 * rng.standard_normal(size)

    def denoise(self, b: Floats, a: float) -> tuple[Floats, Floats, float]:
        """log Z, mean and average variance, for one message or for a row of `b` each."""
        residual = b - a * self.mean
        flat = self.floor / (1 + a * self.floor)
        extra = self.variances / (1 + a * self.variances) - flat
        shift = flat * residual + (extra * (residual @ self.axes.T)) @ self.axes
        log_z = (b - a * self.mean / 2) @ self.mean + np.vecdot(residual, shift) / 2
        log_z -= np.log1p(a * self.eigenvalues).sum() / 2
        return log_z, self.mean + shift, flat + extra.sum() / len(self.mean)

    def scaled(self, factor: float) -> "Gaussian":
        return Gaussian(
            factor * self.mean, self.axes, factor**2 * self.variances, factor**2 * self.floor
        )


@dataclass(frozen=True, eq=False)
class Mixture:
    weights: Floats
    components: tuple[Gaussian, ...]

    @staticmethod
    def of(only: Gaussian) -> "Mixture":
        return Mixture(np.ones(1), (only,))

    @cached_property
    def mean(self) -> Floats:
        return self.weights @ np.array([one.mean for one in self.components])

    @cached_property
    def rho(self) -> float:
        return float(self.weights @ [one.rho for one in self.components])

    @cached_property
    def second_moment(self) -> Gaussian:
        """The centred Gaussian whose covariance is E vvᵀ."""
        rows, floor = [], 0.0
        for weight, one in zip(self.weights, self.components, strict=True):
            along = np.sqrt(weight * (one.variances - one.floor))[:, None] * one.axes
            rows += [weight**0.5 * one.mean[None], along]
            floor += weight * one.floor
        axes, variances = principal_axes(np.concatenate(rows))
        return Gaussian(np.zeros_like(self.mean), axes, variances + floor, floor)

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.components[rng.choice(len(self.weights), p=self.weights)].sample(size, rng)

    def denoise(self, b: Floats, a: float) -> tuple[Floats, Floats]:
        """Mean and average variance, for one message or for a row of `b` each."""
        parts = [one.denoise(b, a) for one in self.components]
        log_z, means, variances = (np.array(part) for part in zip(*parts, strict=True))
        shares = scipy.special.softmax(log_z.T + np.log(self.weights), axis=-1).T
        mean = (shares[..., None] * means).sum(axis=0)
        between = (shares * ((means - mean) ** 2).mean(axis=-1)).sum(axis=0)
        return mean, between + variances @ shares

    def estimate(self, b: Floats, a: float) -> tuple[Floats, float]:
        mean, variance = self.denoise(b, a)
        return mean, float(variance)

    def scaled(self, factor: float) -> "Mixture":
        return Mixture(self.weights, tuple(one.scaled(factor) for one in self.components))


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Eigenvectors, as rows, and positive eigenvalues of rowsᵀrows, the largest first."""
    if len(rows) < rows.shape[1]:
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        return positive_part(singular[::-1] ** 2, axes[::-1].T)
    return positive_part(*np.linalg.eigh(rows.T @ rows))


def positive_part(eigenvalues: Floats, eigenvectors: Floats) -> tuple[Floats, Floats]:
    """The output of `eigh` without its null space, as `principal_axes` gives it."""
    kept = np.flatnonzero(eigenvalues > 1e-12 * eigenvalues[-1])[::-1]
    return np.ascontiguousarray(eigenvectors.T[kept]), eigenvalues[kept]
