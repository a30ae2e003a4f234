"""Conjugate gradients on many systems at once, which SciPy's solver takes only one at a time."""

from collections.abc import Callable

import numpy as np

from spikecli.core.types import Floats

_STEPS, _REDUCTION = 6, 1e-3
"""The callers iterate from the last solution, so each call need only make headway."""


def improve(
    product: Callable[[Floats], Floats],
    x: Floats,
    residual: Floats,
    diagonal: Floats,
    by_rows: bool,
) -> Floats:
    """A few steps from `x`, preconditioned by `diagonal`.

    With `by_rows` each row is a system of its own, and otherwise the whole array is one.
    """

    tiny = np.finfo(x.dtype).tiny

    def dot(first: Floats, second: Floats) -> Floats:
        products = np.vecdot(first, second)[:, None] if by_rows else np.vdot(first, second)
        return np.asarray(products + tiny)

    direction = residual / diagonal
    size = initial = dot(residual, direction)
    for _ in range(_STEPS):
        image = product(direction)
        length = size / dot(direction, image)
        x, residual = x + length * direction, residual - length * image
        scaled = residual / diagonal
        size, before = dot(residual, scaled), size
        if (size < _REDUCTION * initial).all():
            break
        direction = scaled + size / before * direction
    return x
