"""Strong components that the test of random signs can miss, because they rest on a few rows."""

from dataclasses import replace

import numpy as np

from spikecli.core.data.noise.fit import NoiseFit, fit_noise
from spikecli.core.data.noise.scales import Scales
from spikecli.core.data.rank import counting
from spikecli.core.data.rank.leading import spectrum_of
from spikecli.core.data.rank.spectrum import Spectrum, WholeSpectrum
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.lanczos import ritz_pairs
from spikecli.core.linalg.low_rank import LowRank, project_out
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.rmt.outliers import bulk_edge
from spikecli.core.types import Floats

LEVEL = 0.002
"""Low enough to add little to the false alarms."""
_LOUD = 2
"""A row with this many times the median noise may instead hold a signal that few rows share."""
_LEAST_ROWS = 3
"""So many must turn quiet beside the component. Any one row can be fitted exactly."""
_QUICK_STEPS, _QUICK_SHARE = 8, 0.3
"""A row whose noise is to halve owes 3/4 of its squares to the component, and a few Lanczos steps
find at least this share."""
_MARGIN = 1.2
"""Scales that were fitted beside a component favour it, so it must pass the edge by this factor,
and by more where each row has few entries."""
_RANK_SHARE = 0.1
"""Of the ranks' variance, beyond the edge. Skewed noise in uneven rows makes a few percent."""
_MOST_RANKED = 1e6


def noise_beside_block(
    prepared: Prepared, noise: NoiseFit, spectrum: Spectrum, known: LowRank
) -> NoiseFit | None:
    """The noise with quieter rows, if one more component explains why several were loud.

    Until it is in the fit, a component on a few rows passes for their noise, and the scales hide
    it. So it is looked for among equal rows, and the scales are fitted beside it.
    """
    rows, columns = noise.scales
    power = 1 + prepared.symmetric  # a symmetric block lies in its rows' columns too
    loud = (rows / np.median(rows)) ** power > _LOUD
    if not noise.is_free or loud.sum() < _LEAST_ROWS:
        return None
    if not _may_share_a_component(spectrum, known.rank, loud):
        return None
    even = np.full_like(rows, np.median(rows))
    scales = Scales(even, even if prepared.symmetric else columns)
    matrix = Scaled(spectrum.matrix.x, *scales, prepared.centring)
    plain = spectrum_of(matrix, prepared.symmetric, known.right / scales.columns[:, None])
    start = matrix.unscaled(plain.guesses(known.rank + 1).times())
    refitted = fit_noise(prepared, replace(noise, scales=scales), start).scales
    if np.sum(loud & ((rows / refitted.rows) ** power > _LOUD)) < _LEAST_ROWS:
        return None
    # The columns' scales stay: fitted beside one more component, they would favour it.
    return replace(noise, scales=refitted if prepared.symmetric else Scales(refitted.rows, columns))


def _may_share_a_component(spectrum: Spectrum, found: int, loud: Floats) -> bool:
    """A quick look at whether the `loud` rows' top component holds much of several of them."""
    matrix, fit = spectrum.matrix, spectrum.guesses(found)
    sd, right, (height, width) = matrix.row_sd * loud, fit.right, matrix.x.shape
    if min(height, width) < _QUICK_STEPS:
        return True
    across = matrix.row_sd if spectrum.symmetric else np.ones(width)

    def image(vector: Floats) -> Floats:
        return sd * (matrix @ project_out(right, across * vector))

    def product(vector: Floats) -> Floats:
        return across * project_out(right, matrix.T @ (sd * image(vector)))

    start = np.random.default_rng(0).standard_normal(len(across))
    along = image(ritz_pairs(product, start, _QUICK_STEPS).vectors[:, -1])
    squares = matrix.row_sd**2 * matrix.row_squares_less(fit.times(), across)
    return bool(np.sum(along**2 > _QUICK_SHARE * squares) >= _LEAST_ROWS)


def block_stands_out(spectrum: Spectrum, test: counting.Test, index: int) -> bool:
    margin = _MARGIN + 2 / spectrum.matrix.x.shape[1]
    return bool(np.any(test.p_values[:1] <= LEVEL) and spectrum.values[index] > margin * test.edge)


def p_value_of_ranks(prepared: Prepared, rng: np.random.Generator) -> float:
    """That of a dominant component of the columns' ranks, and 1 if there is none.

    In a very skewed table, such as the weights of mammals, two or three rows hold most of the
    squares, and so few signs can show nothing.
    """
    x, (rows, columns) = prepared.x, prepared.free_shape
    if (
        prepared.centring.rows.shape[1] != 1
        or prepared.centring.columns.size
        or prepared.is_sparse
        or x.size > _MOST_RANKED
    ):
        return 1.0
    ranks = np.where(prepared.seen, prepared.array, np.nan)
    for column, ordered in zip(ranks.T, np.sort(ranks, axis=0).T, strict=True):
        below, above = (np.searchsorted(ordered, column, side) for side in ("left", "right"))
        column[:] = np.where(np.isnan(column), 0, below + above - np.sum(~np.isnan(column)))
    sd, ones = np.sqrt(np.sum(ranks**2, axis=0) / rows), np.ones(len(x))
    spectrum = WholeSpectrum(Scaled(ranks, ones, sd, prepared.centring), False)
    if spectrum.values[0] ** 2 < bulk_edge(rows, columns) ** 2 + _RANK_SHARE * rows * columns:
        return 1.0
    test = counting.test_residual(spectrum, spectrum.leading(0), None, rng)
    return float(test.p_values[0])
