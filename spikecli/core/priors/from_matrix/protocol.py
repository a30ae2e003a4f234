"""What every fitted prior does: solve the normal-means problem x = gain·θ + N(0, I), row by row."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

import numpy as np

from spikecli.core.types import Floats, Indices

PENALTY = 1.5
"""Nats that a parameter must earn. AIC's 1 finds structure in noise, and BIC misses weak signs."""
LEAST_VARIANCE = 1e-3
"""Floor of a fitted variance of θ, so that no direction is shrunk to exactly nothing."""
_UNRESOLVED = 0.4
"""Standard errors of variance behind an apparent point: a half-normal's 0.8, at even odds that the
point is exact."""
_NEGLIGIBLE = -60.0
"""Log of the smallest relative weight kept. Smaller ones lead to slow, denormal floats."""


class Message(NamedTuple):
    """Noisy rows x = gain·θ + N(0, I), where the rows θ are draws from the prior.

    `values` is (row, component). `gains` is (row, 1), or (1, 1) when all rows share one.
    """

    values: Floats
    gains: Floats = np.ones((1, 1))

    def take(self, rows: Indices | slice) -> "Message":
        return Message(self.values[rows], self.gains[rows] if len(self.gains) > 1 else self.gains)

    def sample(self, most: int) -> "Message":
        """At most so many rows: the same ones at every step, in no pattern that data could have."""
        if len(self.values) <= most:
            return self
        return self.take(np.random.default_rng(0).choice(len(self.values), most, replace=False))


class RowPosterior(NamedTuple):
    """Posterior moments of gain·θ. Its covariance is also the derivative of its mean in x.

    `covariance` is summed over the rows. `variances` holds each row's along the columns of `axes`.
    """

    mean: Floats
    covariance: Floats
    axes: Floats
    variances: Floats


class Part(NamedTuple):
    """One Gaussian of a scalar mixture posterior. Each array broadcasts to (row, direction).

    `unresolved` is further variance that the prior may lack, and that only widens the sds.
    """

    weight: Floats
    mean: Floats
    variance: Floats
    unresolved: Floats = np.zeros((1, 1))


@dataclass(frozen=True)
class Structure:
    """What a prior looks like.

    `share` is the share of entries that are not zero, for a sparse or non-negative prior.
    `count` is the number of clusters, for a clustered one.
    """

    kind: Literal["gaussian", "smooth", "sparse", "non_negative", "heavy_tailed", "clustered"]
    share: float | None = None
    count: int | None = None


class FittedPrior(Protocol):
    """A law of the rows θ, fitted to a message."""

    def score(self, message: Message) -> float:
        """The log-likelihood of the message, less `PENALTY` per parameter and the 2π terms."""

    def refit(self, message: Message) -> "FittedPrior":
        """A prior of the same shape, adjusted to a message close to the one it was fitted to."""

    def posterior(self, message: Message) -> RowPosterior: ...

    def parts(self, message: Message, directions: Floats) -> Iterator[Part]:
        """The posterior of each entry of (gain·θ) @ directions, as a mixture."""

    def structure(self) -> Structure: ...


class Family(Protocol):
    """A search for the best prior of one kind. It may start from the `previous` step's prior."""

    def __call__(
        self, message: Message, previous: FittedPrior | None, seed: int, /
    ) -> FittedPrior: ...


def normalise(log_weights: Floats, axis: int) -> tuple[Floats, Floats]:
    """Weights that sum to 1 along `axis`, and the log of their sum before."""
    top = log_weights.max(axis, keepdims=True)
    weights = np.exp(np.maximum(log_weights - top, _NEGLIGIBLE))
    total = weights.sum(axis, keepdims=True)
    return weights / total, (top + np.log(total)).squeeze(axis)


def unresolved(variances: Floats, rows: Floats) -> Floats:
    """The variance that a narrow cluster of so many `rows` may have beyond its fitted `variances`.

    Through noise, a curve or a narrow peak looks like a few points, and is fitted by them.
    """
    least = _UNRESOLVED * np.sqrt(2 / np.maximum(rows, 1))
    return np.maximum(least - variances, 0) / (1 + least)


def polar(matrix: Floats) -> Floats:
    """The nearest matrix with orthonormal columns."""
    left, _, right = np.linalg.svd(matrix, full_matrices=False)
    return left @ right


def moment_axes(values: Floats) -> Floats:
    """Eigenvectors of the rows' second moment, in columns."""
    return np.linalg.eigh(values.T @ values)[1]
