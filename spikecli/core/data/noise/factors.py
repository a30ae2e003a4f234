"""One step of the factors at given scales, by the method of the matrix's route."""

import numpy as np

from spikecli.core.data.noise import weighted
from spikecli.core.data.noise.scales import Residual, Scales
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.difference import Cells, Difference
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.matrix.sparse import Matrix, cleared, patched
from spikecli.core.matrix.sparse_entries import Moments
from spikecli.core.rmt.outliers import shrinkage_factor
from spikecli.core.types import Floats


class WeightedFactors:
    """Those of a matrix that is analysed whole. A symmetric one's diagonal holds the last fit."""

    def __init__(self, prepared: Prepared, start: LowRank, row_sd: Floats) -> None:
        self._prepared = prepared
        self._unfitted = _unfitted(prepared)
        (rows, columns) = prepared.gaps
        apart = (rows != columns) | (not prepared.symmetric)
        self._gaps = weighted.Gaps.of_both_sides((rows[apart], columns[apart]), prepared.shape)
        self._seen = prepared.seen.copy() if apart.any() else None
        if self._seen is not None and prepared.symmetric:
            np.fill_diagonal(self._seen, True)
        self._loadings = start.right * np.sqrt(np.mean((start.left / row_sd[:, None]) ** 2, axis=0))
        size = start.rank + prepared.baseline.rows.shape[1]
        self._covariances = np.zeros((size, size)), np.zeros((len(self._gaps[1].lines), size, size))

    def step(self, data: Matrix, last: LowRank, scales: Scales) -> tuple[Matrix, LowRank, Residual]:
        """The data as they were fitted, the fit, and what it leaves."""
        prepared, (rows, columns), rank = self._prepared, scales, self._loadings.shape[1]
        if prepared.symmetric:
            np.fill_diagonal(data := data[:].copy(), np.vecdot(last.left, last.right))
        bases = prepared.baseline.basis(rows), prepared.baseline.T.basis(columns)
        means = last.right @ (last.left.T @ (bases[0] / rows[:, None]))
        old = weighted.Side(
            np.hstack([self._loadings, means]) / columns[:, None], *self._covariances
        )
        z = data[:] / columns
        z /= rows[:, None]
        fit, by_row, by_column, new = weighted.sweep(z, self._seen, self._gaps, bases, old)
        fit = fit.scaled(rows, columns)
        self._loadings = new.means[:, :rank] * columns[:, None]
        self._covariances = (new.shared, new.own)

        counts = self._gaps[1].counts
        share = np.maximum(counts - 1, 1) / counts if prepared.symmetric else 1
        rest = Difference.of(data, fit, self._unfitted)
        return data, fit, Residual(rest, by_row * share, by_column * share, counts * share)


class SubspaceFactors:
    """Those of a large matrix, by subspace iteration. Its few gaps hold the last fit."""

    def __init__(self, prepared: Prepared, start: LowRank, moments: Moments | None) -> None:
        self._prepared, self._loadings, self._moments = prepared, start.right, moments
        self._gaps = _unfitted(prepared)
        self._filled = cleared(prepared.x, *self._gaps) if self._gaps[0].size else prepared.x

    def step(self, data: Matrix, last: LowRank, scales: Scales) -> tuple[Matrix, LowRank, Residual]:
        prepared, (rows, columns) = self._prepared, self._gaps
        if rows.size:
            values = last.at(rows, columns)
            values = (values + last.at(columns, rows)) / 2 if prepared.symmetric else values
            data = patched(self._filled if data is prepared.x else data, rows, columns, values)
        z = Scaled(data, *scales, prepared.baseline)
        fit = z.refined(self._loadings / scales.columns[:, None])
        self._loadings, (by_row, by_column) = fit.right * scales.columns[:, None], z.freedom(fit)
        residual = Residual(
            Difference.of(data, z.unscaled(z.removed + fit.times()), self._gaps),
            by_row * (by_column.sum() - np.bincount(rows, by_column[columns], len(by_row))) + 1e-9,
            by_column * (by_row.sum() - np.bincount(columns, by_row[rows], len(by_column))) + 1e-9,
            len(by_row) - np.bincount(columns, minlength=len(by_column)),
            self._moments,
        )
        height, width = (side - len(fit.values) for side in prepared.degrees_of_freedom)
        sd = max(residual.variance(*scales) ** 0.5, 1e-30)
        shrunk = fit.times(shrinkage_factor(fit.values / sd, height, width))
        return data, z.unscaled(z.removed + shrunk), residual


def _unfitted(prepared: Prepared) -> Cells:
    """The gaps and, of a symmetric matrix, the diagonal, which often has a law of its own."""
    rows, columns = prepared.gaps
    if not prepared.symmetric:
        return rows, columns
    apart, diagonal = rows != columns, np.arange(len(prepared.x))
    rows, columns = np.append(rows[apart], diagonal), np.append(columns[apart], diagonal)
    order = np.argsort(rows, kind="stable")
    return rows[order], columns[order]
