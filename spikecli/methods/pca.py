"""`pca`: the leading eigenvectors."""

from collections.abc import Sequence

import numpy as np

from spikecli.core.data.estimate.pca import principal_components
from spikecli.core.data.whitened import Whitened
from spikecli.core.ensembles.blocks import BlockNoise
from spikecli.core.priors.moment import flat_moment
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.spectral.structured import raw_critical_strength
from spikecli.core.types import Floats
from spikecli.files.result import Values
from spikecli.files.table import Table
from spikecli.methods.base import Context, Inputs, Point
from spikecli.methods.data import components, verdict
from spikecli.methods.rank_one import noises, ranges, spectral
from spikecli.methods.rank_one.estimator import DEFAULT_POINTS, Estimator
from spikecli.methods.rank_one.limits import theory_of
from spikecli.methods.rank_one.simulation import Instance
from spikecli.methods.rank_one.spectral_theory import FLAT, SpectralTheory
from spikecli.methods.rank_one.theory import Theory
from spikecli.spec.rank_one import PcaOptions


class Pca(Estimator[PcaOptions]):
    def check(self, options: PcaOptions, inputs: Inputs) -> None:
        super().check(options, inputs)
        spectral.check(options, inputs)

    def theory(
        self, options: PcaOptions, prior: LayeredPrior, limits: Theory, inputs: Inputs
    ) -> Values:
        limit = SpectralTheory.of([options], inputs, prior.rho, raw=not options.score)
        assert limit is not None
        values = spectral.theory_values(options, limit, FLAT, limits.rho)
        if not options.score:
            values["delta_pca"] = _raw_threshold(options, limits, inputs)
        return values

    def default_deltas(self, corners: Sequence[PcaOptions], inputs: Inputs) -> list[float]:
        raw = [one for one in corners if not one.score]
        marks = [_raw_threshold(one, theory_of([one], inputs), inputs) for one in raw]
        marks = [mark for mark in marks if mark]
        if len(marks) == len(corners):
            return ranges.covering(min(marks), max(marks), DEFAULT_POINTS)
        return ranges.default_deltas(corners, inputs, DEFAULT_POINTS, marks)

    def simulate(
        self,
        point: Point[PcaOptions],
        instance: Instance,
        theory: Values,
        steps: int,
        context: Context,
    ) -> tuple[Floats, Values]:
        options, model = point.options, instance.model
        flat = flat_moment(model.network.size, model.network.rhos[-1])
        found = spectral.leading_directions(point, instance, flat, steps, context)
        top = found.units[:, 0] / model.network.size**0.5
        eigenvalue = top @ model.geometry.data_times(model.over_noise(instance.matrix), top)
        values = found.values | {"eigenvalue": float(eigenvalue)}
        if options.spikes:  # PCA's limit holds for any spike of a given norm
            rho = float(np.mean(instance.truth[-1] ** 2))
            theta = np.array([model.strength(rho)])
            values |= spectral.theory_errors(rho, spectral.overlaps(options, model, FLAT, theta)[0])
        return found.estimate, values | spectral.u_values(instance, found)

    def analyse(
        self, options: PcaOptions, table: Table, whitened: Whitened, context: Context
    ) -> Values:
        fit = principal_components(whitened, options.rank)
        opening = verdict.components(fit, whitened.count.p_values)
        return components.values(options, table, whitened, fit, opening)

    def counts(self, options: PcaOptions) -> bool:
        return True


def _raw_threshold(options: PcaOptions, limits: Theory, inputs: Inputs) -> float:
    """The Δ below which PCA works without the score. It is 0 under very heavy tails."""
    if isinstance(noise := noises.noise_of(options, inputs), BlockNoise):
        return float((limits.rho / raw_critical_strength(noise.variances)) ** 2)
    ratio = noises.noise_factor(options) / noises.raw_noise_factor(options)
    return float(limits.delta_pca[0] * ratio)


METHOD = Pca()
