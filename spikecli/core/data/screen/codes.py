"""Codes for missing values, such as −999, that are too common to be wild cells."""

import re
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.data.plan import entries_of
from spikecli.core.types import Floats

_LEAST_SHARE, _LEAST_CELLS = 0.01, 5
_NINES = re.compile(r"-9+(\.9+)?|99+|999+\.9+")
_FAR = 100
"""Widths of a column beyond which no common value but zero is a measurement."""


class GapCode(NamedTuple):
    """A common `value` that lies outside the rest of its `columns`, in so many `cells`.

    Unless it `is_sure`, a true value would look the same.
    """

    value: float
    columns: Floats
    cells: int
    is_sure: bool

    def removed_from(self, values: Any) -> Any:
        """A copy of an array or of a CSR matrix, with gaps in place of the code."""
        values = values.copy()
        if sparse.issparse(values):
            values.data[(values.data == self.value) & np.isin(values.indices, self.columns)] = (
                np.nan
            )
        else:
            part = values[:, self.columns]
            values[:, self.columns] = np.where(part == self.value, np.nan, part)
        return values


def take_codes(values: Any) -> tuple[Any, list[GapCode]]:
    """The matrix with its sure codes as gaps, and all the codes that it seems to hold."""
    found: list[GapCode] = []
    while True:  # one code can hide another
        codes = _outermost(values)
        if not (sure := [code for code in codes if code.is_sure]):
            return values, found + codes
        found += sure
        for code in sure:
            values = code.removed_from(values)


def _outermost(values: Any) -> list[GapCode]:
    entries = entries_of(values)
    (height, width), ends = entries.shape, np.array(entries.ranges)
    ends[1, ends[0] == ends[1]] = np.nan
    times = np.array([entries.times_seen(end) for end in ends])
    candidates, kinds = np.unique(ends, return_inverse=True)
    counts = np.bincount(kinds.ravel(), times.ravel())
    # A square matrix often has a convention on its diagonal, and its zeros are a graph's.
    least = max(_LEAST_CELLS, _LEAST_SHARE * height * width, 2 * height * (height == width))
    codes = []
    for value in candidates[(counts >= least) & (2 * counts < entries.counts.sum())]:
        if value == 0 and (height == width or entries.stored):
            continue
        columns = np.flatnonzero((ends == value).any(axis=0))
        cells = np.sum(times * (ends == value), axis=0)[columns]
        widths = _widths_outside(value, entries.sample[:, columns])
        is_sure = bool(_NINES.fullmatch(f"{value:g}") or (value and np.median(widths) > _FAR))
        is_possible = np.sum(widths >= 1) > 1 and 2 * cells.sum() < entries.counts[columns].sum()
        if 2 * cells[widths >= 1].sum() > cells.sum() and (is_sure or is_possible):
            codes.append(GapCode(float(value), columns, int(cells.sum()), is_sure))
    return codes


def _widths_outside(value: float, sample: Floats) -> Floats:
    """How far a value lies beyond the others of each column, over their width from 10% to 90%.

    The next step of a scale, such as a 2 beside 0 and 1, lies at no distance.
    """
    rest = np.sort(np.where(sample == value, np.nan, sample), axis=0)
    places = np.outer([0, 0.1, 0.9, 1], np.sum(~np.isnan(rest), axis=0) - 1).round().astype(int)
    low, first, last, high = np.take_along_axis(rest, places, axis=0)
    steps, distance = np.diff(rest, axis=0), np.maximum(low - value, value - high)
    distance *= distance > 1.5 * np.min(steps, axis=0, where=steps > 0, initial=np.inf)
    width = np.where(last > first, last - first, np.where(high > low, high - low, np.inf))
    return np.asarray(np.nan_to_num(distance / width))
