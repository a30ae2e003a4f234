"""Each channel's sampler, likelihood, score and posterior describe one law."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, logit

import spikecli
from spikecli.core.channels.channel import Channel
from spikecli.core.channels.counts import BernoulliChannel, PoissonChannel
from spikecli.core.channels.custom import CustomChannel
from spikecli.core.channels.gaussian import MissingChannel
from spikecli.core.channels.laplace import LaplaceChannel
from spikecli.core.channels.sign import SignChannel
from spikecli.core.channels.student import StudentChannel
from tests.helpers import powers


def logistic(scale=1.0):
    return spikecli.UserChannel(
        lambda s, rng: s + rng.logistic(scale=scale, size=s.shape),
        lambda y, s: (
            -2 * np.logaddexp((y - s) / (2 * scale), (s - y) / (2 * scale)) - np.log(scale)
        ),
    )


CLOSED = [MissingChannel(0.3, 0.4), SignChannel(0.3), LaplaceChannel(0.3)]
BY_QUADRATURE = [
    StudentChannel(0.3, 1),
    StudentChannel(0.3, 8),
    PoissonChannel(0.3, 2),
    BernoulliChannel(0.3, 0.3),
    CustomChannel(0.3, logistic()),
]
CHANNELS = CLOSED + BY_QUADRATURE


def name(channel):
    return type(channel).__name__


@pytest.mark.parametrize("channel", CHANNELS, ids=name)
def test_a_scored_entry_is_the_signal_plus_noise_of_the_effective_variance(channel, rng):
    s = 0.05 * rng.choice([-1, 1], 1_000_000)
    y = channel.sample(s, rng)
    factors = {channel.scored: channel.noise_factor, channel.raw: channel.raw_noise_factor}
    for transform, factor in factors.items():
        if np.isfinite(factor):
            # Five standard errors, and the first neglected order in s.
            error = 5 * (factor * channel.delta / (s @ s)) ** 0.5
            assert transform(y) @ s / (s @ s) == pytest.approx(1, abs=error + 0.05)
            assert np.var(transform(y) - s) == pytest.approx(factor * channel.delta, rel=0.025)


@pytest.mark.parametrize("channel", CHANNELS, ids=name)
@given(delta=powers(-3, 3))
def test_the_score_is_the_slope_of_the_likelihood(channel, delta):
    channel = replace(channel, delta=delta)
    y, step = channel.sample(np.zeros(50), np.random.default_rng(0)), np.array(1e-6 * delta**0.5)
    slope = (channel.log_likelihood(y, step) - channel.log_likelihood(y, -step)) / (2 * step)
    expected = delta * channel.noise_factor * slope
    assert channel.scored(y) == pytest.approx(expected, abs=1e-6 * delta**0.5)


@pytest.mark.parametrize("channel", CLOSED, ids=name)
@given(b=powers(-2, 1), seed=st.integers(0, 99))
def test_quadrature_gives_the_closed_posteriors(channel, b, seed):
    rng = np.random.default_rng(seed)
    omega = rng.standard_normal(200)
    y = channel.sample(omega + b**0.5 * rng.standard_normal(200), rng)
    _, mean, variance = channel.posterior(y, omega, b)
    _, by_rule, variance_by_rule = Channel.posterior(channel, y, omega, b)
    assert np.mean((by_rule - mean) ** 2) < 1e-3 * variance.mean()
    assert variance_by_rule.mean() == pytest.approx(variance.mean(), rel=0.01)


@pytest.mark.parametrize("channel", BY_QUADRATURE, ids=name)
@pytest.mark.parametrize(("b", "spread"), [(1, 0), (0.1, 0.9)])
def test_the_average_variance_is_the_error_of_the_posterior_mean(channel, b, spread, rng):
    omega = spread**0.5 * rng.standard_normal(100_000)
    s = omega + b**0.5 * rng.standard_normal(len(omega))
    log_z, mean, _ = channel.posterior(channel.sample(s, rng), omega, b)
    expected_log_z, expected_error = channel.averages(b, spread)
    assert np.mean((mean - s) ** 2) == pytest.approx(expected_error, rel=0.025)
    assert log_z.mean() == pytest.approx(expected_log_z, abs=0.03)


@pytest.mark.slow
@pytest.mark.parametrize("scale", [1e-2, 1, 100])
def test_a_users_channel_has_its_fisher_information(scale):
    found = spikecli.run("se", channel=logistic(scale), delta=2)
    assert found["delta_eff"] == pytest.approx(2 * 3 * scale**2, rel=3e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("sample", "log_likelihood", "message"),
    [
        (logistic(2).sample, logistic().log_likelihood, "the same law"),
        (logistic().sample, lambda y, s: -logistic().log_likelihood(y, s), "the same law"),
        (logistic().sample, lambda y, s: -((y - s * s) ** 2), "slope"),
        (lambda s, rng: rng.logistic(), logistic().log_likelihood, "one y for each s"),
    ],
)
def test_a_users_channel_must_be_one_law(sample, log_likelihood, message):
    with pytest.raises(spikecli.InputError, match=message):
        spikecli.run("se", channel=spikecli.UserChannel(sample, log_likelihood), delta=1)


@pytest.mark.slow
@pytest.mark.parametrize("rate", [0.3, 1e-2, 1e-3, 2e-5])
def test_a_users_channel_may_have_rare_events(rate):
    def chance(s):
        return expit(logit(rate) + s)

    def log_likelihood(y, s):
        return np.log(np.where(y, chance(s), 1 - chance(s)))

    def links(factor):
        return spikecli.UserChannel(
            lambda s, rng: rng.random(s.shape) < chance(factor * s), log_likelihood
        )

    found = spikecli.run("se", channel=links(1), delta=0.5 * rate * (1 - rate))
    assert [found["delta_eff"], found["raw_overlap2"]] == pytest.approx([0.5, 0.5], rel=1e-3)
    with pytest.raises(spikecli.InputError, match="the same law"):
        spikecli.run("se", channel=links(0.5), delta=1)


@pytest.mark.slow
@pytest.mark.parametrize(
    "built_in",
    [*({"channel": "student", "dof": dof} for dof in (1, 3, 4, 5, 8)), {"channel": "missing"}],
    ids=str,
)
def test_raw_pca_has_one_limit_in_a_built_in_channel_and_in_a_users_copy(built_in):
    law = StudentChannel(1, built_in["dof"]) if "dof" in built_in else MissingChannel(1, 0.5)
    copy, model = spikecli.UserChannel(law.sample, law.log_likelihood), {"prior": "rademacher"}
    ours, theirs = (
        spikecli.run("pca", score=False, delta=0.2, p=500, **model | channel)
        for channel in (built_in, {"channel": copy})
    )
    for name in ("delta_eff", "theory_overlap2", "overlap2"):
        assert theirs[name] == pytest.approx(ours[name], abs=0.01)


def test_raw_pca_finds_nothing_where_only_the_spread_follows_the_signal():
    spread = spikecli.UserChannel(
        lambda s, rng: np.exp(s) * rng.standard_normal(s.shape),
        lambda y, s: -s - (y * np.exp(-s)) ** 2 / 2,
    )
    found = spikecli.run("se", channel=spread, prior="rademacher", delta=1)
    assert (found["pca_overlap2"], found["raw_overlap2"]) == (pytest.approx(0.5, abs=0.005), 0)


@pytest.mark.slow
def test_users_channels_are_swept_beside_built_in_ones():
    found = spikecli.run("se", channel=[logistic(1), "laplace", logistic(2)], delta=1)
    assert list(found["channel"]) == ["custom", "laplace", "custom-2"]
    assert found["delta_eff"] == pytest.approx([3, 0.5, 12], rel=3e-3)


@pytest.mark.slow
def test_a_changed_channel_is_not_taken_from_a_stored_result():
    spikecli.run("se", channel=logistic(1), delta=1, out="r.h5")
    spikecli.run("se", channel=logistic(1), delta=[1, 2], out="r.h5")
    with pytest.raises(spikecli.InputError, match="settings or input files differ"):
        spikecli.run("se", channel=logistic(2), delta=[1, 2], out="r.h5")
