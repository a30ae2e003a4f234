"""Symmetric matrices with no negative eigenvalue, such as covariances: their axes and powers."""

import numpy as np

from spikecli.core.types import Floats

_ROUNDING = 1e-14
"""An eigenvalue below this share of the largest is the rounding error of a zero."""
_NULL = 1e-12
"""An eigenvalue below this share of the largest is rounding error."""


def power(matrix: Floats, exponent: float) -> Floats:
    """The symmetric power of a matrix, or of each in a stack. A null space stays null."""
    values, vectors = np.linalg.eigh(matrix)
    kept = values > _ROUNDING * np.maximum(values[..., -1:], 0)
    powers = kept * np.where(kept, values, 1) ** exponent
    return (vectors * powers[..., None, :]) @ vectors.mT


def principal_axes(rows: Floats) -> tuple[Floats, Floats]:
    """Eigenvectors, as rows, and positive eigenvalues of rowsᵀrows, the largest first."""
    if len(rows) < rows.shape[1]:
        _, singular, axes = np.linalg.svd(rows, full_matrices=False)
        return positive_part(singular[::-1] ** 2, axes[::-1].T)
    return positive_part(*np.linalg.eigh(rows.T @ rows))


def positive_part(eigenvalues: Floats, eigenvectors: Floats) -> tuple[Floats, Floats]:
    """The output of `eigh` without its null space, as `principal_axes` gives it."""
    kept = np.flatnonzero(eigenvalues > _NULL * eigenvalues.max(initial=0))[::-1]
    return np.ascontiguousarray(eigenvectors.T[kept]), eigenvalues[kept]
