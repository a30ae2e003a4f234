"""Telling leading rows and columns of numeric names, such as an index or years, from data."""

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.cells import Row, is_number, parse_or_nan
from spikecli.files.layout import Layout

_LONG_RUN = 8
"""So many numbers are not in order by chance."""
_WINDOW = 60


def settle_edges(
    header: Row | None, body: list[Row], labels: int, comma: bool, layout: Layout
) -> tuple[Row | None, list[Row], int]:
    """The header, the rows of data and the number of label columns, numeric ones included."""
    if header is None and layout.header:
        header, body = body[0], body[1:]
    labels = max(labels, bool(layout.labels))
    while len(body) > 1 and len(body[0].cells) > labels + 1:
        first = body[0]
        top = parse_or_nan(first.cells[labels:], comma)
        left = parse_or_nan([row.cells[labels] for row in body], comma)
        rest = (row.cells[labels + 1 :][:_WINDOW] for row in body[1 : _WINDOW + 1])
        inner = np.array([parse_or_nan(cells, comma) for cells in rest])
        if np.array_equal(top, left) and np.array_equal(inner, inner.T):
            break  # a symmetric matrix, such as one of distances

        corner = header is None and not is_number(first.cells[0])
        across = _are_names(top[corner and not labels :], inner)
        if corner and not first.cells[0]:
            # An empty corner is that of a header, or else a missing entry.
            only_gap = not np.isnan([*inner.flat, *top[1:], *left[1:]]).any()
            if labels or (across is not False and _are_names(left[1:], inner.T) is not False):
                across = True
            elif only_gap and across is False:
                across = None
        elif header and labels and not first.cells[0] and all(row.cells[0] for row in body[1:]):
            across = True  # the only row with no label, right under the header
        question = f"line {first.line} ({', '.join(first.cells[:4])}, ...) may be a header"
        if _decide(across, layout.header, question, layout, "header"):
            header, body = header or first, body[1:]
            continue

        down = True if header and not header.cells[labels] else _are_names(left, inner.T)
        some = ", ".join(row.cells[labels] for row in body[:4])
        question = f"the column that starts {some} may be row labels"
        if not _decide(down, layout.labels, question, layout, "labels"):
            break
        labels += 1
    return header, body, labels


def _decide(seen: bool | None, told: bool | None, question: str, layout: Layout, word: str) -> bool:
    if seen is None and told is None:
        flags = f"{layout.flag(word)} or {layout.flag(f'no-{word}')}"
        raise InputError(f"{question} or data; add {flags}")
    return seen is not False and told is not False


def _are_names(edge: Floats, others: Floats) -> bool | None:
    """Whether `edge` names the lines `others`: surely, surely not, or None if it may."""
    known = others[~np.isnan(others)]
    if len(edge) < 2 or np.isnan(edge).any() or not np.ptp(edge) or not known.size:
        return False
    fractions, steps, long = np.mean(known % 1 != 0), np.diff(edge), len(edge) >= _LONG_RUN
    if edge[0] in (0, 1) and (steps == 1).all():
        return True if long or (fractions and len(edge) > 2) else None if len(edge) > 2 else False
    if len(edge) > 2 and not (edge % 1).any():
        distinct = len(set(edge)) > 0.9 * len(edge)
        if fractions > 0.7 and (distinct or (long and (steps >= 0).all())):
            return None
        if long and distinct and edge.min() > 5 * np.abs(known).max():
            return None
    direction = np.sign(steps[0])
    like_the_rest = others.shape[1] > 2 and (np.diff(others) * direction > 0).all()
    return None if long and (steps * direction > 0).all() and not like_the_rest else False
