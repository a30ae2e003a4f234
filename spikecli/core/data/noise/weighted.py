"""A factor model of a matrix with many gaps, by variational Bayes with diagonal covariances.

Scores have the prior N(0, I), and each component's loadings a variance that is learned. One more
score is fixed at 1, and its loadings are the column means.
"""

from typing import NamedTuple

import numpy as np

from spikecli.core.data.noise.residual import Residual
from spikecli.core.data.noise.scales import Scales
from spikecli.core.linalg.conjugate import improve
from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.difference import DenseDifference
from spikecli.core.types import Floats

_NO_MEAN = 1e30
"""The prior precision that holds the column means at zero."""

_LOUD = 3


class Factors(NamedTuple):
    """Posterior means of both sides, the scores' variances, and the loadings' prior precisions.

    `loadings` and `means` are in the units of x, and `precisions` in those of the noise.
    """

    scores: Floats
    score_variances: Floats
    loadings: Floats
    means: Floats
    precisions: Floats

    @staticmethod
    def start(fit: LowRank, means: Floats, column_sd: Floats) -> "Factors":
        size = np.sqrt(np.mean(fit.left**2, axis=0)) + 1e-100
        loadings = fit.right * size
        variances = np.mean((loadings / column_sd[:, None]) ** 2, axis=0)
        return Factors(fit.left / size, 0 * fit.left, loadings, means, 1 / (variances + 1e-12))

    @property
    def fitted(self) -> LowRank:
        means = LowRank(np.ones((len(self.scores), 1)), self.means[:, None])
        return means + LowRank(self.scores, self.loadings)


def sweep(
    x: Floats, seen: Floats, scales: Scales, factors: Factors, with_means: bool
) -> tuple[Factors, Residual]:
    """Update the loadings, then the scores."""
    count, rank = factors.scores.shape
    column_sd = scales.columns[:, None]
    z, weights = x / scales.columns, seen / scales.rows[:, None] ** 2
    loadings, loading_variances = _regress(
        z.T,
        weights.T,
        np.column_stack([factors.loadings, factors.means]) / column_sd,
        np.column_stack([factors.scores, np.ones(count)]),
        np.column_stack([factors.score_variances, np.zeros(count)]),
        np.append(factors.precisions, 0 if with_means else _NO_MEAN),
    )
    loadings, means = loadings[:, :rank], loadings[:, rank]
    # Scores shrunk by a row's whole noise would leave a poor fit, and so confirm that noise.
    trusted = seen / np.minimum(scales.rows, _LOUD * np.median(scales.rows))[:, None] ** 2
    scores, score_variances = _regress(
        z - means, trusted, factors.scores, loadings, loading_variances[:, :rank], 1.0
    )
    by_scores = score_variances @ (loadings**2).T
    by_loadings = np.column_stack([scores**2, np.ones(count)]) @ loading_variances.T
    freedom = seen * np.maximum(1 - trusted * by_scores, 1e-9)
    freedom *= np.maximum(1 - weights * by_loadings, 1e-9)

    # Sweeps drift only slowly towards white scores and uncorrelated loadings, so go there at once.
    shift = scores.mean(axis=0) * with_means
    scores, means = scores - shift, means + loadings @ shift
    root = np.linalg.cholesky(scores.T @ scores / count + np.diag(score_variances.mean(axis=0)))
    moment = loadings.T @ loadings / len(means) + np.diag(loading_variances[:, :rank].mean(axis=0))
    variances, rotation = np.linalg.eigh(root.T @ moment @ root)
    whitening = np.linalg.solve(root.T, rotation)
    factors = Factors(
        scores @ whitening,
        score_variances @ whitening**2,
        loadings @ root @ rotation * column_sd,
        means * scales.columns,
        1 / np.maximum(variances, 1e-12),
    )
    values = DenseDifference.formed(factors.fitted.subtracted_from(x) * seen)
    return factors, Residual(values, freedom.sum(axis=1), freedom.sum(axis=0), seen.sum(axis=0))


def _regress(
    z: Floats,
    weights: Floats,
    start: Floats,
    design: Floats,
    design_variances: Floats,
    precisions: Floats | float,
) -> tuple[Floats, Floats]:
    """Means and variances of each row's coefficients on a `design` that is itself uncertain."""
    ridge = precisions + weights @ design_variances
    diagonal = ridge + weights @ design**2

    def normal_equations(direction: Floats) -> Floats:
        fitted = direction @ design.T
        fitted *= weights
        return fitted @ design + ridge * direction

    gradient = (weights * (z - start @ design.T)) @ design - ridge * start
    return improve(normal_equations, start, gradient, diagonal, by_rows=True), 1 / diagonal
