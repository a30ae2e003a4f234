"""Telling leading rows and columns of numeric names, such as an index or years, from data."""

import re
from dataclasses import dataclass

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.layout import Layout
from spikecli.files.table import is_lower_triangle
from spikecli.files.tabular.cells import GAP, NUMBER, WORD, Row

_LONG_RUN = 8
"""So many numbers are not in order by chance."""
_WINDOW = 60
"""The rows and columns that stand for the data when an edge is compared with them."""
_YEARS = (1800, 2100)
_INDEX_NAME = re.compile(
    r"(?i:(.*[ _.])?id|identifier|index|unnamed: 0(\.\d)?|row[._ ]?names?|no\.)|.*[a-z]I[dD]"
)
_AXIS_NAME = re.compile(
    r"year|month|day|date|time|wave|freq|raman|ppm|m/z|cm|nm|sample|subject", re.IGNORECASE
)
_LABEL_NAME = re.compile(
    r"(gene|probe|sample|subject|patient|country|species|site|row)([ _.]?(id|name|symbol))?"
    r"|id|name|label",
    re.IGNORECASE,
)
"""The usual names of a column of labels."""
_MOSTLY_FRACTIONS = 0.7
"""Among data with this share of fractions, a whole line of integers stands out."""
_NEARLY_ALL = 0.9
_EVEN = 0.05
"""How much the steps of an evenly spaced axis may differ, once they are rounded."""
_FAR_ABOVE = 5
"""Identifiers are at least so many times the largest count."""
_UNIT = re.compile("[%$€£¥]")


@dataclass
class Edges:
    """Takes rows off the top of `values` and columns off its left while they are names.

    `first_rows` are the cells of the first rows of `values`. `numeric` lists its columns of data,
    and `headers` ends with the `taken_rows` rows that were found to be headers.
    """

    values: Floats
    first_rows: list[Row]
    headers: list[Row]
    numeric: list[int]
    text: list[int]
    layout: Layout
    taken_rows: int = 0

    def settle(self) -> None:
        told_header, told_labels = self.layout.header, self.layout.labels
        if told_header and not self.headers:
            self._take_row()
            told_header = False
        if told_labels and self.numeric and not self._has_labels():
            self.text.append(self.numeric.pop(0))
            told_labels = False
        # A flag speaks of one row or column. Once it is used, what is in doubt is data.
        while len(self.values) > self.taken_rows + 1 and len(self.numeric) > 1:
            if self._is_symmetric():
                break
            if self.layout.header is not False and self.taken_rows + 1 < len(self.first_rows):
                row = self.first_rows[self.taken_rows]
                question = f"line {row.line} ({', '.join(row.cells[:4])}, ...) may be a header"
                if self._decide(seen := self._row_is_header(), told_header, question, "header"):
                    self._take_row()
                    told_header = told_header if seen else False
                    continue
            if self.layout.labels is False:
                break
            rows = self.first_rows[self.taken_rows :][:4]
            some = ", ".join(row.cells[self.numeric[0]] for row in rows)
            question = f"the column that starts {some} may be row labels"
            if not self._decide(seen := self._column_is_labels(), told_labels, question, "labels"):
                break
            self.text.append(self.numeric.pop(0))
            told_labels = told_labels if seen else False

    def _decide(self, seen: bool | None, told: bool | None, question: str, word: str) -> bool:
        if seen is None and told is None:
            flags = f"{self.layout.flag(word)} or {self.layout.flag(f'no-{word}')}"
            raise InputError(f"{question} or data; add {flags}")
        return bool(told if seen is None else seen)

    def _take_row(self) -> None:
        self.headers.append(self.first_rows[self.taken_rows])
        self.taken_rows += 1

    def _has_labels(self) -> bool:
        return any(column < self.numeric[0] for column in self.text)

    def _parts(self, corner: int = 1) -> tuple[Floats, Floats, Floats]:
        """The first row, the first column, and a sample of what lies beyond both."""
        rest = self.values[self.taken_rows :]
        inner = rest[1 : _WINDOW + 1, self.numeric[corner:][:_WINDOW]]
        return rest[0, self.numeric], rest[:, self.numeric[0]], inner

    def _is_symmetric(self) -> bool:
        """As a matrix of distances is, whose first row may well count up."""
        top, left, inner = self._parts()
        if len(top) != len(left):
            return False
        if np.array_equal(top, left) and np.array_equal(inner, inner.T):
            return True
        corner = self.values[self.taken_rows :][:_WINDOW, self.numeric[:_WINDOW]]
        return is_lower_triangle(corner) or is_lower_triangle(corner.T)

    def _row_is_header(self) -> bool | None:
        row = self.first_rows[self.taken_rows]
        kinds = row.kinds[self.numeric]
        corner = int(np.argmax(kinds == NUMBER))
        top, left, inner = self._parts(max(corner, 1))
        has_words = (kinds == WORD).any()
        names = _are_names(top[corner:][kinds[corner:] != WORD], inner)
        indexed = _are_names(left[1:], inner.T)
        if has_words:  # a word over a column of numbers is its name, or else a slip
            return names is not False or (bool(kinds[0] == WORD) and indexed is True)
        later = self.first_rows[self.taken_rows + 1 :]
        units = [
            any(_UNIT.search(r.cells[c]) for c in self.numeric[:_WINDOW]) for r in (row, *later)
        ]
        if units[0] and not any(units[1:]) and not self.headers:
            return True  # such as the quantiles 5%, 50% and 95%
        if self._has_labels():
            label = min(self.text)
            if not self.headers and _LABEL_NAME.fullmatch(row.cells[label]):
                return True
            if not row.cells[label] and all(other.cells[label] for other in later):
                return True  # the only row with no label
        elif kinds[0] == GAP and not row.cells[self.numeric[0]] and not self.headers:
            # An empty corner is that of a header, or else a missing entry.
            if names is True or (names is None and (indexed is not False or corner > 1)):
                return True
            only_gap = not np.isnan([*inner.flat, *top[corner:], *left[1:]]).any()
            return None if only_gap else names
        return False if corner else names

    def _column_is_labels(self) -> bool | None:
        _, left, inner = self._parts()
        column = self.numeric[0]
        name = "".join(header.cells[column] for header in self.headers)
        whole = not (left % 1 > 0).any()
        is_index = _INDEX_NAME.fullmatch(name) or _LABEL_NAME.fullmatch(name)
        if self.headers and (not name or (whole and is_index)):
            return True
        seen = _are_names(left, inner.T)
        if column + 1 in self.text and not self._has_labels() and whole:
            return True if len(np.unique(left)) == len(left) else seen  # an index, then names
        if seen is False or not name:
            return seen
        steps = np.diff(left[~np.isnan(left)])
        in_order = (steps >= 0).all() or (steps <= 0).all()
        if (in_order and _AXIS_NAME.match(name)) or np.allclose(steps, steps[0], _EVEN, 0):
            return True
        repeats = not in_order and len(np.unique(left)) < len(left)
        # It names no row by itself, or the rows have names already.
        return False if repeats or self._has_labels() else None


def _are_names(edge: Floats, others: Floats) -> bool | None:
    """Whether `edge` names the lines `others`: surely, surely not, or None if it may."""
    edge = edge[: len(edge) - int(np.isnan(edge[-1:]).sum())]  # "Total" may end an index
    known = others[~np.isnan(others)]
    if len(edge) < 3 or np.isnan(edge).any() or not np.ptp(edge) or not known.size:
        return False
    fractions, steps, long = np.mean(known % 1 != 0), np.diff(edge), len(edge) >= _LONG_RUN
    whole = not (edge % 1).any()
    if whole and (steps == 1).all():
        if long or fractions:
            return True
        if edge[0] in (0, 1) or _YEARS[0] < edge[0] < _YEARS[1]:
            return None
    direction = np.sign(steps[0])
    ordered = long and (steps * direction > 0).all()
    other_steps = np.diff(others) * direction
    alike, opposite = (other_steps > 0).all(axis=1), (other_steps < 0).all(axis=1)
    # An axis of wavelengths or times advances smoothly, and sorted data do not.
    if ordered and np.abs(np.log2(steps[1:] / steps[:-1])).max() <= 1:
        if not (alike | opposite).any():
            return True
        if np.allclose(steps, steps[0]) and not np.allclose(np.diff(others, 2), 0):
            return None
    if whole:
        distinct = len(np.unique(edge)) > _NEARLY_ALL * len(edge)
        if fractions > _MOSTLY_FRACTIONS and (distinct or (long and (steps >= 0).all())):
            return None
        if long and distinct and edge.min() > _FAR_ABOVE * np.abs(known).max():
            return None
    return None if ordered and not alike.all() else False
