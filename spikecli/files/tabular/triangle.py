"""A triangle of a symmetric matrix, written with rows that grow or shrink by one cell."""

from collections.abc import Iterable, Iterator
from itertools import pairwise

from spikecli.files.tabular.cells import WORD, Batch, Grid, Row, all_rows

_FEWEST_ROWS = 3


def squared(grid: Grid, first: list[Row]) -> Grid | None:
    """The grid with the other triangle as gaps, if its rows `first` start a triangle."""
    rows = [row for row in first if row.filled and not row.starts_with_hash]
    for start, (row, following) in enumerate(pairwise(rows)):
        step = len(following.cells) - len(row.cells)
        if abs(step) == 1 and following.numbers and (row.numbers or len(row.cells) == 1):
            most = sum(bool(row.numbers) for row in rows) / 2
            if len(_staircase(rows[start:], step)) >= max(_FEWEST_ROWS, most + 1):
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
