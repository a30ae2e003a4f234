"""`rie` on simulated matrices."""

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from tests.core.test_channels import logistic


def simulate(**settings):
    return spikecli.run("rie", **{"m": 400, "delta": 0.5, "workers": 1} | settings)


@pytest.mark.parametrize(
    "settings",
    [
        {"alpha": 1},
        {"alpha": 20, "delta": 1},
        {"alpha": 5, "delta": 1e-4},
        {"signal": "wigner"},
        {"signal": "orthogonal", "delta": 0.2},
        {"signal": np.array([0, 0, 1, 4.0])},
        {"signal": "product", "alpha": 5},
        {"signal": "product", "alpha": 2, "aspect": 0.5},
        {"signal": "product", "alpha": 8, "aspect": 2},
    ],
    ids=str,
)
def test_the_shrinkers_reach_the_mmse_and_only_the_oracle_does_better(settings):
    result = simulate(estimator=["oracle", "rie", "empirical"], trials=3, **settings)
    errors = result["mse"].mean(axis=1)
    assert errors == pytest.approx(result["mmse"][:, 0], rel=0.04)
    assert (result["mse"][0] <= result["mse"][1:]).all()
    assert errors[1:] == pytest.approx(errors[0], rel=0.02)


def test_the_mmse_crosses_over_to_that_of_rank_one():
    rows = [
        simulate(alpha=alpha, delta=alpha / 2, trials=0).rows()[0] for alpha in (10, 100, 10_000)
    ]
    assert [row["mmse"] for row in rows] == pytest.approx([0.6066, 0.7339, 0.7498], abs=1e-4)
    assert rows[-1]["rank_one_mmse"] == 0.75
    assert 1e4 * rows[-1]["rank_one_information"] == pytest.approx(np.log(2) / 2 + 1 / 8, abs=1e-6)
    assert rows[-1]["mutual_information"] == pytest.approx(
        rows[-1]["rank_one_information"], rel=1e-3
    )


def test_the_hciz_integral_starts_as_its_second_order_term():
    """For weak coupling t = 1/Δ it is t²·τ(S²)·τ(Y²)/4, up to the tilt of Y towards S."""
    result = simulate(signal="wigner", delta=1e3, trials=0)
    assert result["hciz"] == pytest.approx((1 + 1e3) / 4e6, rel=1e-3)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("channel", "delta", "error", "linear"),
    [("missing", 0.1, 0.134, 0.545), ("sign", 0, 0.148, 0.363), ("laplace", 0.5, 0.140, 0.326)],
)
def test_ep_reaches_its_prediction_far_below_order_2(channel, delta, error, linear):
    result = simulate(alpha=5, channel=channel, delta=delta, estimator=["ep", "pgy2"], m=300)
    assert result["theory_mse"] == pytest.approx([error, linear], abs=1e-3)
    assert result["mse"] == pytest.approx([error, linear], abs=0.025)
    assert set(result["status"]) == {"converged"}


@pytest.mark.parametrize(
    "settings",
    [{"alpha": 20}, {"alpha": 5, "keep": 0.3}, {"signal": "product", "alpha": 5, "aspect": 2}],
    ids=str,
)
def test_ep_is_the_default_for_missing_entries_and_converges(settings):
    (row,) = simulate(channel="missing", delta=0.1, m=300, **settings).rows()
    assert (row["estimator"], row["status"]) == ("ep", "converged")
    assert row["mse"] == pytest.approx(row["theory_mse"], rel=0.15)


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["gaussian", "missing", "sign", "laplace"])
def test_order_3_improves_on_order_2_and_has_its_tap_free_entropy(channel):
    """The limit is known to first order in alpha, so alpha is small."""
    settings = {"alpha": 0.03, "m": 600, "channel": channel, "estimator": ["pgy2", "pgy3"]}
    found, limit = simulate(trials=2, **settings), simulate(trials=0, **settings)
    assert (found["mse"][1] < found["mse"][0]).all()
    assert found["free_entropy"].mean(axis=1) == pytest.approx(limit["free_entropy"], abs=0.004)
    gap = np.diff(found["free_entropy"].mean(axis=1))
    assert gap == pytest.approx(np.diff(limit["free_entropy"]), rel=0.35)


def test_a_series_that_diverges_says_so():
    result = simulate(alpha=[0.2, 1], estimator=["pgy4", "pgy12"], m=200)
    assert result["status"].tolist() == [["converged", "converged"], ["converged", "diverged"]]
    assert result["mse"][0] == pytest.approx(result["theory_mse"][0], rel=0.03)


def test_bigamp_reports_when_it_does_not_converge():
    result = simulate(alpha=[0.5, 2, 20], estimator="bigamp", m=200, max_iter=200)
    assert result["status"].tolist() == ["converged", "iteration_limit", "converged"]
    assert result["mse"][[0, 2]] == pytest.approx([1 / 3, 0.05], abs=0.02)


@pytest.mark.parametrize("signal", [{}, {"signal": "product", "aspect": 0.5}])
def test_factors_are_found_up_to_a_rotation(signal):
    result = simulate(alpha=20, m=200, factors=True, **signal)
    assert result["factor_error"] < 0.04 < 0.9 < result["random_frame_error"]
    shapes = [result[name].shape for name in ("factor", "factor_f", "factor_x") if name in result]
    assert shapes == ([(200, 10), (10, 400)] if signal else [(200, 10)])


@pytest.mark.parametrize(
    ("settings", "listed"),
    [
        ({"channel": "sign", "estimator": "rie"}, "ep, pgy2, pgy3$"),
        ({"signal": "product", "estimator": "pgy3"}, "rie, empirical, oracle, ep, pgy2$"),
        ({"signal": "wigner", "estimator": "bigamp"}, "pgy4 and higher$"),
    ],
)
def test_an_estimator_that_does_not_apply_is_refused_with_those_that_do(settings, listed):
    with pytest.raises(InputError, match=listed):
        simulate(**settings)


@pytest.mark.slow
@pytest.mark.parametrize("channel", ["student", "poisson", "bernoulli", logistic()])
def test_every_channel_serves_rie(channel):
    result = spikecli.run("rie", channel=channel, alpha=2, delta=0.5, m=200, trials=2, workers=1)
    assert set(result["status"]) == {"converged"}
    assert result["mse"].mean() == pytest.approx(result["theory_mse"][0], rel=0.1)
