"""From settings to a simulated instance: its checks, the memory that it takes, and its draw."""

import math
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.ensembles.model import Instance, Model, draw_spikes, plant
from spikecli.core.ensembles.network import random_network, with_random_axes
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import GAUSSIAN, Separable
from spikecli.core.rmt.geometry import Geometry
from spikecli.errors import InputError
from spikecli.methods.base import Inputs, Point
from spikecli.methods.build import models, noises, prior_inputs, ranks, sizes
from spikecli.methods.build.prior_inputs import PriorInputs
from spikecli.spec.model import CLUSTERS
from spikecli.spec.rank_one import EstimatorOptions

DENSE_UP_TO = 1000
"""The largest stored p per spike: a lazy matrix's time grows with the square of its products."""
_MOST_DENSE = 10_000
_STORED_LENGTH, _RANK_LENGTH = 2000, 4000
"""The default p where the matrix must be stored, and at a rank above 1."""
_SINGLE_PRECISION_TOL = 1e-5
_SINGLE_PRECISION_DELTA = 1e-7
_LEAST_PER_COLUMN = 2


class Footprint(NamedTuple):
    """Bytes that an instance takes at once, and more for each step of an algorithm on it."""

    fixed: float
    per_step: float


def _why_stored(options: EstimatorOptions) -> str | None:
    """What rules out the lazy sampler, if anything does."""
    if getattr(options, "learns_factors", False):
        return "learning the prior"
    if getattr(options, "spectrum", False):
        return "a whole spectrum"
    if options.blocks and options.prior == "covariance":
        return "the covariance prior with blocks"
    return None if options.channel == "gaussian" else f"the {options.channel} channel"


def default_length(options: EstimatorOptions) -> int | None:
    """The default p, where it is below the usual one."""
    if getattr(options, "learns_factors", False):
        return DENSE_UP_TO
    if _why_stored(options):
        return _STORED_LENGTH
    return _RANK_LENGTH if len(options.spike_strengths) > 1 else None


def _sampler_of(options: EstimatorOptions, p: int) -> Sampler:
    whole = p <= min(DENSE_UP_TO * len(options.spike_strengths), _MOST_DENSE) or _why_stored(
        options
    )
    lazy = options.sampler == "lazy" or (options.sampler == "auto" and not whole)
    single = (
        options.tol >= _SINGLE_PRECISION_TOL and (options.delta or 1) >= _SINGLE_PRECISION_DELTA
    )
    return Sampler(lazy, np.float32 if single else np.float64)


def samples(options: EstimatorOptions, p: int) -> int:
    return round(options.beta * p) if options.model == "wishart" else p


def footprint(options: EstimatorOptions, levels: list[int]) -> Footprint:
    p, rank = levels[-1], len(options.spike_strengths)
    sampler, n = _sampler_of(options, p), samples(options, p)
    weights = list(zip(levels[1:], levels, strict=False))
    vectors = 8 * rank * (14 * (sum(levels) + n) + 10 * rank)
    size = np.dtype(sampler.dtype).itemsize
    if not sampler.lazy:
        copies = 3 if options.is_rotated else 9 if _why_stored(options) and options.blocks else 1
        return Footprint(vectors + size * (copies * n * p + sum(a * b for a, b in weights)), 0)
    # Each product stores a vector of either side.
    products = 2 if options.is_rotated or options.model == "wishart" else 1
    if options.blocks:
        products = int((2 * (options.blocks.count("/") + 1)) ** 0.5)
    return Footprint(vectors, size * rank * (products * (n + p) + 2 * sum(map(sum, weights))))


def check(options: EstimatorOptions, inputs: Inputs) -> None:
    p = sizes.level_sizes(options, inputs)[-1]
    if (n := samples(options, p)) < 1:
        raise InputError(f"at p = {p}, beta = {options.beta:g} rounds to no rows", "beta")
    if options.sampler == "lazy" and (why := _why_stored(options)):
        raise InputError(f"{why} needs the dense sampler", "sampler")
    parts = max(len(options.spike_strengths), math.isqrt(2 * (options.blocks or "").count("/") + 2))
    if options.trials and parts > 1 and min(n, p) < _LEAST_PER_COLUMN * parts:
        raise InputError(
            f"a matrix of {n} x {p} is too small for {parts} spikes or blocks; raise p", "p"
        )
    if options.spikes:
        spikes = inputs[options.spikes]
        spikes.require_complete("; spikes must be complete")
        least = 0 if prior_inputs.has_theory(options) else 1
        if not least <= options.trials <= len(spikes.dense) or p < 2:
            raise InputError(
                f"{spikes.name} is {spikes.size_text}: with one spike per row, trials must be "
                f"from {least} to {len(spikes.dense)}, and a row needs two entries",
                "trials",
            )


def draw(point: Point[Any], known: PriorInputs) -> Instance:
    """The network, the spike and the noise have a stream each, which all methods share."""
    options, spikes = point.options, ranks.spikes_of(point.options, known.inputs)
    network = known.network(options)
    p = network.size if network else options.p
    if known.spikes is not None:
        p = known.spikes.shape[1]
    sampler, shape, delta = _sampler_of(options, p), (samples(options, p), p), options.delta
    if options.prior == CLUSTERS:  # the matrix is transposed, so that v holds the labels
        shape, delta = shape[::-1], delta * p / shape[0]
    if network is None:
        # PCA on the user's spikes has no prior, and clusters have theirs in `spikes`.
        prior = (options.prior != CLUSTERS and known.prior(options)) or LayeredPrior(GAUSSIAN)
        network = random_network(prior, shape[1], sampler, rng := point.rng("weights"))
        if options.blocks:  # the prior's axes must not lie along them
            network = with_random_axes(network, rng)
    prior_u = models.u_of(options) or GAUSSIAN
    if spikes.rows_u:
        prior_u = Separable.of((1, 0, spikes.rho_u(prior_u)))
    noise = noises.as_taken(options, noises.noise_of(options, known.inputs, delta))
    model = Model(Geometry.of(shape, options.model == "wigner"), network, delta, prior_u, noise)
    if known.spikes is not None:
        truth = [known.spikes[point.trial]]
    else:
        truth = draw_spikes(network, spikes, point.rng("spike"))
    return plant(model, spikes, truth, sampler, point.rng("noise"))
