"""The noise model at a given rank: soften the tails, fit the factors, rescale, and repeat.

Noise is the part of a matrix that is independent from entry to entry. All else is signal.
"""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from typing import NamedTuple

import numpy as np

from spikecli.core.data.noise import tails
from spikecli.core.data.noise import weighted as variational
from spikecli.core.data.noise.residual import Residual
from spikecli.core.data.noise.scales import ROUNDING, Scales, free_shape, same_shape
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.difference import Difference
from spikecli.core.matrix.entries import sample_step
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.matrix.sparse import Matrix, SparseMatrix
from spikecli.core.rmt.outliers import shrinkage_factor
from spikecli.core.types import Floats

_CHOOSING_STEPS = 3
"""The steps of each fit in which the corner of the tails is chosen anew."""
_MOST_LEVERAGE = 0.5
"""Beyond it, the residuals show the fit's uneven leverage more than the noise's tails."""
_WORK, _STEP_LIMITS = 6e5, (6, 12)
"""A fit takes about this many entries times steps, within these numbers of steps. Each round
goes on from the last, so the rounds of a high rank add up to many more."""
_VISIBLE_CHANGE, _MOST_VISIBLE_STEPS = 0.15, 40
"""A fit takes more steps while a column's sd moves by this share of √(columns/rows), the
threshold of detection. In a very tall matrix, so small an error would pass for a component."""
_LARGE = 1e6
"""With more entries, two steps may settle it."""
_FALLING, _MOST_FALLING_STEPS = 0.03, 300
"""Nearly exact data take many steps, in each of which the noise falls by more than this share."""
_SETTLED_SCALES = 0.1
"""The change in the columns' sd at which to stop, over its sampling error."""
_SETTLED_FIT = 0.02
"""The change in the fit at which to stop, over the noise sd."""


@dataclass(frozen=True)
class NoiseFit:
    """The noise of a prepared matrix, with the fit that it was measured against.

    `data` is the matrix with its tails softened, and its few gaps filled; `slopes` are those of
    the softening. `variance` is that of the residual, in units of the scales, and `leverage` the
    share of the degrees of freedom that the fit used. Only if `is_free` does the fit change the
    ratios between the scales.
    """

    scales: Scales
    is_free: bool
    tails: tails.Tails
    fitted: LowRank
    data: Matrix
    slopes: Floats | None = None
    variance: float = 1.0
    leverage: float = 0.0

    @property
    def is_exact(self) -> bool:
        """Whether the fit leaves no noise but that of the arithmetic."""
        return bool(np.median(self.scales.rows) * np.median(self.scales.columns) < 2 * ROUNDING)

    @staticmethod
    def start(prepared: Prepared, shape: Scales | None) -> "NoiseFit":
        """No fit yet. A `shape` says how the noise differs by row and column, if that is known."""
        rows, columns = prepared.shape
        scales = shape or Scales(np.ones(rows), np.ones(columns))
        softening = tails.Tails(is_final=shape is not None or prepared.is_sparse)
        return NoiseFit(scales, shape is None, softening, LowRank.zero(rows, columns), prepared.x)


class _Step(NamedTuple):
    fitted: LowRank
    residual: Residual


def fit_noise(prepared: Prepared, old: NoiseFit, start: LowRank) -> NoiseFit:
    """Settle the model at the rank of `start`, a guess at the components in the units of x."""
    x, scales, softening, fitted = prepared.x, old.scales, old.tails, old.fitted
    fitter = (_Variational if prepared.has_many_gaps else _Subspace)(prepared, old, start)
    rescale = partial(free_shape, sparse=prepared.sparse_columns) if old.is_free else same_shape
    usual_steps = np.clip(_WORK // x.size, *_STEP_LIMITS)
    # A variance is known only as well as the non-zeros behind it allow.
    evenness = prepared.moments.row_evenness.mean() / x.shape[1] if prepared.moments else 1
    telling_rows = len(x) * min(3 * evenness, 1)
    centre: Floats | None = None
    for step in count():
        if step < _CHOOSING_STEPS and not softening.is_final and old.leverage < _MOST_LEVERAGE:
            softening = _choose_tails(prepared, fitted, scales)
        data, slopes = x, None
        if softening.are_heavy:
            # Softening about the newest fit alone oscillates.
            centre = fitted.to_array() if centre is None else (centre + fitted.to_array()) / 2
            data, slopes = tails.soften(x - centre, prepared.seen, scales.rows, softening.corner)
            data += centre
        data = fitter.complete(data, fitted)
        before, (fitted, residual) = fitted, fitter.step(data, scales)
        previous, scales = scales, rescale(residual, scales, prepared.symmetric)

        change = np.log(scales.columns / previous.columns)
        settled = np.mean(change**2) < _SETTLED_SCALES**2 / (2 * telling_rows)
        if settled and (prepared.has_gaps or softening.are_heavy):
            settled = _distance(fitted, before, scales) < _SETTLED_FIT
        is_visible = np.abs(change).max() > _VISIBLE_CHANGE * (x.shape[1] / len(x)) ** 0.5
        steps = _MOST_VISIBLE_STEPS if is_visible else usual_steps
        spent = step + 1 >= (steps if np.median(change) > -_FALLING else _MOST_FALLING_STEPS)
        if spent or (settled and step + 1 >= _CHOOSING_STEPS - (x.size > _LARGE)):
            variance = residual.variance(*scales)
            leverage = 1 - residual.column_freedom.sum() / residual.column_counts.sum()
            break
        del residual  # as large as the matrix, and the next step makes another
    return replace(
        old,
        scales=scales,
        tails=softening,
        fitted=fitted,
        data=data,
        slopes=slopes,
        variance=variance,
        leverage=float(leverage),
    )


def scaled_matrix(prepared: Prepared, noise: NoiseFit) -> Scaled:
    """The matrix over its noise.

    With many gaps it is the fit plus the observed residuals, enlarged to make up for the others.
    That is unbiased, and a line with fewer entries is simply a noisier one.
    """
    (rows, columns), data = noise.scales, noise.data
    if prepared.has_many_gaps:
        seen, fitted = prepared.seen, noise.fitted.to_array()
        row_share, column_share = (seen.mean(axis) / seen.mean() ** 0.5 for axis in (1, 0))
        data = fitted + seen * (data - fitted) / np.outer(row_share, column_share)
        rows, columns = rows / np.sqrt(row_share), columns / np.sqrt(column_share)
    is_lopsided = prepared.symmetric and (prepared.has_gaps or noise.tails.are_heavy)
    if is_lopsided and isinstance(data, np.ndarray):
        data = (data + data.T) / 2
    return Scaled(data, rows, columns, prepared.centring)


def _choose_tails(prepared: Prepared, fitted: LowRank, scales: Scales) -> tails.Tails:
    rows = np.s_[:: sample_step(prepared.shape)]
    residual = LowRank(fitted.left[rows], fitted.right).subtracted_from(prepared.x[rows])
    seen = prepared.seen_in(rows)
    if prepared.symmetric:
        seen = seen & (np.arange(len(prepared.x))[rows, None] != np.arange(len(prepared.x)))
    return tails.choose_tails(residual / scales.rows[rows, None], seen)


def _distance(first: LowRank, second: LowRank, scales: Scales) -> float:
    """The root mean square difference, in units of the noise."""
    both = (first + LowRank(-second.left, second.right)).scaled(1 / scales.rows, 1 / scales.columns)
    small = np.linalg.qr(both.left, mode="r") @ both.right.T
    return float(np.linalg.norm(small) / (len(both.left) * len(both.right)) ** 0.5)


class _Subspace:
    """Fits a matrix with at most a few gaps, which hold the last fit, by subspace iteration.

    The diagonal of a symmetric matrix often has a law of its own, and counts among the gaps.
    """

    def __init__(self, prepared: Prepared, old: NoiseFit, start: LowRank) -> None:
        self._prepared, self._loadings = prepared, start.right
        rows, columns = prepared.gaps
        if prepared.symmetric:
            apart, diagonal = rows != columns, np.arange(len(prepared.x))
            rows, columns = np.append(rows[apart], diagonal), np.append(columns[apart], diagonal)
            order = np.argsort(rows, kind="stable")
            rows, columns = rows[order], columns[order]
        self._gaps, self._filled = (rows, columns), prepared.x
        if isinstance(prepared.x, SparseMatrix):
            self._filled = prepared.x.overwritten(rows, columns, 0)
        elif rows.size:
            self._filled = prepared.x.copy()

    def complete(self, data: Matrix, fitted: LowRank) -> Matrix:
        if not self._gaps[0].size:
            return data
        data, values = self._filled if data is self._prepared.x else data, fitted.at(*self._gaps)
        if isinstance(data, SparseMatrix):
            if self._prepared.symmetric:
                values = (values + fitted.T.at(*self._gaps)) / 2
            return data.patched(*self._gaps, values)
        data[self._gaps] = values
        return data

    def step(self, data: Matrix, scales: Scales) -> _Step:
        z = Scaled(data, *scales, self._prepared.centring)
        fit = z.refined(self._loadings / scales.columns[:, None])
        self._loadings = fit.right * scales.columns[:, None]
        (rows, columns), (by_row, by_column) = self._gaps, z.freedom(fit)
        residual = Residual(
            Difference.of(data, z.unscaled(z.baseline + fit.times()), self._gaps),
            by_row * (by_column.sum() - np.bincount(rows, by_column[columns], len(by_row))) + 1e-9,
            by_column * (by_row.sum() - np.bincount(columns, by_row[rows], len(by_column))) + 1e-9,
            len(by_row) - np.bincount(columns, minlength=len(by_column)),
            self._prepared.moments,
        )
        height, width = (side - len(fit.values) for side in self._prepared.free_shape)
        sd = max(residual.variance(*scales) ** 0.5, 1e-30)
        shrunk = fit.times(shrinkage_factor(fit.values / sd, height, width))
        return _Step(z.unscaled(z.baseline + shrunk), residual)


class _Variational:
    """Fits a matrix with many gaps. A symmetric one's centring comes from the last filled fit."""

    def __init__(self, prepared: Prepared, old: NoiseFit, start: LowRank) -> None:
        self._prepared, self._seen = prepared, prepared.seen
        self._with_means = not prepared.symmetric and prepared.centring.rows.size > 0
        means = old.fitted.right @ old.fitted.left.mean(axis=0) * self._with_means
        self._factors = variational.Factors.start(start, means, old.scales.columns)
        if prepared.symmetric:
            self._seen = self._seen & ~np.eye(len(means), dtype=bool)

    def complete(self, data: Matrix, fitted: LowRank) -> Matrix:
        return (
            np.where(self._seen, data[:], fitted.to_array()) if self._prepared.symmetric else data
        )

    def step(self, given: Matrix, scales: Scales) -> _Step:
        data, baseline = given[:], LowRank.zero(*given.shape)
        if self._prepared.symmetric:
            z = Scaled(data, *scales, self._prepared.centring)
            baseline = z.unscaled(z.baseline)
            data = baseline.subtracted_from(data)
        self._factors, residual = variational.sweep(
            data, self._seen, scales, self._factors, self._with_means
        )
        return _Step(baseline + self._factors.fitted, residual)
