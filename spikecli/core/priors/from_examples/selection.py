"""From signals to a `LearnedPrior`. Every choice is made on signals that were held out."""

from dataclasses import replace

import numpy as np

from spikecli.core.priors.denoiser import TINY
from spikecli.core.priors.from_examples.correction import SNR_RANGE, TRUST_SNRS, Correction, train
from spikecli.core.priors.from_examples.mixture_fit import (
    LEAST_GAIN,
    Recipe,
    choose_recipe,
    fit_gaussian,
    hold_out,
    stream,
)
from spikecli.core.priors.from_examples.prior import LearnedPrior, Progress
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.types import Floats

HELD_OUT = 500
"""At most so many signals are held out, which puts a mean overlap within about 0.005."""
_MANY = 20_000
"""With so many signals, a mixture fits its own little better than others, and loses nothing by
those held out."""
_FOLDS = 4
_LEAST_SIGNALS, _MOST_ENTRIES = 80, 20_000
"""Fewer signals cannot vouch for a network, and a longer signal would allow it too few steps."""
_STEPS_PER_SIGNAL, _STEPS_PER_ROOT, _MOST_STEPS = 1.5, 21, 5000
"""Training ends at the least of these, for n signals, √n, and any. More would learn them by heart,
or take over a minute."""
_STEP_ENTRIES = 4_000_000
"""Steps times the signal's length, which bounds the time for long signals."""
_PILOT_STEPS = 400
"""A network that has shown no gain by then is given up."""
_TRIAL_SIGNALS = 200
"""The most held-out signals on which a network is tried at each level."""


def _silent(stage: str, share: float) -> None:
    pass


def learn_moments(signals: Floats, progress: Progress = _silent) -> LearnedPrior:
    """One Gaussian, which is all that LAMP uses."""
    progress("covariance", 0)
    whole, (seen, held) = fit_gaussian(signals), hold_out(signals, HELD_OUT)
    return LearnedPrior(Mixture.of(whole), None, held, Recipe.of(whole).mixture(seen))


def learn_prior(signals: Floats, progress: Progress = _silent) -> LearnedPrior:
    """A mixture, and its correction if that helps. The same signals always give the same prior."""
    progress("mixture", 0)
    whole = fit_gaussian(signals)
    recipe = choose_recipe(signals, whole, lambda share: progress("mixture", share))
    seen, held = hold_out(signals, HELD_OUT)
    gaussian = recipe.gaussian(seen)
    prior = LearnedPrior(recipe.mixture(seen, gaussian), None, held)
    if len(signals) >= _LEAST_SIGNALS and signals.shape[1] <= _MOST_ENTRIES and gaussian.floor:
        progress("network", 0)
        lessons = [(prior.mixture, seen)] if len(signals) >= _MANY else _crossed(recipe, seen)
        prior = _with_network(prior, gaussian, lessons, progress)
    if len(signals) >= _MANY:
        return prior
    return replace(prior, mixture=recipe.mixture(signals, whole), blind=prior.mixture)


def vouched(prior: LearnedPrior) -> LearnedPrior:
    """The prior with as much of its correction as helps held-out signals, at each noise level.

    That share is the least-squares one, within 0 and 1. A correction that gains little is dropped.
    """
    network, mixture = prior.correction, prior.blinded().mixture
    if network is None or prior.held_out is None:
        return replace(prior, correction=None)
    rng, held = stream("trust"), prior.held_out[:_TRIAL_SIGNALS]
    trust, gains = np.zeros(len(TRUST_SNRS)), np.zeros(len(TRUST_SNRS))
    for level, a in list(enumerate(TRUST_SNRS / network.variance))[1:-1]:  # nothing beyond the ends
        y = held + rng.standard_normal(held.shape) / a**0.5
        estimates = mixture.estimates(y, a)
        wanted, proposed = held - estimates, network.proposal(y, estimates, a, rough=True)
        trust[level] = np.clip(
            np.vdot(wanted, proposed) / (np.vdot(proposed, proposed) + TINY), 0, 1
        )
        errors = [np.mean(one**2) + TINY for one in (wanted, wanted - trust[level] * proposed)]
        gains[level] = np.log(errors[0] / errors[1])
    trained = np.clip(TRUST_SNRS, *SNR_RANGE) == TRUST_SNRS
    helps = gains[trained].mean() > LEAST_GAIN
    return replace(prior, correction=replace(network, trust=trust) if helps else None)


def _crossed(recipe: Recipe, signals: Floats) -> list[tuple[Mixture, Floats]]:
    """Each part of the signals, with a mixture of the other parts.

    A mixture's errors on its own signals are small, and unlike those that are to be corrected.
    """
    parts = stream("folds").permutation(len(signals)) % _FOLDS
    return [(recipe.mixture(signals[parts != i]), signals[parts == i]) for i in range(_FOLDS)]


def _with_network(
    prior: LearnedPrior,
    gaussian: LowRankGaussian,
    lessons: list[tuple[Mixture, Floats]],
    progress: Progress,
) -> LearnedPrior:
    count, rng = sum(len(signals) for _, signals in lessons), stream("training")
    by_count = min(_STEPS_PER_SIGNAL * count, _STEPS_PER_ROOT * count**0.5)
    steps = int(min(by_count, _MOST_STEPS, _STEP_ENTRIES / len(prior.mean)))
    network = Correction.untrained(gaussian, rng)
    corrected = replace(prior, correction=network)
    for step in train(network, lessons, steps, rng):
        progress("network", step / steps)
        if step == _PILOT_STEPS < steps / 2 and not vouched(corrected).correction:
            return prior
    return vouched(corrected)
