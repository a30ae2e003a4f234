"""Every choice that depends on a matrix's size or storage."""

from typing import Any, Literal, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.matrix.difference import Cells
from spikecli.core.matrix.entries import DenseEntries, Entries
from spikecli.core.matrix.sparse_entries import SparseEntries

MOST_COUNTED = 100
"""The components that are counted by default in a matrix that is too large to decompose. Text and
cells often have a continuum of thousands, and the work grows as the square of their number."""
WHOLE_SIDE = 1000
"""A matrix is analysed whole if that is no more work than for a square one of this side."""
_MOST_DECOMPOSED = 4000
"""A shorter side beyond which all singular values would take many seconds in each round."""
_SPARSE_ENTRIES, _MOST_STORED = 4e6, 2 / 3
"""A sparse matrix becomes an array if that takes at most 32 MB, or less room than it does."""
_FEW_GAPS, _FEW_IN_A_LINE = 0.02, 0.3
"""The large route fills gaps with its last fit and treats them as data, which more would spoil."""


class Plan(NamedTuple):
    """How a matrix is analysed.

    The route `whole` has the weighted fit, and `large` needs only products with the matrix, which
    stays as it is stored if it `is_sparse`. If it `can_decompose`, all its singular values can be
    had, and only if it `has_long_sides` are the first few cheaper. With `few_draws`, a test stops
    as soon as its answer is plain.
    """

    route: Literal["whole", "large"]
    is_sparse: bool
    can_decompose: bool
    has_long_sides: bool
    few_draws: bool
    has_many_gaps: bool


def make_plan(shape: tuple[int, int], gaps: Cells, stored: int | None = None) -> Plan:
    """For the `shape` that is left after screening. `stored` counts a sparse matrix's entries."""
    size, side, many = shape[0] * shape[1], min(shape), _are_many(gaps, shape)
    is_sparse = stored is not None and _is_large_and_sparse(size, stored) and not many
    is_whole = many or (size * side <= WHOLE_SIDE**3 and not is_sparse)
    return Plan(
        "whole" if is_whole else "large",
        is_sparse,
        can_decompose=not is_sparse and side <= _MOST_DECOMPOSED,
        has_long_sides=side > WHOLE_SIDE,
        few_draws=size > WHOLE_SIDE**2,
        has_many_gaps=many,
    )


def stays_sparse(values: Any) -> bool:
    """Whether a matrix is screened through its stored entries, and cleaned as factors."""
    if not sparse.issparse(values):
        return False
    if not _is_large_and_sparse(values.shape[0] * values.shape[1], values.nnz):
        return False
    has_gaps = np.isnan(values.data.max(initial=0))
    return not (has_gaps and _are_many(SparseEntries.of(values).gaps, values.shape))


def entries_of(values: Any) -> Entries:
    """Of an array, or of a sparse matrix as `as_float_csr` gives it."""
    if stays_sparse(values):
        return SparseEntries.of(values)
    return DenseEntries(values.toarray() if sparse.issparse(values) else values)


def _is_large_and_sparse(size: int, stored: int) -> bool:
    return size > _SPARSE_ENTRIES and stored <= _MOST_STORED * size


def _are_many(gaps: Cells, shape: tuple[int, ...]) -> bool:
    if not gaps[0].size:
        return False
    fullest = [
        np.quantile(np.bincount(index, minlength=size), 0.99) / other
        for index, size, other in zip(gaps, shape, shape[::-1], strict=True)
    ]
    return bool(gaps[0].size > _FEW_GAPS * shape[0] * shape[1] or max(fullest) > _FEW_IN_A_LINE)
