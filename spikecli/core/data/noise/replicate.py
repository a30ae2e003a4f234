"""A second measurement of a matrix: the difference shows the noise, and the mean has half of it."""

import numpy as np

from spikecli.core.data.noise.residual import Residual
from spikecli.core.data.noise.scales import NO_SPARSE_COLUMNS, Scales, fit_level, fit_scales
from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.matrix.difference import DenseDifference
from spikecli.core.types import Floats
from spikecli.errors import InputError


def average(first: Floats, second: Floats) -> tuple[Floats, float]:
    """The mean of what was seen of each entry, and the share of the noise that is left in it."""
    both = (first + second) / 2
    mean = np.where(np.isnan(both), np.fmax(first, second), both)
    return mean, float(1 - 0.5 * np.sum(~np.isnan(both)) / np.sum(~np.isnan(mean)))


def replicate_noise(difference: Floats, prepared: Prepared, shape: Scales | None) -> Scales:
    """The noise of one measurement in the units of x: a multiple of `shape`, if that is given."""
    symmetric = prepared.symmetric
    values = difference[np.ix_(prepared.rows.kept, prepared.columns.kept)]
    values /= prepared.columns.unit * 2**0.5
    seen = ~np.isnan(values) & prepared.seen
    if symmetric:
        np.fill_diagonal(seen, False)
    values, counts = np.where(seen, values, 0), seen.sum(axis=0)
    # A shift of the baseline between the two is not noise.
    shift = (
        values.sum() / max(seen.sum(), 1) if symmetric else values.sum(0) / np.maximum(counts, 1)
    )
    values = seen * (values - shift)
    if not np.abs(values).max() > 1e-12:
        raise InputError("the replicate differs from the matrix by no noise", "replicate")
    freedom = np.maximum(counts - (not symmetric), 0)
    formed = DenseDifference.formed(values)
    residual = Residual(formed, seen.sum(axis=1) + 1e-9, freedom + 1e-9, np.maximum(counts, 1))
    level = fit_level(residual, shape or Scales(*map(np.ones, values.shape)), symmetric)
    if shape is not None:
        return level
    rows, columns = fit_scales(residual, level, symmetric, np.zeros(1), NO_SPARSE_COLUMNS)[0]
    # Columns that the two do not both show, or in which they agree, take the typical noise.
    shown = symmetric | (values.any(axis=0) & (freedom > 1))
    return Scales(rows, np.where(shown, columns, np.median(columns[shown])))
