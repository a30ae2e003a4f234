"""Expectation propagation: a channel's entrywise posterior and a matrix denoiser, in turn.

Each passes on only what it adds to the other's message, as a matrix with a single variance.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from spikecli.core.extensive.channels import Channel, Missing
from spikecli.core.extensive.signals import Signal
from spikecli.core.rmt import shrinkage
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.core.types import Floats, Schedule, Status

Shrinker = Callable[[Decomposition, float], tuple[Floats, float]]
"""From a matrix and its noise variance to ξ, and the error that is left as a share of the noise."""

_LEAST_VARIANCE = 1e-8


class Outcome(NamedTuple):
    estimate: Floats
    variance: float
    iterations: int
    status: Status


def with_prior(
    signal: Signal, channel: Channel, y: Floats, schedule: Schedule, on_step: Callable[[int], None]
) -> Outcome:
    def shrinker(matrix: Decomposition, noise: float) -> tuple[Floats, float]:
        limit = signal.limit(noise)
        return limit.shrink(matrix.values), limit.mmse / noise

    diagonal = np.full(len(y), np.nan) if signal.symmetric else None
    return _iterate(
        channel, y, shrinker, np.zeros_like(y), signal.variance, diagonal, schedule, on_step
    )


def without_prior(
    y: Floats, delta: float, symmetric: bool, schedule: Schedule, on_step: Callable[[int], None]
) -> Outcome:
    """Fill and denoise a matrix with NaN for its missing entries, from its row and column means."""

    def shrinker(matrix: Decomposition, noise: float) -> tuple[Floats, float]:
        xi = shrinkage.shrink(matrix.values, noise, matrix.aspect)
        return xi, shrinkage.divergence(matrix.values, xi, noise, matrix.aspect)

    apart = np.where(np.eye(len(y), dtype=bool), np.nan, y) if symmetric else y
    level = np.nanmean(apart)
    seen = ~np.isnan(apart)
    rows, columns = (np.nansum(apart - level, axis) / (seen.sum(axis) + 1) for axis in (1, 0))
    omega = level + np.add.outer(rows, columns)
    b = max(np.nanmean((apart - omega) ** 2) - delta, 0.1 * delta)
    diagonal = np.diag(y) if symmetric else None
    return _iterate(Missing(delta), y, shrinker, omega, b, diagonal, schedule, on_step)


def _iterate(
    channel: Channel,
    y: Floats,
    shrinker: Shrinker,
    omega: Floats,
    b: float,
    diagonal: Floats | None,
    schedule: Schedule,
    on_step: Callable[[int], None],
) -> Outcome:
    """A symmetric matrix's `diagonal` has a law of its own, so it takes no part in the messages.

    Where it is NaN, the denoiser's last output stands in for it.
    """
    floor, rate = _LEAST_VARIANCE * b, 1 - schedule.damping
    tolerance = schedule.tolerance * b**0.5 * rate
    estimate, ceiling = omega, 5 * b**0.5
    if diagonal is not None:
        known = ~np.isnan(diagonal)
        own = np.full(len(y), diagonal[known].mean() if known.any() else 0.0)
    status: Status = "iteration_limit"
    for step in range(1, schedule.max_steps + 1):
        on_step(step)
        before, (_, estimate, variances) = estimate, channel.posterior(y, omega, b)
        u = float(variances.mean())
        if diagonal is not None:
            np.fill_diagonal(estimate, own)
        change = np.mean((estimate - before) ** 2) ** 0.5
        if u >= b or not (step < 3 or change < ceiling):
            status = "diverged"
            break
        if step > 1 and change < tolerance:
            status = "converged"
            break
        noise, field = max(u * b / (b - u), floor), omega + (estimate - omega) * (b / (b - u))
        if diagonal is not None:
            np.fill_diagonal(field, np.where(known, diagonal, own))
        matrix = Decomposition.of(field, diagonal is not None)
        xi, share = shrinker(matrix, noise)
        share, denoised = min(max(share, 0.5 / len(xi)), 0.999), matrix.rebuild(xi)
        own = np.diag(denoised).copy()
        omega = omega + rate * ((denoised - share * field) / (1 - share) - omega)
        b += rate * (max(noise * share / (1 - share), floor) - b)
    return Outcome(estimate, u, step, status)


def predicted_error(signal: Signal, channel: Channel) -> tuple[float, bool]:
    """The same recursion on the variances alone, and whether it settled."""
    b, floor = signal.variance, _LEAST_VARIANCE * signal.variance
    for _ in range(1000):
        u = channel.averages(b, max(signal.variance - b, 0))[1]
        if (noise := u * b / (b - u)) < floor:
            return 0.0, True
        share = signal.limit(noise).mmse / noise
        b, before = noise * share / (1 - share), b
        if abs(b - before) < 1e-7 * b:
            return u, True
    return u, False
