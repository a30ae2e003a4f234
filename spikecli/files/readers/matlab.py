"""MATLAB files up to version 7. Version 7.3 is HDF5, and has a reader of its own."""

import warnings
from collections.abc import Iterator
from typing import IO, Any

import numpy as np
from scipy.io import loadmat, whosmat
from scipy.io.matlab import MatlabFunction, MatlabOpaque

from spikecli.errors import InputError
from spikecli.files.contents import Contents
from spikecli.files.readers.containers import choose_array, may_label, with_labels_beside
from spikecli.files.readers.source import Source
from spikecli.files.table import check_fits

OBJECTS = (
    "holds no array of numbers. Only MATLAB can read its tables and other objects, so save "
    "table2array(T), or use writetable"
)
_BYTES_PER_ENTRY = 16
"""A number in MATLAB's column order, and again in row order."""
_NESTED = ("struct", "object", "cell")
_NOT_NUMERIC = (*_NESTED, "char", "function", "opaque")


def read(source: Source) -> Contents:
    with source.open() as stream, warnings.catch_warnings(action="ignore"):  # about odd names
        variables = _variables(stream)
        shapes = {n: shape for n, (shape, kind) in variables.items() if kind not in _NOT_NUMERIC}
        nested = [name for name, (_, kind) in variables.items() if kind in _NESTED]
        arrays = {} if source.wanted in shapes else _load(stream, nested)
        shapes |= {n: array.shape for n, array in arrays.items() if array.dtype.kind in "biufc"}
        if not shapes and any(kind == "opaque" for _, kind in variables.values()):
            raise InputError(OBJECTS)
        chosen = choose_array(shapes, source.wanted and source.wanted.replace("/", "."))
        if chosen in variables and variables[chosen][1] != "sparse":
            check_fits(shapes[chosen], _BYTES_PER_ENTRY)
        small = [n for n, (shape, _) in variables.items() if may_label(shape, shapes[chosen])]
        arrays |= _load(stream, [name for name in (chosen, *small) if name not in arrays])
    values, struct = arrays.pop(chosen), chosen.rpartition(".")[0]
    beside = {
        name.rpartition(".")[2]: array
        for name, array in arrays.items()
        if name.rpartition(".")[0] in (struct, "") and isinstance(array, np.ndarray)
    }
    return with_labels_beside(Contents(values, f"the array '{chosen}'"), beside)


def _variables(stream: IO[bytes]) -> dict[str, tuple[tuple[int, ...], str]]:
    """The shape and class of each variable."""
    try:
        listing = whosmat(stream)
    except TypeError:  # SciPy cannot list a file that holds an object, though it can load it
        stream.seek(0)
        loaded = loadmat(stream).items()
        listing = [(n, v.shape, _class_of(v)) for n, v in loaded if hasattr(v, "shape")]
    return {name: (shape, kind) for name, shape, kind in listing if not name.startswith("__")}


def _class_of(value: Any) -> str:
    if isinstance(value, MatlabOpaque | MatlabFunction):
        return "opaque"
    if not isinstance(value, np.ndarray):
        return "sparse"
    return {"V": "struct", "O": "cell", "U": "char"}.get(value.dtype.kind, "double")


def _load(stream: IO[bytes], names: list[str]) -> dict[str, Any]:
    stream.seek(0)
    loaded = loadmat(stream, variable_names=names) if names else {}
    return {path: array for name in names for path, array in _arrays(name, loaded[name])}


def _arrays(name: str, value: Any) -> Iterator[tuple[str, Any]]:
    """The arrays in a variable, under the names by which MATLAB would index them."""
    if not hasattr(value, "dtype") or (kind := _class_of(value)) == "opaque":
        return
    if kind not in _NESTED:
        yield name, value
        return
    items = value.ravel(order="F")
    if kind == "struct":
        for number, item in enumerate(items, 1):
            prefix = f"{name}({number})" if len(items) > 1 else name
            for key in value.dtype.names or ():
                yield from _arrays(f"{prefix}.{key}", item[key])
    elif all(_is_one_text(item) for item in items):
        yield name, np.array(["".join(item.flat) for item in items], str).reshape(value.shape)
    else:
        for number, item in enumerate(items, 1):
            yield from _arrays(f"{name}{{{number}}}", item)


def _is_one_text(item: Any) -> bool:
    return isinstance(item, np.ndarray) and (item.size == 0 or item.dtype.kind == "U")
