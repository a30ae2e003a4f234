"""Python objects: arrays, records, pandas and polars frames, Arrow tables and AnnData."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any, NamedTuple

import numpy as np

from spikecli.errors import InputError
from spikecli.files.contents import Contents, as_text, as_texts, joined, named, quoted
from spikecli.files.table import check_fits


class Column(NamedTuple):
    """A column of a frame: an array of numbers or a tuple of texts.

    `categorical` texts are labels even if they spell numbers.
    """

    name: str
    values: Any
    categorical: bool = False


def read_object(data: Any) -> Contents:
    """An object is known by its type's attributes, so that no library is imported to ask."""
    if hasattr(kind := type(data), "obs_names"):
        from spikecli.files.readers import anndata

        return anndata.read_object(data)
    if hasattr(kind, "column_names"):
        from spikecli.files.readers import parquet

        return parquet.read_table(data)
    if hasattr(kind, "get_columns"):
        return from_columns([_polars_column(series) for series in data.get_columns()])
    if hasattr(kind, "iloc"):
        return _read_pandas(data) if data.ndim == 2 else Contents(_pandas_column("", data).values)
    if _is_records(data):
        fields = ((name, data[name]) for name in data.dtype.names)
        return from_columns(
            [Column(n, f if f.dtype.kind in "biuf" else as_texts(f)) for n, f in fields]
        )
    return Contents(data)


def from_columns(columns: Sequence[Column], index: Sequence[Column] = ()) -> Contents:
    """The columns of numbers form the matrix, and the others label its rows."""
    all_text = all(isinstance(column.values, tuple) for column in columns)
    columns = [_numbers_if_spelt(column, all_text) for column in columns]
    numeric = [column for column in columns if not isinstance(column.values, tuple)]
    texts = [column for column in columns if isinstance(column.values, tuple)]
    if not numeric:
        raise InputError("has no column of numbers")
    check_fits(shape := (len(numeric[0].values), len(numeric)))
    values = np.empty(shape, np.result_type(np.float32, *{c.values.dtype for c in numeric}))
    for position, column in enumerate(numeric):
        values[:, position] = column.values
    leading = index or list(takewhile(lambda column: isinstance(column.values, tuple), columns))
    notes = [f"took {quoted(column.name for column in texts)} as labels"] if texts else []
    texts = [*(level for level in index if level.name), *texts]
    return Contents(
        values,
        "the table",
        row_labels=joined([column.values for column in leading]),
        column_labels=tuple(column.name for column in numeric),
        row_texts=named((c.name for c in texts), (c.values for c in texts)),
        notes=tuple(notes),
    )


def _numbers_if_spelt(column: Column, all_text: bool) -> Column:
    """Numbers kept as text. Whole ones beside true numbers are codes, and stay labels."""
    if column.categorical or not isinstance(column.values, tuple):
        return column
    try:
        numbers = np.array([float(text or "nan") for text in column.values])
    except ValueError:
        return column
    is_measured = all_text or (np.floor(numbers) < numbers).any()
    return column._replace(values=numbers) if is_measured else column


def _is_records(data: Any) -> bool:
    names = getattr(getattr(data, "dtype", None), "names", None)
    return bool(names) and names != ("real", "imag") and all(data[n].ndim == 1 for n in names or ())


def _polars_column(series: Any) -> Column:
    kind = str(series.dtype)
    if series.dtype.is_float():
        return Column(series.name, series.to_numpy())
    if series.dtype.is_numeric() or kind in ("Boolean", "Null"):
        return Column(series.name, series.cast(float).to_numpy())
    return Column(series.name, as_texts(series), kind.startswith(("Categorical", "Enum")))


def _read_pandas(frame: Any) -> Contents:
    levels = [
        Column(as_text(name), as_texts(frame.index.get_level_values(level)))
        for level, name in enumerate(frame.index.names)
    ]
    names = [" ".join(as_texts(n)) if isinstance(n, tuple) else as_text(n) for n in frame.columns]
    if names and all(getattr(dtype, "fill_value", None) == 0 for dtype in frame.dtypes):
        labels = joined([level.values for level in levels])
        return Contents(frame.sparse.to_coo(), "the table", labels, tuple(names))
    columns = [
        _pandas_column(n, series) for n, (_, series) in zip(names, frame.items(), strict=True)
    ]
    if type(frame.index).__name__ != "RangeIndex":
        return from_columns(columns, levels)
    contents = from_columns(columns)  # leading text names the rows better than their numbers do
    return replace(contents, row_labels=contents.row_labels or levels[0].values)


def _pandas_column(name: str, series: Any) -> Column:
    from pandas.api.types import infer_dtype

    dtype = series.dtype
    if dtype.kind == "c":
        raise InputError("the matrix is complex, and only real ones are supported")
    if isinstance(dtype, np.dtype) and dtype.kind in "biuf":
        return Column(name, series.to_numpy())
    numbers = ("integer", "floating", "mixed-integer-float", "decimal", "boolean", "empty")
    if dtype.name != "category" and (dtype.kind in "biuf" or infer_dtype(series) in numbers):
        return Column(name, series.to_numpy(object, na_value=np.nan).astype(float))
    return Column(name, as_texts(series), dtype.name == "category")
