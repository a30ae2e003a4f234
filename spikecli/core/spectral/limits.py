"""What PCA and LAMP reach as p → ∞.

`beta` is None for the Wigner model. For Wishart, `delta` is in units of ρ_u.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from spikecli.core.linalg.roots import boundary
from spikecli.core.spectral.law import Law, Transform
from spikecli.core.types import Floats


def strength(rho: float, delta: Any, beta: Any) -> Any:
    """θ: the spike's size against the noise."""
    return rho / delta**0.5 if beta is None else rho / delta


def noise_at(theta: Any, beta: Any) -> Any:
    """The Δ at which a spike with ρ = 1 has strength θ."""
    return theta**-2.0 if beta is None else 1 / theta


def pca_threshold(rho: float, beta: Any) -> Any:
    return rho**2 if beta is None else rho * beta**0.5


def pca_overlap(theta: Any, beta: Any) -> Any:
    if beta is None:
        return np.maximum(1 - theta**-2.0, 0)
    return np.maximum((beta * theta**2 - 1) / (beta * theta**2 + theta), 0)


def pca_strength(eigenvalue: Any, beta: Any) -> Any:
    """θ from the top eigenvalue of Z or ZᵀZ; at the bulk's edge and below, the threshold's."""
    if beta is None:
        return (np.maximum(eigenvalue, 2) + np.sqrt(np.maximum(eigenvalue, 2) ** 2 - 4)) / 2
    d = np.maximum(eigenvalue - 1 - beta, 2 * beta**0.5)
    return (d + np.sqrt(np.maximum(d * d - 4 * beta, 0))) / (2 * beta)


def lamp_overlap(law: Law, delta: Floats, beta: Any) -> Floats:
    """q/ρ at the root of q = ρ − w·m(w), where 1/w is the message that the matrix sends back."""

    def overlap(at: Transform) -> Floats:
        return law.rho - at.w * at.m

    def above_root(at: Transform) -> Floats:
        q = overlap(at)
        return (at.w > 0) & (at.w * (q if beta is None else beta * q / (delta + q)) > delta)

    first, second = law.moments
    threshold = second if beta is None else np.sqrt(beta * second)
    informative = (delta < threshold) | (first < law.rho * (1 - 1e-9))
    at = _walk(law, above_root, np.zeros_like(delta), np.ones_like(delta), far=22)
    return np.where(informative, np.clip(overlap(at) / law.rho, 0, 1), 0)


def lamp_edge(law: Law, delta: Floats, beta: Any) -> Floats:
    """The top of the bulk of Γ, with its atom at zero. It touches 1 at the threshold."""

    def balance(m: Any, k: Any) -> Any:
        psi = m / k + k
        return (
            psi - law.rho / delta**0.5
            if beta is None
            else m / beta + psi / beta**0.5 - law.rho / delta
        )

    # At w = ±∞ the transform vanishes, and m/k tends to ⟨σ⟩/√⟨σ²⟩.
    first, second = law.moments
    side = np.where(balance(1e-100 * first, 1e-100 * second**0.5) < 0, 1.0, -1.0)
    pole = np.where(side > 0, 0.0 if law.stages else -law.atoms.min(), -law.atoms.max())
    at = _walk(law, lambda at: side * balance(at.m, side * np.sqrt(at.k2)) < 0, pole, side, far=25)
    r = at.w * side * np.sqrt(at.k2)
    edge = r / delta**0.5 if beta is None else (at.w * at.m + beta**0.5 * r) / (delta + law.rho)
    return np.where(np.abs(edge) < 1e-9, 0, edge)


def _walk(
    law: Law, before: Callable[[Transform], Floats], pole: Floats, side: Floats, far: float
) -> Transform:
    """Come in from w = side·∞ towards `pole`, while the branch lasts and `before` holds."""

    def at(log_distance: Floats) -> Transform:
        return law.transform(pole + side * law.atoms.max() * np.exp(log_distance))

    def holds(log_distance: Floats) -> Floats:
        here = at(log_distance)
        return here.physical & before(here)

    with np.errstate(invalid="ignore", divide="ignore"):  # off the branch, where `holds` is false
        return at(boundary(holds, np.full_like(pole, far), np.full_like(pole, -34), 46))


def lamp_density(law: Law, delta: float, beta: float | None, grid: Floats) -> Floats:
    """The density of Γ's bulk, without its atom at zero.

    Solves w·κ(g) = λΔ with g = w·m/(λΔ) by Newton's method, as Im λ falls to zero.
    """

    def kappa(g: Any) -> Any:
        return (
            law.rho - delta * g
            if beta is None
            else beta - beta * delta / (delta + law.rho - delta * g)
        )

    def mismatch(base: Floats, lam: Floats) -> Floats:
        at = law.transform(base)
        return at.w * kappa(at.w * at.m / (lam * delta)) - lam * delta

    span = np.abs(grid).max()
    heights = span * np.geomspace(1e3, 1e-9, 120)
    slope = np.prod([stage.ratio * stage.gain for stage in law.stages])
    base = (grid + 1j * heights[0]) * delta / (kappa(0) * slope)
    for height in heights:
        lam = grid + 1j * height
        for _ in range(3):
            here, probe = mismatch(base, lam), 1e-7 * base
            base = base - here * probe / (mismatch(base + probe, lam) - here)
    return np.maximum(-((law.rank - law.transform(base).m) / lam).imag / np.pi, 0)
