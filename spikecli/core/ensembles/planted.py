"""A network with its weights, and a matrix with a spike planted in it."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.ensembles.dense import dense_gaussian, dense_symmetric
from spikecli.core.ensembles.lazy import lazy_gaussian, lazy_symmetric
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.denoiser import VectorPrior
from spikecli.core.priors.gaussian import Spectrum
from spikecli.core.priors.generative import Prior, Uncompressed
from spikecli.core.priors.separable import Separable
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats


class Sampler(NamedTuple):
    lazy: bool
    dtype: Any

    def gaussian(self, rows: int, columns: int, rng: np.random.Generator) -> Operator:
        return (lazy_gaussian if self.lazy else dense_gaussian)(rows, columns, rng, self.dtype)

    def symmetric(self, size: int, rng: np.random.Generator) -> Operator:
        return (lazy_symmetric if self.lazy else dense_symmetric)(size, rng, self.dtype)


@dataclass(frozen=True)
class Network:
    """All that an estimator knows of the spike: a vector of law `base`, and the layers after it.

    `weights` are already divided by √k. `prior` describes the whole, unless it was learned.
    """

    base: VectorPrior
    size: int
    prior: Prior | None = None
    weights: tuple[Operator, ...] = ()

    @property
    def layers(self) -> list[Any]:
        return list(zip(self.prior.layers, self.weights, strict=False)) if self.prior else []

    @property
    def sizes(self) -> list[int]:
        return [*(weights.shape[1] for weights in self.weights), self.size]

    @property
    def rhos(self) -> list[float]:
        levels = self.prior.levels[1 : len(self.weights) + 1] if self.prior else ()
        return [self.base.rho, *(level.rho for level in levels)]

    def sample(self, rng: np.random.Generator) -> list[Floats]:
        """Every level, from the latent vector to the spike."""
        levels = [self.base.sample(self.sizes[0], rng)]
        for layer, weights in self.layers:
            levels.append(layer.apply(weights @ levels[-1], rng))
        return levels


def layer_sizes(prior: Prior, p: int) -> list[int]:
    """The number of units at each level. At α = 0 there is only v."""
    if not prior.layers or prior.widths[-1] == 0:
        return [p]
    return [round(p * width / prior.widths[-1]) for width in (1, *prior.widths)]


def with_weights(prior: Prior, weights: Sequence[Operator]) -> Network:
    """The network whose matrices, of unit variance, are `weights`."""
    scaled = tuple(one.scaled(one.shape[1] ** -0.5) for one in weights)
    return Network(prior.latent, weights[-1].shape[0], prior, scaled)


def random_network(prior: Prior, p: int, sampler: Sampler, rng: np.random.Generator) -> Network:
    if len(sizes := layer_sizes(prior, p)) > 1:
        shapes = zip(sizes[1:], sizes, strict=False)
        return with_weights(prior, [sampler.gaussian(rows, k, rng) for rows, k in shapes])
    if prior.layers:
        rho, _, known, _ = prior.levels[-2]
        omega = known**0.5 * rng.standard_normal(p)
        return Network(Uncompressed(prior.layers[-1], omega, rho - known, prior.rho), p, prior)
    latent = prior.latent
    return Network(latent.resized(p) if isinstance(latent, Spectrum) else latent, p, prior)


class Observation(NamedTuple):
    """M = Y/√p and its noise variance Δ. `u_prior` is None for the Wigner model."""

    matrix: Operator
    delta: float
    u_prior: Separable | None

    @property
    def geometry(self) -> Geometry:
        return Geometry.of(self.matrix.shape, self.u_prior is None)


def plant(
    v: Floats,
    delta: float,
    u_prior: Separable | None,
    n: int,
    sampler: Sampler,
    rng: np.random.Generator,
) -> Observation:
    p = len(v)
    if u_prior is None:
        u, noise = v, sampler.symmetric(p, rng)
    else:
        u, noise = u_prior.sample(n, rng), sampler.gaussian(n, p, rng)
    return Observation(noise.scaled((delta / p) ** 0.5).plus_outer(u / p, v), delta, u_prior)
