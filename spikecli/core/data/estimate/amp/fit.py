"""Factors of a whitened matrix under learned priors: the one function that callers need."""

from functools import partial
from itertools import pairwise

import numpy as np

from spikecli.core.data.estimate.amp.new_rows import BlockDenoiser, RowDenoiser, checked_gains
from spikecli.core.data.estimate.amp.output import Caveat, Factors, Mixing, factor
from spikecli.core.data.estimate.amp.run import (
    ComponentBlock,
    Run,
    run_amp,
    units_along,
    with_faint,
)
from spikecli.core.data.estimate.amp.search import Clusters, Given, families
from spikecli.core.data.estimate.amp.start import (
    Start,
    Svd,
    crowded,
    excess_noise,
    neighbour_correlations,
    with_white_bulk,
)
from spikecli.core.data.estimate.amp.step import Side
from spikecli.core.linalg.low_rank import RowMetric, Triplets
from spikecli.core.matrix.difference import Data, sum_of_squares
from spikecli.core.types import Floats

MAX_STEPS = 30
"""AMP usually settles in under ten steps, and gains nothing after this many."""
_MOST_LEARNED = 20
"""The leading components that are learned. The joint prior's cost grows as their square."""
_TRUSTED_COLOUR, _TRUSTED_CORRELATION = 0.25, 0.08
"""Beyond either, intervals cover too little. Shared noise leaks each entry of a factor into its
neighbours, which the Onsager term of independent noise does not take back."""
_LEARNABLE_COLOUR = 2.0
"""Beyond this the residual is mostly further signal, and a prior would only distort the factors."""


def fit_factors(
    matrix: Data,
    rank: int,
    *,
    symmetric: bool = False,
    seed: int = 0,
    noise: float = 1.0,
    svd: Svd | None = None,
    spare: Triplets | None = None,
    row_gains: Floats | None = None,
    column_gains: Floats | None = None,
    node_noise: Floats | None = None,
    row_metric: RowMetric | None = None,
    column_weights: Floats | None = None,
    principal: bool = False,
    left_prior: Given = None,
    right_prior: Given = None,
    max_steps: int = MAX_STEPS,
) -> Factors:
    """Estimate the signal's `rank` leading components by AMP, learning each side's prior.

    matrix: signal plus noise of about one variance, centred if need be, without gaps.
    rank: from 1 to the shorter side. Components that AMP cannot improve come from shrunk PCA.
    symmetric: whether the matrix is. The sides then share one prior and one set of gains, and
        left = right @ (a symmetric matrix), which holds the eigenvalues' signs.
    seed: for the starts of the search for clusters.
    noise: the noise sd, for a rank too high to leave a residual that shows it.
    svd: what is known of the spectrum, with `rank` leading components.
    spare: the singular triplets after those. The fit gains those that AMP draws out of the noise,
        as its `faint` components. With them, `rank` may be 0.
    row_gains, column_gains: what whitening multiplied each row and column by.
    node_noise: the noise sd left in each line of a symmetric matrix, up to a factor, if known.
    row_metric, column_weights: how the lines are measured when factors are sized, ordered and
        turned to principal axes. They do not change the estimate of the signal.
    principal: report principal axes even where the prior holds other directions independent.
    left_prior, right_prior: a known law of that side's entries, up to a scale and a shift for
        each component, or `Clusters` to have its rows grouped.
    max_steps: the limit on AMP's steps.
    """
    if max_steps < 1:
        raise ValueError(f"max_steps must be at least 1, not {max_steps}")
    _check(matrix, rank, int(spare is None), symmetric, svd, (left_prior, right_prior))
    rows, columns = matrix.shape
    row_gains = checked_gains(row_gains, rows, "row_gains")
    column_gains = checked_gains(column_gains, columns, "column_gains")
    if symmetric:
        left_prior = right_prior = right_prior or left_prior
        row_gains = column_gains = row_gains if column_gains is None else column_gains

    svd = svd or Svd.of(matrix[:], rank)
    start, correlations = Start.of(matrix, svd, noise), neighbour_correlations(matrix, svd.leading)
    caveat, given = _caveat(start, correlations), bool(left_prior or right_prior)
    learned, components = min(_learnable(start, given), rank), start.components
    leading, runs, faint = components.take(slice(learned)), [], 0
    # A faint component could not be told from what a coloured bulk or an unlearned one leaves.
    if caveat or start.coloured or min(learned, components.outliers) < rank:
        spare = None
    if learned or spare:
        white = with_white_bulk(matrix, svd, start, learned)
        excess = excess_noise(white, leading)
        if learned and crowded(excess, leading) and not start.noise_free:
            learned, caveat, spare = learned if given else 0, "crowded", None
    if learned or spare:
        known = None if node_noise is None else _unit(node_noise)
        choices = families(left_prior, rows, correlations[0])
        left = Side(white, excess, choices, _unit(row_gains), known)
        choices = families(right_prior, columns, correlations[1])
        right = Side(white.T, excess.T, choices, _unit(column_gains), known)
        run = run_amp(left, right, leading, seed, max_steps) if learned else Run.of_pca(leading)
        if spare:
            room = min(_MOST_LEARNED, rows // 2, columns // 2) - rank
            candidates = start.in_white_noise(spare.take(slice(room)))
            run = with_faint(left, right, run, candidates, seed, max_steps)
            components, faint = run.components, len(run.components.values) - rank
        runs.append(run)
    if learned < rank or not runs:
        runs.append(Run.of_pca(components.take(slice(learned, None))))
    learned, outliers = learned + faint, start.components.outliers + faint

    blocks = [run.block.symmetrised() if symmetric else run.block for run in runs]
    weights = np.ones(columns) if column_weights is None else column_weights
    row_metric = row_metric or RowMetric(np.ones(rows), np.zeros((rows, 0)))
    mixing = Mixing.of(matrix, blocks, outliers, row_metric, weights, principal)
    lefts, rights, denoisers = [], [], []
    for block, run, part in zip(blocks, runs, _parts(runs), strict=True):
        lefts.append((block.left, mixing.left[part]))
        rights.append((block.right, mixing.right[part]))
        units = units_along(block.left.basis, run.components.right, run.components.units)
        gain_unit = _gain_unit(row_gains)
        denoisers.append(BlockDenoiser.of(block.left, units, mixing.left[part], gain_unit))
    summarise = partial(factor, outliers=outliers, trusted=caveat is None)
    return Factors(
        left=summarise(lefts, np.ones(rows), isinstance(left_prior, Clusters)),
        right=summarise(rights, weights, isinstance(right_prior, Clusters)),
        outliers=outliers,
        faint=faint,
        learned=learned,
        principal=mixing.principal,
        error=_expected_error([run.block for run in runs]),
        pca_error=_expected_error([ComponentBlock.of_pca(components)]),
        noise=start.noise,
        caveat=caveat,
        steps=runs[0].steps,
        status=runs[0].status,
        denoiser=RowDenoiser(denoisers),
    )


def _parts(runs: list[Run]) -> list[slice]:
    """Where each run's components lie among all."""
    ends = np.cumsum([0, *(len(run.components.values) for run in runs)])
    return [slice(*pair) for pair in pairwise(ends)]


def _learnable(start: Start, given: bool) -> int:
    """How many leading components AMP takes on. A prior that was given is always used."""
    components = start.components
    # Within the bulk a singular vector is noise, and so would be a prior fitted to it.
    count = min(components.outliers, len(components.left) // 2, len(components.right) // 2)
    count = min(count, _MOST_LEARNED)
    if given:
        return max(count, 1)
    return 0 if start.noise_free or start.colour > _LEARNABLE_COLOUR else count


def _caveat(start: Start, correlations: Floats) -> Caveat | None:
    if start.noise_free:
        return "noise_free"
    if start.high_rank:
        return "high_rank"
    if start.colour > _TRUSTED_COLOUR or correlations.max() > _TRUSTED_CORRELATION:
        return "correlated_noise"
    return None


def _expected_error(blocks: list[ComponentBlock]) -> float:
    estimate, signal = np.sum([block.energies() for block in blocks], axis=0)
    return float(1 - estimate / signal) if signal else 1.0


def _gain_unit(gains: Floats | None) -> float | None:
    return None if gains is None else float(np.sqrt(np.mean(gains**2)))


def _unit(gains: Floats | None) -> Floats:
    """The gains as a column whose mean square is 1."""
    return np.ones((1, 1)) if gains is None else gains[:, None] / _gain_unit(gains)


def _check(
    matrix: Data,
    rank: int,
    least_rank: int,
    symmetric: bool,
    svd: Svd | None,
    priors: tuple[Given, Given],
) -> None:
    if len(matrix.shape) != 2 or min(matrix.shape) < 2 or not np.isfinite(sum_of_squares(matrix)):
        raise ValueError("the matrix must have two rows and two columns, and finite values only")
    shorter = min(matrix.shape)
    if not least_rank <= rank <= shorter:
        raise ValueError(f"the rank must be from {least_rank} to {shorter}, not {rank}")
    if symmetric and len(matrix) != matrix.shape[1]:
        raise ValueError(f"a symmetric matrix must be square, not {matrix.shape}")
    if symmetric and all(priors) and priors[0] != priors[1]:
        raise ValueError("a symmetric matrix has one factor, so it cannot have two priors")
    if svd and (svd.leading.left.shape, svd.leading.right.shape) != tuple(
        (side, rank) for side in matrix.shape
    ):
        raise ValueError(f"the SVD must hold {rank} pairs of this matrix's vectors")
    for prior, size in zip(priors, matrix.shape, strict=True):
        if isinstance(prior, Clusters) and prior.count is not None and not 0 < prior.count < size:
            raise ValueError(f"the number of clusters must be from 1 to {size - 1}")
