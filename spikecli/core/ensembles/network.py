"""The prior of a spike of a given length, with the weights of its layers."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import Operator, Product, dense, diagonal
from spikecli.core.priors.gaussian import DiagonalGaussian, LowRankGaussian, Mixture
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.priors.named.generative import Layer, LayeredPrior, Uncompressed
from spikecli.core.priors.prior import LatentPrior, Prior
from spikecli.core.types import Floats


@dataclass(frozen=True, eq=False)
class Network:
    """The prior of a spike of length `size`: a vector from `base`, and any layers after it.

    `weights` are already divided by √k. `prior` describes the whole, unless it was learned.
    `gains` multiply the output of the last layer; `with_gains` sets them.
    """

    base: Prior
    size: int
    prior: LayeredPrior | None = None
    weights: tuple[Operator, ...] = ()
    gains: Floats | None = None

    @property
    def layers(self) -> list[tuple[Layer, Operator]]:
        return list(zip(self.prior.layers, self.weights, strict=False)) if self.prior else []

    @property
    def sizes(self) -> list[int]:
        return [*(weights.shape[1] for weights in self.weights), self.size]

    @property
    def rhos(self) -> list[float]:
        levels = self.prior.levels[1 : len(self.weights) + 1] if self.prior else ()
        rhos = [self.base.rho, *(level.rho for level in levels)]
        if self.gains is not None:
            rhos[-1] *= float(np.mean(self.gains**2))
        return rhos

    @property
    def means(self) -> list[Floats | float]:
        """The mean of each level. Above the first, it is averaged over the weights."""
        levels = self.prior.levels[1 : len(self.weights) + 1] if self.prior else ()
        means = [self.base.mean, *(level.mean for level in levels)]
        if self.gains is not None:
            means[-1] = self.gains * means[-1]
        return means

    def second_moment(self) -> SecondMoment:
        """E vvᵀ of the spike, given the weights."""
        if self.prior and self.weights:
            moment = _output_moment(self.prior, self.weights)
            return moment if self.gains is None else moment.scaled(self.gains)
        return self.base.second_moment(self.size)

    def sample(self, rng: np.random.Generator) -> list[Floats]:
        """Every level, from the latent vector to the spike."""
        levels = [self.base.sample(self.sizes[0], rng)]
        for layer, weights in self.layers:
            levels.append(layer.apply(weights @ levels[-1], rng))
        if self.gains is not None:
            levels[-1] = self.gains * levels[-1]
        return levels


def layer_sizes(prior: LayeredPrior, p: int) -> list[int]:
    """The number of units at each level. At α = 0 there is only v."""
    if not prior.layers or prior.widths[-1] == 0:
        return [p]
    return [round(p * width / prior.widths[-1]) for width in (1, *prior.widths)]


def with_weights(prior: LayeredPrior, weights: Sequence[Operator]) -> Network:
    """The network whose matrices, of unit variance, are `weights`."""
    scaled = tuple(one.scaled(one.shape[1] ** -0.5) for one in weights)
    return Network(prior.latent, weights[-1].shape[0], prior, scaled)


def random_network(
    prior: LayeredPrior, p: int, sampler: Sampler, rng: np.random.Generator
) -> Network:
    if len(sizes := layer_sizes(prior, p)) > 1:
        shapes = zip(sizes[1:], sizes, strict=False)
        return with_weights(prior, [sampler.gaussian(rows, k, rng) for rows, k in shapes])
    if prior.layers:
        omega = prior.levels[-2].known ** 0.5 * rng.standard_normal(p)
        return Network(Uncompressed(prior, omega), p, prior)
    return without_layers(prior.latent, p)


def without_layers(prior: LatentPrior, p: int) -> Network:
    """The network whose spike is a draw from `prior` itself, such as a separable one."""
    return Network(prior.resized(p), p, LayeredPrior(prior))


def with_random_axes(network: Network, rng: np.random.Generator) -> Network:
    """A Gaussian prior that has a spectrum alone is given random axes. Any other stays as it is."""
    if not isinstance(network.base, DiagonalGaussian):
        return network
    axes = Sampler(False, np.float64).haar(network.size, rng).to_array()
    turned = LowRankGaussian(np.zeros(network.size), axes, network.base.eigenvalues[::-1])
    return replace(network, base=Mixture.of(turned))


def _output_moment(prior: LayeredPrior, matrices: Sequence[Operator]) -> SecondMoment:
    """E vvᵀ given the weight `matrices`, which are already divided by √k.

    To leading order a unit is its mean, plus its slope times its input, plus independent noise.
    """
    size = matrices[0].shape[1]
    mean, norms = np.full(size, prior.latent.mean), np.resize(prior.latent.eigenvalues, size)
    factor = diagonal(np.sqrt(norms))
    for layer, weights, below in zip(prior.layers, matrices, prior.levels, strict=False):
        spread, units = below.rho - below.known, np.ones(weights.shape[0])
        response = layer.response(weights @ mean if below.known else np.zeros(1), spread)
        floor = response.variance - response.slope**2 * spread
        factor = diagonal(response.slope * units).times(weights).times(factor)
        norms = norms * np.mean(response.slope**2) * weights.shape[0] / weights.shape[1]
        if floor.mean() > 1e-9 * response.variance.mean():
            floor = np.maximum(floor, 0) * units
            factor, norms = factor.beside(diagonal(np.sqrt(floor))), np.append(norms, floor)
        mean = response.mean * units
    if prior.levels[-1].known:
        factor, norms = factor.beside(dense(mean[:, None])), np.append(norms, mean @ mean)
        return SecondMoment(factor, norms, prior.covariance_law, mean)
    return SecondMoment(factor, norms, prior.covariance_law, skew=_skew(prior, matrices))


def _skew(prior: LayeredPrior, matrices: Sequence[Operator]) -> Product | None:
    """x ↦ Σ_l c_l·1·(W1)ᵀx/k^(3/2), each term carried through the layers above it."""
    terms: list[tuple[Floats, Floats]] = []
    for c, level, layer, weights in zip(
        prior.skew_coefficients(), prior.levels, prior.layers, matrices, strict=False
    ):
        rows, columns = weights.shape
        slope = layer.response(np.zeros(1), level.rho).slope[0]
        terms = [(slope * (weights @ left), slope * (weights @ right)) for left, right in terms]
        if c:
            terms.append((np.full(rows, c), weights @ np.ones(columns) / columns))
    if not terms:
        return None
    lefts, rights = (np.array(side) for side in zip(*terms, strict=True))
    return lambda x: lefts.T @ (rights @ x)
