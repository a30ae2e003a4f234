"""A block of components as two denoised sides, and the mixing that turns them into factors."""

from typing import NamedTuple

import numpy as np

from spikecli.core.factors.start import Components
from spikecli.core.factors.step import Estimate, State
from spikecli.core.priors.empirical.gaussian import GaussianPrior
from spikecli.core.priors.empirical.product import ProductPrior
from spikecli.core.priors.empirical.protocol import Message, polar
from spikecli.core.types import Floats


class Block(NamedTuple):
    """Components whose sum is left.mean @ core @ right.mean.T, in the matrix's units.

    Those of PCA are `separate` already, and are not mixed again.
    """

    left: Estimate
    core: Floats
    right: Estimate
    separate: bool = False

    @staticmethod
    def of_pca(components: Components) -> "Block":
        """Shrunk PCA, as the posterior under Gaussian priors."""
        left, right = _gaussian_side(components), _gaussian_side(components.transposed())
        return Block(left, np.diag(components.units / components.shrunk), right, separate=True)

    @staticmethod
    def of_amp(state: State, components: Components) -> "Block":
        """The last state of an AMP that started from `components`."""
        assert state.first is not None and state.second is not None
        units = units_along(state.to_second.basis, components.left, components.units)
        return Block(state.first, state.to_second.normaliser @ units, state.second)

    def transposed(self) -> "Block":
        return self._replace(left=self.right, core=self.core.T, right=self.left)

    def symmetrised(self) -> "Block":
        """The nearest symmetric matrix that is made of the right side alone."""
        core = np.linalg.lstsq(self.right.mean, self.left.mean)[0] @ self.core
        return self._replace(left=self.right, core=(core + core.T) / 2)

    def energies(self) -> tuple[float, float]:
        """The squared norm of the estimate, and that which the posterior expects of the signal."""
        left, right = (side.mean.T @ side.mean for side in (self.left, self.right))
        estimate = np.sum(left @ self.core * (self.core @ right))
        left, right = left + self.left.posterior.covariance, right + self.right.posterior.covariance
        return float(estimate), float(np.sum(left @ self.core * (self.core @ right)))

    def directions(self) -> tuple[Floats, Floats]:
        """The matrices that take each side's mean to its factors, strongest first.

        Right factors have norm 1, and their largest entry is positive.
        """
        right = np.eye(len(self.core)) if self.separate else self._right_directions()
        factors = self.right.mean @ right
        largest = np.take_along_axis(factors, np.abs(factors).argmax(0)[None], axis=0)
        sizes = np.linalg.norm(factors, axis=0)
        right = right * np.where(largest < 0, -1, 1) / np.where(sizes > 0, sizes, 1)
        left = self.core @ np.linalg.pinv(right).T
        if self.separate:
            return left, right
        order = np.argsort(-np.linalg.norm(self.left.mean @ left, axis=0), kind="stable")
        return left[:, order], right[:, order]

    def _right_directions(self) -> Floats:
        """The axes of a product prior, which are the factors themselves, or else the SVD's."""
        side = max(self.right, self.left, key=_lead_of_product)
        if isinstance(side.prior, ProductPrior):
            return side.prior.axes if side is self.right else self.core.T @ side.prior.axes
        left, right = (np.linalg.qr(each.mean).R for each in (self.left, self.right))
        return np.linalg.pinv(right) @ np.linalg.svd(left @ self.core @ right.T)[2].T


def units_along(basis: Floats, vectors: Floats, units: Floats) -> Floats:
    """The `units` of the singular `vectors`, as a matrix in the coordinates of a nearby basis."""
    turn = polar(basis.T @ vectors)
    return turn * units @ turn.T


def _gaussian_side(components: Components) -> Estimate:
    prior = GaussianPrior(np.eye(len(components.values)), components.left_ratios)
    message = Message(components.left_message)
    return Estimate(prior, components.right, message, np.ones((1, 1)), prior.posterior(message))


def _lead_of_product(side: Estimate) -> float:
    """By how many nats a product prior beats the Gaussian."""
    if not isinstance(side.prior, ProductPrior):
        return -np.inf
    return side.prior.score(side.message) - GaussianPrior.fit(side.message).score(side.message)
