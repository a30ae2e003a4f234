"""netCDF 3 and 4. Their library undoes the packing, and masks fill values and invalid ones."""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

import numpy as np

from spikecli.files.contents import Contents, Texts, as_texts
from spikecli.files.readers.containers import choose_array
from spikecli.files.readers.source import Source
from spikecli.files.table import check_fits

_BYTES_PER_ENTRY = 20
"""The stored value and its mask, the value unpacked, and the value with NaN for the mask."""
_SUPPORTING = ("bounds", "climatology", "coordinates", "ancillary_variables")
"""The attributes by which a variable names others that only describe it."""


def read(source: Source) -> Contents:
    with source.unpacked() as path, warnings.catch_warnings(action="ignore"):  # about attributes
        import netCDF4

        # An absolute path, so that the library never takes a name for an address.
        with netCDF4.Dataset(path.resolve()) as file:
            variables = dict(_variables(file, ""))
            if file.data_model.startswith("NETCDF3"):
                _check_whole(variables, path.stat().st_size)
            wanted = source.wanted and source.wanted.strip("/")
            chosen = choose_array(_shapes(variables, wanted), wanted)
            variable = variables[chosen]
            check_fits(variable.shape, _BYTES_PER_ENTRY)
            values, dimensions = variable[...], variable.dimensions
            if values.ndim > 2:  # a single level or time is no dimension of the matrix
                dimensions = [d for d, n in zip(dimensions, values.shape, strict=True) if n > 1]
                values = values.squeeze()
            labels = [_coordinate(variable.group(), name) for name in dimensions[:2]]
    return Contents(
        values,
        f"the variable '{chosen}' ({', '.join(dimensions)})",
        row_labels=labels[0] if values.ndim > 1 else None,
        column_labels=labels[-1] if values.ndim < 3 else None,
    )


def _variables(group: Any, prefix: str) -> Iterator[tuple[str, Any]]:
    for name, variable in group.variables.items():
        yield prefix + name, variable
    for name, inner in group.groups.items():
        yield from _variables(inner, f"{prefix}{name}/")


def _check_whole(variables: dict[str, Any], size: int) -> None:
    """The library reads zeros past the end of a netCDF-3 file."""
    needed = sum(int(variable.size) * variable.dtype.itemsize for variable in variables.values())
    if needed > size:
        raise EOFError(f"{size} of at least {needed} bytes")


def _shapes(variables: dict[str, Any], wanted: str | None) -> dict[str, tuple[int, ...]]:
    supporting = {
        name
        for variable in variables.values()
        for key in _SUPPORTING
        for name in str(getattr(variable, key, "")).split()
    }
    return {
        name: variable.shape
        for name, variable in variables.items()
        if np.dtype(variable.dtype).kind in "iuf"
        and (wanted or not (variable.name in supporting or variable.dimensions == (variable.name,)))
    }


def _coordinate(group: Any, dimension: str) -> Texts | None:
    """The values along a dimension, with times as dates."""
    from netCDF4 import num2date

    variable = group.variables.get(dimension)
    if variable is None or variable.dimensions[:1] != (dimension,):
        return None
    values = variable[...]
    if " since " in (units := str(getattr(variable, "units", ""))):
        with suppress(ValueError, OverflowError):  # "months since" is no fixed time
            values = num2date(values, units, getattr(variable, "calendar", "standard"))
    return as_texts(values) if values.ndim == 1 else None
