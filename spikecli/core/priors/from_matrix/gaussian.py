"""The centred Gaussian prior. With it on both sides, AMP is PCA with optimal shrinkage."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from spikecli.core.priors.from_matrix.protocol import (
    LEAST_VARIANCE,
    PENALTY,
    FittedPrior,
    Message,
    Part,
    RowPosterior,
    Structure,
    moment_axes,
)
from spikecli.core.types import Floats

_HEAD_START = 3.0
"""Nats added to the score, so that chance rarely lets one of the many other shapes win."""
_SCORING_STEPS = 4
"""Steps of Fisher scoring for the variances. With equal gains the first is exact."""


@dataclass(frozen=True)
class GaussianPrior:
    """θ has mean zero, and these `variances` along the columns of `axes`."""

    axes: Floats
    variances: Floats

    @staticmethod
    def fit(
        message: Message, previous: FittedPrior | None = None, seed: int = 0
    ) -> "GaussianPrior":
        axes, power = moment_axes(message.values), message.gains**2
        excess = (message.values @ axes) ** 2 - 1
        variances = np.zeros(len(axes))
        for _ in range(_SCORING_STEPS if len(power) > 1 else 1):
            weights = power / (1 + power * variances) ** 2
            variances = (weights * excess).mean(0) / (weights * power).mean(0)
            variances = np.maximum(variances, LEAST_VARIANCE)
        return GaussianPrior(axes, variances)

    def refit(self, message: Message) -> "GaussianPrior":
        return GaussianPrior.fit(message)

    def score(self, message: Message) -> float:
        total, rank = 1 + message.gains**2 * self.variances, len(self.axes)
        likelihood = -np.sum(np.log(total) + (message.values @ self.axes) ** 2 / total) / 2
        return float(likelihood) - PENALTY * rank * (rank + 1) / 2 + _HEAD_START

    def posterior(self, message: Message) -> RowPosterior:
        signal = message.gains**2 * self.variances
        kept = np.broadcast_to(signal / (1 + signal), message.values.shape)
        mean = (message.values @ self.axes * kept) @ self.axes.T
        return RowPosterior(mean, self.axes * kept.sum(0) @ self.axes.T, self.axes, kept)

    def parts(self, message: Message, directions: Floats) -> Iterator[Part]:
        yield single_part(self.posterior(message), directions)

    def structure(self) -> Structure:
        return Structure("gaussian")


def single_part(posterior: RowPosterior, directions: Floats) -> Part:
    """A Gaussian posterior that is independent along its axes, seen along other directions."""
    variance = posterior.variances @ (posterior.axes.T @ directions) ** 2
    return Part(np.ones((1, 1)), posterior.mean @ directions, variance)
