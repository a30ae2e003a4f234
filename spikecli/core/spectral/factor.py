"""Σ = E vvᵀ as FFᵀ, with F applied as products, so that no p × p matrix is formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from spikecli.core.ensembles.planted import Network
from spikecli.core.linalg.operator import Operator, dense, diagonal
from spikecli.core.priors.gaussian import Gaussian, Mixture, Spectrum
from spikecli.core.priors.generative import Prior
from spikecli.core.spectral.law import Law
from spikecli.core.types import Floats


@dataclass(frozen=True)
class SecondMoment:
    """`norms` are roughly the squared norms of F's columns, and `law` describes Σ's spectrum.

    `skew` is the term that a skewed latent adds to the paper's equation (16). It is not symmetric.
    """

    factor: Operator
    norms: Floats
    law: Law
    mean: Floats | None = None
    skew: Callable[[Floats], Floats] | None = None

    @property
    def chi(self) -> float:
        """tr(Σ²)/p."""
        first, second = self.law.moments
        return second + (self.law.rho - first) ** 2 * self.factor.shape[0]

    def __matmul__(self, x: Floats) -> Floats:
        symmetric = self.factor @ (self.factor.T @ x)
        return symmetric + self.skew(x) if self.skew else symmetric

    def to_array(self) -> Floats:
        return self @ np.eye(self.factor.shape[0])


def flat(size: int, rho: float = 1.0) -> SecondMoment:
    """Σ = ρI, with which LAMP is PCA."""
    return _diagonal(np.full(size, rho), Law(np.array([rho]), (), rho))


def second_moment(network: Network) -> SecondMoment:
    base, size = network.base, network.sizes[0]
    if isinstance(base, Mixture):
        return replace(of_gaussian(base.second_moment), mean=base.mean if base.mean.any() else None)
    assert network.prior is not None
    if isinstance(base, Spectrum):
        return _diagonal(base.eigenvalues, Law.of(network.prior))

    mean = np.zeros(size) + base.mean
    variance = base.rho - np.mean(mean**2)
    moment = _diagonal(np.full(size, variance), Law.of(network.prior))
    factor, norms = moment.factor, moment.norms
    for index, (layer, weights) in enumerate(network.layers):
        # To leading order a unit is its mean, plus its slope times its input, plus its own noise.
        rho, _, known, _ = network.prior.levels[index]
        response = layer.response(weights @ mean if known else np.zeros(1), rho - known)
        units = np.ones(weights.shape[0])
        floor = response.variance - response.slope**2 * (rho - known)
        factor = diagonal(response.slope * units).times(weights).times(factor)
        norms = norms * np.mean(response.slope**2) * weights.shape[0] / weights.shape[1]
        if floor.mean() > 1e-9 * response.variance.mean():
            floor = np.maximum(floor, 0) * units
            factor, norms = factor.beside(diagonal(np.sqrt(floor))), np.append(norms, floor)
        mean = response.mean * units
    if network.prior.levels[-1].known:
        factor, norms = factor.beside(dense(mean[:, None])), np.append(norms, mean @ mean)
        return SecondMoment(factor, norms, moment.law, mean)
    return SecondMoment(factor, norms, moment.law, skew=_skew(network))


def of_gaussian(gaussian: Gaussian) -> SecondMoment:
    """The covariance of `gaussian`."""
    excess, size = gaussian.variances - gaussian.floor, len(gaussian.mean)
    factor = dense(gaussian.axes.T * np.sqrt(excess))
    if gaussian.floor:
        factor = factor.beside(diagonal(np.full(size, gaussian.floor**0.5)))
        excess = np.append(excess, np.full(size, gaussian.floor))
    eigenvalues = gaussian.eigenvalues
    return SecondMoment(factor, excess, Law(eigenvalues, (), float(eigenvalues.mean())))


def skew_coefficients(prior: Prior) -> list[float]:
    """c = ½ E h³ · E φ″ · E φ′ of each layer, for a prior with no mean."""
    if not (prior.layers and prior.is_centred) or prior.is_symmetric:
        return [0.0] * len(prior.layers)
    third, coefficients = getattr(prior.latent, "third_moment", 0.0), []
    for layer, level in zip(prior.layers, prior.levels, strict=False):
        curvature, cube = layer.skew(level.rho)
        c = third * curvature * layer.response(np.zeros(1), level.rho).slope[0] / 2
        coefficients.append(c if abs(c) > 1e-9 else 0.0)
        third = cube
    return coefficients


def _skew(network: Network) -> Callable[[Floats], Floats] | None:
    """x ↦ Σ_l c_l·1·(W1)ᵀx/k^(3/2), each term carried through the layers above it."""
    assert network.prior is not None
    terms: list[tuple[Floats, Floats]] = []
    for c, level, (layer, weights) in zip(
        skew_coefficients(network.prior), network.prior.levels, network.layers, strict=False
    ):
        rows, columns = weights.shape
        slope = layer.response(np.zeros(1), level.rho).slope[0]
        terms = [(slope * (weights @ left), slope * (weights @ right)) for left, right in terms]
        if c:
            terms.append((np.full(rows, c), weights @ np.ones(columns) / columns))
    return (
        (lambda x: np.sum([np.multiply.outer(left, right @ x) for left, right in terms], axis=0))
        if terms
        else None
    )


def _diagonal(variances: Floats, law: Law) -> SecondMoment:
    return SecondMoment(diagonal(np.sqrt(variances)), variances, law)
