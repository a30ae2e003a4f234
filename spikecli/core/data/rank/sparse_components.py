"""Components on a handful of columns or rows, which pass for their noise until they are fitted.

Scaling the columns presses such a component into the bulk of the spectrum, but leaves their
correlations. The test keeps only the large ones (covariance thresholding, as in sparse PCA), and
compares the top eigenvalues of those with the same under random signs and shuffles.
"""

from collections.abc import Iterator
from itertools import islice, repeat

import numpy as np
from scipy.special import ndtr

from spikecli.core.data.noise.fit import NoiseFit
from spikecli.core.data.rank import counting, nulls
from spikecli.core.data.rank.spectrum import Spectrum
from spikecli.core.linalg.lanczos import ritz_pairs, ritz_values
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.sparse import SparseMatrix
from spikecli.core.types import Floats

LEVEL = 0.005
"""Low enough to add little to the false alarms."""
_THRESHOLD = 2
"""Standard errors taken off each correlation. From 1.5 to 3, the power is much the same."""
_WORTH_TESTING = 0.1
"""Signs are drawn only if Gaussian noise has at most this chance of so large a correlation."""
_FIRST_DRAWS = 4
"""A value that one of these few nulls reaches has next to no chance of passing."""
_MOST_COMPONENTS = 5
"""More are noise that many small sets of columns share, as linked genetic markers do."""
_COLUMNS = range(20, 2001)
"""Among fewer, the whole spectrum does as well. Of more, the pairs are too many to hold."""
_TINY = 1e-12


def sparse_components(
    noise: NoiseFit, spectrum: Spectrum, found: int, room: int, rng: np.random.Generator
) -> tuple[LowRank, Floats]:
    """Guesses at no more than `room` components beyond those `found`, and their p-values."""
    matrix, (rows, columns) = spectrum.matrix, spectrum.matrix.x.shape
    guesses, p_values = LowRank.zero(rows, columns), np.zeros(0)
    if not room or spectrum.symmetric or isinstance(matrix.x, SparseMatrix):
        return guesses, p_values
    if columns not in _COLUMNS and rows not in _COLUMNS:
        return guesses, p_values
    fit = spectrum.guesses(found)
    residual = matrix.residual(fit.times())
    flipped = nulls.flipped_residuals(spectrum, fit, noise.slopes, rng)
    if columns in _COLUMNS:
        removed = np.hstack([matrix.column_basis, fit.right])
        right, p_values = _on_few_columns(residual, removed, flipped, rng)
        guesses = LowRank(residual @ right[:, :room], right[:, :room])
    if rows in _COLUMNS and np.ptp(noise.scales.rows) and not p_values.size:
        removed = np.hstack([matrix.row_basis, fit.left])
        left, p_values = _on_few_columns(residual.T, removed, (null.T for null in flipped), rng)
        guesses = LowRank(left[:, :room], residual.T @ left[:, :room])
    return guesses, p_values[:room]


def _on_few_columns(
    residual: Floats, removed: Floats, flipped: Iterator[Floats], rng: np.random.Generator
) -> tuple[Floats, Floats]:
    """The right vectors that pass, and their p-values. The rows lack the `removed` directions."""
    columns = residual.shape[1]
    # Taking directions out of independent columns correlates them.
    remaining = np.eye(columns) - removed @ removed.T
    sizes = np.sqrt(np.maximum(np.diag(remaining), _TINY))
    expected = (remaining / sizes / sizes[:, None]).astype(np.float32)

    observed = _large_correlations(residual, expected)
    nothing = np.zeros((columns, 0)), np.zeros(0)
    if columns * (columns - 1) * ndtr(-_THRESHOLD - np.abs(observed).max()) > _WORTH_TESTING:
        return nothing
    start = rng.standard_normal(len(observed), dtype=np.float32)
    values, vectors, *_ = ritz_pairs(observed.dot, start)
    p_values = np.zeros_like(values)
    # Random signs are blind to the noise's skew, and shuffles to its uneven variance.
    for draws in (
        (_large_correlations(null, expected) for null in flipped),
        (_large_correlations(rng.permuted(residual, axis=0), 0) for _ in repeat(None)),
    ):
        tops = (float(ritz_values(draw.dot, start)[-1]) for draw in draws)
        if any(top >= values[-1] for top in islice(tops, _FIRST_DRAWS)):
            return nothing
        p_values = np.maximum(p_values, counting.against_null(values[::-1], tops, residual.size)[0])
        if p_values[0] > LEVEL:
            return nothing
    count = int(np.sum(p_values <= LEVEL))
    return nothing if count > _MOST_COMPONENTS else (vectors[:, ::-1][:, :count], p_values[:count])


def _large_correlations(values: Floats, expected: Floats | float) -> Floats:
    """By how many standard errors each correlation lies beyond the threshold, with its sign."""
    sizes = np.sqrt(np.einsum("ij,ij->j", values, values))
    # A quiet line hides nothing, and rows of counts that are nearly all zero look alike.
    units = np.maximum(sizes, np.median(sizes) + _TINY * sizes.max())
    values, kept = (values / units).astype(np.float32), (sizes / units).astype(np.float32)
    products, squares, count = values.T @ values, np.square(values), len(values)
    # Two rare counts that meet in one row make a large correlation, and as large an error of it.
    # That of Gaussian columns is never more than twice the variance under independence.
    variances = np.maximum((squares.T @ squares - np.square(products) / count) / 2, 1 / count)
    scores = (products - expected * kept * kept[:, None]) / np.sqrt(variances)
    np.fill_diagonal(scores, 0)
    return scores - scores.clip(-_THRESHOLD, _THRESHOLD)
