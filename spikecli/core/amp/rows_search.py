"""AMP of rank r from a random start, with a way out of the wrong fixed points that it can meet.

The start picks a rotation or reflection of the spike, and a skewed prior can hold AMP in a wrong
one. At a small Δ clusters stick as k-means does, with two groups under one label.
"""

from dataclasses import replace

import numpy as np

from spikecli.core.amp import rows as vector_amp
from spikecli.core.amp.basis import CLEAR_GAIN, Message, better_basis, turned
from spikecli.core.amp.rows import State, VectorModel
from spikecli.core.linalg.iteration import IterationResult, Watcher
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.types import Floats, Schedule

_FIRST_STRETCH = 40
"""Steps before the first look for a better start, since in a wrong basis AMP may never settle."""
_CONFIDENT = 0.5
"""The overlap that the labels claim, below which they are in doubt and still move freely."""
_SHORT = 0.7
"""A centre with less than this share of the others' squared length is the mean of several."""
_UNUSED = 0.25
"""A label with less than this share of the usual number of rows stands for no group."""


def run_uninformed(
    matrix: Operator,
    model: VectorModel,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Watcher | None = None,
) -> IterationResult[State]:
    """AMP from a random start.

    Whenever it settles, or has long failed to, it also runs from any start that promises better,
    and goes on from the end of greater evidence. All steps are watched, and count to the limit.
    """
    done, stretch = 0, _FIRST_STRETCH

    def seen(count: int, estimate: Floats) -> None:
        if watch and (count or not done):
            watch(done + count, estimate)

    def advance(state: State) -> IterationResult[State]:
        nonlocal done
        part = schedule._replace(max_steps=min(stretch, schedule.max_steps - done))
        result = vector_amp.run(matrix, model, state, part, seen)
        done += result.iterations
        return result

    best = advance(vector_amp.uninformed_start(model, matrix.shape[1], rng))
    while done < schedule.max_steps and best.status != "diverged":
        if (start := _other_start(matrix, model, best.state, rng)) is not None:
            rival = advance(start)
            if _evidence(matrix, model, rival) > _evidence(matrix, model, best) + CLEAR_GAIN:
                best = rival
                continue
        if best.status == "converged" or done == schedule.max_steps:
            break
        stretch *= 2
        best = advance(best.state)
    return replace(best, iterations=done)


def _other_start(
    matrix: Operator, model: VectorModel, state: State, rng: np.random.Generator
) -> State | None:
    """A start that promises better than `state`, if there is one."""
    if (clusters := model.clusters) is None:
        if (basis := better_basis(state.messages, rng)) is None:
            return None
        return vector_amp.start_from(turned(state.messages, basis)[0], state.sent @ basis)
    in_u = clusters is model.prior_u
    rows = state.sent if in_u else state.estimate
    if np.mean(rows**2) < _CONFIDENT:
        return None
    labels = clusters.labels(rows)
    precision = state.messages[in_u].a if model.prior_u else None
    if not (repairs := _repairs(clusters, labels, precision)):
        return None
    rows = clusters.corners[labels]
    for spare, merged in repairs:  # AMP parts two groups from any split of them
        rows[labels == spare] = 0
        rows[(labels == merged) & (rng.random(len(rows)) < 0.5)] = clusters.corners[spare]
    if not in_u:
        return State(rows, np.zeros(1))
    b, a = matrix.T @ rows / model.delta, rows.T @ rows / (matrix.shape[1] * model.delta)
    return vector_amp.start_from(Message(model.prior, b, a), rows)


def _repairs(clusters: Clusters, labels: Floats, precision: Floats | None) -> list[tuple[int, int]]:
    """Pairs of a label that can be spared, and one that seems to cover several groups.

    In the Wishart model the labels' `precision` gives the products of the groups' centres. They
    are nearly orthogonal, so the mean of two has half the squared length of one.
    """
    sizes = np.bincount(labels, minlength=clusters.groups)
    used = np.flatnonzero(sizes > _UNUSED * sizes.mean())
    spare = np.setdiff1d(np.arange(clusters.groups), used)
    if precision is None:
        return list(zip(spare, used[np.argsort(-sizes[used])], strict=False))
    products = clusters.corners @ precision @ clusters.corners.T
    lengths = np.diag(products)
    merged = used[lengths[used] < _SHORT * np.quantile(lengths[used], 0.9)]
    if not spare.size:  # then one group has two labels, whose centres agree
        spare = np.array([np.triu(products, 1).argmax() % clusters.groups])
    return list(zip(spare, merged[np.argsort(lengths[merged])], strict=False))


def _evidence(matrix: Operator, model: VectorModel, result: IterationResult[State]) -> float:
    """The Bethe approximation to log P(M), less a constant. AMP's fixed points are its extrema."""
    if result.status == "diverged":
        return -np.inf
    total, factors = 0.0, []
    for prior, b, a in result.state.messages:
        means, covariance, log_z = prior.posterior(b, a)
        gram, spread = means.T @ means, len(b) * covariance
        total += log_z - np.vdot(b, means) + np.vdot(a, gram + spread) / 2
        factors.append((means, gram, spread))
    (v, gram, spread), (u, gram_u, spread_u) = factors[0], factors[-1]
    energy = np.vdot(gram_u, gram + spread) + np.vdot(spread_u, gram)
    fit = np.vdot(u, matrix @ v) - energy / (2 * len(v))
    return float(total + len(factors) / 2 * fit / model.delta)  # Wigner's entries come in pairs
