"""From the matrix as given to the part of it that can be modelled."""

from typing import Any

import numpy as np

from spikecli.core.data.findings import Code, Finding
from spikecli.core.data.plan import Plan, make_plan
from spikecli.core.data.screen import relations, wild
from spikecli.core.data.screen.prepared import Columns, Prepared, Selection
from spikecli.core.data.screen.relations import Relations
from spikecli.core.data.screen.symmetric import is_graph
from spikecli.core.matrix.difference import NO_CELLS
from spikecli.core.matrix.entries import CellValues, DenseEntries, Entries
from spikecli.core.matrix.scaled import Baseline
from spikecli.core.types import Floats
from spikecli.errors import InputError

LEAST_ROWS, LEAST_COLUMNS = 3, 2
_LEAST_SIZE = 1e-100
"""The variance of a smaller column, times that of its noise, is no float64."""
_FEW_ROWS = 50
"""Enough to tell the rounding and a constant sum of a large matrix."""
_LEAST_DIFFERENCES = 4
"""Rows that are equal by chance have neighbours that differ in fewer places. Copies have none."""
_PARTS = 16
"""Two lines are compared by the hashes of so many parts, of which each difference changes one."""
_MOST_NEIGHBOURS = 2000


def prepare(
    entries: Entries,
    symmetric: bool,
    center: bool | None = None,
    white: bool = False,
    merge_columns: bool = True,
    plan: Plan | None = None,
) -> Prepared:
    """Set aside what is not a measurement, count repeated lines once, and standardise.

    `center` defaults to column means for a table and to the degrees for a graph. Columns get a
    unit each, unless the noise is `white`. Then only signal can be large, so wild cells stay.
    """
    findings: list[Finding] = []
    if symmetric and entries.gaps[0].size:
        entries = entries.mirrored()
    graph = symmetric and center is not False and is_graph(entries)
    wild_cells = CellValues.joined([])
    if graph:
        findings.append(Finding("graph"))
    else:
        entries, wild_cells = _without_wild_cells(entries, symmetric, white, findings)
    if not symmetric and _is_nearly_symmetric(entries):
        findings.append(Finding("nearly_symmetric"))
    rows, columns, offset = _modelled_lines(entries, symmetric, white, merge_columns, findings)
    part = entries.take(rows.kept, columns.kept)
    if gap_count := part.gaps[0].size:
        findings.append(Finding("gaps", numbers=(gap_count, gap_count / part.values.size)))
    plan = plan or make_plan(part.shape, part.gaps, entries.stored)
    if not plan.is_sparse:
        part = DenseEntries(part.values[:])
    if symmetric and not _varies_off_diagonal(entries if plan.is_sparse else part):
        raise InputError(
            "apart from any constant columns, the matrix is constant but for its diagonal, so it "
            "has no components"
        )

    centred = graph or (not symmetric if center is None else center)
    x, origin, unit = part.standardised(centred and not symmetric, white or symmetric)
    design = x @ np.ones((len(x), 1)) if graph else np.ones((len(x), int(centred)))
    gaps, tied, floor = part.gaps, Relations.none(len(unit)), np.zeros(len(unit))
    if not symmetric:
        is_searched = min(part.shape) <= relations.MOST_SEARCHED and not plan.is_sparse
        sample = part.sample if is_searched or plan.route == "whole" else part.sample[:_FEW_ROWS]
        rounding, floor = relations.steps_of(sample, unit)
        floor *= plan.route == "whole"
    if centred and not symmetric:
        values = ((part.values[:] if is_searched else sample) - origin) / unit
        tied = relations.among_columns(values, unit, rounding, is_searched)
        batches = relations.among_rows(values, rounding) if is_searched else design[:, :0]
        design = np.hstack([design, batches])
        findings += _relation_findings(tied, unit, columns, batches.shape[1])
        if is_searched and tied.totals.size and gap_count:
            values = tied.completed(values)
            x, gaps = np.nan_to_num(values), DenseEntries(values).gaps
    baseline = (
        Baseline(design, design, (False, False)) if symmetric else Baseline(design, tied.terms)
    )
    way_back = Columns(
        columns.kept, columns.source, origin, unit, offset, _bounds(entries, symmetric), tied
    )
    given = None if entries.stored else entries.values[:]
    return Prepared(
        x,
        gaps,
        symmetric,
        graph,
        plan,
        baseline,
        rows,
        way_back,
        floor,
        tuple(findings),
        given,
        wild_cells,
    )


def _modelled_lines(
    entries: Entries, symmetric: bool, white: bool, merge_columns: bool, findings: list[Finding]
) -> tuple[Selection, Selection, Floats]:
    """The rows and columns that are modelled, and the means of the columns that are not."""
    low, high = entries.ranges
    varies, offset = high > low, np.where(high > low, 0, low)
    if (tiny := varies & (np.fmax(-low, high) < _LEAST_SIZE)).any() and not symmetric:
        raise InputError(
            f"the largest entry of column {tiny.argmax() + 1} is below {_LEAST_SIZE:g}; rescale it"
        )
    _note(findings, "constant_columns", columns=np.flatnonzero(high == low))
    _note(findings, "empty_columns", columns=np.flatnonzero(np.isnan(low)))
    if merge_columns and not (symmetric or white):
        plan = make_plan((entries.shape[0], int(varies.sum())), NO_CELLS, entries.stored)
        if (rare := entries.rare_columns(plan.is_sparse) & varies).any():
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
    if symmetric:
        return rows, columns, offset
    _note(findings, "empty_rows", rows=np.flatnonzero(rows.set_aside))
    part = entries.take(rows.kept, columns.kept)
    rows, copies = _without_copies(rows, _originals(part, False), LEAST_ROWS)
    _note(findings, "copied_rows", rows=copies)
    if merge_columns:
        columns, copies = _without_copies(columns, _originals(part, True), LEAST_COLUMNS)
        _note(findings, "copied_columns", columns=copies)
    return rows, columns, offset


def _relation_findings(
    tied: Relations, unit: Floats, columns: Selection, among_rows: int
) -> list[Finding]:
    findings = [Finding("row_relations", numbers=(among_rows,))] * bool(among_rows)
    for pivot, terms in zip(tied.pivots, tied.terms.T, strict=True):
        if np.allclose(terms / unit, terms[0] / unit[0], rtol=0.05, atol=0):
            findings.append(Finding("constant_sum"))
        else:
            others = np.setdiff1d(np.flatnonzero(terms), pivot)
            _note(findings, "relation", columns=columns.kept[[pivot, *others]])
    return findings


def _note(findings: list[Finding], code: Code, rows: Any = (), columns: Any = ()) -> None:
    if len(rows) or len(columns):
        findings.append(Finding(code, tuple(map(int, rows)), tuple(map(int, columns))))


def _without_wild_cells(
    entries: Entries, symmetric: bool, keep: bool, findings: list[Finding]
) -> tuple[Entries, CellValues]:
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
    return entries, CellValues.joined([] if keep else [cells])


def _without_copies(lines: Selection, originals: Floats, least: int) -> tuple[Selection, Floats]:
    """The selection with each copy represented by its original, and the copies."""
    kept, place = np.unique(originals, return_inverse=True)
    if len(kept) < least:
        return lines, np.zeros(0)
    return Selection(lines.kept[kept], lines.expand(place, -1)), np.delete(lines.kept, kept)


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


def _originals(entries: Entries, of_columns: bool) -> Floats:
    """For each line, the line that stands for it: itself, unless it is a copy of an earlier one.

    Copies share their noise, which would pass for signal.
    """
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
