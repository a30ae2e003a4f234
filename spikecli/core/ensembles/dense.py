"""Gaussian matrices that are stored whole."""

from typing import Any

import numpy as np

from spikecli.core.linalg.operator import Operator, dense
from spikecli.core.types import Floats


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
