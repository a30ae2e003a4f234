"""AMP at rank r: on its theory, and the same from a random start as from the truth."""

import numpy as np
import pytest

from spikecli.core.amp import rows, scalar
from spikecli.core.amp.rows import VectorModel, run_uninformed
from spikecli.core.ensembles.model import Model
from spikecli.core.ensembles.network import without_layers
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.linalg.operator import dense
from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.separable import GAUSSIAN, SEPARABLE, Separable
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.rmt.geometry import Wigner
from spikecli.core.types import Schedule
from tests.helpers import aligned_mse

SCHEDULE = Schedule(300, 1e-4, 0.3)
NONE = np.zeros((2, 2))
THREE = VectorMixture.of((0.5, [1, 0], NONE), (0.3, [0, 1], NONE), (0.2, [-1, -1], np.eye(2) / 4))
SKEWED = VectorMixture.product(Separable.of((0.2, 2, 0.05), (0.8, -0.5, 0.05)), [1, 1])


def gaussian(rank):
    return VectorMixture.product(GAUSSIAN, [1] * rank)


def plant(model, p, seed, lazy=False):
    """M, U and V, with β = 2 in the Wishart model, and the generator."""
    rng, sampler = np.random.default_rng(seed), Sampler(lazy, np.float64)
    u = v = model.prior.sample(p, rng)
    if model.prior_u:
        u = model.prior_u.sample(2 * p, rng)
    noise = sampler.gaussian(2 * p, p, rng) if model.prior_u else sampler.symmetric(p, rng)
    matrix = noise.scaled((model.delta / p) ** 0.5)
    if not lazy:
        return dense(matrix.to_array() + u @ v.T / p), u, v, rng
    for left, right in zip(u.T, v.T, strict=True):
        matrix = matrix.plus_outer(left / p, right)
    return matrix, u, v, rng


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "p", "mse"),
    [
        (VectorModel(THREE, 0.3), 8000, 0.26937),
        (VectorModel(THREE, 0.5, gaussian(2)), 5000, 0.22529),
        (VectorModel(Clusters(3), 0.7), 8000, 0.51841),
        (VectorModel(gaussian(2), 0.7, Clusters(3)), 5000, 0.43455),
    ],
)
def test_seed_averages_land_on_the_theory(model, p, mse):
    """One run scatters by 4% at most, so the mean of four is held to three standard errors."""
    errors = []
    for seed in range(4):
        matrix, u, v, rng = plant(model, p, seed, lazy=True)
        result = run_uninformed(matrix, model, SCHEDULE, rng)
        assert result.status == "converged"
        labelled = isinstance(model.prior_u, Clusters)
        errors.append(
            aligned_mse(result.state.u, u) if labelled else aligned_mse(result.estimate, v)
        )
    assert np.mean(errors) == pytest.approx(mse, rel=0.06)


def test_rank_one_reaches_the_estimate_of_scalar_amp():
    prior, tight = SEPARABLE["gauss-bernoulli"](0.3), Schedule(500, 1e-10, 0.3)
    model = VectorModel(VectorMixture.product(prior, [1]), 0.02)
    matrix, _, v, _ = plant(model, 400, 0)
    plain = Model(Wigner(), without_layers(prior, 400), model.delta)
    expected = scalar.run(matrix, plain, scalar.informed_start(plain, [v[:, 0]]), tight)
    found = rows.run(matrix, model, rows.informed_start(v), tight)
    assert found.estimate[:, 0] == pytest.approx(expected.estimate, abs=1e-8)
    assert found.variance == pytest.approx(expected.variance)


@pytest.mark.slow
@pytest.mark.parametrize(
    "model",
    [
        VectorModel(SKEWED, 0.2),
        VectorModel(gaussian(2), 0.3, SKEWED),
        VectorModel(THREE, 1e-6, gaussian(2)),
    ],
    ids=["reflection", "reflection of u", "scale and rotation"],
)
@pytest.mark.parametrize("seed", range(3))
def test_a_random_start_ends_where_the_informed_one_does(model, seed):
    matrix, u, v, rng = plant(model, 300, seed)
    informed = rows.run(matrix, model, rows.informed_start(v), SCHEDULE)
    found = run_uninformed(matrix, model, SCHEDULE, rng)
    assert found.status == informed.status == "converged"
    assert aligned_mse(found.estimate, v) == pytest.approx(aligned_mse(informed.estimate, v), 0.02)
    if model.prior_u:
        assert aligned_mse(found.state.u, u) == pytest.approx(
            aligned_mse(informed.state.u, u), 0.02
        )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "p", "draws"),
    [
        (VectorModel(gaussian(19), 1e-5, Clusters(20)), 300, 5),
        (VectorModel(Clusters(20), 1e-4), 400, 30),
    ],
)
def test_no_two_groups_stay_under_one_label(model, p, draws):
    shares = []
    for seed in range(draws):
        matrix, u, _, _ = plant(model, p, seed)
        start = rows.uninformed_start(model, p, np.random.default_rng([seed, 1]))
        plain = rows.run(matrix, model, start, SCHEDULE._replace(max_steps=40))
        found = run_uninformed(matrix, model, SCHEDULE, np.random.default_rng([seed, 1]))
        shares.append([model.clusters.share_correct(one.state.sent, u) for one in (plain, found)])
    worst_plain, worst = np.min(shares, axis=0)
    assert worst_plain < worst == 1


def test_gaussian_factors_do_not_drift_in_scale():
    """The priors fix the scales to about 1/√p, which costs 1/p beside the limit Δ/β."""
    model = VectorModel(gaussian(2), 1e-3, gaussian(2))
    matrix, _, v, rng = plant(model, 500, 0)
    result = rows.run(matrix, model, rows.uninformed_start(model, 500, rng), SCHEDULE)
    assert result.status == "converged"
    assert aligned_mse(result.estimate, v) < model.delta / 2 + 1 / 500


def test_only_the_informed_start_keeps_the_clusters_in_the_hard_phase():
    model = VectorModel(Clusters(20), 1.7)
    matrix, _, v, rng = plant(model, 1500, 0)
    short = SCHEDULE._replace(max_steps=25)
    assert aligned_mse(run_uninformed(matrix, model, short, rng).estimate, v) > 0.95
    assert aligned_mse(rows.run(matrix, model, rows.informed_start(v), short).estimate, v) < 0.4


def test_an_estimate_that_dies_away_has_converged():
    model = VectorModel(SKEWED, 4.0)
    matrix, _, _, rng = plant(model, 300, 0)
    result = run_uninformed(matrix, model, SCHEDULE, rng)
    assert result.status == "converged" and np.abs(result.estimate).max() < 1e-3


def test_restarts_are_watched_and_keep_to_the_step_limit():
    model, seen = VectorModel(THREE, 1e-6, gaussian(2)), []
    matrix, _, _, rng = plant(model, 200, 0)
    endless = Schedule(55, 0, 0.3)
    result = run_uninformed(matrix, model, endless, rng, lambda count, _: seen.append(count))
    assert (result.status, result.iterations, seen) == ("iteration_limit", 55, list(range(56)))


@pytest.mark.parametrize(
    "model", [VectorModel(gaussian(2), 1), VectorModel(gaussian(3), 1, gaussian(3))]
)
def test_a_matrix_far_from_the_model_diverges(model, rng):
    result = run_uninformed(dense(1e200 * np.eye(50)), model, SCHEDULE, rng)
    assert result.status == "diverged"
