"""MATLAB files up to version 7. Version 7.3 is HDF5, and has a reader of its own."""

import struct
import warnings
import zlib
from collections.abc import Iterator
from itertools import chain, repeat
from typing import IO, Any, NamedTuple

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
_COMPRESSED = 15
"""The type of a compressed element, miCOMPRESSED."""
_NESTED = ("struct", "object", "cell")
_NOT_NUMERIC = (*_NESTED, "char", "function", "opaque")


class _Variable(NamedTuple):
    """`size` is in bytes. It is all that a struct, a cell or a sparse matrix declares."""

    shape: tuple[int, ...]
    kind: str
    size: int


def read(source: Source) -> Contents:
    with source.open() as stream, warnings.catch_warnings(action="ignore"):  # about odd names
        variables = _variables(stream)

        def load(names: list[str]) -> dict[str, Any]:
            check_fits([sum(variables[name].size for name in names)], 1, "bytes")
            stream.seek(0)
            loaded = loadmat(stream, variable_names=names) if names else {}
            return {path: array for name in names for path, array in _arrays(name, loaded[name])}

        shapes = {n: v.shape for n, v in variables.items() if v.kind not in _NOT_NUMERIC}
        nested = [name for name, variable in variables.items() if variable.kind in _NESTED]
        arrays = {} if source.wanted in shapes else load(nested)
        shapes |= {n: array.shape for n, array in arrays.items() if array.dtype.kind in "biufc"}
        if not shapes and any(variable.kind == "opaque" for variable in variables.values()):
            raise InputError(OBJECTS)
        chosen = choose_array(shapes, source.wanted and source.wanted.replace("/", "."))
        if chosen in variables and variables[chosen].kind != "sparse":
            check_fits(shapes[chosen], _BYTES_PER_ENTRY)
        small = [n for n, v in variables.items() if may_label(v.shape, shapes[chosen])]
        arrays |= load([name for name in (chosen, *small) if name not in arrays])
    values, holder = arrays.pop(chosen), chosen.rpartition(".")[0]
    beside = {
        name.rpartition(".")[2]: array
        for name, array in arrays.items()
        if name.rpartition(".")[0] in (holder, "") and isinstance(array, np.ndarray)
    }
    return with_labels_beside(Contents(values, f"the array '{chosen}'"), beside)


def _variables(stream: IO[bytes]) -> dict[str, _Variable]:
    sizes = list(_sizes(stream))
    stream.seek(0)
    try:
        listing = whosmat(stream)
    except TypeError:  # SciPy cannot list a file that holds an object, though it can load it
        check_fits([sum(sizes)], 1, "bytes")
        stream.seek(0)
        loaded = loadmat(stream).items()
        listing, sizes = [(n, v.shape, _class_of(v)) for n, v in loaded if hasattr(v, "shape")], []
    return {
        name: _Variable(shape, kind, size)
        for (name, shape, kind), size in zip(listing, chain(sizes, repeat(0)), strict=False)
        if not name.startswith("__")
    }


def _sizes(stream: IO[bytes]) -> Iterator[int]:
    """The unpacked bytes of each variable, which SciPy does not tell. Version 4 gives none."""
    order = {b"IM": "<", b"MI": ">"}.get(stream.read(128)[126:])
    while order and len(tag := stream.read(8)) == 8:
        kind, size = struct.unpack(f"{order}2I", tag)
        end = stream.tell() + size
        if kind == _COMPRESSED:
            inner_tag = zlib.decompressobj().decompress(stream.read(min(size, 1024)), 8)
            _, size = struct.unpack(f"{order}2I", inner_tag)
        yield size
        stream.seek(end)


def _class_of(value: Any) -> str:
    if isinstance(value, MatlabOpaque | MatlabFunction):
        return "opaque"
    if not isinstance(value, np.ndarray):
        return "sparse"
    return {"V": "struct", "O": "cell", "U": "char"}.get(value.dtype.kind, "double")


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
