"""`amp`: approximate message passing."""

from typing import Any

import numpy as np
from scipy.special import logit

from spikecli.core.bayes import amp, fixed_points
from spikecli.core.bayes.state_evolution import CEILING, ModelBatch
from spikecli.core.ensembles.model import Model
from spikecli.core.linalg.iteration import IterationResult
from spikecli.core.priors.gaussian import Mixture
from spikecli.core.priors.generative import LayeredPrior
from spikecli.core.priors.learned import fit_mixture
from spikecli.core.spectral.lamp import predicted_overlap
from spikecli.core.types import Floats, Schedule
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.methods.base import Context, Inputs, Point
from spikecli.methods.rank_one import observed
from spikecli.methods.rank_one.estimator import Estimator
from spikecli.methods.rank_one.search import search
from spikecli.methods.rank_one.simulation import Instance, overlap2
from spikecli.spec.rank_one import AmpOptions

_RESCALINGS, _NORM_SLACK = 4, 0.05
_LOST = "AMP lost the spike, which does not seem to fit this prior. The estimate is that of LAMP."


class Amp(Estimator[AmpOptions]):
    def fit(self, examples: Floats) -> Mixture:
        return fit_mixture(examples)

    def check(self, options: AmpOptions, inputs: Inputs) -> None:
        super().check(options, inputs)
        if options.init == "informed" and options.spikes and options.weights:
            raise InputError("an informed start needs the hidden layers, which spikes lack", "init")

    def theory(self, options: AmpOptions, prior: LayeredPrior, batch: ModelBatch) -> Values:
        informed = options.init == "informed"
        start = np.array([CEILING if informed else fixed_points.UNINFORMED])
        x = fixed_points.follow(batch, start).x
        values: Values = {
            "theory_overlap2": batch.overlap(x)[0, -1] / prior.rho,
            "theory_mse": batch.error(x)[0, -1],
        }
        if options.path:
            # A start with no information still has the overlap of its mean, and that of chance.
            shares = np.array([level.mean**2 / level.rho for level in prior.levels])
            start = np.where(informed, CEILING, logit(shares + (1 - shares) / options.p))
            path = fixed_points.path(batch, start, options.max_iter) / prior.rho
            values["theory_overlap2_path"] = Array(("step",), path)
        return values

    def simulate(
        self,
        point: Point[AmpOptions],
        instance: Instance,
        theory: Values,
        steps: int,
        context: Context,
    ) -> tuple[Floats, Values]:
        options, (matrix, model, truth) = point.options, instance
        schedule, path = _schedule(options, steps, theory["theory_overlap2"]), []

        def watch(step: int, estimate: Floats) -> None:
            context.on_step(step)
            if options.path:
                path.append(overlap2(estimate, truth[-1]))

        if options.init == "informed":
            result = amp.run(matrix, model, amp.informed_start(model, truth), schedule, watch)
        else:
            result = amp.run_uninformed(matrix, model, schedule, point.rng("start"), watch)
        values = _progress(result, schedule)
        if options.path:
            values["overlap2_path"] = Array(("step",), np.array(path))
        return result.estimate, values

    def analyse(self, options: AmpOptions, seen: observed.Observed, context: Context) -> Values:
        found = search(options, context.prepared, seen, rank=1)
        if not found.pairs:
            return observed.report(seen, [], found.p_value, prior_mean=found.prior_mean)
        (_, x, theta, _), geometry = found.pairs[0], seen.sample.geometry
        expected = predicted_overlap(found.moment, theta, geometry)
        schedule, rng = _schedule(options, options.max_iter), np.random.default_rng(options.seed)
        # The matrix is put in the prior's units, by LAMP's θ and the spike's expected norm. If the
        # spike has another, as when the sparsity is off, the first run shows it.
        norm = found.moment.law.rho
        for _ in range(1 if options.learns else _RESCALINGS):
            delta = geometry.noise_at(theta / norm)
            matrix, model = seen.z.scaled(delta**0.5), Model(geometry, found.network, delta)
            result = amp.run_uninformed(
                matrix, model, schedule, rng, lambda step, v: context.on_step(step)
            )
            if result.status == "diverged":
                raise ArithmeticError("AMP diverged; try more --damping, or lamp")
            if overlap2(result.estimate, x) < expected / 4:
                values = observed.report(seen, [seen.spike(x, theta, expected)], found.p_value)
                return values | {"note": f"{values['note']}\n{_LOST}"}
            assumed, norm = norm, np.mean(result.estimate**2) + result.variance
            if abs(np.log(norm / assumed)) < _NORM_SLACK:
                break
        v = result.estimate * (seen.square_norm(theta) / (norm * len(result.estimate))) ** 0.5
        spike = observed.Spike(v if result.state.u is None else result.state.u, v, theta)
        return observed.report(seen, [spike], found.p_value) | _progress(result, schedule)


def _schedule(options: AmpOptions, steps: int, overlap: Any = None) -> Schedule:
    """Undamped AMP oscillates if the expected `overlap` is high; if low, damping slows it."""
    usual = 0.5 if options.learns else 0.3 if overlap is None else round(0.1 + 0.2 * overlap**2, 2)
    return Schedule(steps, options.tol, usual if options.damping is None else options.damping)


def _progress(result: IterationResult[amp.State], schedule: Schedule) -> Values:
    return {"iterations": result.iterations, "damping": schedule.damping, "status": result.status}


METHOD = Amp()
