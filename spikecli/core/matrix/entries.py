"""The entries of a matrix as it was given, dense or sparse, behind one set of questions."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from spikecli.core.linalg.low_rank import row_strips
from spikecli.core.matrix.difference import Cells
from spikecli.core.matrix.sparse import Matrix
from spikecli.core.types import Floats

CellTest = Callable[[Floats, Any], Floats]
"""From values, and an index of their columns, to a mask of the values."""

SAMPLE_ENTRIES, _SAMPLE_ROWS = 1_000_000, 200
_LEAST_ENTRIES, _RARE_SHARE = 4, 0.1
"""A column with fewer entries than both must stand for so many gaps that its noise hides all."""
_TELLING_COLUMNS = 64
"""Rows that are not copies nearly always differ in some of this many columns."""


class CellValues(NamedTuple):
    """Some cells, in the order of their rows."""

    rows: Floats
    columns: Floats
    values: Floats

    @staticmethod
    def joined(parts: Any) -> "CellValues":
        nothing = np.zeros(0, int), np.zeros(0, int), np.zeros(0)
        return CellValues(*map(np.concatenate, zip(nothing, *parts, strict=True)))

    def take(self, chosen: Floats) -> "CellValues":
        return CellValues(*(each[chosen] for each in self))


class RobustScale(NamedTuple):
    """Each column's median, the median distance from it of the entries that differ from it, and the
    share of all entries that do."""

    centre: Floats
    spread: Floats
    share: float


class Standardised(NamedTuple):
    """x = (value − origin)/unit, and 0 at the gaps."""

    x: Matrix
    origin: Floats
    unit: Floats


class Entries(ABC):
    """A matrix with NaN in its gaps. Nothing writes to it."""

    values: Matrix

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    @abstractmethod
    def ranges(self) -> tuple[Floats, Floats]:
        """The least and the greatest entry of each column, and NaN for an empty one."""

    @property
    @abstractmethod
    def gaps(self) -> Cells: ...

    @property
    def counts(self) -> Floats:
        """The entries of each column that are not gaps."""
        return self.shape[0] - np.bincount(self.gaps[1], minlength=self.shape[1])

    @property
    @abstractmethod
    def sample(self) -> Floats:
        """Evenly spaced rows, as an array."""

    @property
    @abstractmethod
    def means(self) -> Floats:
        """Of each column's entries."""

    @property
    @abstractmethod
    def robust_scale(self) -> RobustScale: ...

    @abstractmethod
    def where(self, test: CellTest) -> CellValues:
        """The cells that pass. The zeros that a sparse matrix leaves out are not tried."""

    @abstractmethod
    def times_seen(self, ends: Floats) -> Floats:
        """How often each column holds its own one of these values."""

    @abstractmethod
    def with_gaps(self, rows: Floats, columns: Floats) -> "Entries": ...

    @abstractmethod
    def mirrored(self) -> "Entries":
        """With each gap of a symmetric matrix filled from its mirror."""

    @abstractmethod
    def take(self, rows: Floats, columns: Floats) -> "Entries":
        """Some lines, of which `ranges`, `robust_scale` and single cells cannot be asked."""

    @abstractmethod
    def hashes(self, parts: int, of_columns: bool) -> Floats:
        """For each line, a hash of every `parts`-th entry from each offset. With one part, lines
        that differ may share their hash."""

    @abstractmethod
    def standardised(self, shift: bool, one_unit: bool) -> Standardised:
        """In units of each column's mean absolute deviation from its median."""

    def units(self, deviations: Floats, one_unit: bool) -> Floats:
        """The columns' mean deviations, from their sums, or the mean of those for all."""
        means = deviations / self.counts
        return np.full_like(means, means.mean()) if one_unit else means

    @property
    def stored(self) -> int | None:
        """The number of non-zeros, if only those are stored."""
        return None

    def rare_columns(self, by_non_zeros: bool) -> Floats:
        """The columns with too few entries, or non-zeros, to show their noise. They never hold
        half of all."""
        rare = self.counts < min(_LEAST_ENTRIES, _RARE_SHARE * self.shape[0])
        return rare & (2 * self.counts[rare].sum() < self.counts.sum())


@dataclass(frozen=True)
class DenseEntries(Entries):
    values: Floats

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        return np.fmin.reduce(self.values, axis=0), np.fmax.reduce(self.values, axis=0)

    @cached_property
    def gaps(self) -> Cells:
        if not np.isnan(self.values.max()):
            return np.zeros(0, int), np.zeros(0, int)
        rows, columns = np.divmod(np.flatnonzero(np.isnan(self.values)), self.shape[1])
        return rows, columns

    @property
    def sample(self) -> Floats:
        return sample_rows(self.values)

    @property
    def means(self) -> Floats:
        return np.asarray(np.nansum(self.values, axis=0) / np.maximum(self.counts, 1))

    @cached_property
    def medians(self) -> Floats:
        return column_medians(self.sample)

    @cached_property
    def robust_scale(self) -> RobustScale:
        return robust_scale_of(self.sample, self.medians)

    def where(self, test: CellTest) -> CellValues:
        def found(strip: slice) -> tuple[Floats, Floats, Floats]:
            places = np.flatnonzero(test(self.values[strip], np.s_[:]))
            rows, columns = np.divmod(places + strip.start * self.shape[1], self.shape[1])
            return rows, columns, self.values[rows, columns]

        return CellValues.joined(map(found, row_strips(self.values)))

    def times_seen(self, ends: Floats) -> Floats:
        return np.asarray(np.sum(self.values == ends, axis=0, dtype=np.int32))

    def with_gaps(self, rows: Floats, columns: Floats) -> "DenseEntries":
        values = self.values.copy()
        values[rows, columns] = np.nan
        return DenseEntries(values)

    def mirrored(self) -> "DenseEntries":
        return DenseEntries(np.where(np.isnan(self.values), self.values.T, self.values))

    def take(self, rows: Floats, columns: Floats) -> "DenseEntries":
        if (len(rows), len(columns)) == self.shape:
            return self
        return DenseEntries(self.values[np.ix_(rows, columns)])

    def hashes(self, parts: int, of_columns: bool) -> Floats:
        values = self.values.T if of_columns else self.values
        if parts == 1:
            values = values[:, :: max(values.shape[1] // _TELLING_COLUMNS, 1)]
        keys = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64)
        hashes = np.empty((len(values), parts), np.uint64)
        for strip in row_strips(values):
            bits = mixed_bits(values[strip]) * (2 * keys + 1)
            for part in range(parts):
                hashes[strip, part] = bits[:, part::parts].sum(axis=1)
        return hashes

    def standardised(self, shift: bool, one_unit: bool) -> Standardised:
        values, median, total = self.values, self.medians, np.zeros(self.shape[1])
        add = np.nansum if self.gaps[0].size else np.sum
        for strip in row_strips(values):
            total += add(np.abs(values[strip] - median), axis=0)
        unit = self.units(total, one_unit)
        x, origin = np.empty(values.shape), median * shift
        for strip in row_strips(values):
            np.divide(np.subtract(values[strip], origin, out=x[strip]), unit, out=x[strip])
        x[self.gaps] = 0
        return Standardised(x, origin, unit)


def sample_step(shape: tuple[int, ...], least_rows: int = _SAMPLE_ROWS) -> int:
    return max(min(shape[0] * shape[1] // SAMPLE_ENTRIES, shape[0] // least_rows), 1)


def sample_rows(values: Floats) -> Floats:
    """Evenly spaced rows of a large matrix, enough to give each column's centre and spread."""
    return values[:: sample_step(values.shape)]


def column_medians(values: Floats) -> Floats:
    """The median of each column's observed entries, and 0 for a column with none."""
    ordered, counts = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    middle = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0)
    return np.nan_to_num(middle.mean(axis=0))


def robust_scale_of(sample: Floats, medians: Floats) -> RobustScale:
    distances = np.abs(sample - medians)
    spread = column_medians(np.where(distances > 0, distances, np.nan))
    return RobustScale(medians, spread, np.count_nonzero(distances > 0) / max(sample.size, 1))


def mixed_bits(values: Floats) -> Floats:
    """The bits of each value, with one pattern for any zero and one for any NaN."""
    bits = np.fmin(values + 0.0, np.inf).view(np.uint64)
    bits ^= bits >> 31  # whole numbers differ in their high bits alone
    return bits
