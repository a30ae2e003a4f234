"""AMP with learned priors, on small planted matrices."""

import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.signal import lfilter

from spikecli.core.data.estimate.amp.fit import MAX_STEPS, fit_factors
from spikecli.core.data.estimate.amp.search import Clusters
from spikecli.core.priors.from_matrix.gaussian import GaussianPrior
from spikecli.core.priors.from_matrix.joint import JointPrior
from spikecli.core.priors.from_matrix.product import ProductPrior
from spikecli.core.priors.from_matrix.protocol import Message
from spikecli.core.priors.from_matrix.smooth import SmoothPrior
from spikecli.core.priors.named.separable import SEPARABLE
from tests.helpers import as_whitened

SHAPE = (300, 200)
LAWS = {
    "gaussian": lambda shape, rng: rng.standard_normal(shape),
    "sparse": lambda shape, rng: rng.standard_normal(shape) * (rng.random(shape) < 0.1),
    "non_negative": lambda shape, rng: rng.uniform(0.5, 2, shape) * (rng.random(shape) < 0.15),
    "heavy_tailed": lambda shape, rng: rng.standard_t(3, shape),
    "clustered": lambda shape, rng: triangle(np.arange(shape[0]) % 3)[rng.permutation(shape[0])],
    "smooth": lambda shape, rng: np.cos(np.outer(np.linspace(0, 9, shape[0]), [1, 2])),
    "signs": lambda shape, rng: rng.choice([-1.0, 1.0], shape),
}


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def triangle(labels):
    return np.column_stack([np.cos(2 * np.pi * labels / 3), np.sin(2 * np.pi * labels / 3)])


def product(left, right, strengths):
    left, right = (each / np.linalg.norm(each, axis=0) for each in (left, right))
    return left * strengths @ right.T * (len(left) * len(right)) ** 0.25


def planted(left, right, rng, strengths=(2.5, 2), shape=SHAPE):
    rank = len(strengths)
    signal = product(
        LAWS[left]((shape[0], rank), rng), LAWS[right]((shape[1], rank), rng), strengths
    )
    return signal, signal + rng.standard_normal(shape)


def fit_matrix(matrix, rank, left_prior=None, right_prior=None, **how):
    whitened = as_whitened(matrix, rank, **how)
    return fit_factors(whitened, rank, left_prior, right_prior, 0, MAX_STEPS)


def estimate(fit):
    return fit.left.mean @ fit.right.mean.T


def error(found, truth):
    return np.sum((found - truth) ** 2) / np.sum(truth**2)


def shrunk_pca(matrix, rank):
    left, values, right = np.linalg.svd(matrix, full_matrices=False)
    excess = np.maximum(values[:rank] ** 2 - sum(matrix.shape), 0)
    shrunk = np.sqrt(np.maximum(excess**2 - 4 * matrix.size, 0)) / values[:rank]
    return left[:, :rank] * shrunk @ right[:rank]


def cover(side, other, signal):
    return np.mean(np.abs(side.mean - signal @ np.linalg.pinv(other.mean).T) < 1.96 * side.sd)


@pytest.mark.parametrize(
    "fit", [GaussianPrior.fit, SmoothPrior.fit, ProductPrior.fit, JointPrior.fit]
)
@pytest.mark.parametrize("spread", [0, 0.3])
def test_a_posterior_covariance_is_the_derivative_of_its_mean(fit, spread, rng):
    gains = np.exp(spread * rng.standard_normal((300, 1)))
    values = 3 * gains * LAWS["clustered"]((300, 2), rng) + rng.standard_normal((300, 2))
    message = Message(values, gains if spread else np.ones((1, 1)))
    prior = fit(message, None, 0)
    posterior, slopes = prior.posterior(message), np.zeros((2, 2))
    for row, axis in np.ndindex(values.shape):
        moved = values.copy()
        moved[row, axis] += 1e-6
        change = prior.posterior(message._replace(values=moved)).mean - posterior.mean
        slopes[axis] += change[row] / 1e-6
    # The posterior also counts one row's worth of doubt about each cluster's mean.
    np.testing.assert_allclose(posterior.covariance, slopes, atol=5)
    if not isinstance(prior, SmoothPrior):  # whose parts have a law of their own
        mean = sum(part.weight * part.mean for part in prior.parts(message, posterior.axes))
        np.testing.assert_allclose(mean, posterior.mean @ posterior.axes, atol=1e-9)


@pytest.mark.parametrize("shape", [SHAPE, SHAPE[::-1]])
def test_gaussian_factors_give_shrunk_pca(shape, rng):
    _, matrix = planted("gaussian", "gaussian", rng, shape=shape)
    fit = fit_matrix(matrix, 2)
    assert fit.left.structure.kind == fit.right.structure.kind == "gaussian"
    assert error(estimate(fit), shrunk_pca(matrix, 2)) < 1e-3
    assert fit.error == pytest.approx(fit.pca_error, abs=0.005)
    assert fit.status == "converged"
    np.testing.assert_allclose(np.linalg.norm(fit.right.mean, axis=0), 1)


@pytest.mark.parametrize("kind", ["sparse", "non_negative", "clustered", "smooth"])
def test_structure_is_named_and_beats_pca_by_what_was_expected(kind, rng):
    signal, matrix = planted("gaussian", kind, rng)
    fit = fit_matrix(matrix, 2)
    found = error(estimate(fit), signal)
    assert fit.right.structure.kind == kind
    assert found < 0.8 * error(shrunk_pca(matrix, 2), signal)
    assert fit.error == pytest.approx(found, abs=0.05)
    assert 0.92 < cover(fit.left, fit.right, signal) < 0.98
    assert cover(fit.right, fit.left, signal.T) > 0.9


def test_heavy_tails_are_named(rng):
    _, matrix = planted("heavy_tailed", "gaussian", rng, (6,), (1000, 100))
    assert fit_matrix(matrix, 1).left.structure.kind == "heavy_tailed"


@pytest.mark.slow
def test_sure_is_the_chance_that_a_loading_is_there(rng):
    excesses = []
    for _ in range(5):
        signal, matrix = planted("gaussian", "sparse", rng, (2,), (300, 1000))
        fit = fit_matrix(matrix, 1)
        truth = signal.T @ np.linalg.pinv(fit.left.mean).T
        there = truth * np.sign(fit.right.mean) > 0.2 * np.sqrt(np.mean(truth**2))
        assert fit.right.structure.share == pytest.approx(0.1, abs=0.05)
        assert there[fit.right.sure > 0.95].mean() > 0.9
        excesses.append(fit.right.sure.mean() - there.mean())
    # Now and then noise makes the zeros look like a narrow Gaussian, and lifts all their chances.
    assert abs(np.median(excesses)) < 0.025


def test_sure_is_low_between_smooth_peaks(rng):
    peaks = np.exp(-(((np.arange(400)[:, None] - [60, 170, 310]) / 8) ** 2) / 2) @ [[1], [-1], [1]]
    between = []
    for _ in range(5):
        signal = product(rng.standard_normal((300, 1)), peaks, (1.8,))
        fit = fit_matrix(signal + rng.standard_normal(signal.shape), 1)
        assert fit.right.structure.kind == "smooth"
        assert fit.right.sure[np.abs(peaks) > 0.5].mean() > 0.95
        between.append(fit.right.sure[np.abs(peaks) < 0.01].mean())
    assert np.mean(between) < 0.3


@pytest.mark.slow
def test_intervals_allow_for_points_that_stand_in_for_a_curve(rng):
    """A few hundred noisy rows cannot tell a ring from a few points."""
    covers = []
    for _ in range(8):
        ring = triangle(rng.uniform(0, 3, 300))
        signal = product(ring, rng.standard_normal((100, 2)), (3, 3))
        fit = fit_matrix(signal + rng.standard_normal(signal.shape), 2)
        covers.append(cover(fit.left, fit.right, signal))
    assert 0.9 < np.mean(covers) < 0.98


@pytest.mark.slow
@pytest.mark.parametrize("transposed", [False, True])
def test_intervals_cover_on_the_short_side_of_a_tall_matrix(transposed, rng):
    members = np.eye(6)[rng.integers(6, size=30_000)]
    left = np.linalg.qr(members - members.mean(0)).Q[:, :5]
    signal = product(left, rng.standard_normal((40, 5)), [10] * 5)
    matrix = signal + rng.standard_normal(signal.shape)
    grouped = {"right_prior" if transposed else "left_prior": Clusters(6)}
    fit = fit_matrix(matrix.T if transposed else matrix, 5, **grouped)
    short, long = (fit.left, fit.right) if transposed else (fit.right, fit.left)
    assert cover(short, long, signal.T) > 0.92


def test_a_symmetric_matrix_keeps_its_negative_eigenvalue(rng):
    factor, noise = LAWS["sparse"]((300, 2), rng), rng.standard_normal((300, 300))
    signal = product(factor, factor, (2.5, -2))
    matrix = signal + (noise + noise.T) / np.sqrt(2)
    found = estimate(fit_matrix(matrix, 3, symmetric=True))
    np.testing.assert_allclose(found, found.T, atol=1e-10)
    assert error(found, signal) < 0.5 * error(shrunk_pca(matrix, 2), signal)


@pytest.mark.slow
def test_gains_sharpen_clusters_and_are_ignored_where_they_are_only_units(rng):
    signal, matrix = planted("clustered", "gaussian", rng)
    gains = np.exp(0.4 * rng.standard_normal(SHAPE[0]))
    np.testing.assert_allclose(
        estimate(fit_matrix(matrix, 2, row_gains=gains)), estimate(fit_matrix(matrix, 2))
    )
    signal = signal * gains[:, None]
    matrix = signal + rng.standard_normal(SHAPE)
    told, untold = (fit_matrix(matrix, 2, row_gains=each) for each in (7 * gains, None))
    assert error(estimate(told), signal) < 0.85 * error(estimate(untold), signal)


def test_unequal_noise_does_not_pass_for_sparsity(rng):
    signal, _ = planted("gaussian", "gaussian", rng)
    rows, columns = (np.exp(0.2 * rng.standard_normal(size)) for size in SHAPE)
    sd = np.outer(rows, columns)
    matrix = signal + sd / np.sqrt(np.mean(sd**2)) * rng.standard_normal(SHAPE)
    found = estimate(fit_matrix(matrix, 2))
    assert error(found, signal) < 0.9 * error(shrunk_pca(matrix, 2), signal)


@pytest.mark.parametrize("rank", [1, 2])
def test_a_known_prior_serves_a_centred_side_at_any_scale(rank, rng):
    members = 1.0 * (rng.random((SHAPE[0], rank)) < 0.15)
    right = LAWS["gaussian"]((SHAPE[1], rank), rng)
    signal = product(members - members.mean(0), right, (2.5, -2)[:rank])
    matrix = signal + rng.standard_normal(SHAPE)
    right_law, wrong_law = SEPARABLE["bernoulli"](0.15), SEPARABLE["gaussian"](1)
    known, mistaken = (fit_matrix(matrix, rank, left_prior=law) for law in (right_law, wrong_law))
    assert error(estimate(known), signal) < 0.7 * error(estimate(mistaken), signal)
    assert np.abs(np.corrcoef(known.left.mean.T, members.T)[:rank, rank:]).max(1).min() > 0.9


def test_spare_components_under_a_known_prior_do_no_harm(rng):
    signal, matrix = planted("gaussian", "sparse", rng)
    law = SEPARABLE["gauss-bernoulli"](0.1)
    exact, spare = (fit_matrix(matrix, rank, right_prior=law) for rank in (2, 6))
    assert error(estimate(spare), signal) < error(estimate(exact), signal) + 0.06


@pytest.mark.parametrize("prior", [Clusters(), Clusters(3)])
def test_clusters_come_with_calibrated_probabilities(prior, rng):
    labels = rng.integers(3, size=SHAPE[0])
    signal = product(triangle(labels), LAWS["gaussian"]((SHAPE[1], 2), rng), (2, 2))
    left = fit_matrix(signal + rng.standard_normal(SHAPE), 2, left_prior=prior).left
    assert left.structure.count == 3
    table = np.histogram2d(labels, left.groups.labels, bins=3)[0]
    right = table.max(1).sum() / len(labels)
    assert right > 0.9
    assert left.groups.probability.mean() == pytest.approx(right, abs=0.04)


def test_new_rows_are_denoised_with_and_without_gaps(rng):
    signal, matrix = planted("sparse", "gaussian", rng, (3.5, 3), (600, 200))
    fit = fit_matrix(matrix[:300], 3)
    stored = pickle.dumps(fit.denoiser)
    assert len(stored) < matrix[:300].nbytes / 20
    denoise, new, loadings = pickle.loads(stored), matrix[300:].copy(), fit.right.mean.T
    assert error(denoise(matrix[:300]), fit.left.mean) < 0.02
    whole = error(denoise(new) @ loadings, signal[300:])
    assert whole == pytest.approx(error(estimate(fit), signal[:300]), abs=0.04)

    new[rng.random(new.shape) < 0.4] = np.nan
    gapped = error(denoise(new) @ loadings, signal[300:])
    assert whole < gapped < error(denoise(np.nan_to_num(new)) @ loadings, signal[300:])
    assert np.abs(denoise(np.full((1, 200), np.nan))).max() < 0.2 * fit.left.mean.std()


def test_the_leading_components_alone_give_the_same_fit(rng):
    _, matrix = planted("gaussian", "sparse", rng)
    fit = fit_matrix(matrix, 2, can_decompose=False)
    assert error(estimate(fit), estimate(fit_matrix(matrix, 2))) < 1e-3


def test_correlated_noise_gives_no_sds(rng):
    signal, _ = planted("sparse", "gaussian", rng, (3, 2.5))
    matrix = signal + lfilter([0.8], [1, -0.6], rng.standard_normal(SHAPE))
    fit = fit_matrix(matrix, 2)
    assert fit.caveat == "correlated_noise"
    assert fit.left.sd is fit.right.sure is None
    assert error(estimate(fit), signal) < 0.42 * error(shrunk_pca(matrix, 2), signal)


def test_noise_that_neighbours_share_is_not_learned_as_a_smooth_factor(rng):
    noise = lfilter([0.8], [1, -0.6], rng.standard_normal(SHAPE))
    fit = fit_matrix(noise, 1, left_prior=Clusters(1))
    assert fit.right.structure.kind != "smooth"


def test_no_prior_is_learned_against_a_residual_that_is_mostly_signal(rng):
    _, matrix = planted("gaussian", "gaussian", rng, np.geomspace(20, 10, 8))
    fit = fit_matrix(matrix, 2)
    assert (fit.caveat, fit.learned) == ("correlated_noise", 0)


def test_samples_sorted_by_group_are_clustered_and_not_smooth(rng):
    labels = np.arange(SHAPE[0]) // 20 % 3
    signal = product(triangle(labels), LAWS["gaussian"]((SHAPE[1], 2), rng), (3.5, 3.5))
    fit = fit_matrix(signal + rng.standard_normal(SHAPE), 2)
    assert fit.left.structure.kind == "clustered"


def test_a_burst_of_noise_is_not_learned_as_a_prior(rng):
    matrix = rng.standard_normal(SHAPE)
    matrix[:10, :10] = 6 * rng.standard_normal((10, 10))
    fit = fit_matrix(matrix, 1)
    assert (fit.caveat, fit.learned) == ("crowded", 0)


def test_a_breakdown_returns_the_last_sound_step(rng, monkeypatch):
    signal, matrix = planted("gaussian", "gaussian", rng, (4, 1.5))
    # A residual that is overstated makes the Onsager term overshoot.
    monkeypatch.setattr(
        "spikecli.core.data.estimate.amp.fit.excess_noise", lambda *_: np.ones(SHAPE)
    )
    fit = fit_matrix(matrix, 2)
    assert fit.status == "diverged"
    assert error(estimate(fit), signal) < 0.5


def test_pure_noise_claims_nothing(rng):
    matrix = rng.standard_normal(SHAPE)
    fit = fit_matrix(matrix, 4)
    assert np.sum(estimate(fit) ** 2) < 0.001 * np.sum(matrix**2)
    assert not fit.left.accuracy[1:].any()


def test_a_matrix_without_noise_comes_back_whole(rng):
    labels = np.arange(60) % 3
    signal = triangle(labels) @ rng.standard_normal((2, 20))
    for prior in (None, Clusters()):
        fit = fit_matrix(signal, 2, left_prior=prior)
        assert fit.caveat == "noise_free"
        assert error(estimate(fit), signal) < 1e-6
    assert len(set(zip(labels, fit.left.groups.labels, strict=True))) == 3


def test_a_rank_near_the_shorter_side_is_no_worse_than_pca(rng):
    signal, matrix = planted("gaussian", "gaussian", rng, np.geomspace(12, 2, 16), (150, 20))
    fit = fit_matrix(matrix, 16)
    assert (fit.caveat, fit.learned) == ("high_rank", 10)
    assert error(estimate(fit), signal) < error(shrunk_pca(matrix, 16), signal) + 0.005


@settings(max_examples=30, deadline=None, derandomize=True, database=None)
@given(
    shape=st.tuples(*[st.sampled_from([2, 3, 5, 8, 45])] * 2),
    rank=st.integers(1, 6),
    signal_rank=st.integers(0, 3),
    strength=st.sampled_from([1, 1e4]),
    noise=st.sampled_from([0, 1]),
    prior=st.sampled_from([None, None, Clusters(), SEPARABLE["rademacher"](1)]),
    gains=st.booleans(),
)
def test_any_small_matrix_gives_finite_values(
    shape, rank, signal_rank, strength, noise, prior, gains
):
    rng, rank = np.random.default_rng(0), min(rank, *shape)
    left, right = (rng.integers(-1, 2, (size, signal_rank)) for size in shape)
    matrix = strength * left @ right.T + noise * rng.standard_normal(shape)
    row_gains = rng.uniform(0.5, 2, shape[0]) if gains else None
    fit = fit_matrix(matrix, rank, left_prior=prior, row_gains=row_gains)
    gapped = np.where(rng.random(shape) < 0.3, np.nan, matrix)
    assert fit.left.mean.shape == (shape[0], rank)
    for values in (*fit.left[:4], *fit.right[:4], fit.error, fit.denoiser(gapped, row_gains)):
        assert values is None or np.isfinite(values).all()
    assert np.linalg.norm(estimate(fit)) < 1.1 * np.linalg.norm(matrix) + 1


def test_more_clusters_than_modelled_rows_are_refused(rng):
    with pytest.raises(ValueError, match="from 1 to 5"):
        fit_matrix(rng.standard_normal((6, 4)), 1, left_prior=Clusters(6))
