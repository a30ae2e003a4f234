"""BiG-AMP with scalar variances, for the signal XXᵀ/√n: an earlier method, kept as a baseline.

Bilinear generalised AMP is from Parker, Schniter and Cevher (2014).
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.iteration import IterationResult, Step, Watcher, damp, iterate
from spikecli.core.types import Floats, Schedule

_START_NOISE = 0.1
"""The size of the random first factor, against the prior's."""
_BLOW_UP = 1e3
"""A factor with this many times the prior's power has diverged."""
_SLACK = 10
"""The factor may grow by this many tolerances, and the estimate move by one over this many."""


class State(NamedTuple):
    """The factor X and its variance, the previous X, the scaled residual, and the estimate."""

    x: Floats
    variance: float
    previous: Floats
    g: Floats
    estimate: Floats


def init(m: int, n: int, rng: np.random.Generator) -> State:
    x, zero = _START_NOISE * rng.standard_normal((m, n)), np.zeros((m, m))
    return State(x, 1.0, np.zeros_like(x), zero, zero)


def step(y: Floats, delta: float, state: State, damping: float) -> Step[State]:
    x, c, previous, g, before = state
    (m, n), q = x.shape, np.mean(x * x)
    alpha, apart, v = m / n, 1 - np.eye(m), c * c + 2 * c * q
    if not q < _BLOW_UP:
        return Step(state, before, v, np.inf, diverged=True)
    omega = x @ x.T / n**0.5 - 2 * c * np.mean(x * previous) * g
    fresh = apart * (y - omega) / (delta + v)
    estimate, g = apart * (omega + v * fresh), damp(g, fresh, damping)
    a = alpha * q / (delta + v)
    new = (g @ x / n**0.5 + a * x - alpha * c * previous / (delta + v)) / (1 + a)
    # A small x that is still growing leaves the estimate unchanged for a while.
    growth = np.mean(new * new) / q - 1
    move = np.mean((estimate - before) ** 2) ** 0.5 / (1 - damping)
    state = State(damp(x, new, damping), damp(c, 1 / (1 + a), damping), x, g, estimate)
    return Step(state, estimate, v, max(move * _SLACK, growth / _SLACK))


def run(
    y: Floats,
    n: int,
    delta: float,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Watcher | None = None,
) -> IterationResult[State]:
    """Denoise `y`, whose signal has rank `n`, from a random start."""
    return iterate(partial(step, y, delta), init(len(y), n, rng), schedule, watch)
