"""`amp`: approximate message passing."""

from typing import Any

import numpy as np
from scipy.special import logit

from spikecli.core.bayes import amp, fixed_points
from spikecli.core.bayes.state_evolution import CEILING, ModelBatch
from spikecli.core.data.guided import run_amp
from spikecli.core.data.whitened import Whitened
from spikecli.core.linalg.iteration import IterationResult
from spikecli.core.priors.gaussian import Mixture
from spikecli.core.priors.generative import LayeredPrior
from spikecli.core.priors.learned import fit_mixture
from spikecli.core.types import Floats, Schedule
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.files.table import Table
from spikecli.methods.base import Context, Inputs, Point
from spikecli.methods.data import components
from spikecli.methods.rank_one.estimator import Estimator
from spikecli.methods.rank_one.simulation import Instance, overlap2
from spikecli.spec.rank_one import AmpOptions


class Amp(Estimator[AmpOptions]):
    def fit(self, examples: Floats) -> Mixture:
        return fit_mixture(examples)

    def check(self, options: AmpOptions, inputs: Inputs) -> None:
        super().check(options, inputs)
        if options.init == "informed" and options.spikes and options.weights:
            raise InputError("an informed start needs the hidden layers, which spikes lack", "init")
        if (options.rank or 1) > 1:
            raise InputError("amp finds one spike with this prior; lamp finds several", "rank")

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

    def analyse(
        self, options: AmpOptions, table: Table, whitened: Whitened, context: Context
    ) -> Values:
        prior = context.prepared.network_for_data(options, table.shape[1])
        schedule, rng = _schedule(options, options.max_iter), np.random.default_rng(options.seed)
        guided = run_amp(whitened, prior, schedule, rng, context.on_step)
        values = components.guided_values(options, table, whitened, guided)
        return values | {"damping": schedule.damping}


def _schedule(options: AmpOptions, steps: int, overlap: Any = None) -> Schedule:
    """Undamped AMP oscillates if the expected `overlap` is high; if low, damping slows it."""
    usual = 0.5 if options.learns else 0.3 if overlap is None else round(0.1 + 0.2 * overlap**2, 2)
    return Schedule(steps, options.tol, usual if options.damping is None else options.damping)


def _progress(result: IterationResult[amp.State], schedule: Schedule) -> Values:
    return {"iterations": result.iterations, "damping": schedule.damping, "status": result.status}


METHOD = Amp()
