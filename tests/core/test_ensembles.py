import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.stats import ks_2samp, kstest

import spikecli
from spikecli.core.ensembles.lazy import lazy_gaussian, lazy_symmetric
from spikecli.core.ensembles.network import random_network
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.priors.named.activations import ACTIVATIONS
from spikecli.core.priors.named.generative import Layer, LayeredPrior
from spikecli.core.priors.named.separable import GAUSSIAN

SAMPLERS = [Sampler(lazy, np.float64) for lazy in (False, True)]


@pytest.mark.parametrize("sampler", SAMPLERS)
@given(
    rows=st.integers(1, 12), columns=st.integers(1, 12), sides=st.lists(st.booleans(), max_size=30)
)
def test_products_in_any_order_come_from_one_matrix(sampler, rows, columns, sides):
    rng = np.random.default_rng(len(sides))
    operator = sampler.gaussian(rows, columns, rng)
    asked = [
        (
            side,
            x := rng.standard_normal(rows if side else columns),
            (operator.T if side else operator) @ x,
        )
        for side in sides
    ]
    matrix = np.array([operator @ unit for unit in np.eye(columns)]).T
    for side, x, answer in asked:
        assert answer == pytest.approx((matrix.T if side else matrix) @ x, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize("sampler", SAMPLERS)
def test_symmetric_noise_has_variance_one_off_the_diagonal_and_two_on_it(sampler, rng):
    noise = sampler.symmetric(400, rng)
    x = rng.standard_normal(400)
    for _ in range(20):  # queries that depend on the answers, as an algorithm's do
        x = np.tanh(noise @ x)
    matrix = np.array([noise @ unit for unit in np.eye(400)])
    assert matrix == pytest.approx(matrix.T, abs=1e-9)
    assert kstest(matrix[np.triu_indices(400, 1)], "norm").pvalue > 1e-3
    assert kstest(np.diag(matrix) / np.sqrt(2), "norm").pvalue > 1e-3


def test_a_first_query_sees_the_diagonals_variance(rng):
    x = np.array([0.6, 0.8, 0.0])
    draws = [x @ (lazy_symmetric(3, rng, np.float64) @ x) for _ in range(2000)]
    assert kstest(np.array(draws) / np.sqrt(2), "norm").pvalue > 1e-3


def test_single_precision_stays_linear_as_the_queries_converge(rng):
    """The queries of a converging iteration differ by less and less, down to rounding."""
    operator = lazy_gaussian(3000, 200_000, rng, np.float32)
    target = rng.standard_normal(200_000)
    queries = [target + 0.5**step * rng.standard_normal(200_000) for step in range(40)]
    answers = [operator @ x for x in queries]
    for x, answer in zip(queries, answers, strict=True):
        assert np.linalg.norm(operator @ x - answer) < 3e-4 * np.linalg.norm(answer)
    assert np.mean(answers[-1] ** 2) / (target @ target) == pytest.approx(1, abs=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("model", ["wigner", "wishart"])
def test_amp_has_one_distribution_under_both_samplers(model):
    settings = {"prior": "sign", "delta": 0.7, "p": 60, "max_iter": 6, "trials": 250}
    overlaps = [
        spikecli.run("amp", model=model, sampler=sampler, seed=seed, workers=1, **settings)[
            "overlap2"
        ]
        for seed, sampler in enumerate(("dense", "lazy"))
    ]
    assert ks_2samp(*overlaps).pvalue > 1e-3


def network(names, widths, p, rng):
    prior = LayeredPrior(GAUSSIAN, tuple(Layer(ACTIVATIONS[name]()) for name in names), widths)
    return random_network(prior, p, SAMPLERS[0], rng)


def test_the_deep_sign_threshold_is_the_sampled_mean_square_overlap(rng):
    net = network(["sign", "sign"], (10, 10), 600, rng)
    spikes = np.array([net.sample(rng)[-1] for _ in range(1500)])
    sampled = np.mean((spikes @ spikes.T)[np.triu_indices(1500, 1)] ** 2) / 600
    assert net.prior.chi == pytest.approx(1 + 4 / np.pi**2 + 10 * (4 / np.pi**2) ** 2)
    assert sampled == pytest.approx(net.prior.chi, rel=0.05)  # the printed formula gives 5.2


@pytest.mark.slow
@pytest.mark.parametrize(
    "names", [["linear"], ["sign", "tanh"], ["relu", "relu"], ["relu", "sign"]]
)
def test_lamps_factor_gives_the_second_moment_of_the_spikes(names, rng):
    net = network(names, (1,) * len(names), 120, rng)
    moment = net.second_moment()
    spikes = np.array([net.sample(rng)[-1] for _ in range(8000)])
    sampled = spikes.T @ spikes / len(spikes)
    apart = ~np.eye(120, dtype=bool)
    assert np.linalg.norm((moment.to_array() - sampled)[apart]) < 0.25 * np.linalg.norm(
        sampled[apart]
    )
    assert np.trace(moment.to_array()) == pytest.approx(np.trace(sampled), rel=0.05)
    x, y = rng.standard_normal(120), rng.standard_normal(moment.factor.shape[1])
    assert x @ (moment.factor @ y) == pytest.approx((moment.factor.T @ x) @ y)
