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

    It is the correlations that are cleaned, and each variance stays that of the column's entries.
    Under white noise the columns share one unit, and the covariance itself is cleaned.
    """
    prepared, x = whitened.prepared, whitened.prepared.x
    unexplained = np.zeros(prepared.shape[1])
    if prepared.has_gaps:
        filled, (rows, columns), x = fill(whitened), prepared.gaps, x.copy()
        x[rows, columns], scales = filled.at_gaps, filled.noise.scales
        lost = (scales.rows[rows] * scales.columns[columns]) ** 2 * filled.noise.variance
        unexplained = np.bincount(columns, lost, x.shape[1]) / len(x)
    variances = x.var(axis=0, ddof=1)
    sd = np.sqrt(np.full_like(variances, variances.mean()) if whitened.is_white else variances)
    spectrum = WholeSpectrum(Scaled(x, np.ones(len(x)), sd, prepared.centring), symmetric=False)

    samples, width = prepared.free_shape
    _, values, axes = spectrum.leading(len(spectrum.signed))
    eigenvalues, rest = population_eigenvalues(values[::-1], samples, width)
    eigenvalues = np.maximum(eigenvalues[::-1], _LEAST_EIGENVALUE * eigenvalues.max())
    covariance = axes * (eigenvalues - rest) @ axes.T + rest * np.eye(width)
    sd /= np.sqrt(np.diag(covariance).mean() if whitened.is_white else np.diag(covariance))
    # Filled gaps lack the part that cannot be predicted, which no other column shares.
    covariance = covariance * np.outer(sd, sd) + np.diag(unexplained)
    covariance *= np.outer(prepared.unit, prepared.unit)

    whole = prepared.columns.expand(prepared.columns.expand(covariance).T)
    whole += np.diag(prepared.columns.set_aside * CONSTANT_VARIANCE * np.diag(covariance).min())
    return (whole + whole.T) / 2


def to_correlation(covariance: Floats) -> Floats:
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    return correlation
