"""An estimate against the truth, which a matrix fixes only up to a sign or a rotation.

Both are vectors, or have a column for each spike.
"""

import numpy as np
from scipy.linalg import orthogonal_procrustes

from spikecli.core.types import Floats


def aligned(estimate: Floats, truth: Floats) -> Floats:
    """V̂O, for the orthogonal O that brings it nearest to V."""
    return estimate @ orthogonal_procrustes(estimate, truth)[0]


def overlap2(estimate: Floats, truth: Floats, scales: Floats | float = 1.0) -> float:
    """The squared cosine, after the best rotation."""
    estimate = _turned(estimate, truth, scales)
    norms = np.vdot(estimate, estimate) * np.vdot(truth, truth)
    return float(np.vdot(estimate, truth) ** 2 / norms) if norms else 0.0


def squared_error(estimate: Floats, truth: Floats, scales: Floats | float = 1.0) -> float:
    """‖V̂O − V‖² per entry, for the best orthogonal O. For one spike that is a sign."""
    return float(np.mean((_turned(estimate, truth, scales) - truth) ** 2))


def _turned(estimate: Floats, truth: Floats, scales: Floats | float) -> Floats:
    """What the matrix cannot tell apart are the rotations of the spikes at their own `scales`."""
    if truth.ndim == 1:
        return np.copysign(1, estimate @ truth) * estimate
    return aligned(estimate * scales, truth * scales) / scales
