"""The size of the noise in each row and column, from the residuals of a fit.

An entry's noise has the sd row_i·column_j. The columns' are those of maximum-likelihood factor
analysis. The rows' are shrunk together as in Smyth's moderated variances (2004), so that equal
rows cost nothing, even with four columns.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import digamma, polygamma

from spikecli.core.data.noise.residual import Residual
from spikecli.core.data.noise.sparse_columns import NO_SPARSE_COLUMNS, SparseColumns
from spikecli.core.types import Floats

_FLOOR = 1e-4
"""The least sd of a column over the median one. It keeps one column from being fitted exactly."""
ROUNDING = 1e-12
"""The least sd of any column, in its standardised unit: below it lies the arithmetic's noise."""
_SIGNIFICANCE = 2.5
"""Standard errors by which the rows' variances must scatter beyond chance to count as unequal."""
_TINY = 1e-300


class Scales(NamedTuple):
    """The sd of an entry's noise is rows[i]·columns[j]."""

    rows: Floats
    columns: Floats


def same_shape(residual: Residual, old: Scales, symmetric: bool) -> Scales:
    """The multiple of `old` that fits the residual."""
    least = ROUNDING / np.median(old.rows) / np.median(old.columns)
    factor = max(residual.variance(*old) ** 0.5, least)
    if symmetric:
        return Scales(old.rows * factor**0.5, old.columns * factor**0.5)
    return Scales(old.rows, old.columns * factor)


def free_shape(
    residual: Residual, old: Scales, symmetric: bool, sparse: SparseColumns = NO_SPARSE_COLUMNS
) -> Scales:
    """Rows first, against unweighted columns. Alternating the two need not converge."""
    if symmetric:
        sd = _row_sd(residual, np.ones_like(old.columns))
        return same_shape(residual, Scales(sd, sd), symmetric)
    squares = np.maximum(residual.column_squares(np.ones_like(old.rows)), sparse.least_squares)
    weights = residual.column_freedom / (squares + (ROUNDING * old.columns) ** 2)
    rows = _row_sd(residual, weights)
    if np.ptp(rows):
        trust = _trust_in_rows(residual, old.rows)
        rows = np.sqrt(1 - trust + trust * rows**2)
        squares = sparse.raised(residual.column_squares(rows), squares)
    # A flat prior on the variance, without which that of a column can collapse by chance.
    prior = 2 * old.columns**2 * (1 - residual.column_freedom / residual.column_counts)
    columns = np.sqrt(
        (squares + prior) / np.maximum(residual.column_freedom, _least_freedom(residual))
    )
    return Scales(rows, np.maximum(columns, max(_FLOOR * np.median(columns), ROUNDING)))


def _least_freedom(residual: Residual) -> Floats:
    """With fewer degrees of freedom than this, a variance under the flat prior has no bound."""
    return 2.2 * (1 - residual.column_freedom / residual.column_counts)


def _row_sd(residual: Residual, column_weights: Floats) -> Floats:
    total, evenness = residual.row_squares(column_weights)
    # Satterthwaite's degrees of freedom, which fall to 3 when one entry makes up the row.
    freedom = np.minimum(residual.row_freedom, 3 * evenness)
    # A row that the fit all but passes through makes up its one degree of freedom from the rest.
    lacking = np.maximum(1 - residual.row_freedom, 0)
    total += lacking * total.sum() / residual.row_freedom.sum()
    return _moderated_sd(total / (residual.row_freedom + lacking), np.maximum(freedom, 1))


def _moderated_sd(variances: Floats, freedom: Floats) -> Floats:
    """Empirical Bayes sds with a geometric mean of 1."""

    def log_bias(freedom: Floats | float) -> Floats:
        return np.asarray(digamma(freedom / 2) - np.log(freedom / 2))

    variances = np.maximum(variances, 1e-6 * variances.mean() + _TINY)
    logs = np.log(variances) - log_bias(freedom)
    # The variance of a log χ² is trigamma, which this series gives to 1% at a tenth of the cost.
    half = freedom / 2
    chance = np.mean(half**-2 + 1 / (half + 1) + 0.5 / (half + 1) ** 2 + 1 / (6 * (half + 1) ** 3))
    error = ((2 * chance**2 + polygamma(3, half.mean())) / len(logs)) ** 0.5
    if (excess := logs.var() - chance) <= _SIGNIFICANCE * error:
        return np.ones_like(variances)
    prior = 1 + 2 / excess
    pooled = np.exp(logs.mean() + log_bias(prior))
    variances = (prior * pooled + freedom * variances) / (prior + freedom)
    return np.sqrt(variances / np.exp(np.log(variances).mean()))


def _trust_in_rows(residual: Residual, row_sd: Floats) -> float:
    """The share of the rows' unevenness that can be corrected for without making a component.

    Weights computed from skewed noise make a false spike of about (share·skewness)²/columns. This
    share keeps it at a sixteenth of the threshold of detection.
    """
    skewness = residual.skewness(row_sd)
    room = residual.row_freedom.mean() ** 1.5 / (len(row_sd) ** 0.5 * skewness + 1e-20)
    return float(min(1, room**0.5 / 4))
