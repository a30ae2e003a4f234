"""The covariance of the columns, with the sampling error taken out of its eigenvalues."""

import numpy as np

from spikecli.core.data.filling import fill
from spikecli.core.data.scaled import Scaled
from spikecli.core.data.spectrum import WholeSpectrum
from spikecli.core.data.whitened import Whitened
from spikecli.core.rmt.shrinkage import population_eigenvalues
from spikecli.core.types import Floats

CONSTANT_VARIANCE = 1e-6
"""Of a constant column, over the least of the others, so that the result can be inverted."""
_LEAST_EIGENVALUE = 1e-9
"""Over the largest, for columns that are exactly dependent."""


def clean_covariance(whitened: Whitened) -> Floats:
    """A positive definite estimate, for a matrix that was whitened with every column kept.

    The eigenvalues are cleaned after each row is divided by its noise, and each column by its sd.
    The columns' noise would serve less well: with few samples it is too uncertain.
    """
    prepared, (row_sd, column_sd) = whitened.prepared, whitened.noise.scales
    x, unexplained = prepared.x, np.zeros(prepared.shape[1])
    if prepared.has_gaps:
        filled, (rows, columns), x = fill(whitened), prepared.gaps, x.copy()
        x[rows, columns] = filled.at_gaps
        lost = (filled.noise.scales.rows[rows] * filled.noise.scales.columns[columns]) ** 2
        unexplained = np.bincount(columns, lost * filled.noise.variance, x.shape[1]) / len(x)
    squares = Scaled(x, row_sd, np.ones_like(column_sd), prepared.centring).column_squares
    sd = np.sqrt((np.full_like(squares, squares.mean()) if whitened.is_white else squares) / len(x))
    spectrum = WholeSpectrum(Scaled(x, row_sd, sd, prepared.centring), symmetric=False)

    samples, width = prepared.free_shape
    _, values, axes = spectrum.leading(len(spectrum.signed))
    eigenvalues, rest = population_eigenvalues(values[::-1], samples, width)
    eigenvalues = np.maximum(eigenvalues[::-1], _LEAST_EIGENVALUE * eigenvalues.max())
    covariance = axes * (eigenvalues - rest) @ axes.T + rest * np.eye(width)
    covariance *= np.outer(sd, sd)
    # Weighted rows leave the scale right up to a factor, which the plain variances supply.
    covariance *= np.mean(x.var(axis=0, ddof=1) / np.diag(covariance))
    covariance = (covariance + np.diag(unexplained)) * np.outer(prepared.unit, prepared.unit)

    whole = prepared.columns.expand(prepared.columns.expand(covariance).T)
    whole += np.diag(prepared.columns.set_aside * CONSTANT_VARIANCE * np.diag(covariance).min())
    return (whole + whole.T) / 2


def to_correlation(covariance: Floats) -> Floats:
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    return correlation
