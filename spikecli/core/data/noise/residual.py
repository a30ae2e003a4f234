"""What a fit leaves of a matrix, as the sums from which its noise is measured."""

from dataclasses import dataclass, field

import numpy as np

from spikecli.core.matrix.difference import DenseDifference, Difference
from spikecli.core.matrix.sparse_entries import Moments
from spikecli.core.types import Floats

_TINY = 1e-300


@dataclass(frozen=True)
class Residual:
    """Data less fit, 0 in gaps, with each line's degrees of freedom and each column's entries.

    The `moments` of a sparse matrix stand in for the higher ones of its residual.
    """

    values: Difference
    row_freedom: Floats
    column_freedom: Floats
    column_counts: Floats
    moments: Moments | None = None
    _squares: dict[bytes, Floats] = field(default_factory=dict, repr=False)

    def column_squares(self, row_sd: Floats) -> Floats:
        """Each takes a pass over the matrix, and a step asks for the same several times."""
        key = (row_sd / row_sd[0]).tobytes()
        if key not in self._squares:
            self._squares[key] = self.values.column_squares((row_sd / row_sd[0]) ** -2.0)
        return self._squares[key] / row_sd[0] ** 2

    def variance(self, row_sd: Floats, column_sd: Floats) -> float:
        """The mean square in units of these scales, per degree of freedom."""
        return float(self.column_squares(row_sd) @ column_sd**-2.0 / self.column_freedom.sum())

    def row_variances(self, column_weights: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted mean square, and the degrees of freedom behind it."""
        total, evenness = self._row_squares(column_weights)
        # A row that the fit all but passes through takes its one degree of freedom from the rest.
        lacking = np.maximum(1 - self.row_freedom, 0)
        total = total + lacking * total.sum() / self.row_freedom.sum()
        return total / (self.row_freedom + lacking), even_freedom(self.row_freedom, evenness)

    def _row_squares(self, column_weights: Floats) -> tuple[Floats, Floats]:
        """Each row's weighted sum of squares, and its evenness as `Moments` defines it."""
        if self.moments:
            return self.values.row_squares(column_weights), self.moments.row_evenness

        def sums(_: slice, values: Floats) -> Floats:
            squares = np.square(values)
            squares *= column_weights
            return np.array([squares.sum(axis=1), np.vecdot(squares, squares)])

        total, fourth = np.hstack(list(self._dense.by_strips(sums)))
        return total, total**2 / (fourth + _TINY)

    def skewness(self, row_sd: Floats) -> float:
        """The mean over the columns of its square."""
        if self.moments:
            return self.moments.skewness

        def sums(strip: slice, values: Floats) -> Floats:
            squares = np.square(values)
            return np.array(
                [row_sd[strip] ** -2.0 @ squares, row_sd[strip] ** -3.0 @ (squares * values)]
            )

        second, third = sum(self._dense.by_strips(sums), np.zeros((2, 1)))
        return float(np.mean(self.column_counts * (third / (second**1.5 + _TINY)) ** 2))

    @property
    def _dense(self) -> DenseDifference:
        assert isinstance(self.values, DenseDifference)
        return self.values


def even_freedom(freedom: Floats, evenness: Floats) -> Floats:
    """Satterthwaite's degrees of freedom, which fall to 3 when one entry makes up the row."""
    return np.maximum(np.minimum(freedom, 3 * evenness), 1)
