"""Blocks of components as two denoised sides, and the mixing that turns them into factors."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from spikecli.core.data.estimate.amp.start import Components
from spikecli.core.data.estimate.amp.step import Estimate, State
from spikecli.core.linalg.low_rank import RowMetric
from spikecli.core.matrix.difference import Data
from spikecli.core.priors.from_matrix.gaussian import GaussianPrior
from spikecli.core.priors.from_matrix.product import ProductPrior
from spikecli.core.priors.from_matrix.protocol import Message, polar
from spikecli.core.types import Floats


class ComponentBlock(NamedTuple):
    """Components whose sum is left.mean @ core @ right.mean.T, in the matrix's units."""

    left: Estimate
    core: Floats
    right: Estimate

    @staticmethod
    def of_pca(components: Components) -> "ComponentBlock":
        """Shrunk PCA, as the posterior under Gaussian priors."""
        left, right = _gaussian_side(components), _gaussian_side(components.transposed())
        return ComponentBlock(left, np.diag(components.units / components.shrunk), right)

    @staticmethod
    def of_amp(state: State, components: Components) -> "ComponentBlock":
        """The last state of an AMP that started from `components`."""
        assert state.first is not None and state.second is not None
        units = units_along(state.to_second.basis, components.left, components.units)
        return ComponentBlock(state.first, state.to_second.normaliser @ units, state.second)

    def transposed(self) -> "ComponentBlock":
        return self._replace(left=self.right, core=self.core.T, right=self.left)

    def symmetrised(self) -> "ComponentBlock":
        """The nearest symmetric matrix that is made of the right side alone."""
        core = np.linalg.lstsq(self.right.mean, self.left.mean)[0] @ self.core
        return self._replace(left=self.right, core=(core + core.T) / 2)

    def energies(self) -> tuple[float, float]:
        """The squared norm of the estimate, and that which the posterior expects of the signal."""
        left, right = (side.mean.T @ side.mean for side in (self.left, self.right))
        estimate = np.sum(left @ self.core * (self.core @ right))
        left, right = left + self.left.posterior.covariance, right + self.right.posterior.covariance
        return float(estimate), float(np.sum(left @ self.core * (self.core @ right)))

    def independent_axes(self) -> Floats:
        """The directions on the right that a product prior holds independent; none without one."""
        side = max(self.right, self.left, key=_lead_of_product)
        if not isinstance(side.prior, ProductPrior):
            return np.zeros((0, 0))
        return side.prior.axes if side is self.right else self.core.T @ side.prior.axes


class Mixing(NamedTuple):
    """The matrices that take the blocks' means, side by side, to the left and right factors.

    A factor is a `principal` axis of the fit, or else one that the prior holds independent.
    """

    left: Floats
    right: Floats
    principal: Floats

    @staticmethod
    def of(
        matrix: Data,
        blocks: Sequence[ComponentBlock],
        outliers: int,
        row_metric: RowMetric,
        column_weights: Floats,
        principal: bool,
    ) -> "Mixing":
        """The strongest factor comes first. Sizes and angles are those of the `row_metric` and
        the `column_weights`, in which a right factor has norm 1 and a positive largest entry.

        As in PCA, they are measured on the `matrix` projected on the right factors. The shrunk
        left factors would turn the axes towards whatever is least noisy.

        Components past the `outliers` may be noise alone, so they are not mixed with the others.
        `principal` asks for principal axes, whatever the priors.
        """
        right = np.hstack([block.right.mean for block in blocks])
        left = row_metric.apply(matrix @ np.linalg.pinv(right).T)
        right = right * column_weights[:, None]
        core = block_diag(*(block.core for block in blocks))
        to_right, axes = (
            np.eye(len(core)),
            np.zeros((0, 0)) if principal else blocks[0].independent_axes(),
        )
        independent = len(axes)
        to_right[:independent, :independent] = axes
        if outliers > independent:
            part = np.s_[independent:outliers]
            first, second = (np.linalg.qr(side[:, part]).R for side in (left, right))
            turn = np.linalg.svd(first @ second.T)[2].T
            to_right[part, part] = np.linalg.pinv(second) @ turn

        factors = right @ to_right
        largest = np.take_along_axis(factors, np.abs(factors).argmax(0)[None], axis=0)
        sizes = np.linalg.norm(factors, axis=0)
        to_right *= np.where(largest < 0, -1, 1) / np.where(sizes > 0, sizes, 1)
        dual = np.linalg.pinv(to_right).T
        order, mixed = np.arange(len(core)), max(outliers, independent)
        order[:mixed] = np.argsort(-np.linalg.norm(left @ dual[:, :mixed], axis=0), kind="stable")
        return Mixing(core @ dual[:, order], to_right[:, order], order >= independent)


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
