"""A second opinion on an outlier, valid for independent noise of any variances and tails.

Random signs on the entries destroy a real spike, and leave a noisy column or a wild entry as it
was (Hong, Sheng and Dobriban's sign-flip parallel analysis).
"""

import numpy as np

from spikecli.core.linalg.operator import dense
from spikecli.core.spectral.sample import Sample, leading
from spikecli.core.types import Floats

_FLIPS = 39
_DENSE_SIDE = 150


def flip_p_value(sample: Sample, index: int) -> float:
    """How often flipping gives a value as large as number `index`, once those before it are gone.

    Zero stands for "too rarely to count".
    """
    value = sample.decomposition.values[index]
    # With independent signs, the norm is near or below the longest row plus the longest column.
    if value > 1.2 * sum(energy.max() ** 0.5 for energy in sample.energies):
        return 0.0
    earlier = np.reshape([sample.component(i) for i in range(index)], (index, sample.columns))
    strips = (strip - strip @ earlier.T @ earlier for strip in sample.strips())
    matrix = np.concatenate([(strip / value).astype(np.float32) for strip in strips])
    rng, tops = np.random.default_rng(0), np.zeros(0)
    while len(tops) < _FLIPS:
        flips = rng.integers(2, size=matrix.shape, dtype=bool)
        flips = flips ^ flips.T if sample.symmetric else flips
        np.negative(matrix, out=matrix, where=flips)
        tops = np.append(tops, _top(matrix, sample.symmetric))
        if (reached := int(np.sum(tops > 1 - 1e-6))) >= 4:
            return reached / len(tops)
        if len(tops) >= 6 and 1 - tops.max() > 4 * np.ptp(tops):
            return 0.0
    return (reached + 1) / (_FLIPS + 1) if reached else 0.0


def _top(matrix: Floats, symmetric: bool) -> float:
    if min(matrix.shape) > _DENSE_SIDE:
        return float(leading(dense(matrix), symmetric, 1).values[0])
    return float(np.linalg.eigvalsh(matrix)[-1] if symmetric else np.linalg.norm(matrix, 2))
