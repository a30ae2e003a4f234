"""A matrix that is kept as its factors, and formed a few rows at a time."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.types import Floats


@dataclass(frozen=True)
class Factored:
    """The product of the `factors`, kept between each column's two `limits`, if it has any.

    `finish` takes some rows of that and their slice, and gives those of the matrix.
    """

    factors: LowRank
    limits: Sequence[Floats] | None = None
    finish: Callable[[Floats, slice], Floats] | None = None

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.factors.left), len(self.factors.right)

    @property
    def dtype(self) -> np.dtype[Any]:
        return self.factors.left.dtype

    def __len__(self) -> int:
        return self.shape[0]

    def __getitem__(self, rows: slice) -> Floats:
        values = self.factors.left[rows] @ self.factors.right.T
        if self.limits is not None:
            np.clip(values, self.limits[0], self.limits[1], out=values)
        return self.finish(values, rows) if self.finish else values

    def __array__(self, dtype: Any = None, copy: Any = None) -> Floats:
        return np.asarray(self[:], dtype)
