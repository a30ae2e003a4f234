"""Example signals as an input, and the table in which a learned prior is saved.

The table has a row for each component: its weight, its floor, its mean. After it comes a row for
each of its axes: zero, the variance, the unit vector.
"""

from collections.abc import Callable

import numpy as np

from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.priors.learned import standardized
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.table import Table
from spikecli.methods.base import Inputs
from spikecli.spec.rank_one import EstimatorOptions

_LEAST_EXAMPLES = 3


def signals(matrix: Table, standardize: bool, count: int | None = None) -> Floats:
    """The first `count` rows, as examples or spikes."""
    rows = matrix.dense[:count]
    empty = np.ptp(rows, axis=1) == 0 if standardize else ~rows.any(axis=1)
    if empty.any() and (standardize or count):
        why = "constant, and cannot be standardized" if standardize else "zero"
        raise InputError(f"{matrix.name}: row {np.argmax(empty) + 1} is {why}")
    return standardized(rows) if standardize else rows


def check_examples(matrix: Table) -> None:
    matrix.require_complete("; examples must be complete")
    if len(matrix.dense) < _LEAST_EXAMPLES:
        raise InputError(
            f"{matrix.name} is {matrix.size_text}; at least {_LEAST_EXAMPLES} examples are "
            "needed, one per row",
            "examples",
        )


def learned_prior(
    options: EstimatorOptions, inputs: Inputs, fit: Callable[[Floats], Mixture]
) -> Mixture:
    if not options.examples:
        return from_table(inputs[options.load_prior or ""])
    examples = signals(inputs[options.examples], options.standardize)
    if np.ptp(examples, axis=0).max() <= 1e-12 * np.abs(examples[0]).max():
        raise InputError(f"{options.examples}: the examples are all the same", "examples")
    return fit(examples)


def to_table(prior: Mixture) -> Floats:
    rows = []
    for weight, one in zip(prior.weights, prior.components, strict=True):
        rows.append(np.concatenate([[weight, one.floor], one.mean])[None])
        rows.append(np.column_stack([0 * one.variances, one.variances, one.axes]))
    return np.concatenate(rows)


def check_table(matrix: Table) -> None:
    table = matrix.dense
    weights = table[:, 0]
    axes = table[weights == 0, 2:]
    if not (
        table.shape[1] > 2
        and weights[0] > 0
        and table[:, :2].min() >= 0
        and np.isclose(weights.sum(), 1)
        and np.allclose(np.vecdot(axes, axes), 1)
    ):
        raise InputError(f"{matrix.name} is not a prior that --save-prior wrote", "load_prior")


def from_table(matrix: Table) -> Mixture:
    table, weights = matrix.dense, matrix.dense[:, 0]
    parts = np.split(table, np.flatnonzero(weights)[1:])
    components = (
        LowRankGaussian(t[0, 2:].copy(), t[1:, 2:].copy(), t[1:, 1].copy(), t[0, 1]) for t in parts
    )
    return Mixture(weights[weights > 0], tuple(components))
