"""What users add to a result file: datasets, groups, links and attributes, which are kept."""

import json
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from typing import Any

import h5py
import numpy as np

CONTENTS = "spikecli_datasets"
"""The attribute of a group that lists the datasets that spikecli wrote in it."""
_ROOT_ATTRIBUTES = {"creator", "format_version", "versions", "fingerprint", "inputs", "exports"}
_GROUP_ATTRIBUTES = {"spec", "axes", CONTENTS}
_SCALE_ATTRIBUTES = {"CLASS", "NAME", "DIMENSION_LIST", "REFERENCE_LIST"}
_NETCDF_IDS = {"_Netcdf4Dimid", "_Netcdf4Coordinates"}
"""xarray numbers the dimensions when it appends, and a rewrite makes its numbers wrong."""
_DATASET_ATTRIBUTES = {"kind", "dtype", *_NETCDF_IDS, *_SCALE_ATTRIBUTES}
_KINDS = ("float", "int", "bool", "str")
_Scale = tuple[int, str, Any]
"""The position of a dataset's dimension, and the path and values of its scale."""


def member(group: h5py.Group, name: str) -> Any:
    """What `group` itself holds under `name`; None for a link to something else.

    HDF5 would open an external link's file through our stream, and corrupt ours on closing it.
    """
    return group[name] if isinstance(group.get(name, getlink=True), h5py.HardLink) else None


def our_groups(file: h5py.File) -> list[h5py.Group]:
    """The root, and then the theory's group if there is one."""
    theory = member(file, "theory")
    return [file, theory] if isinstance(theory, h5py.Group) and "spec" in theory.attrs else [file]


def our_datasets(group: h5py.Group) -> dict[str, h5py.Dataset]:
    datasets = {n: item for n in group if isinstance(item := member(group, n), h5py.Dataset)}
    if CONTENTS in group.attrs:
        return {n: datasets[n] for n in json.loads(group.attrs[CONTENTS]) if n in datasets}
    # The files of 0.1.0 have no list. Their variables have a kind, and a scale on each dimension.
    names = set(json.loads(group.attrs["axes"]))
    for name, item in datasets.items():
        if str(item.attrs.get("kind")) in _KINDS and all(len(dim) for dim in item.dims):
            names |= {name, *(dim.keys()[0] for dim in item.dims)}
    return {name: item for name, item in datasets.items() if name in names}


def has_additions(file: h5py.File) -> bool:
    groups = our_groups(file)
    for group in groups:
        datasets, is_root = our_datasets(group), group is file
        if (
            set(group) - set(datasets) - ({"theory"} if is_root and len(groups) > 1 else set())
            or set(group.attrs) - _GROUP_ATTRIBUTES - (_ROOT_ATTRIBUTES if is_root else set())
            or any(set(item.attrs) - _DATASET_ATTRIBUTES for item in datasets.values())
        ):
            return True
    return False


@contextmanager
def keeping_additions(file: h5py.File, say: Callable[[str], None]) -> Iterator[None]:
    """Clear spikecli's part of `file`, for the block to write it anew around the user's part."""
    groups = our_groups(file)
    ours = {item.name: item for group in groups for item in our_datasets(group).values()}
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
    written = {item.name for group in our_groups(file) for item in our_datasets(group).values()}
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


def make_room(group: h5py.Group, name: str, say: Callable[[str], None]) -> None:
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
