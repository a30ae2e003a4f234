"""Multi-layer approximate message passing (AMP), for the Wigner and the Wishart model.

From Aubin, Loureiro, Maillard, Krzakala and Zdeborová, "The spiked matrix model with generative
priors" (2019). `matrix` is M = Y/√p, and `model` is what the estimator assumes of it.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.ensembles.model import Model
from spikecli.core.linalg.iteration import IterationResult, Step, Watcher, damp, iterate
from spikecli.core.linalg.operator import Operator
from spikecli.core.priors.denoiser import TINY
from spikecli.core.priors.generative import Layer, LayeredPrior
from spikecli.core.types import Floats, Schedule

_LEAST_STEPS = 11
"""A signal that grows from a random start can look settled before this."""
_CHUNK = 16384
"""Entries denoised at once, which stay in the processor's cache."""
_START_NOISE = 0.1
"""The size of a random start against the prior's."""
_BLOW_UP = 1e6
"""An estimate with this many times the prior's power has diverged."""
_EXTINCT = 1e-3
"""An estimate whose norm is below this times √ρ holds far less of the signal than chance gives."""
_GROWTH_SLACK = 10
"""A level's norm may grow by this many tolerances in a step, and still count as settled."""


class State(NamedTuple):
    """For each level, the spike last: an estimate, its average variance, and its Onsager term.

    The Onsager term is what the matrix above the level returns of the estimate's past: the variance
    times what that matrix's transpose was given. Damping the product, rather than its two factors,
    keeps it exact when the variance changes quickly. `u` is the Wishart model's last estimate of u.
    """

    estimates: list[Floats]
    variances: list[float]
    onsager: list[Floats]
    u: Floats | None = None


def uninformed_start(model: Model, rng: np.random.Generator) -> State:
    """The prior's mean, and a little noise for the signal to grow from."""
    network, estimates, variances = model.network, [], []
    for size, rho, mean in zip(network.sizes, network.rhos, network.means, strict=True):
        estimates.append(mean + _START_NOISE * rho**0.5 * rng.standard_normal(size))
        variances.append(rho - float(np.mean(np.square(mean))))
    return State(estimates, variances, _no_onsager(model))


def informed_start(model: Model, truth: Sequence[Floats]) -> State:
    """The truth, known for certain. It owes nothing to the noise, so it has no Onsager term."""
    return State(list(truth), [0.0] * len(truth), _no_onsager(model))


def step(matrix: Operator, model: Model, state: State, damping: float) -> Step[State]:
    """One pass from the matrix down to the latent vector. Only the state is damped."""
    new, rhos = _undamped(matrix, model, state), model.network.rhos
    v = new.estimates[-1]
    damped = State(
        damp(state.estimates, new.estimates, damping),
        damp(state.variances, new.variances, damping),
        damp(state.onsager, new.onsager, damping),
        new.u,
    )
    diverged = not v @ v / len(v) < _BLOW_UP * rhos[-1]
    return Step(damped, v, new.variances[-1], _change(state, new, rhos), diverged)


def run(
    matrix: Operator, model: Model, start: State, schedule: Schedule, watch: Watcher | None = None
) -> IterationResult[State]:
    """AMP from `start`, which `watch` sees as step 0. The result's estimate is that of v."""
    if watch:
        watch(0, start.estimates[-1])
    return iterate(partial(step, matrix, model), start, schedule, watch, _LEAST_STEPS)


def run_uninformed(
    matrix: Operator,
    model: Model,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Watcher | None = None,
) -> IterationResult[State]:
    """AMP from a random start.

    A skewed prior with no mean tells v from −v, yet the start picks either. So both are tried,
    and the one that explains more of the matrix is kept.
    """
    start = uninformed_start(model, rng)
    first = run(matrix, model, start, schedule, watch)
    if not _needs_both_signs(model):
        return first
    mirrored = start._replace(estimates=[-h for h in start.estimates])
    return max(first, run(matrix, model, mirrored, schedule), key=partial(_explained, matrix))


def _no_onsager(model: Model) -> list[Floats]:
    """Zeros that broadcast, since a centred matrix has one row more than its geometry counts."""
    return [np.zeros(1) for _ in model.network.sizes]


def _from_matrix(
    matrix: Operator, model: Model, state: State
) -> tuple[Floats, float, Floats | None]:
    """The message (B, A) that the matrix sends to v, and the estimate of u behind it."""
    v, p, delta = state.estimates[-1], model.network.size, model.delta
    b, a = (matrix @ v - state.onsager[-1]) / delta, v @ v / (p * delta)
    if model.geometry.symmetric:
        return b, a, None
    (u, variance), rho = model.prior_u.denoise(b, a), model.prior_u.rho
    if variance < rho / 2 and u.any():
        # The data fix only the product of the norms of u and v; this stops them drifting.
        scale = ((rho - variance) * len(u) / (u @ u)) ** 0.5
        u, variance = scale * u, scale * variance
    return (matrix.T @ u - len(u) / p * variance * v) / delta, u @ u / (p * delta), u


def _undamped(matrix: Operator, model: Model, state: State) -> State:
    network = model.network
    b, a, u = _from_matrix(matrix, model, state)
    new, sent = State([], [], [], u), state.estimates[-1] if u is None else u

    def record(mean: Floats, variance: float) -> None:
        new.estimates.insert(0, mean)
        new.variances.insert(0, variance)
        new.onsager.insert(0, variance * sent)

    for level, (layer, weights) in reversed(list(enumerate(network.layers))):
        below, least = state.estimates[level], _least_variance(layer, weights.shape)
        omega = weights @ below - state.onsager[level]
        spread = max(state.variances[level], least * network.rhos[level])
        gains = network.gains if level == len(network.weights) - 1 else None
        mean, variance, g, curvature = _denoise(layer, b, a, omega, spread, gains)
        record(mean, variance)
        # −Σg′ and the published ‖g‖² agree on average, but the second is erratic at small Δ.
        a, sent = max(-curvature / len(below), 1e-12), g
        b = weights.T @ g + a * below
    record(*network.base.denoise(b, a))
    return new


def _least_variance(layer: Layer, shape: tuple[int, int]) -> float:
    """A floor on V/ρ. Only units within √V of a jump tell of the input, so some must always be."""
    rows, columns = shape
    return max(1e-8, (min(20, columns / 8) / rows) ** 2 if layer.activation.has_jump else 0)


def _denoise(
    layer: Layer, b: Floats, a: float, omega: Floats, v: float, gains: Floats | None
) -> tuple[Floats, float, Floats, float]:
    """The posterior mean and average variance of a layer's output times `gains`; g; and Σg′."""
    mean, g, variance, curvature = np.empty_like(b), np.empty_like(b), 0.0, 0.0
    for part in (slice(start, start + _CHUNK) for start in range(0, len(b), _CHUNK)):
        if gains is None:
            posterior = layer.denoise(b[part], a, omega[part], v)
            mean[part], variances = posterior.mean, posterior.variance
        else:
            gain = gains[part]
            posterior = layer.denoise(gain * b[part], a * gain**2, omega[part], v)
            mean[part], variances = gain * posterior.mean, gain**2 * posterior.variance
        g[part] = posterior.g
        variance += variances.sum()
        curvature += posterior.dg.sum()
    return mean, variance / len(b), g, curvature


def _change(old: State, new: State, rhos: Sequence[float]) -> float:
    """The relative move of v̂, or the growth of a level if that is larger.

    A level that has died away counts as settled.
    """
    before, after = ([np.linalg.norm(h) for h in one.estimates] for one in (old, new))
    alive = [max(x, y) > _EXTINCT * rho**0.5 for x, y, rho in zip(before, after, rhos, strict=True)]
    growths = (y / (x + TINY) - 1 for live, x, y in zip(alive, before, after, strict=True) if live)
    move = np.linalg.norm(new.estimates[-1] - old.estimates[-1]) / (after[-1] + TINY)
    return float(max(move if alive[-1] else 0, max(growths, default=0) / _GROWTH_SLACK))


def _needs_both_signs(model: Model) -> bool:
    if model.network.prior is None:
        return False
    priors = [model.network.prior] + [LayeredPrior(model.prior_u)] * (not model.geometry.symmetric)
    return all(one.is_centred for one in priors) and not all(one.is_symmetric for one in priors)


def _explained(matrix: Operator, result: IterationResult[State]) -> float:
    """‖M‖² − ‖M − ûv̂ᵀ/p‖², times p."""
    if result.status == "diverged":
        return -np.inf
    v, u = result.estimate, result.estimate if result.state.u is None else result.state.u
    return float(2 * u @ (matrix @ v) - (u @ u) * (v @ v) / len(v))
