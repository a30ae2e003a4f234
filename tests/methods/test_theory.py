"""`se` and `phase-diagram` beyond the reference tables."""

import numpy as np
import pytest

import spikecli
from spikecli.core.bayes import fixed_points

SIGN_SIGN = {"prior": "sign/sign", "hidden": 2, "alpha": 4}
MODELS = [
    {"prior": "rademacher"},
    {"prior": "bernoulli", "sparsity": 0.4},
    {"prior": "sign+0.1/linear", "hidden": 0.5, "latent": "sparse-rademacher", "sparsity": 0.5},
    {"prior": "relu", "alpha": 0},
    {"prior": "covariance", "eigenvalues": "0.2/1/3"},
]


@pytest.mark.parametrize("settings", MODELS, ids=str)
@pytest.mark.parametrize("u", [None, "gaussian", "sparse-rademacher"])
def test_the_slope_of_the_information_is_the_matrix_mmse(settings, u):
    settings = settings | ({"model": "wishart", "beta": 1.5, "prior_u": u} if u else {})
    snr = 6 + np.array([-1e-3, 0, 1e-3])
    result = spikecli.run("se", delta=1 / snr, **settings)
    rho, q = result["rho_v"][1], result["q_v"][1]
    rho_u = settings.get("sparsity", 0.1) if u == "sparse-rademacher" else 1
    expected = 1.5 * (rho_u * rho - result["q_u"][1] * q) / 2 if u else (rho**2 - q**2) / 4
    assert np.diff(result["mutual_information"][::2])[0] / 2e-3 == pytest.approx(expected, abs=1e-6)


def test_the_gaussian_overlap_is_exact_up_to_the_threshold():
    delta = np.array([1e-6, 0.5, 1 - 1e-3, 1 - 1e-5, 1, 1 + 1e-5, 1e6])
    result = spikecli.run("se", prior="gaussian", delta=delta)
    assert result["q_v"] == pytest.approx(np.maximum(1 - delta, 0), abs=1e-8)
    assert set(result["status"]) == {"converged"}


@pytest.mark.parametrize(
    ("activation", "separable"), [("linear", "gaussian"), ("sign", "rademacher")]
)
def test_no_compression_is_the_separable_prior(activation, separable):
    found, expected = (
        spikecli.run("se", delta=[0.3, 2], **own)
        for own in ({"prior": activation, "alpha": 0}, {"prior": separable})
    )
    for name in ("mmse_v", "mutual_information", "delta_c", "lamp_overlap2", "lambda_max"):
        assert found[name] == pytest.approx(expected[name], abs=1e-8)


def test_a_linear_layer_is_the_covariance_of_its_weights(rng):
    w = rng.standard_normal((600, 300))
    finite = spikecli.run("se", prior="covariance", covariance=w @ w.T / 300, delta=1)
    assert finite["q_v"] == pytest.approx(spikecli.run("se", delta=1)["q_v"], abs=0.01)


def test_definitions_in_a_spec_and_from_python_match_the_built_in_ones(scratch):
    (scratch / "own.yaml").write_text(
        "method: se\nprior: My_Leak\nlatent: coin\ndelta: 0.3\n"
        "activations:\n  my-leak: {kinks: [0], slopes: [0.2, 1], offsets: [0, 0]}\n"
        "mixtures:\n  coin: [{weight: 0.5, mean: 1}, {weight: 0.5, mean: -1}]\n"
    )
    expected = spikecli.run("se", prior="leaky-relu", latent="rademacher", delta=0.3)["q_v"]
    assert spikecli.run(spec="own.yaml")["q_v"] == pytest.approx(expected, abs=1e-9)
    function = spikecli.run(
        "se", prior=lambda x: np.maximum(x, 0.2 * x), latent="rademacher", delta=0.3
    )
    assert function["q_v"] == pytest.approx(expected, abs=1e-7)


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": "gauss-bernoulli", "delta": 0.012},
        {"prior": "sign", "model": "wishart", "delta": 0.6},
    ],
)
def test_the_potential_is_least_at_the_optimum_and_the_paths_end_at_the_fixed_points(settings):
    result = spikecli.run("se", path=True, potential=True, **settings)
    rho, potential = result["rho_v"], result["potential"]
    assert result["potential_q"][potential.argmin()] == pytest.approx(result["q_v"], abs=0.01 * rho)
    assert potential.min() == pytest.approx(result["mutual_information"], abs=2e-5)
    for path, error in (("q_v_path", "mse_amp"), ("q_v_path_informed", "mse_informed")):
        assert result.array(path, 0).data[-1] == pytest.approx(rho - result[error], abs=1e-5)


def test_the_potential_is_continuous_where_the_prior_has_two_branches():
    potential = spikecli.run("se", delta=0.7, potential=True, **SIGN_SIGN)["potential"]
    assert np.abs(np.diff(potential)).max() < 0.01 / (2 * 0.7)  # its slope is at most ρ/2Δ


def test_each_side_of_a_fold_keeps_its_own_branch():
    sides = np.array([1 - 2e-5, 1 + 2e-5])
    low = spikecli.run("se", prior="gauss-bernoulli", delta=0.009979176222 * sides)["mse_amp"]
    high = spikecli.run("se", prior="gauss-bernoulli", delta=0.01601714769 * sides)["mse_informed"]
    assert low[0] < 0.04 and 0.099 < low[1] < 0.1
    assert high[0] < 0.08 and high[1] == 0.1


def test_a_third_fixed_point_between_the_two_can_be_the_optimum():
    sparse = {"latent": "gauss-bernoulli", "sparsity": 0.02}
    result = spikecli.run("se", prior="sign/sign", hidden=10, alpha=10, delta=10, **sparse)
    assert result["mse_informed"] == 0 < result["mmse_v"] < result["mse_amp"] == 1
    assert result["mutual_information"] < 1 / 40  # that of zero overlap


def test_no_limit_is_claimed_for_lamp_on_a_deep_relu_network():
    (row,) = spikecli.run("se", prior="relu/relu", delta=1).rows()
    assert (row["lamp_overlap2"], row["lambda_max"], row["delta_c"]) == (None, None, None)


@pytest.mark.parametrize(
    "settings",
    [
        {"prior": "sign", "alpha": [0, 0.1, 2, 1000], "delta": "0.01:1000:9:log"},
        {"prior": "relu", "alpha": [0.5, 30], "delta": [0.01, 0.3, 5]},
        SIGN_SIGN | {"alpha": [3, 4], "delta": "0.3:3:12"},
        {"prior": "gauss-bernoulli", "sparsity": [0.1, 0.3], "delta": "0.005:0.1:20:log"},
        {"prior": "rademacher", "model": "wishart", "beta": [0.3, 4], "delta": "0.1:3:9"},
    ],
    ids=lambda settings: settings["prior"],
)
def test_the_diagrams_cells_agree_with_se_and_its_phases_with_its_lines(settings):
    diagram, exact = spikecli.run("phase-diagram", **settings), spikecli.run("se", **settings)
    for name in ("mmse_v", "mse_amp"):
        assert diagram[name] == pytest.approx(exact[name], abs=1e-5)
    delta = diagram["delta"]
    hard = (diagram["delta_alg"] < delta) & (delta < diagram["delta_it"])
    assert np.array_equal(diagram["phase"] == "hard", hard)
    assert np.array_equal(diagram["phase"] == "impossible", exact["q_v"] == 0)


def test_two_sign_layers_have_a_hard_phase():
    result = spikecli.run("phase-diagram", delta=[0.63, 0.635, 0.805, 0.815, 2.5], **SIGN_SIGN)
    assert result["phase"].tolist() == ["easy", "hard", "hard", "easy", "impossible"]


def test_a_cell_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(fixed_points, "_MOST_STEPS", 3)
    result = spikecli.run("phase-diagram", alpha=[1, 2], delta=[0.5, 1], out="cut.h5", plot=True)
    assert set(result["status"].flat) == {"iteration_limit"}
