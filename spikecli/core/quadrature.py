"""Gauss–Legendre rules on panels."""

from functools import cache

import numpy as np

from spikecli.core.types import Floats


@cache
def legendre(order: int) -> tuple[Floats, Floats]:
    """Nodes and weights on (0, 1)."""
    nodes, weights = np.polynomial.legendre.leggauss(order)
    return (nodes + 1) / 2, weights / 2


def panels(edges: Floats, order: int) -> tuple[Floats, Floats]:
    """Nodes and weights over the panels between `edges`, which are sorted along the last axis."""
    nodes, weights = legendre(order)
    left, width = edges[..., :-1, None], np.diff(edges)[..., None]
    shape = (*edges.shape[:-1], -1)
    return (left + width * nodes).reshape(shape), (width * weights).reshape(shape)


def normal_density(x: Floats) -> Floats:
    return np.exp(-0.5 * x * x) / (2 * np.pi) ** 0.5
