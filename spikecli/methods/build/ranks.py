"""From settings to a spike of rank r: independent columns, or rows that are drawn whole."""

from functools import lru_cache

import numpy as np

from spikecli.core.ensembles.model import SpikeSet
from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import Separable
from spikecli.core.priors.named.vector import MOST_COMPONENTS, MOST_RANK, VectorMixture
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.methods.base import Inputs
from spikecli.methods.build import models
from spikecli.spec.model import CLUSTERS, MOST_SPIKES, ModelOptions
from spikecli.spec.priors import Component, mixture_rank

_STRENGTH_RANGE = (1e-3, 1e3)
_LEAST_SPAN = 1e-10
"""The least eigenvalue of E vvᵀ over the largest."""


def spikes_of(options: ModelOptions, inputs: Inputs) -> SpikeSet:
    """Raises InputError if the settings describe none."""
    strengths = np.array(options.spike_strengths)
    wishart = options.model == "wishart"
    spikes = SpikeSet(strengths, strengths if wishart else np.sqrt(strengths))
    if options.prior == CLUSTERS:
        return spikes._replace(rows=Clusters(options.groups))
    if not options.row_length:
        _check_strengths(options, strengths)
        if spikes.rank == 1 or _are_centred(options, inputs):
            return spikes
    rows = _rows(options, "prior", tuple(spikes.scales))
    rows_u = _rows(options, "prior_u", (1.0,) * spikes.rank) if wishart else None
    return spikes._replace(rows=rows, rows_u=rows_u)


def _check_strengths(options: ModelOptions, strengths: Floats) -> None:
    if options.rank and options.rank != len(strengths):
        raise InputError(f"rank is {options.rank}, for {len(strengths)} strength(s)", "rank")
    if len(strengths) > MOST_SPIKES:
        raise InputError(f"a simulation has at most {MOST_SPIKES} independent spikes", "rank")
    if not _STRENGTH_RANGE[0] <= strengths.min() <= strengths.max() <= _STRENGTH_RANGE[1]:
        raise InputError(
            "each strength must lie between {:g} and {:g}".format(*_STRENGTH_RANGE), "strengths"
        )


def _are_centred(options: ModelOptions, inputs: Inputs) -> bool:
    u = models.u_of(options)
    return models.prior_of(options, inputs).is_centred and not (
        u and LayeredPrior(u).levels[0].mean
    )


def _rows(options: ModelOptions, key: str, scales: tuple[float, ...]) -> VectorMixture:
    name = getattr(options, key)
    if key == "prior" and (options.is_generative or name == "covariance"):
        raise InputError(
            f"at a rank above 1, the prior '{name}' needs independent spikes with no mean, in v "
            "and in u. Separable priors and mixtures may have one",
            key,
        )
    components = options.mixtures.get(name, ())
    if mixture_rank(components) == 1:
        return _product(models.separable(options, key), scales, key)
    if mixture_rank(components) != len(scales):
        raise InputError("the rows of prior and of prior_u differ in length", key)
    return _mixture(components, key)


@lru_cache(maxsize=256)
def _product(prior: Separable, scales: tuple[float, ...], key: str) -> VectorMixture:
    _check_size(len(scales), len(prior.components) ** len(scales), key)
    return VectorMixture.product(prior, scales)


@lru_cache(maxsize=256)
def _mixture(components: tuple[Component, ...], key: str) -> VectorMixture:
    rank = mixture_rank(components)
    _check_size(rank, len(components), key)

    def arrays(one: Component) -> tuple[float, Floats, Floats]:
        variance = np.array(one.variance, float)
        covariance = variance if variance.ndim == 2 else variance * np.eye(rank)
        return one.weight, np.broadcast_to(one.mean, rank), covariance

    try:
        mixture = VectorMixture.of(*map(arrays, components))
    except ValueError as error:
        raise InputError(str(error), "mixtures") from error
    spread = np.linalg.eigvalsh(mixture.second_moment)
    if spread[0] <= _LEAST_SPAN * spread[-1]:
        raise InputError(f"the mixture's rows span fewer than {rank} dimensions", "mixtures")
    return mixture


def _check_size(rank: int, components: int, key: str) -> None:
    if components > 1 and (rank > MOST_RANK or components > MOST_COMPONENTS):
        raise InputError(
            f"rows that are drawn whole, as they are if a prior has a mean, may have {MOST_RANK} "
            f"entries and {MOST_COMPONENTS} components; these have {rank} and {components}",
            key,
        )
