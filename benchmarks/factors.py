"""Measure AMP with learned priors against PCA, and print Markdown tables.

    python benchmarks/factors.py [WORD ...]    only the parts whose names hold one of the words

The part `real` reads NAME.npz files, each with a matrix X, from the folder in SPIKECLI_DATA, and
needs scikit-learn. Times are CPU seconds.
"""

import os
import sys
import time
import warnings
from pathlib import Path
from typing import NamedTuple

import numpy as np

from spikecli.core.factors.fit import fit_factors

SPLITS = 3
REAL = {
    # name: the axis that is split, how much of it is fitted, and the rank
    "hapmap3": ("columns", 1000, 4),
    "nci60": ("columns", 200, 4),
    "pbmc": ("columns", 200, 5),
    "reuters": ("columns", 600, 8),
    "dmri": ("columns", 30, 4),
    "sst": ("columns", 100, 4),
    "coffee_ftir": ("columns", 200, 3),
    "ferment_ftir": ("columns", 200, 4),
    "sp500_452": ("rows", 200, 5),
    "sp500_20": ("rows", 200, 3),
    "bfi": ("rows", 150, 5),
}


# Each law draws a factor of (size, rank) whose entries have a mean square of about 1.
def gaussian(size, rank, rng):
    return rng.standard_normal((size, rank))


def sparse(size, rank, rng):
    return gaussian(size, rank, rng) * (rng.random((size, rank)) < 0.1)


def sparse_rows(size, rank, rng):
    return gaussian(size, rank, rng) * (rng.random((size, 1)) < 0.1)


def correlated(size, rank, rng):
    return gaussian(size, rank, rng) + gaussian(size, 1, rng)


def signs(size, rank, rng):
    return rng.choice([-1.0, 1.0], (size, rank))


def student(size, rank, rng):
    return rng.standard_t(3, (size, rank))


def non_negative(size, rank, rng):
    return rng.exponential(size=(size, rank)) * (rng.random((size, rank)) < 0.3)


def clusters(size, rank, rng):
    """rank + 1 points."""
    members = np.eye(rank + 1)[rng.integers(rank + 1, size=size)]
    return np.linalg.qr((members - members.mean(0)) @ gaussian(rank + 1, rank, rng))[0]


def ring(size, rank, rng):
    angles = rng.uniform(0, 2 * np.pi, size)
    return np.column_stack([np.cos(angles), np.sin(angles)])


def peaks(size, rank, rng):
    distances = np.linspace(0, 1, size)[:, None, None] - rng.random((rank, 6))
    return np.sum(gaussian(rank, 6, rng) * np.exp(-((distances / 0.02) ** 2) / 2), axis=2)


class Case(NamedTuple):
    """A strength is a component's norm over (rows·columns)^¼, so that PCA's threshold is 1."""

    left: object
    right: object
    strengths: tuple
    target: float = np.nan
    shape: tuple = (1000, 600)

    def signal(self, rng):
        left, right = (
            law(size, len(self.strengths), rng)
            for law, size in zip((self.left, self.right), self.shape, strict=True)
        )
        left, right = (each / np.linalg.norm(each, axis=0) for each in (left, right))
        return left * self.strengths @ right.T * np.prod(self.shape) ** 0.25


CASES = {
    "Gaussian, 5": Case(gaussian, gaussian, (2,) * 5, 0.446),
    "sparse, 1": Case(gaussian, sparse, (1.3,), 0.588),
    "sparse, 5": Case(gaussian, sparse, (1.5,) * 5, 0.472),
    "sparse rows, 5": Case(gaussian, sparse_rows, (1.6,) * 5, 0.376),
    "oblique, 3": Case(correlated, sparse, (2.5, 2, 2), 0.239),
    "signs, 1": Case(signs, signs, (1.5,), 0.524),
    "Student's t, 3": Case(student, student, (1.8, 1.5, 1.3), 0.566),
    "non-negative, 3": Case(non_negative, non_negative, (1.8, 1.5, 1.3), 0.335),
    "clusters, 3": Case(clusters, gaussian, (1.8, 1.6, 1.4), 0.429),
    "ring, 2": Case(ring, gaussian, (1.8, 1.8), 0.482),
    "clusters and sparse, 10": Case(clusters, sparse, tuple(np.linspace(2, 1.5, 10)), 0.062),
    "the same at 100 × 60, 2": Case(clusters, sparse, (2.5, 2), 0.084, (100, 60)),
    "smooth, 3": Case(gaussian, peaks, (2, 1.6, 1.4)),
}
TALL = Case(clusters, sparse, (10,) * 10, shape=(100_000, 100))


def shrunk_pca(matrix, rank):
    """The estimate with optimal shrinkage, which is told that the noise variance is 1."""
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    (rows, columns), values = matrix.shape, values[:rank]
    excess = np.maximum(values**2 - rows - columns, 0)
    shrunk = np.sqrt(np.maximum(excess**2 - 4 * rows * columns, 0)) / values
    return left[:, :rank] * shrunk @ right[:rank]


def error(estimate, signal):
    return np.sum((estimate - signal) ** 2) / np.sum(signal**2)


def calibration(factor, other, signal):
    """The share of 95% intervals that hold the truth, and the rms error over the rms sd."""
    if factor.sd is None:
        return np.nan, np.nan
    miss = factor.mean - signal @ np.linalg.pinv(other.mean).T
    return np.mean(np.abs(miss) <= 1.96 * factor.sd), np.linalg.norm(miss) / np.linalg.norm(
        factor.sd
    )


def timed(function, *arguments):
    start = time.process_time()
    return function(*arguments), time.process_time() - start


def row(*cells):
    texts = (f"{cell:.3f}" if isinstance(cell, float) else str(cell) for cell in cells)
    print("| " + " | ".join(texts) + " |", flush=True)


def header(*cells):
    print()
    row(*cells)
    print("|---" * len(cells) + "|")


def planted_table(cases, components):
    """Errors are ‖Ŝ − S‖²/‖S‖². Spread is the rms error over the rms sd, and should be 1.

    Each case is drawn until so many `components` have been seen, since rank one varies most.
    """
    errors = "Target", "Ours", "Expected", "PCA"
    header("Factors, rank", *errors, "Cover u", "Spread u", "Cover v", "Spread v", "Time", "SVD's")
    for name, case in cases.items():
        results, rank = [], len(case.strengths)
        for draw in range(-(-components // rank)):
            rng = np.random.default_rng([draw, *name.encode()])
            signal = case.signal(rng)
            matrix = signal + rng.standard_normal(case.shape)
            fit, seconds = timed(fit_factors, matrix, rank)
            pca, baseline = timed(shrunk_pca, matrix, rank)
            ours = error(fit.left.mean @ fit.right.mean.T, signal)
            left = calibration(fit.left, fit.right, signal)
            right = calibration(fit.right, fit.left, signal.T)
            results.append([ours, fit.error, error(pca, signal), *left, *right, seconds, baseline])
        row(name, case.target, *np.mean(results, axis=0))


def synthetic():
    planted_table(CASES, components=20)


def tall():
    planted_table({"clusters and sparse at 100,000 × 100, 10": TALL}, components=10)


def levelled(matrix, rank):
    """The matrix, centred and with unit noise in each row and column, and their gains."""
    rows, columns = np.ones(len(matrix)), 1 / matrix.std(0)
    for _ in range(2):
        left, values, right = np.linalg.svd(scaled(matrix, rows, columns), full_matrices=False)
        squares = (left[:, rank:] * values[rank:] @ right[rank:]) ** 2
        columns = columns / np.sqrt(squares.mean(0))
        # Each row's variance leans towards 1, since it rests on few columns.
        rows = rows / np.sqrt(
            (np.sum(squares / squares.mean(0), axis=1) + 20) / (len(columns) + 20)
        )
    return scaled(matrix, rows, columns), rows, columns


def scaled(matrix, rows, columns):
    return (matrix - np.average(matrix, axis=0, weights=rows**2)) * np.outer(rows, columns)


def split(matrix, axis, size, rank, rng):
    """A levelled part with its gains, and the top subspace of the rest along the shared side."""
    matrix = matrix[rng.permutation(len(matrix))][:, rng.permutation(matrix.shape[1])]
    if axis == "rows":
        varies = matrix[:size].std(0) > 0
        part, rows, columns = levelled(matrix[:size, varies], rank)
        rest = scaled(matrix[size:, varies], np.ones(len(matrix) - size), columns).T
    else:
        matrix = matrix[:, matrix.std(0) > 0]
        part, rows, columns = levelled(matrix[:, :size], rank)
        _, _, gains = levelled(matrix[:, size:], rank)
        rest = scaled(matrix[:, size:], rows, gains)
    return part, rows, columns, np.linalg.svd(rest, full_matrices=False)[0][:, :rank]


def real():
    """Mean sin² between a part's subspace and that of the rest, which has its own error too."""
    from sklearn.decomposition import PCA, FactorAnalysis, SparsePCA

    header("Data", "Rank", "Ours", "PCA", "SparsePCA", "FactorAnalysis", "Structure", "Caveat")
    for name, (axis, size, rank) in REAL.items():
        matrix = np.load(Path(os.environ["SPIKECLI_DATA"]) / f"{name}.npz")["X"].astype(float)
        matrix = np.where(np.isnan(matrix), np.nanmean(matrix, axis=0), matrix)
        if name.startswith("sp500"):  # unadjusted splits are not returns
            matrix = np.clip(matrix, *np.quantile(matrix, [0.002, 0.998], axis=0))
        results = []
        for draw in range(SPLITS):
            part, rows, columns, truth = split(
                matrix, axis, size, rank, np.random.default_rng(draw)
            )
            fit = fit_factors(part, rank, row_gains=rows, column_gains=columns)
            side = fit.right if axis == "rows" else fit.left
            found = [side.mean]
            for rival in (PCA(rank), SparsePCA(rank, max_iter=20), FactorAnalysis(rank)):
                with warnings.catch_warnings(action="ignore"):
                    rival.set_params(random_state=0).fit(part)
                # The part is centred with weights, which a rival's plain centring would undo.
                scores = rival.transform(part) - rival.transform(0 * part[:1])
                found.append(rival.components_.T if axis == "rows" else scores)
            bases = [np.linalg.qr(each).Q for each in found]
            results.append([1 - np.sum((basis.T @ truth) ** 2) / rank for basis in bases])
        row(name, rank, *np.mean(results, axis=0), side.structure.kind, fit.caveat or "")


if __name__ == "__main__":
    for part in (synthetic, tall, real):
        if not sys.argv[1:] or any(word in part.__name__ for word in sys.argv[1:]):
            part()
