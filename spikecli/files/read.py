"""Reading a matrix from a file or a Python array. A file's first bytes tell its format."""

import gzip
import hashlib
import io
import zipfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import IO, Any

import numpy as np

from spikecli.errors import InputError, unknown
from spikecli.files import binary, datasets
from spikecli.files.atomic import file_digest
from spikecli.files.block import Parsed, read_table
from spikecli.files.layout import Layout
from spikecli.files.machine import gigabytes, usable_memory
from spikecli.files.sheets import read_sheet
from spikecli.files.table import Table
from spikecli.files.text import read_text

_TEXT_EXPANSION = 12
_MAGNITUDES = (1e-60, 1e60)
_BINARY_SUFFIXES = (".npy", ".npz", ".mat", ".h5", ".hdf5", ".xlsx")


def read_matrix(reference: str, role: str = "data", words: Sequence[str] = ()) -> Table:
    """Read `FILE`, `FILE:name` or a named data set, for the setting `role`."""
    layout = Layout.of(role, words)
    path, wanted = _locate(reference)
    try:
        table = _read(path, wanted, layout)
        digest = " ".join([file_digest(path), *filter(None, [wanted]), *sorted(words)])
    except InputError as error:
        raise InputError(f"{reference}: {error}") from error
    except PermissionError as error:
        raise InputError(f"{reference}: {error.strerror}") from error
    except Exception as error:  # each format's library has its own ways of meeting a broken file
        raise InputError(f"{reference}: the file is truncated or damaged ({error})") from error
    return replace(_matrix(table, reference, layout), digest=digest, sources=(path,))


def from_array(array: Any, name: str, role: str = "data", words: Sequence[str] = ()) -> Table:
    """Take an array, a sparse matrix or a data frame that was passed from Python."""
    table = Parsed(array)
    if hasattr(array, "columns"):
        table = Parsed(array, tuple(map(str, array.index)), tuple(map(str, array.columns)))
    matrix = _matrix(table, name, Layout.of(role, words))
    digest = hashlib.sha256(repr(matrix.values.shape).encode())
    digest.update(matrix.values.data)
    return replace(matrix, digest=digest.hexdigest())


def _locate(reference: str) -> tuple[Path, str | None]:
    if reference.startswith(datasets.PREFIX):
        return datasets.locate(reference), None
    file, colon, wanted = reference.rpartition(":")
    if Path(reference).is_file():
        return Path(reference), None
    if colon and Path(file).is_file():
        return Path(file), wanted
    path = Path(file if colon and Path(file).suffix else reference)
    if path.exists():
        raise InputError(f"{path} is not a regular file")
    near = [one.name for one in path.parent.iterdir()] if path.parent.is_dir() else []
    hint = unknown("file", path.name, [*near, *datasets.FILES]).partition("; ")[2]
    raise InputError(f"{path}: no such file" + (f"; {hint}" if hint.endswith("?") else ""))


def _read(path: Path, wanted: str | None, layout: Layout) -> Parsed:
    with path.open("rb") as raw:
        packed = raw.read(2) == b"\x1f\x8b"
        raw.seek(0)
        stream: IO[bytes] = gzip.GzipFile(fileobj=raw) if packed else raw  # type: ignore[assignment]
        head = stream.read(520)
        stream.seek(0)
        if head.startswith(b"PK\x03\x04"):
            is_workbook = "[Content_Types].xml" in zipfile.ZipFile(stream).namelist()
            if is_workbook:
                return read_table(read_sheet(stream, wanted), layout)
            return _plain(binary.read_npz(stream, wanted), layout)
        if b"\x89HDF" in (head[:4], head[512:516]):
            return _plain(binary.read_hdf5(stream, wanted, head.startswith(b"MATLAB")), layout)
        if head[126:128] in (b"IM", b"MI") and b"\0" in head[:132]:
            return _plain(binary.read_mat(stream, wanted), layout)
        if wanted is not None:
            raise InputError(f"holds one unnamed array; leave out ':{wanted}'")
        if head.startswith(b"\x93NUMPY"):
            return _plain(binary.read_npy(stream), layout)
        if len(head) > 3 and head[:2] == b"\0\0" and head[2] in binary.IDX_TYPES:
            return _plain(binary.read_idx(stream), layout)
        _refuse_known(head, path)
        content = _whole(stream, path.stat().st_size)
    if head.startswith(b"%%MatrixMarket"):
        from scipy.io import mmread

        return _plain(mmread(io.BytesIO(content)), layout)
    rows, delimiter = read_text(content)
    return read_table(rows, layout, semicolons=delimiter == ";")


def _whole(stream: IO[bytes], size: int) -> bytes:
    """All of a text, whose length is known only as it is unpacked."""
    most = usable_memory() // _TEXT_EXPANSION
    parts: list[bytes] = []
    while max(size, stream.tell()) <= most:
        if not (part := stream.read(2**24)):
            return b"".join(parts)
        parts.append(part)
    raise InputError(f"more than {gigabytes(most)} of text does not fit in memory; save it as .npy")


def _refuse_known(head: bytes, path: Path) -> None:
    if not head:
        raise InputError("the file is empty")
    if head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05") or path.suffix in (
        ".pkl",
        ".pickle",
    ):
        raise InputError(binary.PICKLE)
    if head.startswith(b"\xd0\xcf\x11\xe0"):
        raise InputError("is an old or encrypted Excel file; save it as .xlsx or .csv")
    if path.suffix.lower() in _BINARY_SUFFIXES and b"\n" not in head:
        raise InputError(f"the file is truncated, or is not a {path.suffix} file")


def _plain(array: Any, layout: Layout) -> Parsed:
    if (layout.header, layout.labels, layout.decimal_comma) != (None, None, None):
        raise InputError("is not a table, so of the layouts only transpose applies")
    return Parsed(array)


def _matrix(table: Parsed, name: str, layout: Layout) -> Table:
    try:
        values = _as_floats(table.values)
    except InputError as error:
        raise InputError(f"{name}: {error}") from error
    _, rows, columns, notes = table
    image_shape = None
    if values.ndim == 3:
        image_shape, values = values.shape[1:], values.reshape(len(values), -1)
        if layout.role == "data":
            notes += (
                "took each of its {} images of {} x {} as a row".format(len(values), *image_shape),
            )
    if layout.transpose:
        values, rows, columns, image_shape = values.T, columns, rows, None
    values = np.ascontiguousarray(np.atleast_2d(values))
    matrix = Table(values, name, "", (), rows, columns, image_shape, notes)
    largest = max(map(abs, matrix.limits))
    if np.isinf(largest):
        row, column = np.argwhere(np.isinf(values))[0]
        raise InputError(f"{name}: row {row + 1}, column {column + 1} is infinite")
    if np.isnan(largest):
        raise InputError(f"{name}: every entry is missing")
    if largest and not _MAGNITUDES[0] < largest < _MAGNITUDES[1]:
        raise InputError(
            "{}: the largest entry must lie between {:g} and {:g}; rescale it".format(
                name, *_MAGNITUDES
            )
        )
    return matrix


def _as_floats(array: Any) -> Any:
    if hasattr(array, "toarray"):
        binary.check_fits(array.shape)
        array = array.toarray()
    try:
        mask, array = np.ma.getmask(array), np.asarray(array)
        if array.dtype.kind == "c" or array.dtype.names == ("real", "imag"):
            raise InputError("the matrix is complex, and only real ones are supported")
        if array.dtype.kind not in "biufO":
            raise InputError(f"holds values of type {array.dtype}, not numbers")
        binary.check_fits(array.shape)
        values = np.asarray(array, dtype=float, order="C")
    except InputError:
        raise
    except (TypeError, ValueError) as error:
        raise InputError(f"is not a rectangular array of numbers ({error})") from error
    if (
        not 1 <= values.ndim <= 3
        or values.size < 2
        or (values.ndim == 3 and min(values.shape[1:]) < 2)
    ):
        raise InputError(f"has the shape {values.shape}, which is not that of a matrix")
    return np.where(mask, np.nan, values) if np.any(mask) else values
