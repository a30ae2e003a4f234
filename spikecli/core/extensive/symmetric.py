"""Limits of Y = S + √Δ Z for symmetric matrices, with g(y + i0) = h − iπρ and ξ = y − 2Δh."""

from collections.abc import Callable
from functools import cache

import numpy as np

from spikecli.core.extensive.limit import Limit, Nodes, complex_root, integrate, support
from spikecli.core.linalg.roots import boundary
from spikecli.core.types import Floats

_CHUNK = 400_000


def _nodes(y: Floats, speed: Floats, g: Floats, log_potential: Floats, delta: float) -> Nodes:
    density = np.abs(g.imag) / np.pi
    return Nodes(y, speed, density, y - 2 * delta * g.real, 4 / 3 * g.imag**2, log_potential / 2)


def _limit(
    evaluate: Callable[[Floats], Nodes], panels: Floats, delta: float, power: float
) -> Limit:
    return integrate(evaluate, panels, delta, power, 1 / 8 - np.log(delta) / 4)


def wigner_limit(delta: float) -> Limit:
    v = 1 + delta

    def evaluate(y: Floats) -> Nodes:
        g = (y - 1j * np.sqrt(np.maximum(4 * v - y * y, 0))) / (2 * v)
        return _nodes(y, np.ones_like(y), g, y * y / (4 * v) + (np.log(v) - 1) / 2, delta)

    return _limit(evaluate, 2 * v**0.5 * np.array([[-1.0, 1.0]]), delta, 1)


def wishart_limit(alpha: float, delta: float) -> Limit:
    """y = 1/g + g/(1 − ag) + Δg with a = √α: a cubic, solved for 1/g."""
    a, v = alpha**0.5, 1 + delta

    def evaluate(y: Floats) -> Nodes:
        g = 1 / complex_root([1.0, -(y + a), v + a * y, -a * delta])
        # log|1 − ag| through log1p, which survives the division by a small α.
        tail = (
            np.log1p(a * (a * np.abs(g) ** 2 - 2 * g.real)) / 2
            if a < 0.1
            else np.log(np.abs(1 - a * g))
        )
        potential = (y * g - 1 + g / a - delta * g * g / 2).real - np.log(np.abs(g)) + tail / alpha
        return _nodes(y, np.ones_like(y), g, potential, delta)

    # Real critical points are edges, and complex ones mark where the density nearly splits.
    g = np.roots([alpha * delta, -2 * a * delta, v - alpha, 2 * a, -1])
    cuts = (1 / g + g / (1 - a * g) + delta * g).real
    return _limit(evaluate, support(cuts, lambda y: evaluate(y).density), delta, 1)


def atoms_limit(atoms: Floats, weights: Floats, delta: float) -> Limit:
    """For a signal with the increasing eigenvalues `atoms`, in the variable u = Re(y − Δg).

    With ω = u + it, the support is where Σ w/((u − s)² + t²) = 1/Δ has a root t > 0.
    """

    def by_parts(function: Callable[[Floats], Floats], u: Floats) -> Floats:
        parts = np.array_split(u, len(u) * len(atoms) // _CHUNK + 1)
        return np.concatenate([function(part) for part in parts], axis=-1)

    def pull(u: Floats, power: int) -> Floats:
        with np.errstate(divide="ignore", invalid="ignore"):
            return by_parts(lambda part: (1 / (part[:, None] - atoms)) ** power @ weights, u)

    def evaluate_part(u: Floats) -> Floats:
        offsets = u[:, None] - atoms
        squares = offsets**2
        # 1/Σ is concave in t², so Newton's method climbs to the root from any point below it.
        t2 = np.maximum((delta * weights - squares).max(axis=1), 0)
        for _ in range(60):
            inverse = 1 / (squares + t2[:, None])
            total = inverse @ weights
            step = np.maximum(total * (delta * total - 1) / (inverse**2 @ weights), 0)
            t2 += step
            if (step <= 1e-13 * t2 + 1e-16 * delta).all():
                break
        resolvent = 1 / (offsets + 1j * np.sqrt(t2)[:, None])
        g, slope = resolvent @ weights, 1 - delta * resolvent**2 @ weights
        speed = np.abs(slope) ** 2 / np.maximum(slope.real, 1e-300) * (slope.real > 0)
        potential = np.log(squares + t2[:, None]) @ weights / 2 + (delta * g * g).real / 2
        return np.array(_nodes(u + delta * g.real, speed, g, potential, delta))

    # The sum is convex between atoms. Where its minimum is low, the support has a gap or a waist.
    dips = boundary(lambda u: pull(u, 3) > 0, atoms[:-1], atoms[1:], 30)
    depth = delta * pull(dips, 2)
    gaps, reach = depth < 1, 1.01 * delta**0.5
    inner = np.concatenate([atoms[[0, -1]], atoms[:-1][gaps], atoms[1:][gaps]])
    outer = np.concatenate([atoms[[0, -1]] + [-reach, reach], dips[gaps], dips[gaps]])
    edges = boundary(lambda u: delta * pull(u, 2) > 1, inner, outer, 60)
    cuts = np.append(edges, dips[~gaps & (depth < 10)])
    panels = support(cuts, lambda u: delta * pull(u, 2) - 1)
    return _limit(
        lambda u: Nodes(*by_parts(evaluate_part, u)), panels, delta, float(weights @ atoms**2)
    )


def spherical_integral(theta: float, bulk: Limit, scale: float, top: float) -> float:
    """(1/m) ln E exp(mθ·uᵀYu/2) over unit vectors u, for Y with the spectrum scale·`bulk`.

    It is ½[θz − 1 − ln θ − U(z)] at the z where g(z) = θ, unless that lies below the largest
    eigenvalue `top`, to which z then sticks.
    """
    y = scale * bulk.y
    z = float(
        boundary(
            lambda z: bulk.mass @ (1 / (z - y)) < theta,
            np.array(top + 1 / theta),
            np.array(top),
            40,
        )
    )
    return float(theta * z - 1 - np.log(theta) - bulk.mass @ np.log(z - y)) / 2


def rank_one_limit(alpha: float, delta: float) -> tuple[float, float, float]:
    """The spherical integral, the MMSE and the information as α → ∞ at fixed λ = α/Δ.

    Each of the Wishart signal's n spikes is then found on its own.
    """
    snr = alpha / delta
    top = alpha**0.5 * (1 + 1 / snr) if snr > 1 else 2 * delta**0.5
    integral = spherical_integral(alpha**0.5 / delta, _semicircle(), delta**0.5, top)
    return integral, min(1, 1 / snr) * (2 - min(1, 1 / snr)), (snr / 2 - integral) / alpha


@cache
def _semicircle() -> Limit:
    return wigner_limit(1e-300)
