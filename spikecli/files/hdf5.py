"""The result file: HDF5 with named dimension scales, which xarray opens as it is.

What users add to it is kept: datasets, groups, links and attributes.
"""

import json
import shutil
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import h5py
import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.atomic import replacing
from spikecli.files.result import Result, Variable

FORMAT_VERSION = 1
_PROVENANCE = ("versions", "fingerprint", "inputs", "exports")
_CONTENTS = "spikecli_datasets"
"""The attribute of a group that lists the datasets that spikecli wrote in it."""
_ROOT_ATTRIBUTES = {"creator", "format_version", "versions", "fingerprint", "inputs", "exports"}
_GROUP_ATTRIBUTES = {"spec", "axes", _CONTENTS}
_SCALE_ATTRIBUTES = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"}
_NETCDF_IDS = {"_Netcdf4Dimid", "_Netcdf4Coordinates"}
"""xarray numbers the dimensions when it appends, and a rewrite makes its numbers wrong."""
_DATASET_ATTRIBUTES = {"kind", "dtype", *_NETCDF_IDS, *_SCALE_ATTRIBUTES}
_KINDS = ("float", "int", "bool", "str")
_Scale = tuple[int, str, Any]
"""The position of a dataset's dimension, and the path and values of its scale."""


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
            _keeping_additions(file, say) if is_edited else nullcontext(),
        ):
            file.attrs["creator"] = "spikecli"
            file.attrs["format_version"] = FORMAT_VERSION
            for name in _PROVENANCE:
                file.attrs[name] = json.dumps(result.provenance[name])
            _write_group(file, result, say)
            if result.theory is not None:
                if not isinstance(_member(file, "theory"), h5py.Group):
                    _make_room(file, "theory", say)
                    file.create_group("theory", track_order=True)
                _write_group(file["theory"], result.theory, say)


def read_result(path: Path) -> Result:
    with _opened(path) as file:
        result, *theory = map(_read_group, _our_groups(file))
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
            return _has_additions(file)
    except InputError:  # nothing is there, or --force replaces a stranger's file
        return False


def _write_group(group: h5py.Group, result: Result, say: Callable[[str], None]) -> None:
    scales = result.axes | result.labels
    for variable in result.variables.values():
        for dim, length in zip(variable.dims, variable.data.shape, strict=True):
            scales.setdefault(dim, np.arange(length))
    names = [*scales, *result.variables]
    for name in names:
        _make_room(group, name, say)
    group.attrs["spec"] = json.dumps(result.spec)
    group.attrs["axes"] = json.dumps(list(result.axes))
    group.attrs[_CONTENTS] = json.dumps(names)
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
    datasets = _our_datasets(group)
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


def _member(group: h5py.Group, name: str) -> Any:
    """What `group` itself holds under `name`; None for a link to something else.

    HDF5 would open an external link's file through our stream, and corrupt ours on closing it.
    """
    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def _our_groups(file: h5py.File) -> list[h5py.Group]:
    """The root, and then the theory's group if there is one."""
    theory = _member(file, "theory")
    return [file, theory] if isinstance(theory, h5py.Group) and "spec" in theory.attrs else [file]


def _our_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {n: item for n in group if isinstance(item := _member(group, n), h5py.Dataset)}
    if _CONTENTS in group.attrs:
        return {n: datasets[n] for n in json.loads(group.attrs[_CONTENTS]) if n in datasets}
    # The files of 0.1.0 have no list. Their variables have a kind, and a scale on each dimension.
    names = set(json.loads(group.attrs["axes"]))
    for name, item in datasets.items():
        if str(item.attrs.get("kind")) in _KINDS and all(len(dim) for dim in item.dims):
            names |= {name, *(dim.keys()[0] for dim in item.dims)}
    return {name: item for name, item in datasets.items() if name in names}


def _has_additions(file: h5py.File) -> bool:
    groups = _our_groups(file)
    for group in groups:
        datasets, is_root = _our_datasets(group), group is file
        if (
            set(group) - set(datasets) - ({"theory"} if is_root and len(groups) > 1 else set())
            or set(group.attrs) - _GROUP_ATTRIBUTES - (_ROOT_ATTRIBUTES if is_root else set())
            or any(set(item.attrs) - _DATASET_ATTRIBUTES for item in datasets.values())
        ):
            return True
    return False


@contextmanager
def _keeping_additions(file: h5py.File, say: Callable[[str], None]) -> Iterator[None]:
    """Clear spikecli's part of `file`, for the block to write it anew around the user's part."""
    groups = _our_groups(file)
    ours = {item.name: item for group in groups for item in _our_datasets(group).values()}
    attachments = list(_detach_scales(file, ours))
    attributes = {
        path: {key: item.attrs[key] for key in item.attrs if key not in _DATASET_ATTRIBUTES}
        for path, item in ours.items()
    }
    while ours:  # HDF5 frees a dataset's space only once it is closed
        del file[ours.popitem()[0]]
    for group in groups:
        for key in _GROUP_ATTRIBUTES:
            group.attrs.pop(key, None)
    if len(groups) > 1 and not len(groups[1]) and not groups[1].attrs:
        del file["theory"]
    yield
    written = {item.name for group in _our_groups(file) for item in _our_datasets(group).values()}
    for path, added in attributes.items():
        if path in written:
            file[path].attrs.update(added)
        elif added:
            say(f"The result no longer has {path}; your attributes on it moved to the file's root")
            file.attrs.update({f"{path}:{key}": value for key, value in added.items()})
    for dataset, scales in attachments:
        # All or none: xarray opens no file in which a dataset has scales on only some dimensions.
        if all(_is_unchanged(file.get(path), before) for _, path, before in scales):
            for position, path, _ in scales:
                dataset.dims[position].attach_scale(file[path])
        else:
            say(f"Your {dataset.name} is kept, but detached from its dimensions, which changed")


def _make_room(group: h5py.Group, name: str, say: Callable[[str], None]) -> None:
    """Rename what the user stored under a name that the result now needs."""
    taken, free = set(group), name
    while free in taken:
        free += "_user"
    if free != name:
        group.move(name, free)
        say(f"The result now has a '{name}' of its own, so yours is kept as '{free}'")


def _is_unchanged(scale: Any, before: Any) -> bool:
    return isinstance(scale, h5py.Dataset) and np.array_equal(scale[()], before)


def _detach_scales(file: h5py.File, ours: Collection[str]) -> Iterator[tuple[Any, list[_Scale]]]:
    """Detach every dataset that lies along a scale of ours, and yield the users' among them."""
    paths: list[str] = []
    file.visit(lambda name: paths.append(f"/{name}"))
    our_paths = {file[path]: path for path in ours}
    for path in paths:
        attached = list(_attached_scales(item := file[path]))
        if any(scale in our_paths for _, scale in attached):
            # HDF5 refuses to detach a copied dataset, which its scales do not know of.
            for key in ("DIMENSION_LIST", *_NETCDF_IDS):
                item.attrs.pop(key, None)
            if path not in ours:
                yield item, [(n, our_paths.get(s, s.name), s[()]) for n, s in attached]


def _attached_scales(item: Any) -> Iterator[tuple[int, h5py.Dataset]]:
    """Each scale of a dataset with its dimension's position, less those that have been deleted."""
    for position, references in enumerate(item.attrs.get("DIMENSION_LIST", ())):
        for reference in references:
            with suppress(KeyError, ValueError):
                yield position, item.file[reference]
