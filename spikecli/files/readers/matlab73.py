"""MATLAB's version 7.3: HDF5 in column order, so that every array arrives transposed."""

from collections.abc import Iterator
from typing import Any

import h5py
import numpy as np

from spikecli.errors import InputError
from spikecli.files.contents import Contents, as_text
from spikecli.files.readers.containers import choose_array, may_label, with_labels_beside
from spikecli.files.readers.hdf5_arrays import load

_NUMERIC = ("double", "single", "logical", "int", "uint")


def read_file(file: h5py.File, wanted: str | None) -> Contents:
    items = dict(_variables(file, ""))
    shapes = {name: _shape(item) for name, item in items.items() if _is_numeric(item)}
    if not shapes and any("MATLAB_object_decode" in item.attrs for item in items.values()):
        from spikecli.files.readers.matlab import OBJECTS

        raise InputError(OBJECTS)
    chosen = choose_array(shapes, wanted and wanted.replace("/", "."))
    values, struct = _numbers(items.pop(chosen)), chosen.rpartition(".")[0]
    beside = {
        name.rpartition(".")[2]: vector
        for name, item in items.items()
        if name.rpartition(".")[0] in (struct, "")
        and (vector := _vector(item, values.shape)) is not None
    }
    return with_labels_beside(Contents(values, f"the array '{chosen}'"), beside)


def _class_of(item: Any) -> str:
    return as_text(item.attrs.get("MATLAB_class", ""))


def _variables(group: h5py.Group, prefix: str) -> Iterator[tuple[str, Any]]:
    """Variables, the fields of structs and the matrices in cells, as MATLAB would index them."""
    for name, item in group.items():
        if name.startswith("#") or "MATLAB_empty" in item.attrs:
            continue
        if isinstance(item, h5py.Group) and _class_of(item) in ("struct", ""):
            yield from _variables(item, f"{prefix}{name}.")
            continue
        yield prefix + name, item
        if isinstance(item, h5py.Dataset) and h5py.check_ref_dtype(item.dtype):
            for number, reference in enumerate(load(item).flat, 1):
                if not _is_numeric(member := group[reference]):
                    break
                if _class_of(item) == "cell":
                    yield f"{prefix}{name}{{{number}}}", member
                else:  # a field of an array of structs
                    yield f"{prefix[:-1]}({number}).{name}", member


def _is_numeric(item: Any) -> bool:
    if "MATLAB_empty" in item.attrs or "MATLAB_object_decode" in item.attrs:
        return False
    if isinstance(item, h5py.Group):
        return "MATLAB_sparse" in item.attrs
    return item.dtype.kind not in "OSU" and (_class_of(item) or "double").startswith(_NUMERIC)


def _shape(item: Any) -> tuple[int, ...]:
    if isinstance(item, h5py.Group):
        return int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
    return item.shape[::-1]


def _numbers(item: Any) -> Any:
    if isinstance(item, h5py.Dataset):
        return load(item).T
    from scipy.sparse import csc_array

    if "data" not in item:  # it has only zeros
        return csc_array(_shape(item))
    return csc_array(tuple(load(item[part]) for part in ("data", "ir", "jc")), _shape(item))


def _vector(item: Any, matrix_shape: tuple[int, ...]) -> Any:
    """The numbers or texts of `item`, if it has one per row or column of the matrix."""
    if not isinstance(item, h5py.Dataset):
        return None
    if _class_of(item) == "char":
        return np.array(_texts(item)) if may_label(_shape(item)[:1], matrix_shape) else None
    if not may_label(item.shape, matrix_shape):
        return None
    if _class_of(item) == "cell":
        members = [item.file[reference] for reference in load(item).flat]
        if all(_class_of(member) == "char" for member in members):
            return np.array(["".join(_texts(member)) for member in members])
    return load(item) if _is_numeric(item) else None


def _texts(item: h5py.Dataset) -> list[str]:
    """The rows of a char array."""
    rows = () if "MATLAB_empty" in item.attrs else np.atleast_2d(load(item).T)
    return [row.astype("<u2").tobytes().decode("utf-16-le", "replace") for row in rows]
