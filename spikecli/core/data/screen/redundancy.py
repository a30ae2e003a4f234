"""Rows and columns that repeat others. They share their noise, which would pass for signal."""

import numpy as np
import scipy.linalg

from spikecli.core.matrix.entries import Entries
from spikecli.core.types import Floats

_LEAST_DIFFERENCES = 4
"""Rows that are equal by chance have neighbours that differ in fewer places. Copies have none."""
_PARTS = 16
"""Two lines are compared by the hashes of so many parts, of which each difference changes one."""
_MOST_NEIGHBOURS = 2000
_SUM_ROUNDING, _STEP_SLACK, _SUM_SHARE = 0.01, 1.5, 0.5
"""Sums may scatter by the first share of the rows' spread, or by the second times what rounding
to the table's step explains, but never by the third times a typical column's sd."""
_DERIVED_ROUNDING, _DERIVED_GAP = 2e-3, 30
_MOST_CHECKED_COLUMNS = 500


def originals(entries: Entries, of_columns: bool) -> Floats:
    """For each line, the line that stands for it: itself, unless it is a copy of an earlier one."""
    count, length = entries.shape[::-1] if of_columns else entries.shape
    if len(np.unique(entries.hashes(1, of_columns))) == count:
        return np.arange(count)
    hashes, least = entries.hashes(min(length, _PARTS), of_columns), min(length, _LEAST_DIFFERENCES)
    _, first, group, counts = np.unique(
        hashes.sum(axis=1), return_index=True, return_inverse=True, return_counts=True
    )
    # A line that differs in fewer places than there are sections agrees in a whole section.
    hashes = hashes[first]
    sections = np.array([hashes[:, start::least].sum(axis=1) for start in range(least)])
    is_alone = np.all([_is_unique(section) for section in sections], axis=0)
    is_copied = is_alone & (counts > 1)
    for tried, index in enumerate(np.flatnonzero(~is_alone & (counts > 1))):
        agrees = (sections == sections[:, [index]]).any(axis=0)
        agrees[index] = False
        near = hashes[np.flatnonzero(agrees)[:_MOST_NEIGHBOURS]]
        is_copied[index] = np.sum(near != hashes[index], axis=1).min() >= least
        if tried > _MOST_NEIGHBOURS // 10 and 2 * is_copied.sum() < tried:
            break  # a table of few levels, in which equal lines are the rule
    return np.where(is_copied[group], first[group], np.arange(count))


def _is_unique(values: Floats) -> Floats:
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    return np.asarray(counts[group] == 1)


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
