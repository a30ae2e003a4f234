"""PCA or LAMP on a planted matrix: the leading directions, and their best multiples."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.model import Instance
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.spectral import lamp
from spikecli.core.spectral.pencil import Pencil
from spikecli.core.spectral.structured import preprocess
from spikecli.core.types import Floats, Schedule

_CLEAR_STRENGTH = 40
"""θε√p from which θ is measured to within a few percent."""


class Directions(NamedTuple):
    """The estimate, and the solver, whose strongest spike has the θ `nominal`.

    `units` are the directions themselves, of norm √p, in columns.
    """

    estimate: Floats
    units: Floats
    converged: bool
    pencil: Pencil
    nominal: float


def leading_directions(
    instance: Instance,
    moment: SecondMoment,
    overlap: Callable[[Floats], Floats],
    has_prior_norm: bool,
    schedule: Schedule,
    rng: np.random.Generator,
    on_step: Callable[[int], None],
) -> Directions:
    """v̂ = √(pρε)·x is the best multiple of each direction x, where ε is the `overlap` at its θ.

    A strong spike shows its own norm, through θ. A weak one is given the prior's, if the spikes are
    known to have it.
    """
    model, spikes, (steps, tolerance, _) = instance.model, instance.spikes, schedule
    problem, p = preprocess(instance.matrix, model, moment), model.network.size
    pencil = lamp.make_pencil(problem.z, model.geometry, problem.moment, rng, spikes.rank, on_step)
    pairs = [
        lamp.self_tuned(pencil, index, tolerance, steps, problem.first, not problem.measured)
        for index in range(spikes.rank)
    ]
    units = np.array([pair.x / problem.gains for pair in pairs]).T
    units *= p**0.5 / (np.linalg.norm(units, axis=0) + 1e-300)

    per_power = model.strength(1.0)
    nominal = spikes.powers(moment.law.rho)[0] * per_power
    theta = np.array([problem.measured or pair.theta / problem.unit for pair in pairs])
    if has_prior_norm:
        theta = np.where(theta * overlap(theta) * p**0.5 < _CLEAR_STRENGTH, nominal, theta)
    estimate = units * np.sqrt(theta / per_power * overlap(theta)) / spikes.scales
    estimate = estimate.reshape(instance.truth[-1].shape)
    converged = all(pair.converged for pair in pairs)
    return Directions(estimate, units, converged, pencil, float(nominal[0]) * problem.unit)
