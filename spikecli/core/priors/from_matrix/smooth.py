"""A stationary Gaussian prior along the order of the rows, as for spectra and time series.

Its denoiser is a Wiener filter, with one fitted variance for each band of cosine frequencies.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from spikecli.core.priors.from_matrix.gaussian import single_part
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
from spikecli.core.priors.from_matrix.scalar import LearnedShapes
from spikecli.core.types import Floats

_GEOMETRIC_BANDS = (6, 12, 24)
"""Numbers of bands tried for a spectrum that decays."""
_FIRST_BAND, _EVEN_BAND = 4, 12
"""Frequencies in the first geometric band, and in each of the even bands that suit a rhythm."""
_STANDARD_ERRORS = 2
"""How far a band's power must stand above the noise to count as signal."""
_TINY = 1e-100


@dataclass(frozen=True)
class SmoothPrior:
    """`spectrum` is θ's variance by (frequency, axis), and `cost` the penalty for it in nats.

    `unseen` is the energy that each axis may have in bands too weak to keep. It widens the sds.
    """

    axes: Floats
    spectrum: Floats
    cost: float
    unseen: Floats

    @staticmethod
    def fit(message: Message, previous: FittedPrior | None = None, seed: int = 0) -> "SmoothPrior":
        axes = moment_axes(message.values)
        power = _coefficients(message, axes) ** 2
        fits = [_fit_bands(power, edges) for edges in _bandings(len(power))]
        best, rank = np.argmax([fit.score for fit in fits], axis=0), len(axes)
        chosen = list(enumerate(fits[index] for index in best))
        spectrum = [np.repeat(fit.variances[:, axis], fit.sizes) for axis, fit in chosen]
        cost = sum(fit.cost[axis] for axis, fit in chosen) + PENALTY * rank * (rank - 1) / 2
        unseen = np.array([fit.unseen[axis] for axis, fit in chosen])
        return SmoothPrior(axes, np.column_stack(spectrum), float(cost), unseen)

    def refit(self, message: Message) -> "SmoothPrior":
        return SmoothPrior.fit(message)

    def score(self, message: Message) -> float:
        likelihood = _likelihood(_coefficients(message, self.axes) ** 2, self.spectrum).sum()
        return float(likelihood - len(self.axes) * np.log(_scales(message)).sum()) - self.cost

    def posterior(self, message: Message) -> RowPosterior:
        from scipy.fft import idct

        kept = self.spectrum / (1 + self.spectrum)
        filtered = idct(_coefficients(message, self.axes) * kept, axis=0, norm="ortho")
        return RowPosterior(
            mean=_scales(message) * filtered @ self.axes.T,
            covariance=self.axes * kept.sum(0) @ self.axes.T,
            axes=self.axes,
            variances=np.broadcast_to(kept.mean(0), kept.shape),
        )

    def parts(self, message: Message, directions: Floats) -> Iterator[Part]:
        """The Gaussian posterior, with the law of a single entry learned anew.

        Smooth factors are often peaks with nothing between them, which a spectrum does not show.
        Dividing out the Gaussian law leaves a normal-means problem, as in expectation propagation.
        """
        posterior = self.posterior(message)
        variances = (posterior.variances + self.unseen / len(self.spectrum)) * _scales(message) ** 2
        _, mean, variance, _ = single_part(posterior._replace(variances=variances), directions)
        kept = 1 - variance / (variance + np.mean(mean**2, axis=0) + _TINY)
        sd = np.sqrt(variance / (kept + _TINY)) + _TINY
        entries = Message(mean / (kept + _TINY) / sd)
        atoms, _ = LearnedShapes.choose(entries).mixtures.posterior(entries, len(mean))
        for weight, centre, width in zip(
            *(each.transpose(1, 2, 0) for each in np.broadcast_arrays(*atoms[:3])), strict=True
        ):
            yield Part(weight, sd * centre, sd**2 * width)

    def structure(self) -> Structure:
        return Structure("smooth")


def _scales(message: Message) -> Floats:
    """Divisors that undo the gains, and leave noise of unit variance on average."""
    return message.gains * np.sqrt(np.mean(message.gains**-2))


def _coefficients(message: Message, axes: Floats) -> Floats:
    from scipy.fft import dct

    return dct(message.values / _scales(message) @ axes, axis=0, norm="ortho")


def _likelihood(power: Floats, spectrum: Floats) -> Floats:
    return -(np.log1p(spectrum) + power / (1 + spectrum)) / 2


def _bandings(size: int) -> Iterator[Floats]:
    """The edges of each set of bands to try. The first is one band, for a rough component."""
    geometric = [np.geomspace(min(_FIRST_BAND, size), size, count) for count in _GEOMETRIC_BANDS]
    for edges in (np.array([size]), *geometric, np.linspace(0, size, size // _EVEN_BAND + 2)):
        yield np.unique(np.append(0, edges.round()).astype(int))


class _Bands(NamedTuple):
    """θ's `variances` in bands of these `sizes`, and each axis's cost, score and unseen energy."""

    sizes: Floats
    variances: Floats
    cost: Floats
    score: Floats
    unseen: Floats


def _fit_bands(power: Floats, edges: Floats) -> _Bands:
    sizes = np.diff(edges)
    mean_power = np.add.reduceat(power, edges[:-1]) / sizes[:, None]
    used = (mean_power - 1 > _STANDARD_ERRORS * np.sqrt(2 / sizes[:, None])) | (len(sizes) == 1)
    variances = np.maximum((mean_power - 1) * used, LEAST_VARIANCE)
    # A band pays for its variance, and for having been picked among the others.
    cost = (PENALTY + np.log(len(sizes))) * used.sum(0)
    # A spectrum fades: the band after one that is used holds about a standard error of energy.
    unseen = np.sqrt(2 * sizes[1:]) @ (used[:-1] & ~used[1:])
    return _Bands(sizes, variances, cost, sizes @ _likelihood(mean_power, variances) - cost, unseen)
