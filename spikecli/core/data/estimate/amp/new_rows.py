"""The left factors of rows that took no part in the fit."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from spikecli.core.data.estimate.amp.step import Estimate
from spikecli.core.priors.from_matrix.gaussian import GaussianPrior
from spikecli.core.priors.from_matrix.protocol import FittedPrior, Message
from spikecli.core.priors.from_matrix.smooth import SmoothPrior
from spikecli.core.types import Floats

_LEAST_SEEN = 1e-12
"""Stands for the share seen of an empty row, which then gets the prior's mean."""


@dataclass(frozen=True)
class BlockDenoiser:
    """A block's prior, with the way from a row to its message and from there to its factors.

    A row's signal is θ @ units @ basis.T, and θ has the second moment `moment`. `gain_unit` is
    the training rows' root-mean-square gain, or None if the prior does without gains.
    """

    prior: FittedPrior
    basis: Floats
    units: Floats
    moment: Floats
    directions: Floats
    gain_unit: float | None

    @staticmethod
    def of(estimate: Estimate, units: Floats, directions: Floats, unit: float) -> "BlockDenoiser":
        prior, message = estimate.prior, estimate.message
        if isinstance(prior, SmoothPrior):
            # A new row has no place in the order of the old ones.
            prior = GaussianPrior.fit(message)
        mean, covariance = estimate.posterior.mean, estimate.posterior.covariance
        moment = (mean.T @ mean + covariance) / len(mean)
        gain_unit = unit if len(message.gains) > 1 else None
        return BlockDenoiser(prior, estimate.basis, units, moment, directions, gain_unit)

    def denoise(self, rows: Floats, gains: Floats | None, lift: float) -> tuple[Floats, Floats]:
        """The block's share in the rows' factors, and its signal as coordinates in `basis`."""
        gaps, to_message = np.isnan(rows), np.linalg.inv(self.units)
        values = np.where(gaps, 0, rows) @ self.basis @ to_message
        seen, relative = np.ones((2, len(rows), 1))
        if gains is not None and self.gain_unit is not None:
            relative = gains[:, None] / self.gain_unit
        relative = relative * lift
        identity, precision = np.eye(len(self.units)), np.linalg.pinv(self.moment)
        for row in np.flatnonzero(gaps.any(1)):
            # Gaps weaken some directions more than others. The prior's denoiser takes their mean
            # effect as a lower gain, and a Gaussian estimate stands in for the uneven rest.
            present = self.basis[~gaps[row]]
            response = self.units @ present.T @ present @ to_message
            seen[row] = max(np.trace(response) / len(response), _LEAST_SEEN)
            guess = np.linalg.solve((response + precision / relative[row] ** 2).T, values[row])
            values[row] -= guess @ (response - seen[row] * identity)
        root = np.sqrt(seen)
        mean = self.prior.posterior(Message(values / root, relative * root)).mean / root
        return mean @ self.directions, mean @ self.units


@dataclass(frozen=True)
class RowDenoiser:
    """The fitted loadings and the fitted prior of the rows, without the training matrix."""

    blocks: Sequence[BlockDenoiser]

    def __call__(self, rows: Floats, gains: Floats | None = None, lift: float = 1.0) -> Floats:
        """The posterior mean of the left factors of `rows`, as (row, component).

        The rows are centred and whitened as the training rows were, and may hold NaN. `gains` are
        what whitening multiplied each by. A training row comes out somewhat larger than in the
        fit, which took off the share that its own noise has in the loadings.

        `lift` is a further gain of all the rows, which counts even if the prior does without gains.
        """
        rows, factors = np.array(rows, dtype=float), []
        # Whitening overflows on rows that are vastly larger than the training rows.
        if np.isinf(rows).any():
            raise ValueError("the rows hold an infinite value")
        if gains is not None and not np.all(np.isfinite(gains) & (gains > 0)):
            raise ValueError(f"gains must be {len(rows)} positive numbers")
        for block in self.blocks:
            found, coordinates = block.denoise(rows, gains, lift)
            factors.append(found)
            # Through gaps, a strong block would leak into the weaker one after it.
            gapped = np.isnan(rows).any(1)
            rows[gapped] -= coordinates[gapped] @ block.basis.T
        return np.sum(factors, axis=0)
