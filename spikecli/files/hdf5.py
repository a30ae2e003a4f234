"""The result file: HDF5 with named dimension scales, which xarray opens as it is."""

import json
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.additions import (
    CONTENTS,
    has_additions,
    keeping_additions,
    make_room,
    member,
    our_datasets,
    our_groups,
)
from spikecli.files.atomic import replacing
from spikecli.files.result import Result, Variable

FORMAT_VERSION = 1
_PROVENANCE = ("versions", "fingerprint", "inputs", "exports")


def write_result(path: Path, result: Result, say: Callable[[str], None]) -> None:
    """Write `result`, keeping what the user added to an earlier one at `path`."""
    is_edited = _is_edited(path)
    with replacing(path) as draft:
        if is_edited:
            shutil.copyfile(path, draft)
        # Through a Python file, a full disk is an OSError; HDF5's own driver can crash on closing.
        with (
            draft.open("rb+") as stream,
            h5py.File(stream, "r+" if is_edited else "w", track_order=True) as file,
            keeping_additions(file, say) if is_edited else nullcontext(),
        ):
            file.attrs["creator"] = "spikecli"
            file.attrs["format_version"] = FORMAT_VERSION
            for name in _PROVENANCE:
                file.attrs[name] = json.dumps(result.provenance[name])
            _write_group(file, result, say)
            if result.theory is not None:
                if not isinstance(member(file, "theory"), h5py.Group):
                    make_room(file, "theory", say)
                    file.create_group("theory", track_order=True)
                _write_group(file["theory"], result.theory, say)


def read_result(path: Path) -> Result:
    with _opened(path) as file:
        result, *theory = map(_read_group, our_groups(file))
        provenance = {name: json.loads(file.attrs[name]) for name in _PROVENANCE}
        return replace(result, provenance=provenance, theory=next(iter(theory), None), path=path)


@contextmanager
def _opened(path: Path) -> Iterator[h5py.File]:
    if not path.is_file():
        raise InputError(f"{path}: no such file")
    try:
        # Through a Python file, HDF5's locks are not consulted, and another reader is no obstacle.
        with path.open("rb") as stream, h5py.File(stream, "r") as file:
            if str(file.attrs.get("creator")) != "spikecli":
                raise InputError(f"{path} is not a spikecli result")
            if (version := file.attrs["format_version"]) > FORMAT_VERSION:
                raise InputError(f"{path} has format version {version}; upgrade spikecli")
            yield file
    except InputError:
        raise
    except (OSError, LookupError, RuntimeError, TypeError, ValueError) as error:
        raise InputError(f"{path} is not a spikecli result, or is damaged ({error})") from error


def _is_edited(path: Path) -> bool:
    try:
        with _opened(path) as file:
            return has_additions(file)
    except InputError:  # nothing is there, or --force replaces a stranger's file
        return False


def _write_group(group: h5py.Group, result: Result, say: Callable[[str], None]) -> None:
    scales = result.axes | result.labels
    for variable in result.variables.values():
        for dim, length in zip(variable.dims, variable.data.shape, strict=True):
            scales.setdefault(dim, np.arange(length))
    names = [*scales, *result.variables]
    for name in names:
        make_room(group, name, say)
    group.attrs["spec"] = json.dumps(result.spec)
    group.attrs["axes"] = json.dumps(list(result.axes))
    group.attrs[CONTENTS] = json.dumps(names)
    for dim, scale in scales.items():
        _dataset(group, dim, scale).make_scale(dim)
    for name, variable in result.variables.items():
        dataset = _dataset(group, name, variable.data)
        dataset.attrs["kind"] = variable.kind
        for position, dim in enumerate(variable.dims):
            dataset.dims[position].attach_scale(group[dim])


def _dataset(group: h5py.Group, name: str, data: Floats) -> Any:
    if data.dtype.kind in "OU":
        texts = np.array([*map(_storable, data.ravel().tolist())], object).reshape(data.shape)
        return group.create_dataset(name, data=texts, dtype=h5py.string_dtype())
    if data.dtype.kind == "b":
        dataset = group.create_dataset(name, data=data.astype(np.int8))
        dataset.attrs["dtype"] = "bool"  # netCDF has no such type, and this is xarray's mark
        return dataset
    return group.create_dataset(name, data=data)


def _storable(text: str) -> bytes:
    """HDF5's texts are UTF-8 and end at a NUL, so what they cannot hold is spelled as in Python."""
    return text.replace("\0", r"\x00").encode(errors="backslashreplace")


def _read_group(group: h5py.Group) -> Result:
    datasets = our_datasets(group)
    scales = {name: _contents(item) for name, item in datasets.items() if item.is_scale}
    axes = {name: scales.pop(name) for name in json.loads(group.attrs["axes"])}
    variables = {
        name: Variable(tuple(d.keys()[0] for d in item.dims), _contents(item), item.attrs["kind"])
        for name, item in datasets.items()
        if not item.is_scale
    }
    if not {"status", "point_key"} <= variables.keys():
        raise ValueError("it lacks the status or the key of its points")
    labels = {name: scale for name, scale in scales.items() if scale.dtype == object}
    return Result(json.loads(group.attrs["spec"]), axes, variables, labels)


def _contents(dataset: h5py.Dataset) -> Floats:
    if h5py.check_string_dtype(dataset.dtype):
        return np.asarray(dataset.asstr()[()], dtype=object)
    return np.asarray(dataset[()], dtype=dataset.attrs.get("dtype"))
