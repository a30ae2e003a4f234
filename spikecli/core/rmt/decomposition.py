"""A matrix in its own eigenbasis, where a rotation-invariant estimator changes only the values."""

from dataclasses import dataclass

import numpy as np

from spikecli.core.types import Floats

_GRAM_RANGE = 1e-4


@dataclass(frozen=True)
class Decomposition:
    """`values` increase: eigenvalues, or singular values, of the matrix over √(its longer side).

    `vectors` are those of the shorter side, in columns. `wide` is the matrix with that side first.
    """

    values: Floats
    vectors: Floats
    wide: Floats
    symmetric: bool
    transposed: bool

    @staticmethod
    def of(matrix: Floats, symmetric: bool) -> "Decomposition":
        transposed = len(matrix) > matrix.shape[1]
        wide = matrix.T if transposed else matrix
        if symmetric:
            values, vectors = np.linalg.eigh(wide)
        else:
            squares, vectors = np.linalg.eigh(wide @ wide.T)
            values = np.sqrt(np.abs(squares))
            # The Gram matrix is three times quicker, but loses values far below the largest.
            if values[len(values) // 20] < _GRAM_RANGE * values[-1]:
                vectors, values, _ = np.linalg.svd(wide, full_matrices=False)
            order = np.argsort(values)
            values, vectors = values[order], vectors[:, order]
        return Decomposition(values / wide.shape[1] ** 0.5, vectors, wide, symmetric, transposed)

    @property
    def longer(self) -> int:
        return int(self.wide.shape[1])

    @property
    def aspect(self) -> float | None:
        return None if self.symmetric else len(self.values) / self.longer

    def rebuild(self, xi: Floats) -> Floats:
        """The matrix with `xi` in place of its values."""
        if self.symmetric:
            return self._function(xi * self.longer**0.5)
        rebuilt = self._function(xi / self._safe_values) @ self.wide
        return rebuilt.T if self.transposed else rebuilt

    def project(self, matrix: Floats) -> Floats:
        """u_iᵀ·matrix·v_i: the values that bring `rebuild` closest to `matrix`."""
        left = self.vectors.T @ (matrix.T if self.transposed else matrix)
        if self.symmetric:
            return np.vecdot(left, self.vectors.T) / self.longer**0.5
        return np.vecdot(left, self.vectors.T @ self.wide) / (self._safe_values * self.longer)

    @property
    def _safe_values(self) -> Floats:
        return np.maximum(self.values, 1e-12 * self.values[-1])

    def _function(self, values: Floats) -> Floats:
        """U·diag(values)·Uᵀ as products RRᵀ, which take half the work and are exactly symmetric."""
        positive, negative = (
            self.vectors[:, side] * np.abs(values[side]) ** 0.5 for side in (values > 0, values < 0)
        )
        matrix = positive @ positive.T
        if negative.size:
            matrix -= negative @ negative.T
        return matrix
