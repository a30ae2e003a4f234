"""Series matrices of the Gene Expression Omnibus, with what they say of each sample."""

from collections.abc import Iterator
from dataclasses import replace

from spikecli.errors import InputError
from spikecli.files.contents import Contents, Texts, named
from spikecli.files.readers.expression import read_genes
from spikecli.files.readers.source import Source
from spikecli.files.readers.text import DelimitedText
from spikecli.files.tabular.cells import Batch, Row, all_rows

_BEGIN, _END, _SAMPLE = "!series_matrix_table_begin", "!series_matrix_table_end", "!Sample_"


def read(source: Source) -> Contents:
    text = DelimitedText(source, "\t")
    rows = (row for row in all_rows(text) if row.filled)
    described = []
    for row in rows:
        if row.cells[0] == _BEGIN:
            break
        described += [row] * row.cells[0].startswith(_SAMPLE)
    header, first = next(rows, None), next(rows, None)
    if header is None or first is None or first.cells[0] == _END:
        raise InputError(
            "holds no table of values; GEO keeps those of a sequencing study in the series' "
            "supplementary files"
        )
    ends: list[Row] = []

    def table_rows(batch: Batch) -> Iterator[Row]:
        for row in batch.rows:
            if row.cells[:1] == [_END]:
                ends.append(row)
            else:
                yield row

    def grid(after_line: int = 0) -> Iterator[Batch]:
        batches = text(max(after_line, header.line))
        return (batch._replace(rows=table_rows(batch)) for batch in batches)

    contents = read_genes(grid, source.layout, [header], 1)
    if not ends:
        raise EOFError(f"no line {_END}")
    fields = [_field(row) for row in described if len(row.cells) >= header.extent]
    fields = [(name, cells[: header.extent - 1]) for name, cells in fields if len(set(cells)) > 1]
    texts = named((name for name, _ in fields), (cells for _, cells in fields))
    return replace(contents, origin="the series matrix", column_texts=texts)


def _field(row: Row) -> tuple[str, Texts]:
    """A line about the samples. Cells such as "tissue: liver" give it the name `tissue`."""
    parts = [cell.partition(": ") for cell in row.cells[1:]]
    names = {name for name, _, _ in parts} - {""}
    if len(names) == 1 and any(colon for _, colon, _ in parts):
        return names.pop(), tuple(value for _, _, value in parts)
    return row.cells[0].removeprefix(_SAMPLE), tuple(row.cells[1:])
