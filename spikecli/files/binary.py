"""Arrays in binary files: NumPy, MATLAB, HDF5 and IDX. None of them is allowed to run code."""

import math
import struct
import zipfile
from collections.abc import Collection
from typing import IO, Any

import numpy as np

from spikecli.errors import InputError, unknown
from spikecli.files.table import check_fits

PICKLE = (
    "holds pickled Python objects, which can run code and are never loaded; save a numeric array"
)
IDX_TYPES = {0x08: "u1", 0x09: "i1", 0x0B: ">i2", 0x0C: ">i4", 0x0D: ">f4", 0x0E: ">f8"}
_NOT_NUMERIC = {"char", "cell", "struct", "object", "function", "opaque", "string"}


def choose(names: Collection[str], wanted: str | None, kind: str = "array") -> str:
    if not names:
        raise InputError(f"holds no {kind} of numbers; one inside a struct or a cell is not read")
    if wanted is not None and wanted not in names:
        raise InputError(unknown(kind, wanted, names))
    if wanted is None and len(names) > 1:
        first = next(iter(names))
        raise InputError(f"holds several {kind}s: {', '.join(names)}. Pick one, as in FILE:{first}")
    return wanted or next(iter(names))


def read_npy(stream: IO[bytes]) -> Any:
    shape, dtype = _npy_header(stream)
    if dtype.hasobject:
        raise InputError(PICKLE)
    check_fits(shape)
    stream.seek(0)
    return np.lib.format.read_array(stream, allow_pickle=False)


def _npy_header(stream: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    old = np.lib.format.read_magic(stream) == (1, 0)
    read = np.lib.format.read_array_header_1_0 if old else np.lib.format.read_array_header_2_0
    shape, _, dtype = read(stream)
    return shape, dtype


def read_npz(stream: IO[bytes], wanted: str | None) -> Any:
    with zipfile.ZipFile(stream) as archive:
        members = {name[:-4]: name for name in archive.namelist() if name.endswith(".npy")}
        if {"format", "shape", "data"} <= members.keys() and wanted is None:
            from scipy.sparse import load_npz

            stream.seek(0)
            return load_npz(stream)
        if any(name.endswith(".pkl") for name in archive.namelist()):
            raise InputError(PICKLE)
        headers = {name: _npy_header(archive.open(member)) for name, member in members.items()}
        names = [
            n
            for n, (shape, dtype) in headers.items()
            if dtype.hasobject or (shape and dtype.kind not in "SU")
        ]
        return read_npy(archive.open(members[choose(names, wanted)]))


def read_mat(stream: IO[bytes], wanted: str | None) -> Any:
    from scipy.io import loadmat, whosmat

    shapes = {
        n: s for n, s, kind in whosmat(stream) if kind not in _NOT_NUMERIC and math.prod(s) > 1
    }
    check_fits(shapes[name := choose(shapes, wanted)])
    stream.seek(0)
    return loadmat(stream, variable_names=[name])[name]


def read_hdf5(stream: IO[bytes], wanted: str | None, matlab: bool) -> Any:
    """MATLAB's version 7.3 is HDF5 in column order, so it arrives transposed."""
    import h5py

    found: dict[str, Any] = {}

    def visit(name: str, item: Any) -> None:
        kind = np.asarray(item.attrs.get("MATLAB_class", "")).astype(str).item()
        if name.startswith("#") or kind in _NOT_NUMERIC or "MATLAB_sparse" in item.parent.attrs:
            return
        is_array = (
            isinstance(item, h5py.Dataset) and (item.size or 0) > 1 and item.dtype.kind not in "OSU"
        )
        if "MATLAB_sparse" in item.attrs or (is_array and not item.is_scale):
            found[name] = item

    with h5py.File(stream, "r") as file:
        file.visititems(visit)
        item = found[choose(found, wanted and wanted.strip("/"))]
        if isinstance(item, h5py.Group):
            from scipy.sparse import csc_array

            shape = int(item.attrs["MATLAB_sparse"]), len(item["jc"]) - 1
            return csc_array(tuple(item[part][()] for part in ("data", "ir", "jc")), shape)
        check_fits(item.shape)
        return item[()].T if matlab else _unpacked(item[()], item.attrs)


def _unpacked(stored: Any, attributes: Any) -> Any:
    """netCDF's conventions: a value that marks a gap, and a scale and offset for the others."""
    gaps = [
        np.ravel(attributes[key]) for key in ("_FillValue", "missing_value") if key in attributes
    ]
    values = np.ma.masked_array(stored, np.isin(stored, np.concatenate(gaps))) if gaps else stored
    if "scale_factor" in attributes or "add_offset" in attributes:
        scale = np.asarray(attributes.get("scale_factor", 1), float).item()
        return (
            values.astype(float) * scale + np.asarray(attributes.get("add_offset", 0), float).item()
        )
    return values


def read_idx(stream: IO[bytes]) -> Any:
    _, _, code, count = stream.read(4)
    shape, dtype = struct.unpack(f">{count}I", stream.read(4 * count)), np.dtype(IDX_TYPES[code])
    check_fits(shape)
    if len(content := stream.read(size := dtype.itemsize * math.prod(shape))) < size:
        raise EOFError(f"{len(content)} of {size} bytes")
    return np.frombuffer(content, dtype).reshape(shape)
