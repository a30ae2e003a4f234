"""A sparse matrix whose lines can be chosen and scaled without copying its entries."""

import os
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from copy import copy
from dataclasses import dataclass, replace
from functools import cache, lru_cache
from typing import Any, NamedTuple, TypeVar

import numpy as np
from scipy import sparse

from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.types import Floats

_BLOCK_ENTRIES, _PER_COLUMN = 2**20, 8
"""A block stores this many entries, and at least this many for each column, since its product
from the left fills a vector of all columns."""
_SINGLY = 3
"""Up to this many vectors, SciPy is quicker with one at a time."""
_GATHERED = 2**16
"""Numbers of a factor that are gathered at once, and then stay in the processor's cache."""
Part = TypeVar("Part")
Result = TypeVar("Result")

_LEAST_PARTS = 4
"""Fewer are not worth handing to other threads."""


class Lines(NamedTuple):
    """The rows or the columns that are `kept` of `size` stored ones, each times its `scale`."""

    kept: Floats
    size: int
    scale: Floats

    @staticmethod
    def all(size: int) -> "Lines":
        return Lines(np.arange(size), size, np.ones(size))

    def spread(self, vectors: Floats, power: int = 1) -> Floats:
        """Values of the kept lines, times a power of their scales, among zeros for the others."""
        scaled = (vectors.T * self.scale**power).T
        if len(self.kept) == self.size:
            return np.ascontiguousarray(scaled)
        whole = np.zeros((self.size, *vectors.shape[1:]))
        whole[self.kept] = scaled
        return whole

    def gather(self, whole: Floats) -> Floats:
        part = whole if len(self.kept) == self.size else whole[self.kept]
        return (part.T * self.scale).T


class Block(NamedTuple):
    """Consecutive stored `rows`, in the three arrays of the CSR format."""

    rows: slice
    data: Floats
    indices: Floats
    indptr: Floats

    def array(self, width: int, transposed: bool = False) -> Any:
        """SciPy's constructor would copy a view of a larger array, so the arrays are assigned."""
        array = copy(_empty(len(self.indptr) - 1, width, transposed))
        array.data, array.indices, array.indptr = self.data, self.indices, self.indptr
        return array

    def by_entry(self, of_rows: Floats) -> Floats:
        """A value of each stored row of the whole matrix, repeated for the block's entries."""
        return np.repeat(of_rows[self.rows], np.diff(self.indptr), axis=0)

    def cells(self, chosen: Floats) -> tuple[Floats, Floats, Floats]:
        """The rows, columns and values of the entries in the mask `chosen`."""
        places = np.flatnonzero(chosen)
        rows = self.rows.start + np.searchsorted(self.indptr, places, "right") - 1
        return rows, self.indices[places], self.data[places]

    def products(self, fit: LowRank) -> Floats:
        """The entries of `fit` at the stored places."""
        rows, values = self.by_entry(np.arange(len(fit.left))), np.empty_like(self.data)
        step = _GATHERED // max(fit.rank, 1)
        for start in range(0, len(values), step):
            part = np.s_[start : start + step]
            left, right = fit.left.take(rows[part], 0), fit.right.take(self.indices[part], 0)
            values[part] = np.einsum("ij,ij->i", left, right)
        return values


@dataclass(frozen=True)
class SparseMatrix:
    """The kept `rows` and `columns` of the stored `blocks`, scaled, and perhaps `transposed`.

    A `patch` holds further entries, where the blocks have zeros. An `entrywise` function, which
    keeps zeros as they are, is applied to the stored values in each product.
    """

    blocks: tuple[Block, ...]
    rows: Lines
    columns: Lines
    patch: tuple[Block, ...] = ()
    entrywise: Callable[[Floats], Floats] | None = None
    transposed: bool = False

    @staticmethod
    def of(matrix: Any) -> "SparseMatrix":
        """It shares the arrays of a matrix as `as_float_csr` gives it."""
        (height, width), pointers = matrix.shape, matrix.indptr
        data, size = matrix.data, max(_BLOCK_ENTRIES, _PER_COLUMN * width)
        starts = np.unique(np.searchsorted(pointers, np.arange(0, pointers[-1] + 1, size)))
        starts, blocks = starts[starts < height].tolist(), []
        for start, stop in zip(starts, [*starts[1:], height], strict=True):
            part, own = np.s_[pointers[start] : pointers[stop]], pointers[start : stop + 1]
            blocks.append(Block(np.s_[start:stop], data[part], matrix.indices[part], own - own[0]))
        return SparseMatrix(tuple(blocks), Lines.all(height), Lines.all(width))

    @property
    def shape(self) -> tuple[int, int]:
        shape = len(self.rows.kept), len(self.columns.kept)
        return shape[::-1] if self.transposed else shape

    @property
    def size(self) -> int:
        return self.shape[0] * self.shape[1]

    def __len__(self) -> int:
        return self.shape[0]

    @property
    def T(self) -> "SparseMatrix":
        return replace(self, transposed=not self.transposed)

    def __matmul__(self, vectors: Floats) -> Floats:
        if vectors.ndim == 2 and vectors.shape[1] <= _SINGLY:
            return np.array([self @ one for one in vectors.T]).reshape(-1, len(self)).T
        inner, outer = self._ordered(self.columns, self.rows)
        given = inner.spread(vectors).astype(self.blocks[0].data.dtype, copy=False)
        blocks, whole = self.blocks + self.patch, np.zeros((outer.size, *vectors.shape[1:]))

        def product(block: Block) -> Floats:
            block = block._replace(data=self.entrywise(block.data)) if self.entrywise else block
            array = block.array(self.columns.size, self.transposed)
            return array @ (given[block.rows] if self.transposed else given)

        for block, image in zip(blocks, in_threads(product, blocks), strict=True):
            whole[np.s_[:] if self.transposed else block.rows] += image
        return outer.gather(whole)

    def __getitem__(self, chosen: slice) -> Floats:
        """Some rows, as a dense array."""
        assert not (self.transposed or self.entrywise)
        rows = self.rows.kept[chosen]
        dense = np.zeros((len(rows), len(self.columns.kept)))
        for block in self.blocks + self.patch:
            first, last = np.searchsorted(rows, [block.rows.start, block.rows.stop])
            if last > first:
                part = block.array(self.columns.size)[rows[first:last] - block.rows.start]
                dense[first:last] += part[:, self.columns.kept].toarray()
        dense *= self.columns.scale
        dense *= self.rows.scale[chosen, None]
        return dense

    def take(self, rows: Floats, columns: Floats) -> "SparseMatrix":
        """The lines with these increasing indices."""
        return self._with_lines(
            lambda lines, kept: Lines(lines.kept[kept], lines.size, lines.scale[kept]),
            rows,
            columns,
        )

    def scaled(self, rows: Floats | float, columns: Floats | float) -> "SparseMatrix":
        """Each row and each column multiplied by its own number."""
        return self._with_lines(lambda own, by: own._replace(scale=own.scale * by), rows, columns)

    def mapped(self, function: Callable[[Floats], Floats], degree: int) -> "SparseMatrix":
        """A `function` of each entry, for which f(c·x) = c^degree·f(x) at any scale c."""
        scaled = self._with_lines(lambda own, _: own._replace(scale=own.scale**degree), 0, 0)
        return replace(scaled, entrywise=function)

    def combined(
        self, fit: LowRank, function: Callable[[Floats, Floats], Floats], degree: int = 1
    ) -> "SparseMatrix":
        """A `function` of each stored entry and of the entry of `fit` there, in single precision.

        Scaling both arguments by c must scale its value by c^degree.
        """
        left, right = self._ordered(fit.left, fit.right)
        stored = LowRank(self.rows.spread(left, -1), self.columns.spread(right, -1))
        # Stored values can be of any size, and only their ratios to the scales fit that precision.
        whole = (self.rows, self.columns)
        by_row, by_column = (lines.spread(np.ones(len(lines.kept)), degree) for lines in whole)

        def combine(block: Block) -> Block:
            values = function(block.data, block.products(stored))
            values *= block.by_entry(by_row) * by_column[block.indices]
            return block._replace(data=values.astype(np.float32))

        rows, columns = (lines._replace(scale=np.ones(len(lines.kept))) for lines in whole)
        blocks = tuple(in_threads(combine, self.blocks + self.patch))
        return SparseMatrix(blocks, rows, columns, transposed=self.transposed)

    def overwritten(self, rows: Floats, columns: Floats, value: float) -> "SparseMatrix":
        """With `value` in those of these places that do not hold 0. Other blocks stay shared."""
        rows, columns = self._stored_places(rows, columns)

        def overwrite(block: Block) -> Block:
            inside = (rows >= block.rows.start) & (rows < block.rows.stop)
            places = rows[inside] - block.rows.start, columns[inside]
            held = block.array(self.columns.size)[places] != 0 if inside.any() else inside
            if held.any():
                block = block._replace(data=block.data.copy())
                block.array(self.columns.size)[places[0][held], places[1][held]] = value
            return block

        return replace(self, blocks=tuple(map(overwrite, self.blocks)))

    def without_nan(self) -> "SparseMatrix":
        """With 0 in place of each NaN. The blocks that have none stay shared."""

        def cleared(block: Block) -> Block:
            has_nan = np.isnan(block.data.max(initial=0))
            return block._replace(data=np.nan_to_num(block.data)) if has_nan else block

        return replace(self, blocks=tuple(map(cleared, self.blocks)))

    def patched(self, rows: Floats, columns: Floats, values: Floats) -> "SparseMatrix":
        """With these entries as its patch, in place of any earlier one."""
        assert not self.transposed
        stored = values / (self.rows.scale[rows] * self.columns.scale[columns])
        shape = self.rows.size, self.columns.size
        patch = sparse.csr_array((stored, self._stored_places(rows, columns)), shape)
        block = Block(np.s_[0 : shape[0]], patch.data, patch.indices, patch.indptr)
        return replace(self, patch=(block,) * bool(len(values)))

    def flip_signs(self, symmetric: bool, rng: np.random.Generator) -> None:
        """Give each stored entry a random sign, in place, and its mirror the same one if asked."""
        keys = rng.integers(2**63, size=self.rows.size, dtype=np.uint64) * 2 + 1

        def flip(job: tuple[Block, np.random.Generator]) -> None:
            block, own = job
            if symmetric:  # the top bit of a product of two random odd numbers
                bits = (block.by_entry(keys) * keys[block.indices] >> 63).astype(np.int8)
                block.data[:] *= 1 - 2 * bits
            else:
                block.data[:] *= random_signs(len(block.data), own)

        list(in_threads(flip, list(zip(self.blocks, rng.spawn(len(self.blocks)), strict=True))))

    def _ordered(self, first: Any, second: Any) -> tuple[Any, Any]:
        return (second, first) if self.transposed else (first, second)

    def _stored_places(self, rows: Floats, columns: Floats) -> tuple[Floats, Floats]:
        rows, columns = self._ordered(rows, columns)
        return self.rows.kept[rows], self.columns.kept[columns]

    def _with_lines(
        self, change: Callable[[Lines, Any], Lines], of_rows: Any, of_columns: Any
    ) -> "SparseMatrix":
        of_rows, of_columns = self._ordered(of_rows, of_columns)
        rows, columns = change(self.rows, of_rows), change(self.columns, of_columns)
        return replace(self, rows=rows, columns=columns)


Matrix = Floats | SparseMatrix


@lru_cache(2**12)
def _empty(height: int, width: int, transposed: bool) -> Any:
    array = sparse.csc_array((width, height)) if transposed else sparse.csr_array((height, width))
    array.indptr = None
    return array


def as_float_csr(matrix: Any) -> Any:
    """A SciPy matrix as a float64 CSR array that stores no entry twice, copied only as needed."""
    # Entries that are stored twice are added up, which a narrow type might not survive.
    is_compressed = matrix.format in ("csr", "csc")
    values = sparse.csr_array(matrix if is_compressed else matrix.astype(float, copy=False))
    values.data = values.data.astype(float, copy=False)
    if not values.has_canonical_format:
        values = values.copy()
        values.sum_duplicates()
    return values


def random_signs(count: int, rng: np.random.Generator) -> Floats:
    bits = np.unpackbits(np.frombuffer(rng.bytes(count // 8 + 1), np.uint8), count=count)
    return 1 - 2 * bits.view(np.int8)


def cleared(x: Matrix, rows: Floats, columns: Floats) -> Matrix:
    """A matrix like x that `patched` may change at these cells."""
    return x.overwritten(rows, columns, 0) if isinstance(x, SparseMatrix) else x.copy()


def patched(x: Matrix, rows: Floats, columns: Floats, values: Floats) -> Matrix:
    """x with these values at these cells. An array is changed in place."""
    if isinstance(x, SparseMatrix):
        return x.patched(rows, columns, values)
    x[rows, columns] = values
    return x


def column_sizes(x: Matrix) -> tuple[Floats, Floats]:
    """The number of non-zeros in each column, and their sum of squares."""
    if not isinstance(x, SparseMatrix):
        return np.sum(x != 0, axis=0), np.einsum("ij,ij->j", x, x)
    ones, non_zero = np.ones(len(x)), x.mapped(lambda values: 1.0 * (values != 0), 0)
    return non_zero.T @ ones, x.mapped(np.square, 2).T @ ones


def in_threads(work: Callable[[Part], Result], parts: Sequence[Part]) -> Iterator[Result]:
    """The results in the order of the `parts`, so that no sum depends on the number of threads."""
    if len(parts) < _LEAST_PARTS or (count := _allowed_threads()) < 2:
        return map(work, parts)
    return _pool(count, os.getpid()).map(work, parts)


def _allowed_threads() -> int:
    """BLAS's limit, which follows the environment and the runner's share of the cores."""
    return min((library.num_threads for library in _blas().lib_controllers), default=1)


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool(count: int, process: int) -> ThreadPoolExecutor:
    """One for each `process`, since a forked child has none of its parent's threads."""
    return ThreadPoolExecutor(count)
