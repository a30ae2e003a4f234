"""What the residual says of the noise, beyond its level."""

import numpy as np

from spikecli.core.data.estimate.amp.start import Components
from spikecli.core.linalg.low_rank import BATCH_ENTRIES, LowRank, Triplets
from spikecli.core.linalg.operator import Operator
from spikecli.core.matrix.difference import Data, SparseDifference, minus, sum_of_squares
from spikecli.core.types import Floats

_LEAST_RESIDUAL = 1e-3
"""A residual with a smaller mean square is rounding, and is not scaled up to unit noise."""
_CROWDED = 3.0
"""The most noise variance allowed where the components live. Bursty word counts, on which a learned
prior does harm, pass it. Single-cell counts, on which it helps, reach about 2."""
_STANDARD_ERRORS = 3
_TINY = 1e-300


def excess_noise(matrix: Data, components: Components) -> Floats | Operator:
    """Each entry's squared residual from PCA, over their mean, less 1.

    The components are not shrunk, which would leave a sparse signal's largest entries behind.
    """
    excess = minus(matrix, LowRank(components.left * components.values, components.right))
    if isinstance(excess, SparseDifference):
        mean, (rows, columns) = sum_of_squares(excess) / excess.size, excess.shape
        squares = excess.squared().scaled(1 / max(mean, _LEAST_RESIDUAL))
        return squares.plus_outer(-np.ones(rows), np.ones(columns))
    excess *= excess
    excess /= max(excess.mean(), _LEAST_RESIDUAL)
    excess -= 1
    return excess


def crowded(excess: Floats | Operator, components: Components) -> bool:
    """Whether the components sit on the noisiest entries, where a prior would learn the noise."""
    variances = 1 + np.sum(components.left**2 * (excess @ components.right**2), axis=0)
    return bool(variances.mean() > _CROWDED)


def neighbour_correlations(matrix: Data, leading: Triplets) -> Floats:
    """How correlated the residual is from row to row, and from column to column, beyond chance."""
    # The first rows of a large matrix are enough.
    rows = np.s_[: max(BATCH_ENTRIES // matrix.shape[1], 2)]
    residual = leading._replace(left=leading.left[rows]).times().subtracted_from(matrix[rows])
    products = [np.einsum("ij,ij", each[1:], each[:-1]) for each in (residual, residual.T)]
    correlations = np.abs(products) / (np.vdot(residual, residual) + _TINY)
    # Centring alone correlates the residuals along a side by 1/length.
    return correlations - _STANDARD_ERRORS / np.sqrt(residual.size) - 1 / np.array(matrix.shape)
