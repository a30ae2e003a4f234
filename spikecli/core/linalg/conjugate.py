"""Conjugate gradients for a few steps, in the precision and the shape of the unknown array."""

from collections.abc import Callable

import numpy as np

from spikecli.core.types import Floats

_STEPS, _REDUCTION = 6, 1e-3
"""The callers iterate from the last solution, so each call need only make headway."""


def conjugate_gradient_steps(
    product: Callable[[Floats], Floats], x: Floats, residual: Floats, diagonal: Floats
) -> Floats:
    """A few steps from the array `x`, preconditioned by `diagonal`."""

    def dot(first: Floats, second: Floats) -> Floats:
        return np.asarray(np.vdot(first, second) + np.finfo(x.dtype).tiny)

    direction = residual / diagonal
    size = initial = dot(residual, direction)
    for _ in range(_STEPS):
        image = product(direction)
        length = size / dot(direction, image)
        x, residual = x + length * direction, residual - length * image
        scaled = residual / diagonal
        size, before = dot(residual, scaled), size
        if size < _REDUCTION * initial:
            break
        direction = scaled + size / before * direction
    return x
