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
_NULL_EIGENVALUE = 1e-9
"""Over the largest. Below it, columns are exactly dependent in the sample."""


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
    eigenvalues = eigenvalues[::-1]
    null = eigenvalues < _NULL_EIGENVALUE * eigenvalues.max()
    if null.any():
        eigenvalues[null] = _variance_of_dependencies((x - x.mean(axis=0)) / sd, axes[:, null])
    covariance = axes * (eigenvalues - rest) @ axes.T + rest * np.eye(width)
    sd /= np.sqrt(np.diag(covariance).mean() if whitened.is_white else np.diag(covariance))
    # Filled gaps lack the part that cannot be predicted, which no other column shares.
    covariance = covariance * np.outer(sd, sd) + np.diag(unexplained)
    covariance *= np.outer(prepared.unit, prepared.unit)

    whole = prepared.columns.expand(prepared.columns.expand(covariance).T)
    whole += np.diag(prepared.columns.set_aside * CONSTANT_VARIANCE * np.diag(covariance).min())
    return (whole + whole.T) / 2


def _variance_of_dependencies(z: Floats, axes: Floats) -> Floats:
    """The variance to expect in new rows, along axes where the sample has none.

    By the rule of succession, a dependency that held on m rows fails on the next with chance
    1/(m + 2). Only rows in which its columns vary count: two sparse columns can agree by chance.
    """
    sizes = z**2 @ axes**2
    rows = sizes.sum(axis=0) ** 2 / np.sum(sizes**2, axis=0)
    return np.asarray(sizes.mean(axis=0) / (rows + 2))


def to_correlation(covariance: Floats) -> Floats:
    sd = np.sqrt(np.diag(covariance))
    correlation = covariance / np.outer(sd, sd)
    np.fill_diagonal(correlation, 1)
    return correlation
