"""Drawing a spiked matrix."""

import math
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.channels.counts import RateChannel
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import Network, random_network
from spikecli.core.ensembles.noise import ChannelNoise, Noise, Observation, Signal
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.gaussian import DiagonalGaussian, LowRankGaussian, Mixture
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import GAUSSIAN, Separable
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.methods.base import Inputs, Point
from spikecli.methods.rank_one import footprint, forecasts, models, noises, ranks, scores, sizes
from spikecli.methods.rank_one.prior_inputs import PriorInputs
from spikecli.methods.rank_one.ranks import Spikes
from spikecli.spec.model import CLUSTERS
from spikecli.spec.rank_one import EstimatorOptions

_MOST_ENTRY_STRENGTH = 0.02
_LEAST_DEGREE = 30
"""Beyond these two, a channel's simulations were seen to leave the theory."""
_LEAST_PER_COLUMN = 2


class Instance(NamedTuple):
    """A planted `matrix`, and the `model` and `spikes` that an estimator is to assume of it.

    `truth` holds every level, the spike last, with a column for each spike if there are several.
    It and `u` are for scoring, and for the informed start. `remarks` are on the draw.
    """

    matrix: Operator
    model: Model
    spikes: Spikes
    truth: list[Floats]
    u: Floats | None
    remarks: list[str]

    def scores(self, estimate: Floats) -> Values:
        truth, scales = self.truth[-1], self.spikes.scales
        return {
            "overlap2": scores.overlap2(estimate, truth, scales),
            "mse": scores.error(estimate, truth, scales),
        }

    def u_scores(self, estimate: Floats | None) -> Values:
        if self.u is None or estimate is None:
            return {}
        return {"overlap2_u": scores.overlap2(estimate, self.u, self.spikes.scales)}


def draw(point: Point[Any], known: PriorInputs) -> Instance:
    """The network, the spike and the noise have a stream each, which all methods share."""
    options, spikes = point.options, ranks.spikes_of(point.options, known.inputs)
    network = known.network(options)
    p = network.size if network else options.p
    if known.spikes is not None:
        p = known.spikes.shape[1]
    sampler, shape = footprint.sampler_of(options, p), (footprint.samples(options, p), p)
    delta = options.delta
    if options.prior == CLUSTERS:  # the matrix is transposed, so that v holds the labels
        shape, delta = shape[::-1], delta * p / shape[0]
    # PCA on the user's spikes has no prior, and clusters have theirs in `spikes`.
    prior = (options.prior != CLUSTERS and known.prior(options)) or LayeredPrior(GAUSSIAN)
    network = network or _draw_network(point, prior, shape[1], sampler)
    noise = noises.noise_of(options, known.inputs, delta)
    geometry = Geometry.of(shape, symmetric=options.model == "wigner")
    prior_u = models.u_of(options) or GAUSSIAN
    if spikes.rows_u:
        prior_u = Separable.of((1, 0, ranks.rho_u(options, spikes)))
    model = Model(geometry, network, delta * _noise_factor(noise), prior_u, noise)

    if known.spikes is not None:
        truth = [known.spikes[point.trial]]
    else:
        truth = _draw_spikes(network, spikes, point.rng("spike"))
    rng = point.rng("noise")
    u = None if geometry.symmetric else _draw_u(model, spikes, truth[-1], rng)
    v = truth[-1] * spikes.scales
    seen = noise.observe(Signal(v if u is None else u, v, u is None), delta, sampler, rng)
    return Instance(seen.matrix, model, spikes, truth, u, _remarks(noise, seen))


def _draw_network(point: Point[Any], prior: LayeredPrior, p: int, sampler: Sampler) -> Network:
    rng = point.rng("weights")
    network = random_network(prior, p, sampler, rng)
    if point.options.blocks and isinstance(network.base, DiagonalGaussian):
        # Its axes must not lie along the blocks.
        axes = Sampler(False, np.float64).haar(p, rng).to_array()
        turned = LowRankGaussian(np.zeros(p), axes, network.base.eigenvalues[::-1])
        return replace(network, base=Mixture.of(turned))
    return network


def _draw_spikes(network: Network, spikes: Spikes, rng: np.random.Generator) -> list[Floats]:
    if spikes.rows:
        return [spikes.rows.sample(network.size, rng) / spikes.scales]
    if spikes.is_plain:
        return network.sample(rng)
    levels = zip(*(network.sample(rng) for _ in range(spikes.rank)), strict=True)
    return [np.column_stack(level) for level in levels]


def _draw_u(model: Model, spikes: Spikes, v: Floats, rng: np.random.Generator) -> Floats:
    n = model.geometry.rows(len(v))
    if spikes.rows_u:
        return spikes.rows_u.sample(n, rng)
    return model.prior_u.sample(n * spikes.rank, rng).reshape(n, *v.shape[1:])


def _noise_factor(noise: Noise) -> float:
    """What Δ is multiplied by in the matrix that estimators get. An infinite one sets no scale."""
    if not isinstance(noise, ChannelNoise):
        return 1.0
    factor = noise.channel.raw_noise_factor if noise.raw else noise.channel.noise_factor
    return factor if math.isfinite(factor) else 1.0


def _remarks(noise: Noise, seen: Observation) -> list[str]:
    remarks = []
    if seen.entry_strength > _MOST_ENTRY_STRENGTH:
        remarks.append(
            "The signal's largest entries are not weak beside the noise, so the channel's theory "
            "is approximate at this size. A larger p comes closer."
        )
    if seen.clipped:
        remarks.append("Some entries' means were clipped to the range of the channel.")
    channel = noise.channel if isinstance(noise, ChannelNoise) else None
    if (
        isinstance(channel, RateChannel)
        and min(seen.matrix.shape) * channel.variance < _LEAST_DEGREE
    ):
        remarks.append(
            f"A row has fewer than about {_LEAST_DEGREE} counts, so PCA and LAMP fall short of "
            "their theory. A larger p or rate comes closer."
        )
    return remarks


def pictures(instance: Instance, estimate: Floats, shape: tuple[int, int] | None) -> Values:
    """The vectors that are stored when the spikes are the user's own."""
    values: Values = {
        "estimate": Array(("column",), estimate),
        "spike": Array(("column",), instance.truth[-1]),
    }
    network = instance.model.network
    if np.ndim(mean := network.base.mean) and not network.weights:
        values["prior_mean"] = Array(("column",), np.asarray(mean))
        values["prior_mean_overlap2"] = scores.overlap2(np.asarray(mean), instance.truth[-1])
    return values | ({"image_rows": shape[0]} if shape else {})


def check_simulation(options: EstimatorOptions, inputs: Inputs) -> None:
    p = sizes.level_sizes(options, inputs)[-1]
    if (n := footprint.samples(options, p)) < 1:
        raise InputError(f"at p = {p}, beta = {options.beta:g} rounds to no rows", "beta")
    if options.sampler == "lazy" and (why := footprint.why_stored(options)):
        raise InputError(f"{why} needs the dense sampler", "sampler")
    parts = max(len(options.spike_strengths), math.isqrt(2 * (options.blocks or "").count("/") + 2))
    if options.trials and parts > 1 and min(n, p) < _LEAST_PER_COLUMN * parts:
        raise InputError(
            f"a matrix of {n} x {p} is too small for {parts} spikes or blocks; raise p", "p"
        )
    if options.spikes:
        spikes = inputs[options.spikes]
        spikes.require_complete("; spikes must be complete")
        least = 0 if forecasts.has_theory(options) else 1
        if not least <= options.trials <= len(spikes.dense) or p < 2:
            raise InputError(
                f"{spikes.name} is {spikes.size_text}: with one spike per row, trials must be "
                f"from {least} to {len(spikes.dense)}, and a row needs two entries",
                "trials",
            )
