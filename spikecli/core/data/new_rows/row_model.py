"""The fitted factor model, applied to rows that it has not seen: their noise, tails and gaps.

Each row is treated on its own, so that its result does not depend on the others.
"""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from spikecli.core.data.new_rows.gaussian_rows import UNBOUNDED
from spikecli.core.data.noise import tails
from spikecli.core.data.rank.unlinked import Unlinked
from spikecli.core.data.whitened import Whitened
from spikecli.core.matrix.entries import sample_step
from spikecli.core.types import Floats

_REWEIGHTINGS = 8
"""Of a row with heavy tails. The number is fixed, since a test on all rows would couple them."""
_BATCH_ENTRIES = 2**21
"""Rows are solved for in batches whose weighted loadings have this many entries."""
_MOST_OWN_SHARE = 0.999
"""Of a row's variance, from its own residuals. The rest keeps an empty or exact row's above 0."""


class FittedRows(NamedTuple):
    """Rows in the units of x: their `data` with the tails softened and NaN in the gaps, the factor
    fit, and each row's noise sd on the scale of the training rows'."""

    data: Floats
    fitted: Floats
    row_sd: Floats

    @property
    def filled(self) -> Floats:
        return np.where(np.isnan(self.data), self.fitted, self.data)


class _Softening(NamedTuple):
    """Each column's pseudo-Huber corner and mean slope, for residuals in units of the noise."""

    corners: Floats
    slopes: Floats

    def weights(self, residual: Floats) -> Floats:
        return 1 / np.sqrt(1 + (residual / self.corners) ** 2) / self.slopes


class _Moderation(NamedTuple):
    """A row's variance is shrunk to `pooled`, which counts as `freedom` degrees of freedom.

    `scale` takes a residual's mean square to the scale of the fit's row variances.
    """

    pooled: float
    freedom: float
    scale: float

    def row_sd(self, squares: Floats, freedom: Floats) -> Floats:
        total = self.pooled * self.freedom + self.scale * squares
        return np.sqrt(total / (self.freedom + freedom))


@dataclass(frozen=True)
class RowModel:
    """A row over `column_sd` is `loadings` times standard factors, plus noise of the row's sd."""

    column_sd: Floats
    loadings: Floats
    softening: _Softening | None = None
    moderation: _Moderation | None = None

    @staticmethod
    def of(whitened: Whitened) -> "RowModel":
        prepared, noise, matrix = whitened.prepared, whitened.noise, whitened.matrix
        row_sd, column_sd = noise.scales.rows, noise.scales.columns
        column_sd = column_sd * max(noise.variance, 1 / UNBOUNDED) ** 0.5
        (left, _, right), spikes = whitened.leading, whitened.spikes
        # A new row shares none of its noise with the axes, so they hold only this of its signal.
        squares = spikes.squares * (1 - spikes.right_loss) * whitened.bulk_variance
        sizes = np.sqrt(squares * np.mean((left * matrix.row_sd[:, None]) ** 2, axis=0))
        loadings = right * sizes * (matrix.column_sd / column_sd)[:, None]
        loadings /= np.maximum(np.linalg.norm(loadings, axis=0) / UNBOUNDED**0.5, 1)
        model = RowModel(column_sd, np.hstack([loadings, free_direction(whitened, column_sd)]))
        if not (noise.tails.are_heavy or np.ptp(row_sd)):
            return model

        rows = np.s_[:: sample_step(prepared.shape)]
        seen, row_sd = prepared.seen_in(rows), row_sd[rows]
        residual = (prepared.x[rows] - noise.fitted.left[rows] @ noise.fitted.right.T) / column_sd
        residual *= seen / row_sd[:, None]
        if noise.tails.are_heavy:
            corners = noise.tails.corner * tails.column_sizes(residual, seen)
            corners = np.maximum(corners, 1 / UNBOUNDED)
            slopes = np.sum(seen * (1 + (residual / corners) ** 2) ** -1.5, axis=0)
            softening = _Softening(corners, (slopes + 1e-9) / (seen.sum(axis=0) + 1e-9))
            residual *= softening.weights(residual)
            model = replace(model, softening=softening)
        if np.ptp(row_sd):
            squares = np.vecdot(residual, residual) * row_sd**2
            model = replace(model, moderation=_moderation(squares, model._freedom(seen), row_sd))
        return model

    def fit(self, deviations: Floats) -> FittedRows:
        """Regress each row on the loadings, with weights that follow its residuals."""
        seen, z = ~np.isnan(deviations), np.nan_to_num(deviations) / self.column_sd
        row_sd, weights = np.ones((len(z), 1)), seen * 1.0
        for _ in range(_REWEIGHTINGS if self.softening else 2 if self.moderation else 1):
            fitted = self._factors(z, weights, row_sd[:, 0]) @ self.loadings.T
            residual = (z - fitted) * seen
            if self.softening:
                weights = seen * self.softening.weights(residual / row_sd)
                residual *= weights
            if self.moderation:
                squares = np.vecdot(residual, residual)
                row_sd = self.moderation.row_sd(squares, self._freedom(seen))[:, None]
        data = deviations
        if self.softening:
            data = np.where(seen, (fitted + residual) * self.column_sd, np.nan)
        return FittedRows(data, fitted * self.column_sd, row_sd[:, 0])

    def unlink(self, filled: Floats, deviations: Floats, pairs: Iterable[Unlinked]) -> None:
        """Fill the gaps of unlinked columns again, in place, without the columns they never met."""
        seen = ~np.isnan(deviations)
        for columns, others in pairs:
            rows = np.flatnonzero(seen[:, others].any(axis=1) & ~seen[:, columns].all(axis=1))
            part, cells = deviations[rows], np.ix_(rows, columns)
            part[:, others] = np.nan
            filled[cells] = np.where(seen[cells], filled[cells], self.fit(part).fitted[:, columns])

    def _freedom(self, seen: Floats) -> Floats:
        return np.maximum(seen.sum(axis=1) - self.loadings.shape[1], 1)

    def _factors(self, z: Floats, weights: Floats, row_sd: Floats) -> Floats:
        """The posterior means, when an entry's noise has the variance row_sd²/weight."""
        loadings, pull = self.loadings, (weights * z) @ self.loadings
        squares, rotation = np.linalg.eigh(loadings.T @ loadings)
        factors = pull @ rotation / (squares + row_sd[:, None] ** 2) @ rotation.T
        uneven = np.flatnonzero(np.any(weights != 1, axis=1))
        batch = max(_BATCH_ENTRIES // max(loadings.size, 1), 1)
        for rows in np.split(uneven, np.arange(batch, len(uneven), batch)):
            normal = loadings.T * weights[rows, None] @ loadings
            normal += np.eye(len(squares)) * row_sd[rows, None, None] ** 2
            factors[rows] = np.linalg.solve(normal, pull[rows, :, None])[:, :, 0]
        return factors


def free_direction(whitened: Whitened, column_sd: Floats) -> Floats:
    """The direction that a constant sum took out, as a loading whose factor can have any size."""
    pattern = whitened.prepared.centring.columns / column_sd[:, None]
    return pattern / np.linalg.norm(pattern, axis=0) * UNBOUNDED**0.5


def _moderation(squares: Floats, freedom: Floats, row_sd: Floats) -> _Moderation:
    """The rule that best gives the fit's `row_sd` from its residuals' sums of `squares`.

    A moderated variance is base + slope·(the row's own), so a line is fitted, by relative error.
    """
    variances, own = row_sd**2, squares / freedom
    design = np.column_stack([np.ones_like(own), own]) / variances[:, None]
    base, slope = np.linalg.lstsq(design, np.ones_like(own))[0]
    base, slope = max(base, (1 - _MOST_OWN_SHARE) * variances.min()), max(slope, 0)
    share = min(1 - base / (base + slope * np.median(own)), _MOST_OWN_SHARE) + 1e-12
    return _Moderation(base / (1 - share), freedom.mean() * (1 - share) / share, slope / share)
