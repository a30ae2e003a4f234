"""A matrix as it was read, with its labels and where it came from."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError


@dataclass(frozen=True, eq=False)
class Table:
    """`values` is float64 with two dimensions: a vector is one row, and a missing entry is NaN.

    It may be the caller's own array, so nothing writes to it.
    """

    values: Floats
    name: str
    digest: str
    path: Path | None = None
    row_labels: tuple[str, ...] | None = None
    column_labels: tuple[str, ...] | None = None
    image_shape: tuple[int, int] | None = None
    notes: tuple[str, ...] = ()
    text_columns: Mapping[str, tuple[str, ...]] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        return self.values.shape[0], self.values.shape[1]

    @property
    def dense(self) -> Floats:
        """The values as a NumPy array."""
        return self.values

    @property
    def size_text(self) -> str:
        return "{} x {}".format(*self.values.shape)

    @cached_property
    def is_symmetric(self) -> bool:
        """To the rounding of single precision, in the entries that are there on both sides."""
        values = self.values
        if len(values) != values.shape[1]:
            return False
        tolerance = 1e-6 * (self.limits[1] - self.limits[0])
        for start in range(0, len(values), 256):  # by strips, so that no copy is made
            strip = slice(start, start + 256)
            if (np.abs(values[strip, start:] - values[start:, strip].T) > tolerance).any():
                return False
        return True

    @cached_property
    def is_complete(self) -> bool:
        return not np.isnan(self.values.max())

    @cached_property
    def limits(self) -> tuple[float, float]:
        """The least and the greatest entry that is not missing."""
        return float(np.fmin.reduce(self.values, None)), float(np.fmax.reduce(self.values, None))

    def require_complete(self, advice: str = "") -> None:
        """Refuse missing entries, naming the first."""
        if not self.is_complete:
            row, column = np.argwhere(np.isnan(self.values))[0]
            raise InputError(f"{self.name}: row {row + 1}, column {column + 1} is missing{advice}")

    def require_varied(self) -> None:
        """Refuse a matrix whose observed entries are all equal."""
        if not self.limits[1] > self.limits[0]:
            raise InputError(f"{self.name}: the matrix is constant")
