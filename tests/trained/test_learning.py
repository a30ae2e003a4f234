"""The mixture's posterior, the network, and when it is kept."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d
from scipy.special import logsumexp, softmax

from spikecli.core.ensembles.gains import with_gains
from spikecli.core.ensembles.network import Network
from spikecli.core.priors.from_examples import selection as learning
from spikecli.core.priors.from_examples.correction import Correction
from spikecli.core.priors.from_examples.mixture_fit import fit_gaussian
from spikecli.core.priors.from_examples.selection import learn_prior, vouched
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from tests.helpers import powers
from tests.trained.decoders import sign_signals

P = 60
FRESH = sign_signals(300, P, seed=2)


@pytest.fixture(scope="module")
def signs():
    return learn_prior(sign_signals(150, P))


def error(prior, a, signals=FRESH):
    y = signals + np.random.default_rng(3).standard_normal(signals.shape) / a**0.5
    return np.mean((prior.estimates(y, a) - signals) ** 2)


@given(st.lists(st.integers(0, 5), min_size=1, max_size=4), powers(-2, 2), powers(-3, 3))
def test_the_posterior_is_that_of_the_full_covariances(ranks, snr, unit):
    rng, a = np.random.default_rng(0), snr / unit**2
    parts = [
        LowRankGaussian(
            unit * (5 + rng.standard_normal(5)),
            np.linalg.qr(rng.standard_normal((5, 5)))[0][:rank],
            unit**2 * (0.3 + rng.random(rank)),
            unit**2 * 0.3 * rng.random(),
        )
        for rank in ranks
    ]
    mixture = Mixture(rng.dirichlet(np.ones(len(parts))), tuple(parts))
    b = a * mixture.sample(5, rng) + a**0.5 * rng.standard_normal(5)
    logs, means, squares = [], [], []
    for weight, one in zip(mixture.weights, parts, strict=True):
        c = one.axes.T * (one.variances - one.floor) @ one.axes + one.floor * np.eye(5)
        d, r = c @ np.linalg.inv(np.eye(5) + a * c), b - a * one.mean
        exponent = (2 * b - a * one.mean) @ one.mean + r @ d @ r
        logs.append(np.log(weight) + (exponent - np.linalg.slogdet(np.eye(5) + a * c)[1]) / 2)
        means.append(one.mean + d @ r)
        squares.append(np.trace(d))
    mean = softmax(logs) @ means
    variance = softmax(logs) @ (squares + np.sum((means - mean) ** 2, axis=1)) / 5
    for rough, rounding in (False, 1e-9), (True, 2e-3):
        posterior = mixture.posterior(b[None], a, rough)
        assert posterior.mean[0] == pytest.approx(mean, abs=rounding * unit)
        assert posterior.variance[0] == pytest.approx(variance, rel=rounding)
        assert posterior.log_evidence[0] == pytest.approx(logsumexp(logs), abs=10 * rounding)


def test_the_gradients_are_those_of_the_loss(rng):
    signals = sign_signals(40, 12)
    network = Correction.untrained(fit_gaussian(signals), rng)
    layers = tuple(one + 0.05 * rng.standard_normal(one.shape) for one in network.layers)
    network, wanted = replace(network, layers=layers), rng.standard_normal((6, 12))
    rows = network.rows(signals[:6] + wanted, 0.5 * signals[:6], 1.0, np.float64)
    for layer, gradient in zip(layers, network.gradients(rows, wanted), strict=True):
        step, losses = 1e-7 * rng.standard_normal(layer.shape), []
        for move in (step, -2 * step):
            layer += move
            losses.append(np.sum((network.forward(rows).output - wanted) ** 2) / 2)
        layer += step
        assert np.vdot(gradient, step) == pytest.approx((losses[0] - losses[1]) / 2, rel=1e-4)


def test_the_network_gains_at_low_noise_and_loses_nowhere(signs):
    ratios = [error(signs, a) / error(signs.mixture, a) for a in np.geomspace(1e-4, 1e6, 11)]
    assert max(ratios) < 1.01
    assert ratios[4] < 0.85 and ratios[5] < 0.3  # A = 1 and 10


def test_fewer_examples_than_entries_still_teach_it_the_errors_on_new_signals(rng):
    signals = np.maximum(gaussian_filter1d(rng.standard_normal((300, 150)), 1), 0)
    prior, fresh = learn_prior(signals[:100]), signals[100:]
    # A network that saw the mixture's errors on its own examples gains about 10%.
    assert error(prior, 10 / prior.rho, fresh) < 0.8 * error(prior.mixture, 10 / prior.rho, fresh)


def test_the_variance_is_the_divergence_of_the_estimate(signs, rng):
    b = 2 * FRESH[0] + 2**0.5 * rng.standard_normal(P)
    probes = rng.choice([-1.0, 1.0], (200, P))
    mean, variance = signs.denoise(b, 2.0, probes)
    moved = signs.estimates((b + 0.05 * np.eye(P)) / 2, 2.0)
    assert variance == pytest.approx(np.mean(np.diag(moved) - mean) / 0.05, rel=0.05)
    assert variance < 0.8 * signs.denoise(b, 2.0)[1]


def test_a_network_that_cannot_help_is_given_up_early(rng, monkeypatch):
    monkeypatch.setattr(learning, "_PILOT_STEPS", 50)
    shares = {}
    prior = learn_prior(rng.standard_normal((600, 4)) @ rng.random((4, 4)), shares.__setitem__)
    assert prior.correction is None
    assert 0 < shares["network"] < 0.2


def test_a_harmful_network_is_not_trusted(signs):
    *trunk, last = signs.correction.layers
    last = np.hstack([-last[:, :P], last[:, P:-16], -last[:, -16:]])  # it now corrects backwards
    harmful = replace(signs, correction=replace(signs.correction, layers=(*trunk, last)))
    assert error(harmful, 3) > error(signs.mixture, 3)
    assert vouched(harmful).correction is None


def test_held_out_examples_are_unseen_and_yet_not_wasted(signs):
    examples = sign_signals(150, P)
    seen_sum = examples.sum(axis=0) - signs.held_out.sum(axis=0)
    assert signs.blinded().mean == pytest.approx(seen_sum / 120)
    assert signs.mean == pytest.approx(examples.mean(axis=0))


def test_learning_is_seeded_and_indifferent_to_units(signs):
    scaled = learn_prior(1024 * sign_signals(150, P))
    assert scaled.estimates(1024 * FRESH, 2 / 1024**2) / 1024 == pytest.approx(
        signs.estimates(FRESH, 2), abs=1e-3
    )


def test_the_network_still_helps_under_uneven_gains(signs, rng):
    gains = rng.lognormal(0, 0.4, P) * (np.arange(P) != 7)
    scaled = with_gains(Network(signs, P), gains).base
    assert error(scaled, 3, gains * FRESH) < 0.85 * error(scaled.mixture, 3, gains * FRESH)
