"""The fitted factors: the mixing that makes them of the blocks, and their uncertainties."""

from collections.abc import Sequence
from typing import Literal, NamedTuple

import numpy as np
from scipy.linalg import block_diag

from spikecli.core.data.estimate.amp.new_rows import RowDenoiser
from spikecli.core.data.estimate.amp.run import ComponentBlock
from spikecli.core.data.estimate.amp.step import Estimate
from spikecli.core.linalg.low_rank import RowMetric
from spikecli.core.matrix.difference import Data
from spikecli.core.priors.from_matrix.gaussian import single_part
from spikecli.core.priors.from_matrix.joint import JointPrior
from spikecli.core.priors.from_matrix.protocol import Structure
from spikecli.core.types import Floats, Indices, Mask, Status

PRESENT = 0.2
"""An entry counts as really there if it exceeds this share of its factor's root mean square."""
_TINY = 1e-300
Caveat = Literal["noise_free", "crowded", "correlated_noise", "high_rank"]
"""Why a fit does less than usual. Each leaves it without `sd` and `sure`.

noise_free: the matrix has exactly this rank, and the factors are those of its SVD.
crowded: the components sit on the noisiest entries, so no prior was learned.
correlated_noise: neighbours share their noise, or the residual's spectrum is far from white.
    If it is very far, no prior was learned.
high_rank: the rank is over half the shorter side, which leaves too little to check the noise.
"""


class Groups(NamedTuple):
    """Each row's likeliest cluster, numbered from the largest, and the chance that it is right."""

    labels: Indices
    probability: Floats


class Factor(NamedTuple):
    """One side of the fit. `mean`, `sd` and `sure` are (row, component).

    The truth that they speak of is the signal's factor in the mixing that was reported:
    U* = S·V·(VᵀV)⁻¹ for the left side, and V* = Sᵀ·U·(UᵀU)⁻¹ for the right.

    mean: the posterior mean.
    sd: the posterior sd, or None where the fit has a caveat.
    sure: the chance that an entry has the sign shown and is not negligible, or None likewise.
    accuracy: each component's expected cos² with the truth, or 0 if it lies in the noise's bulk.
        Its `sure` is then 0 too, and its `sd` no more than a guess.
    structure: what the prior of the learned components looks like.
    groups: the rows' clusters, if those were asked for or found.
    """

    mean: Floats
    sd: Floats | None
    sure: Floats | None
    accuracy: Floats
    structure: Structure
    groups: Groups | None


class Factors(NamedTuple):
    """A fit of the matrix's signal as left.mean @ right.mean.T.

    Right factors, times the column weights, have norm 1.

    faint: how many components the fit gained from the spare ones. They count among the `learned`,
        and as many of the weakest factors stand for them.
    learned: how many leading components AMP estimated. The others are those of shrunk PCA.
    principal: whether each factor is a principal axis of the fit, and not one of a product prior.
    error, pca_error: the expected ‖Ŝ − S‖²/‖S‖² of this fit, and of shrunk PCA.
    steps, status: how AMP ended. If it diverged, the fit is that of its last sound step.
    denoiser: the left factors of new rows.
    """

    left: Factor
    right: Factor
    faint: int
    learned: int
    principal: Mask
    error: float
    pca_error: float
    caveat: Caveat | None
    steps: int
    status: Status
    denoiser: RowDenoiser


def factor(
    blocks: Sequence[tuple[Estimate, Floats]],
    weights: Floats,
    grouped: bool,
    outliers: int,
    trusted: bool,
) -> Factor:
    """One side of all blocks, each given as its estimate and its share in every factor.

    `accuracy` is that of the rows times `weights`.
    """
    mean, variance, unresolved, sure = _summary(blocks, trusted)
    energy = weights**2 @ mean**2
    accuracy = energy / (energy + weights**2 @ variance + _TINY)
    accuracy[outliers:] = sure[:, outliers:] = 0
    leading = blocks[0][0]
    structure, groups = leading.prior.structure(), None
    if isinstance(leading.prior, JointPrior) and (grouped or structure.kind == "clustered"):
        groups = _groups(leading.prior.memberships(leading.message))
        structure = Structure("clustered", count=leading.prior.mixture.clusters)
    if not trusted:
        return Factor(mean, None, None, accuracy, structure, groups)
    return Factor(mean, np.sqrt(variance + unresolved), sure, accuracy, structure, groups)


def _summary(
    blocks: Sequence[tuple[Estimate, Floats]], with_sure: bool
) -> tuple[Floats, Floats, Floats, Floats]:
    """Each entry's mean, variance, unresolved variance and `sure`. Later blocks are Gaussian."""
    from scipy.special import ndtr

    (leading, directions), *others = blocks
    own_mean, noise = leading.mean @ directions, leading.noise
    mean = own_mean + sum(block.mean @ share for block, share in others)
    added = sum(single_part(block.posterior, share).variance for block, share in others)
    spread = sum(np.diag(share.T @ block.posterior.covariance @ share) for block, share in blocks)
    least = PRESENT * np.sqrt(np.mean(mean**2, axis=0) + spread / len(mean))
    variance, unresolved, sure = np.zeros((3, *mean.shape))
    for part in leading.prior.parts(leading.message, directions):
        offset, width = noise * part.mean - own_mean, noise**2 * part.variance + added + _TINY
        variance += part.weight * (width + offset**2)
        unresolved += part.weight * noise**2 * part.unresolved
        if with_sure:
            sure += part.weight * ndtr(((mean + offset) * np.sign(mean) - least) / np.sqrt(width))
    return mean, variance, unresolved, np.minimum(sure, 1)


def _groups(memberships: Floats) -> Groups:
    sizes = np.bincount(memberships.argmax(1), minlength=memberships.shape[1])
    by_size = memberships[:, np.argsort(-sizes, kind="stable")]
    return Groups(by_size.argmax(1), by_size.max(1))


class Mixing(NamedTuple):
    """The matrices that take the blocks' means, side by side, to the left and right factors.

    A factor is a `principal` axis of the fit, or else one that the prior holds independent.
    """

    left: Floats
    right: Floats
    principal: Mask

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
        to_right = np.eye(len(core))
        axes = np.zeros((0, 0)) if principal else blocks[0].independent_axes()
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
