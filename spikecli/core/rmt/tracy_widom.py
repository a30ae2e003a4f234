"""The Tracy–Widom law TW₁, of the top eigenvalue of a real Gaussian matrix."""

import numpy as np
from scipy.special import airy

from spikecli.core.linalg.quadrature import panels

_RANGE = (-7, 90)
"""Outside it, the tail is 1 or 0 as nearly as any test can need."""
_NODES = 48


def tracy_widom_tail(s: float) -> float:
    """P(TW₁ > s) = 1 − det(I − ½Ai((x + y)/2)) on (s, ∞).

    The Fredholm determinant is taken by Gauss–Legendre quadrature (Bornemann 2010).
    """
    if not _RANGE[0] < s < _RANGE[1]:
        return float(s < 0)
    x, weights = panels(np.array([s, max(s, 0) + 20 / max(s, 1) ** 0.25]), _NODES)
    kernel = np.sqrt(np.outer(weights, weights)) * airy(np.add.outer(x, x) / 2)[0] / 2
    return float(-np.expm1(np.log1p(-np.minimum(np.linalg.eigvalsh(kernel), 1 - 1e-16)).sum()))
