"""The part of a matrix that is modelled, and the way back to the user's lines and units."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.data.findings import Finding
from spikecli.core.data.noise.sparse_columns import NO_SPARSE_COLUMNS, SparseColumns
from spikecli.core.matrix.entries import Found
from spikecli.core.matrix.moments import Moments
from spikecli.core.matrix.scaled import Centring
from spikecli.core.matrix.sparse import Matrix, SparseMatrix
from spikecli.core.types import Floats

_FEW_GAPS, _FEW_IN_A_LINE = 0.02, 0.3


class Selection(NamedTuple):
    """The rows or columns that are modelled, and all of them as combinations of those.

    `mixing` is a sparse matrix (all, kept). A line that was set aside has no entry in it.
    """

    kept: Floats
    mixing: Any

    @staticmethod
    def of(mask: Floats) -> "Selection":
        kept = np.flatnonzero(mask)
        return Selection(kept, sparse.eye_array(len(mask), format="csr")[:, kept])

    @property
    def set_aside(self) -> Floats:
        return np.diff(self.mixing.indptr) == 0

    def then(self, kept: Floats, mixing: Any) -> "Selection":
        """This selection, narrowed by another that applies to its kept lines."""
        return Selection(self.kept[kept], sparse.csr_array(self.mixing @ mixing))

    def expand(self, values: Floats) -> Floats:
        """Values of the kept lines, along the first axis, carried to every line."""
        return values if len(self.kept) == self.mixing.shape[0] else self.mixing @ values

    def expand_sd(self, sd: Floats) -> Floats:
        return np.sqrt(self.mixing.power(2) @ sd**2)


@dataclass(frozen=True)
class Prepared:
    """The modelled part of a matrix: x = (value − origin)/unit, and 0 at the `gaps`.

    `gaps` are row and column indices. `offset` is what each column of the original adds to its
    mixture of modelled ones: its mean if it was set aside. `bounds` are the ends of each original
    column where those are hard limits, and else infinite. With `closure`, the rows have one sum,
    which was reached by moving them in that direction. `given` is the original with its `wild`
    cells as gaps, if it is an array.
    """

    x: Matrix
    gaps: tuple[Floats, Floats]
    symmetric: bool
    centring: Centring
    origin: Floats
    unit: Floats
    rows: Selection
    columns: Selection
    offset: Floats
    bounds: tuple[Floats, Floats]
    closure: Floats | None
    findings: tuple[Finding, ...]
    given: Floats | None
    wild: Found

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[0], self.x.shape[1]

    @property
    def free_shape(self) -> tuple[int, int]:
        """The independent rows and columns that the centring leaves."""
        rows, columns = self.centring
        return len(rows) - rows.shape[1], len(columns) - columns.shape[1]

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps[0].size)

    @property
    def is_graph(self) -> bool:
        return Finding("graph") in self.findings

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.x, SparseMatrix)

    @property
    def array(self) -> Floats:
        """x, for work that a sparse matrix never gets."""
        assert isinstance(self.x, np.ndarray)
        return self.x

    @property
    def column_counts(self) -> Floats:
        """The entries of each column that are not gaps."""
        return self.shape[0] - np.bincount(self.gaps[1], minlength=self.shape[1])

    @property
    def row_times(self) -> Floats:
        """How often the original holds each modelled row."""
        return np.asarray(self.rows.mixing.sum(axis=0))

    @cached_property
    def sparse_columns(self) -> SparseColumns:
        """A symmetric matrix has no column scales of its own, and is spared the pass."""
        return NO_SPARSE_COLUMNS if self.symmetric else SparseColumns.of(self.x, self.column_counts)

    @cached_property
    def moments(self) -> Moments | None:
        """For a sparse matrix, whose residuals are never formed, they stand in for theirs."""
        return Moments.of(self.x) if isinstance(self.x, SparseMatrix) else None

    def seen_in(self, rows: slice) -> Floats:
        """A mask of the entries of evenly spaced rows that are not gaps."""
        chosen = np.arange(self.shape[0])[rows]
        mask, inside = np.ones((len(chosen), self.shape[1]), bool), np.isin(self.gaps[0], chosen)
        mask[chosen.searchsorted(self.gaps[0][inside]), self.gaps[1][inside]] = False
        return mask

    @cached_property
    def seen(self) -> Floats:
        mask = np.ones(self.shape, bool)
        mask[self.gaps] = False
        return mask

    @cached_property
    def has_many_gaps(self) -> bool:
        return are_many(self.gaps, self.shape)

    def restore_directions(self, vectors: Floats) -> Floats:
        """Changes along the modelled columns, one in each column, in the user's units."""
        vectors = vectors * self.unit[:, None]
        if self.closure is not None:
            vectors = vectors - np.outer(self.closure, vectors.sum(axis=0))
        return self.columns.expand(vectors)

    def restore_means(self, means: Floats) -> Floats:
        return self.columns.expand(means * self.unit + self.origin) + self.offset

    def restore_matrix(self, deviations: Floats, means: Floats) -> Floats:
        """The matrix `deviations` + column `means`, with every line of the original."""
        matrix = self.rows.expand(self.restore_directions(deviations.T).T)
        matrix += self.restore_means(means)
        if self.symmetric:
            aside = self.rows.set_aside
            matrix[aside] = matrix[:, aside].T
            matrix = (matrix + matrix.T) / 2
        return np.clip(matrix, *self.bounds, out=matrix)


def are_many(gaps: tuple[Floats, ...], shape: tuple[int, ...]) -> bool:
    """Whether gaps are too many to be filled with the last fit and then treated as data."""
    if not gaps[0].size:
        return False
    fullest = [
        np.quantile(np.bincount(index, minlength=size), 0.99) / other
        for index, size, other in zip(gaps, shape, shape[::-1], strict=True)
    ]
    return bool(gaps[0].size > _FEW_GAPS * shape[0] * shape[1] or max(fullest) > _FEW_IN_A_LINE)
