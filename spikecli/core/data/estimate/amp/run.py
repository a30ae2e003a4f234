"""Runs of AMP, each on a block of components, and the search for faint ones that it lifts out."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.data.estimate.amp.search import family_of
from spikecli.core.data.estimate.amp.start import Components
from spikecli.core.data.estimate.amp.step import Estimate, Side, State, initial_state, step
from spikecli.core.linalg.iteration import iterate
from spikecli.core.priors.from_matrix.gaussian import GaussianPrior
from spikecli.core.priors.from_matrix.product import ProductPrior
from spikecli.core.priors.from_matrix.protocol import Message, polar
from spikecli.core.rmt.outliers import bulk_edge, edge_scatter, shrinkage_factor
from spikecli.core.types import Floats, Schedule, Status

_TOLERANCE = 2e-4
"""A change per degree of freedom, on which scale PCA's own error is about 1."""
_LEAST_STEPS = 3
"""The third step holds the second search for priors, which is the first on AMP's own messages."""
_TRIAL_STEPS = 2
"""A component that AMP can find has by then reached most of its size."""
_TRIAL_SHARE = 0.5
"""The share of the size that it finally needs, which a faint component must have by then."""
_BEYOND_EDGE = 3
"""Tracy–Widom units beyond the bulk's edge, which noise reaches in under one matrix in 500."""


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


class Run(NamedTuple):
    """The `block` that was estimated from these `components`, and how its iteration ended."""

    block: ComponentBlock
    components: Components
    steps: int = 0
    status: Status = "converged"

    @staticmethod
    def of_pca(components: Components) -> "Run":
        return Run(ComponentBlock.of_pca(components), components)


def run_amp(left: Side, right: Side, components: Components, seed: int, max_steps: int) -> Run:
    """AMP, ending on the shorter side.

    Only the side that is denoised last has seen the other's final estimate. For the other, the
    factor that is reported differs from the one that was denoised by a small linear map. On the
    short side of a tall matrix, whose entries are large against their sds, that would be many sds.
    """
    if len(left.matrix) < len(right.matrix):
        run = run_amp(right, left, components.transposed(), seed, max_steps)
        return run._replace(block=run.block.transposed(), components=components)
    advance, schedule = partial(step, (left, right), seed), Schedule(max_steps, _TOLERANCE, 0.0)
    result = iterate(advance, initial_state(components), schedule, least_steps=_LEAST_STEPS)
    return Run(
        ComponentBlock.of_amp(result.state, components),
        components,
        result.iterations,
        result.status,
    )


def with_faint(
    left: Side, right: Side, run: Run, spare: Components, seed: int, max_steps: int
) -> Run:
    """The `run`, widened by the `spare` components for as long as AMP draws them out of the bulk.

    One is kept if its estimate ends as large as PCA's of a component that is plainly detected.
    Noise dies away instead, and would unsettle the others if it stayed in.
    """
    sides, least = (left, right), _least_size(*left.matrix.shape)
    priors, rank = (run.block.left.prior, run.block.right.prior), len(run.components.values)
    if rank and all(prior.structure().kind == "gaussian" for prior in priors):
        return run  # AMP is then PCA, which has had its say
    if rank > 1:  # in one dimension, the families are too alike to tell which will serve
        left, right = (
            side._replace(families=family_of(prior, side.families))
            for side, prior in zip(sides, priors, strict=True)
        )
    for index in range(len(spare.values)):
        wider = run.components.joined(spare.take(slice(index, index + 1)))
        trial = run_amp(left, right, wider, seed, min(_TRIAL_STEPS, max_steps))
        if _last_size(trial, left) < _TRIAL_SHARE * least:
            break
        trial = run_amp(*sides, wider, seed, max_steps)
        if trial.status != "converged" or _last_size(trial, left) < least:
            break
        run = trial
    return run


def _least_size(rows: int, columns: int) -> float:
    """The shrunk singular value of a component that PCA plainly detects, in unit noise."""
    edge = bulk_edge(rows, columns)
    value = np.sqrt(edge**2 + _BEYOND_EDGE * edge * edge_scatter(rows, columns))
    return float(value * shrinkage_factor(value, rows, columns))


def _last_size(run: Run, rows: Side) -> float:
    """The least singular value of the estimate, over the noise variance where its vectors live.

    Each side's mean gives it. They agree unless one side has only fitted the other's noise. Counts
    are noisier in some blocks than their rows and columns are, and AMP is drawn to those. An
    estimate there is a projection times a gain, each of which grows with the noise's sd.
    """
    left, right = (
        np.linalg.svd(side.mean, full_matrices=False) for side in (run.block.left, run.block.right)
    )
    size, heights, widths = min(left.S[-1], right.S[-1]), left.U[:, -1] ** 2, right.U[:, -1] ** 2
    own_share = size**2 * (heights @ heights) * (widths @ widths)
    return float(size / (1 + max(heights @ (rows.excess @ widths) - own_share, 0)))
