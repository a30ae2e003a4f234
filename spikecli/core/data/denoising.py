"""The best estimate of the whole signal, of any rank, with its gaps filled."""

from typing import Literal, NamedTuple

import numpy as np

from spikecli.core.data.components import line_gains
from spikecli.core.data.filling import Filled, fill
from spikecli.core.data.level import mean_square
from spikecli.core.data.whitened import Whitened
from spikecli.core.extensive import ep
from spikecli.core.linalg.iteration import IterationResult
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.rmt import shrinkage
from spikecli.core.types import Floats, Schedule

_STEIN_SCATTER = 10
"""Stein's estimate scatters by about 2/size. So many times 1/size below 0 refutes the level."""
_SAME_LEVEL = 1.05
_EP_SCHEDULE = Schedule(500, 1e-3, 0.5)


class Denoised(NamedTuple):
    """`mse` is the expected error of an entry, and None where the matrix cannot tell.

    `shrunk` is what became of each value of the whitened spectrum, if they were shrunk one by one.
    """

    matrix: Floats
    estimator: Literal["empirical", "factors", "ep"]
    mse: float | None
    shrunk: Floats | None = None


def denoise(whitened: Whitened, schedule: Schedule = _EP_SCHEDULE) -> Denoised:
    """The denoised matrix, in the user's rows, columns and units.

    Inside this module a matrix is in the units of x, and an error in those of the noise variance.
    """
    prepared, level = whitened.prepared, whitened.level
    if prepared.has_many_gaps:
        filled = fill(whitened)
        result = _by_ep(whitened, filled, schedule) or _by_factors(whitened, filled)
    else:
        result = _shrink_spectrum(whitened)
        if prepared.has_gaps and level.source != "bulk":
            result.matrix[prepared.gaps] = fill(whitened).at_gaps
    deviations, error = result.matrix, None if level.source == "ceiling" else result.mse
    deviations -= whitened.means
    return result._replace(
        matrix=prepared.restore_matrix(deviations, whitened.means),
        mse=None if error is None else error * whitened.delta * level.share,
    )


def _shrink_spectrum(whitened: Whitened) -> Denoised:
    """The rotation-invariant estimate, which keeps the vectors and shrinks every value."""
    prepared, matrix, (variance, source, _) = whitened.prepared, whitened.matrix, whitened.level
    spectrum, (shorter, longer) = whitened.spectrum.whole(), sorted(prepared.free_shape)
    aspect = None if prepared.symmetric else shorter / longer
    order = np.argsort(spectrum.signed)
    values = spectrum.signed[order] / longer**0.5
    shrunk = np.zeros(len(values))
    if whitened.count.found or source != "ceiling" or variance < whitened.noise.variance:
        shrunk[order] = shrinkage.shrink(values, variance, aspect) * longer**0.5

    decomposition = spectrum.decomposition
    every = np.zeros(len(decomposition.values))
    every[spectrum.order] = shrunk / decomposition.longer**0.5
    estimate = decomposition.rebuild(every)
    signal = spectrum.leading(found := whitened.count.found)
    left, right = signal.left * np.abs(shrunk[:found]), signal.right
    left_gains, right_gains = line_gains(whitened, signal)
    correction = matrix.baseline + LowRank(left * left_gains, right * right_gains)
    if (correction := correction + LowRank(-left, right)).rank:
        estimate += correction.to_array()
    estimate *= matrix.row_sd[:, None]
    estimate *= matrix.column_sd
    if prepared.symmetric and whitened.is_counted:
        np.fill_diagonal(estimate, _diagonal(whitened, np.diag(estimate)))

    error: float | None = whitened.spikes.error / (shorter * longer)
    # Stein's estimate holds at any rank, but at low rank it scatters by as much as its value.
    is_low_rank = (
        0 < found == whitened.count.clear and _SAME_LEVEL * variance > whitened.noise.variance
    )
    if source != "bulk" and not is_low_rank:
        stein = shrinkage.estimated_error(values, shrunk[order] / longer**0.5, variance, aspect)
        error = stein / variance if stein > -_STEIN_SCATTER * variance / shorter else None
    if error is not None:  # what the centring removed is estimated too, with all of its noise
        error = 1 - (1 - error) * shorter * longer / matrix.x.size
    return Denoised(estimate, "empirical", error, shrunk)


def _diagonal(whitened: Whitened, fitted: Floats) -> Floats:
    """A symmetric matrix's diagonal took no part in the fit. It keeps what noise cannot explain."""
    prepared, (rows, columns) = whitened.prepared, whitened.noise.scales
    seen = np.ones(len(fitted), bool)
    seen[prepared.gaps[0][prepared.gaps[0] == prepared.gaps[1]]] = False
    if not seen.any():
        return fitted
    observed, sd = np.diag(prepared.x), rows * columns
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
    estimate += max(1 - 1 / (excess + 1e-300), 0) * (prepared.x - estimate)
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
    if not whitened.level.is_known or clear == found or filled.kept is None:
        return None
    sd, variance = np.outer(*whitened.noise.scales), whitened.level.variance
    z, hidden = (prepared.x - whitened.means) / sd, prepared.seen & ~filled.kept
    if prepared.symmetric:
        np.fill_diagonal(hidden, False)

    def run(seen: Floats) -> IterationResult[ep.State]:
        return ep.without_prior(np.where(seen, z, np.nan), variance, prepared.symmetric, schedule)

    trial, to_beat = run(prepared.seen & ~hidden), ((filled.trial - prepared.x) / sd)[hidden]
    if trial.status != "converged" or np.sum((trial.estimate - z)[hidden] ** 2) > to_beat @ to_beat:
        return None
    if (result := run(prepared.seen)).status != "converged":
        return None
    return Denoised(result.estimate * sd + whitened.means, "ep", result.variance / variance)
