"""Gaussian laws of a row: what they predict for its gaps, and the density of its other entries."""

from typing import NamedTuple

import numpy as np

from spikecli.core.types import Floats

UNBOUNDED = 1e10
"""A variance, over the noise's, that stands for any larger one and can still be solved with."""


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


def distances(rows: Floats, precision: Floats) -> tuple[Floats, Floats]:
    """The squared Mahalanobis distance and the log density under N(0, precision⁻¹), of the entries
    of each row that are not NaN."""
    gaps, filled = np.isnan(rows), np.nan_to_num(rows)
    pull = filled @ precision
    squares = np.vecdot(pull, filled)
    log_det = np.full(len(rows), -np.linalg.slogdet(precision).logabsdet)
    for row in np.flatnonzero(gaps.any(axis=1)):
        block, at_gaps = precision[np.ix_(gaps[row], gaps[row])], pull[row, gaps[row]]
        squares[row] -= at_gaps @ np.linalg.solve(block, at_gaps)
        log_det[row] += np.linalg.slogdet(block).logabsdet
    return squares, _log_density(squares, log_det, gaps)


def _log_density(squares: Floats, log_det: Floats, gaps: Floats) -> Floats:
    return np.asarray(-(squares + log_det + np.sum(~gaps, axis=1) * np.log(2 * np.pi)) / 2)
