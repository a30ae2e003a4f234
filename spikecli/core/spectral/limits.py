"""What LAMP reaches as p → ∞: its overlap, and the edge and density of its spectrum.

In the Wishart model, `delta` is in units of the variance of u.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from spikecli.core.linalg.roots import boundary
from spikecli.core.rmt.covariance_law import CovarianceLaw, Transform
from spikecli.core.rmt.geometry import Geometry
from spikecli.core.types import Floats, Mask


def lamp_overlap(law: CovarianceLaw, delta: Floats, geometry: Geometry) -> Floats:
    """q/ρ at the root of q = ρ − w·m(w), where 1/w is the message that the matrix sends back."""

    def overlap(at: Transform) -> Floats:
        return law.rho - at.w * at.m

    def above_root(at: Transform) -> Mask:
        return (at.w > 0) & (at.w * geometry.feedback(overlap(at), delta) > delta)

    first, second = law.moments
    threshold = geometry.critical_noise(second)
    informative = (delta < threshold) | (first < law.rho * (1 - 1e-9))
    at = _walk(law, above_root, np.zeros_like(delta), np.ones_like(delta), far=22)
    return np.where(informative, np.clip(overlap(at) / law.rho, 0, 1), 0)


def lamp_edge(law: CovarianceLaw, delta: Floats, geometry: Geometry) -> Floats:
    """The top of the bulk of Γ, with its atom at zero. It touches 1 at the threshold."""

    def balance(m: Any, k: Any) -> Any:
        return geometry.lamp_edge_strength(m, k) - geometry.strength(law.rho, delta)

    # At w = ±∞ the transform vanishes, and m/k tends to ⟨σ⟩/√⟨σ²⟩.
    first, second = law.moments
    side = np.where(balance(1e-100 * first, 1e-100 * second**0.5) < 0, 1.0, -1.0)
    pole = np.where(side > 0, 0.0 if law.stages else -law.atoms.min(), -law.atoms.max())
    at = _walk(law, lambda at: side * balance(at.m, side * np.sqrt(at.k2)) < 0, pole, side, far=25)
    edge = geometry.lamp_edge(at.w, at.m, side * np.sqrt(at.k2), law.rho, delta)
    return np.where(np.abs(edge) < 1e-9, 0, edge)


def _walk(
    law: CovarianceLaw,
    before: Callable[[Transform], Mask],
    pole: Floats,
    side: Floats,
    far: float,
) -> Transform:
    """Come in from w = side·∞ towards `pole`, while the branch lasts and `before` holds."""

    def at(log_distance: Floats) -> Transform:
        return law.transform(pole + side * law.atoms.max() * np.exp(log_distance))

    def holds(log_distance: Floats) -> Mask:
        here = at(log_distance)
        return here.physical & before(here)

    with np.errstate(invalid="ignore", divide="ignore"):  # off the branch, where `holds` is false
        return at(boundary(holds, np.full_like(pole, far), np.full_like(pole, -34), 46))


def lamp_density(law: CovarianceLaw, delta: float, geometry: Geometry, grid: Floats) -> Floats:
    """The density of Γ's bulk, without its atom at zero.

    Solves w·κ(g) = λΔ with g = w·m/(λΔ) by Newton's method, as Im λ falls to zero.
    """

    def kappa(g: Any) -> Any:
        return geometry.feedback(law.rho - delta * g, delta)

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
