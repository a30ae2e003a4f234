"""The spectrum of rotationally invariant noise, and what it does to a spike.

The noise is O·D·Oᵀ with O Haar, and D has a law μ of mean 0 and variance 1, over which ⟨·⟩
averages. With G(z) = ⟨1/(z − λ)⟩ and a spike of strength θ, everything follows from

    φ(λ) = |1 − θG(λ + i0)|²

since the spike's weight on the eigenvectors at λ is μ/φ, and the rest is on the outlier. That
is from Benaych-Georges and Nadakuditi (2011), and the message from Dudeja, Liu and Ma (2024).

μ is `quartic` or `from_eigenvalues`, and at `whiteness` 1 each is the semicircle.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from spikecli.core.linalg.quadrature import legendre, panels
from spikecli.core.linalg.roots import boundary
from spikecli.core.types import Floats

_ORDER, _FIRST_PANELS, _MOST_SPLITS = 12, 8, 20
_TAIL = 1e-8
"""A panel is split while its last Legendre coefficients hold more of the mass than this."""
_TURN = 1.5
"""Or while Re G moves across it by more than this times |Im G|, the width of a dip in φ."""
_MOST_NEWTON_STEPS = 60
_VALUES_AT_ONCE = 2**16
_STRENGTH_SCAN = 64
"""Strengths tried before bisecting, so that the least one is found."""
Curve = Callable[[Floats], tuple[Floats, Floats, Floats]]
"""From angles in (0, π), which run down the spectrum, to λ, G(λ + i0) and a multiple of dμ/dψ."""
LEAST_WHITENESS = 1e-3
"""A list's spectrum has details of about this width, which the quadrature must resolve."""
MOST_VALUES = 200
"""A longer list is thinned to so many, evenly by rank."""
_EDGE_SPLITS = 10
"""Any nearer to the top, rounding would swamp a list's density."""
_TIE = 1e-150
"""The gap between equal values, at which the formulas give their limit."""


@dataclass(frozen=True, eq=False)
class NoiseSpectrum:
    """μ as a quadrature rule: `nodes` from the top down, their `weights`, and G at each.

    `edge` is the top of the support, and `edge_stieltjes` is G there. `curve` gives other nodes.
    """

    nodes: Floats
    weights: Floats
    stieltjes: Floats
    edge: float
    edge_stieltjes: float
    curve: Curve

    @staticmethod
    def of(
        curve: Curve, edge: float, edge_stieltjes: float, edge_splits: int = _MOST_SPLITS
    ) -> "NoiseSpectrum":
        """On Gauss–Legendre panels that resolve φ whatever θ is.

        Those at the top would be split for ever, and stop at `edge_splits`.
        """
        even = np.linspace(0, np.pi, _FIRST_PANELS + 1)
        ends, kept, mass = np.column_stack([even[:-1], even[1:]]), [], 0.0
        for split in range(_MOST_SPLITS + 1):
            angles, widths = panels(ends, _ORDER)
            nodes, g, density = (part.reshape(angles.shape) for part in curve(angles.ravel()))
            mass = mass or float(np.vdot(widths, density))
            done = _is_resolved(g, density * np.diff(ends) / mass)
            done |= split >= np.where(ends[:, 0] == 0, edge_splits, _MOST_SPLITS)
            kept.append(np.array([nodes, widths * density, g])[:, done].reshape(3, -1))
            if done.all():
                break
            left, right = ends[~done].T
            ends = np.column_stack([left, *[(left + right) / 2] * 2, right]).reshape(-1, 2)
        rule = np.concatenate(kept, axis=1)
        nodes, weights, g = rule[:, np.argsort(-rule[0].real)]
        weights = weights.real / weights.real.sum()
        return NoiseSpectrum(nodes.real, weights, g, edge, edge_stieltjes, curve)

    def atoms(self, size: int, count: int) -> tuple[Floats, Floats]:
        """At most `count` decreasing eigenvalues, and how often each occurs among `size`."""
        nodes, _, density = self.curve(np.pi * (np.arange(count) + 0.5) / count)
        repeats = np.diff(np.round(size * np.cumsum(density) / density.sum()), prepend=0)
        return nodes[repeats > 0], repeats[repeats > 0].astype(int)

    def phi(self, theta: float, eigenvalues: Floats) -> Floats:
        """φ at a spiked matrix's decreasing eigenvalues. It is zero at the outlier."""
        at_nodes = self._phi(np.array([theta]))[0][0]
        phi = np.interp(eigenvalues, self.nodes[::-1], at_nodes[::-1])
        phi[0] *= theta * self.edge_stieltjes <= 1
        return phi

    def overlap(self, theta: Floats) -> Floats:
        """PCA's squared cosine."""
        return self._overlap(theta, *self._phi(theta))

    def strength_of_outlier(self, eigenvalue: float) -> float:
        """θ = 1/G(λ). Inside the bulk it is the critical strength."""
        if eigenvalue <= self.edge:
            return 1 / self.edge_stieltjes
        return 1 / min(float(self.weights @ (1 / (eigenvalue - self.nodes))), self.edge_stieltjes)

    def critical_strength(self, chi: Floats) -> Floats:
        """The least θ at which a spike with ρ = 1 and tr(Σ²)/p = χ is found: ⟨φ⁻²⟩ = χ/(χ − 1)."""

        def growth(theta: Floats) -> Floats:
            """⟨φ⁻²⟩ − 1, given that ⟨1/φ⟩ = 1."""
            phi, excess = self._phi(theta)
            return (excess / phi) ** 2 @ self.weights

        chi, inverse = np.unique(chi, return_inverse=True)
        scan = np.linspace(0, 1 / self.edge_stieltjes, _STRENGTH_SCAN + 1)
        reached = np.maximum.accumulate(growth(scan[1:-1]))
        below = np.sum(np.outer(chi - 1, reached) < 1, axis=1)
        theta = boundary(lambda at: growth(at) * (chi - 1) < 1, scan[below], scan[below + 1], 50)
        return np.where(chi > 1 + 1e-12, theta, scan[-1])[inverse]

    def message(self, theta: Floats, odds: Floats) -> tuple[Floats, Floats]:
        """The matrix's answer ρA to an estimate with q/(ρ − q) = `odds`, and its part of i_RS."""
        chunks = len(theta) * len(self.nodes) // _VALUES_AT_ONCE + 1
        parts = np.array_split(np.array([theta, odds]), chunks, axis=1)
        precision, information = np.concatenate([self._message(*part) for part in parts], axis=1)
        return precision, information

    def precision(self, theta: float, t: float) -> float:
        """ρA that the matrix returns to a message of precision t/ρ."""
        phi, excess = self._phi(np.array([theta]))
        overlap = self._overlap(np.array([theta]), phi, excess)
        return float(self._precision(np.array([[t]]), phi, excess, overlap)[0][0])

    def _message(self, theta: Floats, odds: Floats) -> tuple[Floats, Floats]:
        """Solve m(t) = ⟨1/(t + φ)⟩ = 1/(1 + odds), or take t = 0. Then ρA = 1/m − 1 − t.

        That is concave in t and rises, so Newton's method comes up to the root from below.
        """
        phi, excess = self._phi(theta)
        overlap, t = self._overlap(theta, phi, excess), np.zeros((len(theta), 1))
        for _ in range(_MOST_NEWTON_STEPS):
            precision, m, inverse = self._precision(t, phi, excess, overlap)
            step = np.maximum(odds - t[:, 0] - precision, 0) * m**2 / (inverse**2 @ self.weights)
            if np.all(step <= 1e-12 * t[:, 0]):
                break
            t += step[:, None]
        return precision, np.log(m[:, None] * (t + phi)) @ self.weights / 2

    def _precision(
        self, t: Floats, phi: Floats, excess: Floats, overlap: Floats
    ) -> tuple[Floats, Floats, Floats]:
        """ρA, m and 1/(t + φ). ρA has two forms, one accurate at small t and one at large."""
        inverse = 1 / (t + phi)
        m = inverse @ self.weights
        small = overlap - t[:, 0] * (excess * inverse / phi @ self.weights)
        return np.where(t[:, 0] < 1, small, excess * inverse @ self.weights) / m, m, inverse

    def _phi(self, theta: Floats) -> tuple[Floats, Floats]:
        """φ and φ − 1, each accurate where it is small, with a row for each θ."""
        real, imaginary = np.outer(theta, self.stieltjes.real), np.outer(theta, self.stieltjes.imag)
        square = imaginary**2
        return (1 - real) ** 2 + square, real * (real - 2) + square

    def _overlap(self, theta: Floats, phi: Floats, excess: Floats) -> Floats:
        """1 − ⟨1/φ⟩."""
        has_outlier = theta * self.edge_stieltjes > 1
        return np.where(has_outlier, np.maximum(excess / phi @ self.weights, 0), 0)


def _is_resolved(stieltjes: Floats, mass: Floats) -> Floats:
    """For each panel, a row of values at its nodes."""
    to_coefficients = np.linalg.inv(
        np.polynomial.legendre.legvander(2 * legendre(_ORDER)[0] - 1, _ORDER - 1)
    )
    smooth = np.abs(mass @ to_coefficients[-2:].T).sum(axis=1) < _TAIL
    gentle = np.ptp(stieltjes.real, axis=1) < _TURN * np.abs(stieltjes.imag).min(axis=1)
    # At the top, Re G is flat in the angle, and it is Im G that falls to zero.
    gentle &= np.ptp(stieltjes.imag, axis=1) < 2 * _TURN * np.abs(stieltjes.imag).min(axis=1)
    return smooth & (gentle | (stieltjes.real.max(axis=1) < 0))


def quartic(whiteness: float) -> NoiseSpectrum:
    """The eigenvalues of a matrix with the density exp(−p·tr(sM²/4 + γM⁴/8)), for s = `whiteness`.

    γ is such that the variance is 1 (Barbier, Camilli, Mondelli and Sáenz 2023).
    """
    s = whiteness
    gamma = (8 - 9 * s + (4 - 3 * s) ** 1.5) / 27
    e = (2 / (s + (s * s + 12 * gamma) ** 0.5)) ** 0.5

    def curve(angles: Floats) -> tuple[Floats, Floats, Floats]:
        nodes = 2 * e * np.cos(angles)
        height = e * np.sin(angles) * (s + gamma * (2 * e * e + nodes**2))
        return nodes, (s * nodes + gamma * nodes**3) / 2 - 1j * height, height * np.sin(angles)

    return NoiseSpectrum.of(curve, 2 * e, e * (s + 4 * gamma * e * e))


def from_eigenvalues(values: Floats, whiteness: float) -> NoiseSpectrum:
    """A law that is even between consecutive `values`, plus white noise of variance `whiteness`.

    It is shifted and scaled to mean 0 and variance 1. Atoms would not do, since φ needs a density.
    The free convolution is traced by its subordination function ω (Biane 1997).
    """
    from scipy.optimize import brentq

    if whiteness == 1:
        return quartic(1)
    s, ends = whiteness, _standardised(values) * (1 - whiteness) ** 0.5
    left, right = ends[:-1], ends[1:]

    gaps = np.maximum(right - left, _TIE)

    def real(u: Floats, y: Floats) -> Floats:
        """Re ⟨1/(u + iy − λ)⟩, before the white noise is added."""
        near, far = (np.subtract.outer(u, end) for end in (right, left))
        return np.mean(np.log1p(gaps * (near + far) / (near**2 + y[:, None] ** 2)) / gaps, 1) / 2

    def height(u: Floats, y: Floats) -> Floats:
        """Minus its imaginary part."""
        product = np.subtract.outer(u, left) * np.subtract.outer(u, right) + y[:, None] ** 2
        return np.mean(np.arctan2(np.outer(y, gaps), product) / gaps, axis=1)

    def slope(omega: Floats) -> Floats:
        """dλ/dω, which vanishes at the two edges."""
        at = np.asarray(omega)[..., None]
        return np.asarray(1 - s * np.mean(1 / ((at - left) * (at - right)), axis=-1))

    low, high = (
        brentq(slope, end + side * 1e-13, end + side * 2 * s**0.5, xtol=1e-15)
        for end, side in ((ends[0], -1), (ends[-1], 1))
    )

    def curve(angles: Floats) -> tuple[Floats, Floats, Floats]:
        u = (low + high) / 2 + (high - low) * np.cos(angles) / 2
        y = boundary(lambda y: s * height(u, y) > y, 0 * u + 1e-15, 0 * u + s**0.5, 52)
        g = real(u, y) - 1j * y / s
        return u + s * g.real, g, y * np.sin(angles) / (1 / slope(u + 1j * y)).real

    (top,) = real(np.array([high]), np.zeros(1))
    return NoiseSpectrum.of(curve, high + s * top, top, _EDGE_SPLITS)


def _standardised(values: Floats) -> Floats:
    """The sorted values, moved so that the law that is even between them has mean 0, variance 1."""
    ends = np.sort(values)
    if len(ends) > MOST_VALUES:
        ends = np.quantile(ends, np.linspace(0, 1, MOST_VALUES))
    ends = (ends - np.mean(ends[:-1] + ends[1:]) / 2) / np.ptp(ends)
    left, right = ends[:-1], ends[1:]
    return ends / np.sqrt(np.mean(left**2 + left * right + right**2) / 3)
