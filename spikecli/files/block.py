"""Finding the block of numbers in a table, and the title, header and labels around it."""

import re
from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.cells import (
    Row,
    is_number,
    is_word,
    parse_row,
    uses_decimal_comma,
)
from spikecli.files.edges import settle_edges
from spikecli.files.layout import Layout

_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")
_SUMMARIES = {"total", "totals", "grand total", "sum", "mean", "average"}


class Parsed(NamedTuple):
    values: Floats
    row_labels: tuple[str, ...] | None = None
    column_labels: tuple[str, ...] | None = None
    notes: tuple[str, ...] = ()


def read_table(rows: Sequence[Row], layout: Layout, semicolons: bool = False) -> Parsed:
    filled = [row for row in rows if any(row.cells)]
    rows = _without_comments(filled)
    notes = [f"skipped {len(filled) - len(rows)} comment line(s)"] * (len(rows) < len(filled))
    start = next((index for index, row in enumerate(rows) if _holds_data(row)), None)
    if start is None:
        raise InputError("holds no numbers")
    above, body = rows[:start], rows[start:]
    words = _leading_words(body)
    while (
        not words
        and sum(map(bool, body[-1].cells)) == 1 < len(body[0].cells)
        and is_word(body[-1].cells[0])
    ):
        notes.append(f"skipped the text on line {body.pop().line}")
    width = Counter(len(row.cells) for row in body[::-1]).most_common(1)[0][0]
    header, skipped = _find_header(above, width)
    # A line that is one cell short is R's header, if the first column can be R's row names.
    named = words or layout.labels or all(row.cells[0].isdigit() for row in body)
    numeric = layout.header or (words and is_number(body[0].cells[0]))
    if header is None and len(body[0].cells) == width - 1 and numeric:
        header = body.pop(0)
    elif header and len(header.cells) < len(body[0].cells) and body[0].cells[-1] and not named:
        header, skipped = None, above
    header, body = _rectangular(header, body, width)
    notes += [f"skipped the text on line {row.line}" for row in skipped]

    if empty := width - len(body[0].cells):
        notes.append(f"left out {empty} empty column(s)")
    words = _leading_words(body)
    comma = uses_decimal_comma((Row(r.line, r.cells[words:]) for r in body), layout, semicolons)
    start = body[0].line
    header, body, labelled = settle_edges(header, body, words, comma, layout)
    if not body or labelled >= len(body[0].cells):
        raise InputError("holds no numbers besides its header and labels")
    for column, cell in enumerate(body[0].cells[labelled:], labelled):
        if is_word(cell) and len(body) > 1 and all(is_word(row.cells[column]) for row in body):
            raise InputError(
                f"row {body[0].line}, column {column + 1}: '{cell[:40]}' is not a number, nor is "
                "the rest of that column; remove it, or move it to the left to serve as labels"
            )
    values = np.array([parse_row(row, labelled, comma) for row in body])
    if header:
        notes.append(f"took line {header.line} as the header")
        if header.line < start < body[0].line:
            notes.append(f"took line {start} as a second header")
    if labelled:
        notes.append(
            f"took the first {'column' if labelled == 1 else f'{labelled} columns'} as row labels"
        )
    table = Parsed(
        values,
        tuple(" ".join(row.cells[:labelled]) for row in body) if labelled else None,
        tuple(header.cells[labelled:]) if header else None,
        tuple(notes),
    )
    _check_lines(table, body, labelled)
    return table


def _without_comments(rows: list[Row]) -> list[Row]:
    """A row of numbers in a labelled table is no comment: its label may be "# of visits"."""
    marked = [row for row in rows if row.cells[0].startswith("#")]
    labelled = (
        marked and 2 * sum(is_word(row.cells[0]) for row in rows[len(rows) // 2 :]) > len(rows) / 2
    )
    errors = {row.line for row in marked if _SHEET_ERROR.fullmatch(row.cells[0])}
    comments = {
        row.line for row in marked if not (labelled and _holds_data(row)) or row.cells[0] == "#"
    } - errors
    return [row for row in rows if row.line not in comments]


def _holds_data(row: Row) -> bool:
    """After any labels, numbers outweigh words. A stray word must not make a row a header."""
    cells = [cell for cell in row.cells if cell][:200]
    first = next((i for i, cell in enumerate(cells) if not is_word(cell)), len(cells))
    numbers, words = sum(map(is_number, cells[first:])), sum(map(is_word, cells[first:]))
    if first == 0:
        return numbers >= words
    return numbers > words and (numbers >= max(first, 2) or len(row.cells) == 2 == len(cells))


def _leading_words(body: Sequence[Row]) -> int:
    """Columns at the left that hold more words than numbers."""
    count = 0
    for column in range(len(body[-1].cells) - 1 or len(body[0].cells) - 1):
        cells = [row.cells[column] for row in body[:2000] if column < len(row.cells)]
        if sum(map(is_word, cells)) > sum(map(is_number, cells)):
            count = column + 1
        elif column > 0 and any(cells):  # an index may come before the names
            break
    return count


def _find_header(above: list[Row], width: int) -> tuple[Row | None, list[Row]]:
    """The header, and the titles and lines of units that are left out."""

    def is_full(row: Row) -> bool:
        return (
            len(row.cells) >= width - 1
            and sum(map(bool, row.cells)) > (width > 2) * (width - 1) // 2
        )

    full = [row for row in above if is_full(row)]
    if not full:
        return None, above
    header = max(full, key=lambda row: (len(row.cells) == width, sum(map(bool, row.cells))))
    for row in above[above.index(header) + 1 :]:
        if not is_full(row):
            raise InputError(f"row {row.line} ('{row.cells[0][:40]}') has a label and no numbers")
    return header, [row for row in above if row is not header]


def _rectangular(header: Row | None, body: list[Row], width: int) -> tuple[Row | None, list[Row]]:
    """Rows of one width, less the wholly empty columns."""
    for row in body:
        if len(row.cells) < width or any(row.cells[width:]):
            if not any(row.cells[1:]) and is_word(row.cells[0]):
                raise InputError(
                    f"row {row.line} ('{row.cells[0][:40]}') has a label and no numbers"
                )
            raise InputError(
                f"row {row.line} has {len(row.cells)} cells, where most rows have {width}"
            )
    used = [c for c in range(width) if any(row.cells[c] for row in body)]
    names = [""] * width
    if header:
        # R writes no cell above the row names.
        names = [""] * (len(header.cells) == used[-1]) + header.cells + [""] * width
        if any(names[width:]):
            raise InputError(
                f"the header on line {header.line} has more cells than the {width} of a row"
            )
    kept = sorted({*used, *(c for c in range(width) if names[c])})
    if kept[-1] - kept[0] >= len(kept) and not header:
        gap = next(c for c in range(kept[0], width) if c not in kept)
        raise InputError(
            f"column {gap + 1} is empty; delete it, or fill it with NaN if it is missing"
        )
    if any(len(row.cells) != len(kept) for row in body):
        body = [Row(row.line, [row.cells[c] for c in kept]) for row in body]
    header = header and Row(header.line, [names[c] for c in kept])
    return header, body


def _check_lines(table: Parsed, body: Sequence[Row], labelled: int) -> None:
    missing = np.isnan(table.values)
    for index in np.flatnonzero(missing.all(axis=1)).tolist() if table.row_labels else ():
        raise InputError(
            f"row {body[index].line} ('{body[index].cells[0][:40]}') has a label and no numbers"
        )
    for index in np.flatnonzero(missing.all(axis=0)).tolist() if table.column_labels else ():
        name = (table.column_labels or ())[index]
        raise InputError(
            f"column {labelled + index + 1} ('{name[:40]}') has a label and no numbers"
        )
    for kind, labels, values in (
        ("row", table.row_labels, table.values),
        ("column", table.column_labels, table.values.T),
    ):
        if labels and len(labels) > 2 and labels[-1].lower() in _SUMMARIES:
            total, slack = np.nansum(values[:-1], axis=0), 0.01 * np.nanmax(np.abs(values[-1]))
            if any(np.allclose(values[-1], total / n, 0, slack) for n in (1, len(values) - 1)):
                raise InputError(f"the last {kind} ('{labels[-1]}') sums up the others; remove it")
