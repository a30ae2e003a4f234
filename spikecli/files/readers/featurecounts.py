"""The read counts that featureCounts writes."""

from collections.abc import Iterator
from dataclasses import replace

from spikecli.files.contents import Contents
from spikecli.files.readers.expression import read_genes
from spikecli.files.readers.source import Source
from spikecli.files.readers.text import DelimitedText
from spikecli.files.tabular.cells import WORD, Grid, Row, all_rows

_GENE_FIELDS = 6
"""Geneid, Chr, Start, End, Strand and Length."""


def read(source: Source) -> Contents:
    grid = DelimitedText(source, "\t")
    if len(next(_rows(grid)).cells) == 1:  # it has been through R or a spreadsheet
        grid = DelimitedText(source, next(_rows(grid)).cells[0].removeprefix("Geneid")[0])
    rows = _rows(grid)
    header = next(rows)
    first = next(rows, header)
    # --extraAttributes puts more columns, such as the gene's name, before the counts.
    words = [column for column, kind in enumerate(first.kinds) if kind == WORD]
    labels = max(_GENE_FIELDS, max(words, default=0) + 1)
    return replace(read_genes(grid, source.layout, [header], labels), origin="the counts")


def _rows(grid: Grid) -> Iterator[Row]:
    return (row for row in all_rows(grid) if row.filled and not row.starts_with_hash)
