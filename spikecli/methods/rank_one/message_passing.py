"""The form of AMP that a simulated instance calls for."""

from typing import Any, NamedTuple

import numpy as np

from spikecli.core.amp import rows as vector_amp
from spikecli.core.amp import rows_search as vector_search
from spikecli.core.amp import scalar as amp
from spikecli.core.amp import slack as slack_amp
from spikecli.core.amp import spikes as several
from spikecli.core.ensembles.blocks import BlockNoise
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import Network
from spikecli.core.ensembles.rotated import RotatedNoise
from spikecli.core.linalg.iteration import IterationResult, Watcher
from spikecli.core.priors.named.separable import GAUSSIAN
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.types import Floats, Schedule
from spikecli.methods.rank_one.simulation import Instance

_LEAST_DAMPING, _USUAL_DAMPING, _HEAVY_DAMPING = 0.1, 0.3, 0.5


class Outcome(NamedTuple):
    """The estimates of v and u, without the spikes' scales, and how the iteration ended."""

    v: Floats
    u: Floats | None
    result: IterationResult[Any]


def usual_damping(instance: Instance, overlap: Any) -> float:
    """Undamped AMP oscillates if the expected `overlap` is high; if low, damping slows it."""
    model, spikes = instance.model, instance.spikes
    if not model.network.prior:
        return slack_amp.DAMPING
    if model.assumed_delta or not (spikes.is_plain or spikes.rows):
        return _HEAVY_DAMPING
    if overlap is None or spikes.rows or isinstance(model.noise, RotatedNoise):
        return _USUAL_DAMPING
    return round(_LEAST_DAMPING + (_USUAL_DAMPING - _LEAST_DAMPING) * float(overlap) ** 2, 2)


def damping_on_data(network: Network) -> float:
    return _USUAL_DAMPING if network.prior else slack_amp.DAMPING


def run(
    instance: Instance, informed: bool, schedule: Schedule, rng: np.random.Generator, watch: Watcher
) -> Outcome:
    """The truth goes no further than here, unless the start is `informed`."""
    matrix, model, spikes = instance[:3]
    truth = instance.truth[-len(model.network.sizes) :] if informed else None
    result: IterationResult[Any]
    if spikes.rows:
        return _of_rows(instance, truth, schedule, rng, watch)
    if not spikes.is_plain:
        if truth:
            starts = [
                amp.informed_start(model, one) for one in zip(*(h.T for h in truth), strict=True)
            ]
            result = several.run(matrix, model, spikes.strengths, starts, schedule, watch)
        else:
            result = several.run_uninformed(matrix, model, spikes.strengths, schedule, rng, watch)
        return Outcome(result.estimate, several.factors(model, result.state)[0], result)
    if _takes_slack(model):
        result = slack_amp.run(matrix, model, schedule, rng, watch, truth[-1] if truth else None)
    elif truth:
        result = amp.run(matrix, model, amp.informed_start(model, truth), schedule, watch)
    else:
        result = amp.run_uninformed(matrix, model, schedule, rng, watch)
    return Outcome(result.estimate, result.state.u, result)


def _takes_slack(model: Model) -> bool:
    return slack_amp.serves(model) and not isinstance(model.noise, BlockNoise | RotatedNoise)


def _of_rows(
    instance: Instance,
    truth: list[Floats] | None,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Watcher,
) -> Outcome:
    matrix, model, (_, scales, rows, rows_u) = instance[:3]
    assert rows is not None
    if not model.geometry.symmetric:
        rows_u = rows_u or VectorMixture.product(GAUSSIAN, (1.0,) * rows.rank)
    vector_model = vector_amp.VectorModel(rows, model.delta, rows_u)

    def unscaled(step: int, estimate: Floats) -> None:
        watch(step, estimate / scales)

    if truth:
        start = vector_amp.informed_start(truth[-1] * scales)
        result = vector_amp.run(matrix, vector_model, start, schedule, unscaled)
    else:
        result = vector_search.run_uninformed(matrix, vector_model, schedule, rng, unscaled)
    return Outcome(result.estimate / scales, result.state.u, result)
