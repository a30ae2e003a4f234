"""The prior of the spike: a latent vector and any number of random layers, from none."""

from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.quadrature import gaussian_rule
from spikecli.core.priors.denoiser import NO_MEAN, Posterior, Precision
from spikecli.core.priors.gaussian import DiagonalGaussian
from spikecli.core.priors.moment import SecondMoment, independent_moment
from spikecli.core.priors.named.activation import Activation
from spikecli.core.priors.named.piecewise import Linear
from spikecli.core.priors.named.separable import Separable
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.rmt.covariance_law import CovarianceLaw, Stage
from spikecli.core.types import Floats

_LINEAR = Linear()


class Response(NamedTuple):
    """E φ, Var φ and E φ′ over x ~ N(ω, V)."""

    mean: Floats
    variance: Floats
    slope: Floats


@dataclass(frozen=True)
class Layer:
    """h ↦ φ(Wh/√k + √noise·ε)."""

    activation: Activation
    noise: float = 0.0

    def apply(self, x: Floats, rng: np.random.Generator) -> Floats:
        if self.noise:
            x = x + self.noise**0.5 * rng.standard_normal(len(x))
        return self.activation(x)

    def denoise(self, b: Floats, a: Precision, omega: Floats, v: float) -> Posterior:
        return self.activation.denoise(b, a, omega, v + self.noise)

    def response(self, omega: Floats, v: float) -> Response:
        silent, step = np.zeros_like(omega), 3e-3 * (v + self.noise) ** 0.5
        here = self.denoise(silent, 0.0, omega, v)
        means = [self.denoise(silent, 0.0, omega + j * step, v).mean for j in (-2, -1, 1, 2)]
        slope = (8 * (means[2] - means[1]) - (means[3] - means[0])) / (12 * step)
        return Response(here.mean, here.variance, slope)

    def skew(self, rho: float) -> tuple[float, float]:
        """E φ″ and E φ³ over a centred input of variance `rho`."""
        variance = rho + self.noise
        t, weights = gaussian_rule(np.array(0.0), variance**0.5, 0.05, self.activation.kinks)
        h = self.activation(variance**0.5 * t)
        return weights @ (h * (t * t - 1)) / variance, weights @ h**3


class Level(NamedTuple):
    """Moments of one hidden vector, per entry.

    `mean` is E h over everything. `known` is the mean square of E[h | weights]: the overlap that
    needs no data. `gain` is the mean square of E φ′ in the layer below.
    """

    rho: float
    mean: float
    known: float
    gain: float


@dataclass(frozen=True)
class LayeredPrior:
    """A latent prior and the layers above it, as the theory sees them: without their weights.

    `widths` are k₂/k, …, p/k: one for each layer, ending in α.
    """

    latent: LatentPrior
    layers: tuple[Layer, ...] = ()
    widths: tuple[float, ...] = ()

    @cached_property
    def levels(self) -> tuple[Level, ...]:
        return _levels(self.latent, self.layers)

    @property
    def rho(self) -> float:
        return self.levels[-1].rho

    @property
    def ratios(self) -> tuple[float, ...]:
        """Outputs per input of each layer."""
        return tuple(above / below for below, above in pairwise((1, *self.widths)))

    @property
    def is_centred(self) -> bool:
        return not any(level.known for level in self.levels)

    @property
    def is_symmetric(self) -> bool:
        """Whether v and −v are equally likely."""
        return self.latent.is_symmetric and all(layer.activation.is_odd for layer in self.layers)

    @cached_property
    def chi(self) -> float:
        """tr(Σ²)/p of the covariance: χ ← variance² + ratio·gain²·χ at each layer."""
        chi = float(np.mean(self.latent.eigenvalues**2))
        for level, ratio in zip(self.levels[1:], self.ratios, strict=True):
            chi = (level.rho - level.known) ** 2 + ratio * level.gain**2 * chi
        return chi

    @cached_property
    def covariance_law(self) -> CovarianceLaw:
        """The limiting spectrum of the covariance, with each layer linearised."""
        variances = [level.rho - level.known for level in self.levels]
        atoms, exact = self.latent.eigenvalues, True
        stages: list[Stage] = []
        for index, (layer, ratio) in enumerate(zip(self.layers, self.ratios, strict=True)):
            gain, variance = self.levels[index + 1].gain, variances[index + 1]
            exact &= layer.activation.is_linear or not self.levels[index].known
            floor = variance - gain * variances[index]
            stages.append(Stage(ratio, gain, floor if floor > 1e-9 * variance else 0.0))
            if ratio == 0 or gain * variances[index] < 1e-12 * variance:
                atoms, stages = np.array([variance]), []
        return CovarianceLaw(atoms, tuple(stages), self.rho, exact)

    def skew_coefficients(self) -> list[float]:
        """c = ½ E h³ · E φ″ · E φ′ of each layer, for a prior with no mean."""
        if not self.is_centred or self.is_symmetric:
            return [0.0] * len(self.layers)
        third, coefficients = self.latent.third_moment, []
        for layer, level in zip(self.layers, self.levels, strict=False):
            curvature, cube = layer.skew(level.rho)
            c = third * curvature * layer.response(np.zeros(1), level.rho).slope[0] / 2
            coefficients.append(c if abs(c) > 1e-9 else 0.0)
            third = cube
        return coefficients


def gaussian_equivalent(law: CovarianceLaw) -> LayeredPrior:
    """A network of linear layers whose second moment has this spectrum. Gains move to its input."""
    gains = np.cumprod([1.0, *(stage.gain for stage in reversed(law.stages))])[::-1]
    latent: LatentPrior = DiagonalGaussian(gains[0] * law.atoms)
    if len(law.atoms) == 1:
        known = max(law.rho - law.moments[0], 0)
        latent = Separable.of((1, known**0.5, gains[0] * law.atoms[0]))
    stages = zip(law.stages, gains[1:], strict=True)
    layers = tuple(Layer(_LINEAR, stage.floor * gain) for stage, gain in stages)
    return LayeredPrior(latent, layers, tuple(np.cumprod([stage.ratio for stage in law.stages])))


@lru_cache(maxsize=256)
def _levels(latent: LatentPrior, layers: tuple[Layer, ...]) -> tuple[Level, ...]:
    def level(rho: float, mean: float, known: float, gain: float) -> Level:
        return Level(rho, *((mean, known) if known > NO_MEAN * rho else (0.0, 0.0)), gain)

    levels = [level(latent.rho, latent.mean, latent.mean**2, 0.0)]
    for layer in layers:
        rho, _, known, _ = levels[-1]
        t, weights = np.zeros(1), np.ones(1)
        if known:
            step = 0.4 * min(1, ((rho - known + layer.noise) / known) ** 0.5)
            t, weights = gaussian_rule(np.array(0.0), known**0.5, step)
        mean, variance, slope = layer.response(known**0.5 * t, rho - known)
        moments = np.array([mean**2 + variance, mean, mean**2, slope**2]) @ weights
        levels.append(level(*moments.tolist()))
    return tuple(levels)


@dataclass(frozen=True)
class Uncompressed:
    """The prior of v at α = 0: with endless inputs, the last layer's units are independent.

    `omega` is the part of each unit's input that the weights fix.
    """

    prior: LayeredPrior
    omega: Floats

    @property
    def rho(self) -> float:
        return self.prior.rho

    @cached_property
    def mean(self) -> Floats:
        return self.prior.layers[-1].response(self.omega, self._spread).mean

    def sample(self, size: int, rng: np.random.Generator) -> Floats:
        inputs = self.omega + self._spread**0.5 * rng.standard_normal(size)
        return self.prior.layers[-1].apply(inputs, rng)

    def second_moment(self, size: int) -> SecondMoment:
        variances = np.full(size, self.rho - np.mean(self.mean**2))
        mean = self.mean if self.prior.levels[-1].known else None
        return independent_moment(variances, self.prior.covariance_law, mean)

    def denoise_entries(self, b: Floats, a: Precision) -> tuple[Floats, Floats]:
        """The posterior mean and variance of each entry."""
        return self.prior.layers[-1].denoise(b, a, self.omega, self._spread)[:2]

    def denoise(self, b: Floats, a: float) -> tuple[Floats, float]:
        mean, variance = self.denoise_entries(b, a)
        return mean, float(variance.mean())

    @property
    def _spread(self) -> float:
        """The variance of the rest of each unit's input."""
        below = self.prior.levels[-2]
        return below.rho - below.known
