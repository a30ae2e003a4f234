"""The prior of gains·v, for a spike v that is seen through a known gain on each entry.

Dividing each column of a matrix by its noise level makes the noise even, and the spike uneven in
this way. A message (B, A) to gains·v is the message (gains·B, gains²·A) to v.
"""

from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from spikecli.core.ensembles.network import Network
from spikecli.core.linalg.symmetric import principal_axes
from spikecli.core.priors.from_examples.correction import Correction
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.from_examples.selection import vouched
from spikecli.core.priors.gaussian import DiagonalGaussian, LowRankGaussian, Mixture
from spikecli.core.priors.moment import SecondMoment, independent_moment
from spikecli.core.priors.named.generative import Uncompressed
from spikecli.core.priors.named.separable import Separable
from spikecli.core.priors.prior import Prior
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.types import Floats

_SMALL_SIZE = 1500
"""Up to this length, diagonalising one p × p covariance takes about a second."""
_LEAST_GAIN = 0.1
"""Against a typical one. Dividing by less would blow up the error of a mixture's floor."""
_ROUNDING = 1e-14
"""Equal gains that were divided by their root mean square miss 1 by less than this."""


def with_gains(network: Network, gains: Floats) -> Network:
    """The network whose spike is gains·v, for v from `network`. Estimates are then of gains·v.

    `gains` has a non-negative number for each entry, and may hold zeros. The result is exact, but
    for a mixture's floor, which is taken as floor·mean(gains²) unless the mixture is one Gaussian
    that is short or of nearly full rank, and for a learned prior's network.
    """
    gains = np.asarray(gains, dtype=float)
    if gains.shape != (network.size,):
        raise ValueError(f"a spike of length {network.size} cannot take {gains.shape} gains")
    if not (np.isfinite(gains).all() and gains.min() >= 0 and gains.any()):
        raise ValueError("gains must be finite, not negative, and not all zero")
    if np.abs(gains - 1).max() < _ROUNDING:
        return network
    if network.weights:
        return replace(network, gains=gains if network.gains is None else gains * network.gains)
    return replace(network, base=_scaled(network.base, gains))


@dataclass(frozen=True, eq=False)
class _Scaled:
    """gains·v, where v has independent entries."""

    prior: Separable | Uncompressed
    gains: Floats

    @cached_property
    def mean(self) -> Floats:
        return self.gains * self.prior.mean

    @cached_property
    def rho(self) -> float:
        return float(np.mean(self._variances + self.mean**2))

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        return self.gains * self.prior.sample(size, rng)

    def second_moment(self, size: int) -> SecondMoment:
        has_mean = self.prior.second_moment(size).mean is not None
        atoms = self._variances if np.ptp(self._variances) else self._variances[:1]
        law = CovarianceLaw(atoms, (), self.rho)
        return independent_moment(self._variances, law, self.mean if has_mean else None)

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        mean, variance = self.prior.denoise_entries(self.gains * b, a * self.gains**2)
        return self.gains * mean, float(np.mean(self.gains**2 * variance))

    @cached_property
    def _variances(self) -> Floats:
        silent = np.zeros(len(self.gains))
        return self.gains**2 * self.prior.denoise_entries(silent, silent)[1]


@dataclass(frozen=True, eq=False)
class _ScaledCorrection(Correction):
    """A correction for gains·v, by a network that knows v under even noise.

    The network is told the noise of a typical entry. A noisier entry shows it the residual that
    pulls as hard at that noise, and a cleaner one, which needs less mending, takes less of its own.
    """

    gains: Floats

    def proposal(self, y: Floats, estimates: Floats, a: float, rough: bool) -> Floats:
        typical = float(np.median(self.gains[self.gains > 0]))
        gains = np.maximum(self.gains / typical, _LEAST_GAIN)
        weights = np.minimum(gains, 1 / gains) * (self.gains > 0)
        v = self.mean + (estimates - self.gains * self.mean) / (typical * gains)
        seen = v + weights * (y - estimates) / typical
        return typical * weights * super().proposal(seen, v, a * typical**2, rough)


def _scaled(prior: Prior, gains: Floats) -> Prior:
    match prior:
        case Separable() | Uncompressed():
            return _Scaled(prior, gains)
        case _Scaled():
            return _Scaled(prior.prior, gains * prior.gains)
        case DiagonalGaussian():
            return DiagonalGaussian(gains**2 * prior.eigenvalues)
        case Mixture():
            return _scaled_mixture(prior, gains)
        case LearnedPrior():
            return _scaled_learned(prior, gains)
    raise TypeError(f"a {type(prior).__name__} cannot take gains")


def _scaled_learned(prior: LearnedPrior, gains: Floats) -> LearnedPrior:
    """The network was trained under even noise, so it is tried again under these gains."""
    mixture, network = _scaled_mixture(prior.mixture, gains), prior.correction
    held = None if prior.held_out is None else gains * prior.held_out
    if network is None:
        return LearnedPrior(mixture, None, held)
    gains_in_all = gains * (network.gains if isinstance(network, _ScaledCorrection) else 1)
    parts = {field.name: getattr(network, field.name) for field in fields(Correction)}
    blind = _scaled_mixture(prior.blind, gains) if prior.blind else None
    return vouched(
        LearnedPrior(mixture, _ScaledCorrection(**parts, gains=gains_in_all), held, blind)
    )


def _scaled_mixture(prior: Mixture, gains: Floats) -> Mixture:
    alone = len(prior.components) == 1
    parts = (_scaled_gaussian(one, gains, alone) for one in prior.components)
    return Mixture(prior.weights, tuple(parts))


def _scaled_gaussian(one: LowRankGaussian, gains: Floats, alone: bool) -> LowRankGaussian:
    size, mean, power = len(gains), gains * one.mean, float(np.mean(gains**2))
    if not np.ptp(gains):
        return LowRankGaussian(mean, one.axes, power * one.variances, power * one.floor)
    root = np.sqrt(one.variances - one.floor)[:, None] * one.axes * gains
    if one.floor and alone and size <= max(_SMALL_SIZE, 2 * len(root)):
        whole = np.vstack([root, np.diag(one.floor**0.5 * gains)])
        return LowRankGaussian(mean, *principal_axes(whole))
    axes, variances = principal_axes(root)
    return LowRankGaussian(mean, axes, variances + power * one.floor, power * one.floor)
