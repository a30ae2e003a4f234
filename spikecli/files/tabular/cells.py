"""What a cell of a table holds: a number, however it is written, a gap, or a word."""

import math
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Protocol

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.layout import Layout

GAP, NUMBER, WORD = range(3)
GAP_WORDS = frozenset(
    ("", "nan", "-nan", "na", "n/a", "#n/a", "<na>", "null", "none", "?", ".", "..", "\\n")
)
"""As R, pandas, Excel, SAS, Stata, MySQL and the UCI archive write a gap, in lower case."""
_SPELT = {"true": 1.0, "false": 0.0} | dict.fromkeys(GAP_WORDS, math.nan)
_USUAL_GAPS = dict.fromkeys(("", "NA", "null"), "nan")
_GROUPS = " '’\u00a0\u202f\u2009"
_INFINITE = re.compile(r"[-+]?inf(inity)?", re.IGNORECASE)
_CURRENCY = re.compile(r"^([-+−]?)[$€£¥]\s?|\s?[$€£¥]$")
_IN_BRACKETS = re.compile(r"\((.*[.,$€£¥].*)\)")
"""An accountant's negative number. A bare (1) is more often a heading."""
_SHEET_ERROR = re.compile(r"#(N/A|[A-Z/0]+[!?])")


def _pattern(point: str, group: str) -> re.Pattern[str]:
    whole = rf"(\d+|[1-9]\d{{0,2}}([{group}{_GROUPS}]\d{{3}})+)"
    fraction = r"\.\d*" if point == "." else r",\d+"  # "7," is a number and its delimiter
    return re.compile(rf"[-+−]?({whole}({fraction})?|[{point}]\d+)([eEdD][-+−]?\d+)?", re.ASCII)


_WRITTEN = {False: _pattern(".", ","), True: _pattern(",", ".")}
_TO_PYTHON = {
    comma: str.maketrans(",−dD", ".-ee", _GROUPS + ("." if comma else ",")) for comma in _WRITTEN
}


class StoredNumber(str):
    """A cell that a workbook holds as a number. Its text serves only if it is a label."""

    __slots__ = ("value",)
    value: float

    def __new__(cls, value: float) -> "StoredNumber":
        cell = super().__new__(cls, value)
        cell.value = float(value)
        return cell

    def __float__(self) -> float:
        return self.value


@dataclass(frozen=True, eq=False)
class Row:
    """The cells of one line of the file, or of one row of the sheet."""

    line: int
    cells: list[str]

    @cached_property
    def kinds(self) -> Floats:
        """GAP, NUMBER or WORD for each cell."""
        if (rest := _plain_numbers(self.cells[1:], False)) is not None and self.cells:
            return np.append(kind_of(self.cells[0]), np.where(np.isnan(rest), GAP, NUMBER))
        return np.array([kind_of(cell) for cell in self.cells], int)

    @cached_property
    def numbers(self) -> int:
        return self.filled and int(np.count_nonzero(self.kinds == NUMBER))

    @cached_property
    def filled(self) -> int:
        return len(self.cells) - self.cells.count("")

    @property
    def extent(self) -> int:
        """The cells up to the last that is not empty."""
        return next((i for i in range(len(self.cells), 0, -1) if self.cells[i - 1]), 0)

    @property
    def starts_with_hash(self) -> bool:
        first = self.cells[0] if self.cells else ""
        return first.startswith("#") and not _SHEET_ERROR.fullmatch(first)


class Split(NamedTuple):
    """How to parse rows of `width` cells at once: the columns `run` hold only numbers and gaps."""

    width: int
    run: range
    decimal_comma: bool


class Plain(NamedTuple):
    """Rows that were parsed at once: the numbers of the run, and the cells of each other column."""

    numbers: Floats
    others: list[list[str]]


class Batch(NamedTuple):
    """Consecutive rows from line `start` on.

    `parse` reads them all at once in compiled code, or else returns None.
    """

    start: int
    rows: Iterable[Row]
    parse: Callable[[Split], Plain | None] = lambda split: None


class Grid(Protocol):
    """The rows of a file, which can be gone through more than once."""

    def __call__(self, after_line: int = 0) -> Iterator[Batch]: ...


def all_rows(grid: Grid, after_line: int = 0) -> Iterator[Row]:
    return (row for batch in grid(after_line) for row in batch.rows)


def kind_of(cell: str) -> int:
    if cell.lower() in GAP_WORDS:
        return GAP
    if to_number(cell, False) is None and to_number(cell, True) is None:
        return WORD
    return NUMBER


def to_number(cell: str, decimal_comma: bool) -> float | None:
    """NaN for a gap, and None for a word. A percentage is a fraction, as in a spreadsheet."""
    if isinstance(cell, StoredNumber):
        return cell.value
    if _WRITTEN[decimal_comma].fullmatch(cell):
        return float(cell.translate(_TO_PYTHON[decimal_comma]))
    if cell.lower() in _SPELT:
        return _SPELT[cell.lower()]
    if _INFINITE.fullmatch(cell):
        return float(cell)
    divisor, bare = 1, cell
    if brackets := _IN_BRACKETS.fullmatch(bare):
        divisor, bare = -1, brackets[1]
    if bare.endswith("%"):
        divisor, bare = 100 * divisor, bare[:-1].rstrip()
    bare = _CURRENCY.sub(r"\1", bare)
    if bare != cell and _WRITTEN[decimal_comma].fullmatch(bare):
        return float(bare.translate(_TO_PYTHON[decimal_comma])) / divisor
    return None


def parse_cells(cells: Sequence[str], decimal_comma: bool) -> tuple[Floats, list[int]]:
    """The numbers with NaN for all else, and the places of the words and the infinities."""
    if (values := _plain_numbers(cells, decimal_comma)) is not None:
        return values, []
    parsed = [to_number(cell, decimal_comma) for cell in cells]
    values = np.array([math.inf if value is None else value for value in parsed], float)
    unread = np.flatnonzero(np.isinf(values))
    values[unread] = np.nan
    return values, unread.tolist()


def _plain_numbers(cells: Sequence[str], decimal_comma: bool) -> Floats | None:
    """The quick way, for cells that Python's `float` reads rightly."""
    text = "\0".join(cells)
    if "_" in text or not text.isascii() or (decimal_comma and "." in text):  # 1_0 would be ten
        return None
    if decimal_comma and "," in text:
        cells = [cell.replace(",", ".") for cell in cells]
    try:
        values = np.array([*map(float, map(_USUAL_GAPS.get, cells, cells))], float)
    except ValueError:
        return None
    return None if np.isinf(values).any() else values


def uses_decimal_comma(
    first: Iterable[tuple[int, str]],
    whole: Iterable[tuple[int, str]],
    layout: Layout,
    semicolons: bool,
) -> bool:
    """Decided by any number that reads only one way. `1,234` alone reads both ways.

    `first` and `whole` give lines and cells: of the first rows, and of all if those leave doubt.
    """
    if layout.decimal_comma is not None:
        return layout.decimal_comma
    doubtful = None
    for cells in (first, whole):
        for line, cell in cells:
            if ("," in cell or "." in cell) and not isinstance(cell, StoredNumber):
                point, comma = to_number(cell, False), to_number(cell, True)
                if (point is None) != (comma is None):
                    return point is None
                both = point is not None and not math.isnan(point)
                if both and not doubtful and ("," in cell or semicolons):
                    doubtful = f"line {line}: '{cell}'"
        if not (doubtful or semicolons):
            break
    if doubtful:
        raise InputError(
            f"{doubtful} may have decimals or thousands; add {layout.flag('decimal-comma')} or "
            f"{layout.flag('decimal-point')}"
        )
    return False
