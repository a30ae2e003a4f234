"""Rows and columns that repeat others. They share their noise, which would pass for signal."""

import numpy as np
import scipy.linalg

from spikecli.core.linalg.low_rank import row_strips
from spikecli.core.types import Floats

_LEAST_DIFFERENCES = 4
"""Rows that are equal by chance have neighbours that differ in fewer places. Copies have none."""
_MOST_NEIGHBOURS = 2000
_SUM_ROUNDING, _STEP_SLACK, _SUM_SHARE = 0.01, 1.5, 0.5
"""Sums may scatter by the first share of the rows' spread, or by the second times what rounding
to the table's step explains, but never by the third times a typical column's sd."""
_DERIVED_ROUNDING, _DERIVED_GAP = 2e-3, 30
_MOST_CHECKED_COLUMNS = 500


def originals(values: Floats) -> Floats:
    """For each row, the row that stands for it: itself, unless it is a copy of an earlier one."""
    parts = min(values.shape[1], _LEAST_DIFFERENCES)
    hashes = _part_hashes(values, parts)
    _, first, group, counts = np.unique(
        hashes.sum(axis=1), return_index=True, return_inverse=True, return_counts=True
    )
    is_copied = np.zeros(len(first), bool)
    for index in np.flatnonzero(counts > 1):
        # A row that differs in fewer places than there are parts agrees in a whole part.
        agrees = (hashes[first] == hashes[first[index]]).any(axis=1)
        agrees[index] = False
        near, row = values[first[agrees][:_MOST_NEIGHBOURS]], values[first[index]]
        differences = np.sum((near != row) & ~(np.isnan(near) & np.isnan(row)), axis=1)
        if differences.min(initial=parts) >= parts:
            is_copied[index] = True
        elif index > _MOST_NEIGHBOURS // 10 and not is_copied.any():
            break  # a table of few levels, in which equal rows are the rule
    return np.where(is_copied[group], first[group], np.arange(len(values)))


def _part_hashes(values: Floats, parts: int) -> Floats:
    """A hash of every `parts`-th entry of each row, for each offset."""
    keys = np.random.default_rng(0).integers(2**63, size=values.shape[1], dtype=np.uint64) * 2 + 1
    hashes = np.empty((len(values), parts), np.uint64)
    for strip in row_strips(values):
        bits = np.fmin(values[strip] + 0.0, np.inf).view(np.uint64)  # one zero, and one NaN
        bits ^= bits >> 31  # whole numbers differ in their high bits alone
        bits *= keys
        for part in range(parts):
            hashes[strip, part] = bits[:, part::parts].sum(axis=1)
    return hashes


def has_constant_sum(rows: Floats) -> bool:
    """Whether complete `rows` all have one sum, as shares and re-referenced recordings do."""
    scatter, sd = rows.sum(axis=1).std(), rows.std(axis=0)
    if scatter > _SUM_SHARE * np.median(sd):  # a few columns in a large unit hide the others
        return False
    step = np.diff(np.unique(rows)).min(initial=np.inf)
    rounding = _STEP_SLACK * step * (len(sd) / 12) ** 0.5
    return bool(scatter < max(_SUM_ROUNDING * np.linalg.norm(sd), rounding))


def derived_columns(rows: Floats) -> tuple[Floats, Floats]:
    """Columns of complete `rows` that are linear in the others, such as a total.

    Returns their indices, and their coefficients on the other columns. If many are, the matrix is
    simply of low rank, and none is returned.
    """
    count, width = rows.shape
    nothing = np.zeros(0, int), np.zeros((width, 0))
    if not 3 <= width <= min(count // 2, _MOST_CHECKED_COLUMNS) or not (sd := rows.std(0)).all():
        return nothing
    squares, vectors = np.linalg.eigh(np.corrcoef(rows.T))
    sizes = np.sqrt(np.maximum(squares, 1e-14))
    exact = int(np.sum(sizes < _DERIVED_ROUNDING))
    if not 0 < exact <= width // 3 or sizes[exact] < _DERIVED_GAP * sizes[exact - 1]:
        return nothing
    # The largest coefficient of a relation belongs to its total. Of equals, the later one goes.
    relations = vectors[:, :exact].T
    pivots = scipy.linalg.qr(relations * np.linspace(1, 1.01, width), mode="r", pivoting=True)[1]
    derived = np.sort(pivots[:exact])
    relations = relations / sd
    coefficients = -np.linalg.solve(relations[:, derived], relations)
    return derived, np.delete(coefficients, derived, axis=1).T
