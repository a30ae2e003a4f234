"""What the tab-separated formats of gene expression share: a fixed top, and samples in columns."""

from collections.abc import Sequence
from dataclasses import replace

from spikecli.files.contents import Contents
from spikecli.files.layout import Layout
from spikecli.files.tabular.block import read_block
from spikecli.files.tabular.cells import Grid, Row
from spikecli.files.tabular.top import Columns, Top


def read_genes(grid: Grid, layout: Layout, headers: Sequence[Row], labels: int) -> Contents:
    """The rows under `headers`, of which the first names the samples and the others describe them.

    The first `labels` columns describe the genes.
    """
    width = headers[0].extent
    columns = Columns(width, width, frozenset(range(labels)), is_guessed=False)
    headers = [Row(row.line, (row.cells + [""] * width)[:width]) for row in headers]
    contents = read_block(grid, layout, fixed=Top(columns, headers, []))
    note = f"its samples are in columns; {layout.flag('transpose')} puts them in rows"
    return replace(contents, notes=contents.notes + (note,) * (not layout.transpose))
