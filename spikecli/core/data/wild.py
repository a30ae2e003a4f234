"""Wild cells: the few entries that are typing errors or codes for a gap, and not measurements."""

import numpy as np
from scipy import sparse

from spikecli.core.linalg.low_rank import row_strips
from spikecli.core.types import Floats

_MOST_SHARE = 0.02
_STEP = 8
"""Skewed data thin out gradually. A step of 4 in the sorted distances occurs in up to 16% of
clean tables, and one of 8 in under 1%."""
_NEGATIVE_CODE = -9
_MOST_CODES = 2
"""Cells of so few values are codes wherever they lie."""
_SAMPLE_ENTRIES, _SAMPLE_ROWS = 1_000_000, 200
_MOST_LEVELS = 12


def sample_rows(values: Floats) -> Floats:
    """Evenly spaced rows of a large matrix, enough to give each column's centre and spread."""
    return values[:: max(min(values.size // _SAMPLE_ENTRIES, len(values) // _SAMPLE_ROWS), 1)]


def column_medians(values: Floats) -> Floats:
    """The median of each column's observed entries, and 0 for a column with none."""
    ordered, counts = np.sort(values, axis=0), np.sum(~np.isnan(values), axis=0)
    middle = np.take_along_axis(ordered, np.array([(counts - 1) // 2, counts // 2]), axis=0)
    return np.nan_to_num(middle.mean(axis=0))


def _yardsticks(values: Floats) -> tuple[Floats, Floats, float]:
    """Each column's median, one over its typical distance from it, and the share off it."""
    centre = column_medians(sample := sample_rows(values))
    distances = np.abs(sample - centre)
    spread = column_medians(np.where(distances > 0, distances, np.nan))
    weight = np.divide(1, spread, out=np.zeros_like(spread), where=spread > 0)
    return centre, weight, np.count_nonzero(distances > 0) / sample.size


def tame_range(values: Floats) -> tuple[Floats, Floats]:
    """The ends of each column beyond which a further cell would be wild, among tame `values`."""
    centre, weight, _ = _yardsticks(values)
    ends = np.array([np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)])
    furthest = np.nanmax(np.abs(ends - centre) * weight)
    reach = np.divide(_STEP * furthest, weight, out=np.full_like(weight, np.inf), where=weight > 0)
    least = np.nextafter(_NEGATIVE_CODE, 0) if np.nanmin(ends) >= 0 else -np.inf
    return np.maximum(centre - reach, least), centre + reach


def wild_cells(values: Floats) -> Floats:
    """A mask of the cells that stand far beyond all the others, in their columns' own units."""
    centre, weight, share = _yardsticks(values)
    wild = _beyond_a_step(values, centre, weight, share)
    if len(np.unique(values[wild])) > _MOST_CODES:
        wild &= ~_in_blocks(wild)
    wild |= _negative_code(values)
    if wild.any():  # the same code may stand out less in a wider column
        suspect = np.isin(values, values[wild])
        rest = np.where(suspect | np.isnan(values), centre, values)
        wild |= suspect & ((values < rest.min(axis=0)) | (values > rest.max(axis=0)))
    return wild


def _beyond_a_step(values: Floats, centre: Floats, weight: Floats, share: float) -> Floats:
    """Cells above the last large step among the greatest distances from the median."""
    distances = np.empty(values.shape, np.float32)
    for strip in row_strips(values):
        distances[strip] = np.fmin(np.fmax(np.abs(values[strip] - centre) * weight, 0), 1e37)
    # A typical distance is 1, so a step can only lie above the cells that are nearer than this.
    far = np.sort(distances[distances > _STEP])[::-1]
    below = np.max(distances, where=distances <= _STEP, initial=0)
    top = np.append(far, below)[: int(_MOST_SHARE * share * values.size) + 2]
    steps = np.flatnonzero(top[:-1] > _STEP * top[1:])
    return distances >= (top[steps[-1]] if steps.size else np.inf)


def _in_blocks(cells: Floats) -> Floats:
    """Those that fill most of a row, or a block of several: a loud row, or a sparse signal."""
    flags, counts = sparse.csr_array(cells, dtype=int), cells.sum(axis=1)
    shared = (flags @ flags.T).tocoo()
    (row, other), overlap = shared.coords, shared.data
    alike = (row != other) & (overlap >= 2) & (2 * overlap >= counts[row])
    partners = sparse.csr_array((overlap[alike], (row[alike], other[alike])), shared.shape)
    is_loud = (2 * counts > cells.shape[1]) & (counts > _MOST_CODES)
    return cells & (((partners @ flags).toarray() > 0) | is_loud[:, None])


def _negative_code(values: Floats) -> Floats:
    """One value such as −99, in a table that has no other negative number."""
    negative = values < 0
    if 0 < np.count_nonzero(negative) <= _MOST_SHARE * values.size:
        codes = values[negative]
        if codes.min() == codes.max() <= _NEGATIVE_CODE:
            return negative
    return np.zeros_like(negative)


def value_apart(values: Floats) -> float | None:
    """In a table of a few levels, one that is further from the rest than they are wide.

    It may be a code for a gap, such as 9 among 0, 1 and 2, but is too common to be taken for one.
    """
    levels = np.unique(sample_rows(values))
    levels = levels[~np.isnan(levels)]
    if 3 <= len(levels) <= _MOST_LEVELS:
        for odd, nearest, furthest in (levels[[-1, -2, 0]], levels[[0, 1, -1]]):
            if abs(odd - nearest) >= max(abs(nearest - furthest), 2 * np.diff(levels).min()):
                return float(odd)
    return None
