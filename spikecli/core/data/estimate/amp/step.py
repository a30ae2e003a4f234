"""One step of AMP: denoise each side in turn, and send the other its next message.

The matrix multiplies an orthonormal basis of one side's estimate. Less the Onsager term, each row
of the product is that row of signal @ basis, plus N(0, I). The prior is fitted to those rows, so
no channel has to be estimated and no state evolution is run.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.data.estimate.amp.search import best_prior, with_gains
from spikecli.core.data.estimate.amp.start import Components
from spikecli.core.linalg.iteration import Step
from spikecli.core.linalg.operator import Operator
from spikecli.core.matrix.difference import Data
from spikecli.core.priors.from_matrix.protocol import (
    Family,
    FittedPrior,
    Message,
    RowPosterior,
    polar,
)
from spikecli.core.types import Floats

_SEARCH_STEPS = (0, 2, 6)
"""Steps that try every family. The others refit the winner, which is far cheaper."""
_LEARNING_STEPS = 10
"""The priors are then held. With many components and few rows, refits would wander for ever among
priors that serve equally well."""
_HELD_SLACK = 10
"""Under held priors the weakest directions can go on turning slowly, to no gain. So a change this
many times larger then counts as settled."""
_QUIET_MARGIN = 3.0
"""The least singular value of unit noise has an sd below 1, so it rarely falls short by this."""
_WEAK_ENERGY, _WEAK_SHARE = 30.0, 0.1
"""A direction is dying if its energy is below both the first, and this share of the threshold."""


class Side(NamedTuple):
    """What stays fixed for the rows of `matrix`. The other side holds the transposes.

    `excess` is each entry's squared residual over their mean, less 1. `gains` is a column whose
    mean square is 1, and so is `noise`, the rows' sds, unless the residual has to show those.
    """

    matrix: Data
    excess: Floats | Operator
    families: tuple[Family, ...]
    gains: Floats
    noise: Floats | None = None


class Estimate(NamedTuple):
    """One side's denoised rows: `mean` is their posterior mean, in the message's coordinates.

    The matrix times `basis` gave the rows. Each was divided by its `noise` sd to make `message`,
    which `posterior` refers to.
    """

    prior: FittedPrior
    basis: Floats
    message: Message
    noise: Floats
    posterior: RowPosterior

    @property
    def mean(self) -> Floats:
        return self.noise * self.posterior.mean


class Reply(NamedTuple):
    """What an estimate sends: `values` for the other side, made with the orthonormal `basis`.

    The basis is the estimate's mean times `normaliser`, except along a dying direction.
    """

    values: Floats
    basis: Floats
    normaliser: Floats


class State(NamedTuple):
    """AMP after `steps` steps. Each updates the `first` side, and then the `second`."""

    steps: int
    first: Estimate | None
    second: Estimate | None
    to_first: Reply
    to_second: Reply


def initial_state(components: Components) -> State:
    """The state whose first side is the left one."""
    normaliser = np.diag(1 / components.shrunk)
    to_first = Reply(components.left_message, components.right, normaliser)
    to_second = Reply(components.transposed().left_message, components.left, normaliser)
    return State(0, None, None, to_first, to_second)


def step(sides: tuple[Side, Side], seed: int, state: State, damping: float) -> Step[State]:
    """The next state, without damping. If AMP has broken down, it is the last sound one."""
    first = _denoise(sides[0], state.to_first, state.first, state.steps, seed)
    to_second = _reply(sides[0], first, state.to_first)
    second = _denoise(sides[1], to_second, state.second, state.steps, seed)
    to_first = _reply(sides[1], second, to_second)
    new = State(state.steps + 1, first, second, to_first, to_second)
    variance = float(second.posterior.variances.mean())
    if state.second is not None and (_collapsed(to_first) or _collapsed(to_second)):
        return Step(state, state.second.mean, variance, np.inf, diverged=True)
    slack = 1 if state.steps < _LEARNING_STEPS else _HELD_SLACK
    return Step(new, second.mean, variance, _change(state, new) / slack)


def _collapsed(reply: Reply) -> bool:
    """Whether a direction of the message is quieter than noise alone could make it.

    The Onsager term has then overshot, as it can for a component that rests on a few rows.
    """
    rows, rank = reply.values.shape
    return bool(np.linalg.norm(reply.values, -2) < np.sqrt(rows) - np.sqrt(rank) - _QUIET_MARGIN)


def _change(old: State, new: State) -> float:
    """The squared change of the denoised matrix in a step, per degree of freedom."""
    if old.second is None or new.second is None:
        return np.inf
    before, after = old.second.mean, new.second.mean
    shared = np.sum(after.T @ before * (new.to_second.basis.T @ old.to_second.basis))
    squared = np.sum(before**2) + np.sum(after**2) - 2 * shared
    return float(squared) / (after.size + new.to_second.basis.size)


def _denoise(side: Side, received: Reply, last: Estimate | None, steps: int, seed: int) -> Estimate:
    noise = _row_noise(side.excess, received.basis) if side.noise is None else side.noise
    values = received.values / noise
    if steps in _SEARCH_STEPS or last is None:
        message = with_gains(values, side.gains / noise)
        prior = best_prior(message, side.families, last.prior if last else None, seed + steps)
    else:
        message = last.message._replace(values=values)
        prior = last.prior.refit(message) if steps < _LEARNING_STEPS else last.prior
    return Estimate(prior, received.basis, message, noise, prior.posterior(message))


def _row_noise(excess: Floats | Operator, basis: Floats) -> Floats:
    """Each row's noise sd in the columns where `basis` lives: 1, unless they differ clearly."""
    weights = np.mean(basis**2, axis=1)
    found = excess @ weights
    # Gaussian noise gives the estimates a variance of 2‖weights‖². Half as much again is allowed.
    chance = 3 * weights @ weights
    believed = 1 - chance / max(found.var(), chance)
    return np.sqrt(np.maximum(1 + believed * found, 0.25))[:, None]


def _reply(side: Side, estimate: Estimate, received: Reply) -> Reply:
    posterior, rows, their_basis = estimate.posterior, len(side.matrix), received.basis
    boost = _boost(estimate.mean, side.matrix.size)
    sent = estimate.mean + received.values @ boost
    basis = polar(sent)
    normaliser = np.linalg.pinv(basis.T @ sent)

    # The usual Onsager term takes all entries to be equally noisy. Without the correction for
    # each entry's own residual, unequal noise would pass for sparsity.
    usual = their_basis @ (posterior.covariance + rows * boost)
    slopes = posterior.variances + np.diag(posterior.axes.T @ boost @ posterior.axes)
    unequal = (their_basis @ posterior.axes * (side.excess.T @ slopes)) @ posterior.axes.T
    values = (side.matrix.T @ sent - usual - unequal) @ normaliser
    return Reply(values, basis, normaliser)


def _boost(mean: Floats, entries: int) -> Floats:
    """The linear part to add to a denoiser that all but erases a direction.

    Normalising such a direction would blow up whatever rests on a few rows of it.
    """
    _, sizes, directions = np.linalg.svd(mean, full_matrices=False)
    least = np.sqrt(min(_WEAK_ENERGY, _WEAK_SHARE * np.sqrt(entries)))
    return directions.T * np.maximum(least - sizes, 0) @ directions / np.sqrt(len(mean))
