"""A worksheet, as rows of cells."""

import warnings
from typing import IO

from spikecli.errors import InputError
from spikecli.files.binary import choose
from spikecli.files.cells import Row


def read_sheet(stream: IO[bytes], wanted: str | None) -> list[Row]:
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore", category=UserWarning):  # about styles
        book = load_workbook(stream, read_only=True, data_only=True)
        for sheet in book.worksheets:
            sheet.reset_dimensions()  # some writers state them wrongly
        names = [
            sheet.title
            for sheet in book.worksheets
            if any(isinstance(cell, int | float) for row in sheet.values for cell in row)
        ]
        sheet = book[choose(names or book.sheetnames, wanted, "sheet")]
        rows = [["" if cell is None else str(cell).strip() for cell in row] for row in sheet.values]
        # A formula that no spreadsheet has worked out has no value, and would pass for missing.
        if any("" in cells for cells in rows):
            formulas = load_workbook(stream, read_only=True)[sheet.title]
            for line, (cells, written) in enumerate(zip(rows, formulas.values, strict=False), 1):
                for column, (cell, own) in enumerate(zip(cells, written, strict=False), 1):
                    if not cell and str(own).startswith("="):
                        raise InputError(
                            f"row {line}, column {column} is a formula with no value; open and "
                            "save the workbook in a spreadsheet"
                        )
    width = max(map(len, rows), default=0)
    return [Row(line, cells + [""] * (width - len(cells))) for line, cells in enumerate(rows, 1)]
