"""Gaussian priors with a covariance, and mixtures of them."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
import scipy.special

from spikecli.core.linalg.operator import dense, diagonal
from spikecli.core.linalg.symmetric import principal_axes
from spikecli.core.priors.denoiser import Averages
from spikecli.core.priors.moment import Eigensystem, SecondMoment, independent_moment
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.types import Floats

_SINGLE_PRECISION_SNR = 300
"""Beyond this A times the variance, single precision cannot weigh the components."""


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


class _Stack(NamedTuple):
    """A mixture's components as arrays, the component first.

    They are taken from `centre` and in units of `unit`, so that no digits are spent on either.
    A component with fewer axes than the others is padded with zeros. `offsets` are the means
    along the axes.
    """

    centre: Floats
    unit: float
    log_weights: Floats
    means: Floats
    axes: Floats
    variances: Floats
    floors: Floats
    offsets: Floats

    @staticmethod
    def of(mixture: "Mixture", dtype: type) -> "_Stack":
        parts, unit = mixture.components, mixture.variance**0.5 or 1.0
        rank = max(len(one.axes) for one in parts)
        floors = np.array([one.floor for one in parts])
        axes: Floats = np.zeros((len(parts), rank, len(mixture.mean)), dtype)
        variances = np.repeat(floors[:, None], rank, axis=1)
        for index, one in enumerate(parts):
            axes[index, : len(one.axes)] = one.axes
            variances[index, : len(one.axes)] = one.variances
        means = (np.array([one.mean - mixture.mean for one in parts]) / unit).astype(dtype)
        return _Stack(
            mixture.mean,
            unit,
            np.log(mixture.weights),
            means,
            axes,
            (variances / unit**2).astype(dtype),
            (floors / unit**2).astype(dtype),
            np.matvec(axes, means),
        )


class MixturePosterior:
    """The posterior under exp(b·v − a‖v‖²/2) for each row of `b`. Each part is computed on use.

    One product serves all components. For component j, with r = B − Aμ_j and
    D = C_j(I + AC_j)⁻¹, the posterior mean is μ_j + Dr and

        log Z_j = B·μ_j − A‖μ_j‖²/2 + (rᵀDr − log det(I + AC_j))/2.
    """

    def __init__(self, stack: _Stack, b: Floats, a: float) -> None:
        self._stack = stack
        self._shift = (b - a * stack.centre / 2) @ stack.centre
        self._b = b = ((b - a * stack.centre) * stack.unit).astype(stack.axes.dtype, copy=False)
        a, (count, rank, p) = float(a * stack.unit**2), stack.axes.shape
        # D is `flat` times the identity, and `extra` more along each axis.
        self._flat = flat = stack.floors / (1 + a * stack.floors)
        self._extra = stack.variances / (1 + a * stack.variances) - flat[:, None]
        self._kept = 1 / (1 + a * stack.floors)
        self._along = (b @ stack.axes.reshape(-1, p).T).reshape(len(b), count, rank)
        self._along -= a * stack.offsets
        self._moves = self._along * self._extra
        self._b_b, self._b_mean = np.vecdot(b, b)[:, None], b @ stack.means.T
        self._mean_mean = np.vecdot(stack.means, stack.means)
        log_det = np.log1p(a * stack.variances).sum(1) + (p - rank) * np.log1p(a * stack.floors)
        square = flat * self._b_b + np.vecdot(self._moves, self._along)
        linear = self._kept * (self._b_mean - a * self._mean_mean / 2)
        self._logs = stack.log_weights + linear + (square - log_det) / 2

    @cached_property
    def log_evidence(self) -> Floats:
        """log E exp(b·v − a‖v‖²/2)."""
        return scipy.special.logsumexp(self._logs, axis=1) + self._shift

    @cached_property
    def mean(self) -> Floats:
        return self._stack.centre + self._stack.unit * self._centred_mean.astype(float, copy=False)

    @cached_property
    def variance(self) -> Floats:
        """Averaged over the entries."""
        flat, kept, p = self._flat, self._kept, self._b.shape[1]
        within = self._shares @ (flat + self._extra.sum(1) / p)
        # ‖kept·μ + flat·b + axesᵀmoves‖², without forming the mean under each component.
        squares = kept**2 * self._mean_mean + 2 * kept * flat * self._b_mean + flat**2 * self._b_b
        bases = self._stack.offsets + flat[:, None] * self._along
        squares += np.vecdot(self._moves, 2 * bases + self._moves)
        between = np.vecdot(self._shares, squares) - np.vecdot(*[self._centred_mean] * 2)
        between[np.count_nonzero(self._shares, axis=1) == 1] = 0  # and not its rounding error
        return self._stack.unit**2 * (within + np.maximum(between, 0) / p).astype(float)

    @cached_property
    def _shares(self) -> Floats:
        """Each component's probability. Most are lost in rounding, and are skipped as zeros."""
        shares = scipy.special.softmax(self._logs, axis=1).astype(self._b.dtype)
        return np.where(shares > np.finfo(shares.dtype).resolution, shares, 0)

    @cached_property
    def _centred_mean(self) -> Floats:
        shares, stack = self._shares, self._stack
        mean = (shares * self._kept) @ stack.means + (shares @ self._flat)[:, None] * self._b
        for index in np.flatnonzero(shares.any(axis=0)):
            rows = np.flatnonzero(shares[:, index])
            mean[rows] += (shares[rows, index, None] * self._moves[rows, index]) @ stack.axes[index]
        return mean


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

    def centred(self) -> "Mixture":
        """The Gaussian with no mean and the same second moment, which is what LAMP assumes."""
        return Mixture.of(self._matched)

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

    @cached_property
    def variance(self) -> float:
        """The variance of an entry, on average."""
        spreads = (np.mean(c.eigenvalues + (c.mean - self.mean) ** 2) for c in self.components)
        return float(self.weights @ list(spreads))

    def posterior(self, b: Floats, a: float, rough: bool = False) -> MixturePosterior:
        """That of each row of `b`. `rough` allows single precision, which is twice as fast."""
        single = rough and a * self.variance < _SINGLE_PRECISION_SNR
        return MixturePosterior(self._single if single else self._double, b, a)

    def estimates(self, y: Floats, a: float) -> Floats:
        """The mean for each row of y = v + N(0, I/a), to single precision."""
        return self.posterior(a * y, a, rough=True).mean

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        posterior = self.posterior(b[None], a)
        return posterior.mean[0], float(posterior.variance[0])

    @cached_property
    def _single(self) -> _Stack:
        return _Stack.of(self, np.float32)

    @cached_property
    def _double(self) -> _Stack:
        return _Stack.of(self, np.float64)
