"""AMP for a spike of rank r, whose rows are denoised whole (Lesieur, Krzakala and Zdeborová 2017).

`matrix` is M = Y/√p, and `model` is what the estimator assumes of it. Estimates have r columns.
"""

from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.amp.basis import Message, nearest_basis, sharp_directions, turned
from spikecli.core.amp.prior_step import LEAST_STEPS, START_NOISE
from spikecli.core.linalg.iteration import IterationResult, Step, Watcher, damp, iterate
from spikecli.core.linalg.operator import Operator
from spikecli.core.linalg.symmetric import power
from spikecli.core.priors.denoiser import TINY
from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.vector import RowPrior
from spikecli.core.types import Floats, Schedule

_BLOW_UP = 1e6
"""An estimate with this many times the prior's power has diverged."""
_EXTINCT = 1e-3
"""A column whose norm is below this times an entry's size holds far less than chance gives."""
_GROWTH_SLACK = 10
"""A singular value may grow by this many tolerances in a step, and still count as settled."""
_FIT_EVERY, _FIT_BELOW = 5, 0.05
"""The basis is fitted at every so many steps, once a step moves the estimate by less than this."""


@dataclass(frozen=True)
class VectorModel:
    """M = UVᵀ/p + √(Δ/p)·noise. Without `prior_u` it is Wigner's, and U = V."""

    prior: RowPrior
    delta: float
    prior_u: RowPrior | None = None

    @property
    def clusters(self) -> Clusters | None:
        """The prior of the factor that holds labels, if one does."""
        return next((one for one in (self.prior_u, self.prior) if isinstance(one, Clusters)), None)


class State(NamedTuple):
    """The estimate of V, and its Onsager term: what Mᵀ was given, times the mean covariance.

    `sent` is what Mᵀ was given, and `messages` are the last ones, to v and then to any u.
    `change` is the last step's, and `turn` is how far the last fit of the basis moved the estimate.
    """

    estimate: Floats
    onsager: Floats
    sent: Floats = np.zeros(0)
    messages: tuple[Message, ...] = ()
    steps: int = 0
    change: float = np.inf
    turn: float = np.inf

    @property
    def u(self) -> Floats | None:
        """The Wishart model's last estimate of U."""
        return self.sent if len(self.messages) > 1 else None


def uninformed_start(model: VectorModel, size: int, rng: np.random.Generator) -> State:
    """The prior's mean, and a little noise for the signal to grow from."""
    prior = model.prior
    noise = rng.standard_normal((size, prior.rank)) @ power(prior.second_moment, 0.5)
    return State(prior.mean + START_NOISE * noise, np.zeros(1))


def informed_start(truth: Floats) -> State:
    """The true V, known for certain. It owes nothing to the noise, so it has no Onsager term."""
    return State(truth, np.zeros(1))


def start_from(message: Message, sent: Floats) -> State:
    """The answer to a message to v, which Mᵀ made of `sent`."""
    v, covariance = message.prior.denoise(message.b, message.a)
    return State(v, sent @ covariance)


def step(matrix: Operator, model: VectorModel, state: State, damping: float) -> Step[State]:
    """One pass from the matrix to V, by way of U in the Wishart model. Only the state is damped."""
    messages, sent = _from_matrix(matrix, model, state)
    if not np.isfinite(messages[0].a).all():
        return Step(state, state.estimate, np.nan, np.nan, diverged=True)
    state = state._replace(sent=sent, messages=messages, steps=state.steps + 1)
    if model.clusters:  # a simplex pulls the basis into place by itself
        state = state._replace(turn=0.0)
    elif state.steps % _FIT_EVERY == 0 and state.change < _FIT_BELOW:
        state = _in_basis(state, nearest_basis(messages, sharp_directions(messages, model.delta)))
    v, covariance = model.prior.denoise(state.messages[0].b, state.messages[0].a)
    rho = np.trace(model.prior.second_moment) / model.prior.rank
    if not np.mean(v**2) < _BLOW_UP * rho:
        return Step(state, v, np.nan, np.nan, diverged=True)
    change = _change(state.estimate, v, rho)
    state = state._replace(
        estimate=damp(state.estimate, v, damping),
        onsager=damp(state.onsager, state.sent @ covariance, damping),
        change=change,
    )
    extinct = np.linalg.norm(v) < _EXTINCT * rho**0.5
    variance = float(np.trace(covariance)) / len(covariance)
    return Step(state, v, variance, change if extinct else max(change, state.turn))


def run(
    matrix: Operator,
    model: VectorModel,
    start: State,
    schedule: Schedule,
    watch: Watcher | None = None,
) -> IterationResult[State]:
    """AMP from `start`, which `watch` sees as step 0. The result's estimate is that of V.

    From a random start, use `vector_search.run_uninformed`, which does not keep to a wrong basis.
    """
    if watch:
        watch(0, start.estimate)
    return iterate(partial(step, matrix, model), start, schedule, watch, LEAST_STEPS - start.steps)


def _from_matrix(
    matrix: Operator, model: VectorModel, state: State
) -> tuple[tuple[Message, ...], Floats]:
    """The messages that the matrix sends to v and to any u, and the estimate behind the first."""
    v, p, delta = state.estimate, len(state.estimate), model.delta
    b, a = (matrix @ v - state.onsager) / delta, v.T @ v / (p * delta)
    if model.prior_u is None:
        return (Message(model.prior, b, a),), v
    u, covariance = model.prior_u.denoise(b, a)
    field = (matrix.T @ u - len(u) / p * v @ covariance) / delta
    return (Message(model.prior, field, u.T @ u / (p * delta)), Message(model.prior_u, b, a)), u


def _in_basis(state: State, basis: Floats) -> State:
    """The same state, with V̂G⁻ᵀ for V̂ and ÛG for Û."""
    dual = np.linalg.inv(basis).T
    estimate = state.estimate @ dual
    return state._replace(
        estimate=estimate,
        onsager=state.onsager @ dual,
        sent=state.sent @ basis,
        messages=tuple(turned(state.messages, basis)),
        turn=float(np.linalg.norm(estimate - state.estimate) / (np.linalg.norm(estimate) + TINY)),
    )


def _change(old: Floats, new: Floats, rho: float) -> float:
    """The relative move of V̂, or the growth of a weak direction if that is larger.

    An estimate that has died away counts as settled.
    """
    before, after = (np.abs(np.linalg.eigvalsh(v.T @ v)) ** 0.5 for v in (old, new))
    if not (alive := np.maximum(before, after) > _EXTINCT * rho**0.5).any():
        return 0.0
    growth = (after[alive] / (before[alive] + TINY)).max() - 1
    return float(
        max(np.linalg.norm(new - old) / (np.linalg.norm(new) + TINY), growth / _GROWTH_SLACK)
    )
