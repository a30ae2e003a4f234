"""Gaussian matrices that are revealed one product at a time, exactly in law.

This is the principle of deferred decisions (Y. M. Lu, "Householder Dice", 2021). Let q_j be the
orthonormalised queries so far. When q_j first appears, all that is still unknown of W q_j is a
fresh Gaussian g_j, less its part along the queries already made on the other side. Calling that
h_j, and writing primes for the other side,

    W = Σ h_j q_jᵀ + Σ q′_i h′_iᵀ

on every vector asked about. A symmetric matrix is its own other side. T products take O(pT)
memory and O(pT²) time, nearly all of it memory traffic. So the q_j and h_j are never written out:
they are small matrices of coefficients on stored vectors, which makes 7 passes where the plain
formulas make 8, each over half of what is stored.
"""

from typing import Any

import numpy as np

from spikecli.core.linalg.operator import Operator, by_columns
from spikecli.core.types import Floats

_CUTOFFS = {"float32": 1e-4, "float64": 1e-11}
"""A query this close to the span of the others adds only rounding error, and is not stored."""
_BLOCK_VALUES = 2**26
"""Numbers in a block of stored vectors: few blocks keep the products fast."""


class _Rows:
    """Vectors in contiguous blocks, so that growing never copies."""

    def __init__(self, length: int, dtype: Any) -> None:
        self.count, self.length, self.dtype = 0, length, dtype
        self._height = int(np.clip(_BLOCK_VALUES // length, 32, 256))
        self._blocks: list[Floats] = []

    def add(self) -> Floats:
        """A new row, for the caller to fill."""
        if self.count % self._height == 0:
            self._blocks.append(np.empty((self._height, self.length), self.dtype))
        self.count += 1
        row: Floats = self._blocks[-1][(self.count - 1) % self._height]
        return row

    def dots(self, x: Floats) -> Floats:
        return np.concatenate([np.zeros(0), *(block @ x for _, block in self._filled())])

    def combine(self, coefficients: Floats) -> Floats:
        cast = coefficients.astype(self.dtype)
        parts = (cast[start : start + len(block)] @ block for start, block in self._filled())
        total = next(parts) if self.count else np.zeros(self.length, self.dtype)
        for part in parts:
            total += part
        return total

    def _filled(self) -> list[tuple[int, Floats]]:
        starts = range(0, self.count, self._height)
        return [(i, block[: self.count - i]) for i, block in zip(starts, self._blocks, strict=True)]


class _Coefficients:
    """A small matrix that gains a row at a time, zero wherever nothing was written."""

    def __init__(self) -> None:
        self._rows, self._data = 0, np.zeros((64, 64))

    def add(self, row: Floats) -> None:
        self.view(self._rows + 1, len(row))[-1] = row
        self._rows += 1

    def view(self, rows: int, columns: int) -> Floats:
        if max(rows, columns) > len(self._data):
            self._data = np.pad(self._data, (0, max(rows, columns)))
        return self._data[:rows, :columns]


class _Basis:
    """Orthonormal vectors q, as coefficients on the stored ones."""

    def __init__(self, length: int, dtype: Any) -> None:
        self.stored, self._basis = _Rows(length, dtype), _Coefficients()

    @property
    def count(self) -> int:
        return self.stored.count

    def coordinates(self, x: Floats) -> Floats:
        return self._basis.view(self.count, self.count) @ self.stored.dots(x)

    def vector(self, coordinates: Floats) -> Floats:
        return self.stored.combine(coordinates @ self._basis.view(self.count, self.count))

    def absorb(self, x: Floats) -> Floats:
        """The coordinates of the unit vector x, after adding what is new in it as a query."""
        known = self.coordinates(x)
        rest = x - self.vector(known)
        # The second Gram–Schmidt pass corrects the coefficients, and leaves `rest` as it is.
        drift = self.coordinates(rest)
        square = float(rest @ rest) - drift @ drift
        if square <= _CUTOFFS[x.dtype.name] ** 2 or self.count == len(x):
            return known + drift
        old = drift @ self._basis.view(self.count, self.count)
        self._basis.add(np.append(-old, 1) / square**0.5)
        self.stored.add()[:] = rest
        return np.append(known + drift, square**0.5)

    def split(self, x: Floats) -> tuple[float, Floats]:
        """The norm of x, and its direction in the stored precision, which so cannot overflow."""
        norm, unit = float(np.linalg.norm(x)), np.empty(len(x), self.stored.dtype)
        return norm, np.multiply(x, 1 / (norm or 1), out=unit, casting="same_kind")


class _Side(_Basis):
    """The queries q made on one side, and h = gaussians − shadows·q′."""

    def __init__(self, inputs: int, outputs: int, dtype: Any) -> None:
        super().__init__(inputs, dtype)
        self.gaussians, self.shadows = _Rows(outputs, dtype), _Coefficients()


def _multiply(x: Floats, side: _Side, other: _Side, rng: np.random.Generator) -> Floats:
    dtype, (norm, unit) = side.stored.dtype, side.split(x)
    if norm == 0:
        return np.zeros(side.gaussians.length)
    along = side.absorb(unit)
    if side.count > side.gaussians.count:
        shadow = other.coordinates(rng.standard_normal(dtype=dtype, out=side.gaussians.add()))
        if side is other:  # both sums hold qᵀWq, whose variance is 2
            shadow[-1] *= 1 - 0.5**0.5
        side.shadows.add(shadow)
    across = other.gaussians.dots(unit) - other.shadows.view(other.count, side.count) @ along
    across -= along @ side.shadows.view(side.count, other.count)
    answer = side.gaussians.combine(along)
    answer += other.vector(across)
    return np.multiply(answer, norm, dtype=float)


def lazy_gaussian(rows: int, columns: int, rng: np.random.Generator, dtype: Any) -> Operator:
    """Independent N(0, 1) entries. Which matrix it is depends on the order of the queries."""
    right, left = _Side(columns, rows, dtype), _Side(rows, columns, dtype)
    return Operator(
        (rows, columns),
        by_columns(lambda x: _multiply(x, right, left, rng)),
        by_columns(lambda y: _multiply(y, left, right, rng)),
    )


def lazy_symmetric(size: int, rng: np.random.Generator, dtype: Any) -> Operator:
    """The law of (G + Gᵀ)/√2."""
    side = _Side(size, size, dtype)
    product = by_columns(lambda x: _multiply(x, side, side, rng))
    return Operator((size, size), product, product)


def lazy_haar(size: int, rng: np.random.Generator, dtype: Any) -> Operator:
    """A uniformly random orthogonal matrix. Which one depends on the order of the queries.

    It keeps two lists of orthonormal vectors, and maps each of the one to its partner in the other.
    What is new in a query goes to a random direction at right angles to the partners so far.
    """
    inputs, outputs = _Basis(size, dtype), _Basis(size, dtype)

    def multiply(x: Floats, source: _Basis, target: _Basis) -> Floats:
        norm, unit = source.split(x)
        coordinates = source.absorb(unit)
        while target.count < source.count:  # a draw that adds nothing new is not kept
            target.absorb(target.split(rng.standard_normal(size, dtype=dtype))[1])
        return np.multiply(target.vector(coordinates), norm, dtype=float)

    return Operator(
        (size, size),
        by_columns(lambda x: multiply(x, inputs, outputs)),
        by_columns(lambda y: multiply(y, outputs, inputs)),
    )
