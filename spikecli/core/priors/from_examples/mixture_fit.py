"""Priors learned from example signals, sized by how well they serve examples held out."""

import warnings
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.symmetric import principal_axes
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.types import Floats

LEAST_GAIN = 0.005
"""A larger model is taken if it lowers the held-out log error by this much."""
_FOLDS = 5
_SHRINKAGES = np.geomspace(1e-6, 1, 61)
_SIZES = (3, 12, 50)
"""The numbers of components that are tried, in turn."""
_LEAST_PER_COMPONENT = 25
_SUBSPACE, _CLUSTER_SPACE, _RANK = 400, 50, 100
"""Leading axes in which components are fitted, in which k-means runs, and that each one keeps."""
_CHOOSING_EXAMPLES = 20_000
"""The most examples on which the sizes are compared. They are ample for the largest."""
_SEEDING_EXAMPLES = 5000
"""The most examples that k-means++ draws its seeds from, since it is slow."""
_BORROWED = 20
"""Each component counts the shared covariance as this many examples of its own."""
_TRIAL_SNRS = (0.1, 1, 10)
"""Weak, middling and strong signals, at which a fit is scored."""


def stream(name: str) -> np.random.Generator:
    """Fixed random numbers for one purpose.

    Users draw signals from small seeds, and noise from the same seed would resemble them.
    """
    return np.random.default_rng(list(name.encode()))


def standardized(rows: Floats) -> Floats:
    """Each row centred, and scaled to ‖v‖² = p."""
    rows = rows - rows.mean(axis=1, keepdims=True)
    rows /= np.sqrt(np.vecdot(rows, rows) / rows.shape[1])[:, None]
    return rows


def fit_gaussian(examples: Floats) -> LowRankGaussian:
    """C ← (1 − γ)C + γ(tr C/p)I, with the γ under which held-out examples are likeliest."""
    scores = np.zeros(len(_SHRINKAGES))
    for train, held in _folds(examples, enough=2000):
        raw = _sample_gaussian(train)
        along = np.mean(((held - raw.mean) @ raw.axes.T) ** 2, axis=0)
        missing = examples.shape[1] - len(along)
        rest = max(np.mean(np.vecdot(held - raw.mean, held - raw.mean)) - along.sum(), 0)
        for index, shrinkage in enumerate(_SHRINKAGES if len(along) else ()):
            fit = _shrunk(raw, shrinkage)
            scores[index] += np.sum(np.log(fit.variances) + along / fit.variances)
            scores[index] += missing * np.log(fit.floor) + rest / fit.floor
    return _shrunk(_sample_gaussian(examples), _SHRINKAGES[np.argmin(scores)])


class Recipe(NamedTuple):
    """The choices behind a mixture: the γ of `fit_gaussian`, and the number of components."""

    shrinkage: float
    size: int

    @staticmethod
    def of(whole: LowRankGaussian, size: int = 1) -> "Recipe":
        return Recipe(whole.floor / whole.eigenvalues.mean(), size)

    def gaussian(self, examples: Floats) -> LowRankGaussian:
        return _shrunk(_sample_gaussian(examples), self.shrinkage)

    def mixture(self, examples: Floats, whole: LowRankGaussian | None = None) -> Mixture:
        """`whole` is the Gaussian of these examples, if it is at hand."""
        whole = whole or self.gaussian(examples)
        if self.size == 1 or not whole.floor:
            return Mixture.of(whole)
        return _clusters(examples, whole, self.size)


def choose_recipe(
    examples: Floats, whole: LowRankGaussian, progress: Callable[[float], None] = lambda share: None
) -> Recipe:
    """Add components for as long as that denoises held-out examples better."""
    best = Recipe.of(whole)
    sizes = [size for size in _SIZES if size * _LEAST_PER_COMPONENT <= len(examples)]
    if not sizes:
        return best
    some = examples[:: len(examples) // _CHOOSING_EXAMPLES + 1]
    folds = [(train, held, best.gaussian(train)) for train, held in _folds(some, enough=300)]

    def error_of(recipe: Recipe) -> float:
        mixtures = ((recipe.mixture(train, shared), held) for train, held, shared in folds)
        return float(np.mean([_log_error(one, held) for one, held in mixtures]))

    least = error_of(best)
    for done, size in enumerate(sizes, 1):
        progress(done / (len(sizes) + 2))
        if (error := error_of(recipe := best._replace(size=size))) < least - LEAST_GAIN:
            best, least = recipe, error
        elif best.size > 1 or size > _SIZES[0]:
            break
    return best


def hold_out(examples: Floats, most: int) -> tuple[Floats, Floats]:
    """Training examples, and a fifth of all, or `most`, that are held out."""
    return next(_folds(examples, most))


def _log_error(prior: Mixture, held: Floats) -> float:
    """The log error of denoising `held`, averaged over weak, middling and strong noise."""
    noise = stream("size").standard_normal(held.shape)
    snrs = np.array(_TRIAL_SNRS) / np.mean(held**2)
    errors = [np.mean((prior.estimates(held + noise / a**0.5, a) - held) ** 2) for a in snrs]
    return float(np.mean(np.log(errors)))


def _folds(examples: Floats, enough: int) -> Iterator[tuple[Floats, Floats]]:
    """Training and held-out examples, until `enough` have been held out."""
    order = np.random.default_rng(0).permutation(len(examples))
    size = min(max(len(examples) // _FOLDS, 1), enough)
    for start in range(0, min(enough, _FOLDS * size, len(examples)), size):
        held = order[start : start + size]
        yield np.delete(examples, held, axis=0), examples[held]


def _sample_gaussian(examples: Floats) -> LowRankGaussian:
    mean = examples.mean(axis=0)
    axes, squares = principal_axes(examples - mean)
    return LowRankGaussian(mean, axes, squares / len(examples))


def _shrunk(raw: LowRankGaussian, shrinkage: float) -> LowRankGaussian:
    floor = shrinkage * raw.variances.sum() / len(raw.mean)
    return LowRankGaussian(raw.mean, raw.axes, (1 - shrinkage) * raw.variances + floor, floor)


def _clusters(examples: Floats, shared: LowRankGaussian, size: int) -> Mixture:
    """k-means, then for each cluster its leading axes and one variance for all the others."""
    from scipy.cluster.vq import kmeans2

    axes, p = shared.axes[:_SUBSPACE], len(shared.mean)
    scores = examples @ axes.T - shared.mean @ axes.T
    leading = scores[:, :_CLUSTER_SPACE] / shared.rho**0.5
    with warnings.catch_warnings(action="ignore", category=UserWarning):  # an empty cluster
        few = leading[:: len(leading) // _SEEDING_EXAMPLES + 1]
        seeds = kmeans2(few, min(size, len(np.unique(few, axis=0))), minit="++", rng=0)[0]
        labels = kmeans2(leading, seeds, iter=15, minit="matrix")[1]
    counts, components = [], []
    for members in (labels == label for label in np.unique(labels)):
        rows, centred = examples[members], scores[members] - scores[members].mean(axis=0)
        mean, total = rows.mean(axis=0), len(rows) + _BORROWED
        covariance = centred.T @ centred + _BORROWED * np.diag(shared.variances[: len(axes)])
        trace = (np.sum((rows - mean) ** 2) + _BORROWED * shared.eigenvalues.sum()) / total
        variances, vectors = np.linalg.eigh(covariance / total)
        rank = min(_RANK, len(axes), p - 1)
        variances, vectors = variances[::-1][:rank], vectors.T[::-1][:rank]
        floor = (trace - variances.sum()) / (p - rank)
        components.append(
            LowRankGaussian(mean, vectors @ axes, np.maximum(variances, floor), floor)
        )
        counts.append(len(rows))
    return Mixture(np.array(counts) / len(examples), tuple(components))
