"""Telling a first row or column of numeric names, such as an index or years, from data."""

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.cells import Row, is_number, parse_or_nan
from spikecli.files.layout import Layout

_LONG_RUN = 8
"""So many numbers are not in order by chance."""


def settle_edges(
    header: Row | None, body: list[Row], words: int, comma: bool, layout: Layout
) -> tuple[Row | None, list[Row], int]:
    """Settle whether a first row or column of numbers is data, or names for the rest."""
    if header is None and layout.header:
        header, body = body[0], body[1:]
    if len(body) < 2 or len(body[0].cells) < 2:
        return header, body, words
    first = body[0]
    top = parse_or_nan(first.cells, comma)
    left = parse_or_nan([row.cells[0] for row in body], comma)
    inner = np.array([parse_or_nan(row.cells[max(words, 1) :][:60], comma) for row in body[1:60]])
    if (
        first.cells[0]
        and np.array_equal(top, left)
        and np.array_equal(inner[:, :59], inner[:, :59].T)
    ):
        return header, body, words  # a symmetric matrix, such as one of distances

    bare_corner = header is None and layout.header is None and not is_number(first.cells[0])
    if header is None and layout.header is None:
        names = _are_names(top[max(words, bare_corner) :], inner)
        if bare_corner and not first.cells[0]:
            alone = not np.isnan(inner).any() and not np.isnan([*top[1:], *left[1:]]).any()
            certain = words or (names is not False and _are_names(left[1:], inner.T) is not False)
            names = True if certain else None if alone and names is False else names
        if names is None:
            raise InputError(
                f"line {first.line} ({', '.join(first.cells[:4])}, ...) may be a header or data; "
                f"add {layout.flag('header')} or {layout.flag('no-header')}"
            )
        if names:
            header, body, left = first, body[1:], left[1:]
    if words or layout.labels is not None:
        return header, body, words
    names = True if header and not header.cells[0] else _are_names(left, inner.T)
    if names is None:
        raise InputError(
            f"the first column ({', '.join(row.cells[0] for row in body[:4])}, ...) may be row "
            f"labels or data; add {layout.flag('labels')} or {layout.flag('no-labels')}"
        )
    return header, body, int(names)


def _are_names(edge: Floats, others: Floats) -> bool | None:
    """Whether `edge` names the lines `others`: surely, surely not, or None if it may."""
    if len(edge) < 2 or np.isnan(edge).any():
        return False
    known = others[~np.isnan(others)]
    fractions, steps = bool((known % 1).any()), np.diff(edge)
    long = len(edge) >= _LONG_RUN
    if edge[0] in (0, 1) and (steps == 1).all():
        return True if long or fractions else None if len(edge) > 2 else False
    odd_ones_out = fractions and (known % 1 != 0).mean() > 0.7 and not (edge % 1).any()
    if odd_ones_out and len(set(edge)) == len(edge) > 2:
        return None
    ordered = (steps > 0).all() or (
        steps[0] != 0 and np.allclose(steps, steps[0], rtol=0.02, atol=0)
    )
    like_the_rest = others.shape[1] > 2 and (np.diff(others) * steps[0] > 0).all()
    return None if long and ordered and not like_the_rest else False
