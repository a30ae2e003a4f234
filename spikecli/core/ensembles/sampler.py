"""Gaussian matrices and uniformly random rotations: stored whole, or lazy."""

from typing import Any, NamedTuple

import numpy as np
import scipy.linalg

from spikecli.core.ensembles.lazy import lazy_gaussian, lazy_haar, lazy_symmetric
from spikecli.core.linalg.operator import Operator, dense
from spikecli.core.types import Floats


class Sampler(NamedTuple):
    """Draws standard Gaussian matrices and rotations, in the precision `dtype`."""

    lazy: bool
    dtype: Any

    def gaussian(self, rows: int, columns: int, rng: np.random.Generator) -> Operator:
        if self.lazy:
            return lazy_gaussian(rows, columns, rng, self.dtype)
        return dense(rng.standard_normal((rows, columns), dtype=self.dtype))

    def symmetric(self, size: int, rng: np.random.Generator) -> Operator:
        if self.lazy:
            return lazy_symmetric(size, rng, self.dtype)
        return dense(symmetric_gaussian(size, rng, self.dtype))

    def haar(self, size: int, rng: np.random.Generator) -> Operator:
        if self.lazy:
            return lazy_haar(size, rng, self.dtype)
        q, r = scipy.linalg.qr(rng.standard_normal((size, size), self.dtype), overwrite_a=True)
        q *= np.sign(np.diag(r))
        return dense(q)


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
