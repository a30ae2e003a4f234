"""Where several stable fixed points coexist, and where one that AMP misses is the best."""

from collections.abc import Callable
from itertools import combinations, pairwise
from typing import NamedTuple

import numpy as np

from spikecli.core.theory.branch import Branch, at_noise, log_delta_range, polish, trace
from spikecli.core.theory.fixed_points import differ
from spikecli.core.theory.state_evolution import CEILING, FLOOR, ModelBatch
from spikecli.core.types import Floats, Indices

_RESOLUTION = 1e-3
"""The spacing of points beside a line, which places it to about 1e-7 in log Δ."""
_MOST_HALVINGS = 24
_MOST_CROSSINGS = 16
"""Crossings kept of two stretches. Were those the same, they would double at each halving."""
_LEAST_RISE, _CLEAR_RISE = 1e-10, 1e-3
"""Rises of log Δ: one within rounding, and one that is a fold however little the overlaps move."""
_TRICRITICAL_WIDTH = 1e-6
"""The relative width at which the bisection for a tricritical point stops."""
_MOST_BISECTIONS = 40
_CLOSED = 1e-4
"""The width in log Δ of a fold that has closed. A hard phase can also end with its fold open."""


class Thresholds(NamedTuple):
    """The lines of one model. Intervals are in order of Δ, and may reach 0 or infinity.

    AMP is suboptimal within each of `hard`, from a Δ_alg to a Δ_IT. Each of `folds` spans an
    unstable branch. The informed start ends apart from AMP up to `spinodal`, or never if it is NaN.
    """

    hard: tuple[tuple[float, float], ...] = ()
    folds: tuple[tuple[float, float], ...] = ()
    spinodal: float = np.nan


class _Curve(NamedTuple):
    """A branch, with i_RS at each of its points."""

    owner: int
    points: Floats
    information: Floats


class _Guesses(NamedTuple):
    """Points near a curve, the index before which each belongs, and the curve's direction there."""

    places: Indices
    points: Floats
    chords: Floats


class _Stable(NamedTuple):
    """A stretch of stable fixed points, in order of 1/Δ, from index `start` of its curve on."""

    curve: int
    start: int
    snr: Floats
    information: Floats

    def at(self, snr: Floats | float) -> Floats:
        """i_RS, or infinity where the stretch has no fixed point."""
        return np.asarray(np.interp(snr, self.snr, self.information, np.inf, np.inf))


def thresholds(models: ModelBatch) -> list[Thresholds]:
    """The lines of each model, whatever its Δ."""
    branches = trace(models)
    # A second curve, a fold or a hint of one: most models have none, and need no more work.
    suspects = {branch.owner for branch in branches[len(models) :]}
    suspects |= {one.owner for one in branches if _folds(one.points) or _near_folds(one.points)}
    curves = _refined(models, [branch for branch in branches if branch.owner in suspects])
    smallest, largest = log_delta_range(models)
    return [
        _lines([curve for curve in curves if curve.owner == row], smallest[row], largest[row])
        for row in range(len(models))
    ]


def _refined(models: ModelBatch, branches: list[Branch]) -> list[_Curve]:
    """The curves to full accuracy, with more points wherever a line may lie."""
    curves = [_Curve(owner, points[:0], np.empty(0)) for owner, points in branches]
    guesses = [
        _Guesses(np.zeros(len(points), int), points, np.gradient(points, axis=0))
        for _, points in branches
    ]
    for round_ in range(_MOST_HALVINGS):
        if not sum(counts := [len(guess.places) for guess in guesses]):
            break
        batch = models.take(np.repeat([curve.owner for curve in curves], counts))
        places, rough, chords = map(np.concatenate, zip(*guesses, strict=True))
        y, found = polish(batch, rough, chords)
        if not round_:  # a curve must keep its ends, which may lie on a corner
            y[~found] = rough[~found]
            found[np.cumsum(counts) - 1] = found[np.cumsum(counts) - counts] = True
        information = at_noise(batch, y[:, -1]).information(np.clip(y[:, :-1], FLOOR, CEILING))
        for index, part in enumerate(np.split(np.arange(len(y)), np.cumsum(counts)[:-1])):
            curve, new = curves[index], part[found[part]]
            curves[index] = _Curve(
                curve.owner,
                np.insert(curve.points, places[new], y[new], axis=0),
                np.insert(curve.information, places[new], information[new]),
            )
        guesses = _midpoints(curves)
    return curves


def _midpoints(curves: list[_Curve]) -> list[_Guesses]:
    """For each curve, the middles of the steps that are still too long for the line in them."""
    steps = [_near_folds(curve.points) for curve in curves]
    for curve, wanted in zip(curves, steps, strict=True):
        wanted |= {end - side for fold in _folds(curve.points) for end in fold for side in (0, 1)}
    for owner in {curve.owner for curve in curves}:
        own = [index for index, curve in enumerate(curves) if curve.owner == owner]
        for pair in combinations(_stable([curves[index] for index in own]), 2):
            for one in pair:
                places = one.start + np.searchsorted(one.snr, _crossings(*pair)) - 1
                steps[own[one.curve]].update(places.tolist())
    middles = []
    for (_, points, _), wanted in zip(curves, steps, strict=True):
        chords = np.diff(points, axis=0)
        long = np.flatnonzero(np.linalg.norm(chords, axis=1) > _RESOLUTION)
        chosen = long[np.isin(long, list(wanted))]
        middles.append(_Guesses(chosen + 1, points[chosen] + chords[chosen] / 2, chords[chosen]))
    return middles


def _folds(points: Floats) -> list[tuple[int, int]]:
    """The first and the last index of each stretch along which Δ rises."""
    x, log_delta = points[:, :-1], points[:, -1]
    edges = np.diff(np.diff(log_delta) > 0, prepend=False, append=False)
    first, last = np.flatnonzero(edges).reshape(-1, 2).T
    rise = log_delta[last] - log_delta[first]
    # Where overlaps are tiny the curve is flat, and rounding alone makes it rise.
    real = (differ(x[first], x[last]) & (rise > _LEAST_RISE)) | (rise > _CLEAR_RISE)
    return list(zip(first[real].tolist(), last[real].tolist(), strict=True))


def _near_folds(points: Floats) -> set[int]:
    """The steps around each peak of the slope of log Δ that could hide a narrow fold."""
    slope = np.diff(points[:, -1]) / np.linalg.norm(np.diff(points, axis=0), axis=1)
    before, peak, after = slope[:-2], slope[1:-1], slope[2:]
    # A step's mean slope falls short of the true peak by less than half the bend.
    close = (peak <= 0) & (peak + (2 * peak - before - after) / 2 > 0)
    close &= (peak >= before) & (peak >= after) & differ(points[1:-2, :-1], points[2:-1, :-1])
    return {index + side for index in np.flatnonzero(close).tolist() for side in (0, 1, 2)}


def _stable(curves: list[_Curve]) -> list[_Stable]:
    """The stable stretches of one model, from the least overlap to the greatest."""
    stretches = []
    for index, (_, points, information) in enumerate(curves):
        ends = [0, *(end for fold in _folds(points) for end in fold), len(points) - 1]
        for start, last in zip(ends[::2], ends[1::2], strict=True):
            if last > start:
                snr = np.maximum.accumulate(np.exp(-points[start : last + 1, -1]))
                stretches.append(_Stable(index, start, snr, information[start : last + 1]))
    return stretches


def _crossings(lower: _Stable, upper: _Stable) -> list[float]:
    """The 1/Δ at which two stretches have equal i_RS, or else the one where they come nearest.

    By the I-MMSE relation there is one at most. Any other goes when the steps are shortened.
    """
    snr = np.union1d(lower.snr, upper.snr)
    snr = snr[(snr >= max(lower.snr[0], upper.snr[0])) & (snr <= min(lower.snr[-1], upper.snr[-1]))]
    gap = lower.at(snr) - upper.at(snr)
    if not (i := np.flatnonzero(np.diff(gap > 0))[:_MOST_CROSSINGS]).size:
        return snr[np.argsort(np.abs(gap))[:1]].tolist()
    return (snr[i] + np.diff(snr)[i] * gap[i] / (gap[i] - gap[i + 1])).tolist()


def _lines(curves: list[_Curve], smallest: float, largest: float) -> Thresholds:
    if len(stretches := _stable(curves)) < 2:
        return Thresholds()

    def delta(snr: float) -> float:
        log_delta = -np.log(snr)
        if log_delta < smallest + _LEAST_RISE:
            return 0.0
        return np.inf if log_delta > largest else float(1 / snr)

    crossings = [snr for pair in combinations(stretches, 2) for snr in _crossings(*pair)]
    ends = [float(one.snr[end]) for one in stretches for end in (0, -1)]
    hard: list[tuple[float, float]] = []
    for high, low in pairwise(sorted({*ends, *crossings}, reverse=True)):
        information = np.array([one.at((low + high) / 2) for one in stretches])
        reached = np.isfinite(information).argmax()
        if information.argmin() != reached and delta(high) < delta(low):
            start = hard.pop()[0] if hard and hard[-1][1] == delta(high) else delta(high)
            hard.append((start, delta(low)))
    folds = []
    for _, points, _ in curves:
        lines = [*map(delta, np.exp(-points[:-1, -1])), np.inf]  # a curve that ends rising, goes on
        folds += [(lines[first], lines[last]) for first, last in _folds(points)]
    spinodal = max(delta(one.snr[0]) if one.start else np.inf for one in stretches[1:])
    return Thresholds(tuple(hard), tuple(sorted(folds)), spinodal)


class Tricritical(NamedTuple):
    """The value of the setting that was varied, and the Δ at which the lines meet."""

    setting: float
    delta: float


def tricritical(lines: Callable[[float], Thresholds], a: float, b: float) -> Tricritical | None:
    """The point between the settings `a` and `b` at which a fold closes, if there is one."""
    folds = {end: lines(end).folds for end in (a, b)}
    inside, outside = sorted(folds, key=lambda end: -len(folds[end]))
    last, fewest = folds[inside], len(folds[outside])
    if len(last) == fewest:
        return None
    for _ in range(_MOST_BISECTIONS):
        middle = (inside + outside) / 2
        if len(found := lines(middle).folds) > fewest:
            inside, last = middle, found
        else:
            outside = middle
        if abs(inside - outside) < _TRICRITICAL_WIDTH * abs(middle):
            break
    low, high = min(last, key=lambda fold: fold[1] / fold[0] if fold[0] else np.inf)
    return Tricritical(inside, (low + high) / 2) if high < low * (1 + _CLOSED) else None
