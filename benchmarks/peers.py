"""Other methods that the benchmarks run beside ours. Each is given what favours it."""

import numpy as np


def soft_impute(y, truth, hidden):
    """softImpute's least squared error at the `hidden` entries, with the truth to tune it.

    Mazumder, Hastie and Tibshirani (2010), on centred columns, along a path of penalties. The
    truth picks the penalty, and whether to clip to each column's range.
    """
    gaps, ends = np.isnan(y), (np.nanmin(y, axis=0), np.nanmax(y, axis=0))
    fit = np.broadcast_to(np.nanmean(y, axis=0), y.shape)
    penalty, errors = np.linalg.norm(np.where(gaps, 0, y - fit), 2), []
    while len(errors) < 3 or (min(errors[-2:]) < 0.999 * min(errors[:-2]) and len(errors) < 40):
        penalty /= 1.5
        for _ in range(60):
            filled = np.where(gaps, fit, y)
            mean = filled.mean(axis=0)
            fit, before = mean + _soft_threshold(filled - mean, penalty), fit
            if np.linalg.norm((fit - before)[gaps]) < 3e-3 * np.linalg.norm((fit - y)[~gaps]):
                break
        errors.append(min(np.mean((one - truth)[hidden] ** 2) for one in (fit, fit.clip(*ends))))
    return min(errors)


def _soft_threshold(matrix, penalty):
    if len(matrix) < matrix.shape[1]:
        return _soft_threshold(matrix.T, penalty).T
    squares, vectors = np.linalg.eigh(matrix.T @ matrix)
    kept = squares > penalty**2
    vectors = vectors[:, kept]
    return matrix @ vectors * (1 - penalty / np.sqrt(squares[kept])) @ vectors.T


def top_share(y):
    """The classical statistic: the first principal component's share of the variance."""
    values = np.linalg.svd(np.nan_to_num(y - np.nanmean(y, axis=0)), compute_uv=False)
    return values[0] ** 2 / np.sum(values**2)


def classical_pca(y):
    """The column means, plus components under Gavish and Donoho's shrinker, given unit noise."""
    mean, (n, p) = y.mean(axis=0), (len(y) - 1, y.shape[1])
    left, values, right = np.linalg.svd(y - mean, full_matrices=False)
    squares = np.maximum(values, n**0.5 + p**0.5) ** 2
    return (
        mean + left * np.sqrt(np.maximum((squares - n - p) ** 2 - 4 * n * p, 0) / squares) @ right
    )
