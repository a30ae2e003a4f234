"""`rie` on simulated matrices and on the user's."""

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from spikecli.core.rmt.decomposition import Decomposition
from tests.helpers import symmetric_noise


def simulate(**settings):
    return spikecli.run("rie", **{"m": 400, "delta": 0.5, "workers": 1} | settings)


def mse(result, truth):
    return np.mean((result["estimate"] - truth) ** 2)


def wishart(m, alpha, rng):
    x = rng.standard_normal((m, round(m / alpha)))
    return x @ x.T / x.shape[1] ** 0.5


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


def test_images_are_denoised_as_well_as_by_the_oracle_either_way_round(fashion, rng):
    clean = fashion[1][:1000] / 255
    y = clean + 0.3 * rng.standard_normal(clean.shape)
    parts, result = Decomposition.of(y, False), spikecli.run("rie", data=y, delta=0.09)
    assert mse(result, clean) < 1.02 * np.mean((parts.rebuild(parts.project(clean)) - clean) ** 2)
    assert result["estimated_mse"] == pytest.approx(mse(result, clean), rel=0.03)
    turned = spikecli.run("rie", data=1000 * y.T, delta=9e4)["estimate"]
    assert np.abs(turned.T / 1000 - result["estimate"]).max() < 1e-8


def test_the_noise_is_estimated_where_a_bulk_shows_it(rng):
    clean = wishart(400, 20, rng)
    result = spikecli.run("rie", data=clean + 0.5 * symmetric_noise(400, rng))
    assert result["delta"] == pytest.approx(0.25, rel=0.03)
    assert mse(result, clean) < 0.11 * 0.25
    assert "assuming that the bulk" in result["note"].item()


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_a_full_rank_signal_needs_delta_or_a_replicate(alpha, rng, scratch):
    clean = wishart(300, alpha, rng)
    first, second = (clean + 0.1 * symmetric_noise(300, rng) for _ in range(2))
    with pytest.raises(InputError, match=r"--delta.*--replicate"):
        spikecli.run("rie", data=first, out="new/y.h5")
    assert not list(scratch.iterdir())
    result = spikecli.run("rie", data=first, replicate=second)
    assert result["delta"] == pytest.approx(0.01, rel=0.03)
    assert mse(result, clean) < 0.0051


@pytest.mark.parametrize("symmetric", [True, False])
def test_missing_entries_are_filled_better_than_by_column_means(symmetric, rng):
    clean = (
        wishart(200, 20, rng)
        if symmetric
        else rng.standard_normal((240, 8)) @ rng.standard_normal((8, 150)) / 3 + 2
    )
    y = clean + 0.3 * (symmetric_noise(200, rng) if symmetric else rng.standard_normal(clean.shape))
    gone = rng.random(y.shape) < 0.5
    y[np.triu(gone) | np.triu(gone).T if symmetric else gone] = np.nan
    result = spikecli.run("rie", data=y, delta=0.09)
    filled = spikecli.run("rie", data=np.where(np.isnan(y), np.nanmean(y, axis=0), y), delta=0.09)
    assert result["status"] == "converged"
    assert mse(result, clean) < 0.25 * mse(filled, clean)
    with pytest.raises(InputError, match=r"row \d+, column \d+ is missing.*--delta"):
        spikecli.run("rie", data=y)


def test_small_matrices_show_their_noise_only_if_their_rank_is_low(rng):
    for _ in range(60):
        y = rng.standard_normal((300, 1)) * np.sin(np.arange(100)) + rng.standard_normal((300, 100))
        assert spikecli.run("rie", data=y)["delta"] == pytest.approx(1, abs=0.05)
        with pytest.raises(InputError, match="no bulk of noise"):
            spikecli.run("rie", data=rng.standard_normal((70, 70)) @ rng.standard_normal((70, 70)))


def test_a_replicate_may_have_gaps_and_a_shifted_baseline(rng):
    clean = rng.standard_normal((120, 3)) @ rng.standard_normal((3, 80))
    first, second = clean + rng.standard_normal((2, 120, 80))
    whole = mse(spikecli.run("rie", data=first, replicate=second), clean)
    first[0, 0] = np.nan
    assert mse(spikecli.run("rie", data=first, replicate=second), clean) < 1.05 * whole
    assert spikecli.run("rie", data=first, replicate=second + 3)["delta"] == pytest.approx(
        1, rel=0.05
    )


def test_a_noise_level_that_the_spectrum_rules_out_is_named(rng):
    right, wrong = spikecli.run("rie", data=rng.standard_normal((100, 60)), delta=[1, 3]).rows()
    assert ["rules out" in row["note"] for row in (right, wrong)] == [False, True]
    assert wrong["estimated_mse"] is None


def test_a_matrix_that_is_mostly_gaps_is_still_filled(rng):
    clean = rng.standard_normal((150, 2)) @ rng.standard_normal((2, 100))
    y = np.where(
        rng.random(clean.shape) < 0.88, np.nan, clean + 0.1 * rng.standard_normal(clean.shape)
    )
    assert mse(spikecli.run("rie", data=y, delta=0.01), clean) < 0.1 * clean.var()


def test_a_triangle_stands_for_its_symmetric_matrix(rng):
    y = wishart(30, 5, rng) + symmetric_noise(30, rng)
    half = np.where(np.tri(30, dtype=bool), y, np.nan)
    found, expected = (spikecli.run("rie", data=own, delta=1)["estimate"] for own in (half, y))
    assert found == pytest.approx(expected)
