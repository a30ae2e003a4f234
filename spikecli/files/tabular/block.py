"""The block of numbers in a table, with its header and its labels."""

import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import pairwise

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.contents import Contents, MixedColumn, Texts, joined, listed, named, quoted
from spikecli.files.layout import Layout
from spikecli.files.tabular.body import Body
from spikecli.files.tabular.cells import (
    GAP_WORDS,
    NUMBER,
    WORD,
    Batch,
    Grid,
    Row,
    all_rows,
    kind_of,
    parse_cells,
    to_number,
    uses_decimal_comma,
)
from spikecli.files.tabular.edges import Edges
from spikecli.files.tabular.top import Columns, Top, find_top, first_rows

_STRIP_CELLS = 2**15
"""Cells that are moved at once: they stay in the processor's cache."""
_FEW_MARKS = 3
"""A column with fractions and so few different words, such as "<LOD", is one of measurements."""
_LEAST_TRIANGLE_ROWS = 3
_SUMMARY = re.compile(
    r"((grand |row |column )?(totals?|sum)|all|mean|average|avg|median|min|max|sd|std|stdev|sem):?",
    re.IGNORECASE,
)
_ROUNDING = 0.01
"""A total is often saved with fewer digits than the numbers that it adds up."""


def read_block(
    grid: Grid, layout: Layout, semicolons: bool = False, fixed: Top | None = None
) -> Contents:
    """Search `grid` for its matrix. A format with a `fixed` top needs no search."""
    marked: Counter[str] = Counter()
    grid = _with_gaps(grid, layout, marked)
    first = first_rows(all_rows(grid, fixed.headers[-1].line if fixed else 0))
    if not any(row.numbers for row in first):
        raise InputError("holds no numbers")
    if fixed:
        top = replace(fixed, rows=first)
    else:
        if triangle := _squared(grid, first):
            grid, first = triangle, first_rows(all_rows(triangle))
        top = find_top(first, layout.header, layout.labels)
    later = all_rows(grid, first[-1].line)
    cells = (_numeric_cells(rows, top.columns) for rows in (top.rows, later))
    body = Body(top, uses_decimal_comma(next(cells), next(cells), layout, semicolons))
    values = body.read(grid, first[-1].line)
    if not len(values):
        raise InputError("holds no numbers besides its header")
    for word in layout.missing_words if layout.role == "data" else ():
        if not marked[word] and word.lower() not in GAP_WORDS:
            raise InputError(f"'{word}' is not a number, and no cell holds it", "missing")

    notes = _skipped_notes(top, body)
    edges = _sort_columns(top, body, values, layout, notes)
    if not fixed:
        edges.settle()
    return _assemble(top, body, edges, notes)


def _with_gaps(grid: Grid, layout: Layout, marked: Counter[str]) -> Grid:
    """The grid with NaN for the user's words for a gap, which are counted in `marked`."""
    infinite = [number for number in layout.missing_numbers if math.isinf(number)]
    words = layout.missing_words

    def is_gap(cell: str) -> bool:
        return cell in words or (bool(infinite) and to_number(cell, False) in infinite)

    def replaced(row: Row) -> Row:
        marked.update(words.intersection(row.cells))
        return Row(row.line, ["nan" if is_gap(cell) else cell for cell in row.cells])

    def batches(after_line: int = 0) -> Iterator[Batch]:
        return (batch._replace(rows=map(replaced, batch.rows)) for batch in grid(after_line))

    return batches if words or infinite else grid


def _numeric_cells(rows: Iterable[Row], columns: Columns) -> Iterator[tuple[int, str]]:
    for row in rows:
        if columns.fits(row) and not columns.is_comment(row):
            yield from ((row.line, c) for i, c in enumerate(row.cells) if i not in columns.text)


def _skipped_notes(top: Top, body: Body) -> list[str]:
    skipped = [*top.skipped, *body.skipped]
    comments = sum(row.starts_with_hash for row in skipped)
    lines = [row.line for row in skipped if row.filled and not row.starts_with_hash]
    blank = body.blank_lines + sum(not row.filled for row in skipped)
    notes = {
        f"skipped {comments} comment line(s)": comments,
        f"skipped the text on line{'s' * (len(lines) > 1)} {listed(lines)}": lines,
        f"skipped {blank} blank line(s)": blank,
        f"took only the first table; more follows from line {body.second_table}": body.second_table,
    }
    return [note for note, applies in notes.items() if applies]


def _sort_columns(top: Top, body: Body, values: Floats, layout: Layout, notes: list[str]) -> Edges:
    """Part the columns into numbers and text, and leave out the margins."""
    counts = np.count_nonzero(~np.isnan(values), axis=0)
    text = set(top.columns.text)
    for column, words in body.words.items():  # those that the first rows did not show
        if len(words) > counts[column] and any(kind_of(w) == WORD for w in words.values()):
            text.add(column)
    for column in sorted(text) if top.columns.is_guessed else ():
        if _holds_measurements(cells := body.texts(column, values), body.decimal_comma):
            values[:, column], unread = parse_cells(cells, body.decimal_comma)
            body.words[column] = {row: cells[row] for row in unread}
            text.remove(column)

    def is_blank(column: int) -> bool:
        cells = (row.cells[column] for row in (*top.headers, *body.first_rows))
        return not (counts[column] or column in text or body.words.get(column) or any(cells))

    numeric = [column for column in range(values.shape[1]) if column not in text]
    blank = {column for column in numeric if is_blank(column)}
    used = [column for column in numeric if column not in blank]
    if not used:
        raise InputError("holds no numbers besides its header and labels")
    for gap in sorted(column for column in blank if used[0] < column < used[-1]):
        beside = top.headers or any(column > gap for column in text)
        if beside and 2 * counts[gap:].max() < counts[:gap].max():
            notes.append(f"left out the stray cells to the right of column {gap}")
            used, text = [c for c in used if c < gap], {c for c in text if c < gap}
            break
    numeric = [column for column in numeric if used[0] <= column <= used[-1]]
    return Edges(values, body.first_rows, [*top.headers], numeric, sorted(text), layout)


def _holds_measurements(cells: Texts, decimal_comma: bool) -> bool:
    words, has_fractions = set(), False
    for cell in dict.fromkeys(cells):
        if (number := to_number(cell, decimal_comma)) is None:
            words.add(cell)
            if len(words) > _FEW_MARKS:
                return False
        else:
            has_fractions |= number % 1 > 0
    return has_fractions


def _assemble(top: Top, body: Body, edges: Edges, notes: list[str]) -> Contents:
    values, start, numeric = edges.values, edges.taken_rows, edges.numeric
    if not numeric or start >= len(values):
        raise InputError("holds no numbers besides its header and labels")
    text = sorted(edges.text)
    names = _column_names(edges.headers, numeric)
    texts = [body.texts(column, values)[start:] for column in text]
    leading = [cells for column, cells in zip(text, texts, strict=True) if column < numeric[0]]
    row_labels = joined(leading if top.columns.is_guessed else leading[:1])
    worded = {c: body.texts(c, values)[start:] for c in numeric if body.words.get(c)}
    matrix = _compacted(values[start:], numeric)

    if edges.headers:
        lines = [row.line for row in edges.headers]
        notes.append(f"took line{'s' * (len(lines) > 1)} {listed(lines)} as the header")
    titles = dict(enumerate(names or ())) | dict(enumerate(top.index_names))
    keys = [titles.get(column) or f"column {column + 1}" for column in text]
    if text:
        notes.append(f"took {quoted(keys)} as labels")
    if top.columns.is_guessed:
        rows = _count_summaries(matrix, row_labels or worded.get(numeric[0]), "row", notes)
        matrix = matrix[: len(matrix) - rows]
        labels = names and [names[column] for column in numeric]
        numeric = numeric[: len(numeric) - _count_summaries(matrix.T, labels, "column", notes)]
        matrix = matrix[:, : len(numeric)]

    end, mixed = len(matrix), {}
    for position, column in enumerate(numeric):
        if rows_with_words := [r for r in body.words.get(column, ()) if start <= r < start + end]:
            cells = worded[column][:end]
            mixed[position] = _mixed(body, edges, min(rows_with_words), column, cells)
    levels = edges.headers if len(edges.headers) > 1 else []
    return Contents(
        matrix,
        "the table",
        row_labels=row_labels and row_labels[:end],
        column_labels=names and tuple(names[column] for column in numeric),
        row_texts=named(keys, (cells[:end] for cells in texts)),
        column_texts=named(
            (row.cells[0] if numeric[0] and row.cells[0] else f"line {row.line}" for row in levels),
            (tuple(str(row.cells[column]) for column in numeric) for row in levels),
        ),
        notes=tuple(notes),
        mixed=mixed,
    )


def _compacted(values: Floats, columns: list[int]) -> Floats:
    """`values[:, columns]`, written over `values` a strip at a time so as to need no copy."""
    if len(columns) == values.shape[1]:
        return values
    matrix = values.reshape(-1)[: len(values) * len(columns)].reshape(len(values), len(columns))
    step, indices = _STRIP_CELLS // values.shape[1] + 1, np.array(columns)
    for row in range(0, len(values), step):
        matrix[row : row + step] = values[row : row + step].take(indices, axis=1)
    return matrix


def _column_names(headers: Sequence[Row], numeric: list[int]) -> Texts | None:
    """The fullest header if it tells the columns apart, and otherwise all of them, joined."""
    if not headers:
        return None
    best = max(headers, key=lambda row: len({row.cells[column] for column in numeric} - {""}))
    if len({best.cells[column] for column in numeric}) == len(numeric) or len(headers) == 1:
        spare = joined([tuple(row.cells) for row in headers]) or ()
        return tuple(str(cell or other) for cell, other in zip(best.cells, spare, strict=True))
    return joined(
        [*(_spread(row.cells, numeric[0]) for row in headers[:-1]), (*headers[-1].cells,)]
    )


def _spread(cells: list[str], start: int) -> Texts:
    """A group's name stands only over its first column. Give it to the others, from `start` on."""
    spread = [*cells]
    for column in range(start + 1, len(cells)):
        spread[column] = cells[column] or spread[column - 1]
    return tuple(spread)


def _mixed(body: Body, edges: Edges, row: int, column: int, cells: Texts) -> MixedColumn:
    word = body.words[column][row]
    problem = f"row {body.lines[row]}, column {column + 1}: '{word[:40]}' "
    if to_number(word, body.decimal_comma) is not None:
        return MixedColumn(cells, problem + "is infinite", word)
    if kind_of(word) == NUMBER:
        mark = "comma" if body.decimal_comma else "point"
        return MixedColumn(cells, problem + f"does not use the decimal {mark} of the others", None)
    problem += "is not a number"
    if row == 0 and not edges.headers:
        problem += f". If that row names the columns, add {edges.layout.flag('header')}"
    return MixedColumn(cells, problem, word)


def _squared(grid: Grid, first: list[Row]) -> Grid | None:
    """The grid with the other triangle as gaps, if its rows `first` start a triangle.

    That is half of a symmetric matrix, written with rows that grow or shrink by one cell.
    """
    rows = [row for row in first if row.filled and not row.starts_with_hash]
    for start, (row, following) in enumerate(pairwise(rows)):
        step = len(following.cells) - len(row.cells)
        if abs(step) == 1 and following.numbers and (row.numbers or len(row.cells) == 1):
            most = sum(bool(row.numbers) for row in rows) / 2
            if len(_staircase(rows[start:], step)) >= max(_LEAST_TRIANGLE_ROWS, most + 1):
                return _padded(grid, row, step)
        elif row.numbers > 1 and not step and start > 1:
            break  # an ordinary table has begun
    return None


def _staircase(rows: Iterable[Row], step: int) -> list[tuple[int, int]]:
    """The line and length of each row, for as long as the length changes by `step`."""
    found: list[tuple[int, int]] = []
    for row in rows:
        if found and len(row.cells) != found[-1][1] + step:
            break
        found.append((row.line, len(row.cells)))
    return found


def _padded(grid: Grid, first: Row, step: int) -> Grid | None:
    labels = int(first.kinds[0] == WORD)
    rows = (row for row in all_rows(grid, first.line - 1) if row.filled)
    lengths = dict(_staircase(rows, step))
    if not labels and min(lengths.values()) == 2:  # the rows are numbered
        labels = 1
    if min(lengths.values()) > labels + 1:
        return None

    def pad(row: Row) -> Row:
        gaps = ["nan"] * (labels + len(lengths) - len(row.cells)) * (row.line in lengths)
        at = len(row.cells) if step > 0 else labels
        return Row(row.line, row.cells[:at] + gaps + row.cells[at:])

    def batches(after_line: int = 0) -> Iterator[Batch]:
        return (Batch(batch.start, map(pad, batch.rows)) for batch in grid(after_line))

    return batches


def _count_summaries(
    values: Floats, labels: Sequence[str] | None, kind: str, notes: list[str]
) -> int:
    """How many last rows of `values` only summarise the others. They get a note.

    They are named so or not at all, and one of them is really the sum or the mean.
    """
    count = len(values)
    while labels and count > 2 and _SUMMARY.fullmatch(labels[count - 1] or "sum"):
        count -= 1
    if not labels or count == len(values):
        return 0
    totals = np.nansum(values[:count], axis=0)
    means = totals / np.maximum(1, np.count_nonzero(~np.isnan(values[:count]), axis=0))
    for label, line in zip(labels[count:], values[count:], strict=True):
        known = ~np.isnan(line)
        slack = _ROUNDING * np.abs(line[known]).max(initial=0)
        # Any row of data may lie near the mean, so that takes a name to count.
        for summary in (totals, means) if label else (totals,):
            if known.any() and np.allclose(line[known], summary[known], 0, slack):
                names = quoted(labels[count:])
                notes.append(f"left out the last {kind}(s), which sum up the others: {names}")
                return len(values) - count
    return 0
