"""`rie` on the user's matrix."""

import numpy as np

from spikecli.core.extensive import ep
from spikecli.core.extensive.noise_level import bulk_variance
from spikecli.core.rmt import shrinkage
from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.core.types import Floats, Schedule
from spikecli.errors import InputError
from spikecli.files.result import Array, Values
from spikecli.files.table import Table
from spikecli.methods.base import Context, Inputs
from spikecli.spec.extensive import RieOptions


def check(options: RieOptions, inputs: Inputs) -> None:
    matrix = inputs[options.data or ""]
    if min(matrix.shape) < 2:
        raise InputError(f"{matrix.name} is {matrix.size_text}, which is a vector and not a matrix")
    matrix.require_varied()
    applies = "empirical" if matrix.is_complete else "ep"
    if options.estimator not in (None, applies):
        kind = "a complete matrix" if matrix.is_complete else "a matrix with missing entries"
        raise InputError(
            f"{options.estimator} does not apply to {kind} of yours; {applies} does", "estimator"
        )
    if options.delta == 0:
        raise InputError("on data, delta must be positive", "delta")
    if matrix.is_complete and (idle := {"max_iter", "tol", "damping"} & options.model_fields_set):
        raise InputError(
            f"{min(idle)} has no effect on a matrix with no missing entries", min(idle)
        )
    if options.replicate:
        _check_replicate(matrix, inputs[options.replicate])
    elif options.delta is None:
        matrix.require_complete("; filling in missing entries needs the noise variance, --delta")
    seen = ~np.isnan(_values(matrix)) if not matrix.is_complete else np.ones((1, 1), bool)
    for axis, kind in ((1, "row"), (0, "column")):
        if not (counts := seen.any(axis)).all():
            raise InputError(
                f"{matrix.name}: {kind} {np.argmin(counts) + 1} has no entry to fill it from"
            )


def _check_replicate(matrix: Table, other: Table) -> None:
    if other.shape != matrix.shape:
        fits = other.shape[::-1] == matrix.shape
        hint = "; its transpose would fit (--layout replicate:transpose)" if fits else ""
        raise InputError(
            f"{other.name} is {other.size_text}, and {matrix.name} is {matrix.size_text}{hint}"
        )
    if matrix.is_symmetric != other.is_symmetric:
        raise InputError(f"only one of {matrix.name} and {other.name} is symmetric")
    for own, theirs in (
        (matrix.row_labels, other.row_labels),
        (matrix.column_labels, other.column_labels),
    ):
        if own and theirs and own != theirs and set(own) == set(theirs):
            raise InputError(f"{other.name} has the labels of {matrix.name} in another order")
    if not np.fmax.reduce(gap := matrix.dense - other.dense, None) > np.fmin.reduce(gap, None):
        raise InputError(f"{other.name} differs from {matrix.name} by no noise")


def denoise(options: RieOptions, context: Context) -> Values:
    matrix: Table = context.prepared[options.data]
    y, symmetric, delta, share = _values(matrix), matrix.is_symmetric, options.delta, 1.0
    notes = [f"Read a {matrix.size_text} matrix, {'symmetric' if symmetric else 'not symmetric'}."]
    if options.replicate:
        other = _values(context.prepared[options.replicate])
        if delta is None:
            delta = _replicate_variance(y - other, symmetric)
            notes.append(f"The replicate shows a noise variance of {delta:.4g}.")
        y, share = _average(y, other)
        notes.append("The estimate is that of the two measurements' mean.")

    if (missing := np.isnan(y)).any():
        assert delta is not None
        estimate, values = _fill(options, y, share * delta, symmetric, context)
        notes.append(f"Filled in {missing.sum():,} missing entries ({missing.mean():.1%}).")
    else:
        parts = Decomposition.of(y, symmetric)
        if delta is None:
            delta = _bulk_variance(parts, matrix.name)
            notes.append(
                f"Estimated a noise variance of {delta:.4g}, assuming that the bulk of the "
                "spectrum is noise. Any signal that looks like noise is removed with it."
            )
        estimate, values = _shrink(parts, share * delta)
        if values["estimated_mse"] is None:
            notes.append(
                f"The spectrum rules out a noise variance as large as {delta:.4g}, so the estimate "
                "is shrunk too much. Note that delta is a variance, not a standard deviation."
            )
    estimated = Array(("row", "column"), estimate)
    return values | {"delta": delta, "estimate": estimated, "note": "\n".join(notes)}


def _replicate_variance(difference: Floats, symmetric: bool) -> float:
    """A shift of the baseline between the two is not noise."""
    apart = difference[np.triu_indices(len(difference), 1)] if symmetric else difference
    return float(np.nanvar(apart)) / 2


def _average(first: Floats, second: Floats) -> tuple[Floats, float]:
    """The mean of what was seen of each entry, and the share of the noise that is left in it."""
    both = (first + second) / 2
    mean = np.where(np.isnan(both), np.fmax(first, second), both)
    return mean, 1 - 0.5 * np.sum(~np.isnan(both)) / np.sum(~np.isnan(mean))


def _values(matrix: Table) -> Floats:
    """An entry of a symmetric matrix is not missing if its mirror image is there."""
    y = matrix.dense
    return np.where(np.isnan(y), y.T, y) if matrix.is_symmetric and not matrix.is_complete else y


def _bulk_variance(parts: Decomposition, name: str) -> float:
    if (delta := bulk_variance(parts)) is None:
        raise InputError(
            f"{name}: its spectrum shows no bulk of noise apart from the signal, so this matrix "
            "alone does not tell its noise level. Give the variance of an entry with --delta, or a "
            "second measurement with --replicate"
        )
    return delta


def _shrink(parts: Decomposition, delta: float) -> tuple[Floats, Values]:
    xi = shrinkage.shrink(parts.values, delta, parts.aspect)
    (grid, density), scale = BulkLaw(parts.aspect).curve(), delta**0.5
    error = shrinkage.estimated_error(parts.values, xi, delta, parts.aspect)
    return parts.rebuild(xi), {
        "estimator": "empirical",
        # Stein's estimate scatters by about 2Δ/m. Far below zero, it refutes Δ.
        "estimated_mse": error if error > -10 * delta / len(xi) else None,
        "spectrum": Array(("mode",), parts.values / scale),
        "shrunk": Array(("mode",), xi / scale),
        "density_grid": Array(("node",), grid),
        "noise_density": Array(("node",), density),
    }


def _fill(
    options: RieOptions, y: Floats, delta: float, symmetric: bool, context: Context
) -> tuple[Floats, Values]:
    # With few entries to go on, the iteration needs more damping than is usually worth its steps.
    retries = () if "damping" in options.model_fields_set else (0.8, 0.93)
    for damping in (options.damping, *retries):
        schedule = Schedule(options.max_iter, options.tol, damping)
        outcome = ep.without_prior(y, delta, symmetric, schedule, context.on_step)
        if outcome.status != "diverged":
            break
    else:
        raise ArithmeticError("filling in the missing entries diverged; try more --damping")
    return outcome.estimate, {
        "estimator": "ep",
        "estimated_mse": outcome.variance,
        "damping": damping,
        "iterations": outcome.iterations,
        "status": outcome.status,
    }
