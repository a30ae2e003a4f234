"""Where two stable fixed points of rank r coexist, and where the one that AMP misses is better."""

from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from spikecli.core.theory.thresholds import Thresholds
from spikecli.core.theory.vector_evolution import FixedPoint, VectorLimit, follow, rivals

_RANGE = 16.0
"""How far in log Δ the search goes on each side of PCA's threshold."""
_PRECISION = 1e-8
"""The width in log Δ to which a line is placed."""
_WIDEST = 0.5
"""Probes farther apart than this in log Δ may lie in different windows of coexistence."""
_CLOSE = 0.01
"""Probes crowd beside a fold, and of those this close in log Δ one tells whether it is hard."""
_LEAST_JUMP = 0.04
"""As a share of R. Away from Δ_c a smaller jump of Q, in a window 1e-4 wide, may be missed."""


class _Probe(NamedTuple):
    """The uninformed and the informed fixed point at one Δ, and whether they differ."""

    delta: float
    low: FixedPoint
    high: FixedPoint
    coexist: bool


def thresholds(limit: VectorLimit) -> Thresholds:
    """The lines of a model. Its `folds` are the windows in which the two starts end apart."""
    if all(one is None or len(one.components) == 1 for one in (limit.prior, limit.prior_u)):
        return Thresholds()  # a Gaussian's m(A) is concave
    probes, hard, folds = _scan(limit), [], []
    endless = {probes[0].delta: 0.0, probes[-1].delta: np.inf}
    for coexist, run in groupby(probes, key=lambda probe: probe.coexist):
        if coexist:
            window = list(run)
            folds.append((window[0].delta, window[-1].delta))
            hard += _hard_intervals(limit, window)

    def opened(intervals: list[tuple[float, float]]) -> tuple[tuple[float, float], ...]:
        return tuple((endless.get(low, low), endless.get(high, high)) for low, high in intervals)

    return Thresholds(opened(hard), opened(folds), opened(folds)[-1][1] if folds else np.nan)


def _scan(limit: VectorLimit) -> list[_Probe]:
    """Probes in order of Δ, close together wherever Q moves quickly or coexistence ends.

    Q falls as Δ rises, so two probes bound every fixed point between them, and a jump cannot hide.
    """
    moment, probes = limit.prior.second_moment, []
    # Coexistence often starts at Δ_c, and however small the jump, a probe there finds it.
    for offset in (-_RANGE, -_PRECISION / 2, 0, _RANGE):
        delta = limit.delta_pca * float(np.exp(offset))
        low = follow(limit, delta, 0 * moment)
        high = follow(limit, delta, moment, known=low)
        probes.append(_Probe(delta, low, high, limit.differ(low, high)))
    cells = list(pairwise(probes))
    while cells:
        left, right = cells.pop()
        if _hides_a_line(limit, left, right):
            probes.append(middle := _between(limit, (left.delta * right.delta) ** 0.5, left, right))
            cells += [(left, middle), (middle, right)]
    return sorted(probes, key=lambda probe: probe.delta)


def _hides_a_line(limit: VectorLimit, left: _Probe, right: _Probe) -> bool:
    width = np.log(right.delta / left.delta)
    if left.coexist and right.coexist:
        return bool(width > _WIDEST)
    if width < _PRECISION:
        return False
    jump = limit.distance(left.high.overlap, right.low.overlap)
    return left.coexist or right.coexist or jump > _LEAST_JUMP


def _between(limit: VectorLimit, delta: float, left: _Probe, right: _Probe) -> _Probe:
    low = follow(limit, delta, right.low.overlap)
    high = follow(limit, delta, left.high.overlap, known=low)
    return _Probe(delta, low, high, limit.differ(low, high))


def _hard_intervals(limit: VectorLimit, window: list[_Probe]) -> list[tuple[float, float]]:
    """Where, in a window of coexistence, some fixed point has less i_RS than the uninformed one."""
    from scipy.optimize import brentq

    def advantage(probe: _Probe) -> float:
        """How much less i_RS the best rival has; negative also if there is none."""
        others = rivals(limit, probe.delta, probe.low, probe.high)
        return max((probe.low.information - other.information for other in others), default=-1.0)

    def crossing(left: _Probe, right: _Probe) -> float:
        def between(delta: float) -> float:
            known = {left.delta: left, right.delta: right}.get(delta)
            return advantage(known or _between(limit, delta, left, right))

        return float(brentq(between, left.delta, right.delta, xtol=_PRECISION / 10 * left.delta))

    probes = window[:1]
    for probe in window[1:]:
        if probe is window[-1] or np.log(probe.delta / probes[-1].delta) > _CLOSE:
            probes.append(probe)
    hard = [advantage(probe) > 0 for probe in probes]
    ends = [crossing(*probes[i : i + 2]) for i in np.flatnonzero(np.diff(hard))]
    ends = [probes[0].delta] * hard[0] + ends + [probes[-1].delta] * hard[-1]
    return list(zip(ends[::2], ends[1::2], strict=True))
