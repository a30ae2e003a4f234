"""Looking in a user's matrix for spikes that resemble a prior: the part that lamp and amp share."""

from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.network import Network, without_layers
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.spectral import lamp
from spikecli.core.spectral.detection import Detector
from spikecli.core.spectral.pencil import Eigenpair
from spikecli.core.spectral.survey import level, residual_variance
from spikecli.core.types import Floats
from spikecli.methods.rank_one.observed import Observed
from spikecli.methods.rank_one.prior_inputs import PriorInputs
from spikecli.spec.rank_one import EstimatorOptions


class Search(NamedTuple):
    """`pairs` are the spikes that were detected. `prior_mean` is at the threshold's strength."""

    network: Network
    moment: SecondMoment
    pairs: list[Eigenpair]
    p_value: float
    steps: int
    prior_mean: Floats | None


def search(options: EstimatorOptions, known: PriorInputs, seen: Observed, rank: int) -> Search:
    sample, prior = seen.sample, known.prior(options)
    if (network := known.network(options)) is None:
        assert prior is not None
        network = without_layers(prior.latent, sample.columns)
    moment = network.second_moment()
    rank = min(rank, moment.factor.shape[1])
    pencil = lamp.make_pencil(
        seen.z, sample.geometry, moment, np.random.default_rng(options.seed), rank
    )
    detector = None if moment.law.is_flat else Detector.of(moment)
    outliers = seen.survey
    pairs: list[Eigenpair] = []
    p_values = []
    for index in range(0 if seen.misfit else rank):
        if detector is None:  # the prior favours no direction, and the test is that of PCA
            p_values.append(outliers.p_values[min(index, outliers.spikes)])
        else:
            # Under this null, all is noise but the earlier spikes and the negative outliers.
            variance = residual_variance(sample, min(index, outliers.spikes), outliers.negative)
            rescale = (seen.delta / variance) ** 0.5 / outliers.widening
            p_values.append(detector.p_value(pencil, index, rescale, options.tol, options.max_iter))
        if p_values[-1] > level(index):
            break
        pairs.append(lamp.self_tuned(pencil, index, options.tol, options.max_iter))

    mean = None
    if moment.mean is not None:
        share = np.mean(moment.mean**2) / moment.law.rho
        mean = seen.spike(moment.mean / np.linalg.norm(moment.mean), pencil.threshold, share).v
    return Search(network, moment, pairs, p_values[0] if p_values else 1.0, pencil.steps, mean)
