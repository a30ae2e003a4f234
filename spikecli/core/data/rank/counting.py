"""How many components stand above the noise.

Random signs on the residuals destroy any component, and leave independent noise of any variances
and tails as it was (Hong, Sheng and Dobriban, "Selecting the number of components in PCA via
random signflips", 2020).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from spikecli.core.data.rank import nulls
from spikecli.core.data.rank.spectrum import Spectrum
from spikecli.core.linalg.low_rank import Triplets
from spikecli.core.matrix.sparse import SparseMatrix
from spikecli.core.rmt.outliers import bulk_edge
from spikecli.core.types import Floats

FIRST_LEVEL, LATER_LEVEL = 0.05, 0.01
"""Of the test for the first component and for each later one: a real one should bring no other."""
MOST_UNCLEAR = 2
"""Components that may lie near the edge. More are the top of a continuum, which goes on inside."""
_SHAPE = 10
"""Of the gamma law fitted to the null. Its skewness, twice Tracy–Widom's, covers small matrices."""
_WORK, _DRAWS, _MOST_DRAWS = 2e6, 20, 100
"""The test takes at most this many entries times draws, within these numbers of draws."""
_SURE, _UNLIKELY = 1e-3, 0.25
"""More draws than the least are taken only while a p-value lies between these."""
_LARGE, _LARGE_DRAWS = 1e6, 6
"""With more entries, fewer draws may settle the next component, and the others wait."""
_BOUND_MARGIN, _BEYOND_BOUND = 1.1, 1e-6
_PLAINLY_IN, _PLAINLY_OUT, _FEW_DRAWS_MARGIN = 1, 8, 40
"""Scores at which the draws so far settle a large matrix's next component. The last, over the
square of their number, is added to the second, since so few say little of their own scatter."""
_TRACY_WIDOM_MEAN, _TRACY_WIDOM_SD = -1.21, 1.27
_TINY_SCATTER, _LEAST_SCATTER = 1e-4, 0.5
"""Floors on a null's sd: over its mean, and over Tracy–Widom's. A null that one loud row sets
hardly moves with the signs, and the least difference from it would pass."""
GAP_VALUES, _GAP_RATIO = 5, 2


class Test(NamedTuple):
    """The p-values of the untested components, and the singular value that noise reaches."""

    p_values: Floats
    edge: float


def level(index: int | Floats) -> Floats:
    """The p-value at which component `index` counts as found."""
    return np.where(np.equal(index, 0), FIRST_LEVEL, LATER_LEVEL)


def test_residual(
    spectrum: Spectrum, fit: Triplets, slopes: Floats | None, rng: np.random.Generator
) -> Test:
    """Test each value beyond the `fit` against the top of the residual under random signs."""
    matrix, rank = spectrum.matrix, len(fit.values)
    column_squares = matrix.column_squares_less(fit.times())
    total = float(column_squares.sum()) + 1e-300
    shares = spectrum.prominences[rank:] ** 2 / total
    tops = nulls.top_shares(spectrum, fit, slopes, rng)
    rows, columns = (side - rank for side in matrix.x.shape)
    edge = bulk_edge(rows, columns)
    unit = (rows**-0.5 + columns**-0.5) ** (1 / 3) / edge
    # A symmetric matrix has two edges, each of which scatters further than a singular value's.
    scatter = _TRACY_WIDOM_SD * unit * 2 ** (spectrum.symmetric / 3)
    if matrix.x.size <= _LARGE:
        # A share has no room to scatter as it nears 1, as it does in a tiny matrix.
        least = _LEAST_SCATTER * scatter * (1 - edge**2 / (rows * columns))
        p_values, typical = against_null(shares, tops, matrix.x.size, max(least, _TINY_SCATTER))
        return Test(p_values, (typical * total) ** 0.5)

    # Flips of the stored entries alone fall short by about one such scatter.
    shares = shares / (1 + scatter * isinstance(matrix.x, SparseMatrix))
    white = edge**2 / (rows * columns) * (1 + _TRACY_WIDOM_MEAN * unit)
    p_values = _gamma_tail((shares / white - 1) / scatter)
    if p_values[0] > _UNLIKELY:  # uneven noise would only raise the edge
        return Test(p_values, (white * total) ** 0.5)
    # Under any signs, the norm stays near or below the longest row plus the longest column.
    lengths = column_squares.max() ** 0.5 + matrix.row_squares_less(fit.times()).max() ** 0.5
    bound = _BOUND_MARGIN * lengths**2 / total
    p_values = _gamma_tail((shares / bound - 1) / scatter)
    if p_values[0] < _BEYOND_BOUND:  # the others wait for the next round
        return Test(np.where(p_values < _BEYOND_BOUND, p_values, 1), (bound * total) ** 0.5)
    p_values, typical = _against_few(shares, tops, scatter)
    return Test(p_values, (typical * total) ** 0.5)


def _against_few(shares: Floats, draws: Iterator[float], scatter: float) -> tuple[Floats, float]:
    """As `against_null`, where the null's sd is at least Tracy–Widom's relative `scatter`."""
    null: list[float] = []
    for draw in draws:
        null.append(draw)
        count, mean = len(null), float(np.mean(null))
        sd = max(scatter * mean, np.std(null, ddof=int(count > 1))) * (1 + 1 / count) ** 0.5
        scores = (shares - mean) / sd
        if count < _LARGE_DRAWS:
            if not _PLAINLY_IN <= scores[0] <= _PLAINLY_OUT + _FEW_DRAWS_MARGIN / count**2:
                return _gamma_tail(scores), mean
            continue
        p_values = np.maximum(
            _p_values(shares, null, _LEAST_SCATTER * scatter), _gamma_tail(scores)
        )
        if count >= _DRAWS or not _SURE < p_values[0] < _UNLIKELY:
            break
    return p_values, mean


def against_null(
    values: Floats, draws: Iterator[float], entries: int, scatter: float = _TINY_SCATTER
) -> tuple[Floats, float]:
    """The p-values of descending `values`, and the mean of as many null `draws` as they needed.

    The null's sd is taken to be at least `scatter` times its mean.
    """
    large = entries > _LARGE
    least, most = _LARGE_DRAWS if large else _DRAWS, np.clip(_WORK / entries, _DRAWS, _MOST_DRAWS)
    null: list[float] = []
    for draw in draws:
        null.append(draw)
        if len(null) >= least:
            p_values = _p_values(values[: 1 if large else None], null, scatter)
            if len(null) >= most or not np.any((p_values > _SURE) & (p_values < _UNLIKELY)):
                break
    return _p_values(values, null, scatter), float(np.mean(null))


def _gamma_tail(scores: Floats) -> Floats:
    return np.asarray(special.gammaincc(_SHAPE, np.maximum(_SHAPE + scores * _SHAPE**0.5, 0)))


def _p_values(shares: Floats, null: list[float], scatter: float) -> Floats:
    """From a gamma law fitted to the null, allowing by Student's t for the error of that fit."""
    mean, draws = np.mean(null), len(null)
    t = (shares - mean) / (max(np.std(null, ddof=1), scatter * mean) * (1 + 1 / draws) ** 0.5)
    return _gamma_tail(-special.ndtri(np.maximum(special.stdtr(draws - 1, -t), 1e-300)))


def count_clear(values: Floats, found: int) -> int:
    """How many of the `found` components a gap sets apart from the bulk, whatever its law.

    Near any bulk's edge the eigenvalues fall as rank^(2/3), and a gap is a step of twice that slope
    (Onatski, "Determining the number of factors from empirical distribution of eigenvalues", 2010).
    """
    squares = np.sort(values)[::-1] ** 2
    if len(squares) < GAP_VALUES + 2:
        return found
    count = most = min(found, len(squares) - GAP_VALUES)
    for _ in range(10):
        ranks = np.arange(count, count + GAP_VALUES)
        slope = np.polyfit(ranks ** (2 / 3), squares[ranks], 1)[0]
        gaps = np.flatnonzero(-np.diff(squares[: most + 1]) >= -_GAP_RATIO * slope)
        count = int(gaps[-1]) + 1 if gaps.size else 0
    return count
