"""A matrix as it was read, with its labels and where it came from."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from spikecli.core.types import Floats
from spikecli.errors import InputError


@dataclass(frozen=True)
class Matrix:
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

    @property
    def size_text(self) -> str:
        return "{} x {}".format(*self.values.shape)

    def require_complete(self, advice: str = "") -> None:
        """Refuse missing entries, naming the first."""
        if np.isnan(self.values.sum()):
            row, column = np.argwhere(np.isnan(self.values))[0]
            raise InputError(f"{self.name}: row {row + 1}, column {column + 1} is missing{advice}")

    def require_varied(self) -> None:
        """Refuse a matrix whose observed entries are all equal."""
        if not np.nanmax(self.values) > np.nanmin(self.values):
            raise InputError(f"{self.name}: the matrix is constant")
