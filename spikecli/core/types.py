"""Names that the whole core shares."""

from typing import Any, Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[Any]
Indices = NDArray[np.integer]
Mask = NDArray[np.bool_]
Status = Literal["converged", "iteration_limit", "diverged", "failed"]


class Schedule(NamedTuple):
    """When an iteration stops, and the share of the old value that each step keeps."""

    max_steps: int
    tolerance: float
    damping: float
