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


def gaussian_rule(
    mean: Floats, spread: float, step: float, cuts: Floats | tuple[float, ...] = ()
) -> tuple[Floats, Floats]:
    """Nodes t and weights that average a function of mean + spread·t over t ~ N(0, 1).

    The function varies on a scale of about 2·`step` in t, and is smooth except at `cuts`. Without
    cuts the trapezoid rule converges fastest. The nodes lie along a new last axis.
    """
    mean = np.asarray(mean)[..., None]
    if len(cuts) == 0:
        half = int(np.ceil(8 / step))
        t = np.arange(-half, half + 1) * step + 0 * mean
        return t, step * normal_density(t)
    even = np.linspace(-8, 8, int(np.ceil(4 / step)) + 1) + 0 * mean
    uneven = np.clip((np.asarray(cuts) - mean) / spread, -8, 8)
    t, weights = panels(np.sort(np.concatenate([even, uneven], axis=-1)), 10)
    return t, weights * normal_density(t)
