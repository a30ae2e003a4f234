"""A channel that the user names for their own matrix."""

import numpy as np
import pytest

import spikecli
from tests.core.test_channels import logistic
from tests.helpers import overlap2


def spike(shape, strength, rng):
    """A signal of signs, at `strength` times PCA's threshold in unit noise, and its v."""
    u, v = (rng.choice([-1.0, 1.0], side) for side in shape)
    return strength * np.outer(u, v) / np.prod(shape) ** 0.25, v


def laplace(shape, rng):
    return rng.laplace(scale=0.5**0.5, size=shape)


@pytest.mark.slow
@pytest.mark.parametrize("known", [{}, {"delta": 1}], ids=str)
def test_the_score_finds_what_pca_cannot(known, rng):
    signal, _ = spike((600, 400), 0.95, rng)
    noisy = signal + laplace(signal.shape, rng)
    result = spikecli.run("pca", data=7 + noisy, channel="laplace", score=[True, False], **known)
    (scored, raw), signs = result.rows(), spikecli.run("pca", data=np.sign(noisy))
    # It is not told the centre, 7, and does as well as the signs about it.
    assert scored["detected"] and not raw["detected"]
    assert scored["strength"] == pytest.approx(signs["strength"], rel=0.2)
    assert [scored["delta"], scored["delta_eff"]] == pytest.approx([1, 0.5], rel=0.03)


@pytest.mark.parametrize("channel", ["laplace", "student"])
def test_scoring_neither_shrinks_a_strong_component_nor_multiplies_it(channel, rng):
    signal = 5 * np.outer(rng.standard_normal(200), rng.standard_normal(60))
    noise = laplace(signal.shape, rng) if channel == "laplace" else rng.standard_t(3, signal.shape)
    y = (signal + noise) * (units := np.geomspace(0.1, 10, 60))
    y[rng.random(y.shape) < 0.03] = np.nan
    found = spikecli.run("pca", data=y, channel=channel)
    assert found["spikes_found"] == 1
    fitted = (np.outer(found["estimate_u"], found["estimate"]) + found["mean"]) / units
    assert np.mean((fitted - signal) ** 2) < 0.05 * noise.var()


@pytest.mark.slow
def test_false_alarms_stay_rare_after_scoring(rng):
    draws = (laplace((80, 50), rng) for _ in range(100))
    p_values = [float(spikecli.run("pca", data=y, channel="laplace")["p_value"]) for y in draws]
    assert np.mean(np.less(p_values, 0.05)) <= 0.11
    assert 0.3 < np.median(p_values) < 0.75


def test_amp_finds_the_groups_of_a_block_model_in_the_signals_units(rng):
    v = rng.choice([-1.0, 1.0], 800)
    links = np.triu(rng.random((800, 800)) < 0.3 + (0.21 / 0.4 / 800) ** 0.5 * np.outer(v, v), 1)
    graph = {"data": 1.0 * (links | links.T), "channel": "bernoulli", "delta": 0.4}
    estimate = spikecli.run("amp", prior="rademacher", **graph)["estimate"]
    expected = spikecli.run("se", prior="rademacher", delta=0.4)["q_v"]
    assert overlap2(estimate, v) == pytest.approx(expected, abs=0.08)


def test_a_users_channel_scores_their_matrix(rng):
    signal, v = spike((400, 300), 3, rng)
    found = spikecli.run("pca", data=signal + rng.logistic(size=signal.shape), channel=logistic())
    assert [found["delta"], found["delta_eff"]] == pytest.approx([1, 3], rel=0.03)
    assert overlap2(found["estimate"], v) > 0.55


def test_a_users_channel_refuses_entries_that_it_cannot_tell_apart(rng):
    with pytest.raises(spikecli.InputError, match="nearly the same score"):
        spikecli.run("pca", data=20 + rng.logistic(size=(40, 30)), channel=logistic())


def test_the_verdict_quotes_the_users_entries_and_delta_and_not_the_scored_ones(rng):
    links = np.triu(rng.random((200, 200)) < 0.1, 1)
    graph = spikecli.run("pca", data=1.0 * (links | links.T), channel="bernoulli", delta=0.5)
    assert "stands apart" not in str(graph["note"])
    coded = np.where(rng.random((60, 30)) < 0.05, 9, rng.integers(3, size=(60, 30)))
    with pytest.raises(spikecli.InputError, match="--missing=9"):
        spikecli.run("pca", data=coded, channel="poisson", delta=0.5)
    counts = rng.poisson(20, (60, 30))
    counts[3, 4] = 5000
    wild = spikecli.run("pca", data=counts, channel="poisson", delta=0.5)
    assert "5000 (row 4, column 5)" in str(wild["note"])
    noise = spikecli.run("pca", data=laplace((60, 30), rng), channel="laplace", delta=1)
    assert "delta of 1 acts as a Gaussian noise variance of 0.5" in str(noise["note"])


@pytest.mark.parametrize("channel", ["laplace", "student"])
def test_rie_gains_from_the_channel_at_large_rank(channel, rng):
    signal = rng.standard_normal((150, 30)) @ rng.standard_normal((30, 120)) / 30**0.5
    noise = laplace(signal.shape, rng) if channel == "laplace" else rng.standard_t(3, signal.shape)
    y = signal + 0.6 * noise
    y[0, :5] = np.nan
    named = spikecli.run("rie", data=y, channel=channel, delta=0.36)
    plain = spikecli.run("rie", data=y, delta=0.36 * noise.var())
    error, plain_error = (np.mean((one["estimate"] - signal) ** 2) for one in (named, plain))
    assert error < 0.95 * plain_error
    assert named["estimated_mse"] == pytest.approx(error, rel=0.15)


def test_rie_in_a_channel_takes_the_settings_of_ep_and_exports_and_draws(rng):
    y = rng.standard_normal((40, 5)) @ rng.standard_normal((5, 30)) + rng.standard_t(3, (40, 30))
    known = {"data": y, "channel": "student", "delta": 1}
    result = spikecli.run("rie", estimator="ep", tol=1e-3, denoised="d.npy", out="r.h5", **known)
    assert np.load("d.npy") == pytest.approx(result["estimate"])
    assert "student channel at a delta of 1" in str(result["note"])
    assert result.plot().axes[0].images[0].get_array().shape == y.shape
    with pytest.raises(spikecli.InputError, match="ep does"):
        spikecli.run("rie", estimator="empirical", **known)


@pytest.mark.parametrize(
    ("method", "settings", "message"),
    [
        ("pca", {"channel": "poisson"}, "gives only whole numbers"),
        ("pca", {"channel": "bernoulli"}, "gives only 0 and 1"),
        ("pca", {"channel": "sign"}, "gives only -1 and 1"),
        ("pca", {"channel": "missing", "keep": 0.5}, "keep has no effect on data"),
        ("pca", {"channel": "laplace", "replicate": np.ones((20, 8))}, "leave out replicate"),
        ("rie", {"channel": "laplace", "target": "covariance"}, "to a matrix"),
        ("rie", {"channel": "student", "delta": 1e-9}, "needs a delta above"),
    ],
)
def test_a_channel_that_does_not_fit_is_refused(method, settings, message, rng):
    with pytest.raises(spikecli.InputError, match=message):
        spikecli.run(method, data=rng.standard_normal((20, 8)), **settings)
