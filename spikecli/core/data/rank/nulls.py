"""The null of the test for components: a fit's residual under random signs."""

from collections.abc import Iterator

import numpy as np

from spikecli.core.data.rank.spectrum import Spectrum, prominence
from spikecli.core.linalg.lanczos import ritz_values
from spikecli.core.linalg.low_rank import Triplets, project_out
from spikecli.core.matrix.difference import SparseDifference, minus
from spikecli.core.matrix.sparse import SparseMatrix, random_signs
from spikecli.core.types import Floats

_DIRECT_SIDE, _GRAM_SIDE = 70, 700
"""Up to these sizes a dense eigensolver, and then Lanczos on the Gram matrix, are the quickest."""
_MOST_STRETCH = 4
"""Of a row's squares. One that has next to no stored entries keeps part of its share unused."""
_SYMMETRIC_STRETCHES = 4
_TINY = 1e-30


def top_shares(
    spectrum: Spectrum, fit: Triplets, slopes: Floats | None, rng: np.random.Generator
) -> Iterator[float]:
    """Draws of the top squared singular value, over the sum of squares."""
    if isinstance(spectrum.matrix.x, SparseMatrix):
        yield from _of_stored_entries(spectrum, fit, rng)
    for flipped in flipped_residuals(spectrum, fit, slopes, rng):
        total = float(np.vecdot(flipped, flipped).sum(dtype=float))
        yield _top_square(flipped, spectrum, rng) / max(total, _TINY)


def flipped_residuals(
    spectrum: Spectrum, fit: Triplets, slopes: Floats | None, rng: np.random.Generator
) -> Iterator[Floats]:
    """The residual under random signs and in any unit, with the fit's directions removed again."""
    matrix = spectrum.matrix
    left, right = (basis.astype(np.float32) for basis in _removed(spectrum, fit))
    by_row, by_column = matrix.freedom(fit)
    sizes = matrix.residual(fit.times())
    sizes *= by_row[:, None] ** -0.5 / max(sizes.max(), -sizes.min())
    sizes = sizes.astype(np.float32)
    sizes /= np.sqrt(by_column).astype(np.float32)
    slopes = None if slopes is None else slopes.astype(np.float32)
    while True:
        signs = random_signs(sizes.size, rng).reshape(sizes.shape)
        flipped = sizes * (signs * signs.T if spectrum.symmetric else signs)
        if slopes is not None:  # a softened residual takes up the fit's error by its slope
            flipped -= slopes * (left @ (left.T @ flipped))
            flipped -= slopes * (flipped @ right @ right.T)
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
