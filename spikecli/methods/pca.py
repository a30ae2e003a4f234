"""`pca`: the leading eigenvectors."""

import numpy as np

from spikecli.core.bayes.state_evolution import ModelBatch
from spikecli.core.data.components import principal_components
from spikecli.core.data.whitened import Whitened
from spikecli.core.priors.generative import LayeredPrior
from spikecli.core.priors.moment import flat_moment
from spikecli.core.spectral import lamp
from spikecli.core.types import Floats
from spikecli.files.result import Values
from spikecli.files.table import Table
from spikecli.methods.base import Context, Point
from spikecli.methods.data import components, verdict
from spikecli.methods.rank_one import spectral
from spikecli.methods.rank_one.estimator import Estimator
from spikecli.methods.rank_one.simulation import Instance
from spikecli.spec.rank_one import PcaOptions


class Pca(Estimator[PcaOptions]):
    def theory(self, options: PcaOptions, prior: LayeredPrior, batch: ModelBatch) -> Values:
        overlap = batch.geometry.overlap(batch.geometry.strength(prior.rho, batch.relative_delta))
        return spectral.theory_errors(prior.rho, overlap[0])

    def simulate(
        self,
        point: Point[PcaOptions],
        instance: Instance,
        theory: Values,
        steps: int,
        context: Context,
    ) -> tuple[Floats, Values]:
        matrix, model, truth = instance
        z, flat = model.over_noise(matrix), flat_moment(model.network.size)
        rng = point.rng("start")
        pencil = lamp.make_pencil(z, model.geometry, flat, rng, on_step=context.on_step)
        pair = lamp.self_tuned(pencil, 0, point.options.tol, steps)
        rho, overlap_at = model.network.rhos[-1], model.geometry.overlap
        estimate, values = spectral.scaled_estimate(point.options, instance, pair, rho, overlap_at)
        if point.options.spikes:  # PCA's limit holds for any spike of a given norm
            rho = float(np.mean(truth[-1] ** 2))
            overlap = overlap_at(model.strength(rho))
            values |= spectral.theory_errors(rho, overlap)
        values["eigenvalue"] = float(pair.x @ pencil.data_times(pair.x))
        values["iterations"] = pencil.steps
        return estimate, values

    def analyse(
        self, options: PcaOptions, table: Table, whitened: Whitened, context: Context
    ) -> Values:
        fit = principal_components(whitened, options.rank)
        return components.values(options, table, whitened, fit, verdict.components(fit))

    def counts(self, options: PcaOptions) -> bool:
        return True


METHOD = Pca()
