"""Matrices as the rank-one algorithms see them: through `@` and `.T` alone."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecli.core.types import Floats

Product = Callable[[Floats], Floats]


@dataclass(frozen=True)
class Operator:
    """A linear map and its transpose. Both take and return float64 vectors.

    Unless the matrix is lazy, they also take a stack of vectors, one in each row.
    """

    shape: tuple[int, int]
    forward: Product
    backward: Product

    def __matmul__(self, x: Floats) -> Floats:
        return self.forward(x)

    @property
    def T(self) -> "Operator":
        return Operator(self.shape[::-1], self.backward, self.forward)

    def scaled(self, factor: float) -> "Operator":
        return Operator(
            self.shape, lambda x: factor * self.forward(x), lambda y: factor * self.backward(y)
        )

    def plus_outer(self, left: Floats, right: Floats) -> "Operator":
        """This matrix plus left·rightᵀ."""
        return Operator(
            self.shape,
            lambda x: self.forward(x) + np.multiply.outer(x @ right, left),
            lambda y: self.backward(y) + np.multiply.outer(y @ left, right),
        )

    def to_array(self) -> Floats:
        return self.forward(np.eye(self.shape[1])).T


def dense(matrix: Floats) -> Operator:
    """The vector takes the matrix's precision, since the other way round would copy the matrix."""

    def times(array: Floats) -> Product:
        return lambda x: (x.astype(array.dtype, copy=False) @ array.T).astype(float, copy=False)

    return Operator((matrix.shape[0], matrix.shape[1]), times(matrix), times(matrix.T))


def dense_gaussian(rows: int, columns: int, rng: np.random.Generator, dtype: Any) -> Operator:
    return dense(rng.standard_normal((rows, columns), dtype=dtype))


def dense_symmetric(size: int, rng: np.random.Generator, dtype: Any) -> Operator:
    return dense(symmetric_gaussian(size, rng, dtype))


def symmetric_gaussian(size: int, rng: np.random.Generator, dtype: Any = float) -> Floats:
    """The law of (G + Gᵀ)/√2, from half of the draws and with no second copy."""
    matrix = np.empty((size, size), dtype)
    for start in range(0, size, 256):
        strip = slice(start, start + 256)
        block = rng.standard_normal(matrix[strip, start:].shape, dtype=dtype)
        corner = block[:, : len(block)]
        corner[:] = (corner + corner.T) * 0.5**0.5
        matrix[strip, start:], matrix[start:, strip] = block, block.T
    return matrix
