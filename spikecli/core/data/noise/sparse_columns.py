"""Least noise levels for columns that are mostly zero, as those of rare words or genes are.

Such a column rests on a few entries, and its residual can understate its noise in two ways. Either
makes some rows loud in the whitened matrix, where they hide real components or pass for some.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.matrix.sparse import Matrix, SparseMatrix
from spikecli.core.types import Floats

_UNEXPLAINED = 10
"""About this many of a column's non-zeros always count as noise, since a fit can match so few."""
_TINY = 1e-300


class SparseColumns(NamedTuple):
    """`sparsity` rises from 0 for a column that is at most half zeros to 1 for one that is all.

    `least_squares` is the least sum of squares that a fit is believed to leave in each column.
    """

    sparsity: Floats
    least_squares: Floats

    @staticmethod
    def of(x: Matrix, counts: Floats) -> "SparseColumns":
        """`counts` are the entries of each column that are not gaps."""
        if isinstance(x, SparseMatrix):
            powers = x.mapped(lambda values: 1.0 * (values != 0), 0), x.mapped(np.square, 2)
            non_zeros, squares = (power.T @ np.ones(len(x)) for power in powers)
        else:
            non_zeros, squares = np.sum(x != 0, axis=0), np.einsum("ij,ij->j", x, x)
        sparsity = np.maximum(1 - 2 * non_zeros / counts, 0)
        return SparseColumns(sparsity, sparsity * squares / (1 + non_zeros / _UNEXPLAINED))

    def raised(self, weighted: Floats, plain: Floats) -> Floats:
        """The `weighted` sums of squares, of rows over their sds, with a floor from the `plain`.

        A loud row is loud by having more non-zeros, not larger ones. So a column whose few entries
        lie in loud rows is no quieter for that, and weighting lowers its sum only as it does most.
        """
        usual = np.mean(weighted / (plain + _TINY))
        return np.maximum(weighted, self.sparsity * usual * plain)


NO_SPARSE_COLUMNS = SparseColumns(np.zeros(1), np.zeros(1))
