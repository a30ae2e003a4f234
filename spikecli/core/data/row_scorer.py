"""The scores of rows that took no part in a fit under learned priors."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.data.whitened import Whitened
from spikecli.core.factors.new_rows import RowDenoiser, checked_gains
from spikecli.core.factors.output import Factors
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.types import Floats

_EMPTY = 1e-10
"""A singular value below this share of the first is zero but for rounding."""


@dataclass(frozen=True)
class RowScorer:
    """Maps new rows of a table to scores, in the units of the fit's own.

    `denoiser` gives the detected factors, whose right sides are `detected`, and the other scores
    are the row times `weights`. `coverage` is each column's noise sd over the larger one that the
    training matrix had because of its gaps. `norms` take left factors to scores.
    """

    denoiser: RowDenoiser | None
    detected: Floats
    weights: Floats
    coverage: Floats
    norms: Floats

    @staticmethod
    def of(
        whitened: Whitened, factors: Factors | None, extra: LowRank, norms: Floats
    ) -> "RowScorer":
        """`extra` holds the components that follow the `factors`, and were not detected."""
        matrix, found = whitened.matrix, whitened.count.found
        left, values, right = whitened.spectrum.leading(found + extra.rank)
        inverse = 1 / np.where(values > _EMPTY * values[0], values, np.inf)
        return RowScorer(
            factors.denoiser if factors else None,
            factors.right.mean if factors else np.zeros((len(right), 0)),
            right * inverse @ (left.T @ extra.left),
            whitened.noise.scales.columns / matrix.column_sd,
            norms,
        )

    def __call__(self, whitened_rows: Floats, row_sd: Floats) -> Floats:
        """The scores, as (row, component). Those of detected components are posterior means.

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
        filled = np.where(np.isnan(rows), found @ self.detected.T, rows)
        factors = np.hstack([found, filled @ self.weights])[:, : len(self.norms)]
        return factors * row_sd[:, None] * self.norms
