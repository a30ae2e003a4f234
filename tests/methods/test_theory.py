"""`se` and `phase-diagram` beyond the reference tables."""

import numpy as np
import pytest

import spikecli
from spikecli.core.theory import branch, fixed_points, limits
from spikecli.core.theory.thresholds import Thresholds, tricritical
from spikecli.methods.report import phases

SIGN_SIGN = {"prior": "sign/sign", "hidden": 2, "alpha": 4}
MODELS = [
    {"prior": "rademacher"},
    {"prior": "bernoulli", "sparsity": 0.4},
    {"prior": "sign+0.1/linear", "hidden": 0.5, "latent": "sparse-rademacher", "sparsity": 0.5},
    {"prior": "relu", "alpha": 0},
    {"prior": "covariance", "eigenvalues": "0.2/1/3"},
]


@pytest.mark.slow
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
    assert result["matrix_mmse"][1] * (1.5 / 2 if u else 1 / 4) == pytest.approx(expected, abs=1e-9)


def test_the_overlap_of_a_gaussian_u_is_that_of_the_left_singular_vector():
    beta, theta = 2, 1 / np.array([0.3, 1, 1.5])
    result = spikecli.run("se", prior="gaussian", model="wishart", beta=beta, delta=1 / theta)
    expected = np.maximum(beta * theta**2 - 1, 0) / (beta * theta * (theta + 1))
    assert result["overlap2_u"] == pytest.approx(expected, abs=1e-8)
    sparse = spikecli.run("se", model="wishart", prior_u="sparse-rademacher", delta=1e-3)
    assert sparse["overlap2_u"] == pytest.approx(1)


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


@pytest.mark.slow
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


@pytest.mark.slow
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


@pytest.mark.slow
def test_no_limit_is_claimed_for_lamp_on_a_deep_relu_network():
    (row,) = spikecli.run("se", prior="relu/relu", delta=1).rows()
    assert (row["lamp_overlap2"], row["lambda_max"], row["delta_c"]) == (None, None, None)


@pytest.mark.slow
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
    assert np.array_equal(diagram["phase"], exact["phase"])
    assert np.array_equal(diagram["phase"] == "impossible", exact["q_v"] == 0)


def test_two_sign_layers_have_a_hard_phase():
    result = spikecli.run("phase-diagram", delta=[0.63, 0.635, 0.805, 0.815, 2.5], **SIGN_SIGN)
    assert result["phase"].tolist() == ["easy", "hard", "hard", "easy", "impossible"]


@pytest.mark.slow
@pytest.mark.parametrize("alpha", [1.3221, 1.3226, 1.325, 1.328])
def test_the_lines_follow_a_hairpin_bend(alpha):
    """Just above α = 1.32208, AMP starts to recover the hidden layer at some small Δ."""
    lines = spikecli.run("se", prior="sign/sign", alpha=alpha, delta=1)
    deltas = np.outer([lines["delta_alg"], lines["delta_it"]], [0.999, 1.001]).ravel()
    found = spikecli.run("se", prior="sign/sign", alpha=alpha, delta=deltas)
    assert (found["mse_amp"] > found["mse_informed"]).tolist() == [False, True, True, True]
    assert (found["mse_amp"] > found["mmse_v"]).tolist() == [False, True, True, False]
    assert found["phase"].tolist() == ["easy", "hard", "hard", "easy"]


def test_a_phase_is_hard_between_its_lines_however_small_the_errors():
    found = spikecli.run("se", prior="sign/sign", alpha=1.2, delta=[0.002, 0.02, 0.2, 0.3])
    assert found["delta_alg"][0] == 0
    assert found["phase"].tolist() == ["hard", "hard", "hard", "easy"]


def test_a_cell_that_does_not_converge_says_so(monkeypatch):
    monkeypatch.setattr(fixed_points, "_MOST_STEPS", 3)
    result = spikecli.run("phase-diagram", alpha=[1, 2], delta=[0.5, 1], out="cut.h5", plot=True)
    assert set(result["status"].flat) == {"iteration_limit"}


def test_the_default_range_of_se_covers_its_lines():
    result = spikecli.run("se", prior="gauss-bernoulli", sparsity=0.01)
    assert result["delta_it"] == pytest.approx(8.4e-4, rel=0.01)
    assert result["delta"][0] < result["delta_alg"][0]
    assert result["delta"][-1] > result["delta_spinodal"][0]
    assert set(result["phase"]) == {"easy", "hard", "impossible"}


def test_se_finds_the_lines_once_for_a_model(monkeypatch):
    calls, find = [], limits.thresholds
    monkeypatch.setattr(limits, "thresholds", lambda batch: calls.append(len(batch)) or find(batch))
    monkeypatch.setattr(phases, "_remembered", {})
    monkeypatch.setattr("spikecli.methods.se.METHOD.batch_seconds", 0)
    spikecli.run("se", prior="rademacher", delta=[0.5, 1, 2], workers=1)
    assert calls == [1]


def test_a_model_whose_lines_are_lost_says_so_and_keeps_its_errors(monkeypatch):
    monkeypatch.setattr(branch, "_MOST_STEPS", 2)
    result = spikecli.run("se", prior="gaussian", model="wishart", beta=[1, 2], delta=0.5)
    assert all("are unknown" in note for note in result["note"])
    assert (result["q_v"] > 0).all()


@pytest.mark.slow
def test_the_lines_mark_each_of_two_hard_intervals():
    model = {"prior": "sign/sign", "hidden": 3.2, "alpha": 0.62, "latent": "gauss-bernoulli"}
    model["sparsity"] = 0.0092
    (row,) = spikecli.run("se", delta=1, **model).rows()
    lines = [row[name] for name in ("delta_alg", "delta_it", "delta_alg_2", "delta_it_2")]
    result = spikecli.run("se", delta=np.outer(lines, [1 - 1e-4, 1 + 1e-4]).ravel(), **model)
    assert (result["phase"] == "hard").tolist() == [False, True, True, False] * 2


def test_a_hidden_layer_can_be_the_best_that_is_recovered():
    model = {"prior": "sign/sign/sign", "hidden": "1/19", "alpha": 8, "latent": "rademacher"}
    (row,) = spikecli.run("se", delta=2, **model).rows()
    # At Δ_IT its i_RS, which is the same at every Δ, equals the 1/4Δ of zero overlap.
    assert row["delta_it"] == pytest.approx(1 / (4 * row["mutual_information"]), rel=1e-5)


@pytest.mark.slow
def test_the_tricritical_point_of_sparse_rademacher_and_the_narrow_phase_beside_it():
    settings = {"prior": "sparse-rademacher", "delta": 0.008917}
    result = spikecli.run("phase-diagram", sparsity=[0.05, 0.0963, 0.2], out="map.h5", **settings)
    assert result["phase"][1] == "hard"
    assert result["delta_alg"][1] < 0.008917 < result["delta_it"][1]
    assert result["tricritical_sparsity"] == pytest.approx(0.096416, abs=2e-6)
    assert result["tricritical_delta"] == pytest.approx(0.0089359, abs=2e-7)
    assert "tricritical_delta" not in spikecli.run(
        "phase-diagram", sparsity=[0.05, 0.0963], **settings
    )


@pytest.mark.slow
def test_a_tricritical_point_is_the_same_along_another_axis():
    model = {"prior": "sparse-rademacher", "model": "wishart", "delta": 0.1}
    first = spikecli.run("phase-diagram", sparsity=[0.02, 0.2], beta=2, **model).rows()[0]
    sparsity = first["tricritical_sparsity"]
    second = spikecli.run("phase-diagram", sparsity=sparsity, beta=[1.1, 4], **model).rows()[0]
    assert second["tricritical_beta"] == pytest.approx(2, rel=1e-3)
    assert second["tricritical_delta"] == pytest.approx(first["tricritical_delta"], rel=1e-3)


@pytest.mark.parametrize(("gap", "expected"), [(0, (2, 1)), (0.1, None)])
def test_only_a_fold_that_closes_is_a_tricritical_point(gap, expected):
    def lines(setting):
        return Thresholds(folds=((1, 1 + gap + (2 - setting) ** 1.5),) if setting < 2 else ())

    assert tricritical(lines, 1, 3.3) == (expected and pytest.approx(expected, abs=1e-5))
