"""The second moment of a generative network's output, carried up through its weights."""

from collections.abc import Sequence

import numpy as np

from spikecli.core.linalg.operator import Operator, Product, dense, diagonal
from spikecli.core.priors.moment import SecondMoment
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.types import Floats


def output_moment(prior: LayeredPrior, matrices: Sequence[Operator]) -> SecondMoment:
    """E vvᵀ given the weight `matrices`, which are already divided by √k.

    To leading order a unit is its mean, plus its slope times its input, plus independent noise.
    """
    size = matrices[0].shape[1]
    mean, norms = np.full(size, prior.latent.mean), np.resize(prior.latent.eigenvalues, size)
    factor = diagonal(np.sqrt(norms))
    for layer, weights, below in zip(prior.layers, matrices, prior.levels, strict=False):
        spread, units = below.rho - below.known, np.ones(weights.shape[0])
        response = layer.response(weights @ mean if below.known else np.zeros(1), spread)
        floor = response.variance - response.slope**2 * spread
        factor = diagonal(response.slope * units).times(weights).times(factor)
        norms = norms * np.mean(response.slope**2) * weights.shape[0] / weights.shape[1]
        if floor.mean() > 1e-9 * response.variance.mean():
            floor = np.maximum(floor, 0) * units
            factor, norms = factor.beside(diagonal(np.sqrt(floor))), np.append(norms, floor)
        mean = response.mean * units
    if prior.levels[-1].known:
        factor, norms = factor.beside(dense(mean[:, None])), np.append(norms, mean @ mean)
        return SecondMoment(factor, norms, prior.covariance_law, mean)
    return SecondMoment(factor, norms, prior.covariance_law, skew=_skew(prior, matrices))


def _skew(prior: LayeredPrior, matrices: Sequence[Operator]) -> Product | None:
    """x ↦ Σ_l c_l·1·(W1)ᵀx/k^(3/2), each term carried through the layers above it."""
    terms: list[tuple[Floats, Floats]] = []
    for c, level, layer, weights in zip(
        prior.skew_coefficients(), prior.levels, prior.layers, matrices, strict=False
    ):
        rows, columns = weights.shape
        slope = layer.response(np.zeros(1), level.rho).slope[0]
        terms = [(slope * (weights @ left), slope * (weights @ right)) for left, right in terms]
        if c:
            terms.append((np.full(rows, c), weights @ np.ones(columns) / columns))
    if not terms:
        return None
    lefts, rights = (np.array(side) for side in zip(*terms, strict=True))
    return lambda x: lefts.T @ (rights @ x)
