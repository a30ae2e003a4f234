"""The scores of rows that took no part in a fit under learned priors."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.data.estimate.amp.new_rows import RowDenoiser, checked_gains
from spikecli.core.data.estimate.amp.output import Factors
from spikecli.core.data.estimate.fit import Fit
from spikecli.core.data.whitened import Whitened
from spikecli.core.types import Floats

_NONE = np.zeros(0)
_EMPTY = 1e-10
"""A singular value below this share of the first is zero but for rounding."""


@dataclass(frozen=True)
class RowScorer:
    """Maps new rows of a table to scores, in the units of the fit's own.

    PCA's scores are the row times `weights`. `denoiser` gives the left factors that go with the
    right ones in `detected`. They fill the gaps, and the first few, times `norms`, replace PCA's
    scores. `coverage` is each column's noise sd over the larger one that the training matrix had
    because of its gaps.
    """

    weights: Floats
    denoiser: RowDenoiser | None
    detected: Floats
    norms: Floats
    coverage: Floats

    @staticmethod
    def of(
        whitened: Whitened, pca: Fit, factors: Factors | None = None, norms: Floats = _NONE
    ) -> "RowScorer":
        matrix, count = whitened.matrix, max(pca.found, len(pca.loadings))
        scores = pca.scores[whitened.prepared.rows.kept] / matrix.row_sd[:, None]
        left, values, right = whitened.spectrum.leading(count)
        inverse = 1 / np.where(values > _EMPTY * values[0], values, np.inf)
        return RowScorer(
            right * inverse @ (left.T @ scores),
            factors.denoiser if factors else None,
            factors.right.mean if factors else np.zeros((len(right), 0)),
            norms,
            whitened.noise.scales.columns / matrix.column_sd,
        )

    def __call__(self, whitened_rows: Floats, row_sd: Floats) -> Floats:
        """The scores, as (row, component). Those of learned components are posterior means.

        whitened_rows: (x − `Whitened.means`)/(row_sd · `noise.scales.columns`), where x is in the
            units of `Prepared.x` and has the modelled columns. NaN is a gap. Heavy tails are not
            softened here.
        row_sd: each row's noise sd, on the scale of `noise.scales.rows`.

        A training row scores somewhat higher than in the fit, which took off the share that its
        own noise has in the loadings.
        """
        rows, width = np.asarray(whitened_rows, dtype=float), len(self.coverage)
        if rows.ndim != 2 or rows.shape[1] != width:
            raise ValueError(f"expected rows of {width} values, not an array of {rows.shape}")
        checked_gains(row_sd, len(rows), "row_sd")
        typical = float(np.mean(self.coverage**2) ** 0.5)
        rows, row_sd = rows * (self.coverage / typical), np.asarray(row_sd) * typical
        found = np.zeros((len(rows), 0))
        if self.denoiser:
            found = self.denoiser(rows, typical**2 / row_sd, lift=typical**-2)
        scores = np.where(np.isnan(rows), found @ self.detected.T, rows) @ self.weights
        scores[:, : len(self.norms)] = found[:, : len(self.norms)] * self.norms
        return scores * row_sd[:, None]
