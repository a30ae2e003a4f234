"""Names that the whole core shares."""

from typing import Any, Literal

from numpy.typing import NDArray

Floats = NDArray[Any]
Status = Literal["converged", "iteration_limit", "diverged", "failed"]
