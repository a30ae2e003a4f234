"""Estimates and tables, written for other programs."""

import csv
import io
import re
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import IO, Any

import numpy as np

from spikecli.core.types import Floats
from spikecli.files.atomic import replacing
from spikecli.files.result import finite

ESTIMATE_FORMATS = (".npy", ".csv", ".mat", ".xlsx")
TABLE_FORMATS = (".csv", ".xlsx")
Labels = Sequence[Sequence[str] | None]
_FORMULA = re.compile(r"\s*[=+\-@]|[\t\r]")
_SIGNED_NUMBER = re.compile(r"-\d+(\.\d+)?")


def write_estimate(path: Path, suffix: str, values: Floats, labels: Labels = ()) -> None:
    """Write `values` in the format `suffix`, with `labels` for each dimension that has some."""
    labels = labels or [None] * values.ndim
    with path.open("wb") as stream:
        if suffix == ".npy":
            np.save(stream, values)
        elif suffix == ".mat":
            _write_mat(stream, values, labels)
        elif suffix == ".xlsx":
            _write_workbook(stream, _lines(values, labels))
        else:
            # Excel needs the byte-order mark to see UTF-8, and plain numbers are better without.
            plain = all(label.isascii() for own in labels for label in own or ())
            with io.TextIOWrapper(stream, "utf-8" if plain else "utf-8-sig", newline="") as text:
                _write_csv(text, _lines(values, labels))


def rows_as_csv(rows: Sequence[Mapping[str, Any]]) -> str:
    text = io.StringIO()
    _write_csv(text, iter([list(rows[0]), *([*map(finite, row.values())] for row in rows)]))
    return text.getvalue()


def write_rows(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    with replacing(path) as draft:
        draft.write_text(rows_as_csv(rows), "utf-8", newline="")


def _lines(values: Floats, labels: Labels) -> Iterator[list[Any]]:
    """A vector is written as a column."""
    if values.ndim == 1:
        values, labels = values[:, None], [labels[0], labels[0] and ["estimate"]]
    rows, columns = labels
    if columns:
        yield [""] * bool(rows) + list(columns)
    for index, line in enumerate(values):
        yield ([rows[index]] if rows else []) + line.tolist()


def _write_csv(stream: IO[str], lines: Iterator[list[Any]]) -> None:
    def inert(cell: Any) -> Any:
        """An apostrophe keeps a spreadsheet from running a label as a formula."""
        risky = (
            isinstance(cell, str) and _FORMULA.match(cell) and not _SIGNED_NUMBER.fullmatch(cell)
        )
        return f"'{cell}" if risky else cell

    csv.writer(stream, lineterminator="\n").writerows([*map(inert, line)] for line in lines)


def _write_workbook(stream: IO[bytes], lines: Iterator[list[Any]]) -> None:
    from openpyxl import Workbook
    from openpyxl.cell import WriteOnlyCell

    book = Workbook(write_only=True)
    sheet = book.create_sheet("estimate")

    def as_text(label: str) -> Any:
        cell = WriteOnlyCell(sheet, label)
        cell.data_type = "s"
        return cell

    for line in lines:
        sheet.append([as_text(cell) if isinstance(cell, str) else cell for cell in line])
    book.save(stream)


def _write_mat(stream: IO[bytes], values: Floats, labels: Labels) -> None:
    from scipy.io import savemat

    named = zip(("column_labels", "row_labels"), labels[::-1], strict=False)
    savemat(stream, {"estimate": values} | {k: np.array(v, dtype=object) for k, v in named if v})
