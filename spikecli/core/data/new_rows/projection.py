"""Scores of new rows on fitted components, and their likelihood."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.data.estimate.fit import Fit
from spikecli.core.data.new_rows.columns import ColumnMap
from spikecli.core.data.new_rows.gaussian_rows import UNBOUNDED, SpikedGaussian
from spikecli.core.data.new_rows.row_model import RowModel, free_direction
from spikecli.core.data.new_rows.row_scorer import RowScorer
from spikecli.core.data.whitened import Whitened
from spikecli.core.linalg.low_rank import project_out
from spikecli.core.types import Floats

_DEPENDENT = 1e-9
"""A singular value below this share of the first belongs to a direction that was listed twice."""


@dataclass(frozen=True)
class Projection:
    """Scores are a centred row in the units of x times `weights`, as those of the fit are.

    If the fit `enlarges` the residuals of a row to make up for its gaps, so does this.
    """

    columns: ColumnMap
    rows: RowModel
    weights: Floats
    enlarges: bool

    @staticmethod
    def of(whitened: Whitened, fit: Fit, columns: ColumnMap) -> "Projection":
        """For a `fit` whose scores are linear in the whitened matrix: that of PCA or of LAMP."""
        matrix = whitened.matrix
        basis = _span(np.hstack([whitened.leading.right, _axes(whitened, fit)]))
        scores = fit.scores[whitened.prepared.rows.kept] / matrix.row_sd[:, None]
        weights = basis @ np.linalg.lstsq(matrix @ basis, scores)[0] / matrix.column_sd[:, None]
        return Projection(columns, RowModel.of(whitened), weights, whitened.prepared.has_many_gaps)

    def scores(self, values: Floats) -> Floats:
        """(row, component), for rows in the user's columns and units, with NaN in their gaps."""
        data = self.columns.deviations(self.columns.measured(values))
        gaps = np.isnan(data)
        if gaps.any() or self.rows.softening:
            rows = self.rows.fit(data)
            data = rows.filled
            if self.enlarges:
                seen = np.maximum(np.sum(~gaps, axis=1, keepdims=True), 1) / gaps.shape[1]
                data = rows.fitted + (data - rows.fitted) / seen
        return data @ self.weights


@dataclass(frozen=True)
class PosteriorScores:
    """Scores under learned priors, which `scorer` gives once a row is divided by its noise."""

    columns: ColumnMap
    rows: RowModel
    scorer: RowScorer
    column_sd: Floats

    @staticmethod
    def of(whitened: Whitened, scorer: RowScorer, columns: ColumnMap) -> "PosteriorScores":
        return PosteriorScores(
            columns, RowModel.of(whitened), scorer, whitened.noise.scales.columns
        )

    def scores(self, values: Floats) -> Floats:
        """(row, component), for rows in the user's columns and units, with NaN in their gaps."""
        data, _, row_sd = self.rows.fit(self.columns.deviations(self.columns.measured(values)))
        return self.scorer(data / np.outer(row_sd, self.column_sd), row_sd)


@dataclass(frozen=True)
class Likelihood:
    """Probabilistic PCA (Tipping and Bishop, 1999) along the components of a fit.

    The modelled columns, centred and over `sd` in the units of x, follow the `law`. Under a
    constant sum the density is that within the constraint, which takes an `offset`.
    """

    columns: ColumnMap
    sd: Floats
    law: SpikedGaussian
    offset: float

    @staticmethod
    def of(whitened: Whitened, fit: Fit, columns: ColumnMap) -> "Likelihood":
        matrix, (rows, width) = whitened.matrix, whitened.prepared.free_shape
        axes = _span(_axes(whitened, fit))
        _, sizes, rotation = np.linalg.svd(matrix @ axes, full_matrices=False)
        squares, total = sizes**2, matrix.column_squares.sum()
        rest = (total - squares.sum()) / (width - len(sizes)) if len(sizes) < width else squares[-1]
        rest = max(rest, total / UNBOUNDED)
        sd = matrix.column_sd * np.sqrt(rest / rows * np.mean(matrix.row_sd**2))
        loadings = axes @ rotation.T * np.sqrt(np.maximum(squares / rest - 1, 0))
        free = free_direction(whitened, sd)
        offset = np.sum(np.log(2 * np.pi * (sd * whitened.prepared.unit) ** 2 @ free**2)) / 2
        return Likelihood(columns, sd, SpikedGaussian.of(np.hstack([loadings, free])), offset)

    def log_density(self, values: Floats) -> Floats:
        """Of each row's observed entries in the modelled columns, in the user's units."""
        z = self.columns.deviations(self.columns.relations.completed(values)) / self.sd
        seen, log_units = ~np.isnan(z), np.log(self.sd * self.columns.prepared.unit)
        return self.law.condition(z)[1] - seen @ log_units + self.offset * seen.any(axis=1)


def restoring_patterns(whitened: Whitened, fit: Fit) -> Floats:
    """The change in a row, in the user's units, that a unit of each of PCA's scores stands for.

    For a detected component that is its loading times the columns' scales. The loadings of the
    others were made orthogonal to those, and so could not restore the whole table.
    """
    matrix, prepared = whitened.matrix, whitened.prepared
    scores = fit.scores[prepared.rows.kept] / matrix.row_sd[:, None]
    patterns = matrix.T @ np.linalg.pinv(scores, rtol=_DEPENDENT).T
    return prepared.restore_directions(patterns * matrix.column_sd[:, None]).T


def _axes(whitened: Whitened, fit: Fit) -> Floats:
    """The loadings as unit vectors in the columns of the whitened matrix."""
    prepared, matrix = whitened.prepared, whitened.matrix
    axes = (fit.loadings * fit.column_scale)[:, prepared.columns.kept]
    axes = project_out(matrix.column_basis, (axes / (prepared.unit * matrix.column_sd)).T)
    return axes / (np.linalg.norm(axes, axis=0) + 1e-300)


def _span(vectors: Floats) -> Floats:
    basis, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
    return basis[:, sizes > _DEPENDENT * sizes[0]]
