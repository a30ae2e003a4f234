"""The noise variance of one matrix, where its spectrum shows it.

A Wigner part of the signal cannot be told from noise, so this needs a bulk that follows the noise
law, and values well clear of it to show that the signal lies elsewhere.
"""

import numpy as np

from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.rmt.decomposition import Decomposition

_MOST_DISTANCE = 0.011
_LEAST_CLEARANCE = 1.5
_LEAST_BULK, _SURE_BULK = 30, 150


def bulk_variance(matrix: Decomposition) -> float | None:
    """Fit the law to the middle of the bulk, drop what lies beyond its edge, and repeat."""
    values = bulk = matrix.values
    # Part of a short spectrum can follow the law by chance, so most of it must be left.
    least = max(_LEAST_BULK, len(values) / 2, min(0.85 * len(values), _SURE_BULK))
    while len(bulk) >= least:
        longer = matrix.longer - (len(values) - len(bulk))
        law = BulkLaw(None if matrix.symmetric else len(bulk) / longer)
        centre = np.median(bulk) if matrix.symmetric else 0.0
        scale = np.median(np.abs(bulk - centre)) / law.quantile(0.75 if matrix.symmetric else 0.5)
        if scale <= 1e-9 * np.abs(values).max():
            return None
        edge = law.support[1] * scale
        inside = np.abs(bulk - centre) <= edge * (1 + len(bulk) ** (-2 / 3))
        if inside.all():  # with the outliers gone, moments are steadier than medians
            centre = bulk.mean() if matrix.symmetric else 0.0
            scale = np.mean((bulk - centre) ** 2) ** 0.5
            distance = law.distance((bulk - centre) / scale)
            fits = distance <= max(_MOST_DISTANCE, 3 / len(bulk))
            clear = np.abs(values - centre).max() > (_LEAST_CLEARANCE + 45 / len(values)) * edge
            return float(scale**2 * matrix.longer / longer) if fits and clear else None
        bulk = bulk[inside]
    return None
