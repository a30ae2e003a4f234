"""What a fit did to the columns, kept so that it can be done to new rows, and undone."""

from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from spikecli.core.data.screen import wild
from spikecli.core.data.screen.prepared import Centring, Prepared, Selection
from spikecli.core.data.whitened import Whitened
from spikecli.core.matrix.sparse_entries import entries_of
from spikecli.core.types import Floats

_NEGLIGIBLE_TERM = 0.01
"""A term this far below the largest of its relation is only the rounding of the table."""


@dataclass(frozen=True)
class ColumnMap:
    """From rows in the user's columns and units to centred rows in those of x, and back.

    `prepared` has no rows left. A cell outside the `tame` range is wild, and so is one of the fit's
    own wild `codes` outside the range `observed`.
    """

    prepared: Prepared
    means: Floats
    tame: tuple[Floats, Floats]
    observed: tuple[Floats, Floats]
    codes: Floats
    relations: "Relations"

    @staticmethod
    def of(whitened: Whitened, values: Any) -> "ColumnMap":
        """`values` is the table that was whitened."""
        prepared, entries = whitened.prepared, entries_of(values)
        if (codes := np.unique(prepared.wild.values)).size:
            entries = entries.with_gaps(prepared.wild.rows, prepared.wild.columns)
        no_rows = np.zeros(0, int)
        bare = replace(
            prepared,
            x=np.zeros((0, prepared.shape[1])),
            gaps=(no_rows, no_rows),
            centring=Centring(np.zeros((0, 0)), prepared.centring.columns),
            rows=Selection(no_rows, None),
            given=None,
        )
        observed, endless = entries.ranges, np.full(values.shape[1], np.inf)
        tame = (-endless, endless) if whitened.is_white else wild.tame_range(entries)
        return ColumnMap(bare, whitened.means, tame, observed, codes, Relations.of(whitened))

    def wild_cells(self, values: Floats) -> Floats:
        """A mask of the cells that are taken for gaps."""
        cells = (values < self.tame[0]) | (values > self.tame[1])
        for row in np.flatnonzero(cells.sum(axis=1) > 1):  # different values bear each other out
            cells[row] &= not np.ptp(values[row, cells[row]])
        outside = (values < self.observed[0]) | (values > self.observed[1])
        return np.asarray(cells | (outside & np.isin(values, self.codes)))

    def measured(self, values: Floats) -> Floats:
        """The rows without their wild cells, and with the gaps that a relation determines."""
        return self.relations.completed(np.where(self.wild_cells(values), np.nan, values))

    def deviations(self, measured: Floats) -> Floats:
        """The modelled columns less their means, with NaN in the gaps."""
        prepared = self.prepared
        return (measured[:, prepared.columns.kept] - prepared.origin) / prepared.unit - self.means

    def restore(self, deviations: Floats, measured: Floats) -> Floats:
        """Estimated `deviations` of the `measured` rows, in the user's columns and units.

        A row may show that an end of a column's range was no limit.
        """
        prepared, (low, high) = self.prepared, self.prepared.bounds
        rows = prepared.restore_directions(deviations.T).T + prepared.restore_means(self.means)
        return np.asarray(np.clip(rows, np.fmin(low, measured), np.fmax(high, measured)))


class Relations(NamedTuple):
    """Every row satisfies `terms` @ row = `totals`. `noise` is the sd of each column."""

    terms: Any
    totals: Floats
    noise: Floats

    @staticmethod
    def of(whitened: Whitened) -> "Relations":
        """The equations of the copied and derived columns, and that of a constant sum."""
        prepared = whitened.prepared
        sums = [one.numbers[0] for one in prepared.findings if one.code == "constant_sum"]
        columns, width = prepared.columns, len(prepared.offset)
        redundant = np.setdiff1d(np.flatnonzero(~columns.set_aside), columns.kept)
        identity = sparse.eye_array(width, format="csr")
        mixing, totals = columns.mixing[redundant], prepared.offset[redundant]
        if redundant.size:
            sizes = abs(mixing) @ sparse.diags_array(prepared.unit)
            relative = sparse.diags_array(1 / sizes.max(axis=1).toarray().ravel()) @ sizes
            real = mixing * (relative > _NEGLIGIBLE_TERM)
            totals, mixing = totals + (mixing - real) @ prepared.origin, real
        parts = sparse.vstack([mixing, sparse.csr_array(-np.ones((len(sums), len(columns.kept))))])
        own = sparse.vstack([identity[redundant], sparse.csr_array((len(sums), width))])
        terms = sparse.csr_array(own - parts @ identity[columns.kept])
        terms.eliminate_zeros()
        return Relations(terms, np.append(totals, sums), whitened.user_scales.columns)

    def completed(self, values: Floats) -> Floats:
        """The rows with the gaps that a relation determines."""
        values, gaps = values.copy(), np.isnan(values)
        if not (self.totals.size and gaps.any()):
            return values
        lacking = self.totals - np.nan_to_num(values) @ self.terms.T
        is_solvable = gaps @ (self.terms != 0).T.astype(float) == 1
        for index in np.flatnonzero(is_solvable.any(axis=0)):
            relation, rows = self.terms[[index]], np.flatnonzero(is_solvable[:, index])
            term = gaps[np.ix_(rows, relation.indices)].argmax(axis=1)
            values[rows, relation.indices[term]] = lacking[rows, index] / relation.data[term]
        return values

    def enforce(self, filled: Floats, gaps: Floats, bounds: tuple[Floats, Floats]) -> None:
        """Move the `gaps` of filled rows, in place and as little as will satisfy the relations."""
        if not (self.totals.size and gaps.any()):
            return
        columns = np.unique(self.terms.indices)
        terms, free = self.terms[:, columns].toarray(), gaps[:, columns] * self.noise[columns]
        low, high = (end[columns] for end in bounds)
        for row in np.flatnonzero(free.any(axis=1)):
            values, moving = filled[row, columns], np.flatnonzero(free[row])
            design = terms[:, moving] * free[row, moving]
            steps = free[row, moving] * np.linalg.lstsq(design, self.totals - terms @ values)[0]
            filled[row, columns[moving]] = (values[moving] + steps).clip(low[moving], high[moving])
