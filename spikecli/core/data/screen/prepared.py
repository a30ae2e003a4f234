"""The part of a matrix that is modelled, and the way back to the user's lines and units."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from spikecli.core.data.findings import Finding
from spikecli.core.data.plan import Plan
from spikecli.core.data.screen.relations import Relations
from spikecli.core.matrix.difference import Cells
from spikecli.core.matrix.entries import CellValues
from spikecli.core.matrix.scaled import Baseline
from spikecli.core.matrix.sparse import Matrix
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Selection:
    """The rows or columns that are modelled. `source` gives the place among those `kept` of every
    line or of its original, and is −1 for a line that was set aside."""

    kept: Floats
    source: Floats

    @staticmethod
    def of(mask: Floats) -> "Selection":
        return Selection(np.flatnonzero(mask), np.where(mask, np.cumsum(mask) - 1, -1))

    @property
    def set_aside(self) -> Floats:
        return self.source < 0

    @property
    def times(self) -> Floats:
        """How often the original holds each kept line."""
        return np.bincount(self.source[self.source >= 0]) * 1.0

    def expand(self, values: Floats, aside: float = 0) -> Floats:
        """Values of the kept lines, along the first axis, carried to every line."""
        if len(self.kept) == len(self.source):
            return values
        every = values[self.source]
        every[self.set_aside] = aside
        return every

    def gather(self, rows: Floats) -> Floats:
        """The kept columns of some `rows`, with each gap filled from a copy if one has a value."""
        kept = rows[:, self.kept]
        copies = np.setdiff1d(np.flatnonzero(~self.set_aside), self.kept)
        lines, which = np.nonzero(
            np.isnan(kept[:, self.source[copies]]) > np.isnan(rows[:, copies])
        )
        kept[lines, self.source[copies[which]]] = rows[lines, copies[which]]
        return kept


@dataclass(frozen=True)
class Columns(Selection):
    """From the user's columns to the modelled ones, x = (value − origin)/unit, and back.

    `offset` is the mean of each column that was set aside. `bounds` are the ends of each column
    where those are hard limits, and else infinite.
    """

    origin: Floats
    unit: Floats
    offset: Floats
    bounds: tuple[Floats, Floats]
    relations: Relations

    def standardised(self, rows: Floats) -> Floats:
        return (self.gather(rows) - self.origin) / self.unit

    def restore_directions(self, vectors: Floats) -> Floats:
        """Changes along the modelled columns, one in each column, in the user's units."""
        return self.expand(vectors * self.unit[:, None])

    def restore(self, x: Floats) -> Floats:
        """A row in the units of x, or several, in the user's columns and units."""
        return self.expand((x * self.unit + self.origin).T).T + self.offset

    def reconcile(self, filled: Floats, gaps: Floats, noise_sd: Floats) -> None:
        """Make the `gaps` of filled rows agree, in place, with their copies and relations."""
        rows = np.flatnonzero(gaps.any(axis=1))
        if not (self.relations.totals.size or self.times.max() > 1):
            return
        x = self.standardised(np.where(gaps[rows], np.nan, filled[rows]))
        unknown = np.isnan(x)
        x = np.where(unknown, self.standardised(filled[rows]), x)
        agreed = self.restore(self.relations.enforced(x, unknown, noise_sd)[0]).clip(*self.bounds)
        filled[rows] = np.where(gaps[rows], agreed, filled[rows])


@dataclass(frozen=True)
class Prepared:
    """The modelled part of a matrix, standardised as x, which is 0 at the `gaps`.

    `floor` is the least noise variance of each column, from the steps between its values. `given`
    is the original with its `wild` cells as gaps, unless that is a large sparse matrix.
    """

    x: Matrix
    gaps: Cells
    symmetric: bool
    is_graph: bool
    plan: Plan
    baseline: Baseline
    rows: Selection
    columns: Columns
    floor: Floats
    findings: tuple[Finding, ...]
    given: Floats | None
    wild: CellValues

    @property
    def shape(self) -> tuple[int, int]:
        return self.x.shape[0], self.x.shape[1]

    @property
    def degrees_of_freedom(self) -> tuple[int, int]:
        """The independent rows and columns that the baseline leaves."""
        rows, columns, _ = self.baseline
        return len(rows) - rows.shape[1], len(columns) - columns.shape[1]

    @property
    def has_gaps(self) -> bool:
        return bool(self.gaps[0].size)

    @property
    def array(self) -> Floats:
        """x, for work that a sparse matrix never gets."""
        assert isinstance(self.x, np.ndarray)
        return self.x

    @property
    def column_counts(self) -> Floats:
        """The entries of each column that are not gaps."""
        return self.shape[0] - np.bincount(self.gaps[1], minlength=self.shape[1])

    @cached_property
    def seen(self) -> Floats:
        mask = np.ones(self.shape, bool)
        mask[self.gaps] = False
        return mask

    def seen_only_at(self, seen: Floats) -> "Prepared":
        rows, columns = np.nonzero(~seen)
        plan = self.plan._replace(route="whole")  # the other takes only a few gaps
        return replace(self, x=self.array * seen, gaps=(rows, columns), plan=plan)

    @cached_property
    def standard_order(self) -> tuple[Floats, Floats]:
        """An order of the rows and signs for the columns that depend on the values alone.

        Random draws that follow them are the same however the table was sorted and coded.
        """
        x, weights = self.array, 1 + np.random.default_rng(0).random((2, self.shape[1]))
        signs = np.where(np.einsum("ij,ij->j", x, np.abs(x)) < 0, -1.0, 1.0)
        keys = x @ (signs * weights[0])
        keys += np.bincount(self.gaps[0], weights[1, self.gaps[1]], len(x))
        return np.argsort(keys), signs

    def rearranged(self, order: Floats, signs: Floats) -> "Prepared":
        """x with its rows in this order, and its columns times these signs."""
        rows, columns = np.nonzero(~self.seen[order]) if self.has_gaps else self.gaps
        baseline = Baseline(self.baseline.rows[order], self.baseline.columns * signs[:, None])
        relations = self.columns.relations._replace(terms=baseline.columns)
        return replace(
            self,
            x=self.array[order] * signs,
            gaps=(rows, columns),
            baseline=baseline,
            columns=replace(self.columns, relations=relations),
        )

    def restore_matrix(self, x: Floats, means: Floats) -> Floats:
        """A matrix in the units of x, with every line of the original. Empty rows get `means`."""
        matrix = self.columns.restore(self.rows.expand(x - means) + means)
        if self.symmetric:
            aside = self.rows.set_aside
            matrix[aside] = matrix[:, aside].T
            matrix = (matrix + matrix.T) / 2
        return np.clip(matrix, *self.columns.bounds, out=matrix)
