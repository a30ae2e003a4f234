"""Gaussian laws of a row: what they predict for its gaps, and the density of its other entries."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.low_rank import BATCH_ENTRIES
from spikecli.core.types import Floats

UNBOUNDED = 1e10
"""A variance, over the noise's, that stands for any larger one and can still be solved with."""


class Conditional(NamedTuple):
    """Rows with each gap at its conditional mean, and the sum of their conditional covariances.

    `log_det` is that of the precision among each row's gaps.
    """

    filled: Floats
    covariance: Floats
    log_det: Floats

    @staticmethod
    def of(rows: Floats, precision: Floats) -> "Conditional":
        """Under N(0, precision⁻¹), for `rows` with NaN in their gaps."""
        filled, log_det, width = np.nan_to_num(rows), np.zeros(len(rows)), len(precision)
        pull, covariance = filled @ precision, np.zeros(width * width)
        for lines, places in _by_count(np.isnan(rows)):
            cells = places[:, :, None] * width + places[:, None, :]
            inverses = np.linalg.inv(blocks := precision.take(cells))
            filled[lines[:, None], places] = -np.matvec(inverses, pull[lines[:, None], places])
            log_det[lines] = np.linalg.slogdet(blocks).logabsdet
            covariance += np.bincount(cells.ravel(), inverses.ravel(), width * width)
        return Conditional(filled, covariance.reshape(width, width), log_det)


def _by_count(gaps: Floats) -> Iterator[tuple[Floats, Floats]]:
    """Batches of rows with equally many gaps, and the columns of those."""
    counts = gaps.sum(axis=1)
    for count in np.unique(counts[counts > 0]):
        lines = np.flatnonzero(counts == count)
        batches = min(1 + len(lines) * count**2 // BATCH_ENTRIES, len(lines))
        for batch in np.array_split(lines, batches):
            yield batch, np.nonzero(gaps[batch])[1].reshape(-1, count)


def distances(rows: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The squared Mahalanobis distance and the log density under N(0, precision⁻¹), of the entries
    of each row that are not NaN."""
    filled, _, log_det = Conditional.of(rows, precision)
    squares = np.vecdot(filled @ precision, filled)
    log_det = log_det - np.linalg.slogdet(precision).logabsdet
    return squares, _log_density(squares, log_det, np.isnan(rows))


class SpikedGaussian(NamedTuple):
    """N(0, I + axes·diag(variances)·axesᵀ), with orthonormal `axes` in columns."""

    axes: Floats
    variances: Floats

    @staticmethod
    def of(loadings: Floats) -> "SpikedGaussian":
        """That of unit noise plus `loadings` (column, factor) times standard factors."""
        axes, sizes, _ = np.linalg.svd(loadings, full_matrices=False)
        return SpikedGaussian(axes, np.minimum(sizes**2, UNBOUNDED))

    def condition(self, rows: Floats) -> tuple[Floats, Floats]:
        """The rows with each NaN at its conditional mean, and the log density of the rest."""
        gaps, filled = np.isnan(rows), np.nan_to_num(rows)
        # The precision is I − root·rootᵀ, and only its block at the gaps is solved with.
        root = self.axes * np.sqrt(self.variances / (1 + self.variances))
        along, log_det = filled @ root, np.full(len(rows), np.log1p(self.variances).sum())
        for row in np.flatnonzero(gaps.any(axis=1)):
            part = root[gaps[row]]
            is_few = len(part) < part.shape[1]
            block = np.eye(min(part.shape)) - (part @ part.T if is_few else part.T @ part)
            solved = np.linalg.solve(block, part @ along[row] if is_few else along[row])
            filled[row, gaps[row]] = solved if is_few else part @ solved
            log_det[row] += np.linalg.slogdet(block).logabsdet
        along = filled @ self.axes
        rest = filled - along @ self.axes.T
        squares = np.vecdot(rest, rest) + along**2 @ (1 / (1 + self.variances))
        return filled, _log_density(squares, log_det, gaps)


def _log_density(squares: Floats, log_det: Floats, gaps: Floats) -> Floats:
    return np.asarray(-(squares + log_det + np.sum(~gaps, axis=1) * np.log(2 * np.pi)) / 2)
