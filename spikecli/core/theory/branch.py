"""The curve on which a model's fixed points lie as Δ varies, unstable ones included.

A point of it is y = (x, log Δ). The curve is followed by continuation (Allgower and Georg 1990),
which needs nothing of a model but its sweep, and does not slow down at a threshold. A fixed point
is stable where Δ falls along the curve, and unstable where it rises.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.roots import boundary
from spikecli.core.theory.fixed_points import follow
from spikecli.core.theory.state_evolution import (
    CEILING,
    FLOOR,
    MIDDLE_STARTS,
    UNINFORMED,
    ModelBatch,
)
from spikecli.core.types import Floats

_REACH = 7.0
"""How far the curve is followed in log Δ, below PCA's threshold and above every other."""
_STRIDE = 0.8
"""The longest step in x where overlap and error are both sizeable."""
_PLAIN = 4.0
"""Beyond this |x| the curve has few features, and steps grow."""
_LOG_DELTA_STRIDE = 2.0
_SHORTEST, _HOPELESS = 1e-4, 1e-8
"""Shares of a full step: one that shows a corner, and one at which a curve is given up."""
_PAST_THRESHOLD, _CAUTIOUS = -9.0, 0.1
"""The x at which a curve is taken up again past a sharp threshold, and the share of its step."""
_MOST_STEPS = 400
_NEWTON_STEPS = 6
_ROUGH, _FINE = 0.05, 1e-4
"""The last Newton step when tracing, and when locating a line. The error is about its square."""
_TRUSTED = 0.5
"""A step below this times the least singular value has a root nearby, after Kantorovich."""
_PROBE = 1e-5
"""The finite difference that gives the Jacobian."""
_OBLIQUE = 0.3
"""The cosine with the usual heading below which a curve is steered by its own tangent."""
_LEARNED = 12.0
"""With every x above this, a stable curve has nothing left to do but join the informed start."""
_EXACT = 35.0
"""An x whose error is below rounding, so that x itself is noisy."""
_DISTINCT = 1.0
"""A difference in x that tells another fixed point from a rough copy of the same one."""


class Branch(NamedTuple):
    """A connected curve of the model in row `owner`. Its points start where Δ is largest."""

    owner: int
    points: Floats


class LostBranchError(ArithmeticError):
    """The curve of fixed points could not be followed."""


def log_delta_range(models: ModelBatch) -> tuple[Floats, Floats]:
    """log Δ at which nearly all of v is known, and far above every finite threshold."""
    narrowest = np.where(models.widths > 0, models.widths, 1).min(axis=1)
    gain = (1 + models.widths[:, -1] / narrowest) / min(models.rhos[-1], 1)
    return np.log(models.delta_pca) - _REACH, np.log(models.delta_pca * gain) + _REACH


def trace(models: ModelBatch) -> list[Branch]:
    """Each model's curve from the largest Δ on, and then those that are not joined to it."""
    smallest, largest = log_delta_range(models)
    curves = _continue(models, _fixed_point(models, largest, UNINFORMED), 1)
    ends = np.array([curve[-1] for curve in curves])
    lowest = np.minimum(ends[:, -1], smallest)
    informed = _fixed_point(models, lowest, CEILING)
    for row in np.flatnonzero(_is_learned(ends) & (ends[:, -1] > smallest)):
        if ends[row, -1] < curves[row][-2, -1]:
            curves[row], ends[row] = np.vstack([curves[row], informed[row]]), informed[row]
    branches = list(map(Branch, range(len(models)), curves))
    if not (apart := np.flatnonzero(_distinct(informed, ends))).size:
        return branches
    # A hidden layer can be known exactly while the latent below it is not.
    found, owners, starts = [ends[apart]], [], []
    between = [_fixed_point(models.take(apart), lowest[apart], x) for x in MIDDLE_STARTS]
    for y in (*between, informed[apart]):
        new = np.all([_distinct(y, other) for other in found], axis=0)
        found.append(y)
        owners += apart[new].tolist()
        starts += list(y[new])
    others = _continue(models.take(np.array(owners)), np.array(starts), -1)
    return branches + [Branch(row, one[::-1]) for row, one in zip(owners, others, strict=True)]


def polish(models: ModelBatch, guesses: Floats, chords: Floats) -> tuple[Floats, Floats]:
    """The point of each curve that lies across its chord from its guess, and if it was found."""
    y, _, found = _newton(models, guesses, _unit(chords), _FINE)
    return y, found


def at_noise(models: ModelBatch, log_delta: Floats) -> ModelBatch:
    return models.take(np.arange(len(models)), delta=np.exp(log_delta))


def _is_learned(y: Floats) -> Floats:
    return y[:, :-1].min(axis=1) > _LEARNED


def _distinct(y: Floats, other: Floats) -> Floats:
    return np.abs(y - other).max(axis=1) > _DISTINCT


def _fixed_point(models: ModelBatch, log_delta: Floats, start: float) -> Floats:
    found = follow(at_noise(models, log_delta), np.full(len(models), start))
    if not found.converged.all():
        raise LostBranchError("state evolution did not converge at an end of the range of delta")
    return np.column_stack([found.x, log_delta])


def _continue(models: ModelBatch, start: Floats, direction: int) -> list[Floats]:
    """Step along each curve from `start`, until it leaves the range of Δ."""
    smallest, largest = log_delta_range(models)
    # Σx/√n − ½ log Δ grows along nearly every curve, and also around the corners of the clipping.
    usual = direction * _unit(np.append(_unit(np.ones(start.shape[1] - 1)), -0.5))
    y, tangent = start.copy(), _linearise(models, start, np.broadcast_to(usual, start.shape))[1]
    curves = [[point] for point in start]
    share, active = np.ones(len(y)), np.arange(len(y))
    for _ in range(_MOST_STEPS):
        here, heading = y[active], _unit(tangent[active])
        stride = _strides(here, heading)
        # Small Δ is the costly end, so the last step goes only just past it.
        room = np.where(heading[:, -1] < 0, here[:, -1] - smallest[active] + 0.1, np.inf)
        stride[:, -1] = np.minimum(stride[:, -1], room)
        length = share[active] / (np.abs(heading) / stride).max(axis=1)
        guess = here + length[:, None] * heading
        normal = np.where((heading @ usual)[:, None] < _OBLIQUE, heading, usual)
        there, onward, good = _newton(models.take(active), guess, normal, _ROUGH)
        good &= (np.abs(there - here) < 1.5 * _strides(here, there - here)).all(axis=1)
        moved = active[good]
        y[moved], tangent[moved] = there[good], onward[good]
        share[active] = np.minimum(share[active] * np.where(good, 2, 0.25), 1)
        rise = there[:, -1] - here[:, -1]
        left = np.where(rise > 0, there[:, -1] > largest[active], there[:, -1] < smallest[active])
        left |= (direction > 0) & (rise < 0) & _is_learned(there)
        # Exact recovery is stable at every Δ, and only the ceiling would turn its curve back.
        exact = ((here > _EXACT) != (there > _EXACT)) | ((here > _EXACT) & (there < here - _ROUGH))
        endless = (direction * rise > 0) & exact[:, :-1].any(axis=1)
        for row in active[good & ~endless]:
            curves[row].append(y[row].copy())
        # It can also stall there, in the corner where a level leaves the ceiling.
        stalled = (share[active] < _SHORTEST) & (here[:, -1] > smallest[active] + _REACH)
        stalled &= (direction < 0) & (here[:, :-1] > _EXACT).any(axis=1)
        if not (active := active[~((good & (left | endless)) | stalled)]).size:
            return [np.array(curve) for curve in curves]
        for row in active[(share[active] < _SHORTEST) & (y[active, -2] < _PAST_THRESHOLD - 1)]:
            model, curve = models.take(np.array([row])), curves[row]
            corner = np.append(curve[0][:-1], np.log(model.delta_pca))
            curves[row] = [*(point for point in curve if point[-1] > corner[-1]), corner]
            y[row], tangent[row] = _past_threshold(model, corner)
            curves[row].append(y[row].copy())
            share[row] = _CAUTIOUS
        if share[active].min() < _HOPELESS:
            break
    raise LostBranchError(f"the fixed points were lost at delta = {np.exp(y[active[0], -1]):.3g}")


def _past_threshold(model: ModelBatch, y: Floats) -> tuple[Floats, Floats]:
    """A point and its tangent just beyond a corner at y that Newton's method cannot turn.

    In rotationally invariant noise an outlier brings its overlap all at once, whatever x was.
    """
    x = np.append(y[:-2], _PAST_THRESHOLD)[None]

    def grows(log_delta: Floats) -> Floats:
        return at_noise(model, log_delta).sweep(x)[:, -1] > _PAST_THRESHOLD

    guess = np.column_stack([x, boundary(grows, y[-1:] - _REACH, y[-1:] + _REACH, 45)])
    point, tangent, _ = _newton(model, guess, np.eye(len(y))[-2:-1], _FINE)
    return point[0], tangent[0]


def _strides(y: Floats, heading: Floats) -> Floats:
    """The longest step in each coordinate. One towards x = 0 must not overshoot the features."""
    beyond = np.maximum(np.abs(y) - _PLAIN, 0)
    strides = _STRIDE + beyond * np.where(y * heading < 0, 0.4, 1)
    strides[:, -1] = _LOG_DELTA_STRIDE
    return strides


def _unit(vectors: Floats) -> Floats:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _newton(
    models: ModelBatch, guess: Floats, normal: Floats, tolerance: float
) -> tuple[Floats, Floats, Floats]:
    """Fixed points in the planes through `guess`, the tangents there, and which converged."""
    y, tangent, found = guess.copy(), np.zeros_like(guess), np.zeros(len(guess), bool)
    reach = np.clip(np.abs(guess[:, -1] - np.log(models.delta_pca)), _FINE, 1)
    for _ in range(_NEWTON_STEPS):
        rows = np.flatnonzero(~found)
        step, tangent[rows], miss, firmness = _linearise(models.take(rows), y[rows], normal[rows])
        excess = np.maximum((np.abs(step) / _strides(y[rows], step)).max(axis=1), 1)
        y[rows] += step / excess[:, None]
        # Beside a hairpin bend Newton's steps can be short where the curve does not pass at all.
        allowed = np.clip(_TRUSTED * firmness, _PROBE, tolerance)[:, None]
        found[rows] = (np.abs(step) < np.where(y[rows] > _EXACT, _STRIDE, allowed)).all(axis=1)
        # Just past PCA's threshold, all of the curve lies within a short step in log Δ.
        found[rows] &= (miss < _STRIDE) & (np.abs(step[:, -1]) < tolerance * reach[rows])
        if found.all():
            break
    return y, tangent, found


def _linearise(models: ModelBatch, y: Floats, normal: Floats) -> tuple[Floats, ...]:
    """Newton's step towards sweep(x) = x across `normal`, the tangent on its side, the miss, and
    the least singular value of the system."""
    count, size = y.shape
    probes = (y[:, None] + _PROBE * np.eye(size + 1, size, -1)).reshape(-1, size)
    batch = at_noise(models.take(np.repeat(np.arange(count), size + 1)), probes[:, -1])
    x = probes[:, :-1]
    residuals = (batch.sweep(np.clip(x, FLOOR - 1, CEILING + 1)) - x).reshape(count, size + 1, -1)
    matrix, sides = np.empty((count, size, size)), np.zeros((count, size, 2))
    matrix[:, :-1] = (residuals[:, 1:] - residuals[:, :1]).transpose(0, 2, 1) / _PROBE
    matrix[:, -1] = normal
    sides[:, :-1, 0], sides[:, -1, 1] = -residuals[:, 0], 1
    solved = np.linalg.pinv(matrix) @ sides
    firmness = np.linalg.svdvals(matrix)[:, -1]
    return solved[..., 0], solved[..., 1], np.abs(residuals[:, 0]).max(axis=1), firmness
