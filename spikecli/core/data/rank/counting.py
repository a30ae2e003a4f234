"""How many components stand above the noise.

Random signs on the residuals destroy any component, and leave independent noise of any variances
and tails as it was (Hong, Sheng and Dobriban, "Selecting the number of components in PCA via
random signflips", 2020).
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from spikecli.core.data.noise.fit import NoiseFit
from spikecli.core.data.rank.spectrum import Spectrum, prominence
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.lanczos import ritz_values
from spikecli.core.linalg.low_rank import Triplets, project_out
from spikecli.core.matrix.difference import SparseDifference, minus
from spikecli.core.matrix.sparse import SparseMatrix, random_signs
from spikecli.core.rmt.outliers import bulk_edge, edge_scatter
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
_FEW_DRAWS = 6
"""In a large matrix so many may settle the next component, and the others wait."""
_BOUND_MARGIN, _BEYOND_BOUND = 1.1, 1e-6
_PLAINLY_IN, _PLAINLY_OUT, _FEW_DRAWS_MARGIN = 1, 8, 40
"""Scores at which the draws so far settle a large matrix's next component. The last, over the
square of their number, is added to the second, since so few say little of their own scatter."""
_TRACY_WIDOM_MEAN, _TRACY_WIDOM_SD = -1.21, 1.27
_TINY_SCATTER, _LEAST_SCATTER = 1e-4, 0.5
"""Floors on a null's sd: over its mean, and over Tracy–Widom's. A null that one loud row sets
hardly moves with the signs, and the least difference from it would pass."""
GAP_VALUES, _GAP_RATIO = 5, 2
_DIRECT_SIDE, _GRAM_SIDE = 70, 700
"""Up to these sizes a dense eigensolver, and then Lanczos on the Gram matrix, are the quickest."""
_MOST_STRETCH = 4
"""Of a row's squares. One that has next to no stored entries keeps part of its share unused."""
_SYMMETRIC_STRETCHES = 4
_RIDGE, _TINY = 1e-3, 1e-30
"""The ridge leaves a residual to a film with fewer ratings than there are components."""


class Test(NamedTuple):
    """The p-values of the untested components, and the singular value that noise reaches."""

    p_values: Floats
    edge: float


def level(index: int | Floats) -> Floats:
    """The p-value at which component `index` counts as found."""
    return np.where(np.equal(index, 0), FIRST_LEVEL, LATER_LEVEL)


def test_residual(
    prepared: Prepared, noise: NoiseFit, spectrum: Spectrum, fit: Triplets, rng: np.random.Generator
) -> Test:
    """Test each value beyond the `fit` against the top of the residual under random signs."""
    matrix, rank = spectrum.matrix, len(fit.values)
    column_squares = matrix.column_squares_less(fit.times())
    total = float(column_squares.sum()) + 1e-300
    shares = spectrum.prominences[rank:] ** 2 / total
    tops = _top_shares(prepared, noise, spectrum, fit, rng)
    rows, columns = (side - rank for side in matrix.x.shape)
    edge = bulk_edge(rows, columns)
    unit = edge_scatter(rows, columns) / edge
    # A symmetric matrix has two edges, each of which scatters further than a singular value's.
    scatter = _TRACY_WIDOM_SD * unit * 2 ** (spectrum.symmetric / 3)
    if not prepared.plan.few_draws:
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
        if count < _FEW_DRAWS:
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
    most = np.clip(_WORK / entries, _DRAWS, _MOST_DRAWS)
    null: list[float] = []
    for draw in draws:
        null.append(draw)
        if len(null) >= _DRAWS:
            p_values = _p_values(values, null, scatter)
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


def _top_shares(
    prepared: Prepared, noise: NoiseFit, spectrum: Spectrum, fit: Triplets, rng: np.random.Generator
) -> Iterator[float]:
    """Draws of the top squared singular value, over the sum of squares."""
    if isinstance(spectrum.matrix.x, SparseMatrix):
        yield from _of_stored_entries(spectrum, fit, rng)
    for flipped in flipped_residuals(prepared, noise, spectrum, fit, rng):
        total = float(np.vecdot(flipped, flipped).sum(dtype=float))
        yield _top_square(flipped, spectrum, rng) / max(total, _TINY)


def flipped_residuals(
    prepared: Prepared, noise: NoiseFit, spectrum: Spectrum, fit: Triplets, rng: np.random.Generator
) -> Iterator[Floats]:
    """The residual under random signs and in any unit, with the fit's directions removed again."""
    matrix = spectrum.matrix
    left, right = (basis.astype(np.float32) for basis in _removed(spectrum, fit))
    by_row, by_column = matrix.freedom(fit)
    sizes = matrix.residual(fit.times())
    sizes *= by_row[:, None] ** -0.5 / max(sizes.max(), -sizes.min())
    sizes = sizes.astype(np.float32)
    sizes /= np.sqrt(by_column).astype(np.float32)
    slopes = None if noise.slopes is None else noise.slopes.astype(np.float32)
    if has_gaps := prepared.has_gaps and prepared.plan.route == "whole" and not spectrum.symmetric:
        grams = np.tensordot((seen := prepared.seen).T, left[:, :, None] * left[:, None, :], 1)
        inverses = np.linalg.inv(grams + _RIDGE * np.eye(left.shape[1], dtype=np.float32))
    while True:
        signs = random_signs(sizes.size, rng).reshape(sizes.shape)
        flipped = sizes * (signs * signs.T if spectrum.symmetric else signs)
        if slopes is not None:  # a weighted residual takes up the fit's error by its slope
            flipped -= slopes * (left @ (left.T @ flipped))
            flipped -= slopes * (flipped @ right @ right.T)
        if has_gaps:  # a column loses the fit's directions within the rows that it has
            before = np.vecdot(flipped.T, flipped.T)
            flipped -= seen * (left @ np.matvec(inverses, (seen * flipped).T @ left).T)
            flipped *= np.sqrt(before / (np.vecdot(flipped.T, flipped.T) + _TINY))
        flipped -= np.dot(left, left.T @ flipped)
        flipped -= np.dot(flipped @ right, right.T)
        yield flipped


def _removed(spectrum: Spectrum, fit: Triplets) -> tuple[Floats, Floats]:
    matrix = spectrum.matrix
    return np.hstack([matrix.row_basis, fit.left]), np.hstack([matrix.column_basis, fit.right])


def _top_square(matrix: Floats, spectrum: Spectrum, rng: np.random.Generator) -> float:
    wide = matrix if len(matrix) <= matrix.shape[1] else matrix.T
    side, symmetric = len(wide), spectrum.symmetric
    start = rng.standard_normal(side, dtype=np.float32)
    if not symmetric and side > _GRAM_SIDE:
        return float(ritz_values(lambda x: wide @ (x @ wide), start, spectrum.steps)[-1])
    square = matrix if symmetric else wide @ wide.T
    if side <= _DIRECT_SIDE:
        return _top(np.linalg.eigvalsh(square), side, symmetric)
    return _top(ritz_values(square.dot, start, spectrum.steps), side, symmetric)


def _top(eigenvalues: Floats, side: int, symmetric: bool) -> float:
    return float(prominence(eigenvalues, side).max() ** 2 if symmetric else eigenvalues[-1])


def _of_stored_entries(
    spectrum: Spectrum, fit: Triplets, rng: np.random.Generator
) -> Iterator[float]:
    """Only the stored entries get signs. They are stretched to take up the squares of the zeros."""
    residual, symmetric = minus(spectrum.matrix.formed(), fit.times()), spectrum.symmetric
    assert isinstance(residual, SparseDifference)
    stored = residual.matrix.combined(residual.fit, np.subtract)
    (height, width), squares = stored.shape, stored.mapped(np.square, 2)
    row_totals = residual.row_squares(np.ones(width))
    if symmetric:
        rows = np.ones(height)
        for _ in range(_SYMMETRIC_STRETCHES):
            rows = np.sqrt(rows * np.minimum(row_totals / (squares @ rows + _TINY), _MOST_STRETCH))
        columns = rows
    else:
        columns = residual.column_squares(np.ones(height)) / (squares.T @ np.ones(height) + _TINY)
        rows = np.minimum(row_totals / (squares @ columns + _TINY), _MOST_STRETCH)
    by_row, by_column = spectrum.matrix.freedom(fit)
    tall = stored.scaled(np.sqrt(rows / by_row), np.sqrt(columns / by_column))
    left, right = _removed(spectrum, fit)
    if height < width:
        tall, left, right = tall.T, right, left

    def product(vector: Floats) -> Floats:
        image = project_out(left, tall @ project_out(right, vector))
        return image if symmetric else project_out(right, tall.T @ image)

    while True:
        stored.flip_signs(symmetric, rng)
        values = ritz_values(product, rng.standard_normal(len(right)), spectrum.steps)
        yield _top(values, len(right), symmetric) / row_totals.sum()
