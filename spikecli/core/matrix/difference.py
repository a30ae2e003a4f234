"""A matrix less a fit of low rank, which is not formed where that would take much memory."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import TypeVar

import numpy as np

from spikecli.core.linalg.low_rank import LowRank, row_strips
from spikecli.core.linalg.operator import Operator
from spikecli.core.matrix.sparse import Matrix, SparseMatrix
from spikecli.core.types import Floats

Result = TypeVar("Result")
Cells = tuple[Floats, Floats]
"""Row indices in increasing order, and column indices."""

NO_CELLS = np.zeros(0, int), np.zeros(0, int)
_FORMED = 4e6
"""A dense difference of up to this many entries is kept. A larger one is worked out in strips."""
_CANCELLED = 1e-13
"""A sum of squares below this share of the sums that it is the difference of is only rounding."""


class Difference(ABC):
    """matrix − fit, and 0 in the gaps."""

    matrix: Matrix
    fit: LowRank

    @staticmethod
    def of(matrix: Matrix, fit: LowRank, gaps: Cells = NO_CELLS) -> "Difference":
        """A sparse matrix must hold nothing at the `gaps` but its patch."""
        if isinstance(matrix, SparseMatrix):
            filled = matrix.patched(*gaps, fit.at(*gaps)) if gaps[0].size else matrix
            return SparseDifference(filled, fit)
        return DenseDifference(matrix, fit, gaps)

    @property
    def shape(self) -> tuple[int, int]:
        return self.matrix.shape[0], self.matrix.shape[1]

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    @abstractmethod
    def __matmul__(self, vectors: Floats) -> Floats: ...

    @abstractmethod
    def column_squares(self, row_weights: Floats) -> Floats:
        """Each column's sum of squares, in which a row's squares count by its weight."""

    @abstractmethod
    def row_squares(self, column_weights: Floats) -> Floats:
        """Each row's sum of squares, in which a column's squares count by its weight."""


@dataclass(frozen=True)
class DenseDifference(Difference):
    matrix: Floats
    fit: LowRank
    gaps: Cells = NO_CELLS

    @staticmethod
    def formed(values: Floats) -> "DenseDifference":
        """A difference that is already there."""
        return DenseDifference(values, LowRank.zero(*values.shape))

    def by_strips(self, work: Callable[[slice, Floats], Result]) -> Iterator[Result]:
        """`work` on each strip of rows, given its place and its entries, which it only reads."""
        for strip in row_strips(self.matrix):
            yield work(strip, self._whole[strip] if self.size <= _FORMED else self._rows(strip))

    def __matmul__(self, vectors: Floats) -> Floats:
        return np.concatenate(list(self.by_strips(lambda _, values: values @ vectors)))

    def column_squares(self, row_weights: Floats) -> Floats:
        parts = self.by_strips(lambda strip, values: row_weights[strip] @ np.square(values))
        return sum(parts, np.zeros(self.shape[1]))

    def row_squares(self, column_weights: Floats) -> Floats:
        parts = self.by_strips(lambda _, values: np.square(values) @ column_weights)
        return np.concatenate(list(parts))

    @cached_property
    def _whole(self) -> Floats:
        return self._rows(np.s_[0 : len(self)])

    def _rows(self, strip: slice) -> Floats:
        (rows, columns), fit = self.gaps, self.fit
        if not (fit.rank or rows.size):
            return self.matrix[strip]
        values = LowRank(fit.left[strip], fit.right).subtracted_from(self.matrix[strip])
        inside = slice(*np.searchsorted(rows, [strip.start, strip.stop]))
        values[rows[inside] - strip.start, columns[inside]] = 0
        return values


@dataclass(frozen=True)
class SparseDifference(Difference):
    """Every sum is over the stored entries, or over the factors."""

    matrix: SparseMatrix
    fit: LowRank

    @property
    def T(self) -> "SparseDifference":
        return SparseDifference(self.matrix.T, self.fit.T)

    def __matmul__(self, vectors: Floats) -> Floats:
        return self.matrix @ vectors - self.fit.left @ (self.fit.right.T @ vectors)

    def __getitem__(self, rows: slice) -> Floats:
        return LowRank(self.fit.left[rows], self.fit.right).subtracted_from(self.matrix[rows])

    def __truediv__(self, number: float) -> "SparseDifference":
        fit = LowRank(self.fit.left / number, self.fit.right)
        return SparseDifference(self.matrix.scaled(1, 1 / number), fit)

    def column_squares(self, row_weights: Floats) -> Floats:
        return self.T.row_squares(row_weights)

    def row_squares(self, column_weights: Floats) -> Floats:
        left, weighted = self.fit.left, self.fit.right * column_weights[:, None]
        own = self.matrix.mapped(np.square, 2) @ column_weights
        gram = self.fit.right.T @ weighted
        squares = own - np.vecdot(2 * (self.matrix @ weighted) - left @ gram, left)
        return np.where(squares > _CANCELLED * own, squares, 0)

    def squared(self) -> Operator:
        """The matrix of the squared entries: x·(x − 2·fit) where x is stored, plus fit²."""
        stored = self.matrix.combined(self.fit, lambda x, fit: x * (x - 2 * fit), degree=2)

        def product(sparse: SparseMatrix, fit: LowRank) -> Callable[[Floats], Floats]:
            def of_fit(weights: Floats) -> Floats:
                return np.vecdot(fit.left @ (fit.right.T * weights @ fit.right), fit.left)

            return lambda vectors: sparse @ vectors + np.apply_along_axis(of_fit, 0, vectors)

        return Operator(self.shape, product(stored, self.fit), product(stored.T, self.fit.T))


Data = Floats | SparseDifference
"""A centred matrix: an array, or a sparse matrix less what was removed from it."""


def minus(matrix: Data, part: LowRank) -> Data:
    if isinstance(matrix, SparseDifference):
        return replace(matrix, fit=matrix.fit + part)
    return part.subtracted_from(matrix)


def sum_of_squares(matrix: Data) -> float:
    if isinstance(matrix, SparseDifference):
        return float(matrix.row_squares(np.ones(matrix.shape[1])).sum())
    return float(np.einsum("ij,ij", matrix, matrix))
