"""AMP for a learned prior, in the Wigner and the Wishart model.

A real spike lies off any prior that was learned, so the prior is taken as v = signal + N(0, τ²I),
and the slack τ² is read from the residual at each step. `matrix` is M = Y/√p.
"""

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from spikecli.core.amp.guards import START_NOISE, is_extinct, relative_move
from spikecli.core.ensembles.model import Model
from spikecli.core.linalg.iteration import IterationResult, Step, Watcher, damp, iterate
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.types import Floats, Schedule

DAMPING = 0.5
"""The usual share of the old message that a step keeps. With less, strong spikes oscillate."""
_PROBES = 4
"""Random directions along which the network's divergence is measured."""
_OPENING_STEPS, _OPENING_TOLERANCE = 50, 1e-3
"""The mixture runs alone until it settles this far, or for so many steps."""
_LEAST_STEPS = 3
_FLIP_EVIDENCE = 1.0
"""The log odds for −v at which the sign is changed. At 0 it would flicker."""
_SLACK_MARGIN = 2.0
"""Standard deviations by which the residual must exceed the noise to count as slack."""
_SCALES = np.geomspace(1 / 4, 4, 41)
"""The factors on a spike that are weighed, 7% apart."""
_SINGLE_PRECISION_TOLERANCE = 1e-4
"""The least tolerance that the rounding errors of single precision let a run reach."""


class Exchange(NamedTuple):
    """What is damped: the matrix's message (B, A), the vector that made it, and the slack."""

    b: Floats
    a: float
    sent: Floats
    slack: float


class State(NamedTuple):
    """The estimate of v and its variance, the slack that its residual shows, and what led there.

    `u` is the Wishart model's last estimate of u. `opening` counts the steps of the first stage,
    and is None after it. `best` holds the estimate that has explained most of the matrix since.
    """

    v: Floats
    variance: float
    slack: float = 0.0
    message: Exchange | None = None
    u: Floats | None = None
    opening: int | None = 0
    best: "tuple[float, State] | None" = None


def serves(model: Model) -> bool:
    return isinstance(model.network.base, LearnedPrior)


def run(
    matrix: Operator,
    model: Model,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Watcher | None = None,
    start: Floats | None = None,
) -> IterationResult[State]:
    """AMP from the prior's mean, or from `start`, which is taken as certain.

    The mixture first runs alone and chooses the sign, which the matrix cannot tell. A run that
    reaches the step limit is usually in a cycle, and returns the best estimate of that cycle.
    """
    prior, p = model.network.base, model.network.size
    assert isinstance(prior, LearnedPrior)
    probes = rng.choice([-1.0, 1.0], (_PROBES, p))
    state = State(prior.mean + START_NOISE * prior.rho**0.5 * rng.standard_normal(p), 0.0)
    if start is not None:
        state = State(start, 0.0, opening=None)
    if watch:
        watch(0, state.v)
    rough = schedule.tolerance >= _SINGLE_PRECISION_TOLERANCE
    step = _Iteration(matrix, model, prior, probes, rough)
    result = iterate(step, state, schedule, watch, _LEAST_STEPS)
    if result.status == "iteration_limit" and result.state.best:
        best = step.best_so_far(result.state, *step.from_matrix(result.state))[1]
        return replace(result, state=best, estimate=best.v, variance=best.variance)
    return result


def likeliest_power(prior: LearnedPrior, state: State, assumed: float) -> float:
    """The ‖v‖²/p that best suits the shape of a spike, after a run that took it to be `assumed`.

    It is for a matrix in unknown units. The mixture's evidence is vague about size, so the answer
    stays among the powers of the held-out signals.
    """
    if state.message is None or prior.held_out is None:
        return assumed
    b, a = state.message.b, state.message.a
    b, a = b / (1 + a * state.slack), a / (1 + a * state.slack)
    evidence = [prior.mixture.posterior(b[None] / s, a / s**2, True).log_evidence for s in _SCALES]
    power = assumed * np.exp(2 * softmax(np.ravel(evidence)) @ np.log(_SCALES))
    seen = np.append(np.mean(prior.held_out**2, axis=1), prior.rho)
    return float(np.clip(power, seen[seen > 0].min(), seen.max()))


def with_slack(
    y: Floats, a: float, estimate: Floats, variance: Floats | float
) -> tuple[Floats, Floats]:
    """The slack that the residual of each row of y shows, and the weight that it gives to y."""
    noise = (1 + _SLACK_MARGIN * (2 / y.shape[-1]) ** 0.5) / a
    slack = np.maximum(np.mean((y - estimate) ** 2, axis=-1) + variance - noise, 0)
    return slack, a * slack / (1 + a * slack)


@dataclass(frozen=True)
class _Iteration:
    matrix: Operator
    model: Model
    prior: LearnedPrior
    probes: Floats
    rough: bool

    def __call__(self, state: State, damping: float) -> Step[State]:
        message, explained = self.from_matrix(state)
        u = None if self.model.geometry.symmetric else message.sent
        best = self.best_so_far(state, message, explained) if state.opening is None else None
        if state.message:
            message = Exchange(*damp(list(state.message), list(message), damping))
        if not (np.isfinite(message.b).all() and 0 < message.a < np.inf):
            return Step(state, state.v, state.variance, 0.0, diverged=message.a != 0)

        before, weight = state.v, message.a * message.slack / (1 + message.a * message.slack)
        y, a = message.b / message.a, message.a / (1 + message.a * message.slack)
        if state.opening is not None and self._prefers_mirror(y, a):
            y, before, u = -y, -before, None if u is None else -u
            message = message._replace(b=-message.b, sent=-message.sent)
        probes = self.probes if state.opening is None else None
        signal, variance = self.prior.denoise(a * y, a, probes, self.rough)
        slack = float(with_slack(y, message.a, signal, variance)[0])
        v = signal + weight * (y - signal)
        variance = weight / message.a + (1 - weight) * variance

        change = 0.0 if is_extinct(np.linalg.norm(v), self.prior.rho) else relative_move(before, v)
        if (opening := state.opening) is not None:
            settled = opening >= _LEAST_STEPS and change < _OPENING_TOLERANCE
            opening, change = None if settled or opening >= _OPENING_STEPS else opening + 1, np.inf
        return Step(State(v, variance, slack, message, u, opening, best), v, variance, change)

    def best_so_far(self, state: State, message: Exchange, explained: float) -> tuple[float, State]:
        if state.best and state.best[0] >= explained:
            return state.best
        u = None if self.model.geometry.symmetric else message.sent
        return explained, state._replace(u=u, best=None)

    def from_matrix(self, state: State) -> tuple[Exchange, float]:
        """The undamped message, and p(‖M‖² − ‖M − ûv̂ᵀ/p‖²)."""
        v, p, delta, prior_u = state.v, len(state.v), self.model.delta, self.model.prior_u
        sent, product = v, self.matrix @ v
        field = product - state.variance * (state.message.sent if state.message else 0)
        if not self.model.geometry.symmetric:
            sent, variance = prior_u.denoise(field / delta, v @ v / (p * delta))
            if variance < prior_u.rho / 2 and sent.any():
                # The data fix only the product of the norms of u and v; this stops them drifting.
                scale = ((prior_u.rho - variance) / np.mean(sent**2)) ** 0.5
                sent, variance = scale * sent, scale * variance
            field = self.matrix.T @ sent - len(sent) / p * variance * v
        message = Exchange(field / delta, sent @ sent / (p * delta), sent, state.slack)
        return message, float(2 * sent @ product - (sent @ sent) * (v @ v) / p)

    def _prefers_mirror(self, y: Floats, a: float) -> bool:
        """Whether the mixture finds −y likelier than y. A u with a mean fixes the sign itself."""
        if self.model.prior_u.mean and not self.model.geometry.symmetric:
            return False
        evidence = self.prior.mixture.posterior(np.stack([a * y, -a * y]), a, True).log_evidence
        return bool(evidence[1] > evidence[0] + _FLIP_EVIDENCE)
