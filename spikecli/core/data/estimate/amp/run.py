"""A run of AMP, and the search for components that only their structure lifts out of the noise."""

from functools import partial
from typing import NamedTuple

import numpy as np

from spikecli.core.data.estimate.amp.blocks import ComponentBlock
from spikecli.core.data.estimate.amp.search import family_of
from spikecli.core.data.estimate.amp.start import Components
from spikecli.core.data.estimate.amp.step import Side, initial_state, step
from spikecli.core.linalg.iteration import iterate
from spikecli.core.rmt.outliers import bulk_edge, shrinkage_factor
from spikecli.core.types import Schedule, Status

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
    value = np.sqrt(edge**2 + _BEYOND_EDGE * edge * (rows**-0.5 + columns**-0.5) ** (1 / 3))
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
