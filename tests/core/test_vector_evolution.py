"""The limits at rank r, against an independent implementation and against rank one."""

import numpy as np
import pytest

from spikecli.core.priors.named.clusters import Clusters
from spikecli.core.priors.named.generative import LayeredPrior
from spikecli.core.priors.named.separable import GAUSSIAN, SEPARABLE
from spikecli.core.priors.named.vector import VectorMixture
from spikecli.core.theory import fixed_points, vector_evolution
from spikecli.core.theory.state_evolution import make_batch
from spikecli.core.theory.thresholds import thresholds
from spikecli.core.theory.vector_evolution import VectorLimit, solve

NONE = np.zeros((2, 2))
SPARSE = VectorMixture.of((0.7, [0, 0], NONE), (0.3, [0, 0], [[1, 0.3], [0.3, 0.6]]))
THREE = VectorMixture.of((0.5, [1, 0], NONE), (0.3, [0, 1], NONE), (0.2, [-1, -1], np.eye(2) / 4))
RADEMACHER = SEPARABLE["rademacher"](1)
product = VectorMixture.product


def mean_error(error):
    return np.trace(error) / len(error)


def scalar_batch(prior, deltas, u=None, beta=1.0):
    count = len(deltas)
    return make_batch([LayeredPrior(prior)] * count, u, np.full(count, beta), np.array(deltas))


def ends(lines):
    """Δ_alg and Δ_IT of each hard interval, and then Δ_spinodal."""
    return np.append(lines.hard, lines.spinodal)


def cluster_batch(groups, delta, beta=None):
    labels = Clusters(groups).per_dimension
    return scalar_batch(GAUSSIAN, [delta], labels, beta) if beta else scalar_batch(labels, [delta])


@pytest.mark.parametrize(
    ("limit", "delta", "delta_c", "mse", "information"),
    [
        (VectorLimit(SPARSE), 0.06, 0.1212199384, 0.1195110502, 0.5054551247),
        (VectorLimit(THREE), 0.3, np.nan, 0.2693687826, 0.5980490524),
        (VectorLimit(THREE, product(GAUSSIAN, [1, 1]), 2), 0.5, np.nan, 0.2252850004, 2.287475804),
    ],
)
def test_mixtures_match_the_reference(limit, delta, delta_c, mse, information):
    (solution,) = solve(limit, [delta])
    assert solution.converged
    assert [mean_error(point.error) for point in solution] == pytest.approx([mse] * 3, abs=1e-8)
    assert solution.optimal.information == pytest.approx(information, abs=1e-8)
    assert limit.delta_c == pytest.approx(delta_c, abs=1e-9, nan_ok=True)


@pytest.mark.parametrize("u", [None, GAUSSIAN, SEPARABLE["gauss-bernoulli"](0.5)])
def test_centred_independent_spikes_are_problems_of_rank_one(u):
    """From far below each threshold to within 1e-6 of it."""
    scales, beta = np.array([1, 0.8]), 2.0
    limit = VectorLimit(product(RADEMACHER, scales), u and product(u, [1, 1]), beta)
    gains = scales ** (2 if u else 4)
    deltas = limit.delta_c * np.append(np.outer(gains, [1 + 1e-6, 1 - 1e-6, 0.999]), [0.2, 1e-6])
    batch = scalar_batch(RADEMACHER, np.outer(deltas, 1 / gains).ravel(), u, beta)
    x = fixed_points.solve(batch).optimal
    errors, informations = batch.error(x).reshape(-1, 2), batch.information(x).reshape(-1, 2)
    solutions = solve(limit, deltas)
    assert limit.delta_c == pytest.approx(batch.delta_c[0])
    assert all(solution.converged for solution in solutions)
    found = np.array([np.diag(solution.optimal.error) for solution in solutions])
    assert found == pytest.approx(errors * scales**2, abs=1e-8)
    found = [solution.optimal.information for solution in solutions]
    assert found == pytest.approx(informations.sum(axis=1), abs=1e-8)
    if u:
        q_u = batch.q_u(x).reshape(-1, 2).mean(axis=1)
        assert [mean_error(one.optimal.error_u) for one in solutions] == pytest.approx(
            u.rho - q_u, abs=1e-8
        )


def test_a_singular_second_moment_is_a_problem_of_lower_rank():
    line = VectorMixture.of((0.7, [0, 0], NONE), (0.3, [0, 0], np.outer([0.6, 0.8], [0.6, 0.8])))
    batch = scalar_batch(SEPARABLE["gauss-bernoulli"](0.3), deltas := [0.2, 0.05, 1e-5])
    errors = batch.error(fixed_points.solve(batch).optimal)[:, 0]
    found = [
        2 * mean_error(solution.optimal.error) for solution in solve(VectorLimit(line), deltas)
    ]
    assert found == pytest.approx(errors, rel=1e-7)


def test_the_optimum_may_know_one_spike_and_not_the_other():
    prior, scales = SEPARABLE["gauss-bernoulli"](0.01), np.array([1, 0.99])
    delta = 8.3e-4  # between the two spikes' delta_it, and below both of their spinodals
    batch = scalar_batch(prior, delta / scales**4)
    expected = fixed_points.solve(batch)
    (solution,) = solve(VectorLimit(product(prior, scales)), [delta])
    assert (
        mean_error(solution.informed.error)
        < mean_error(solution.optimal.error)
        < mean_error(solution.uninformed.error)
    )
    for point, x in zip(solution, expected, strict=False):
        assert np.diag(point.error) == pytest.approx(batch.error(x)[:, 0] * scales**2, abs=1e-10)


def test_few_averages_are_needed_beside_a_threshold_and_too_few_are_reported(monkeypatch):
    limit = VectorLimit(SPARSE)
    monkeypatch.setattr(vector_evolution, "_MOST_STEPS", 50)
    assert solve(limit, [limit.delta_c * (1 - 1e-6)])[0].converged
    monkeypatch.setattr(vector_evolution, "_MOST_STEPS", 5)
    assert not solve(limit, [limit.delta_c * (1 - 1e-6)])[0].converged


def test_plain_sweeps_end_at_the_fixed_point():
    limit = VectorLimit(THREE)
    overlaps = vector_evolution.path(limit, 0.3, NONE, 200)
    assert overlaps[1] == pytest.approx(np.outer(THREE.mean, THREE.mean), abs=1e-10)
    assert overlaps[-1] == pytest.approx(solve(limit, [0.3])[0].uninformed.overlap, abs=1e-5)


@pytest.mark.parametrize(
    ("name", "sparsity"), [("sparse-rademacher", 0.05), ("bernoulli", 0.02), ("rademacher", 1)]
)
def test_the_lines_at_rank_one_are_the_scalar_ones(name, sparsity):
    prior = SEPARABLE[name](sparsity)
    (expected,) = thresholds(scalar_batch(prior, [1.0]))
    found = vector_evolution.thresholds(VectorLimit(product(prior, [1])))
    assert ends(found) == pytest.approx(ends(expected), rel=1e-6, nan_ok=True)


@pytest.mark.parametrize(
    ("groups", "beta", "delta", "mse_amp", "mmse", "information", "correct"),
    [
        (3, None, 0.7, 0.5184101698, 0.5184101698, 0.6936723499, 0.7506847403),
        (10, None, 1.15, 1, 0.3370304884, 1.889946045, 0.1),
        (20, None, 0.9, 0.01096324368, 0.01096324368, 2.97559238, 0.9931505632),
        (3, 2.0, 0.7, 0.4345477253, 0.4345477253, 2.624323119, 0.7945245935),
        (20, 2.0, 1.45, 1, 0.4134395974, 12.80820553, 0.05),
    ],
)
def test_clusters_match_the_reference(groups, beta, delta, mse_amp, mmse, information, correct):
    batch = cluster_batch(groups, delta, beta)
    solution = fixed_points.solve(batch)
    overlap = batch.q_u if beta else batch.overlap
    overlaps = np.ravel([overlap(solution.uninformed), overlap(solution.optimal)])
    assert 1 - overlaps == pytest.approx([mse_amp, mmse], abs=1e-8)
    assert (groups - 1) * batch.information(solution.optimal) == pytest.approx(
        information, abs=1e-8
    )
    q_v = batch.overlap(solution.uninformed).item()
    assert Clusters(groups).correct(q_v / delta) == pytest.approx(correct, abs=1e-8)


@pytest.mark.parametrize(
    ("groups", "beta", "lines"),
    [
        (5, None, (1, 1.018334, 1.020262)),
        (100, None, (1, 5.706177, 6.231944)),
        (20, 2.0, (2**0.5, 1.657236, 1.678183)),
    ],
)
def test_the_hard_phase_of_clusters(groups, beta, lines):
    assert ends(*thresholds(cluster_batch(groups, 1.0, beta))) == pytest.approx(lines, 1e-6)


@pytest.mark.parametrize(("beta", "last_easy"), [(None, 4), (4.0, 8)])
def test_the_hard_phase_starts_above_four_plus_two_root_beta_groups(beta, last_easy):
    easy, hard = (thresholds(cluster_batch(last_easy + more, 1.0, beta))[0] for more in (0, 1))
    assert (len(easy.hard), len(hard.hard)) == (0, 1)
