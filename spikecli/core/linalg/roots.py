"""Many bisections at once. SciPy's root finders need a continuous function; these need a test."""

from collections.abc import Callable

import numpy as np

from spikecli.core.types import Floats, Mask


def boundary(
    holds: Callable[[Floats], Mask], inside: Floats, outside: Floats, steps: int
) -> Floats:
    """The last point from `inside` towards `outside` at which `holds`, to 2^−steps of the way."""
    for _ in range(steps):
        middle = (inside + outside) / 2
        good = holds(middle)
        inside, outside = np.where(good, middle, inside), np.where(good, outside, middle)
    return inside
