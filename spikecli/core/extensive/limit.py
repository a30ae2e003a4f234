"""The limiting spectrum of a noisy matrix, as a quadrature rule that carries its shrinker."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.quadrature import legendre
from spikecli.core.types import Floats, Indices

_ORDERS = (24, 48)
"""The orders of the two Gauss–Legendre rules whose difference measures a panel's error."""
_TOLERANCE = 1e-10
_MOST_ROUNDS, _MOST_SPLITS = 40, 2000


class Nodes(NamedTuple):
    """At values of the variable of integration: y, dy per unit of it, the density ρ, and ξ.

    `fisher` and `potential` are the integrands of the MMSE and of the mutual information.
    """

    y: Floats
    speed: Floats
    density: Floats
    xi: Floats
    fisher: Floats
    potential: Floats


@dataclass(frozen=True)
class Limit:
    """`bulks` numbers the connected piece of the support that each node lies in."""

    y: Floats
    mass: Floats
    density: Floats
    xi: Floats
    bulks: Indices
    mmse: float
    information: float

    def error_of(self, xi: Floats) -> float:
        """The MSE of any other shrinker, given at the nodes."""
        return self.mmse + float(self.mass @ (xi - self.xi) ** 2)

    def shrink(self, values: Floats) -> Floats:
        """ξ at sampled values. One that strays from its bulk follows the slope at the edge."""
        starts = np.flatnonzero(np.diff(self.bulks)) + 1
        owner = np.searchsorted((self.y[starts - 1] + self.y[starts]) / 2, values)
        shrunk = np.empty_like(values)
        pieces = zip(np.split(self.y, starts), np.split(self.xi, starts), strict=True)
        for number, (y, xi) in enumerate(pieces):
            members, inset = values[owner == number], 0.05 * (y[-1] - y[0])
            low, high = np.interp([y[0] + inset, y[-1] - inset], y, xi)
            beyond = np.minimum(members - y[0], 0) * (low - xi[0]) + np.maximum(
                members - y[-1], 0
            ) * (xi[-1] - high)
            shrunk[owner == number] = np.interp(members, y, xi) + beyond / inset
        return shrunk


def integrate(
    evaluate: Callable[[Floats], Nodes], panels: Floats, delta: float, power: float, constant: float
) -> Limit:
    """The limit whose support is `panels`, a row for each, for a signal with τ(S²) = `power`.

    The substitution sin²(θ/2) removes the square roots at a panel's ends, and a panel is halved
    until two rules agree. MMSE = Δ − Δ²∫ρ·fisher, and i = ∫ρ·potential + `constant`.
    """
    angles, weights = (np.concatenate(part) for part in zip(*map(legendre, _ORDERS), strict=True))
    places, weights = np.sin(np.pi * angles / 2) ** 2, weights * np.sin(np.pi * angles) * np.pi / 2
    bulks = np.cumsum(np.append(0, panels[1:, 0] > panels[:-1, 1]))
    coarse, done, splits = _ORDERS[0], [], 0
    for round_ in range(_MOST_ROUNDS):
        width = np.diff(panels)
        at = Nodes(
            *np.reshape(evaluate((panels[:, :1] + width * places).ravel()), (6, len(panels), -1))
        )
        mass = width * weights * at.speed * at.density
        terms = mass * [np.ones_like(mass), delta * at.fisher, at.potential]
        gap = np.abs(terms[..., :coarse].sum(axis=2) - terms[..., coarse:].sum(axis=2)).max(axis=0)
        good = (gap < _TOLERANCE) | (round_ == _MOST_ROUNDS - 1) | (splits > _MOST_SPLITS)
        done.append(
            np.array([*at, mass, bulks[:, None] + 0 * mass])[:, good, coarse:].reshape(8, -1)
        )
        if good.all():
            break
        (left, right), splits = panels[~good].T, splits + np.sum(~good)
        panels = np.column_stack([left, (left + right) / 2, (left + right) / 2, right]).reshape(
            -1, 2
        )
        bulks = np.repeat(bulks[~good], 2)

    table = np.concatenate(done, axis=1)
    y, _, density, xi, fisher, potential, mass, bulks = table[:, np.argsort(table[0])]
    if abs(mass.sum() - 1) > 1e-7:
        raise ArithmeticError(f"the limiting density adds up to {mass.sum():.9f}, not to 1")
    # Each form of the MMSE is a difference, and the one of smaller terms is the accurate one.
    mmse = delta - delta**2 * (mass @ fisher) if delta < power else power - mass @ xi**2
    return Limit(y, mass, density, xi, bulks, float(mmse), float(mass @ potential) + constant)


def support(cuts: Floats, density: Callable[[Floats], Floats]) -> Floats:
    """Those panels between `cuts` that carry any density."""
    cuts = np.unique(cuts)
    cuts = cuts[np.append(True, np.diff(cuts) > 1e-13 * np.abs(cuts[1:]))]
    panels = np.column_stack([cuts[:-1], cuts[1:]])
    return panels[density(panels.mean(axis=1)) > 0]


def complex_root(coefficients: list[Floats | float]) -> Floats:
    """For each polynomial, highest power first, the root that is furthest from real in angle."""
    rows = np.array(np.broadcast_arrays(*coefficients)).T
    degree = rows.shape[1] - 1
    companions = np.tile(np.eye(degree, k=-1), (len(rows), 1, 1))
    companions[:, 0] = -rows[:, 1:] / rows[:, :1]
    roots = np.linalg.eigvals(companions).astype(complex)
    return roots[np.arange(len(rows)), np.argmax(roots.imag / (np.abs(roots) + 1e-300), axis=1)]
