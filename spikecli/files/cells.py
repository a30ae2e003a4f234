"""What a cell of a table holds: a number, however it is written, or nothing, or a word."""

import re
from collections.abc import Iterable, Sequence
from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.layout import Layout

_MISSING = {"", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none"}
_SPELT = {"true": "1", "false": "0"} | dict.fromkeys(_MISSING, "nan")
_GROUPS = " '’\u00a0\u202f\u2009"
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUPS}]\d{{3}})+)"
    return re.compile(rf"[-+−]?({whole}([{point}]\d*)?|[{point}]\d+)([eEdD][-+−]?\d+)?", re.ASCII)


_WITH_POINT, _WITH_COMMA = _pattern(".", ","), _pattern(",", ".")


class Row(NamedTuple):
    """The cells of one line of the file, or one row of the sheet."""

    line: int
    cells: list[str]


def is_number(cell: str) -> bool:
    written = (
        _WITH_POINT.fullmatch(cell) or _WITH_COMMA.fullmatch(cell) or _INFINITE.fullmatch(cell)
    )
    return bool(written) or cell.lower() in ("true", "false")


def is_word(cell: str) -> bool:
    return not is_number(cell) and cell.lower() not in _MISSING


def uses_decimal_comma(rows: Iterable[Row], layout: Layout, semicolons: bool) -> bool:
    """Decided by any number that reads only one way. `1,234` alone reads both ways."""
    if layout.decimal_comma is not None:
        return layout.decimal_comma
    doubtful = None
    for row in rows:
        for cell in row.cells:
            if "," in cell or "." in cell:
                point, comma = bool(_WITH_POINT.fullmatch(cell)), bool(_WITH_COMMA.fullmatch(cell))
                if point != comma:
                    return comma
                if point and not doubtful and ("," in cell or semicolons):
                    doubtful = f"line {row.line}: '{cell}'"
    if doubtful:
        raise InputError(
            f"{doubtful} may have decimals or thousands; add {layout.flag('decimal-comma')} or "
            f"{layout.flag('decimal-point')}"
        )
    return False


def parse_row(row: Row, start: int, decimal_comma: bool) -> Floats:
    """The numbers from cell `start` on, with NaN for what is missing."""
    cells = row.cells[start:]
    joined = "\n".join(cells)
    if "_" not in joined and not (decimal_comma and "." in joined):  # Python reads 1_0 as ten
        try:
            values = np.array(
                (joined.replace(",", ".") if decimal_comma else joined).split("\n"), float
            )
            if len(values) == len(cells) and not np.isinf(values).any():
                return values
        except ValueError:
            pass
    return np.array([_parse(row, start + i, decimal_comma) for i in range(len(cells))])


def parse_or_nan(cells: Sequence[str], decimal_comma: bool) -> Floats:
    """As `parse_row`, for cells that may turn out to be labels."""
    values = np.array([_value(cell, decimal_comma) for cell in cells], float)
    return np.where(np.isinf(values), np.nan, values)


def _value(cell: str, decimal_comma: bool) -> float | None:
    if cell.lower() in _SPELT:
        return float(_SPELT[cell.lower()])
    if not (_WITH_COMMA if decimal_comma else _WITH_POINT).fullmatch(cell):
        return None
    dropped = _GROUPS + ("." if decimal_comma else ",")
    return float(cell.translate(str.maketrans(",−dD", ".-ee", dropped)))


def _parse(row: Row, column: int, decimal_comma: bool) -> float:
    cell = row.cells[column]
    if (value := _value(cell, decimal_comma)) is not None and not np.isinf(value):
        return value
    if value is not None or _INFINITE.fullmatch(cell):
        problem = "is infinite"
    elif is_number(cell):
        problem = (
            f"does not use the decimal {'comma' if decimal_comma else 'point'} of the other cells"
        )
    else:
        problem = "is not a number"
    raise InputError(f"row {row.line}, column {column + 1}: '{cell[:40]}' {problem}")
