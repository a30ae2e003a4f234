"""Scores of new rows on fitted components, and their likelihood."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.data.estimate.amp.new_rows import RowDenoiser
from spikecli.core.data.estimate.fit import Fit
from spikecli.core.data.estimate.learned import Learned
from spikecli.core.data.new_rows.columns import ColumnMap
from spikecli.core.data.row_model import RowModel
from spikecli.core.data.whitened import Whitened
from spikecli.core.linalg.gaussian import UNBOUNDED, SpikedGaussian
from spikecli.core.linalg.low_rank import project_out
from spikecli.core.types import Floats

_DEPENDENT = 1e-9
"""A singular value below this share of the first belongs to a direction that was listed twice."""


@dataclass(frozen=True)
class Projection:
    """Scores are a centred row in the units of x times `weights`, as those of the fit are.

    As there, the residuals of a row are enlarged to make up for its gaps.
    """

    columns: ColumnMap
    rows: RowModel
    weights: Floats

    @staticmethod
    def of(whitened: Whitened, fit: Fit, columns: ColumnMap) -> "Projection":
        """For a `fit` whose scores are linear in the whitened matrix: that of PCA or of LAMP."""
        matrix = whitened.matrix
        basis = _span(np.hstack([whitened.leading.right, _axes(whitened, fit)]))
        scores = fit.scores[whitened.prepared.rows.kept] / matrix.row_sd[:, None]
        weights = basis @ np.linalg.lstsq(matrix @ basis, scores)[0] / matrix.column_sd[:, None]
        return Projection(columns, RowModel.of(whitened), weights)

    def scores(self, values: Floats) -> Floats:
        """(row, component), for rows in the user's columns and units, with NaN in their gaps."""
        gaps = np.isnan(data := self.columns.deviations(values))
        if gaps.any() or self.rows.likelihood.has_heavy_tails:
            rows = self.rows.fit(data)
            seen = np.maximum(np.sum(~gaps, axis=1, keepdims=True), 1) / gaps.shape[1]
            data = rows.fitted + (rows.filled - rows.fitted) / seen
        return data @ self.weights


@dataclass(frozen=True)
class PosteriorScores:
    """Scores under learned priors, in the units of the fit's own.

    PCA's scores are the whitened row times `weights`. `denoiser` gives the left factors that go
    with the right ones in `detected`. They fill the gaps, and the first few, times `norms`, replace
    PCA's scores. `coverage` is a typical column's noise sd over the larger one, `column_sd`, that
    the training matrix had because of its gaps.
    """

    columns: ColumnMap
    rows: RowModel
    weights: Floats
    denoiser: RowDenoiser | None
    detected: Floats
    norms: Floats
    column_sd: Floats
    coverage: float

    @staticmethod
    def of(whitened: Whitened, learned: Learned, columns: ColumnMap) -> "PosteriorScores":
        matrix, pca, factors = whitened.matrix, learned.pca, learned.factors
        scores = pca.scores[whitened.prepared.rows.kept] / matrix.row_sd[:, None]
        left, values, right = whitened.spectrum.leading(max(pca.found, len(pca.loadings)))
        inverse = 1 / np.where(values > _DEPENDENT * values[0], values, np.inf)
        return PosteriorScores(
            columns,
            RowModel.of(whitened),
            right * inverse @ (left.T @ scores),
            factors.denoiser if factors else None,
            factors.right.mean if factors else np.zeros((len(right), 0)),
            learned.norms,
            matrix.column_sd,
            float(np.mean((whitened.noise.scales.columns / matrix.column_sd) ** 2) ** 0.5),
        )

    def scores(self, values: Floats) -> Floats:
        """(row, component), for rows in the user's columns and units, with NaN in their gaps.

        A training row scores somewhat higher than in the fit, which took off the share that its
        own noise has in the loadings.
        """
        data, _, row_sd = self.rows.fit(self.columns.deviations(values))
        row_sd = row_sd * self.coverage
        rows, found = data / np.outer(row_sd, self.column_sd), np.zeros((len(data), 0))
        if self.denoiser:
            found = self.denoiser(rows, self.coverage**2 / row_sd, lift=self.coverage**-2)
        scores = np.where(np.isnan(rows), found @ self.detected.T, rows) @ self.weights
        scores[:, : len(self.norms)] = found[:, : len(self.norms)] * self.norms
        return scores * row_sd[:, None]


@dataclass(frozen=True)
class RowDensity:
    """Probabilistic PCA (Tipping and Bishop, 1999) along the components of a fit.

    The modelled columns, centred and over `sd` in the units of x, follow the `law`. Under
    relations the density is that within them, which takes an `offset`.
    """

    columns: ColumnMap
    sd: Floats
    law: SpikedGaussian
    offset: float

    @staticmethod
    def of(whitened: Whitened, fit: Fit, columns: ColumnMap) -> "RowDensity":
        matrix, (rows, width) = whitened.matrix, whitened.prepared.degrees_of_freedom
        axes = _span(_axes(whitened, fit))
        _, sizes, rotation = np.linalg.svd(matrix @ axes, full_matrices=False)
        squares, total = sizes**2, matrix.column_squares.sum()
        rest = (total - squares.sum()) / (width - len(sizes)) if len(sizes) < width else squares[-1]
        rest = max(rest, total / UNBOUNDED)
        sd = matrix.column_sd * np.sqrt(rest / rows * np.mean(matrix.row_sd**2))
        loadings = axes @ rotation.T * np.sqrt(np.maximum(squares / rest - 1, 0))
        free = whitened.prepared.baseline.T.basis(sd) * UNBOUNDED**0.5
        in_units = free * (sd * whitened.prepared.columns.unit)[:, None]
        offset = np.linalg.slogdet(2 * np.pi * in_units.T @ in_units).logabsdet / 2
        return RowDensity(columns, sd, SpikedGaussian.of(np.hstack([loadings, free])), offset)

    def log_density(self, values: Floats) -> Floats:
        """Of each row's observed entries in the modelled columns, in the user's units."""
        z = self.columns.deviations(values, keep_wild=True) / self.sd
        seen, log_units = ~np.isnan(z), np.log(self.sd * self.columns.columns.unit)
        return (self.law.condition(z)[1] - seen @ log_units + self.offset) * seen.any(axis=1)


def restoring_patterns(whitened: Whitened, fit: Fit) -> Floats:
    """The change in a row, in the user's units, that a unit of each of PCA's scores stands for.

    For a detected component that is its loading times the columns' scales. The loadings of the
    others were made orthogonal to those, and so could not restore the whole table.
    """
    matrix, prepared = whitened.matrix, whitened.prepared
    scores = fit.scores[prepared.rows.kept] / matrix.row_sd[:, None]
    patterns = matrix.T @ np.linalg.pinv(scores, rtol=_DEPENDENT).T
    return prepared.columns.restore_directions(patterns * matrix.column_sd[:, None]).T


def _axes(whitened: Whitened, fit: Fit) -> Floats:
    """The loadings as unit vectors in the columns of the whitened matrix."""
    prepared, matrix = whitened.prepared, whitened.matrix
    axes = (fit.loadings * fit.column_scale)[:, prepared.columns.kept]
    axes = project_out(matrix.column_basis, (axes / (prepared.columns.unit * matrix.column_sd)).T)
    return axes / (np.linalg.norm(axes, axis=0) + 1e-300)


def _span(vectors: Floats) -> Floats:
    basis, sizes, _ = np.linalg.svd(vectors, full_matrices=False)
    return basis[:, sizes > _DEPENDENT * sizes[0]]
