"""What the residual says of the noise, beyond its level."""

import numpy as np

from spikecli.core.factors.start import Components
from spikecli.core.linalg.low_rank import Triplets
from spikecli.core.types import Floats

_LEAST_RESIDUAL = 1e-3
"""A residual with a smaller mean square is rounding, and is not scaled up to unit noise."""
_CROWDED = 3.0
"""The most noise variance allowed where the components live. Bursty word counts, on which a learned
prior does harm, pass it. Single-cell counts, on which it helps, reach about 2."""
_STANDARD_ERRORS = 3
_TINY = 1e-300


def excess_noise(matrix: Floats, components: Components) -> Floats:
    """Each entry's squared residual from PCA, over their mean, less 1.

    The components are not shrunk, which would leave a sparse signal's largest entries behind.
    """
    excess = components.left * components.values @ components.right.T
    excess -= matrix
    excess *= excess
    excess /= max(excess.mean(), _LEAST_RESIDUAL)
    excess -= 1
    return excess


def crowded(excess: Floats, components: Components) -> bool:
    """Whether the components sit on the noisiest entries, where a prior would learn the noise."""
    variances = 1 + np.sum(components.left**2 * (excess @ components.right**2), axis=0)
    return bool(variances.mean() > _CROWDED)


def neighbour_correlations(matrix: Floats, leading: Triplets) -> Floats:
    """How correlated the residual is from row to row, and from column to column, beyond chance."""
    residual = leading.times().subtracted_from(matrix)
    products = [np.einsum("ij,ij", each[1:], each[:-1]) for each in (residual, residual.T)]
    correlations = np.abs(products) / (np.vdot(residual, residual) + _TINY)
    # Centring alone correlates the residuals along a side by 1/length.
    return correlations - _STANDARD_ERRORS / np.sqrt(matrix.size) - 1 / np.array(matrix.shape)
