"""The fixed points of state evolution, and the choice between them."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit, logit

from spikecli.core.theory.state_evolution import CEILING, FLOOR, UNINFORMED, ModelBatch
from spikecli.core.types import Floats, Mask

_MOST_STEPS = 400
_TOLERANCE = 1e-5
"""The last step in x. It is Newton's, so the error left is far smaller."""
_PROBE = 1e-6
"""The finite difference that gives the Jacobian."""
_STRIDE = 0.5
"""The longest implicit step in x, short enough not to jump a fixed point."""


class FixedPoints(NamedTuple):
    """A fixed point for each model.

    `rate` is the spectral radius of the sweep's Jacobian: near 1, small errors are amplified.
    """

    x: Floats
    converged: Mask
    rate: Floats


class Solution(NamedTuple):
    """What AMP reaches from each start, and the fixed point of least i_RS, which is optimal."""

    uninformed: Floats
    informed: Floats
    optimal: Floats
    converged: Mask
    sensitivity: Floats


def solve(batch: ModelBatch) -> Solution:
    """The uninformed, the informed and the Bayes-optimal fixed point of each model."""
    rows = np.arange(len(batch))
    both = follow(batch.take(np.tile(rows, 2)), np.repeat([UNINFORMED, CEILING], len(rows)))
    low, high = np.split(both.x, 2)
    converged = np.logical_and(*np.split(both.converged, 2))
    share = expit(both.x[:, -1])
    sensitivity = (
        (share * (1 - share) / np.maximum(1 - both.rate, 1e-12)).reshape(2, -1).max(axis=0)
    )
    optimal = low.copy()
    if (split := rows[differ(low, high) | _differ_in_ratio(low, high)]).size:
        # A third stable point may lie between the two, and be the best.
        starts = batch.middle_starts()
        between = np.tile(split, len(starts))
        middle = follow(batch.take(between), np.repeat(starts, len(split), axis=0))
        candidates = np.concatenate([low[split], high[split], middle.x])
        information = batch.take(np.concatenate([split, split, between])).information(candidates)
        repeats = ~(differ(middle.x, low[between]) & differ(middle.x, high[between]))
        information[2 * len(split) :][repeats | ~middle.converged] = np.inf
        best = information.reshape(-1, len(split)).argmin(axis=0)
        optimal[split] = candidates[best * len(split) + np.arange(len(split))]
    return Solution(low, high, optimal, converged, sensitivity)


def differ(x: Floats, y: Floats) -> Mask:
    return np.abs(expit(x) - expit(y)).max(axis=1) > 1e-4


def _differ_in_ratio(x: Floats, y: Floats) -> Mask:
    """Whether one error is several times the other, however small both are."""
    lower = np.minimum(x, y)
    return np.asarray(((np.abs(x - y) > 1) & (lower > 0) & (lower < -FLOOR)).any(axis=1))


def follow(batch: ModelBatch, start: Floats) -> FixedPoints:
    """The stable fixed point that iteration reaches from `start`: one x for all levels, or each.

    Plain sweeps take 37,000 steps at 0.1% from a threshold, and Newton's method also finds the
    unstable points. So slow stretches are crossed by short implicit steps along the flow.
    """
    x = np.zeros((len(batch), len(batch.rhos))) + start.reshape(len(batch), -1)
    converged, rate = np.zeros(len(x), bool), np.zeros(len(x))
    zero_is_stable = batch.log_snr is None and batch.delta >= batch.delta_c * (1 - 1e-9)
    for _ in range(_MOST_STEPS):
        vanished = zero_is_stable & (x.max(axis=1) < -13)
        x[vanished], converged[vanished], rate[vanished] = FLOOR, True, 0
        if not (active := np.flatnonzero(~converged)).size:
            break
        here = x[active]
        step = batch.take(active).sweep(here) - here
        if (slow := np.abs(step).max(axis=1) < _STRIDE).any():
            rows = active[slow]
            step[slow], rate[rows] = _implicit_step(batch.take(rows), here[slow], step[slow])
            converged[rows] = (np.abs(step[slow]).max(axis=1) < _TOLERANCE) & (rate[rows] < 1)
        x[active] = np.clip(here + step, FLOOR, CEILING)
    x[x < FLOOR + 1e-9], x[x > CEILING - 1e-9] = FLOOR, CEILING
    return FixedPoints(x, converged, rate)


def _implicit_step(batch: ModelBatch, x: Floats, residual: Floats) -> tuple[Floats, Floats]:
    """Solve (s − J)·step = residual, with s = 1 (Newton) where that is stable and short.

    J has no negative entry, so for s above its spectral radius the step keeps to the flow.
    """
    count, size = x.shape
    identity = np.eye(size)
    probes = (x[:, None] + _PROBE * identity).reshape(-1, size)
    moved = batch.take(np.repeat(np.arange(count), size)).sweep(probes).reshape(count, size, size)
    jacobian = ((moved - (x + residual)[:, None]) / _PROBE).transpose(0, 2, 1)
    rate = _spectral_radius(jacobian)
    # Where q or its error is tiny the flow has no features, and a step may be longer.
    stride = _STRIDE * (1 + np.maximum(np.abs(x) - 8, 0))

    def attempt(gap: Floats) -> tuple[Floats, Floats]:
        matrix = (rate + gap)[:, None, None] * identity - jacobian
        step = np.linalg.solve(matrix, residual[..., None])[..., 0]
        return step, np.maximum((np.abs(step) / stride).max(axis=1), 1)

    gap = np.maximum(np.abs(1 - rate), 1e-9)
    step, excess = attempt(gap)
    if (excess > 1).any():  # a larger s shortens the slow part of the step and spares the rest
        step, excess = attempt(gap * excess)
    return step / excess[:, None], rate


def _spectral_radius(matrices: Floats) -> Floats:
    if matrices.shape[1] != 2:
        return np.linalg.eigvals(matrices).real.max(axis=1)
    (a, b), (c, d) = matrices.transpose(1, 2, 0)  # one layer, for which LAPACK is most of the time
    return (a + d) / 2 + np.sqrt(np.maximum((a - d) ** 2 / 4 + b * c, 0))


def path(batch: ModelBatch, start: Floats, most_steps: int) -> Floats:
    """q_v of a single model after each plain sweep from the state `start`, until it settles."""
    states = [np.clip(start, FLOOR, CEILING)[None]]
    while len(states) <= most_steps:
        states.append(batch.sweep(states[-1]))
        if np.abs(states[-1] - states[-2]).max() < 1e-6:
            break
    return batch.overlap(np.concatenate(states))[:, -1]


def potential(batch: ModelBatch, q_v: Floats) -> Floats:
    """i_RS(q_v) of a single model, with every other variable at its optimum."""
    many = batch.take(np.zeros(len(q_v), int))
    x = np.clip(logit(q_v / batch.rho), FLOOR, CEILING)[:, None].repeat(len(batch.rhos), axis=1)
    channel = many.take(np.arange(len(q_v)), log_snr=many.log_signal(x))
    return channel.information(solve(channel).optimal) + many.matrix_information(x)
