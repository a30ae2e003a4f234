"""Priors learned from example signals, sized by how well they serve examples held out."""

import warnings
from collections.abc import Iterator

import numpy as np

from spikecli.core.linalg.principal import principal_axes
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.types import Floats

_FOLDS = 5
_SHRINKAGES = np.geomspace(1e-6, 1, 61)
_SIZES = (3, 12, 50)
"""The numbers of components that are tried, in turn."""
_LEAST_PER_COMPONENT = 25
_SUBSPACE, _CLUSTER_SPACE, _RANK = 400, 50, 100
"""Leading axes in which components are fitted, in which k-means runs, and that each one keeps."""
_SEEDING_EXAMPLES = 5000
"""The most examples that k-means++ draws its seeds from, since it is slow."""
_BORROWED = 20
"""Each component counts the shared covariance as this many examples of its centred."""
_TRIAL_SNRS = (0.1, 1, 10)
"""Weak, middling and strong signals, at which a fit is scored."""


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


def fit_mixture(examples: Floats) -> Mixture:
    """Add components for as long as that denoises held-out examples better."""
    whole = fit_gaussian(examples)
    sizes = [size for size in _SIZES if size * _LEAST_PER_COMPONENT <= len(examples)]
    if not sizes:
        return Mixture.of(whole)
    shrinkage = whole.floor / whole.eigenvalues.mean()
    folds = [
        (train, held, _shrunk(_sample_gaussian(train), shrinkage))
        for train, held in _folds(examples, enough=300)
    ]
    best, least = 1, sum(_log_error(Mixture.of(shared), held) for _, held, shared in folds)
    for size in sizes:
        error = sum(
            _log_error(_clusters(train, shared, size), held) for train, held, shared in folds
        )
        if error < least - 0.005 * len(folds):
            best, least = size, error
        elif best > 1 or size > _SIZES[0]:
            break
    return Mixture.of(whole) if best == 1 else _clusters(examples, whole, best)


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


def _log_error(prior: Mixture, held: Floats) -> float:
    """The log error of denoising `held`, averaged over weak, middling and strong noise."""
    noise = np.random.default_rng(0).standard_normal(held.shape)
    errors = []
    for snr in np.array(_TRIAL_SNRS) / np.mean(held**2):
        estimates = prior.denoise_rows(snr * held + snr**0.5 * noise, snr)[0]
        errors.append(np.mean((estimates - held) ** 2))
    return float(np.mean(np.log(errors)))
