"""The noise model at a given rank: weight the residuals, fit the factors, rescale, and repeat.

Noise is the part of a matrix that is independent from entry to entry. All else is signal.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

import numpy as np

from spikecli.core.data.noise import weighted
from spikecli.core.data.noise.likelihood import Likelihood, choose_likelihood
from spikecli.core.data.noise.residual import Residual
from spikecli.core.data.noise.scales import (
    ROUNDING,
    RowRule,
    Scales,
    above_floor,
    fit_level,
    fit_scales,
)
from spikecli.core.data.noise.sparse_columns import NO_SPARSE_COLUMNS, SparseColumns
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.anderson import AndersonMixing
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.difference import Cells, Difference
from spikecli.core.matrix.entries import sample_step
from spikecli.core.matrix.moments import Moments
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.matrix.sparse import Matrix, SparseMatrix
from spikecli.core.rmt.outliers import shrinkage_factor
from spikecli.core.types import Floats

_LEAST_STEPS = 3
"""The likelihood is chosen anew in each of these."""
_USUAL_STEPS, _MOST_STEPS = 6, 40
"""Each round goes on from the last, so the rounds of a high rank add up to many more."""
_MOST_LEVERAGE = 0.5
"""Beyond it, the residuals show the fit's uneven leverage more than the noise's tails."""
_VISIBLE_CHANGE = 0.15
"""A fit takes more than the usual steps while it moves by this share of √(columns/rows), the
threshold of detection. In a very tall matrix, so small an error would pass for a component."""
_FALLING, _MOST_FALLING_STEPS = 0.03, 300
"""Nearly exact data take many steps, in each of which the noise falls by more than this share."""
_SETTLED_SCALES = 0.1
"""The change in the columns' sd at which to stop, over its sampling error."""
_SETTLED_FIT = 0.02
"""The change in the fit at which to stop, over the noise sd."""


@dataclass(frozen=True)
class NoiseFit:
    """The noise of a prepared matrix, with the fit that it was measured against.

    `data` is the matrix with its residuals weighted by the `likelihood`, whose `slopes` it has.
    `variance` is that of the residual, in units of the scales, and `leverage` the share of the
    degrees of freedom that the fit used. Only if `is_free` does the fit change the ratios between
    the scales. `row_rule` gives those of the rows, unless they are equal. If the steps ran out,
    `drift` is the greatest change of a log sd in the last.
    """

    scales: Scales
    is_free: bool
    likelihood: Likelihood
    fitted: LowRank
    data: Matrix
    sparse_columns: SparseColumns
    moments: Moments | None
    slopes: Floats | None = None
    row_rule: RowRule | None = None
    variance: float = 1.0
    leverage: float = 0.0
    drift: float = 0.0

    @property
    def is_exact(self) -> bool:
        """Whether the fit leaves no noise but that of the arithmetic."""
        return bool(np.median(self.scales.rows) * np.median(self.scales.columns) < 2 * ROUNDING)

    @staticmethod
    def start(prepared: Prepared, shape: Scales | None) -> "NoiseFit":
        """No fit yet. A `shape` says how the noise differs by row and column, if that is known."""
        x, is_free = prepared.x, shape is None
        has_columns = is_free and not prepared.symmetric
        return NoiseFit(
            shape or Scales(*map(np.ones, prepared.shape)),
            is_free,
            Likelihood(is_final=not is_free or prepared.plan.is_sparse),
            LowRank.zero(*prepared.shape),
            x,
            SparseColumns.of(x, prepared.column_counts) if has_columns else NO_SPARSE_COLUMNS,
            Moments.of(x) if isinstance(x, SparseMatrix) else None,
        )

    def rearranged(self, order: Floats, signs: Floats) -> "NoiseFit":
        """That of the matrix with its rows in this order, and its columns times these signs."""
        return replace(
            self,
            scales=self.scales._replace(rows=self.scales.rows[order]),
            fitted=LowRank(self.fitted.left[order], self.fitted.right * signs[:, None]),
            data=self.data[:][order] * signs,
            slopes=None if self.slopes is None else self.slopes[order],
        )


class _Step(NamedTuple):
    fitted: LowRank
    residual: Residual


def fit_noise(prepared: Prepared, noise: NoiseFit, start: LowRank) -> NoiseFit:
    """Settle the model at the rank of `start`, a guess at the components in the units of x."""
    x, is_whole = prepared.x, prepared.plan.route == "whole"
    fitter = (_Weighted if is_whole else _Subspace)(prepared, noise, start)
    # A variance is known only as well as the non-zeros behind it allow.
    evenness = noise.moments.row_evenness.mean() / x.shape[1] if noise.moments else 1
    telling_rows, visible = len(x) * min(3 * evenness, 1), (x.shape[1] / len(x)) ** 0.5
    may_choose, centre = noise.leverage < _MOST_LEVERAGE, None
    for step in count(1):
        old, likelihood, data, slopes = noise, noise.likelihood, x, None
        if step <= _LEAST_STEPS and may_choose and not likelihood.is_final:
            likelihood = _choose_likelihood(prepared, old)
        if likelihood.has_heavy_tails:
            # Weights about the newest fit alone oscillate.
            centre = (
                old.fitted.to_array() if centre is None else (centre + old.fitted.to_array()) / 2
            )
            likelihood, data, slopes = likelihood.working(
                x - centre, prepared.seen, old.scales.rows, prepared.floor
            )
            data += centre
        data = fitter.complete(data, old.fitted)
        fitted, residual = fitter.step(data, old.scales)
        unused = residual.column_freedom / residual.column_counts
        if old.is_free:
            scales, rule = fit_scales(residual, old.scales, prepared.symmetric, old.sparse_columns)
        else:
            scales, rule = fit_level(residual, old.scales, prepared.symmetric), None
        change = np.log(scales.columns / old.scales.columns)
        noise = replace(
            old,
            scales=scales,
            likelihood=likelihood,
            fitted=fitted,
            data=data,
            slopes=slopes,
            row_rule=rule,
            variance=residual.variance(*scales),
            leverage=float(1 - np.average(unused, weights=residual.column_counts)),
        )
        del residual  # as large as the matrix, and the next step makes another

        moves = prepared.has_gaps or likelihood.has_heavy_tails
        moved = _distance(fitted, old.fitted, scales) if moves else 0
        is_settled = np.mean(change**2) < _SETTLED_SCALES**2 / (2 * telling_rows)
        limit = _MOST_STEPS if np.abs(change).max() > _VISIBLE_CHANGE * visible else _USUAL_STEPS
        if is_whole and prepared.has_gaps and moved > _SETTLED_FIT:
            limit = _MOST_STEPS
        if np.median(change) < -_FALLING:
            limit = _MOST_FALLING_STEPS
        if is_settled and moved < _SETTLED_FIT:
            limit = _LEAST_STEPS if is_whole else _LEAST_STEPS - 1
        if step >= limit:
            return replace(noise, drift=float(np.abs(change).max()) * (limit == _MOST_STEPS))
        if (
            isinstance(fitter, _Weighted)
            and step >= _LEAST_STEPS
            and not prepared.symmetric
            and old.is_free
        ):
            noise = replace(noise, scales=fitter.hastened(scales))
    raise AssertionError


def signal_of(prepared: Prepared, noise: NoiseFit) -> LowRank:
    """The fit without the directions that relations leave free, which hold only noise."""
    terms, totals, _ = prepared.columns.relations
    free = terms * noise.scales.columns[:, None] ** 2
    free = np.linalg.solve(free.T @ terms, free.T).T
    left, right = noise.fitted.left, noise.fitted.right
    signal = LowRank(left, right - free @ (terms.T @ right))
    return signal + LowRank(np.ones((len(left), 1)), (free @ totals)[:, None])


def scaled_matrix(prepared: Prepared, noise: NoiseFit) -> Scaled:
    """The matrix over its noise.

    With gaps it is the fit plus the observed residuals, enlarged to make up for the others. That is
    unbiased, and a line with fewer entries is simply a noisier one.
    """
    (rows, columns), data = noise.scales, noise.data
    if prepared.has_gaps and prepared.plan.route == "whole":
        row_share, column_share = observed_shares(prepared)
        data = prepared.seen * noise.fitted.subtracted_from(data[:])
        data /= np.outer(row_share, column_share)
        data += signal_of(prepared, noise).to_array()
        rows, columns = rows / np.sqrt(row_share), columns / np.sqrt(column_share)
    is_lopsided = prepared.symmetric and (prepared.has_gaps or noise.likelihood.has_heavy_tails)
    if is_lopsided and not prepared.plan.is_sparse:
        data = (data[:] + data[:].T) / 2
    return Scaled(data, rows, columns, prepared.baseline)


def observed_shares(prepared: Prepared) -> tuple[Floats, Floats]:
    """Of each row and column, such that their product is an entry's chance of being observed."""
    seen = prepared.seen
    return seen.mean(axis=1) / seen.mean() ** 0.5, seen.mean(axis=0) / seen.mean() ** 0.5


def _choose_likelihood(prepared: Prepared, noise: NoiseFit) -> Likelihood:
    rows, fitted = np.s_[:: sample_step(prepared.shape)], noise.fitted
    residual = LowRank(fitted.left[rows], fitted.right).subtracted_from(prepared.x[rows])
    seen = prepared.seen[rows]
    if prepared.symmetric:
        seen = seen & (np.arange(len(prepared.x))[rows, None] != np.arange(len(prepared.x)))
    return choose_likelihood(residual / noise.scales.rows[rows, None], seen, prepared.floor)


def _distance(first: LowRank, second: LowRank, scales: Scales) -> float:
    """The root mean square difference, in units of the noise."""
    both = (first + LowRank(-second.left, second.right)).scaled(1 / scales.rows, 1 / scales.columns)
    small = np.linalg.qr(both.left, mode="r") @ both.right.T
    return float(np.linalg.norm(small) / (len(both.left) * len(both.right)) ** 0.5)


def _with_diagonal(prepared: Prepared) -> Cells:
    """The gaps and, of a symmetric matrix, the diagonal, which often has a law of its own."""
    rows, columns = prepared.gaps
    if not prepared.symmetric:
        return rows, columns
    apart, diagonal = rows != columns, np.arange(len(prepared.x))
    rows, columns = np.append(rows[apart], diagonal), np.append(columns[apart], diagonal)
    order = np.argsort(rows, kind="stable")
    return rows[order], columns[order]


class _Weighted:
    """Fits a matrix whole. A symmetric one's diagonal holds the last fit."""

    def __init__(self, prepared: Prepared, old: NoiseFit, start: LowRank) -> None:
        self._prepared, (row_sd, _) = prepared, old.scales
        rows, columns = prepared.gaps
        apart = (rows != columns) | (not prepared.symmetric)
        self._cells = rows[apart], columns[apart]
        self._unfitted = _with_diagonal(prepared)
        self._gaps = weighted.Gaps.of_both_sides(self._cells, prepared.shape)
        self._seen: Floats | bool = True
        if apart.any():
            self._seen = (
                prepared.seen | np.eye(len(row_sd), dtype=bool)
                if prepared.symmetric
                else prepared.seen
            )
        sizes = np.sqrt(np.mean((start.left / row_sd[:, None]) ** 2, axis=0))
        self._loadings, size = start.right * sizes, start.rank + prepared.baseline.rows.shape[1]
        self._covariances = np.zeros((size, size)), np.zeros((len(self._gaps[1].lines), size, size))
        self._last, self._mixing = old.fitted, AndersonMixing()
        self._units: Floats | None = None

    def hastened(self, scales: Scales) -> Scales:
        """Extrapolate the columns' sds and the loadings, which follow each other slowly where the
        fit is close to a column. The loadings are measured by the size of each component."""
        sd, loadings = scales.columns, self._loadings
        if self._units is None:
            self._units = np.outer(sd, np.linalg.norm(loadings / sd[:, None], axis=0) + 1)
            self._units /= len(sd) ** 0.5
        state = self._mixing.next(np.column_stack([np.log(sd), loadings / self._units]))
        self._loadings = state[:, 1:] * self._units
        return Scales(scales.rows, above_floor(np.exp(2 * state[:, 0]), self._prepared.floor))

    def complete(self, data: Matrix, fitted: LowRank) -> Matrix:
        if not self._prepared.symmetric:
            return data
        data = data[:].copy()
        np.fill_diagonal(data, np.vecdot(fitted.left, fitted.right))
        return data

    def step(self, data: Matrix, scales: Scales) -> _Step:
        prepared, (rows, columns) = self._prepared, scales
        z = data[:] / columns
        z /= rows[:, None]
        z[self._cells] = 0
        bases = prepared.baseline.basis(rows), prepared.baseline.T.basis(columns)
        means = self._last.right @ (self._last.left.T @ (bases[0] / rows[:, None]))
        loadings = np.hstack([self._loadings, means]) / columns[:, None]
        found = weighted.sweep(
            z, self._seen, self._gaps, bases, weighted.Side(loadings, *self._covariances)
        )
        # Turned back to the last loadings, so that successive ones can be compared.
        rank = self._loadings.shape[1]
        left, _, right = np.linalg.svd(found.loadings.means[:, :rank].T @ loadings[:, :rank])
        turn = np.eye(loadings.shape[1])
        turn[:rank, :rank] = left @ right
        turned = found.loadings.mixed(turn)
        self._loadings = turned.means[:, :rank] * columns[:, None]
        self._covariances = turned.shared, turned.own
        self._last = fitted = found.fit.scaled(rows, columns)
        counts = self._gaps[1].counts - prepared.symmetric
        by_row, by_column = (
            freedom * (1 - prepared.symmetric / np.maximum(gaps.counts, 2))
            for freedom, gaps in zip(found[1:3], self._gaps, strict=True)
        )
        rest = Difference.of(data, fitted, self._unfitted)
        return _Step(
            fitted, Residual(rest, by_row, by_column, np.maximum(counts, 1), floor=prepared.floor)
        )


class _Subspace:
    """Fits a large matrix by subspace iteration. Its few gaps hold the last fit."""

    def __init__(self, prepared: Prepared, old: NoiseFit, start: LowRank) -> None:
        self._prepared, self._loadings, self._moments = prepared, start.right, old.moments
        rows, columns = _with_diagonal(prepared)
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
        z = Scaled(data, *scales, self._prepared.baseline)
        fit = z.refined(self._loadings / scales.columns[:, None])
        self._loadings = fit.right * scales.columns[:, None]
        (rows, columns), (by_row, by_column) = self._gaps, z.freedom(fit)
        residual = Residual(
            Difference.of(data, z.unscaled(z.removed + fit.times()), self._gaps),
            by_row * (by_column.sum() - np.bincount(rows, by_column[columns], len(by_row))) + 1e-9,
            by_column * (by_row.sum() - np.bincount(columns, by_row[rows], len(by_column))) + 1e-9,
            len(by_row) - np.bincount(columns, minlength=len(by_column)),
            self._moments,
        )
        height, width = (side - len(fit.values) for side in self._prepared.degrees_of_freedom)
        sd = max(residual.variance(*scales) ** 0.5, 1e-30)
        shrunk = fit.times(shrinkage_factor(fit.values / sd, height, width))
        return _Step(z.unscaled(z.removed + shrunk), residual)
