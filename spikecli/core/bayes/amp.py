"""Multi-layer approximate message passing, for the Wigner and the Wishart model."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.ensembles.planted import Network, Observation
from spikecli.core.priors.generative import Layer, Prior
from spikecli.core.priors.separable import Separable
from spikecli.core.types import Floats, Schedule, Status

_LEAST_STEPS = 10
_CHUNK = 16384


class State(NamedTuple):
    """For each level, the spike last: an estimate, its average variance, and its Onsager term.

    The last is the echo that the matrix above the level returns of the estimate's own past: the
    variance times what that matrix's transpose was given. Damping the product, rather than its two
    factors, keeps it exact when the variance changes quickly.
    """

    estimates: list[Floats]
    variances: list[float]
    echoes: list[Floats]


class Proposal(NamedTuple):
    """What one undamped step would make of the state."""

    state: State
    u: Floats | None


class Outcome(NamedTuple):
    v: Floats
    u: Floats | None
    variance: float
    iterations: int
    status: Status


def uninformed_start(seen: Observation, network: Network, rng: np.random.Generator) -> State:
    """The prior's mean, and a little noise for the signal to grow from."""
    levels = network.prior.levels[1:] if network.prior else ()
    means = [network.base.mean, *(level.mean for level in levels)]
    estimates, variances = [], []
    for size, rho, mean in zip(network.sizes, network.rhos, means, strict=False):
        estimates.append(mean + 0.1 * rho**0.5 * rng.standard_normal(size))
        variances.append(rho - float(np.mean(np.square(mean))))
    return State(estimates, variances, _no_echoes(seen, network))


def informed_start(seen: Observation, network: Network, truth: Sequence[Floats]) -> State:
    """The truth, known for certain. It owes nothing to the noise, so it has no echo."""
    return State(list(truth), [0.0] * len(truth), _no_echoes(seen, network))


def _no_echoes(seen: Observation, network: Network) -> list[Floats]:
    return [np.zeros(size) for size in (*network.sizes[1:], seen.matrix.shape[0])]


def propose(seen: Observation, network: Network, state: State) -> Proposal:
    matrix, delta, u_prior = seen
    v, p = state.estimates[-1], network.size
    b, a, u = (matrix @ v - state.echoes[-1]) / delta, v @ v / (p * delta), None
    if u_prior is not None:
        u, c_u = u_prior.estimate(b, a)
        if c_u < u_prior.rho / 2 and u.any():
            # The data fix only the product of the norms of u and v; this stops them drifting.
            scale = ((u_prior.rho - c_u) * len(u) / (u @ u)) ** 0.5
            u, c_u = scale * u, scale * c_u
        b, a = (matrix.T @ u - len(u) / p * c_u * v) / delta, u @ u / (p * delta)

    new, sent = State([], [], []), v if u is None else u

    def record(mean: Floats, variance: float) -> None:
        new.estimates.insert(0, mean)
        new.variances.insert(0, variance)
        new.echoes.insert(0, variance * sent)

    for level, (layer, weights) in reversed(list(enumerate(network.layers))):
        below, least = state.estimates[level], _least_variance(layer, weights.shape)
        omega = weights @ below - state.echoes[level]
        spread = max(state.variances[level], least * network.rhos[level])
        mean, variance, g, curvature = _denoise(layer, b, a, omega, spread)
        record(mean, variance)
        # −Σg′ and the paper's ‖g‖² agree on average, but the second is erratic at small Δ.
        a, sent = max(-curvature / len(below), 1e-12), g
        b = weights.T @ g + a * below
    record(*network.base.estimate(b, a))
    return Proposal(new, u)


def _least_variance(layer: Layer, shape: tuple[int, int]) -> float:
    """Only units within √V of a jump tell anything of the input, so some must always be."""
    rows, columns = shape
    return max(1e-8, (min(20, columns / 8) / rows) ** 2 if layer.activation.has_jump else 0)


def _denoise(
    layer: Layer, b: Floats, a: float, omega: Floats, v: float
) -> tuple[Floats, float, Floats, float]:
    """Mean, average variance, g and Σg′, in pieces that stay in the processor's cache."""
    mean, g, variance, curvature = np.empty_like(b), np.empty_like(b), 0.0, 0.0
    for part in (slice(start, start + _CHUNK) for start in range(0, len(b), _CHUNK)):
        posterior = layer.denoise(b[part], a, omega[part], v)
        mean[part], g[part] = posterior.mean, posterior.g
        variance += posterior.variance.sum()
        curvature += posterior.dg.sum()
    return mean, variance / len(b), g, curvature


def damp(old: State, new: State, kept: float) -> State:
    """Mix the two states in the arrays of `old`, since fresh ones cost as much as the sums."""

    def mix(before: Any, after: Any) -> Any:
        before -= after
        before *= kept
        before += after
        return before

    return State(
        list(map(mix, old.estimates, new.estimates)),
        list(map(mix, old.variances, new.variances)),
        list(map(mix, old.echoes, new.echoes)),
    )


def iterate(
    seen: Observation,
    network: Network,
    state: State,
    schedule: Schedule,
    watch: Callable[[int, Floats], None] = lambda step, v: None,
) -> Outcome:
    status: Status = "iteration_limit"
    state = deepcopy(state)
    watch(0, state.estimates[-1])
    for step in range(1, schedule.max_steps + 1):
        with np.errstate(over="ignore", invalid="ignore"):  # caught below, as divergence
            new, u = propose(seen, network, state)
            size = new.estimates[-1] @ new.estimates[-1] / network.size
        if not size < 1e6 * network.rhos[-1]:
            status = "diverged"
            break
        watch(step, new.estimates[-1])
        if step > _LEAST_STEPS and _settled(state, new, network.rhos, schedule.tolerance):
            status = "converged"
            break
        state = damp(state, new, schedule.damping)
    return Outcome(new.estimates[-1], u, new.variances[-1], step, status)


def _settled(old: State, new: State, rhos: Sequence[float], tolerance: float) -> bool:
    """Whether the undamped step moves v̂ by less than `tolerance` of itself, and nothing grows.

    An estimate also settles by dying away, to far below what chance gives it of the signal.
    """
    before, after = ([np.linalg.norm(h) for h in state.estimates] for state in (old, new))
    alive = [max(x, y) > 1e-3 * rho**0.5 for x, y, rho in zip(before, after, rhos, strict=True)]
    if any(
        live and y > (1 + 10 * tolerance) * x
        for live, x, y in zip(alive, before, after, strict=True)
    ):
        return False
    change = np.linalg.norm(new.estimates[-1] - old.estimates[-1])
    return bool(change < tolerance * after[-1]) or not alive[-1]


def run_uninformed(
    seen: Observation,
    network: Network,
    schedule: Schedule,
    rng: np.random.Generator,
    watch: Callable[[int, Floats], None] = lambda step, v: None,
) -> Outcome:
    """AMP from a random start.

    A skewed prior with no mean tells v from −v, yet the start picks either. So both are tried,
    and the one that explains more of the matrix is kept.
    """
    start = uninformed_start(seen, network, rng)
    first = iterate(seen, network, start, schedule, watch)
    if network.prior is None or not _needs_both_signs(network.prior, seen.u_prior):
        return first
    mirrored = start._replace(estimates=[-h for h in start.estimates])
    outcomes = [first, iterate(seen, network, mirrored, schedule)]
    return max(outcomes, key=lambda one: -np.inf if one.status == "diverged" else _fit(seen, one))


def _needs_both_signs(prior: Prior, u_prior: Separable | None) -> bool:
    both = [prior, Prior(u_prior)] if u_prior else [prior]
    return all(one.is_centred for one in both) and not all(one.is_symmetric for one in both)


def _fit(seen: Observation, outcome: Outcome) -> float:
    """‖M‖² − ‖M − ûv̂ᵀ/p‖², times p."""
    v, u = outcome.v, outcome.v if outcome.u is None else outcome.u
    return float(2 * u @ (seen.matrix @ v) - (u @ u) * (v @ v) / len(v))
