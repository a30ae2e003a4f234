"""Symmetric matrices that are not a signal plus independent noise: graphs and covariances."""

import numpy as np

from spikecli.core.linalg.low_rank import orthonormal
from spikecli.core.matrix.entries import Entries
from spikecli.core.types import Floats
from spikecli.errors import InputError

_LEAST_ZEROS = 0.05
_ROUNDING = 1e-4
"""Of a correlation, as a table prints it."""


def is_graph(entries: Entries) -> bool:
    """Whether a symmetric matrix holds the weights of edges: none negative, and many absent."""
    sample = entries.sample
    absent = np.count_nonzero(sample == 0) - len(sample)  # the diagonal is no evidence
    return bool(np.nanmin(entries.ranges[0]) == 0 and absent >= _LEAST_ZEROS * sample.size)


def is_bounded(values: Floats) -> bool:
    """Whether no entry of a symmetric matrix is larger than the diagonal allows a covariance."""
    variances = np.diag(values)
    if not (variances >= 0).all() or not variances.any():
        return False
    return bool(np.abs(_correlation(values)[0]).max() <= 1 + _ROUNDING)


def covariance_kind(values: Floats) -> str | None:
    """Whether a symmetric matrix is a "correlation" or a "covariance" matrix, or neither.

    One that was rounded, or computed from pairs of columns, need not be positive semidefinite.
    """
    if not is_bounded(values):
        return None
    variances, correlation = np.diag(values), _correlation(values)[0]
    if np.allclose(variances, 1, atol=_ROUNDING):
        return None if np.isin(values, (-1, 0, 1)).all() else "correlation"
    slack = _ROUNDING * len(values) * np.eye(len(values))
    try:
        np.linalg.cholesky(correlation + slack)
    except np.linalg.LinAlgError:
        return None
    return "covariance"


def table_with_covariance(covariance: Floats, samples: int, rng: np.random.Generator) -> Floats:
    """A random table of `samples` rows whose sample covariance is the given one.

    If the original rows were Gaussian, this table has their law, so it can be analysed in their
    place.
    """
    correlation, sd = _correlation(covariance)
    eigenvalues, vectors = np.linalg.eigh(correlation)
    rounding = 3 * max(-eigenvalues[0], 0) + 1e-6
    if (rank := int(np.sum(eigenvalues > rounding))) > samples:
        raise InputError(
            f"the matrix has rank {rank}, which takes more than {samples} samples", "samples"
        )
    kept = min(samples - 1, len(sd))
    scores = rng.standard_normal((samples, kept))
    sizes = np.sqrt((samples - 1) * np.maximum(eigenvalues[-kept:], 0))
    return orthonormal(scores - scores.mean(axis=0)) * sizes @ vectors[:, -kept:].T * sd


def _correlation(covariance: Floats) -> tuple[Floats, Floats]:
    sd = np.sqrt(np.diag(covariance))
    safe = np.where(sd > 0, sd, sd.max())
    return covariance / np.outer(safe, safe), sd
