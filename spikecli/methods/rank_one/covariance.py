"""A covariance that the user gives, as a matrix or as its eigenvalues."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.principal import positive_part
from spikecli.core.priors.gaussian import DiagonalGaussian, LowRankGaussian, Mixture
from spikecli.errors import InputError
from spikecli.files.table import Table

_ROUNDING = 1e-6


class Covariance(NamedTuple):
    """`prior` is there if the eigenvectors are known."""

    spectrum: DiagonalGaussian
    prior: Mixture | None = None


@lru_cache(maxsize=4)
def read_covariance(matrix: Table) -> Covariance:
    matrix.require_complete()
    values = matrix.dense
    if 1 in values.shape:
        return Covariance(spectrum_of(tuple(values.flat), "covariance"))
    if not matrix.is_symmetric:
        raise InputError(
            f"{matrix.name} ({matrix.size_text}) is neither a symmetric matrix nor one row or "
            "column of eigenvalues",
            "covariance",
        )
    eigenvalues, eigenvectors = np.linalg.eigh(values)
    spectrum_of(tuple(eigenvalues), "covariance", _ROUNDING)
    gaussian = LowRankGaussian(np.zeros(len(values)), *positive_part(eigenvalues, eigenvectors))
    return Covariance(DiagonalGaussian(gaussian.eigenvalues), Mixture.of(gaussian))


@lru_cache(maxsize=16)
def spectrum_of(
    eigenvalues: tuple[float, ...], key: str, rounding: float = 1e-12
) -> DiagonalGaussian:
    values = np.array(eigenvalues)
    if values.min() < -rounding * values.max():
        raise InputError(
            f"the covariance is not positive semidefinite: it has the eigenvalue "
            f"{values.min():.6g}",
            key,
        )
    if not values.any():
        raise InputError("the covariance is zero", key)
    return DiagonalGaussian(np.maximum(values, 0))
