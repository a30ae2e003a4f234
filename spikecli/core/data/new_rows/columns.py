"""What a fit did to the columns, kept so that it can be done to new rows."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecli.core.data.plan import entries_of
from spikecli.core.data.screen import wild
from spikecli.core.data.screen.prepared import Columns
from spikecli.core.data.whitened import Whitened
from spikecli.core.types import Floats


@dataclass(frozen=True)
class ColumnMap:
    """From rows in the user's columns and units to centred rows in those of x.

    A cell outside the `tame` range is wild, and so is one of the fit's own wild `codes` outside the
    range `observed`.
    """

    columns: Columns
    means: Floats
    tame: tuple[Floats, Floats]
    observed: tuple[Floats, Floats]
    codes: Floats

    @staticmethod
    def of(whitened: Whitened, values: Any) -> "ColumnMap":
        """`values` is the table that was analysed."""
        prepared, entries = whitened.prepared, entries_of(values)
        if (codes := np.unique(prepared.wild.values)).size:
            entries = entries.with_gaps(prepared.wild.rows, prepared.wild.columns)
        endless = np.full(values.shape[1], np.inf)
        tame = (-endless, endless) if whitened.is_white else wild.tame_range(entries)
        return ColumnMap(prepared.columns, whitened.means, tame, entries.ranges, codes)

    def wild_cells(self, values: Floats) -> Floats:
        """A mask of the cells that are taken for gaps."""
        cells = (values < self.tame[0]) | (values > self.tame[1])
        for row in np.flatnonzero(cells.sum(axis=1) > 1):  # different values bear each other out
            cells[row] &= not np.ptp(values[row, cells[row]])
        outside = (values < self.observed[0]) | (values > self.observed[1])
        return np.asarray(cells | (outside & np.isin(values, self.codes)))

    def deviations(self, values: Floats, keep_wild: bool = False) -> Floats:
        """The modelled columns less their means, with NaN in the gaps that nothing determines."""
        values = values if keep_wild else np.where(self.wild_cells(values), np.nan, values)
        return self.columns.relations.completed(self.columns.standardised(values)) - self.means
