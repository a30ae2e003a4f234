"""`pca`: the leading eigenvectors."""

from functools import partial

import numpy as np

from spikecli.core.bayes.cells import Cells
from spikecli.core.priors.generative import Prior
from spikecli.core.spectral import factor, lamp, limits
from spikecli.core.types import Floats
from spikecli.files.result import Values
from spikecli.methods.base import Context, Point
from spikecli.methods.rank_one import models, observed, spectral
from spikecli.methods.rank_one.estimator import Estimator
from spikecli.methods.rank_one.simulation import Instance
from spikecli.spec.rank_one import PcaOptions


class Pca(Estimator[PcaOptions]):
    def theory(self, options: PcaOptions, prior: Prior, cell: Cells) -> Values:
        delta, beta = models.spectral_units(cell)
        overlap = limits.pca_overlap(limits.strength(prior.rho, delta, beta), beta)
        return spectral.theory_errors(prior.rho, overlap[0])

    def simulate(
        self,
        point: Point[PcaOptions],
        instance: Instance,
        theory: Values,
        steps: int,
        context: Context,
    ) -> tuple[Floats, Values]:
        seen, truth = instance.seen, instance.truth[-1]
        z, flat = spectral.over_noise(seen), factor.flat(seen.matrix.shape[1])
        pencil = lamp.make_pencil(z, seen.beta, flat, point.rng("start"), on_step=context.on_step)
        pair = lamp.self_tuned(pencil, 0, point.options.tol, steps)
        rho = instance.network.rhos[-1] if instance.network else 1.0
        overlap_at = partial(limits.pca_overlap, beta=seen.beta)
        estimate, values = spectral.scaled_estimate(point.options, instance, pair, rho, overlap_at)
        if point.options.spikes:  # PCA's limit holds for any spike of a given norm
            rho = float(np.mean(truth**2))
            own = limits.pca_overlap(rho * spectral.unit_strength(seen), seen.beta)
            values |= spectral.theory_errors(rho, own)
        values["eigenvalue"] = float(pair.x @ pencil.data_times(pair.x))
        values["iterations"] = pencil.steps
        return estimate, values

    def analyse(self, options: PcaOptions, seen: observed.Observed, context: Context) -> Values:
        sample, beta = seen.sample, seen.sample.beta
        spikes = []
        for index in range(0 if seen.misfit else seen.survey.spikes):
            value = sample.decomposition.values[index] / (seen.delta * sample.columns) ** 0.5
            theta = float(limits.pca_strength(value if beta is None else value**2, beta))
            spikes.append(
                seen.spike(sample.component(index), theta, limits.pca_overlap(theta, beta))
            )
        rank = options.rank or max(len(spikes), 1)
        return observed.report(seen, spikes, seen.survey.p_values[0], rank)


METHOD = Pca()
