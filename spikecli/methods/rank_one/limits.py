"""The theory that a model calls for, and what its work costs."""

from collections.abc import Sequence

from spikecli.core.ensembles.blocks import BlockNoise
from spikecli.core.ensembles.rotated import RotatedNoise
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.methods.base import Inputs
from spikecli.methods.rank_one import models, noises, ranks
from spikecli.methods.rank_one.scalar_theory import ScalarTheory
from spikecli.methods.rank_one.theory import Theory
from spikecli.methods.rank_one.vector_theory import VectorTheory
from spikecli.spec.model import ModelOptions

_SECONDS_PER_NODE = 1e-7
"""Of a spectrum's quadrature, in one message."""


def theory_of(
    settings: Sequence[ModelOptions],
    inputs: Inputs,
    tabulated: bool = False,
    priors: Sequence[LayeredPrior] | None = None,
) -> Theory:
    """For settings that differ only in alpha, hidden, beta and delta. See `ScalarTheory`."""
    spikes = ranks.spikes_of(settings[0], inputs)
    if isinstance(spikes.rows, VectorMixture):
        return VectorTheory(settings, spikes)
    return ScalarTheory(settings, inputs, tabulated, priors)


def sweep_seconds(options: ModelOptions, inputs: Inputs) -> float:
    """Roughly the cost of one sweep of state evolution for one model."""
    spikes, noise = ranks.spikes_of(options, inputs), noises.noise_of(options, inputs)
    if isinstance(spikes.rows, VectorMixture):
        return spikes.rows.seconds
    prior = models.prior_of(options, inputs)
    seconds = sum(layer.activation.seconds for layer in prior.layers)
    seconds += sum(one.seconds for one in (prior.latent, models.u_of(options)) if one)
    if isinstance(noise, RotatedNoise):
        seconds += _SECONDS_PER_NODE * len(noise.spectrum.nodes)
    blocks = len(noise.coupling) if isinstance(noise, BlockNoise) else 0
    distinct = len(set(options.spike_strengths))
    return (seconds + 5e-7) * (len(prior.layers) + 2 + blocks) * max(blocks, 1) * distinct
