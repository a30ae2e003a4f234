"""A user's matrix with its spectrum, worked out without a second copy of it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.operator import Operator, dense
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats

WHOLE_SPECTRUM = 4000
"""Up to this many rows or columns, whichever are fewer, every eigenvalue is computed."""
_STRIP_VALUES = 1_000_000


class Decomposition(NamedTuple):
    """Eigenvalues or singular values, the largest first, with the vectors of one side."""

    values: Floats
    vectors: Floats
    left: bool = False


@dataclass(frozen=True, eq=False)
class Sample:
    """A symmetric matrix, or one with samples in rows, less `mean` if that is given.

    Of a large one, only the `wanted` leading values are computed.
    """

    values: Floats
    symmetric: bool
    mean: Floats | None = None
    wanted: int = 3

    @property
    def rows(self) -> int:
        """Independent rows: centring uses up one."""
        return len(self.values) - (self.mean is not None)

    @property
    def columns(self) -> int:
        return int(self.values.shape[1])

    @property
    def side(self) -> int:
        return min(self.rows, self.columns)

    @property
    def geometry(self) -> Geometry:
        return Geometry.of((self.rows, self.columns), self.symmetric)

    @property
    def is_large(self) -> bool:
        return self.side > WHOLE_SPECTRUM

    @cached_property
    def operator(self) -> Operator:
        raw = dense(self.values)
        return raw if self.mean is None else raw.plus_outer(-np.ones(len(self.values)), self.mean)

    @cached_property
    def energies(self) -> tuple[Floats, Floats]:
        """The sum of squares of each row, and of each column."""
        rows, columns = [], np.zeros(self.columns)
        for strip in self.strips():
            strip *= strip
            rows.append(strip.sum(axis=1))
            columns += strip.sum(axis=0)
        return np.concatenate(rows), columns

    def freedom(self, removed: int) -> int:
        """What ‖Y‖² is over the noise variance, once `removed` components are gone."""
        return (self.rows - removed) * (self.columns - removed + self.symmetric)

    @cached_property
    def decomposition(self) -> Decomposition:
        if self.is_large:
            return leading(self.operator, self.symmetric, self.wanted)
        if self.symmetric:
            values, vectors = np.linalg.eigh(self.values)
            return Decomposition(values[::-1], vectors.T[::-1])
        if tall := len(self.values) >= self.columns:
            gram = sum(strip.T @ strip for strip in self.strips())
        else:
            gram = sum(strip @ strip.T for strip in self.strips(across=True))
        squares, vectors = np.linalg.eigh(gram)
        values = np.sqrt(np.maximum(squares[::-1][: self.side], 0))
        return Decomposition(values, vectors.T[::-1], left=not tall)

    def component(self, index: int) -> Floats:
        """A right singular vector or an eigenvector, with its largest entry positive."""
        x = self.decomposition.vectors[index]
        x = self.operator.T @ x if self.decomposition.left else x
        return x * np.sign(x[np.argmax(np.abs(x))]) / np.linalg.norm(x)

    @cached_property
    def corner(self) -> "Sample":
        """Evenly spaced rows and columns of a large matrix, few enough for a whole spectrum."""
        part = np.s_[:: -(-self.side // (WHOLE_SPECTRUM // 3))]
        values = self.values[part, part].copy()
        return Sample(values, self.symmetric, None if self.mean is None else values.mean(axis=0))

    def strips(self, across: bool = False) -> Iterator[Floats]:
        """Centred copies of a few rows at a time, or of a few columns."""
        mean = np.zeros(self.columns) if self.mean is None else self.mean
        length, width = self.values.shape[:: -1 if across else 1]
        step = max(_STRIP_VALUES // width, 256)
        for part in (slice(start, start + step) for start in range(0, length, step)):
            yield self.values[:, part] - mean[part] if across else self.values[part] - mean


def leading(matrix: Operator, symmetric: bool, count: int) -> Decomposition:
    """The top of the spectrum by Lanczos' method, with right vectors."""
    from scipy.sparse.linalg import LinearOperator, eigsh

    p = matrix.shape[1]
    product = matrix.forward if symmetric else lambda x: matrix.T @ (matrix @ x)
    operator = LinearOperator((p, p), product, dtype=float)
    start, width = np.random.default_rng(0).standard_normal(p), min(p, 3 * count + 30)
    values, vectors = eigsh(operator, count, which="LA", v0=start, ncv=width, tol=1e-3)
    return Decomposition((values if symmetric else np.sqrt(np.abs(values)))[::-1], vectors.T[::-1])
