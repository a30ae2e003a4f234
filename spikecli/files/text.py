"""Delimited text, as rows of cells."""

import csv
import io
from collections.abc import Iterable, Iterator

from spikecli.errors import InputError
from spikecli.files.cells import Row, is_number

_DELIMITERS = "\t;,| "
_SAMPLE_LINES, _SAMPLE_WIDTH = 30, 2000


def read_text(content: bytes) -> tuple[list[Row], str]:
    """The rows, and the delimiter: the one that turns the most characters into numbers."""
    from bs4.dammit import UnicodeDammit

    text = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"]).unicode_markup
    if text is None or "\0" in text:
        raise InputError("not text, nor a .npy, .npz, .mat, HDF5, IDX or .xlsx file")
    lines = io.StringIO(text.rstrip("\x1a"), newline=None).readlines()
    filled = [line for line in lines if line.strip()]
    sample = [line[:_SAMPLE_WIDTH] for line in filled[:: -(len(filled) // _SAMPLE_LINES + 1)]]

    def score(delimiter: str) -> int:
        rows = [row.cells for line in sample for row in _split([line], delimiter)]
        return sum(
            len(cell) + 1 for cells in rows if len(cells) > 1 for cell in cells if is_number(cell)
        )

    try:
        delimiter = max(_DELIMITERS, key=score)
        return list(_split(lines, delimiter)), delimiter
    except csv.Error as error:
        raise InputError(f"not a table: {error}") from error


def _split(lines: Iterable[str], delimiter: str) -> Iterator[Row]:
    if delimiter == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
    for cells in reader:
        yield Row(reader.line_num, list(map(str.strip, cells)))
