"""Weight files: checking them, and taking trained ones for a generator."""

from itertools import pairwise
from weakref import WeakKeyDictionary

import numpy as np

from spikecli.core.ensembles.randomness import why_not_random
from spikecli.core.priors.from_examples.mixture_fit import stream
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.generators import Generator, from_function
from spikecli.files.table import Table
from spikecli.methods.base import Inputs
from spikecli.methods.rank_one import models
from spikecli.spec.rank_one import EstimatorOptions
from spikecli.spec.signals import LearningOptions

_SIZE_SLACK = 0.1
"""How far the log of the size of random weights may be from 0, beyond chance."""
_VERDICTS: WeakKeyDictionary[Table, str | None] = WeakKeyDictionary()
"""Every cell of a sweep asks about the same files."""


def tables_of(options: LearningOptions, inputs: Inputs) -> tuple[Table, ...]:
    names = None if "weights" in options.unused() else getattr(options, "weights", None)
    return tuple(inputs[name] for name in names or ())


def check(options: EstimatorOptions, inputs: Inputs) -> None:
    matrices = tables_of(options, inputs)
    if len(matrices) != (depth := options.prior.count("/") + 1):
        raise InputError(
            f"the prior '{options.prior}' has {depth} layer(s), for {len(matrices)} weight file(s)",
            "weights",
        )
    for below, above in pairwise(matrices):
        if above.shape[1] != len(below.dense):
            raise InputError(
                f"{above.name} is {above.size_text} and cannot follow {below.name}, which is "
                f"{below.size_text}; weights are outputs x inputs, the input layer first",
                "weights",
            )
    for matrix in matrices:
        matrix.require_complete()
    if training_note(options, inputs):
        return
    for matrix in matrices:
        if not _has_unit_size(matrix):
            raise InputError(
                f"the entries of {matrix.name} have size {_size(matrix):.3g}, and the model needs "
                "1: a layer computes φ(Wh/√k), and does the dividing itself",
                "weights",
            )
    if options.save_prior:
        raise InputError("save_prior has no effect: random weights need no learning", "save_prior")


def training_note(options: LearningOptions, inputs: Inputs) -> str | None:
    """Why the prior is learned from the network's draws; None unless it has trained weights."""
    matrices = tables_of(options, inputs)
    trained = next(filter(_why_not_random, matrices), None)
    if trained is None:
        return None
    note = (
        f"{trained.name} does not hold the weights of a random network: "
        f"{_why_not_random(trained)}. So the prior is learned from the network's draws."
    )
    if odd := [matrix for matrix in matrices if not _has_unit_size(matrix)]:
        note += (
            f"\nThe entries of {odd[0].name} have size {_size(odd[0]):.3g}. A layer computes "
            "φ(Wh/√k), so weights that were trained for φ(Wh) must be multiplied by √k."
        )
    return note


def as_generator(options: EstimatorOptions, inputs: Inputs) -> Generator:
    check(options, inputs)
    prior, matrices = models.prior_of(options, inputs), tables_of(options, inputs)
    latent_size, rng = matrices[0].shape[1], stream("network")

    def decode(blank: Floats) -> Floats:
        """The latent vectors are drawn here, since their prior need not be Gaussian."""
        levels = prior.latent.sample(blank.size, rng).reshape(blank.shape)
        for layer, matrix in zip(prior.layers, matrices, strict=True):
            fields = levels @ matrix.dense.T / matrix.shape[1] ** 0.5
            levels = layer.apply(fields.ravel(), rng).reshape(fields.shape)
        return levels

    return from_function(decode, f"the network of {matrices[-1].name}", latent_size)


def _why_not_random(matrix: Table) -> str | None:
    if matrix not in _VERDICTS:
        matrix.require_complete()
        _VERDICTS[matrix] = why_not_random(matrix.dense)
    return _VERDICTS[matrix]


def _size(matrix: Table) -> float:
    return float(np.linalg.norm(matrix.dense) / matrix.dense.size**0.5)


def _has_unit_size(matrix: Table) -> bool:
    return bool(abs(np.log(_size(matrix) + 1e-300)) <= _SIZE_SLACK + 3 / matrix.dense.size**0.5)
