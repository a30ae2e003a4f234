"""The limiting spectrum of Σ = E vvᵀ, through its transform m(w) = ⟨σ/(w + σ)⟩."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats, Mask


class Stage(NamedTuple):
    """Σ ← gain·WΣWᵀ/k + floor·I, with `ratio` outputs per input."""

    ratio: float
    gain: float
    floor: float


class Transform(NamedTuple):
    """w, m(w) and k² = ⟨σ²/(w + σ)²⟩, and whether this is the physical branch."""

    w: Floats
    m: Floats
    k2: Floats
    physical: Mask


@dataclass(frozen=True, eq=False)
class CovarianceLaw:
    """The spectrum of a covariance: equally likely eigenvalues `atoms`, then random layers.

    `rho` also counts the mean, which adds one eigenvalue of order p and leaves the rest alone.
    Unless `exact`, the layers' gains vary from unit to unit and this is only their average.
    """

    atoms: Floats
    stages: tuple[Stage, ...]
    rho: float
    exact: bool = True

    def scaled(self, factor: float) -> "CovarianceLaw":
        """The spectrum of factor·Σ."""
        stages = tuple(stage._replace(floor=factor * stage.floor) for stage in self.stages)
        return CovarianceLaw(factor * self.atoms, stages, factor * self.rho, self.exact)

    @property
    def moments(self) -> tuple[float, float]:
        """⟨σ⟩ and ⟨σ²⟩, without the mean's eigenvalue."""
        first, second = float(self.atoms.mean()), float(np.mean(self.atoms**2))
        for ratio, gain, floor in self.stages:
            first = gain * first + floor
            second = first**2 + ratio * gain**2 * second
        return first, second

    @property
    def is_flat(self) -> bool:
        """Whether Σ is a multiple of the identity, so that LAMP is PCA."""
        return (
            self.moments[1] < (1 + 1e-9) * self.rho**2 and self.moments[0] > (1 - 1e-9) * self.rho
        )

    @property
    def rank(self) -> float:
        """The share of eigenvalues that are not zero."""
        share = float(np.mean(self.atoms > 0))
        for ratio, _, floor in self.stages:
            share = 1.0 if floor else min(share / ratio, 1.0)
        return share

    @cached_property
    def _weights(self) -> Floats:
        return np.full(len(self.atoms), 1 / len(self.atoms))

    def transform(self, w: Floats) -> Transform:
        """A rational curve in the w of the atoms, which each stage carries to the next."""
        shares = self.atoms / (w[:, None] + self.atoms)
        m, k2 = shares @ self._weights, shares**2 @ self._weights
        physical, positive = np.ones(len(w), bool), w.real > 0
        for ratio, gain, floor in self.stages:
            physical &= (k2.real < ratio) & ((w.real > 0) == positive)
            w = gain * w * (ratio - m)
            m, k2 = m / ratio, (ratio * k2 - 2 * m * k2 + m * m) / (ratio * (ratio - k2))
            lift = floor / w
            k2 = k2 + 2 * lift * (m - k2) + lift**2 * (1 - 2 * m + k2)
            w, m = w - floor, m + lift * (1 - m)
        return Transform(w, m, k2, physical)
