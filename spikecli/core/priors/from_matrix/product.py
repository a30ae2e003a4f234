"""A product prior: independent scalar mixtures along learned orthogonal axes, as in ICA."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Protocol

import numpy as np

from spikecli.core.priors.from_matrix.protocol import (
    PENALTY,
    FittedPrior,
    Message,
    Part,
    RowPosterior,
    Structure,
    polar,
    unresolved,
)
from spikecli.core.priors.from_matrix.scalar import LearnedShapes, ScalarMixtures
from spikecli.core.types import Floats

_ICA_STEPS = 40
_COLD_TURNS, _WARM_TURNS = 6, 2
"""Newton steps on the axes, from ICA's and from the last step's."""
_LARGEST_TURN = 0.3
"""Radians. Beyond it the quadratic model of the likelihood does not hold."""
_LEAST_CURVATURE = 0.05
"""Two Gaussian columns leave their angle free, and Newton's step would divide by zero."""
_ROWS_FITTED = 20_000
"""More rows than this would cost time and tell a few scalar laws nothing more."""


class Columns(Protocol):
    """The laws along the axes, which may be learned or known."""

    @property
    def mixtures(self) -> ScalarMixtures: ...

    def refit(self, message: Message) -> "Columns": ...


@dataclass(frozen=True)
class ProductPrior:
    """The entries of θ @ axes are independent, with the laws in `columns`.

    `angle_variances` is the sampling variance of the angle between each pair of axes.
    """

    axes: Floats
    columns: Columns
    angle_variances: Floats
    rows_fitted: int

    @staticmethod
    def fit(
        message: Message,
        previous: FittedPrior | None,
        seed: int,
        choose: Callable[[Message], Columns] = LearnedShapes.choose,
    ) -> "ProductPrior":
        message = message.sample(_ROWS_FITTED)
        if isinstance(previous, ProductPrior):
            prior = previous.refit(message)
        else:
            axes = _independent_axes(message.values)
            prior = ProductPrior(axes, choose(_along(message, axes)), 0 * axes, len(message.values))
            prior = prior._turn(message, _COLD_TURNS)
        return replace(prior, columns=choose(_along(message, prior.axes)))._turn(message, 1)

    def refit(self, message: Message) -> "ProductPrior":
        return self._turn(message.sample(_ROWS_FITTED), _WARM_TURNS)

    def score(self, message: Message) -> float:
        mixtures, rank = self.columns.mixtures, len(self.axes)
        _, likelihood = mixtures.posterior(_along(message, self.axes), self.rows_fitted)
        parameters = mixtures.parameters().sum() + rank * (rank - 1) / 2
        return float(likelihood.sum() - PENALTY * parameters)

    def posterior(self, message: Message) -> RowPosterior:
        _, mean, variances = self._moments(_along(message, self.axes))
        covariance = self.axes * variances.sum(0) @ self.axes.T
        return RowPosterior(mean @ self.axes.T, covariance, self.axes, variances)

    def parts(self, message: Message, directions: Floats) -> Iterator[Part]:
        """Exact along the axis that carries most of a direction, and Gaussian along the others."""
        along, loads = _along(message, self.axes), self.axes.T @ directions
        atoms, mean, variances = self._moments(along)
        main = (loads**2 * (mean**2).sum(0)[:, None]).argmax(0)
        is_main = np.arange(len(loads))[:, None] == main
        load, others = (loads * is_main).sum(0), loads * ~is_main
        # An error in the angle between two axes leaks one column into the other.
        leak = np.column_stack(
            [(along.values * variances[:, [k]] - mean) ** 2 @ self.angle_variances[k] for k in main]
        )
        rest_mean, rest_variance = mean @ others, variances @ others**2 + load**2 * leak
        laws = self.columns.mixtures
        # A width that did not earn its penalty may still be there.
        free = LearnedShapes(laws._replace(free_variance=np.ones_like(laws.variance)))
        widths = free.refit(along.sample(_ROWS_FITTED)).mixtures.variance
        lacking = np.maximum(widths - laws.variance, 0) / (1 + widths)
        lacking += unresolved(np.maximum(widths, laws.variance), laws.weight * self.rows_fitted)
        lacking = message.gains**2 * (atoms.weight * lacking).sum(1).T @ loads**2
        for atom in range(atoms.weight.shape[1]):
            weight, centre, variance = (each[main, atom].T for each in atoms[:3])
            yield Part(
                weight, load * centre + rest_mean, load**2 * variance + rest_variance, lacking
            )

    def structure(self) -> Structure:
        """The commonest structure among the axes that have any."""
        found = [each for each in self.columns.mixtures.structures() if each.kind != "gaussian"]
        if not found:
            return Structure("gaussian")
        kind = Counter(each.kind for each in found).most_common(1)[0][0]
        shares = [each.share for each in found if each.kind == kind and each.share is not None]
        counts = [each.count for each in found if each.kind == kind and each.count is not None]
        return Structure(
            kind, float(np.mean(shares)) if shares else None, max(counts, default=None)
        )

    def _moments(self, along: Message) -> tuple[Part, Floats, Floats]:
        """Each atom's posterior, and their mixture's mean and variance as (row, axis)."""
        atoms, _ = self.columns.mixtures.posterior(along, self.rows_fitted)
        mean = (atoms.weight * atoms.mean).sum(1, keepdims=True)
        variances = (atoms.weight * (atoms.variance + (atoms.mean - mean) ** 2)).sum(1)
        return atoms, mean[:, 0].T, variances.T

    def _turn(self, message: Message, turns: int) -> "ProductPrior":
        """Alternate EM on the laws with Newton's method on the angle of each pair of axes."""
        from scipy.linalg import expm

        prior, rows = self, len(message.values)
        for _ in range(turns if len(self.axes) > 1 else 0):
            along = _along(message, prior.axes)
            prior = replace(prior, columns=prior.columns.refit(along))
            pull = along.values - prior._moments(along)[1]
            slope = along.values.T @ pull / rows
            curvature = np.outer((pull**2).mean(0), (along.values**2).mean(0)) - np.diag(slope)
            curvature = np.maximum(curvature + curvature.T, _LEAST_CURVATURE)
            angles = np.clip((slope.T - slope) / curvature, -_LARGEST_TURN, _LARGEST_TURN)
            doubt = (1 - np.eye(len(angles))) / (rows * curvature)
            prior = replace(prior, axes=prior.axes @ expm(angles), angle_variances=doubt)
        return replace(prior, columns=prior.columns.refit(_along(message, prior.axes)))


def _along(message: Message, axes: Floats) -> Message:
    return message._replace(values=message.values @ axes)


def _independent_axes(values: Floats) -> Floats:
    """The orthogonal axes nearest to those of FastICA on the fourth cumulant (Hyvärinen, 1999)."""
    white, sizes, frame = np.linalg.svd(values - values.mean(0), full_matrices=False)
    white, unmixing = white * np.sqrt(len(values)), np.eye(len(sizes))
    for _ in range(_ICA_STEPS):
        sources = white @ unmixing
        unmixing = polar(white.T @ (sources * sources * sources) / len(values) - 3 * unmixing)
    return polar(frame.T * sizes @ unmixing)
