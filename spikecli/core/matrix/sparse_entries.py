"""The entries of a large sparse matrix, of which only the stored ones are ever visited."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from math import comb
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.matrix import entries
from spikecli.core.matrix.difference import Cells
from spikecli.core.matrix.entries import CellTest, CellValues, Entries, RobustScale, Standardised
from spikecli.core.matrix.sparse import Block, Matrix, SparseMatrix, in_threads
from spikecli.core.types import Floats

_LEAST_SAMPLE_ROWS = 5
_PER_COLUMN = 50
"""Non-zeros from which a column's typical size is judged."""
_ENTRY_SHARE = 0.25
"""One of m non-zeros has the size √(rows/m) once its column is standardised. Beyond this share of
the noise's edge, two that meet by chance make a component, or hide one by raising the null."""
_ODD = np.uint64(0x9E3779B97F4A7C15)
_RESOLVED = 1e-6
"""A column's least variance over its mean square, at which a fourth power keeps four digits."""
_POWERS: tuple[Callable[[Floats], Floats], ...] = (
    lambda x: x,
    np.square,
    lambda x: np.square(x) * x,
    lambda x: np.square(np.square(x)),
)


@dataclass(frozen=True)
class SparseEntries(Entries):
    values: SparseMatrix

    @staticmethod
    def of(matrix: Any) -> "SparseEntries":
        return SparseEntries(SparseMatrix.of(matrix))

    @cached_property
    def non_zeros(self) -> Floats:
        """In each column, with its gaps."""
        return self.values.mapped(lambda data: (data != 0) * 1.0, 0).T @ np.ones(self.shape[0])

    @cached_property
    def ranges(self) -> tuple[Floats, Floats]:
        low, high = np.full((2, self.shape[1]), np.inf) * [[1], [-1]]
        for block in self.values.blocks:
            seen = ~np.isnan(block.data) if self.gaps[0].size else np.s_[:]
            np.minimum.at(low, block.indices[seen], block.data[seen])
            np.maximum.at(high, block.indices[seen], block.data[seen])
        has_zero = self.non_zeros < self.shape[0]
        np.minimum(low, 0, out=low, where=has_zero)
        np.maximum(high, 0, out=high, where=has_zero)
        return np.where(low <= high, low, np.nan), np.where(low <= high, high, np.nan)

    @cached_property
    def gaps(self) -> Cells:
        rows, columns, _ = self.where(lambda values, _: np.isnan(values))
        kept_rows, kept_columns = self.values.rows.kept, self.values.columns.kept
        inside = np.isin(rows, kept_rows) & np.isin(columns, kept_columns)
        return kept_rows.searchsorted(rows[inside]), kept_columns.searchsorted(columns[inside])

    @cached_property
    def sample(self) -> Floats:
        return self.values[:: entries.sample_step(self.shape, _LEAST_SAMPLE_ROWS)]

    @property
    def means(self) -> Floats:
        return self.values.without_nan().T @ np.ones(self.shape[0]) / np.maximum(self.counts, 1)

    @cached_property
    def robust_scale(self) -> RobustScale:
        """A column that is mostly zero has the median 0, and its non-zeros give its spread."""
        height, width = self.shape
        chances = _PER_COLUMN / np.maximum(self.non_zeros, 1)
        lots = np.random.default_rng(0).random(height)

        def drawn(block: Block) -> tuple[Floats, Floats, Floats]:
            return block.cells(block.by_entry(lots) < chances[block.indices])

        found = CellValues.joined(in_threads(drawn, self.values.blocks))
        found = found.take(np.abs(found.values) > 0)
        centre, spread = np.zeros(width), _medians(found.columns, np.abs(found.values), width)
        if (full := np.flatnonzero(2 * self.non_zeros >= height)).size:
            part = self.values.take(np.arange(height), full)
            sample = part[:: entries.sample_step(part.shape)]
            centre[full] = entries.column_medians(sample)
            spread[full] = entries.robust_scale_of(sample, centre[full]).spread
        return RobustScale(centre, spread, self.non_zeros.sum() / self.values.size)

    def where(self, test: CellTest) -> CellValues:
        def found(block: Block) -> tuple[Floats, Floats, Floats]:
            return block.cells(test(block.data, block.indices))

        return CellValues.joined(in_threads(found, self.values.blocks))

    def times_seen(self, ends: Floats) -> Floats:
        times = self.shape[0] - self.non_zeros
        if ends.any():
            columns = self.where(lambda values, columns: values == ends[columns]).columns
            times = np.where(ends == 0, times, np.bincount(columns, minlength=len(ends)))
        return times

    def with_gaps(self, rows: Floats, columns: Floats) -> "SparseEntries":
        return SparseEntries(self.values.overwritten(rows, columns, np.nan))

    def mirrored(self) -> "SparseEntries":
        rows, columns = self.gaps
        whole = sparse.vstack([block.array(self.shape[1]) for block in self.values.blocks], "csr")
        whole[rows, columns] = whole[columns, rows]
        return SparseEntries.of(whole)

    def take(self, rows: Floats, columns: Floats) -> "SparseEntries":
        whole = (len(rows), len(columns)) == self.shape
        return self if whole else SparseEntries(self.values.take(rows, columns))

    def hashes(self, parts: int, of_columns: bool) -> Floats:
        """Equal lines add up the same numbers in the same order, so their sums are equal."""
        scrambled = self.values.mapped(lambda data: (entries.mixed_bits(data) * _ODD) / 2.0**64, 0)
        scrambled = scrambled.T if of_columns else scrambled
        places = np.arange(scrambled.shape[1])
        keys = np.zeros((len(places), parts))
        keys[places, places % parts] = 1 + np.random.default_rng(0).random(len(places))
        return np.ascontiguousarray(scrambled @ keys).view(np.uint64)

    def standardised(self, shift: bool, one_unit: bool) -> Standardised:
        """Nothing is subtracted, so the deviations are those from zero."""
        x = self.values.without_nan()
        totals = x.mapped(np.abs, 1).T @ np.ones(len(x))
        unit = self.units(totals, one_unit)
        return Standardised(x.scaled(1, 1 / unit), np.zeros_like(unit), unit)

    @property
    def stored(self) -> int:
        return int(self.non_zeros.sum())

    def rare_columns(self, by_non_zeros: bool) -> Floats:
        if not by_non_zeros:
            return super().rare_columns(by_non_zeros)
        (height, width), sizes = self.shape, np.sort(self.non_zeros)[::-1]
        # Columns that are set aside lower the edge, which then asks more of the others.
        edges = height**0.5 + np.arange(1, width + 1) ** 0.5
        enough = sizes[sizes >= height / (_ENTRY_SHARE * edges) ** 2]
        return self.non_zeros < (enough[-1] if 2 * enough.sum() > sizes.sum() else 0)


def _medians(groups: Floats, values: Floats, count: int) -> Floats:
    """Of the values of each of `count` groups, and 0 for one with none."""
    ordered = np.append(values[np.lexsort((values, groups))], 0)
    sizes = np.bincount(groups, minlength=count)
    starts = np.cumsum(sizes) - sizes
    return (ordered[starts + (sizes - 1) // 2] + ordered[starts + sizes // 2]) / 2 * (sizes > 0)


class Moments(NamedTuple):
    """Of the standardised entries, zeros included: the columns' mean squared `skewness`, and each
    row's (Σz²)²/Σz⁴, the number of equal entries that would make up its sum of squares."""

    skewness: float
    row_evenness: Floats

    @staticmethod
    def of(x: Matrix) -> "Moments | None":
        """By the binomial theorem, from products with the powers of x. An array needs none, since
        its residuals can be formed."""
        if not isinstance(x, SparseMatrix):
            return None
        powers = [x.mapped(power, degree + 1) for degree, power in enumerate(_POWERS)]
        mean, second, third = (power.T @ np.full(len(x), 1 / len(x)) for power in powers[:3])
        variance = np.maximum(second - mean**2, _RESOLVED * second)
        skewness = (third - 3 * mean * second + 2 * mean**3) / variance**1.5

        sums = np.zeros((len(x), 2))
        for degree in range(5):
            terms = [
                comb(order, degree) * (-mean) ** max(order - degree, 0) / variance ** (order / 2)
                for order in (2, 4)
            ]
            weights = np.column_stack(terms)
            sums += powers[degree - 1] @ weights if degree else weights.sum(axis=0)
        squares, fourths = np.abs(sums.T)
        return Moments(float(np.mean(skewness**2)), squares**2 / (fourths + 1e-300))
