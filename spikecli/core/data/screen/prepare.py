"""From the matrix as given to the part of it that can be modelled."""

from typing import Any

import numpy as np
from scipy import sparse

from spikecli.core.data.findings import Code, Finding
from spikecli.core.data.screen import redundancy, wild
from spikecli.core.data.screen.prepared import Centring, Prepared, Selection, are_many
from spikecli.core.data.screen.symmetric import is_graph
from spikecli.core.matrix.entries import Entries, Found
from spikecli.core.types import Floats
from spikecli.errors import InputError

LEAST_ROWS, LEAST_COLUMNS = 3, 2
_LEAST_COMPLETE_ROWS = 5


def prepare(
    entries: Entries,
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
    if symmetric and entries.gaps[0].size:
        entries = entries.mirrored()
    graph = symmetric and center is not False and is_graph(entries)
    wild_cells = Found.joined([])
    if not graph:
        entries, wild_cells = _without_wild_cells(entries, symmetric, white, findings)
    if symmetric and not _varies_off_diagonal(entries):
        raise InputError("the matrix is constant but for its diagonal, so it has no components")
    low, high = entries.ranges
    varies, offset, closure = high > low, np.where(high > low, 0, low), None
    _note(findings, "constant_columns", columns=np.flatnonzero(high == low))
    _note(findings, "empty_columns", columns=np.flatnonzero(np.isnan(low)))
    may_be_rare = merge_columns and not (symmetric or white)
    if may_be_rare and (rare := entries.rare_columns() & varies).any():
        _note(findings, "rare_columns", columns=np.flatnonzero(rare))
        varies, offset = varies & ~rare, np.where(rare, entries.means, offset)
    columns = Selection.of(varies)
    rows = columns if symmetric else Selection.of(_has_entries(entries, varies))
    if len(rows.kept) < LEAST_ROWS or len(columns.kept) < LEAST_COLUMNS:
        height = len(rows.kept) if columns.kept.size else entries.shape[0]
        raise InputError(
            f"telling signal from noise needs at least {LEAST_ROWS} rows, and {LEAST_COLUMNS} "
            f"columns that vary; it has {height} and {len(columns.kept)}"
        )
    part = entries.take(rows.kept, columns.kept)

    def narrowed() -> Entries:
        shape = len(rows.kept), len(columns.kept)
        return part if part.shape == shape else entries.take(rows.kept, columns.kept)

    if not symmetric:
        _note(findings, "empty_rows", rows=np.flatnonzero(rows.set_aside))
        rows, copies = _without_copies(rows, redundancy.originals(part, False), LEAST_ROWS)
        _note(findings, "copied_rows", rows=copies)
        part = narrowed()
    if merge_columns and not symmetric:
        columns, copies = _without_copies(columns, redundancy.originals(part, True), LEAST_COLUMNS)
        _note(findings, "copied_columns", columns=copies)
        part = narrowed()
        complete = part.sample[~np.isnan(part.sample.sum(axis=1))]
        if len(complete) < _LEAST_COMPLETE_ROWS or complete.shape[1] <= LEAST_COLUMNS:
            pass
        elif redundancy.has_constant_sum(complete):
            if center is not False and not are_many(part.gaps, part.shape):
                are_shares = low[columns.kept].min() >= 0 and not white
                closure = part.means if are_shares else np.ones(len(columns.kept))
                closure = closure / closure.sum()
                findings.append(Finding("constant_sum", numbers=(complete.sum(axis=1).mean(),)))
        elif not white:
            columns, offset = _without_derived(columns, offset, complete, findings)
            part = narrowed()

    centred = graph or (not symmetric if center is None else center)
    gaps = part.gaps
    x, origin, unit = part.standardised(centred and not symmetric, white or symmetric)
    pattern = x @ np.ones((len(x), 1)) if graph else np.ones((len(x), int(centred)))
    across = np.zeros((len(unit), 0)) if closure is None else (closure / unit)[:, None]
    if graph:
        findings.append(Finding("graph"))
    if not symmetric and _is_nearly_symmetric(entries):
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
        _bounds(entries, symmetric),
        closure,
        tuple(findings),
        entries.values if isinstance(entries.values, np.ndarray) else None,
        wild_cells,
    )


def _note(findings: list[Finding], code: Code, rows: Any = (), columns: Any = ()) -> None:
    if len(rows) or len(columns):
        findings.append(Finding(code, tuple(map(int, rows)), tuple(map(int, columns))))


def _without_wild_cells(
    entries: Entries, symmetric: bool, keep: bool, findings: list[Finding]
) -> tuple[Entries, Found]:
    """The entries, and the cells that became gaps."""
    cells = wild.wild_cells(entries)
    if symmetric:  # its diagonal often has a size of its own
        size, (rows, columns, _) = entries.shape[0], cells
        cells = cells.take(
            (rows != columns) & np.isin(rows * size + columns, columns * size + rows)
        )
    if cells.rows.size:
        code: Code = "kept_wild_cells" if keep else "wild_cells"
        findings.append(Finding(code, *(tuple(each.tolist()) for each in cells)))
        entries = entries if keep else entries.with_gaps(cells.rows, cells.columns)
    if (odd := wild.value_apart(entries)) is not None:
        times = entries.times_seen(np.full(entries.shape[1], odd)).sum()
        findings.append(Finding("value_apart", numbers=(odd, int(times))))
    return entries, Found.joined([] if keep else [cells])


def _varies_off_diagonal(entries: Entries) -> bool:
    if len(np.unique(entries.sample[0])) > 3:  # more than its diagonal entry, a gap and one value
        return True
    places = np.arange(entries.shape[0])
    low, high = entries.with_gaps(places, places).ranges
    return bool(np.fmax.reduce(high) > np.fmin.reduce(low))


def _has_entries(entries: Entries, among: Floats) -> Floats:
    """Whether each row has an entry in any of the columns in the mask `among`."""
    rows, columns = entries.gaps
    return np.bincount(rows[among[columns]], minlength=entries.shape[0]) < among.sum()


def _without_copies(lines: Selection, originals: Floats, least: int) -> tuple[Selection, Floats]:
    """The selection with each copy represented by its original, and the copies."""
    kept, place = np.unique(originals, return_inverse=True)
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


def _bounds(entries: Entries, symmetric: bool) -> tuple[Floats, Floats]:
    """An end that is observed more than twice is a limit. Any other may hide the true extreme."""

    def limit(end: Floats, otherwise: float) -> Floats:
        times = entries.times_seen(np.broadcast_to(end, entries.shape[1]))
        return np.where(times.sum() > 4 if symmetric else times > 2, end, otherwise)

    low, high = entries.ranges
    if symmetric:
        low, high = np.nanmin(low), np.nanmax(high)
    return limit(low, -np.inf), limit(high, np.inf)


def _is_nearly_symmetric(entries: Entries) -> bool:
    height, width = entries.shape
    if height != width or height < 20:
        return False
    first = np.arange(min(height, 300))
    corner = entries.take(first, first).sample
    return bool(np.mean(np.abs(corner - corner.T)) < 0.05 * np.mean(np.abs(corner - corner.mean())))
