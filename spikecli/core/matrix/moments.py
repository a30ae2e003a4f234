"""The third and fourth moments of a sparse matrix's standardised entries, zeros included."""

from collections.abc import Callable
from math import comb
from typing import NamedTuple

import numpy as np

from spikecli.core.matrix.sparse import SparseMatrix
from spikecli.core.types import Floats

_RESOLVED = 1e-6
"""A column's least variance over its mean square, at which a fourth power keeps four digits."""
_POWERS: tuple[Callable[[Floats], Floats], ...] = (
    lambda x: x,
    np.square,
    lambda x: np.square(x) * x,
    lambda x: np.square(np.square(x)),
)


class Moments(NamedTuple):
    """The columns' mean squared `skewness`, and each row's (Σz²)²/Σz⁴: the number of equal entries
    that would make up its sum of squares as evenly."""

    skewness: float
    row_evenness: Floats

    @staticmethod
    def of(x: SparseMatrix) -> "Moments":
        """By the binomial theorem, from products with the powers of x."""
        powers = [x.mapped(power, degree + 1) for degree, power in enumerate(_POWERS)]
        mean, second, third = (power.T @ np.full(len(x), 1 / len(x)) for power in powers[:3])
        variance = np.maximum(second - mean**2, _RESOLVED * second)
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5

        sums = np.zeros((len(x), 2))
        for degree in range(5):
            terms = [
                comb(order, degree) * (-mean) ** max(order - degree, 0) / variance ** (order / 2)
                for order in (2, 4)
            ]
            weights = np.column_stack(terms)
            sums += powers[degree - 1] @ weights if degree else weights.sum(axis=0)
        squares, fourths = np.abs(sums.T)
        return Moments(float(np.mean(skewness**2)), squares**2 / (fourths + 1e-300))
