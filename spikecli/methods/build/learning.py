"""From the settings to a learned prior: of examples, a generator, trained weights or a file."""

from functools import partial
from itertools import pairwise
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np

from spikecli.core.ensembles.randomness import why_not_random
from spikecli.core.priors.from_examples.mixture_fit import standardized, stream
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.from_examples.selection import learn_moments, learn_prior
from spikecli.core.types import Floats, Mask
from spikecli.errors import InputError
from spikecli.files.generators import Generator, from_function
from spikecli.files.saved_priors import SavedPrior
from spikecli.files.table import Table
from spikecli.methods.base import Inputs, Preparation
from spikecli.methods.build import models
from spikecli.spec.rank_one import AmpOptions, EstimatorOptions, LampOptions, PcaOptions
from spikecli.spec.signals import LearningOptions

_LEAST_EXAMPLES = 3
_DRAWN_ENTRIES = 32_000_000
"""A generator gives about so many numbers, 256 MB, within these bounds on the count of signals."""
_LEAST_DRAWS, _MOST_DRAWS = 1000, 40_000
_DRAWS_PER_ENTRY = 50
"""More draws than this for each entry of a signal teach little."""
_ROUNDING = 1e-12
_SIZE_SLACK = 0.1
"""How far the log of the size of random weights may be from 0, beyond chance."""
_VERDICTS: WeakKeyDictionary[Table, str | None] = WeakKeyDictionary()
"""Every cell of a sweep asks about the same files."""


def signals(rows: Floats, name: str, standardize: bool, count: int | None = None) -> Floats:
    """The first `count` rows, as examples or spikes."""
    rows = rows[:count]
    empty = is_empty(rows, standardize)
    if empty.any() and (standardize or count):
        why = "constant, and cannot be standardized" if standardize else "zero"
        raise InputError(f"{name}: row {np.argmax(empty) + 1} is {why}")
    return standardized(rows) if standardize else rows


def is_empty(rows: Floats, standardize: bool) -> Mask:
    """Whether each row has no direction."""
    return np.ptp(rows, axis=1) == 0 if standardize else np.count_nonzero(rows, axis=1) == 0


def check(options: LearningOptions, inputs: Inputs) -> None:
    if options.examples:
        matrix = inputs[options.examples]
        matrix.require_complete("; examples must be complete")
        if len(matrix.dense) < _LEAST_EXAMPLES:
            raise InputError(
                f"{matrix.name} is {matrix.size_text}; at least {_LEAST_EXAMPLES} examples are "
                "needed, one per row",
                "examples",
            )


def source(options: Any, inputs: Inputs) -> Table | None:
    """What the prior is learned from, or was. A generator's rows are its first few signals."""
    if options.learns:
        return inputs[options.examples or options.generator or options.load_prior]
    return _as_generator(options, inputs) if training_note(options, inputs) else None


def needs_denoiser(options: LearningOptions) -> bool:
    """Whether the method needs more of a prior than its first two moments."""
    return not isinstance(options, PcaOptions | LampOptions)


def learned_prior(
    options: LearningOptions, inputs: Inputs, preparation: Preparation
) -> LearnedPrior | None:
    """The prior, if it is a learned one. Methods that need the same of it share it."""
    table = source(options, inputs)
    if table is None or isinstance(table, SavedPrior):
        return table.prior if table else None
    key = "prior", options.network_key, needs_denoiser(options)
    return preparation.once(key, partial(_learn, options, table, preparation))


def unused_part(options: LearningOptions, prior: LearnedPrior) -> str | None:
    """What AMP leaves out of a learned prior at these settings, if anything."""
    if not isinstance(options, AmpOptions) or options.data:
        return None
    if options.believed_prior or options.learns_factors:
        return "AMP has its assumed prior, and does not use the one learned from signals."
    if prior.correction and (options.is_rotated or options.blocks):
        return "Under structured noise or blocks, AMP uses the mixture alone, without the network."
    return None


def _learn(options: LearningOptions, table: Table, preparation: Preparation) -> LearnedPrior:
    rows = table.dense
    if isinstance(table, Generator):
        progress = partial(preparation.progress, "drawing signals")
        draw = partial(table.draw, _draw_count(table.shape[1]), progress)
        rows = preparation.once(("draws", options.network_key), draw)
        if options.standardize and (constant := is_empty(rows, True)).any() and not constant.all():
            preparation.say(f"Left out {constant.sum()} constant signals, which have no shape")
            rows = rows[~constant]
    rows = signals(rows, table.name, options.standardize)
    if np.ptp(rows, axis=0).max() <= _ROUNDING * np.abs(rows[0]).max():
        raise InputError(f"{table.name}: the examples are all the same", "examples")
    if not needs_denoiser(options):
        return learn_moments(rows, preparation.progress)
    prior = learn_prior(rows, preparation.progress)
    count = len(prior.mixture.components)
    mixture = f"a mixture of {count} Gaussians" if count > 1 else "one Gaussian"
    network = ", and a network that corrects it" if prior.correction else ""
    preparation.say(f"Learned from {len(rows):,} signals: {mixture}{network}")
    if options.save_prior and options.examples and prior.held_out is not None:
        preparation.say(f"The saved prior holds {len(prior.held_out):,} of the examples themselves")
    return prior


def _draw_count(p: int) -> int:
    return int(np.clip(min(_DRAWN_ENTRIES // p, _DRAWS_PER_ENTRY * p), _LEAST_DRAWS, _MOST_DRAWS))


def weight_tables(options: LearningOptions, inputs: Inputs) -> tuple[Table, ...]:
    names = None if "weights" in options.unused() else getattr(options, "weights", None)
    return tuple(inputs[name] for name in names or ())


def check_weights(options: EstimatorOptions, inputs: Inputs) -> None:
    matrices = weight_tables(options, inputs)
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
    matrices = weight_tables(options, inputs)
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


def _as_generator(options: EstimatorOptions, inputs: Inputs) -> Generator:
    check_weights(options, inputs)
    prior, matrices = models.prior_of(options, inputs), weight_tables(options, inputs)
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
