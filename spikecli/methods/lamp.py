"""`lamp`: linearised AMP."""

import numpy as np

from spikecli.core.data.estimate.guided import run_lamp
from spikecli.core.data.whitened import Whitened
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.spectral import lamp
from spikecli.core.spectral.limits import lamp_density
from spikecli.core.spectral.pencil import Pencil
from spikecli.core.types import Floats, Schedule
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.files.table import Table
from spikecli.methods.base import Context, Cost, Inputs, Point
from spikecli.methods.data import components
from spikecli.methods.rank_one import ranks, sizes, spectral
from spikecli.methods.rank_one.estimator import Estimator
from spikecli.methods.rank_one.simulation import Instance
from spikecli.methods.rank_one.spectral_theory import SpectralTheory
from spikecli.methods.rank_one.theory import Theory
from spikecli.spec.rank_one import LampOptions

_IS_PCA = "This prior's second moment is a multiple of the identity, so LAMP is the same as PCA."
_DENSITY_POINTS = 600


class Lamp(Estimator[LampOptions]):
    def check(self, options: LampOptions, inputs: Inputs) -> None:
        super().check(options, inputs)
        spectral.check(options, inputs)
        rows = None if options.data else ranks.spikes_of(options, inputs).rows
        if rows and not ranks.is_centred(rows):
            raise InputError(
                "at a rank above 1, lamp needs a prior with no mean; pca, amp and se take any",
                "prior",
            )

    def cost(self, options: LampOptions, inputs: Inputs) -> Cost:
        cost = super().cost(options, inputs)
        if not options.spectrum or options.data or not options.trials:
            return cost
        p = sizes.length(options, inputs)
        return Cost(
            cost.seconds + 6e-10 * p**3, cost.memory + 70 * p**2, 0, cost.stored + 8 * p + 1e4
        )

    def products(self, options: LampOptions) -> int:
        return (
            2 * options.max_iter
        )  # once for the estimate, and once for the eigenvalue at the true θ

    def theory(
        self, options: LampOptions, prior: LayeredPrior, limits: Theory, inputs: Inputs
    ) -> Values:
        law, limit = prior.covariance_law, SpectralTheory.of([options], inputs, prior.rho)
        if not (limit and law.exact) or any(prior.skew_coefficients()):
            return spectral.theory_errors(prior.rho, None) | {"lambda_max": None}
        values, edges = spectral.theory_values(options, limit, law, limits.rho), limit.edge(law)
        edge = None if edges is None else edges[0]
        top = 1.0 if values["theory_overlap2"] else edge
        return values | {"lambda_max": edge, "theory_eigenvalue": top}

    def simulate(
        self,
        point: Point[LampOptions],
        instance: Instance,
        theory: Values,
        steps: int,
        context: Context,
    ) -> tuple[Floats, Values]:
        options, model = point.options, instance.model
        moment = model.network.second_moment()
        found = spectral.leading_directions(point, instance, moment, steps, context)
        pencil, values = found.pencil, found.values
        if options.spectrum:
            is_white = not (options.is_rotated or options.blocks)
            values |= _spectrum(pencil, found.nominal, is_white and bool(model.network.prior))
        else:
            top = lamp.fixed_shift(pencil, found.nominal, options.tol, steps)
            values["eigenvalue"] = top.eigenvalue
        values |= spectral.u_values(instance, found)
        return found.estimate, values | ({"note": _IS_PCA} if moment.law.is_flat else {})

    def analyse(
        self, options: LampOptions, table: Table, whitened: Whitened, context: Context
    ) -> Values:
        prior = context.prepared.network_for_data(options, table.shape[1])
        schedule, rng = (
            Schedule(options.max_iter, options.tol, 0),
            np.random.default_rng(options.seed),
        )
        guided = run_lamp(whitened, prior, options.rank or 1, schedule, rng)
        return components.guided_values(options, table, whitened, guided)


def _spectrum(pencil: Pencil, theta: float, with_limit: bool) -> Values:
    values, law = lamp.spectrum(pencil, theta), pencil.moment.law
    found: Values = {
        "eigenvalue": values[0],
        "eigenvalue_2": values[1],
        "spectrum": Array(("mode",), values),
    }
    if with_limit and law.exact:
        # A mean puts one eigenvalue of order −p below the bulk.
        low, high = values[-1 if pencil.moment.mean is None else -2], max(values[1], 1)
        grid = np.linspace(low - 0.05 * (high - low), high, _DENSITY_POINTS)
        delta = pencil.geometry.noise_at(theta / law.rho)
        found["density_grid"] = Array(("node",), grid)
        found["density"] = Array(("node",), lamp_density(law, delta, pencil.geometry, grid))
    return found


METHOD = Lamp()
