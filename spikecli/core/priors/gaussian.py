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
        """Mean and average variance for each row of `b`."""
        evidence = [one.evidence(b, a) for one in self.components]
        logs = np.array([log_z for log_z, _ in evidence]) + np.log(self.weights)[:, None]
        mean, square = np.zeros_like(b), np.zeros(len(b))
        for one, shares, (_, along) in zip(
            self.components, scipy.special.softmax(logs, axis=0), evidence, strict=True
        ):
            if (rows := np.flatnonzero(shares > 1e-16)).size:  # most components are ruled out
                own, variance = one.posterior(b[rows], a, along[rows])
                mean[rows] += shares[rows, None] * own
                square[rows] += shares[rows] * (variance + np.mean(own**2, axis=1))
        return mean, np.maximum(square - np.mean(mean**2, axis=1), 0)

    def estimate(self, b: Floats, a: float) -> tuple[Floats, float]:
        mean, variance = self.denoise(b[None], a)
        return mean[0], float(variance[0])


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
