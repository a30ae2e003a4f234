"""State evolution at rank r, whose overlap Q is a matrix (Lesieur, Krzakala and Zdeborová 2017).

    Wigner    Q ← m(Q/Δ)
    Wishart   Q_u = m_u(Q/Δ),  Q ← m(βQ_u/Δ)

A sweep preserves the order of symmetric matrices, and so does a smaller Δ. So the fixed point at
one Δ is a valid start at its neighbour: from above for the informed one, from below for the other.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import groupby, pairwise
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.symmetric import power
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.theory.thresholds import Thresholds
from spikecli.core.types import Floats, Mask

_MOST_STEPS = 300
_TOLERANCE = 1e-9
"""The last step in Q, as a share of R. It is Newton's, so it is also the error that is left."""
_ROUNDING = 2e-15
"""A sweep that moves Q by less than this share of R has reached what arithmetic can resolve."""
_STRIDE = 0.5
"""The longest implicit step, against Q and R − Q: short enough not to jump a fixed point."""
_FEATURELESS = 1e-4
"""Within this share of R from either end, the flow has no features, and a step may be longer."""
_SEED = 1e-9
"""The overlap, as a share of R, that chance lends at each step to a direction that can grow."""
_VANISHED = 1e-6
"""A share of R below which Q is sure to die away, if zero is stable."""
_SAME = 1e-4
"""Fixed points within this share of R are one."""
_GAPS = np.logspace(-9, 2, 45)
"""How far, relatively, above the Jacobian's spectral radius an implicit step may put its shift."""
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


class FixedPoint(NamedTuple):
    """The overlap Q, the error R − Q, the same for u in the Wishart model, and i_RS.

    `information` is per row of v, summed over the r columns.
    """

    overlap: Floats
    error: Floats
    overlap_u: Floats | None
    error_u: Floats | None
    information: float
    converged: bool = True


class VectorSolution(NamedTuple):
    """What AMP reaches from each start, and the fixed point of least i_RS, which is optimal."""

    uninformed: FixedPoint
    informed: FixedPoint
    optimal: FixedPoint

    @property
    def converged(self) -> bool:
        return self.uninformed.converged and self.informed.converged


@dataclass(frozen=True)
class VectorLimit:
    """A model of rank r as p → ∞, at any Δ. Without `prior_u` it is Wigner's."""

    prior: VectorMixture
    prior_u: VectorMixture | None = None
    beta: float = 1.0

    @cached_property
    def delta_pca(self) -> float:
        """The Δ below which the spike's strongest direction leaves the bulk of the spectrum."""
        moment = self.prior.second_moment
        if self.prior_u is None:
            return float(np.linalg.eigvalsh(moment)[-1] ** 2)
        root = power(self.prior_u.second_moment, 0.5)
        return float(self.beta**0.5 * np.linalg.eigvalsh(root @ moment @ root)[-1])

    @cached_property
    def delta_c(self) -> float:
        """The Δ below which Q = 0 is unstable; NaN if a prior has a mean."""
        centred = self.prior.is_centred and (self.prior_u is None or self.prior_u.is_centred)
        return self.delta_pca if centred else np.nan

    @cached_property
    def whitener(self) -> Floats:
        """R^−½, on both sides of which an overlap becomes a share."""
        return power(self.prior.second_moment, -0.5)

    def distance(self, q: Floats, other: Floats) -> float:
        """The largest share of R by which two overlaps differ in any direction."""
        return float(np.abs(np.linalg.eigvalsh(self.whitener @ (q - other) @ self.whitener)).max())

    def differ(self, one: FixedPoint, other: FixedPoint) -> bool:
        return self.distance(one.overlap, other.overlap) > _SAME

    def sweep(self, q: Floats, delta: float) -> tuple[FixedPoint, Floats]:
        """The state after one step from `q`, and the step's Jacobian, which acts on `q.ravel()`."""
        if self.prior_u is None:
            v = self.prior.average(q / delta)
            information = np.vdot(v.mmse, v.mmse) / (4 * delta) + v.information
            return FixedPoint(v.overlap, v.mmse, None, None, float(information)), v.slope / delta
        u = self.prior_u.average(q / delta)
        v = self.prior.average(self.beta * u.overlap / delta)
        matrix = self.beta * (np.vdot(u.mmse, v.mmse) / (2 * delta) + u.information)
        point = FixedPoint(v.overlap, v.mmse, u.overlap, u.mmse, float(matrix + v.information))
        return point, self.beta * (v.slope / delta) @ (u.slope / delta)


def solve(limit: VectorLimit, deltas: Sequence[float] | Floats) -> list[VectorSolution]:
    """The uninformed, the informed and the Bayes-optimal fixed point at each Δ."""
    rising, low, solutions = sorted(set(deltas)), {}, {}
    start = 0 * limit.prior.second_moment
    for delta in reversed(rising):
        low[delta] = follow(limit, delta, start)
        start = low[delta].overlap
    start = limit.prior.second_moment
    for delta in rising:
        high = follow(limit, delta, start, known=low[delta])
        best = min([low[delta], *rivals(limit, delta, low[delta], high)], key=_information)
        solutions[delta], start = VectorSolution(low[delta], high, best), high.overlap
    return [solutions[delta] for delta in deltas]


def rivals(limit: VectorLimit, delta: float, low: FixedPoint, high: FixedPoint) -> list[FixedPoint]:
    """The stable points above the uninformed one: the informed one, and any found between them.

    One between may know some directions of the spike and not the others, and be the best.
    """
    if not limit.differ(low, high):
        return []
    gaps, axes = np.linalg.eigh(high.overlap - low.overlap)
    starts, found = [(low.overlap + high.overlap) / 2], [high]
    parts = [gap * np.outer(axis, axis) for gap, axis in zip(gaps, axes.T, strict=True)]
    if len(parts := [part for part in parts if limit.distance(part, 0 * part) > _SAME]) > 1:
        starts += [low.overlap + sum(parts[-count:]) for count in range(1, len(parts))]
        starts += [low.overlap + sum(parts[:count]) for count in range(1, len(parts))]
    for start in starts:
        point = follow(limit, delta, start)
        if point.converged and all(limit.differ(point, other) for other in (low, *found)):
            found.append(point)
    return found


def follow(
    limit: VectorLimit, delta: float, start: Floats, known: FixedPoint | None = None
) -> FixedPoint:
    """The stable fixed point that iteration reaches from Q = `start`, which may be the `known` one.

    Plain sweeps are slow near a threshold, and Newton's method also finds the unstable points. So
    slow stretches are crossed by short implicit steps along the flow, as at rank one.
    """
    root, whitener = power(limit.prior.second_moment, 0.5), limit.whitener
    whiten, colour = np.kron(whitener, whitener), np.kron(root, root)
    share, zero_is_stable = whitener @ start @ whitener, delta >= limit.delta_c
    for _ in range(_MOST_STEPS):
        q = root @ share @ root
        if known and known.converged and limit.distance(q, known.overlap) < _SAME:
            return known
        if zero_is_stable and np.trace(share) < _VANISHED:
            return _without_overlap(limit, delta)
        point, jacobian = limit.sweep(q, delta)
        residual = whitener @ point.overlap @ whitener - share
        step, stable = _step(share, residual, whiten @ jacobian @ colour)
        values, axes = np.linalg.eigh(share + step)
        moved = (axes * np.clip(values, 0, 1)) @ axes.T  # 0 ≤ Q ≤ R, which a step may overshoot
        if stable and (
            np.abs(moved - share).max() < _TOLERANCE or np.abs(residual).max() < _ROUNDING
        ):
            return point
        share = moved
    return point._replace(converged=False)


def path(limit: VectorLimit, delta: float, start: Floats, most_steps: int) -> Floats:
    """Q after each plain sweep from `start`, until it settles."""
    states = [start]
    while len(states) <= most_steps:
        states.append(limit.sweep(states[-1], delta)[0].overlap)
        if np.abs(states[-1] - states[-2]).max() <= 1e-6 * np.abs(states[-1]).max():
            break
    return np.array(states)


def _step(share: Floats, residual: Floats, jacobian: Floats) -> tuple[Floats, bool]:
    """Solve (s − J)·step = residual, with s = 1 (Newton) where that is stable and short.

    J preserves order, so for s above its spectral radius the step keeps to the flow.
    """
    values, axes = np.linalg.eigh(share)
    room = axes / np.sqrt(np.maximum(np.minimum(values, 1 - values), 0) + _FEATURELESS)

    def is_short(steps: Floats) -> Mask:
        return np.linalg.norm(room.T @ steps @ room, axis=(-2, -1)) <= _STRIDE

    if not is_short(residual):
        return residual, False
    rate, identity = np.abs(np.linalg.eigvals(jacobian)).max(), np.eye(len(jacobian))
    if rate >= 1:
        residual = residual + _SEED * np.eye(len(share))
    elif is_short(
        step := np.linalg.solve(identity - jacobian, residual.ravel()).reshape(share.shape)
    ):
        return step, True
    matrices = (max(rate, 1) * (1 + _GAPS))[:, None, None] * identity - jacobian
    steps = np.linalg.solve(matrices, residual.ravel()).reshape(-1, *share.shape)
    short = is_short(steps)
    return steps[short.argmax()] if short.any() else residual, False


def _without_overlap(limit: VectorLimit, delta: float) -> FixedPoint:
    """The fixed point Q = 0, free of any error of quadrature."""
    moment = limit.prior.second_moment
    if limit.prior_u is None:
        return FixedPoint(
            0 * moment, moment, None, None, float(np.vdot(moment, moment)) / (4 * delta)
        )
    moment_u = limit.prior_u.second_moment
    information = limit.beta * float(np.vdot(moment_u, moment)) / (2 * delta)
    return FixedPoint(0 * moment, moment, 0 * moment, moment_u, information)


def _information(point: FixedPoint) -> float:
    return point.information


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
