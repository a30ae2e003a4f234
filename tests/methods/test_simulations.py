"""Averages over seeds of each rank-one algorithm, against its theory."""

import numpy as np
import pytest

import spikecli
from tests.helpers import one_quick_in

SIGN_SIGN = {"prior": "sign/sign", "hidden": 2, "alpha": 4}
WISHART = {"model": "wishart", "beta": 2}
SKEWED = {"mixtures": {"skew": [{"weight": 0.2, "mean": 2}, {"weight": 0.8, "mean": -0.5}]}}


def simulate(method, **settings):
    return spikecli.run(method, **{"p": 3000, "trials": 6, "workers": 1} | settings)


def assert_on_theory(result, name="mse"):
    """Within four standard errors, and 3% for the finite size."""
    found, theory = result[name], result[f"theory_{name}"][0]
    assert (
        abs(found.mean() - theory)
        < 4 * found.std(ddof=1) / len(found) ** 0.5 + 0.03 * theory + 1e-4
    )


@pytest.mark.parametrize(
    "settings",
    one_quick_in(
        4,
        [
            {"prior": "gaussian", "delta": 0.4},
            {"prior": "gauss-bernoulli", "delta": 0.003},
            {"prior": "bernoulli", "sparsity": 0.3, "delta": 0.1},
            {"prior": "covariance", "eigenvalues": "0.1/0.4/1/2.5", "delta": 0.5},
            {"prior": "linear", "delta": 1},
            {"prior": "sign", "delta": 0.6},
            {"prior": "sign", "delta": 0.6, "sampler": "dense", "p": 1500},
            {"prior": "sign", "alpha": 0, "delta": 0.4},
            {"prior": "sign+0.25", "delta": 0.5},
            {"prior": "relu", "delta": 0.3},
            {"prior": "abs", "delta": 0.1, "trials": 4},
            {"prior": "hard-tanh", "delta": 0.1, "trials": 4},
            {"prior": "tanh", "delta": 0.05, "trials": 4},
            {"prior": "relu/sign", "hidden": 3, "alpha": 6, "delta": 1},
            {"prior": "linear/sign/linear", "hidden": "2/3", "alpha": 6, "delta": 0.5},
            {"prior": "linear", "latent": "rademacher", "delta": 1},
            {"prior": "sign", "delta": 0.6} | WISHART,
            {"prior": "relu", "delta": 0.5, "prior_u": "rademacher"} | WISHART,
            {"prior": "linear", "delta": 0.01} | WISHART,
        ],
    ),
    ids=str,
)
def test_amp_follows_state_evolution(settings):
    result = simulate("amp", **settings)
    assert set(result["status"]) == {"converged"}
    assert_on_theory(result)


@pytest.mark.slow
@pytest.mark.parametrize("prior", ["linear", "sign", "relu"])
@pytest.mark.parametrize("alpha", [2, 100])
def test_amp_converges_at_small_noise_and_strong_compression(prior, alpha):
    result = simulate("amp", prior=prior, alpha=alpha, delta=0.001, p=5000, trials=3)
    assert set(result["status"]) == {"converged"}
    assert (result["mse"] <= 2 * result["theory_mse"] + 1e-9).all()


def test_amp_keeps_a_discrete_wishart_spike_at_tiny_noise():
    result = simulate("amp", model="wishart", prior="sparse-rademacher", delta=1e-4, trials=12)
    assert result["mse"].max() < 1e-9


def test_amp_finds_the_sign_of_a_skewed_spike():
    assert (
        simulate("amp", prior="skew", delta=0.1, p=1200, max_iter=60, **SKEWED)["mse"].max() < 0.01
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings", [SIGN_SIGN | {"delta": 0.78}, {"prior": "gauss-bernoulli", "delta": 0.013}], ids=str
)
def test_only_the_informed_start_finds_the_upper_branch_of_a_hard_phase(settings):
    result = simulate(
        "amp", init=["uninformed", "informed"], p=20_000, trials=3, max_iter=100, **settings
    )
    uninformed, informed = np.median(result["mse"], axis=1)
    assert (uninformed, informed) == pytest.approx(
        result["theory_mse"][:, 0], abs=0.25 * (uninformed - informed)
    )
    assert uninformed > informed + 0.04


def test_undamped_steps_follow_the_path_of_state_evolution():
    result = simulate(
        "amp", prior="relu", delta=0.3, p=20_000, damping=0, path=True, trials=4, max_iter=6
    )
    assert result["overlap2_path"].mean(axis=0) == pytest.approx(
        result["theory_overlap2_path"][0], abs=0.02
    )


def test_heavy_damping_does_not_pass_for_convergence():
    result = simulate("amp", prior="sign", delta=1, damping=0.99999, max_iter=40, trials=1)
    assert result["status"] == "iteration_limit"


def test_amp_stops_at_its_memory_budget_and_says_so():
    (row,) = simulate("amp", prior="sign", delta=1.8, p=10_000, memory=0.025, trials=1).rows()
    assert (row["status"], row["iterations"] < 120) == ("iteration_limit", True)
    assert "memory" in row["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("method", "settings"),
    [
        ("pca", {"prior": "sign", "delta": 0.4}),
        ("pca", {"prior": "relu", "delta": 0.2} | WISHART),
        ("pca", {"prior": "gaussian", "delta": 0.03, "prior_u": "sparse-rademacher"} | WISHART),
        ("lamp", {"prior": "linear", "delta": 1}),
        ("lamp", {"prior": "sign", "delta": 0.7}),
        ("lamp", {"prior": "relu", "delta": 0.3}),
        ("lamp", {"prior": "bernoulli", "sparsity": 0.3, "delta": 0.1}),
        ("lamp", {"prior": "covariance", "eigenvalues": "0/0.4/2.6", "delta": 0.7}),
        ("lamp", SIGN_SIGN | {"delta": 0.5}),
        ("lamp", {"prior": "sign", "delta": 0.7} | WISHART),
    ],
    ids=str,
)
def test_spectral_methods_reach_their_limits(method, settings):
    result = simulate(method, **settings)
    for name in ("overlap2", "mse", "mse_unit"):
        assert_on_theory(result, name)


def test_lamp_is_right_where_the_printed_shift_fails():
    result = simulate("lamp", delta=0.01, p=1000, trials=16)
    assert result["overlap2"].min() > 0.99
    assert 3 <= np.sum(result["eigenvalue"] == 0) <= 13


def test_lamp_beats_pca_on_a_deep_relu_network_and_claims_no_limit():
    result = simulate(["pca", "lamp"], prior="relu/relu", delta=0.1, trials=2)
    assert result["overlap2"][1].min() > 0.5 > 0.05 > result["overlap2"][0].max()
    assert np.isnan(result["theory_mse"][1]).all()


def test_lamp_says_when_it_is_pca():
    result = simulate(["pca", "lamp"], prior="rademacher", delta=0.3, p=300, trials=1)
    assert result["overlap2"][0] == pytest.approx(result["overlap2"][1])
    assert "same as PCA" in result["note"][1]


@pytest.mark.parametrize(
    "settings", [{"prior": "linear", "delta": 2}, SIGN_SIGN | WISHART | {"delta": 1}], ids=str
)
def test_the_sampled_spectrum_follows_the_limiting_density(settings):
    result = simulate("lamp", spectrum=True, p=600, trials=1, **settings)
    grid, values = result["density_grid"], result["spectrum"]
    limit = np.cumsum(result["density"]) * (grid[1] - grid[0])
    sampled = np.searchsorted(np.sort(values[values != 0]), grid) / len(values)
    assert np.abs(limit - sampled).max() < 0.02
    assert result["eigenvalue_2"] == pytest.approx(result["lambda_max"], abs=0.1)


def test_methods_share_an_instance_given_by_its_weights(rng):
    weights = rng.standard_normal((400, 100))
    result = spikecli.run(["lamp", "amp", "pca"], weights=weights, delta=1, trials=4)
    assert np.corrcoef(result["overlap2"])[0, 1] > 0.99  # as p grows, the two are one estimator
    assert result["delta_c"] == pytest.approx(5)


@pytest.mark.slow
def test_figure_4_and_the_mixture_on_real_images(fashion):
    train, test = fashion
    result = spikecli.run(
        ["pca", "lamp", "amp"],
        examples=train[:6000],
        spikes=test[:40],
        standardize=True,
        delta=1,
        trials=40,
        workers=1,
    )
    pca, lamp, amp = result["overlap2"].mean(axis=1)
    assert pca == pytest.approx(0.09, abs=0.04)
    assert lamp == pytest.approx(0.85, abs=0.03)
    assert amp > lamp + 0.025


def test_a_hundred_examples_are_enough_for_lamp(fashion):
    train, test = fashion
    result = spikecli.run(
        "lamp", examples=train[:100], spikes=test, standardize=True, delta=0.1, trials=20
    )
    assert result["overlap2"].mean() > 0.92
