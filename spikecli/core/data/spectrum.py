"""The singular values of a scaled matrix: all of them, or the leading ones of a large matrix."""

from abc import ABC, abstractmethod
from functools import cached_property

import numpy as np

from spikecli.core.data.scaled import Scaled
from spikecli.core.linalg.lanczos import ritz_pairs
from spikecli.core.linalg.low_rank import Triplets, orthonormal, project_out
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.core.types import Floats

LARGE_SIDE = 1000
"""Up to this many rows or columns, whichever are fewer, every value is computed."""
_LARGE_RANK_SHARE = 0.02
"""Beyond this rank, finding components a few at a time costs more than computing all."""
_HANDICAP = 1.3
"""Twice the relative scatter of the edge, times size^(2/3)."""


def prominence(eigenvalues: Floats, size: int) -> Floats:
    """The size of a symmetric matrix's eigenvalues, the negative ones with a small handicap.

    They are the rarer kind of signal, and a test that favoured neither end would lose power.
    """
    handicap = min(_HANDICAP * size ** (-2 / 3), 0.5)
    return np.abs(eigenvalues) * np.where(eigenvalues < 0, 1 - handicap, 1)


class Spectrum(ABC):
    """`signed` holds singular values or eigenvalues, the most prominent first."""

    signed: Floats

    def __init__(self, matrix: Scaled, symmetric: bool) -> None:
        self.matrix, self.symmetric = matrix, symmetric

    @property
    def values(self) -> Floats:
        return np.abs(self.signed)

    @property
    def prominences(self) -> Floats:
        return prominence(self.signed, len(self.matrix.x)) if self.symmetric else self.signed

    @abstractmethod
    def leading(self, count: int) -> Triplets: ...

    @abstractmethod
    def whole(self) -> "WholeSpectrum": ...

    def _triplets(self, vectors: Floats, are_right: bool) -> Triplets:
        """From the vectors of one side."""
        signed = self.signed[: vectors.shape[1]]
        if self.symmetric:
            return Triplets(vectors * np.copysign(1, signed), np.abs(signed), vectors)
        # In order, so that rounding leaves no trace of a far stronger component.
        other = orthonormal((self.matrix if are_right else self.matrix.T) @ vectors)
        return Triplets(other, signed, vectors) if are_right else Triplets(vectors, signed, other)


def spectrum_of(matrix: Scaled, symmetric: bool, known: Floats | None) -> Spectrum:
    """`known` are rough right vectors of the components so far. None asks for every value."""
    side = min(matrix.x.shape)
    if known is not None and side > LARGE_SIDE and known.shape[1] < _LARGE_RANK_SHARE * side:
        return LeadingSpectrum(matrix, symmetric, known)
    return WholeSpectrum(matrix, symmetric)


class WholeSpectrum(Spectrum):
    """`order` gives the place of each value in the `decomposition`. Those that the centring set to
    zero are left out."""

    def __init__(self, matrix: Scaled, symmetric: bool) -> None:
        super().__init__(matrix, symmetric)
        self.decomposition = Decomposition.of(matrix.to_array(), symmetric)
        values = self.decomposition.values * self.decomposition.longer**0.5
        order = np.argsort(-(prominence(values, len(values)) if symmetric else values))
        self.order = order[: min(len(basis) - basis.shape[1] for basis in matrix.centring)]
        self.signed = values[self.order]

    def leading(self, count: int) -> Triplets:
        vectors = self.decomposition.vectors[:, self.order[:count]]
        return self._triplets(vectors, self.decomposition.transposed)

    def whole(self) -> "WholeSpectrum":
        return self


class LeadingSpectrum(Spectrum):
    """The known components, and what Lanczos' method finds beside them."""

    def __init__(self, matrix: Scaled, symmetric: bool, known: Floats) -> None:
        super().__init__(matrix, symmetric)
        left, values, right = matrix.refined(known)
        if symmetric:
            values, rotation = np.linalg.eigh(right.T @ (matrix @ right))
            right = right @ rotation

        def product(vector: Floats) -> Floats:
            image = matrix @ vector
            return project_out(right, image if symmetric else matrix.T @ project_out(left, image))

        start = project_out(right, np.random.default_rng(0).standard_normal(len(right)))
        more, vectors = ritz_pairs(product, start)
        values = np.append(values, more if symmetric else np.sqrt(np.abs(more)))
        order = np.argsort(-(prominence(values, len(right)) if symmetric else values))
        order = order[: right.shape[1] + max(len(more) // 2, round(_LARGE_RANK_SHARE * len(right)))]
        self.signed, self._right = values[order], np.hstack([right, vectors])[:, order]

    def leading(self, count: int) -> Triplets:
        if count > len(self.signed):
            return self.whole().leading(count)
        return self._triplets(self._right[:, :count], True)

    def whole(self) -> WholeSpectrum:
        return self._whole

    @cached_property
    def _whole(self) -> WholeSpectrum:
        return WholeSpectrum(self.matrix, self.symmetric)
