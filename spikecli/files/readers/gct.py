"""GCT 1.2 and 1.3, the expression tables of GenePattern, GSEA and GTEx."""

from dataclasses import replace
from itertools import islice

from spikecli.errors import InputError
from spikecli.files.contents import Contents
from spikecli.files.readers.expression import read_genes
from spikecli.files.readers.source import Source
from spikecli.files.readers.text import DelimitedText
from spikecli.files.tabular.cells import all_rows


def read(source: Source) -> Contents:
    grid = DelimitedText(source, "\t")
    rows = all_rows(grid)
    _, sizes = next(rows), next(rows)
    genes, samples, *described = (int(cell) for cell in sizes.cells if cell)
    gene_fields, sample_fields = described or (1, 0)  # version 1.2 has only a description
    headers = list(islice(rows, 1 + sample_fields))
    contents = read_genes(grid, source.layout, headers, 1 + gene_fields)
    if contents.values.shape != (genes, samples):
        raise InputError(
            "holds {} x {} numbers, where line 2 declares {} x {}".format(
                *contents.values.shape, genes, samples
            )
        )
    return replace(contents, origin="the GCT table")
