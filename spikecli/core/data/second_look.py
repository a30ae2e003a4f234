"""Strong components that the test of random signs can miss, because they rest on a few rows."""

from dataclasses import replace

import numpy as np

from spikecli.core.data import counting
from spikecli.core.data.noise import NoiseFit, fit_noise
from spikecli.core.data.prepared import Prepared
from spikecli.core.data.scaled import Scaled
from spikecli.core.data.scales import Scales
from spikecli.core.data.spectrum import Spectrum, WholeSpectrum, spectrum_of
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.rmt.outliers import bulk_edge

LEVEL = 0.002
"""Low enough to add little to the false alarms."""
_LOUD = 2
"""A row with this many times the median noise may instead hold a signal that few rows share."""
_LEAST_ROWS = 3
"""So many must turn quiet beside the component. Any one row can be fitted exactly."""
_MARGIN = 1.2
"""Scales that were fitted beside a component favour it, so it must pass the edge by this factor,
and by more where each row has few entries."""
_RANK_SHARE = 0.15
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
    even = np.full_like(rows, np.median(rows))
    scales = Scales(even, even if prepared.symmetric else columns)
    matrix = Scaled(spectrum.matrix.x, *scales, prepared.centring)
    plain = spectrum_of(matrix, prepared.symmetric, known.right / scales.columns[:, None])
    start = matrix.unscaled(plain.leading(known.rank + 1).times())
    refitted = fit_noise(prepared, replace(noise, scales=scales), start).scales
    if np.sum(loud & ((rows / refitted.rows) ** power > _LOUD)) < _LEAST_ROWS:
        return None
    # The columns' scales stay: fitted beside one more component, they would favour it.
    return replace(noise, scales=refitted if prepared.symmetric else Scales(refitted.rows, columns))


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
        or x.size > _MOST_RANKED
    ):
        return 1.0
    ranks = np.where(prepared.seen, x, np.nan)
    for column, ordered in zip(ranks.T, np.sort(ranks, axis=0).T, strict=True):
        below, above = (np.searchsorted(ordered, column, side) for side in ("left", "right"))
        column[:] = np.where(np.isnan(column), 0, below + above - np.sum(~np.isnan(column)))
    sd, ones = np.sqrt(np.sum(ranks**2, axis=0) / rows), np.ones(len(x))
    spectrum = WholeSpectrum(Scaled(ranks, ones, sd, prepared.centring), False)
    if spectrum.values[0] ** 2 < bulk_edge(rows, columns) ** 2 + _RANK_SHARE * rows * columns:
        return 1.0
    test = counting.test_residual(spectrum, spectrum.leading(0), ranks / sd, None, rng)
    return float(test.p_values[0])
