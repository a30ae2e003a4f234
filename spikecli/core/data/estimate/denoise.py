"""The best estimate of the whole signal, of any rank, with its gaps filled."""

from functools import partial
from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.data.estimate.fill import Filled, fill
from spikecli.core.data.estimate.fit import Fit
from spikecli.core.data.estimate.pca import line_gains, principal_components
from spikecli.core.data.estimate.pooling import pool_thin_columns
from spikecli.core.data.findings import Finding
from spikecli.core.data.new_rows.columns import Relations
from spikecli.core.data.new_rows.row_model import RowModel
from spikecli.core.data.rank.level import mean_square
from spikecli.core.data.rank.spectrum import Spectrum, WholeSpectrum
from spikecli.core.data.whitened import Whitened
from spikecli.core.extensive import ep
from spikecli.core.linalg.factored import Factored
from spikecli.core.linalg.iteration import IterationResult
from spikecli.core.linalg.low_rank import BATCH_ENTRIES, LowRank, row_strips
from spikecli.core.matrix.difference import Cells
from spikecli.core.rmt import shrinkage
from spikecli.core.rmt.outliers import shrinkage_factor
from spikecli.core.types import Floats, Schedule

Target = Literal["matrix", "shared", "filled"]
"""What to remove: the noise that is known, all that the rest does not predict, or nothing."""

_SAME_LEVEL = 1.05
_MOSTLY_OWN = 0.5
_EP_SCHEDULE = Schedule(500, 1e-3, 0.5)


class Kept(NamedTuple):
    """What stays of the observed entries: in each column a share of what the fit leaves of them,
    and in some `cells` all of it."""

    shares: Floats
    cells: Cells
    symmetric: bool = False

    def restore(self, values: Any, fit: Floats, rows: slice) -> Floats:
        """These `rows` of the result, from those of the `fit` to the user's `values`."""
        inside = (self.cells[0] >= (start := rows.start or 0)) & (self.cells[0] < start + len(fit))
        if not (self.shares.any() or inside.any()):
            return fit
        given = _array(values[rows])
        if self.symmetric and np.isnan(given).any():
            given = np.where(np.isnan(given), _array(values[:, rows]).T, given)
        result = np.where(self.shares == 1, given, fit + self.shares * (given - fit))
        cells = self.cells[0][inside] - start, self.cells[1][inside]
        result[cells] = given[cells]
        return np.where(np.isnan(given), fit, result)


def _array(values: Any) -> Floats:
    return np.asarray(values.toarray() if sparse.issparse(values) else values)


class Denoised(NamedTuple):
    """The part of the matrix that the fit predicts, and what is `kept` of the rest.

    `mse` is the result's expected error per entry, and None where the matrix cannot tell. `shrunk`
    is what became of each value of the whitened spectrum, if they were shrunk one by one. For a
    large sparse matrix, `shared` is only the fit whose shrunk components make it up.
    """

    shared: Floats | Fit
    estimator: Literal["empirical", "factors", "ep"]
    mse: float | None
    shrunk: Floats | None = None
    findings: tuple[Finding, ...] = ()
    kept: Kept = Kept(np.zeros(0), (np.zeros(0, int), np.zeros(0, int)))

    def matrix(self, values: Any, whitened: Whitened) -> Floats | Factored:
        """The result for the user's `values`."""
        restore = partial(self.kept.restore, values)
        if isinstance(self.shared, Fit):
            return Factored(self.shared.denoised, whitened.prepared.bounds, restore)
        result = np.empty_like(self.shared)
        for rows in row_strips(result, BATCH_ENTRIES):
            result[rows] = restore(self.shared[rows], rows)
        if self.kept.shares.any() and (relations := Relations.of(whitened)).totals.size:
            relations.enforce(result, np.isnan(_array(values)), whitened.prepared.bounds)
        return result


def denoise(
    whitened: Whitened, target: Target = "matrix", schedule: Schedule = _EP_SCHEDULE
) -> Denoised:
    """The denoised matrix, in the user's rows, columns and units.

    Inside this module a matrix is in the units of x, and an error in those of the noise variance.
    """
    prepared, level, filled = whitened.prepared, whitened.level, None
    if prepared.is_sparse:
        shrunk, expected = _shrunk_components(whitened)
        result = Denoised(principal_components(whitened), "empirical", expected, shrunk)
    elif prepared.has_many_gaps:
        filled = fill(whitened)
        result = _by_ep(whitened, filled, schedule) or _by_factors(whitened, filled)
    else:
        result = _shrink_spectrum(whitened)
    if isinstance(matrix := result.shared, np.ndarray):
        if prepared.has_gaps and not prepared.has_many_gaps and not level.is_low_rank:
            matrix[prepared.gaps] = fill(whitened).at_gaps
        matrix -= whitened.means
        if whitened.unlinked:
            deviations = np.where(prepared.seen, prepared.array - whitened.means, np.nan)
            RowModel.of(whitened).unlink(matrix, deviations, whitened.unlinked)
        result = result._replace(shared=(matrix := prepared.restore_matrix(matrix, whitened.means)))
        if filled and pool_thin_columns(matrix, prepared, filled):
            result = result._replace(findings=(Finding("pooled_columns"),))

    removes = target == "shared" or (target == "matrix" and level.source != "ceiling")
    removed = np.broadcast_to(level.shown if target == "matrix" else 1, prepared.unit.shape)
    kept = _kept(whitened, 1 - removes * removed)
    if (own := prepared.columns.kept[removed < _MOSTLY_OWN]).size:
        own_signal = Finding("own_signal", columns=tuple(own.tolist()))
        result = result._replace(findings=(*result.findings, own_signal))
    if result.mse is None or not (removes and _error_is_foreseen(whitened)):
        return result._replace(mse=None, kept=kept)
    return result._replace(mse=result.mse * whitened.delta * level.share, kept=kept)


def _error_is_foreseen(whitened: Whitened) -> bool:
    """Not under a continuum, which goes on inside its bulk, nor if a column's noise is unknown."""
    is_shown = whitened.count.is_definite and np.min(whitened.level.shown) >= _MOSTLY_OWN
    is_shown &= 2 * whitened.count.found <= min(whitened.prepared.free_shape)
    return bool(whitened.level.is_known or is_shown) and not whitened.unlinked


def _kept(whitened: Whitened, shares: Floats) -> Kept:
    """From the `shares` of the modelled columns. What the fit set aside stays as it came."""
    prepared, terms = whitened.prepared, (whitened.prepared.columns.mixing != 0) * 1.0
    counts = terms @ np.ones_like(shares)
    aside = shares.min() if prepared.symmetric else 1
    shares = np.where(counts > 0, terms @ shares / np.maximum(counts, 1), aside)
    return Kept(shares, (prepared.wild.rows, prepared.wild.columns), prepared.symmetric)


def spectrum_behind(whitened: Whitened) -> Spectrum:
    """The spectrum that is shrunk: all of it, unless the leading components hold all the signal."""
    is_low_rank = _has_no_signal_in_bulk(whitened) and not whitened.count.was_stopped
    is_enough = is_low_rank or whitened.prepared.is_sparse
    return whitened.spectrum if is_enough else whitened.spectrum.whole()


def _has_no_signal_in_bulk(whitened: Whitened) -> bool:
    return _SAME_LEVEL * whitened.level.variance > whitened.noise.variance


def _shrink_spectrum(whitened: Whitened) -> Denoised:
    """The rotation-invariant estimate, which keeps the vectors and shrinks every value."""
    prepared, matrix, spectrum = whitened.prepared, whitened.matrix, spectrum_behind(whitened)
    if isinstance(spectrum, WholeSpectrum):
        decomposition, (shrunk, error) = spectrum.decomposition, _shrunk_values(whitened, spectrum)
        every = np.zeros(len(decomposition.values))
        every[spectrum.order] = shrunk / decomposition.longer**0.5
        estimate = decomposition.rebuild(every)
    else:
        estimate, (shrunk, error) = np.zeros(prepared.shape), _shrunk_components(whitened)
    signal = spectrum.leading(found := whitened.count.found)
    left, right = signal.left * np.abs(shrunk[:found]), signal.right
    left_gains, right_gains = line_gains(whitened, signal)
    correction = matrix.baseline + LowRank(left * left_gains, right * right_gains)
    if isinstance(spectrum, WholeSpectrum):
        correction += LowRank(-left, right)
    if correction.rank:
        estimate += correction.to_array()
    estimate *= matrix.row_sd[:, None]
    estimate *= matrix.column_sd
    if prepared.symmetric and whitened.is_counted:
        np.fill_diagonal(estimate, _diagonal(whitened, np.diag(estimate)))
    return Denoised(estimate, "empirical", error, shrunk)


def _shrunk_values(whitened: Whitened, spectrum: WholeSpectrum) -> tuple[Floats, float | None]:
    """What becomes of every value, and the error that this leaves."""
    prepared, (variance, source, *_) = whitened.prepared, whitened.level
    (shorter, longer), found = sorted(prepared.free_shape), whitened.count.found
    aspect = None if prepared.symmetric else shorter / longer
    order = np.argsort(spectrum.signed)
    values = spectrum.signed[order] / longer**0.5
    shrunk = np.zeros(len(values))
    if found or source != "ceiling" or variance < whitened.noise.variance:
        shrunk[order] = shrinkage.shrink(values, variance, aspect) * longer**0.5

    error: float | None = whitened.spikes.error / (shorter * longer)
    # Stein's estimate holds at any rank, but at low rank it scatters by as much as its value.
    is_low_rank = 0 < found == whitened.count.clear and _has_no_signal_in_bulk(whitened)
    if whitened.level.is_known and not is_low_rank:
        error = shrinkage.estimated_error(values, shrunk[order] / longer**0.5, variance, aspect)
        error = error and error / variance
    return shrunk, None if error is None else _with_centring(whitened, error)


def _shrunk_components(whitened: Whitened) -> tuple[Floats, float]:
    """The same, where all values but those of the components become 0."""
    found, signed, bulk = whitened.count.found, whitened.spectrum.signed, whitened.bulk_variance
    rows, columns = whitened.prepared.free_shape
    sizes, shrunk = np.abs(signed[:found]) / bulk**0.5, np.zeros_like(signed)
    shrunk[:found] = signed[:found] * shrinkage_factor(sizes, rows - found + 1, columns - found + 1)
    # Signal that lies in the bulk is lost with it.
    error = bulk / whitened.level.variance * (1 + whitened.spikes.error / (rows * columns)) - 1
    if _has_no_signal_in_bulk(whitened):
        error = whitened.spikes.error / (rows * columns)
    return shrunk, _with_centring(whitened, error)


def _with_centring(whitened: Whitened, error: float) -> float:
    """What the centring removed is estimated too, with all of its noise."""
    rows, columns = whitened.prepared.free_shape
    return 1 - (1 - error) * rows * columns / whitened.matrix.x.size


def _diagonal(whitened: Whitened, fitted: Floats) -> Floats:
    """A symmetric matrix's diagonal took no part in the fit. It keeps what noise cannot explain."""
    prepared, (rows, columns) = whitened.prepared, whitened.noise.scales
    seen = np.ones(len(fitted), bool)
    seen[prepared.gaps[0][prepared.gaps[0] == prepared.gaps[1]]] = False
    if not seen.any():
        return fitted
    observed, sd = np.diag(prepared.array), rows * columns
    if not np.ptp(observed[seen]):  # a convention, such as a graph's zeros
        return np.full(len(fitted), observed[seen][0])
    residual = (observed - fitted) / sd
    shift, variance = residual[seen].mean(), residual[seen].var()
    kept = max(1 - 2 * whitened.level.variance / (variance + 1e-300), 0)
    return fitted + sd * (shift + kept * seen * (residual - shift))


def _by_factors(whitened: Whitened, filled: Filled) -> Denoised:
    """The factor fit, and at observed entries the share of the residual that is not noise."""
    prepared, noise = whitened.prepared, filled.noise
    estimate = noise.fitted.to_array()
    excess = 1.0  # the residual's variance over that of the noise
    if whitened.level.is_known:
        residual = noise.variance * mean_square(noise.scales, prepared.unit)
        excess = residual / (whitened.delta * whitened.level.share)
    estimate += max(1 - 1 / (excess + 1e-300), 0) * (prepared.array - estimate)
    estimate[prepared.gaps] = filled.at_gaps
    if prepared.symmetric:
        np.fill_diagonal(estimate, _diagonal(whitened, np.diag(noise.fitted.to_array())))
    excess, unused, seen = max(excess, 1), 1 - noise.leverage, prepared.seen.mean()
    error = seen * (1 - unused / excess) + (1 - seen) * (excess / unused - 1)
    return Denoised(estimate, "factors", error)


def _by_ep(whitened: Whitened, filled: Filled, schedule: Schedule) -> Denoised | None:
    """Expectation propagation, if it predicts hidden entries better.

    It needs the noise level, and gains where the signal goes on into the bulk. On nearly exact
    data it stalls, and on some real tables it diverges.
    """
    prepared, (found, clear, *_) = whitened.prepared, whitened.count
    if not whitened.level.is_known or clear == found:
        return None
    sd, variance = np.outer(*whitened.noise.scales), whitened.level.variance
    z, hidden = (prepared.array - whitened.means) / sd, prepared.seen & ~filled.kept
    if prepared.symmetric:
        np.fill_diagonal(hidden, False)

    def run(seen: Floats) -> IterationResult[ep.State]:
        return ep.without_prior(np.where(seen, z, np.nan), variance, prepared.symmetric, schedule)

    trial, to_beat = run(prepared.seen & ~hidden), ((filled.trial - prepared.array) / sd)[hidden]
    if trial.status != "converged" or np.sum((trial.estimate - z)[hidden] ** 2) > to_beat @ to_beat:
        return None
    if (result := run(prepared.seen)).status != "converged":
        return None
    return Denoised(result.estimate * sd + whitened.means, "ep", result.variance / variance)
