"""A spiked matrix model, as a simulation draws from it or an estimator assumes it."""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.network import Network
from spikecli.core.ensembles.noise import WHITE, Noise, Observation, Signal
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.separable import GAUSSIAN
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.priors.prior import LatentPrior
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Model:
    """M = Y/√p = uvᵀ/p + √(Δ/p)·noise, with u = v in the Wigner geometry.

    It holds no spike and no matrix, so an estimator that is given it sees nothing of the truth.
    `network` is the prior of v, and `prior_u` counts in the Wishart geometry alone. Under a
    channel, `delta` is Δ_eff.

    `assumed_delta` is set if the model may be wrong, in its noise or in its prior. The likelihood
    then has that Δ, and `delta` is only the mean square of the entries, which the matrix shows.
    """

    geometry: Geometry
    network: Network
    delta: float
    prior_u: LatentPrior = GAUSSIAN
    noise: Noise = WHITE
    assumed_delta: float | None = None

    def strength(self, rho: float) -> float:
        """θ of a spike with ‖v‖²/p = `rho`."""
        rho_u = 1.0 if self.geometry.symmetric else self.prior_u.rho
        return float(self.geometry.strength(rho * rho_u, self.delta))

    def over_noise(self, matrix: Operator) -> Operator:
        """Z = M/√Δ, which the spectral methods take."""
        return matrix.scaled(self.delta**-0.5)


class SpikeSet(NamedTuple):
    """The signal is Σ strengths_k·u_k·v_kᵀ/√p.

    `rows` is the prior of a row of V times `scales`, if the columns cannot be treated apart. Then
    `rows_u` is that of a row of U, in the Wishart model.
    """

    strengths: Floats
    scales: Floats
    rows: VectorMixture | Clusters | None = None
    rows_u: VectorMixture | None = None

    @property
    def rank(self) -> int:
        return len(self.strengths)

    @property
    def is_plain(self) -> bool:
        """Whether it is one spike of strength 1, which is held as a vector and not as a column."""
        return self.rows is None and self.strengths.tolist() == [1]

    @property
    def has_isotropic_u(self) -> bool:
        """Whether PCA's axes are those of V alone."""
        moment = np.eye(1) if self.rows_u is None else self.rows_u.second_moment
        return bool(np.allclose(moment / moment[0, 0], np.eye(len(moment)), atol=1e-9))

    @property
    def is_centred(self) -> bool:
        """Whether rows that are drawn whole have no mean."""
        return not isinstance(self.rows, VectorMixture) or self.rows.is_centred

    def rho_u(self, prior_u: LatentPrior) -> float:
        """E u² of the Wishart model, where that is alike in every column."""
        return float(self.rows_u.second_moment[0, 0]) if self.rows_u else prior_u.rho

    def powers(self, rho: float) -> tuple[Floats, Floats]:
        """The decreasing eigenvalues of E vvᵀ with the scales, and their shares without them."""
        if not isinstance(self.rows, VectorMixture):
            return np.sort(rho * self.scales**2)[::-1], np.full(self.rank, 1 / self.rank)
        values, axes = np.linalg.eigh(self.rows.second_moment)
        shares = values * (self.scales**-2.0 @ axes**2)
        return values[::-1], shares[::-1] / shares.sum()


class Instance(NamedTuple):
    """A planted matrix, and the `model` and `spikes` that an estimator is to assume of it.

    `truth` holds every level, the spike last, with a column for each spike if there are several.
    It and `u` are for scoring, and for the informed start.
    """

    seen: Observation
    model: Model
    spikes: SpikeSet
    truth: list[Floats]
    u: Floats | None

    @property
    def matrix(self) -> Operator:
        return self.seen.matrix


def plant(
    model: Model, spikes: SpikeSet, truth: list[Floats], sampler: Sampler, rng: np.random.Generator
) -> Instance:
    """An instance with this `truth`, in noise of the model's Δ. Its own model has Δ_eff."""
    u = None if model.geometry.symmetric else _draw_u(model, spikes, truth[-1], rng)
    v, factor = truth[-1] * spikes.scales, model.noise.factor
    seen = model.noise.observe(
        Signal(v if u is None else u, v, u is None), model.delta, sampler, rng
    )
    if math.isfinite(factor):  # an infinite one sets no scale
        model = replace(model, delta=model.delta * factor)
    return Instance(seen, model, spikes, truth, u)


def draw_spikes(network: Network, spikes: SpikeSet, rng: np.random.Generator) -> list[Floats]:
    """The `truth` of an instance."""
    if spikes.rows:
        return [spikes.rows.sample(network.size, rng) / spikes.scales]
    if spikes.is_plain:
        return network.sample(rng)
    levels = zip(*(network.sample(rng) for _ in range(spikes.rank)), strict=True)
    return [np.column_stack(level) for level in levels]


def _draw_u(model: Model, spikes: SpikeSet, v: Floats, rng: np.random.Generator) -> Floats:
    n = model.geometry.rows(len(v))
    if spikes.rows_u:
        return spikes.rows_u.sample(n, rng)
    return model.prior_u.sample(n * spikes.rank, rng).reshape(n, *v.shape[1:])
