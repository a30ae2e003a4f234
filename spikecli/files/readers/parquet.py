"""Parquet and Feather (Arrow) files, with the index that pandas may have stored."""

from typing import Any

from spikecli.files.contents import Contents, as_texts
from spikecli.files.readers.objects import Column, from_columns
from spikecli.files.readers.source import Source, import_extra
from spikecli.files.table import check_fits

_BYTES_PER_ENTRY = 24
"""A value in Arrow's table, in its column as a float, and in the matrix."""


def read(source: Source) -> Contents:
    with source.unpacked() as path, path.open("rb") as stream:
        if source.head.startswith(b"ARROW1"):
            feather = import_extra("pyarrow.feather", "parquet", "a Feather file")
            return read_table(feather.read_table(stream))
        file = import_extra("pyarrow.parquet", "parquet", "a Parquet file").ParquetFile(stream)
        check_fits((file.metadata.num_rows, file.metadata.num_columns), _BYTES_PER_ENTRY)
        return read_table(file.read(use_threads=False))


def read_table(table: Any) -> Contents:
    from pyarrow import types

    def values(column: Any) -> Any:
        kinds = (types.is_integer, types.is_boolean, types.is_decimal, types.is_null)
        if types.is_floating(column.type):
            return column.to_numpy()
        if any(is_kind(column.type) for is_kind in kinds):
            return column.cast("float64", safe=False).to_numpy()
        return as_texts(column.to_pylist())

    stored_index = (table.schema.pandas_metadata or {}).get("index_columns", ())
    columns, index = [], []
    for name, column in zip(table.column_names, table.columns, strict=True):
        if name in stored_index:
            shown = "" if name.startswith("__index_level_") else name
            index.append(Column(shown, as_texts(column.to_pylist())))
        else:
            columns.append(Column(name, values(column), types.is_dictionary(column.type)))
    return from_columns(columns, index)
