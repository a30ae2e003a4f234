"""The arrays that settings such as `estimate` write: checked early, and made from the result."""

import math
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from spikecli.errors import InputError
from spikecli.files.export import FORMATS, TABLE_FORMATS, Captions, check_format
from spikecli.files.machine import gigabytes, usable_memory
from spikecli.files.result import Array, Result, Values, gather
from spikecli.files.table import Table
from spikecli.methods import method
from spikecli.methods.base import Export, Inputs, Point
from spikecli.runner.grid import Grid


def data_labels(data: Table | None) -> dict[str, tuple[str, ...]]:
    """The user's labels by dimension. `column_2` is the second side of a covariance matrix."""
    if data is None:
        return {}
    given = {"row": data.row_labels, "column": data.column_labels, "column_2": data.column_labels}
    return {dim: labels for dim, labels in given.items() if labels}


def _cell(number: float) -> float | None:
    """A number as a table should show it: a label without a decimal point, and a gap as empty."""
    return None if math.isnan(number) else int(number) if number.is_integer() else number


class Exporter:
    """One output setting of a run. Making it refuses what could not be written later."""

    def __init__(self, name: str, path: Path, grid: Grid, inputs: Inputs) -> None:
        self.name, self.path, self.suffix = name, path, path.suffix.lower()
        self._points, self._data = grid.points, inputs.get(grid.spec.get("data", ""))
        self._exports = [method(p.method).export(name, p.options, inputs) for p in grid.points]
        if self.suffix not in FORMATS:
            raise InputError(f"{name} must end in {', '.join(FORMATS)}", name)
        exports = [export for export in self._exports if export]
        if not exports:
            needs = "data or spikes" if name == "estimate" else "data"
            raise InputError(f"{name} has no effect without {needs}", name)
        axes = {} if exports[0].from_prepared else {k: len(v) for k, v in grid.axes.items()}
        if self.suffix in TABLE_FORMATS and axes:
            raise InputError(
                f"a table holds the {name} of one point, and {', '.join(axes)} gives more; "
                "use .npy",
                name,
            )
        dims = max((export.shape for export in exports), key=len)
        shape = axes | {dim: max(export.shape.get(dim, 1) for export in exports) for dim in dims}
        check_format(self.suffix, shape, self._captions(shape))
        # The points' arrays and their stack are in memory together.
        size = 8 * math.prod(shape.values()) * (2 if axes else 1)
        if exports[0].from_values and size > usable_memory():
            raise InputError(
                f"{name} needs {gigabytes(size)} of memory, and {gigabytes(usable_memory())} is "
                "free to use",
                name,
            )

    def content(
        self, result: Result, prepare: Callable[[Point[Any]], Any]
    ) -> tuple[Array, Captions] | None:
        """The array, with the sweep's dimensions first; None if no point gave one."""
        array = self._array(result, prepare)
        if array is None:
            return None
        captions = self._captions(dict(zip(array.dims, array.data.shape, strict=True)))
        export = self._exports[0]
        if export and export.beside and self.suffix in TABLE_FORMATS:
            columns = [[*map(_cell, result[name].tolist())] for name in export.beside]
            array = array._replace(data=np.hstack([array.data, np.array(columns, object).T]))
            headings = {array.dims[1]: (*captions.labels[array.dims[1]], *export.beside)}
            captions = captions._replace(labels={**captions.labels, **headings})
        return array, captions

    def _array(self, result: Result, prepare: Callable[[Point[Any]], Any]) -> Array | None:
        for point, export in zip(self._points[::-1], self._exports[::-1], strict=True):
            if export and export.from_prepared:
                return export.from_prepared(prepare(point))
        variables = result.variables
        if any(export and export.from_values for export in self._exports):
            variables = gather(result.axes, [*map(self._derive, self._exports, result.points())])
        found = variables.get(self.name)
        return found and Array(found.dims, found.data)

    def _derive(self, export: Export | None, values: Values) -> Values:
        if export is None or values["status"] == "failed":
            return {}
        array = export.from_values(values) if export.from_values else values.get(self.name)
        return {} if array is None else {self.name: array}

    def _captions(self, shape: Mapping[str, int]) -> Captions:
        labels = {dim: texts for dim, texts in data_labels(self._data).items() if dim in shape}
        if "component" in shape and self.name != "estimate":
            labels["component"] = tuple(f"PC{n + 1}" for n in range(shape["component"]))
        has_texts = self.name in ("scores", "denoised") and next(iter(shape)) == "row"
        return Captions(
            self.name, labels, self._data.text_columns if self._data and has_texts else {}
        )
