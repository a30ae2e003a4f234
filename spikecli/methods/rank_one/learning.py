"""From the settings to a learned prior: of examples, a generator, trained weights or a file."""

from functools import partial
from typing import Any

import numpy as np

from spikecli.core.priors.from_examples.mixture_fit import standardized
from spikecli.core.priors.from_examples.prior import LearnedPrior
from spikecli.core.priors.from_examples.selection import learn_moments, learn_prior
from spikecli.core.types import Floats
from spikecli.errors import InputError
from spikecli.files.generators import Generator
from spikecli.files.saved_priors import SavedPrior
from spikecli.files.table import Table
from spikecli.methods.base import Inputs
from spikecli.methods.preparation import Preparation
from spikecli.methods.rank_one import weights
from spikecli.spec.rank_one import AmpOptions, LampOptions, PcaOptions
from spikecli.spec.signals import LearningOptions

_LEAST_EXAMPLES = 3
_DRAWN_ENTRIES = 32_000_000
"""A generator gives about so many numbers, 256 MB, within these bounds on the count of signals."""
_LEAST_DRAWS, _MOST_DRAWS = 1000, 40_000
_DRAWS_PER_ENTRY = 50
"""More draws than this for each entry of a signal teach little."""
_ROUNDING = 1e-12


def signals(rows: Floats, name: str, standardize: bool, count: int | None = None) -> Floats:
    """The first `count` rows, as examples or spikes."""
    rows = rows[:count]
    empty = is_empty(rows, standardize)
    if empty.any() and (standardize or count):
        why = "constant, and cannot be standardized" if standardize else "zero"
        raise InputError(f"{name}: row {np.argmax(empty) + 1} is {why}")
    return standardized(rows) if standardize else rows


def is_empty(rows: Floats, standardize: bool) -> Floats:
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
    return weights.as_generator(options, inputs) if weights.training_note(options, inputs) else None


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
    return prior


def _draw_count(p: int) -> int:
    return int(np.clip(min(_DRAWN_ENTRIES // p, _DRAWS_PER_ENTRY * p), _LEAST_DRAWS, _MOST_DRAWS))
