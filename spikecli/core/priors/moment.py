"""A prior's second moment Σ = E vvᵀ, kept as a factor so that no p × p matrix is formed."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.linalg.operator import Operator, Product, dense, diagonal
from spikecli.core.linalg.symmetric import positive_part
from spikecli.core.rmt.covariance_law import CovarianceLaw
from spikecli.core.types import Floats


class Eigensystem(NamedTuple):
    """All eigenvalues of Σ, the largest first, and the first few eigenvectors as rows."""

    eigenvalues: Floats
    axes: Floats


@dataclass(frozen=True)
class SecondMoment:
    """Σ = FFᵀ + skew.

    Attributes:
        factor: F, with a row for each entry of v.
        norms: Roughly the squared norms of F's columns, for preconditioning.
        law: The spectrum of Σ, from which LAMP's threshold and overlap follow.
        mean: E v, unless it is zero.
        skew: The term, not symmetric, that a skewed latent prior adds to LAMP's operator
            (Aubin et al. 2019, equation 16).
        templates: The means of a mixture's components, where it has several.
        diagonalize: A shortcut for `eigensystem`, where the structure of Σ gives one.
    """

    factor: Operator
    norms: Floats
    law: CovarianceLaw
    mean: Floats | None = None
    skew: Product | None = None
    templates: tuple[Floats, ...] = ()
    diagonalize: Callable[[int], Eigensystem] | None = None

    @property
    def chi(self) -> float:
        """tr(Σ²)/p."""
        first, second = self.law.moments
        return second + (self.law.rho - first) ** 2 * self.factor.shape[0]

    def __matmul__(self, x: Floats) -> Floats:
        symmetric = self.factor @ (self.factor.T @ x)
        return symmetric + self.skew(x) if self.skew else symmetric

    def to_array(self) -> Floats:
        return self @ np.eye(self.factor.shape[0])

    def eigensystem(self, count: int) -> Eigensystem:
        """With at most `count` axes. Without a shortcut, this forms Σ."""
        if self.diagonalize:
            return self.diagonalize(count)
        array = self.to_array()
        axes, values = positive_part(*np.linalg.eigh((array + array.T) / 2))
        return Eigensystem(np.pad(values, (0, len(array) - len(values))), axes[:count])

    def scaled(self, gains: Floats) -> "SecondMoment":
        """The second moment of gains·v. Unless the gains are equal, this forms Σ."""
        scaling, power, skew = diagonal(gains), float(np.mean(gains**2)), self.skew
        moment = SecondMoment(
            scaling.times(self.factor),
            power * self.norms,
            self.law.scaled(power),
            None if self.mean is None else gains * self.mean,
            None if skew is None else lambda x: scaling @ skew(scaling @ x),
            tuple(gains * template for template in self.templates),
        )
        if not np.ptp(gains):
            return moment
        # The limiting law would be a free convolution. Detection needs Σ's own eigenvalues anyway.
        values, axes = moment.eigensystem(len(gains))
        return replace(
            moment,
            law=CovarianceLaw(values, (), float(values.mean())),
            diagonalize=lambda count: Eigensystem(values, axes[:count]),
        )


def flat_moment(size: int, rho: float = 1.0) -> SecondMoment:
    """Σ = ρI, with which LAMP is PCA."""
    return independent_moment(np.full(size, rho), CovarianceLaw(np.array([rho]), (), rho))


def independent_moment(
    variances: Floats, law: CovarianceLaw, mean: Floats | None = None
) -> SecondMoment:
    """Σ = diag(variances) + mean·meanᵀ, of a vector with independent entries."""
    factor, norms = diagonal(np.sqrt(variances)), variances
    if mean is not None:
        factor, norms = factor.beside(dense(mean[:, None])), np.append(norms, mean @ mean)
    shortcut = partial(_independent_eigensystem, variances, mean)
    return SecondMoment(factor, norms, law, mean, diagonalize=shortcut)


def _independent_eigensystem(variances: Floats, mean: Floats | None, count: int) -> Eigensystem:
    """Rayleigh–Ritz on the mean and the largest variances, which is exact if the rest are equal."""
    size, order = len(variances), np.argsort(-variances, kind="stable")
    chosen = order[: np.sum(variances > variances[order[min(count, size) - 1]])]
    basis, others = np.zeros((len(chosen), size)), variances[order[len(chosen) :]]
    basis[np.arange(len(chosen)), chosen] = 1
    mean = np.zeros(size) if mean is None else mean
    if (rest := mean - (basis @ mean) @ basis).any():
        basis, others = np.vstack([basis, rest / np.linalg.norm(rest)]), others[1:]
    along = basis @ mean
    values, vectors = np.linalg.eigh(np.diag(basis**2 @ variances) + np.outer(along, along))
    return Eigensystem(np.append(values[::-1], others), vectors.T[::-1] @ basis)
