"""Where two stable fixed points coexist, and where the one that AMP misses is the better."""

from typing import NamedTuple

import numpy as np
from scipy.special import expit

from spikecli.core.bayes.fixed_points import UNINFORMED, differ, follow, solve
from spikecli.core.bayes.state_evolution import CEILING, ModelBatch
from spikecli.core.linalg.roots import boundary
from spikecli.core.types import Floats

_SCAN_STEP = 0.25
"""Spacing in log A of the scan for two fixed points."""
_HALVINGS = 25
"""Bisections, which place a line to within about 1e-6 in log Δ."""


class Thresholds(NamedTuple):
    """AMP is suboptimal for delta_alg < Δ < delta_it. NaN means that there is no such line."""

    delta_alg: Floats
    delta_it: Floats
    delta_spinodal: Floats


def thresholds(models: ModelBatch) -> Thresholds:
    """The lines of each model, whatever its Δ."""
    lines = np.full((3, len(models)), np.nan)
    owners, seeds = _coexistence_seeds(models)
    if owners.size:
        confirmed = _coexist(models.take(owners), seeds)
        owners, seeds = owners[confirmed], seeds[confirmed]
    if not (found := np.unique(owners)).size:
        return Thresholds(*lines)

    batch, rows = models.take(found), np.arange(len(found))
    inside = np.array([f(seeds[owners == i]) for f in (min, max) for i in found])
    smallest, largest = _range_of_delta(batch)
    twice, outside = batch.take(np.tile(rows, 2)), np.concatenate([smallest, largest])
    ends = boundary(lambda log_delta: _coexist(twice, log_delta), inside, outside, _HALVINGS)
    low, high = np.split(ends, 2)
    endless_low, endless_high = np.split(np.abs(ends - outside) < 1e-5, 2)

    def is_hard(log_delta: Floats) -> Floats:
        solution = solve(batch.take(rows, delta=np.exp(log_delta)))
        return differ(solution.uninformed, solution.optimal)

    hard = is_hard(low + 1e-3 * np.minimum(high - low, 1))
    lines[0, found] = np.where(hard, np.where(endless_low, 0, np.exp(low)), np.nan)
    lines[1, found] = np.where(hard, np.exp(boundary(is_hard, low, high, _HALVINGS)), np.nan)
    lines[2, found] = np.where(endless_high, np.inf, np.exp(high))
    return Thresholds(*lines)


def _coexist(batch: ModelBatch, log_delta: Floats) -> Floats:
    rows = np.tile(np.arange(len(batch)), 2)
    both = batch.take(rows, delta=np.exp(log_delta[rows]))
    return differ(*np.split(follow(both, np.repeat([UNINFORMED, CEILING], len(batch))).x, 2))


def _range_of_delta(batch: ModelBatch) -> tuple[Floats, Floats]:
    """log Δ at which nearly all of v is known, and far above every finite threshold."""
    rho, scale = batch.rhos[-1], batch.delta_pca
    return np.log(scale) - 7, np.log(scale * (1 + _compression(batch)) / min(rho, 1)) + 7


def _compression(batch: ModelBatch) -> Floats:
    return batch.widths[:, -1] / np.where(batch.widths > 0, batch.widths, 1).min(axis=1)


def _coexistence_seeds(models: ModelBatch) -> tuple[Floats, Floats]:
    """Values of log Δ at which two fixed points are likely, and the model of each.

    The prior's answer q(A) to a Gaussian channel is a fixed point of the model at one Δ(A).
    Two coexist wherever Δ(A) rises, or q(A) itself depends on the start. So a window far
    narrower than any grid of Δ is still found.
    """
    log_rho = np.log(models.rhos[-1])
    lowest = -12 - np.log1p(_compression(models)) + min(np.log(models.rhos[0]), 0)
    scans = [np.arange(7, low, -_SCAN_STEP)[::-1] - log_rho for low in lowest]
    owners = np.repeat(np.arange(len(models)), [len(scan) for scan in scans])
    scan = models.take(owners, log_snr=np.concatenate(scans))
    low = follow(scan, np.full(len(scan), UNINFORMED)).x
    log_delta = _log_delta(scan, low)

    rising = np.flatnonzero((np.diff(log_delta) > 1e-7) & (np.diff(owners) == 0))
    seeds = (log_delta[rising] + log_delta[rising + 1]) / 2
    some = np.flatnonzero(np.round((np.concatenate(scans) + log_rho) / _SCAN_STEP) % 4 == 0)
    high = follow(scan.take(some), np.full(len(some), CEILING)).x
    split = differ(low[some], high)
    if split.any():
        seeds = np.append(seeds, _log_delta(scan.take(some[split]), high[split]))
    owners = np.append(owners[rising], owners[some[split]])
    smallest, largest = _range_of_delta(models.take(owners))
    return owners, np.clip(seeds, smallest, largest)


def _log_delta(scan: ModelBatch, x: Floats) -> Floats:
    """The Δ at which the matrix sends the scan's A back to an overlap x."""
    assert scan.log_snr is not None
    q_v, log_snr = scan.rhos[-1] * expit(x[:, -1]), scan.log_snr
    if scan.u_denoiser is None:
        return np.log(q_v) - log_snr

    def sends_more(log_delta: Floats) -> Floats:
        batch = scan.take(np.arange(len(scan)), delta=np.exp(log_delta))
        q_u = batch.rho_u * expit(batch.u_averages(q_v).logit)
        return np.log(batch.beta * q_u) - log_delta > log_snr

    ceiling = np.log(scan.beta * scan.rho_u) - log_snr
    return boundary(sends_more, ceiling - 32, ceiling, 36)
