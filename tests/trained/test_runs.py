"""Generators, examples and trained weights through the commands, and the forecast."""

import json

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from spikecli.cli import terminal
from spikecli.core.amp import slack
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import Network
from spikecli.core.ensembles.randomness import why_not_random
from spikecli.core.linalg.operator import dense
from spikecli.core.priors.from_examples.mixture_fit import standardized
from spikecli.core.priors.from_examples.selection import learn_prior
from spikecli.core.priors.named.separable import SEPARABLE
from spikecli.core.rmt.geometry import Wigner
from spikecli.core.theory.forecast import Forecast
from spikecli.core.types import Schedule
from spikecli.files.saved_priors import read_prior
from spikecli.methods.build import learning
from tests.helpers import cli, overlap2, symmetric_noise
from tests.trained.decoders import LATENT, onnx_decoder, saved, sigmoid_decoder, sign_signals

P = 200
SPIKES = sign_signals(40, P, latent=12, seed=2)
WAVES = np.cos(np.outer(np.arange(1, 7), np.linspace(0, np.pi, P)))


@pytest.fixture(scope="module")
def signs(tmp_path_factory):
    """The file of a prior that was learned from signals of ±1."""
    path = tmp_path_factory.mktemp("prior") / "signs.npz"
    spikecli.run("se", examples=sign_signals(280, P, latent=12), delta=1, save_prior=path)
    return path


def bumps(count, rng):
    """Signals with no mean and a skew: a positive peak somewhere, less the average peak."""
    peaks = np.exp(-(((np.arange(P) - np.array([[25], [75], [125], [175]])) / 12) ** 2))
    peaks = standardized(peaks - peaks.mean(axis=0))
    return peaks[np.arange(count) % 4] + 0.1 * rng.standard_normal((count, P))


@pytest.mark.slow
@pytest.mark.parametrize("model", [{}, {"model": "wishart", "beta": 2, "prior_u": "rademacher"}])
def test_amp_beats_lamp_and_all_follow_their_forecasts(model, signs):
    settings = {"spikes": SPIKES, "delta": 0.6, "trials": 40, "workers": 1} | model
    result = spikecli.run(["pca", "lamp", "amp"], load_prior=signs, **settings)
    pca, lamp, amp = overlaps = result["overlap2"].mean(axis=1)
    assert pca + 0.05 < lamp < amp - 0.08
    assert overlaps == pytest.approx(result["theory_overlap2"].mean(axis=1), abs=0.03)
    assert result["mse"][2].mean() == pytest.approx(result["theory_mse"][2, 0], abs=0.03)


@pytest.mark.parametrize("prior_u", [None, "gaussian", "gauss-bernoulli"])
def test_the_forecast_for_a_known_gaussian_is_the_exact_limit(prior_u, rng):
    variances, deltas = np.repeat([0.2, 1.8], 1000), [1e-6, 0.05, 0.4]
    signals = variances**0.5 * rng.standard_normal((60, 2000))
    forecast = Forecast.of(lambda y, a: y * variances / (1 / a + variances), signals)
    model = {"model": "wishart", "beta": 3, "prior_u": prior_u} if prior_u else {}
    model |= {"sparsity": 0.5} if prior_u == "gauss-bernoulli" else {}
    exact = spikecli.run("se", prior="covariance", eigenvalues="0.2/1.8", delta=deltas, **model)
    u = SEPARABLE[prior_u](0.5) if prior_u else None
    errors = [1 - forecast.overlaps(delta, 3, u).mean() for delta in deltas]
    assert errors == pytest.approx(exact["mse_amp"], rel=0.05)


def test_se_is_the_theory_of_amp_on_held_out_signals(signs):
    settings = {"load_prior": signs, "delta": [0.3, 3]}
    se, amp = spikecli.run("se", **settings), spikecli.run("amp", trials=0, **settings)
    assert se["amp_overlap2"] == pytest.approx(amp["theory_overlap2"])
    assert se["mmse_v"] == pytest.approx(1 - se["amp_overlap2"])
    assert (se["amp_overlap2"] > se["lamp_overlap2"]).all()
    with pytest.raises(InputError, match="potential is not known"):
        spikecli.run("se", potential=True, **settings)


def test_the_slack_recovers_a_spike_off_the_range_of_the_generator(rng):
    spikes = standardized(rng.standard_normal((10, 6)) @ WAVES + rng.standard_normal((10, P)))
    settings = {"spikes": spikes, "trials": 10, "delta": 0.01}
    result = spikecli.run("amp", examples=rng.standard_normal((50, 6)) @ WAVES, **settings)
    assert result["overlap2"].min() > 0.98  # the range holds about 0.75
    assert result["overlap2"].mean() == pytest.approx(result["theory_overlap2"][0], abs=0.003)


@pytest.mark.parametrize("model", ["wigner", "wishart"])
def test_the_prior_chooses_the_sign(model, rng):
    settings = {"spikes": bumps(16, rng), "trials": 16, "delta": 0.5, "model": model}
    result = spikecli.run("amp", examples=bumps(79, rng), **settings)
    assert (np.vecdot(result["estimate"], result["spike"]) > 0).all()
    assert result["overlap2"].min() > 0.95


def test_the_informed_start_and_a_fine_tolerance_serve(signs):
    settings = {"load_prior": signs, "spikes": SPIKES, "trials": 3, "delta": 0.15, "tol": 1e-9}
    informed = spikecli.run("amp", init="informed", path=True, **settings)
    assert (informed["status"] == "converged").all()
    assert 0.95 < informed["overlap2"].min() < 1
    assert informed["overlap2_path"][:, 0] == pytest.approx(1)


def test_a_run_that_does_not_settle_returns_the_estimate_that_explains_most(signs, rng):
    model, gains = Model(Wigner(), Network(read_prior(str(signs)).prior, P), 1.0), []
    for v in SPIKES[:5]:
        matrix = np.outer(v, v) / P + symmetric_noise(P, rng) / P**0.5
        fits = []

        def watch(step, x, fits=fits, matrix=matrix):
            fits.append(2 * x @ matrix @ x - (x @ x) ** 2 / P)

        # Without damping it oscillates.
        result = slack.run(dense(matrix), model, Schedule(70, 1e-4, 0), rng, watch)
        watch(None, result.estimate)
        if result.status == "iteration_limit":
            assert fits[-1] >= max(fits[51:-1])  # the opening has ended by then
            gains.append(fits[-1] - fits[-2])
    assert max(gains) > 0.1


def test_a_spike_in_unknown_units_gets_the_size_of_the_examples_of_its_shape(signs, rng):
    def power(prior, v):
        b = 5 * prior.rho**0.5 * v + 5**0.5 * rng.standard_normal(P)
        state = slack.State(v, 0.0, message=slack.Exchange(b, 5.0, v, 0.0))
        return slack.likeliest_power(prior, state, prior.rho)

    shapes = standardized(WAVES[:3])
    examples = (shapes * [[0.7], [1], [1.5]])[np.arange(78) % 3]
    prior = learn_prior(examples + 0.02 * rng.standard_normal((78, P)))
    assert [power(prior, v) for v in shapes] == pytest.approx([0.49, 1, 2.25], rel=0.25)
    constant = read_prior(str(signs)).prior  # all of its signals have the power 1
    assert [power(constant, v) for v in SPIKES[:3]] == pytest.approx([constant.rho] * 3, rel=0.01)


@pytest.mark.slow
@pytest.mark.parametrize("rows", [None, 150])
def test_on_data_the_network_is_used_in_any_units(rows, signs, rng):
    overlaps = []
    for v in SPIKES[:2]:
        u = rng.standard_normal(rows) if rows else v
        noise = rng.standard_normal((rows, P)) if rows else symmetric_noise(P, rng)
        y = 37 * (2 * np.outer(u, v) / P**0.5 + noise)
        runs = (spikecli.run(method, data=y, load_prior=signs) for method in ("lamp", "amp"))
        overlaps.append([overlap2(result["estimate"], v) for result in runs])
    lamp, amp = np.mean(overlaps, axis=0)
    assert amp > lamp + 0.08


@pytest.mark.parametrize("rows", [None, 300])
def test_on_data_a_spike_off_the_axes_of_the_examples_has_its_whole_strength(rows, rng):
    v = standardized(rng.standard_normal((1, 6)) @ WAVES + rng.standard_normal((1, P)))[0]
    u = standardized(rng.standard_normal((1, rows)))[0] if rows else v
    noise = rng.standard_normal((rows, P)) if rows else symmetric_noise(P, rng)
    signal = 5 * np.outer(u, v) / P**0.5
    result = spikecli.run("amp", data=signal + noise, examples=rng.standard_normal((50, 6)) @ WAVES)
    # LAMP sees about two thirds of it.
    assert result["strengths"][0] == pytest.approx(25 if rows else 5, rel=0.08)


@pytest.mark.slow
def test_the_command_learns_from_a_file_as_python_does_from_the_function():
    words = "--delta", "0.01", "--trials", "5", "--json", "--no-plot"
    done = cli("lamp", "--generator", saved(onnx_decoder(returned=(-1, 1, 4, 6))), *words)
    assert "a generator of 4 x 6 values from 3" in done.stderr
    ours = spikecli.run("lamp", generator=sigmoid_decoder, latent_size=LATENT, delta=0.01, trials=5)
    overlaps = [row["overlap2"] for row in json.loads(done.stdout)]
    assert overlaps == pytest.approx(ours["overlap2"], abs=1e-4)
    assert np.mean(overlaps) > 0.95


def test_a_run_learns_once_and_lamp_only_moments(monkeypatch):
    calls = []
    for name in ("learn_moments", "learn_prior"):
        real = getattr(learning, name)
        monkeypatch.setattr(learning, name, lambda *a, f=real, n=name: calls.append(n) or f(*a))
    settings = {"examples": SPIKES, "delta": [0.5, 1], "trials": 2, "save_prior": "prior.npz"}
    result = spikecli.run(["amp", "se", "lamp", "pca"], plot=True, **settings)
    assert calls == ["learn_prior", "learn_moments"]
    assert np.isfinite(result.theory["theory_overlap2"]).all()


def test_a_point_says_what_amp_leaves_out_of_the_prior(signs):
    settings = {"load_prior": signs, "delta": 0.3, "max_iter": 3}
    plain, rotated = spikecli.run("amp", noise=["white", "quartic"], **settings)["note"]
    assert not plain and "the mixture alone" in rotated
    assumed = spikecli.run("amp", assumed_prior="rademacher", **settings)
    assert "does not use the one learned" in assumed["note"].item()


def test_slow_learning_prints_its_progress_to_a_log(monkeypatch, capsys):
    watcher = terminal.Terminal()
    with watcher.preparing():
        watcher.progress("mixture", 0.5)
        monkeypatch.setattr(terminal, "_LOG_SECONDS", -1)
        watcher.progress("network", 0.25)
    assert capsys.readouterr().err == "Learning the prior: network, 25%\n"


def test_trained_weights_are_learned_from_and_the_run_says_so(rng, monkeypatch):
    monkeypatch.setattr(learning, "_MOST_DRAWS", 200)
    weights = rng.standard_normal((P, 10)) / np.arange(1, 11)
    settings = {"weights": weights, "prior": ["linear", "sign"], "delta": 0.02, "trials": 5}
    result = spikecli.run("amp", **settings)
    assert (result["status"] != "diverged").all()
    assert result["overlap2"][1].min() > 0.98 > result["overlap2"][0].mean() > 0.7
    assert "not hold the weights of a random network" in result["note"][0, 0]
    assert "must be multiplied by √k" in result["note"][0, 0]
    with pytest.raises(InputError, match="learns several"):
        spikecli.run("amp", save_prior="prior.npz", **settings)


def test_random_weights_keep_multi_layer_amp(rng):
    settings = {"weights": rng.standard_normal((P, 50)), "delta": 1}
    result = spikecli.run("amp", **settings)
    assert "note" not in result and result["delta_c"] == pytest.approx(5)
    with pytest.raises(InputError, match="random weights need no learning"):
        spikecli.run("amp", save_prior="prior.npz", **settings)


@pytest.mark.parametrize("shape", [(2, 1), (5, 3), (20, 2), (30, 30), (20, 90), (400, 100)])
def test_chance_is_not_taken_for_training(shape, rng):
    for _ in range(10):
        for matrix in (
            rng.standard_normal(shape),
            rng.choice([-1.0, 1], shape),
            rng.laplace(size=shape),
        ):
            assert why_not_random(matrix) is None


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda w: w + 0.15, "top singular value"),
        (lambda w: w * np.geomspace(1, 3, 100), "top singular value"),
        (lambda w: np.linalg.qr(w)[0], "less alike"),
        (lambda w: w * np.resize([0.8, 1.2], (400, 1)), "rows differ"),
    ],
)
def test_structure_in_weights_is_noticed(change, reason, rng):
    assert reason in why_not_random(change(rng.standard_normal((400, 100))))
