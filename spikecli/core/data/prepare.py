"""From the matrix as given to the part of it that can be modelled."""

from typing import Any

import numpy as np
from scipy import sparse

from spikecli.core.data import redundancy, wild
from spikecli.core.data.findings import Code, Finding
from spikecli.core.data.prepared import Centring, Prepared, Selection, are_many
from spikecli.core.data.symmetric import is_graph
from spikecli.core.linalg.low_rank import row_strips
from spikecli.core.types import Floats
from spikecli.errors import InputError

LEAST_ROWS, LEAST_COLUMNS = 3, 2
_LEAST_COMPLETE_ROWS = 5


def prepare(
    values: Floats,
    symmetric: bool,
    center: bool | None = None,
    white: bool = False,
    merge_columns: bool = True,
) -> Prepared:
    """Set aside what is not a measurement, count repeated lines once, and standardise.

    `center` defaults to column means for a table and to the degrees for a graph. Columns get a
    unit each, unless the noise is `white`. Then only signal can be large, so wild cells stay.
    """
    findings: list[Finding] = []
    if symmetric and np.isnan(values.max()):
        values = np.where(np.isnan(values), values.T, values)
    graph = symmetric and center is not False and is_graph(values)
    if not graph:
        values = _without_wild_cells(values, symmetric, white, findings)
    if symmetric and not _varies_off_diagonal(values):
        raise InputError("the matrix is constant but for its diagonal, so it has no components")
    low, high = np.fmin.reduce(values, axis=0), np.fmax.reduce(values, axis=0)
    columns = Selection.of(high > low)
    rows = columns if symmetric else Selection.of(_has_entries(values, high > low))
    _note(findings, "constant_columns", columns=np.flatnonzero(high == low))
    _note(findings, "empty_columns", columns=np.flatnonzero(np.isnan(low)))
    if len(rows.kept) < LEAST_ROWS or len(columns.kept) < LEAST_COLUMNS:
        raise InputError(
            f"telling signal from noise needs at least {LEAST_ROWS} rows, and {LEAST_COLUMNS} "
            f"columns that vary; it has {len(rows.kept) if columns.kept.size else len(values)} "
            f"and {len(columns.kept)}"
        )
    offset, closure = np.where(high > low, 0, low), None

    def part() -> Floats:
        whole = (len(rows.kept), len(columns.kept)) == values.shape
        return values if whole else values[np.ix_(rows.kept, columns.kept)]

    if not symmetric:
        _note(findings, "empty_rows", rows=np.flatnonzero(rows.set_aside))
        rows, copies = _without_copies(rows, part(), LEAST_ROWS)
        _note(findings, "copied_rows", rows=copies)
    if merge_columns and not symmetric:
        columns, copies = _without_copies(columns, part().T, LEAST_COLUMNS)
        _note(findings, "copied_columns", columns=copies)
        complete = _complete_rows(part())
        if len(complete) < _LEAST_COMPLETE_ROWS or complete.shape[1] <= LEAST_COLUMNS:
            pass
        elif redundancy.has_constant_sum(complete):
            if center is not False and not are_many(np.nonzero(np.isnan(part())), part().shape):
                are_shares = low[columns.kept].min() >= 0 and not white
                closure = np.nanmean(part(), axis=0) if are_shares else np.ones(len(columns.kept))
                closure /= closure.sum()
                findings.append(Finding("constant_sum", numbers=(complete.sum(axis=1).mean(),)))
        elif not white:
            columns, offset = _without_derived(columns, offset, complete, findings)

    centred = graph or (not symmetric if center is None else center)
    x, gaps, origin, unit = _standardise(part(), centred and not symmetric, white or symmetric)
    pattern = x.sum(axis=1, keepdims=True) if graph else np.ones((len(x), int(centred)))
    across = np.zeros((len(unit), 0)) if closure is None else (closure / unit)[:, None]
    if graph:
        findings.append(Finding("graph"))
    if not symmetric and _is_nearly_symmetric(values):
        findings.append(Finding("nearly_symmetric"))
    if gaps[0].size:
        findings.append(Finding("gaps", numbers=(gaps[0].size, gaps[0].size / x.size)))
    return Prepared(
        x,
        gaps,
        symmetric,
        Centring(pattern, pattern if symmetric else across),
        origin,
        unit,
        rows,
        columns,
        offset,
        _bounds(values, low, high, symmetric),
        closure,
        tuple(findings),
    )


def _note(findings: list[Finding], code: Code, rows: Any = (), columns: Any = ()) -> None:
    if len(rows) or len(columns):
        findings.append(Finding(code, tuple(map(int, rows)), tuple(map(int, columns))))


def _without_wild_cells(
    values: Floats, symmetric: bool, keep: bool, findings: list[Finding]
) -> Floats:
    cells = wild.wild_cells(values)
    if symmetric:  # its diagonal often has a size of its own
        cells &= cells.T
        np.fill_diagonal(cells, False)
    if cells.any():
        rows, columns = (tuple(index.tolist()) for index in np.nonzero(cells))
        code: Code = "kept_wild_cells" if keep else "wild_cells"
        findings.append(Finding(code, rows, columns, tuple(values[cells].tolist())))
        values = values if keep else np.where(cells, np.nan, values)
    if (odd := wild.value_apart(values)) is not None:
        findings.append(Finding("value_apart", numbers=(odd, int(np.sum(values == odd)))))
    return values


def _varies_off_diagonal(values: Floats) -> bool:
    apart = values.reshape(-1)[1:].reshape(len(values) - 1, -1)[:, :-1]
    return bool(np.fmax.reduce(apart, None) > np.fmin.reduce(apart, None))


def _has_entries(values: Floats, columns: Floats) -> Floats:
    return np.asarray(np.any(~np.isnan(values) & columns, axis=1))


def _complete_rows(values: Floats) -> Floats:
    sample = wild.sample_rows(values)
    return sample[~np.isnan(sample.sum(axis=1))]


def _without_copies(lines: Selection, values: Floats, least: int) -> tuple[Selection, Floats]:
    """The selection with each copy represented by its original, and the copies."""
    kept, place = np.unique(redundancy.originals(values), return_inverse=True)
    if len(kept) < least:
        return lines, np.zeros(0)
    mixing = sparse.eye_array(len(kept), format="csr")[place]
    return lines.then(kept, mixing), np.delete(lines.kept, kept)


def _without_derived(
    columns: Selection, offset: Floats, complete: Floats, findings: list[Finding]
) -> tuple[Selection, Floats]:
    derived, coefficients = redundancy.derived_columns(complete)
    if not derived.size:
        return columns, offset
    _note(findings, "derived_columns", columns=columns.kept[derived])
    kept = np.delete(np.arange(complete.shape[1]), derived)
    mixing = np.eye(complete.shape[1])[:, kept]
    mixing[derived] = coefficients.T
    means = complete.mean(axis=0)
    offset = offset + columns.expand(means - mixing @ means[kept])
    return columns.then(kept, sparse.csr_array(mixing)), offset


def _standardise(
    values: Floats, shift: bool, one_unit: bool
) -> tuple[Floats, tuple[Floats, Floats], Floats, Floats]:
    """x, its gaps, and each column's median and mean absolute deviation."""
    median = wild.column_medians(wild.sample_rows(values))
    rows, columns = np.nonzero(np.isnan(values))
    total = sum(np.nansum(np.abs(values[s] - median), axis=0) for s in row_strips(values))
    unit = total / (len(values) - np.bincount(columns, minlength=len(median)))
    unit = np.full_like(unit, unit.mean()) if one_unit else unit
    origin = median * shift
    x = values - origin
    x /= unit
    x[rows, columns] = 0
    return x, (rows, columns), origin, unit


def _bounds(values: Floats, low: Floats, high: Floats, symmetric: bool) -> tuple[Floats, Floats]:
    """An end that is observed more than twice is a limit. Any other may hide the true extreme."""

    def limit(end: Floats, otherwise: float) -> Floats:
        times = np.count_nonzero(values == end, axis=None if symmetric else 0)
        return np.where(times > 2 * (1 + symmetric), end, otherwise)

    if symmetric:
        low, high = np.nanmin(low), np.nanmax(high)
    return limit(low, -np.inf), limit(high, np.inf)


def _is_nearly_symmetric(values: Floats) -> bool:
    corner = values[:300, :300]
    if values.shape[0] != values.shape[1] or len(values) < 20 or np.isnan(corner).any():
        return False
    return bool(np.mean(np.abs(corner - corner.T)) < 0.05 * np.mean(np.abs(corner - corner.mean())))
