"""The two shapes of a spiked matrix, and every formula that differs between them.

    Wigner   Y = vvᵀ/√p + √Δ·noise, symmetric, p × p
    Wishart  Y = uvᵀ/√p + √Δ·noise, n × p, with β = n/p

Z = Y/√(pΔ) is the matrix over its noise level, and PCA diagonalises D = Z or D = ZᵀZ. The spike's
power is ρ = ‖v‖²/p, and its strength θ is its size against the noise. In the Wishart model u has
unit variance; for any other, give Δ in units of that variance. Arguments may be arrays.

The outlier and its overlap are the BBP transition (Baik, Ben Arous and Péché 2005; Benaych-Georges
and Nadakuditi 2011, 2012). LAMP's operator Γ is from Aubin, Loureiro, Maillard, Krzakala and
Zdeborová, "The spiked matrix model with generative priors" (2019).
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from spikecli.core.linalg.operator import Operator
from spikecli.core.rmt.bulk import BulkLaw
from spikecli.core.types import Floats


class Geometry(ABC):
    """Wigner or Wishart."""

    symmetric: ClassVar[bool]

    @staticmethod
    def of(shape: tuple[int, ...], symmetric: bool) -> "Geometry":
        return Wigner() if symmetric else Wishart(shape[0] / shape[1])

    @abstractmethod
    def rows(self, columns: int) -> int: ...

    @property
    @abstractmethod
    def bulk_law(self) -> BulkLaw:
        """The spectrum of pure noise, over √(the longer side)."""

    @abstractmethod
    def data_times(self, z: Operator, x: Floats) -> Floats:
        """Dx, for a vector or for columns."""

    @abstractmethod
    def data_eigenvalue(self, value: Any) -> Any:
        """The eigenvalue of D for an eigenvalue or singular value of Z."""

    @abstractmethod
    def strength(self, rho: Any, delta: Any) -> Any:
        """θ of a spike of power ρ under noise Δ."""

    @abstractmethod
    def noise_at(self, theta: Any) -> Any:
        """The Δ at which a spike with ρ = 1 has strength θ."""

    @abstractmethod
    def critical_noise(self, chi: Any) -> Any:
        """The Δ below which a spike with tr(Σ²)/p = χ can be found. For PCA, χ = ρ²."""

    def critical_strength(self, chi: Any = 1.0) -> Any:
        """The θ above which a spike with ρ = 1 and tr(Σ²)/p = χ can be found."""
        return self.strength(1.0, self.critical_noise(chi))

    @abstractmethod
    def outlier(self, theta: Any) -> Any:
        """The top eigenvalue of D. Below the threshold it is the edge of the bulk."""

    @abstractmethod
    def strength_of_outlier(self, eigenvalue: Any) -> Any:
        """The inverse of `outlier`. Inside the bulk it is the critical strength."""

    @abstractmethod
    def overlap(self, theta: Any) -> Any:
        """The squared cosine between v and the top eigenvector of D."""

    @abstractmethod
    def feedback(self, q: Any, delta: Any) -> Any:
        """Δ times the precision that the matrix returns to an estimate of v with overlap q."""

    @abstractmethod
    def lamp_coefficients(self, theta: float) -> tuple[float, float]:
        """c₁ and c₂ of Γ(θ) = Σ(c₁D − c₂), for Σ with ρ = 1."""

    @abstractmethod
    def lamp_strength(self, data: float, inverse: float) -> float:
        """The larger θ with c₁·`data` − c₂ = `inverse`, which are xᵀDx and xᵀΣ⁻¹x of a unit x."""

    @abstractmethod
    def lamp_edge_strength(self, m: Any, k: Any) -> Any:
        """The θ for which the bulk of Γ ends where Σ's transforms are m(w) and k(w)."""

    @abstractmethod
    def lamp_edge(self, w: Any, m: Any, k: Any, rho: float, delta: Any) -> Any:
        """The end of the bulk of Γ, from the transforms at that w."""

    @abstractmethod
    def lamp_edge_cubic(self, second: float, third: float) -> float:
        """p² times the cube of the Tracy–Widom width of Γ(θ_c), from Σ's moments at ρ = 1."""


@dataclass(frozen=True)
class Wigner(Geometry):
    """A symmetric matrix, with θ = ρ/√Δ."""

    symmetric = True

    def rows(self, columns: int) -> int:
        return columns

    @property
    def bulk_law(self) -> BulkLaw:
        return BulkLaw()

    def data_times(self, z: Operator, x: Floats) -> Floats:
        return z @ x

    def data_eigenvalue(self, value: Any) -> Any:
        return value

    def strength(self, rho: Any, delta: Any) -> Any:
        return rho / delta**0.5

    def noise_at(self, theta: Any) -> Any:
        return theta**-2.0

    def critical_noise(self, chi: Any) -> Any:
        return chi

    def outlier(self, theta: Any) -> Any:
        theta = np.maximum(theta, 1)
        return theta + 1 / theta

    def strength_of_outlier(self, eigenvalue: Any) -> Any:
        eigenvalue = np.maximum(eigenvalue, 2)
        return (eigenvalue + np.sqrt(eigenvalue**2 - 4)) / 2

    def overlap(self, theta: Any) -> Any:
        return 1 - np.maximum(theta, 1) ** -2.0

    def feedback(self, q: Any, delta: Any) -> Any:
        return q

    def lamp_coefficients(self, theta: float) -> tuple[float, float]:
        return theta, theta**2

    def lamp_strength(self, data: float, inverse: float) -> float:
        return _larger_root(1.0, data, inverse)

    def lamp_edge_strength(self, m: Any, k: Any) -> Any:
        return m / k + k

    def lamp_edge(self, w: Any, m: Any, k: Any, rho: float, delta: Any) -> Any:
        return w * k / delta**0.5

    def lamp_edge_cubic(self, second: float, third: float) -> float:
        return third


@dataclass(frozen=True)
class Wishart(Geometry):
    """A matrix with β = n/p rows per column, and θ = ρ/Δ. For a batch of models β is an array."""

    beta: Any
    symmetric = False

    def rows(self, columns: int) -> int:
        return round(self.beta * columns)

    @property
    def bulk_law(self) -> BulkLaw:
        return BulkLaw(min(self.beta, 1 / self.beta))

    def data_times(self, z: Operator, x: Floats) -> Floats:
        return z.T @ (z @ x)

    def data_eigenvalue(self, value: Any) -> Any:
        return value**2

    def strength(self, rho: Any, delta: Any) -> Any:
        return rho / delta

    def noise_at(self, theta: Any) -> Any:
        return 1 / theta

    def critical_noise(self, chi: Any) -> Any:
        return np.sqrt(self.beta * chi)

    def outlier(self, theta: Any) -> Any:
        theta = np.maximum(theta, self.critical_strength())
        return (1 + theta) * (self.beta + 1 / theta)

    def strength_of_outlier(self, eigenvalue: Any) -> Any:
        gap = np.maximum(eigenvalue - 1 - self.beta, 2 * self.beta**0.5)
        return (gap + np.sqrt(np.maximum(gap * gap - 4 * self.beta, 0))) / (2 * self.beta)

    def overlap(self, theta: Any) -> Any:
        excess = np.maximum(self.beta * theta**2 - 1, 0)
        return excess / (excess + 1 + theta)

    def feedback(self, q: Any, delta: Any) -> Any:
        return self.beta * q / (delta + q)

    def lamp_coefficients(self, theta: float) -> tuple[float, float]:
        return theta / (1 + theta), theta * self.beta

    def lamp_strength(self, data: float, inverse: float) -> float:
        return _larger_root(self.beta, data - self.beta - inverse, inverse)

    def lamp_edge_strength(self, m: Any, k: Any) -> Any:
        return m / self.beta + (m / k + k) / self.beta**0.5

    def lamp_edge(self, w: Any, m: Any, k: Any, rho: float, delta: Any) -> Any:
        return w * (m + self.beta**0.5 * k) / (delta + rho)

    def lamp_edge_cubic(self, second: float, third: float) -> float:
        return third + second**1.5 / self.beta**0.5


def _larger_root(a: float, b: float, c: float) -> float:
    """The larger root of aθ² − bθ + c, or its vertex if it has no real root."""
    return float(b + max(b * b - 4 * a * c, 0) ** 0.5) / (2 * a)
