"""Matrix Market files."""

import io
from typing import Any

from scipy.io import mminfo, mmread

from spikecli.files.contents import Contents
from spikecli.files.readers.source import Source
from spikecli.files.table import check_fits

_BYTES_PER_ENTRY = 32
"""A value and its two indices as they are read, and again as a CSR array."""


def read(source: Source) -> Contents:
    notes: tuple[str, ...] = ()
    if any(source.path.parent.glob(source.path.name.partition("matrix.mtx")[0] + "barcodes.tsv*")):
        notes = ("its genes are in rows; name its folder instead, for cells in rows and labels",)
    return Contents(load(source), "the matrix", notes=notes)


def load(source: Source) -> Any:
    rows, columns, entries, kind, _, _ = mminfo(io.BytesIO(source.head))
    if kind == "array":
        check_fits((rows, columns))
    else:
        check_fits([entries], _BYTES_PER_ENTRY, "entries")
    with source.open() as stream:
        return mmread(stream, spmatrix=False)
