"""The singular values of a scaled matrix, and their vectors."""

from abc import ABC, abstractmethod

import numpy as np

from spikecli.core.linalg.lanczos import steps_for
from spikecli.core.linalg.low_rank import Triplets, orthonormal
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.core.types import Floats

_HANDICAP = 1.3
"""Twice the relative scatter of the edge, times size^(2/3)."""


def prominence(eigenvalues: Floats, size: int) -> Floats:
    """The size of a symmetric matrix's eigenvalues, the negative ones with a small handicap.

    They are the rarer kind of signal, and a test that favoured neither end would lose power.
    """
    handicap = min(_HANDICAP * size ** (-2 / 3), 0.5)
    return np.abs(eigenvalues) * np.where(eigenvalues < 0, 1 - handicap, 1)


class Spectrum(ABC):
    """`signed` holds singular values or eigenvalues, the most prominent first.

    A null that is to be compared with them takes this many Lanczos `steps`. Unless the spectrum
    `is_exact`, the values past the known components are estimates.
    """

    signed: Floats
    steps: int
    is_exact: bool = True

    def __init__(self, matrix: Scaled, symmetric: bool) -> None:
        self.matrix, self.symmetric = matrix, symmetric

    @property
    def values(self) -> Floats:
        return np.abs(self.signed)

    @property
    def prominences(self) -> Floats:
        """Of the components that `guesses` can give."""
        return self._prominences(self.signed)

    @abstractmethod
    def leading(self, count: int) -> Triplets: ...

    def guesses(self, count: int) -> Triplets:
        """The leading components as far as they are known, which is enough to start a fit."""
        return self.leading(count)

    def settled(self, count: int) -> "Spectrum":
        """The spectrum in which the first `count` values are those of `leading`."""
        return self

    @abstractmethod
    def whole(self) -> "WholeSpectrum": ...

    def _prominences(self, signed: Floats) -> Floats:
        return prominence(signed, len(self.matrix.x)) if self.symmetric else signed

    def _order(self, signed: Floats) -> Floats:
        return np.argsort(-self._prominences(signed), kind="stable")

    def _triplets(self, signed: Floats, vectors: Floats, images: Floats, tall: bool) -> Triplets:
        """From the values, the shorter side's vectors, and the matrix times those."""
        if self.symmetric:
            return Triplets(vectors * np.copysign(1, signed), np.abs(signed), vectors)
        # In order, so that rounding leaves no trace of a far stronger component.
        other = orthonormal(images)
        return Triplets(other, signed, vectors) if tall else Triplets(vectors, signed, other)


class WholeSpectrum(Spectrum):
    """`order` gives the place of each value in the `decomposition`. Those that the centring set to
    zero are left out."""

    def __init__(self, matrix: Scaled, symmetric: bool) -> None:
        super().__init__(matrix, symmetric)
        self.decomposition = Decomposition.of(matrix.to_array(), symmetric)
        values = self.decomposition.values * self.decomposition.longer**0.5
        self.order = self._order(values)[: matrix.free_side]
        self.signed, self.steps = values[self.order], steps_for(len(values))

    def leading(self, count: int) -> Triplets:
        whole = self.decomposition
        vectors = whole.vectors[:, self.order[:count]]
        images = vectors if self.symmetric else whole.wide.T @ vectors
        return self._triplets(self.signed[:count], vectors, images, whole.transposed)

    def whole(self) -> "WholeSpectrum":
        return self
