"""What pca and lamp share: turning a direction into an estimate, and its limit into errors."""

import numpy as np

from spikecli.core.ensembles.operators import Operator
from spikecli.core.ensembles.planted import Observation
from spikecli.core.spectral import limits
from spikecli.core.spectral.pencil import Pair
from spikecli.core.types import Floats
from spikecli.files.result import Array, Values
from spikecli.methods.simulation import Instance, error, overlap2
from spikecli.spec.rank_one import EstimatorOptions


def theory_errors(rho: float, overlap: float | None) -> Values:
    if overlap is None:
        return dict.fromkeys(("theory_overlap2", "theory_mse", "theory_mse_unit"))
    return {
        "theory_overlap2": overlap,
        "theory_mse": rho * (1 - overlap),
        "theory_mse_unit": rho + 1 - 2 * (rho * overlap) ** 0.5,
    }


def over_noise(seen: Observation) -> Operator:
    return seen.matrix.scaled(seen.delta**-0.5)


def unit_strength(seen: Observation) -> float:
    """θ of a spike with ρ = 1."""
    return float(limits.strength(seen.u_prior.rho if seen.u_prior else 1, seen.delta, seen.beta))


def knows_norm(options: EstimatorOptions) -> bool:
    """Whether ‖v‖²/p is the prior's ρ. If not, the strength is read off the matrix."""
    return options.standardize if options.spikes else not options.learns


def scaled_estimate(
    options: EstimatorOptions, instance: Instance, pair: Pair, theta: float, overlap: float
) -> tuple[Floats, Values]:
    """v̂ = √(pρε)·x is the best multiple of x, and θ gives ρ. The truth only scores x itself."""
    seen, truth = instance.seen, instance.truth[-1]
    unit = np.sqrt(len(pair.x)) * pair.x
    values: Values = {
        "overlap2": overlap2(unit, truth),
        "mse_unit": error(unit, truth),
        "status": "converged" if pair.converged else "iteration_limit",
    }
    if options.spikes:
        values["direction"] = Array(("column",), unit)
    return (theta / unit_strength(seen) * overlap) ** 0.5 * unit, values
