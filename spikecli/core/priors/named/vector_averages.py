"""A mixture's posterior, averaged over the channel y = A^½v + z that state evolution describes.

Up to rank two the components are added one at a time, the broadest first. What component n adds
to an average is an integral under its own Gaussian, in whose axes the others are never sharp
across the short one. So a grid of fixed size serves every A, and singular covariances at any
angle. Above rank two the integrals are sums over fixed Sobol points.
"""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri, softmax

from spikecli.core.linalg.quadrature import panels
from spikecli.core.linalg.symmetric import power
from spikecli.core.types import Floats

EXACT_UP_TO = 2
"""The largest rank whose averages are good to 1e-9. Above it they are good to about 1e-3."""
_REACH = 7.5
"""The radius of a grid in standard deviations, outside which lies 1e-12 of a Gaussian."""
_STEPS = (0.17, 0.6)
"""Trapezoid steps for the sharpest change of component that has any mass, and for none."""
_STEP_TIMES_SLOPE = 0.7
"""Between those, the error is exp(−2π²/this), for the slope of the components' log odds."""
_NARROW = 2.0
"""A component this many times narrower than the axis that it crosses gets panels of its own."""
_PANEL_EDGES, _PANEL_ORDER = np.arange(-10, 11, 2), 16
"""Such panels, in the narrow component's widths. A slanting one reaches √2 times further."""
_SOBOL_POINTS, _LEAST_SOBOL_EXPONENT = 2**14, 7
"""Points for the whole mixture, and log₂ of the fewest for a component, before their negatives."""
_WIDENING = 1.3
"""The points are this much wider than their component, whose tails are mistaken for the others."""


class VectorAverages(NamedTuple):
    """m(A) = E ffᵀ, the mean posterior covariance R − m(A), and the information I(A) in nats.

    `slope` is the derivative of m, dA ↦ E[Cov·dA·Cov], as a matrix that acts on `dA.ravel()`.
    """

    overlap: Floats
    mmse: Floats
    information: float
    slope: Floats


class _Seen(NamedTuple):
    """Each component, seen through the channel: y = centre + axes·(spreads·z) for a white z.

    Given the component, v has the posterior mean `mean` + gain·z, and the covariance `covariance`.
    """

    weight: Floats
    centre: Floats
    axes: Floats
    spreads: Floats
    mean: Floats
    gain: Floats
    covariance: Floats

    def take(self, which: Floats | slice) -> "_Seen":
        return _Seen(*(field[which] for field in self))

    @property
    def log_height(self) -> Floats:
        """The log of each weighted density at its centre, less a constant."""
        return np.log(self.weight) - np.log(self.spreads).sum(axis=1)

    def from_frame(self, n: int) -> tuple[Floats, Floats]:
        """The shift and the matrix that turn the z of component n into the z of each."""
        whiten = self.axes.mT / self.spreads[..., None]
        return whiten @ (self.centre[n] - self.centre)[..., None], whiten @ (
            self.axes[n] * self.spreads[n]
        )

    def posterior(self, z: Floats) -> tuple[Floats, Floats, Floats]:
        """The log density, mean and covariance at points along the last axis of each one's z."""
        logs = self.log_height[:, None] - np.einsum("kin,kin->kn", z, z) / 2
        top = logs.max(axis=0)
        shares = np.exp(logs - top)
        shares /= (total := shares.sum(axis=0))
        means = self.mean[..., None] + self.gain @ z
        mean = np.einsum("kn,kin->in", shares, means)
        means -= mean
        covariance = np.einsum("kin,kjn->ijn", shares[:, None] * means, means)
        covariance += np.tensordot(self.covariance, shares, (0, 0))
        return top + np.log(total), mean, covariance


def average(
    weights: Floats, means: Floats, roots: Floats, moment: Floats, a: Floats
) -> VectorAverages:
    """The averages at precision `a`, given the roots of the covariances, and `moment` = E vvᵀ."""
    root, rank = power(a, 0.5), len(a)
    axes, signal, turn = np.linalg.svd(root @ roots)
    spreads, factor = np.hypot(1, signal), roots @ turn.mT
    gain, left = factor * (signal / spreads)[:, None], factor / spreads[:, None]
    seen = _Seen(weights, means @ root, axes, spreads, means, gain, left @ left.mT)
    if len(weights) == 1:
        overlap, mmse = means.T @ means + gain[0] @ gain[0].T, seen.covariance[0]
        return VectorAverages(overlap, mmse, float(np.log(spreads).sum()), np.kron(mmse, mmse))
    integrate = _on_grids if rank <= EXACT_UP_TO else _on_sobol_points
    overlap, mmse, doubt, products = integrate(seen, moment)
    slope = products.reshape((rank,) * 4).transpose(0, 2, 1, 3).reshape(rank**2, -1)
    return VectorAverages(overlap, mmse, float(-weights @ seen.log_height - doubt), slope)


def _on_grids(seen: _Seen, moment: Floats) -> tuple[Floats, Floats, float, Floats]:
    """The overlap, the mmse, the entropy of the component given y, and E Cov ⊗ Cov.

    If component n has the posterior share π among the first n, and its mean is d from theirs, it
    adds (1 − π)ddᵀ to the covariance and the entropy of π to the entropy, under its own law.
    """
    seen = seen.take(np.argsort(-seen.spreads[:, -1], kind="stable"))
    mmse, doubt, first = np.tensordot(seen.weight, seen.covariance, 1), 0.0, seen.covariance[0]
    products = seen.weight[0] * np.outer(first, first)
    for n in range(1, len(seen.weight)):
        shift, matrix = (part[: n + 1] for part in seen.from_frame(n))
        z, mass = _grid(shift, matrix)
        mass *= seen.weight[n]
        log_others, mean, covariance = seen.take(slice(n)).posterior(shift[:n] + matrix[:n] @ z)
        odds = seen.log_height[n] - np.einsum("in,in->n", z, z) / 2 - log_others
        rest = expit(-odds)
        gap = seen.mean[n][:, None] + seen.gain[n] @ z - mean
        between = (rest * gap)[:, None] * gap
        mmse += between @ mass
        doubt += mass @ _entropy_over_share(odds)
        old = covariance.reshape(-1, len(mass))
        new = (seen.covariance[n][..., None] + between).reshape(old.shape)
        change = new - old
        products += (new * mass) @ new.T - (change * (mass * rest)) @ change.T
    return moment - mmse, mmse, doubt, products


def _entropy_over_share(odds: Floats) -> Floats:
    """−log π − (1 − π)·log(1 − π)/π, for the log odds of π."""
    small = np.exp(-np.minimum(np.abs(odds), 100))
    log = np.log1p(small)
    return np.where(odds > 0, log + small * (odds + log), log - odds + log / small)


def _grid(shift: Floats, matrix: Floats) -> tuple[Floats, Floats]:
    """Nodes and weights for a white z, among components whose own z is shift + matrix·z."""
    curvature, pull = matrix.mT @ matrix, (matrix.mT @ shift)[..., 0]
    # The log odds' slope along each axis, half way to the grid's edge.
    slopes = np.ptp(pull, axis=0) + _REACH / 2 * np.ptp(curvature, axis=0).sum(axis=1)
    nodes, widths = [], []
    for axis, slope in enumerate(slopes):
        sharpness = np.sqrt(curvature[:, axis, axis])
        if (narrow := sharpness > _NARROW).any():
            centres = -pull[narrow, axis] / sharpness[narrow] ** 2
            rule = _graded_rule(centres, 1 / sharpness[narrow])
        else:
            finest = _STEPS[0] / sharpness.max()
            step = max(_STEP_TIMES_SLOPE / max(slope, _STEP_TIMES_SLOPE / _STEPS[1]), finest)
            half = int(_REACH / step)
            rule = step * np.arange(-half, half + 1), np.full(2 * half + 1, step)
        nodes.append(rule[0])
        widths.append(rule[1] * np.exp(-(rule[0] ** 2) / 2))
    if len(nodes) == 1:
        return nodes[0][None], widths[0] / widths[0].sum()
    i, j = np.nonzero(np.add.outer(nodes[0] ** 2, nodes[1] ** 2) < _REACH**2)
    mass = widths[0][i] * widths[1][j]
    return np.array([nodes[0][i], nodes[1][j]]), mass / mass.sum()


def _graded_rule(centres: Floats, widths: Floats) -> tuple[Floats, Floats]:
    """Panels for a unit Gaussian, finer about each of some narrow ones."""
    edges = np.append(_PANEL_EDGES / _NARROW, np.array([-_REACH, _REACH]))
    edges = np.append(edges, centres[:, None] + widths[:, None] * _PANEL_EDGES)
    return panels(np.unique(np.clip(edges, -_REACH, _REACH)), _PANEL_ORDER)


def _on_sobol_points(seen: _Seen, moment: Floats) -> tuple[Floats, Floats, float, Floats]:
    """As `_on_grids`. The overlap and the mmse are each summed, so that a small one is accurate."""
    rank, doubt = len(moment), 0.0
    overlap, mmse, products = 0 * moment, 0 * moment, np.zeros((rank**2, rank**2))
    for n, (points, weights) in enumerate(_sobol_rules(tuple(seen.weight), rank)):
        # Turned back, the points follow A smoothly, whatever axes the decomposition chose.
        z, mass = seen.axes[n].T @ points, seen.weight[n] * weights
        shift, matrix = seen.from_frame(n)
        log_all, mean, covariance = seen.posterior(shift + matrix @ z)
        flat = covariance.reshape(rank**2, -1)
        overlap += (mass * mean) @ mean.T
        mmse += covariance @ mass
        products += (mass * flat) @ flat.T
        doubt += mass @ (log_all - seen.log_height[n] + rank / 2)
    fit = power(moment, 0.5) @ power(overlap + mmse, -0.5)  # so that the two sum to R exactly
    return fit @ overlap @ fit.T, fit @ mmse @ fit.T, doubt, products


@lru_cache(maxsize=16)
def _sobol_rules(weights: tuple[float, ...], rank: int) -> list[tuple[Floats, Floats]]:
    """Points and weights for each component's z. Two exact moments put Δ_c in its place."""
    from scipy.stats import qmc  # slow to import

    rng, rules = np.random.default_rng(0), []
    for share in np.sqrt(weights) / np.sqrt(weights).sum():
        exponent = max(round(np.log2(share * _SOBOL_POINTS)), _LEAST_SOBOL_EXPONENT)
        half = _WIDENING * ndtri(qmc.Sobol(rank, rng=rng).random_base2(exponent)).T
        points = np.hstack([half, -half])
        mass = softmax((_WIDENING**-2 - 1) * (points**2).sum(axis=0) / 2)
        rules.append((power((mass * points) @ points.T, -0.5) @ points, mass))
    return rules
