"""The singular values of a scaled matrix and their vectors: all of them, or the leading ones."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import NamedTuple

import numpy as np

from spikecli.core.data.screen.prepared import Prepared
from spikecli.core.linalg.lanczos import ritz_pairs, steps_for
from spikecli.core.linalg.low_rank import Triplets, orthonormal, project_out
from spikecli.core.matrix.scaled import Scaled
from spikecli.core.rmt.decomposition import Decomposition
from spikecli.core.types import Floats

_HANDICAP = 1.3
"""Twice the relative scatter of the edge, times size^(2/3)."""
_LARGE_RANK_SHARE = 0.02
"""Beyond this rank, finding components a few at a time costs more than computing all."""
_STEPS_PER_CUBE_ROOT, _LEAST_STEPS = 2, 5
_STEPS_PER_COMPONENT = 1.5
"""A spectrum that has shown many components will show many more, each for a few steps."""
_EXACT_SIDE = 64
"""Up to this size, Lanczos' method runs to its end."""
_ANGLE, _TOLERANCE = 0.01, 1e-3
"""A vector has converged if its residual bounds its angle by the first, or if that residual is
below the second times its eigenvalue, as suffices next to the bulk."""
_ROUNDING, _LEAST_WEIGHT = 1e-13, 0.1
_NUDGE = 0.1
"""The noise in ARPACK's start, which lets it find what the guesses lack."""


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


def spectrum_of(matrix: Scaled, prepared: Prepared, known: Floats) -> Spectrum:
    """`known` are the right vectors of the components so far."""
    plan, is_high_rank = prepared.plan, known.shape[1] >= _LARGE_RANK_SHARE * min(prepared.shape)
    if plan.can_decompose and (is_high_rank or not plan.has_long_sides):
        return WholeSpectrum(matrix, prepared.symmetric)
    return LeadingSpectrum(matrix, prepared.symmetric, known)


class _Pairs(NamedTuple):
    """Values, the shorter side's vectors, and the matrix times the first few of those."""

    signed: Floats
    vectors: Floats
    images: Floats


class LeadingSpectrum(Spectrum):
    """The known components, and what Lanczos' method finds beside them, from products alone."""

    def __init__(self, matrix: Scaled, symmetric: bool, known: Floats) -> None:
        super().__init__(matrix, symmetric)
        self._is_tall = len(matrix.x) >= matrix.x.shape[1]
        self._tall = matrix if self._is_tall else matrix.T
        first = self._best_within(known if self._is_tall else matrix @ known)
        side, count = first.vectors.shape
        room, self.is_exact = matrix.free_side - count, side <= _EXACT_SIDE
        steps = steps_for(side, _STEPS_PER_CUBE_ROOT) + _LEAST_STEPS
        steps = side if self.is_exact else max(steps, int(_STEPS_PER_COMPONENT * count))
        self.steps = max(min(steps, room), 1)

        ritz = ritz_pairs(*self._beside(first), self.steps)
        self._pairs, self._converged = self._joined(first, ritz.values, ritz.vectors), 0
        signed = np.append(first.signed, self._roots(ritz.spectrum(room)))
        self.signed = signed[self._order(signed)]

    @property
    def prominences(self) -> Floats:
        return self._prominences(self._pairs.signed)

    def guesses(self, count: int) -> Triplets:
        return self._triplets(*self._first(count), self._is_tall)

    def leading(self, count: int) -> Triplets:
        self._converge(min(count, len(self.signed)))
        return self.guesses(count)

    def settled(self, count: int) -> Spectrum:
        self._converge(count := min(count, len(self._pairs.signed)))
        total = self.matrix.column_squares_less(self.guesses(count).times()).sum()
        signed = np.append(self._pairs.signed[:count], self._matched(self.signed[count:], total))
        self.signed = signed[self._order(signed)]
        return self

    def whole(self) -> WholeSpectrum:
        return self._whole

    @cached_property
    def _whole(self) -> WholeSpectrum:
        return WholeSpectrum(self.matrix, self.symmetric)

    def _matched(self, estimates: Floats, total: float) -> Floats:
        """The estimates, reweighted so that their squares add up to about the `total`.

        They are the spectrum as one random start sees it, which errs by several percent.
        """
        if self.is_exact or len(estimates) < 2 or not np.ptp(estimates**2):
            return estimates
        ordered, count = np.sort(estimates), len(estimates)
        squares = ordered**2
        tilt = (total / count - squares.mean()) / squares.var()
        weights = np.maximum(1 + tilt * (squares - squares.mean()), _LEAST_WEIGHT)
        steps = np.cumsum(np.append(0, weights[1:] + weights[:-1]))
        return np.asarray(np.interp(np.linspace(0, steps[-1], count), steps, ordered))

    def _roots(self, eigenvalues: Floats) -> Floats:
        return eigenvalues if self.symmetric else np.sqrt(np.abs(eigenvalues))

    def _first(self, count: int) -> _Pairs:
        """With all of their images, each of which is computed once."""
        signed, vectors, images = self._pairs
        if (missing := vectors[:, images.shape[1] : count]).size:
            images = np.hstack([images, self._tall @ missing])
            self._pairs = _Pairs(signed, vectors, images)
        return _Pairs(signed[:count], vectors[:, :count], images[:, :count])

    def _joined(self, first: _Pairs, eigenvalues: Floats, vectors: Floats) -> _Pairs:
        """In order. Images are kept as far as that leaves the `first` in their places."""
        signed = np.append(first.signed, self._roots(eigenvalues))
        order = self._order(signed)
        unmoved = int(np.argmax(np.append(order != np.arange(len(order)), True)))
        vectors = np.hstack([first.vectors, vectors])[:, order]
        return _Pairs(signed[order], vectors, first.images[:, :unmoved])

    def _best_within(self, vectors: Floats) -> _Pairs:
        basis = orthonormal(vectors)
        images = self._tall @ basis
        if self.symmetric:
            signed, rotation = np.linalg.eigh(basis.T @ images)
        else:
            _, signed, rotation = np.linalg.svd(np.linalg.qr(images, mode="r"))
            rotation = rotation.T
        order = self._order(signed)
        return _Pairs(signed[order], basis @ rotation[:, order], images @ rotation[:, order])

    def _beside(self, pairs: _Pairs) -> tuple[Callable[[Floats], Floats], Floats]:
        """The product with the matrix, or its Gram matrix, less these components; and a start."""
        tall = self._tall
        vectors = np.hstack([tall.column_basis, pairs.vectors])
        # Also on the longer side, so that rounding leaves no trace of a far stronger component.
        others = vectors if self.symmetric else orthonormal(pairs.images)

        def product(vector: Floats) -> Floats:
            image = project_out(others, tall @ project_out(vectors, vector))
            return image if self.symmetric else project_out(vectors, tall.T @ image)

        return product, project_out(vectors, np.random.default_rng(0).standard_normal(len(vectors)))

    def _converge(self, count: int) -> None:
        """Replace those of the first `count` guesses that are still rough by ARPACK's."""
        from scipy.sparse.linalg import LinearOperator, eigsh

        good, power = self._converged, 2 - self.symmetric
        if count <= good:
            return
        (signed, vectors, images), self._converged = self._first(count), count
        images = images[:, good:] if self.symmetric else self._tall.T @ images[:, good:]
        residuals = np.linalg.norm(project_out(vectors, images), axis=0)
        sizes, below = np.abs(signed) ** power, self.values[count:].max(initial=0) ** power
        allowed = (
            np.maximum(_TOLERANCE * sizes, _ANGLE * (sizes - below))[good:] + _ROUNDING * sizes[0]
        )
        good += int(np.argmax(np.append(residuals > allowed, True)))
        if good == count:
            return
        product, noise = self._beside(self._first(good))
        side, start = len(noise), vectors[:, good:].sum(axis=1) + _NUDGE * noise / len(noise) ** 0.5
        if 2 * (count - good) < side:
            operator = LinearOperator((side, side), product, dtype=float)
            found = eigsh(operator, count - good, v0=start, tol=_TOLERANCE)
        else:
            found = np.linalg.eigh([product(unit) for unit in np.eye(side)])
        self._pairs = self._joined(self._first(good), *found)
