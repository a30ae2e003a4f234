"""Priors of rows: mixtures and clusters, against scalar priors, each other and brute force."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit, ndtr
from scipy.stats import multivariate_normal, ortho_group

from spikecli.core.priors.named.clusters import MOST_GROUPS, Clusters
from spikecli.core.priors.named.separable import SEPARABLE
from spikecli.core.priors.named.vector import VectorMixture
from tests.helpers import aligned_mse

NONE = np.zeros((2, 2))
CROSSING = VectorMixture.of(
    (0.4, [0.2, 0], np.outer([1, 0.5], [1, 0.5])),
    (0.3, [0, 0.3], np.outer([-0.3, 1], [-0.3, 1])),
    (0.2, [0.5, 0.2], NONE),
    (0.1, [0, 0], [[1, 0.3], [0.3, 0.6]]),
)


def corners_as_mixture(groups):
    zero = np.zeros((groups - 1,) * 2)
    return VectorMixture.of(*((1, corner, zero) for corner in Clusters(groups).corners))


@st.composite
def mixtures_and_precisions(draw):
    rng = np.random.default_rng(draw(st.integers(0, 10**6)))
    rank, count = draw(st.integers(1, 2)), draw(st.integers(1, 4))
    roots = [rng.normal(size=(rank, rng.integers(rank + 1))) for _ in range(count)]
    parts = [(rng.uniform(0.01, 1), rng.normal(size=rank), root @ root.T) for root in roots]
    root = rng.normal(size=(rank, rank))
    a = (root @ root.T + 0.1 * np.eye(rank)) * 10 ** draw(st.floats(-2, 4))
    return VectorMixture.of(*parts), a


@given(mixtures_and_precisions())
def test_the_averages_are_derivatives_of_one_another(case):
    """dI = ½ tr(mmse·dA) (Guo, Shamai and Verdú 2005), and `slope` is the derivative of m."""
    prior, a = case
    step = 1e-4 * np.diag(np.diag(a) * np.arange(1, len(a) + 1)) + 1e-4 * a
    below, here, above = (prior.average(a + k * step) for k in (-1, 0, 1))
    rise = (above.information - below.information) / 2
    assert rise == pytest.approx(np.vdot(here.mmse, step) / 2, rel=1e-4, abs=1e-10)
    growth = (above.overlap - below.overlap).ravel() / 2
    assert growth == pytest.approx(here.slope @ step.ravel(), rel=1e-3, abs=1e-9)
    assert np.linalg.eigvalsh([here.mmse, here.overlap]).min() > -1e-9


@pytest.mark.parametrize("name", ["gauss-bernoulli", "sparse-rademacher", "bernoulli", "gaussian"])
@pytest.mark.parametrize(("rank", "accuracy"), [(1, 1e-9), (2, 1e-9), (3, 2e-3)])
def test_a_rotated_product_has_the_averages_of_its_factors(name, rank, accuracy, rng):
    scalar, scales = SEPARABLE[name](0.2), np.linspace(1, 0.6, rank)
    turn = np.linalg.qr(rng.normal(size=(rank, rank)))[0]
    parts = VectorMixture.product(scalar, scales).components
    prior = VectorMixture.of(*((w, turn @ m, turn @ c @ turn.T) for w, m, c in parts))
    for size in (1e-3, 30, 1e9):
        a = size * np.linspace(1, 0.3, rank)
        found, expected = prior.average(turn * a @ turn.T), scalar.average(a * scales**2)
        mmse = np.diag(scalar.rho * scales**2 * expit(-expected.logit))
        assert turn.T @ found.mmse @ turn == pytest.approx(mmse, abs=accuracy * scalar.rho)
        assert found.information == pytest.approx(expected.information.sum(), abs=accuracy)


def test_crossing_singular_components_match_a_fine_grid():
    root = np.array([[6.0, 1.0], [1.0, 4.0]])
    y = np.reshape(np.meshgrid(*[np.arange(-50, 50, 0.2)] * 2), (2, -1)).T
    density = sum(
        w * multivariate_normal(root @ m, np.eye(2) + root @ c @ root).pdf(y)
        for w, m, c in CROSSING.components
    )
    means = CROSSING.denoise(y @ root, root @ root)[0]
    found = CROSSING.average(root @ root)
    assert found.overlap == pytest.approx(0.04 * (density * means.T) @ means, abs=1e-9)
    entropy = -0.04 * density @ np.log(density + 1e-300)
    assert found.information == pytest.approx(entropy - np.log(2 * np.pi * np.e), abs=1e-9)


def test_samples_have_the_moments_and_the_posterior_of_the_prior(rng):
    rows, a = CROSSING.sample(100_000, rng), np.array([[5.0, 1.0], [1.0, 3.0]])
    assert rows.mean(axis=0) == pytest.approx(CROSSING.mean, abs=0.01)
    assert rows.T @ rows / len(rows) == pytest.approx(CROSSING.second_moment, abs=0.015)
    b = rows @ a + rng.normal(size=rows.shape) @ np.linalg.cholesky(a).T
    means, covariance, log_z = CROSSING.posterior(b, a)
    expected = CROSSING.average(a)
    assert covariance == pytest.approx(expected.mmse, abs=2e-3)
    assert (means - rows).T @ (means - rows) / len(b) == pytest.approx(expected.mmse, abs=4e-3)
    information = np.vdot(a, rows.T @ rows) / 2 - log_z
    assert information / len(b) == pytest.approx(expected.information, abs=0.03)


@pytest.mark.parametrize(
    ("component", "cause"),
    [
        ((-1, [0, 0], NONE), "negative"),
        ((1, [0, 0, 0], NONE), "2 entries"),
        ((1, [0, np.nan], NONE), "finite"),
        ((1, [0, 0], [[1, 0.5], [0, 1]]), "symmetric"),
        ((1, [0, 0], [[1, 2], [2, 1]]), "negative eigenvalue"),
    ],
)
def test_a_bad_component_is_refused(component, cause):
    with pytest.raises(ValueError, match=cause):
        VectorMixture.of((2, [1, 0], NONE), component)


def test_equal_mixtures_share_a_hash():
    one, other = (VectorMixture.of((w, [1, 0], NONE), (w, [0, 1], NONE)) for w in (1, 0.5))
    assert len({one, other, CROSSING}) == 2


@pytest.mark.parametrize("groups", [1, MOST_GROUPS + 1])
def test_a_bad_number_of_groups_is_refused(groups):
    with pytest.raises(ValueError, match="groups"):
        Clusters(groups)


def test_two_groups_are_rademacher():
    a = np.geomspace(1e-4, 25, 60)
    found, expected = Clusters(2).per_dimension.average(a), SEPARABLE["rademacher"](1).average(a)
    assert found.logit == pytest.approx(expected.logit, abs=1e-8)
    assert found.information == pytest.approx(expected.information, abs=1e-11)
    assert Clusters(2).correct(a) == pytest.approx(ndtr(a**0.5), abs=1e-13)


@pytest.mark.parametrize("a", [0.01, 0.7, 3, 12])
def test_three_groups_match_the_matrix_form(a):
    found = Clusters(3).per_dimension.average(np.array([a]))
    expected = corners_as_mixture(3).average(a * np.eye(2))
    assert expit(found.logit) * np.eye(2) == pytest.approx(expected.overlap, abs=1e-9)
    assert 2 * found.information == pytest.approx(expected.information, abs=1e-9)


@pytest.mark.parametrize("groups", [2, 7, 1000, MOST_GROUPS])
def test_the_averages_of_clusters_hold_over_the_whole_range(groups):
    average = Clusters(groups).per_dimension.average
    assert average(np.array([1e-20])).logit == pytest.approx(np.log(1e-20), abs=1e-12)
    # q = a + (g − 4)a²/2, whose sign decides whether there is a hard phase.
    a = np.array([1e-5 / groups])
    assert (expit(average(a).logit) - a) / a**2 == pytest.approx((groups - 4) / 2, rel=1e-3)
    logit, _, information = average(np.geomspace(1e-20, 1e26, 3000))
    assert (np.diff(logit) >= 0).all() and logit[-1] == 60
    assert information[-1] == pytest.approx(np.log(groups) / (groups - 1), rel=1e-12)
    a = np.geomspace(0.01, 40, 50) / groups
    rise = (average(a * 1.0001).information - average(a * 0.9999).information) / (2e-4 * a)
    assert rise == pytest.approx(expit(-average(a).logit) / 2, abs=1e-8)


def test_clusters_denoise_as_the_mixture_of_their_corners(rng):
    b, root = 3 * rng.normal(size=(50, 4)), rng.normal(size=(4, 4))
    found, expected = (
        one.posterior(b, root @ root.T) for one in (Clusters(5), corners_as_mixture(5))
    )
    for one, other in zip(found, expected, strict=True):
        assert one == pytest.approx(other, abs=1e-11)
    assert corners_as_mixture(5).second_moment == pytest.approx(np.eye(4))


def test_the_share_of_right_labels_is_that_of_theory_in_any_order_of_groups(rng):
    clusters, a = Clusters(6), 0.5
    truth = clusters.sample(40_000, rng)
    estimate = clusters.denoise(a * truth + a**0.5 * rng.normal(size=truth.shape), a * np.eye(5))[0]
    reorder = clusters.corners.T @ np.roll(clusters.corners, 1, axis=0) / 6
    share = clusters.share_correct(estimate @ reorder, truth)
    assert share == pytest.approx(clusters.correct(a), abs=0.01)
    assert clusters.correct(0.0) == pytest.approx(1 / 6)


def test_errors_ignore_a_rotation_and_reduce_to_rank_one(rng):
    truth = rng.normal(size=(200, 3))
    estimate = 0.5 * truth @ ortho_group.rvs(3, random_state=rng)
    assert aligned_mse(estimate, truth) == pytest.approx(0.25 * np.mean(truth**2))
    v, guess = truth[:, :1], truth[:, 1:2] - truth[:, :1]
    assert aligned_mse(guess, v) == pytest.approx(np.mean((guess + v) ** 2))
