"""The rank and the noise, fitted together: settle the noise, test what is left, and repeat."""

from collections.abc import Callable
from dataclasses import replace
from math import ceil
from typing import NamedTuple

import numpy as np

from spikecli.core.data import counting
from spikecli.core.data.noise import NoiseFit, fit_noise, scaled_matrix
from spikecli.core.data.prepare import Prepared
from spikecli.core.data.scaled import Scaled
from spikecli.core.data.scales import Scales
from spikecli.core.data.spectrum import Spectrum, WholeSpectrum, spectrum_of
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.rmt.outliers import bulk_edge
from spikecli.core.types import Floats

_LOUD = 2
"""A row with this many times the median noise may instead hold a signal that few rows share."""
_LEAST_ROWS = 3
"""So many must turn quiet beside the component. Any one row can be fitted exactly."""
_SECOND_LOOK_LEVEL, _SECOND_LOOK_MARGIN = 0.002, 1.2
"""Scales that were fitted beside a component favour it, so it must pass the edge by this factor,
and by more where each row has few entries."""
_TINY_RANK = 3
"""A matrix with room for twice this rank is too small to test, unless it has no noise at all."""
_VANISHED = 1e-10
"""A singular value below this share of the first is zero but for rounding."""


class Count(NamedTuple):
    """Components above independent noise, and those of them that stand clear of the bulk.

    `p_values[i]` is that of "there are more than i", and `edge` the singular value of noise.
    """

    found: int
    clear: int
    p_values: Floats
    edge: float


class _Round(NamedTuple):
    """The model at one rank, and the test of the components beyond it."""

    noise: NoiseFit
    spectrum: Spectrum
    test: counting.Test


def fit_rank(
    prepared: Prepared, noise: NoiseFit, on_round: Callable[[int], None]
) -> tuple[NoiseFit, Spectrum, Count]:
    start, rng = LowRank.zero(*prepared.shape), np.random.default_rng(0)
    passed = for_clear = np.zeros(0)
    while True:
        found = start.rank
        last = _round(prepared, fit_noise(prepared, noise, start), start, rng)
        # Columns' scales fitted beside components that are not clear would open a gap below them.
        if prepared.symmetric or counting.count_clear(for_clear, found) == found:
            for_clear = last.spectrum.values
        p_values = last.test.p_values
        more = int(np.sum(p_values <= counting.level(found + np.arange(len(p_values)))))
        if not more and (second := _second_look(prepared, last, start, rng)):
            last, more = second, 1
            for_clear = for_clear if found else last.spectrum.values
        if not more:
            break
        noise, passed = last.noise, np.append(passed, last.test.p_values[:more])
        start = last.spectrum.matrix.unscaled(last.spectrum.leading(found + more).times())
        on_round(start.rank)
    p_values = np.maximum.accumulate(np.append(passed, p_values))
    count = Count(found, counting.count_clear(for_clear, found), p_values, last.test.edge)
    return last.noise, last.spectrum, count


def without_rank(prepared: Prepared, noise: NoiseFit) -> tuple[NoiseFit, Spectrum, Count]:
    """The whole spectrum of a complete matrix whose noise is known, with nothing counted."""
    spectrum = WholeSpectrum(scaled_matrix(prepared, noise), prepared.symmetric)
    rows, columns = prepared.free_shape
    variance = float(spectrum.signed @ spectrum.signed) / (rows * columns)
    return replace(noise, variance=variance), spectrum, Count(0, 0, np.zeros(0), np.nan)


def _round(prepared: Prepared, noise: NoiseFit, known: LowRank, rng: np.random.Generator) -> _Round:
    matrix, found = scaled_matrix(prepared, noise), known.rank
    spectrum = spectrum_of(matrix, prepared.symmetric, known.right / matrix.column_sd[:, None])
    rows, columns = prepared.free_shape
    # Ledermann's bound: so many factors fit any covariance.
    most = min(min(rows, columns) - 1, ceil(columns + 0.5 - (2 * columns + 0.25) ** 0.5))
    edge = bulk_edge(rows - found, columns - found) * noise.variance**0.5
    exact = int(np.sum(spectrum.values > _VANISHED * spectrum.values[0]))
    if found >= most or noise.is_exact:
        return _Round(noise, spectrum, counting.Test(np.zeros(0), edge))
    if found < exact <= len(spectrum.values) / 2 <= _TINY_RANK:
        return _Round(noise, spectrum, counting.Test(np.zeros(exact - found), edge))
    fit = spectrum.leading(found)
    test = counting.test_residual(spectrum, fit, matrix.residual(fit.times()), noise.slopes, rng)
    return _Round(noise, spectrum, test._replace(p_values=test.p_values[: most - found]))


def _second_look(
    prepared: Prepared, last: _Round, known: LowRank, rng: np.random.Generator
) -> _Round | None:
    """A round that finds a strong component on a few rows, if there is one.

    Until it is in the fit, such a component passes for loud noise, and the scales hide it. So it
    is looked for among equal rows, and the scales are fitted beside it.
    """
    rows, columns = last.noise.scales
    power = 1 + prepared.symmetric  # a symmetric block lies in its rows' columns too
    loud = (rows / np.median(rows)) ** power > _LOUD
    if not (last.noise.is_free and last.test.p_values.size and loud.sum() >= _LEAST_ROWS):
        return None
    even = np.full_like(rows, np.median(rows))
    scales = Scales(even, even if prepared.symmetric else columns)
    matrix = Scaled(last.spectrum.matrix.x, *scales, prepared.centring)
    spectrum = spectrum_of(matrix, prepared.symmetric, known.right / scales.columns[:, None])
    start = matrix.unscaled(spectrum.leading(known.rank + 1).times())
    refitted = fit_noise(prepared, replace(last.noise, scales=scales), start).scales
    if np.sum(loud & ((rows / refitted.rows) ** power > _LOUD)) < _LEAST_ROWS:
        return None
    # The columns' scales stay: fitted beside one more component, they would favour it.
    scales = refitted if prepared.symmetric else Scales(refitted.rows, columns)
    second = _round(prepared, replace(last.noise, scales=scales), known, rng)
    p_values, edge = second.test
    stands_out = (
        second.spectrum.values[known.rank] > (_SECOND_LOOK_MARGIN + 2 / len(columns)) * edge
    )
    return second if stands_out and np.any(p_values[:1] <= _SECOND_LOOK_LEVEL) else None
