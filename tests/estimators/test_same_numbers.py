"""The estimators give the numbers of the commands."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_wine

import spikecli
from spikecli import AmpPCA, CleanCovariance, Denoiser, SpikedPCA
from tests.data.matrices import noisy, with_gaps
from tests.helpers import symmetric_noise

SETTINGS = [{}, {"noise": "white"}, {"delta": 0.5}, {"center": False}]


@pytest.fixture(params=[0, 0.1], ids=["complete", "gaps"])
def wines(request, rng):
    return with_gaps(load_wine().data, request.param, rng)


@pytest.fixture
def smooth(rng):
    """A table whose spike is smooth, and examples of such spikes."""
    signals = rng.standard_normal((101, 5)) @ np.cos(np.outer(np.arange(5), np.arange(40) / 13))
    spike = np.outer(rng.standard_normal(120), signals[0]) / 3
    return spike + rng.standard_normal((120, 40)), signals[1:]


def assert_same_components(estimator, X, result):
    assert_allclose(estimator.fit_transform(X), result["scores"], atol=1e-9)
    for ours, theirs in {
        "components_": "loadings",
        "scale_": "column_scale",
        "p_values_": "p_values",
        "strengths_": "strengths",
        "reliability_": "reliability",
        "explained_variance_ratio_": "variance_explained",
        "n_found_": "spikes_found",
        "n_clear_": "spikes_clear",
        "column_noise_": "column_noise",
        "delta_": "delta",
    }.items():
        assert_allclose(getattr(estimator, ours), result[theirs], atol=1e-9, err_msg=ours)


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_spiked_pca_is_pca(wines, settings):
    assert_same_components(
        SpikedPCA(**settings), wines, spikecli.run("pca", data=wines, **settings)
    )


@pytest.mark.parametrize("rank", [None, 2])
def test_with_examples_it_is_lamp(smooth, rank):
    X, examples = smooth
    estimator = SpikedPCA(rank or "auto", examples=examples)
    assert_same_components(estimator, X, spikecli.run("lamp", data=X, examples=examples, rank=rank))
    assert estimator.n_found_ == 1
    assert_allclose(estimator.transform(X), estimator.fit_transform(X), atol=1e-9)


def test_amp_pca_with_examples_is_amp(smooth):
    X, examples = smooth
    estimator = AmpPCA(examples=examples, random_state=3)
    assert_same_components(estimator, X, spikecli.run("amp", data=X, examples=examples, seed=3))
    assert estimator.n_iter_ > 1
    assert_allclose(estimator.transform(X), estimator.fit_transform(X), atol=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"prior": "gauss-bernoulli", "sparsity": 0.2},
        {"prior": "gauss-bernoulli", "prior_u": "rademacher"},
        {"prior_u": "clusters", "cluster_count": 2},
    ],
    ids=str,
)
def test_amp_pca_is_amp(settings, rng):
    loading = rng.standard_normal(60) * (np.arange(60) < 12)
    X = np.outer(rng.choice([-1, 1], 150), loading) + rng.standard_normal((150, 60))
    estimator, result = AmpPCA(**settings), spikecli.run("amp", data=X, **settings)
    assert_same_components(estimator, X, result)
    if "sparsity" not in settings:
        for name in "scores_sd", "loadings_sd", "loadings_sure":
            assert_allclose(getattr(estimator, f"{name}_"), result[name], err_msg=name)
        assert estimator.loadings_structure_ == result["loadings_structure"]
    if "cluster_count" in settings:
        assert_allclose(estimator.labels_ + 1, result["cluster"])
        assert_allclose(estimator.cluster_probability_, result["cluster_probability"])


@pytest.mark.parametrize("settings", SETTINGS, ids=str)
def test_denoiser_is_rie(wines, settings):
    estimator, result = Denoiser(**settings), spikecli.run("rie", data=wines, **settings)
    assert_allclose(estimator.fit_transform(wines), result["estimate"], atol=1e-9)
    assert estimator.delta_from_ == result["delta_from"]


@pytest.mark.parametrize("noise", ["auto", "white"])
def test_clean_covariance_is_rie_of_the_covariance(wines, noise):
    estimator = CleanCovariance(noise=noise).fit(wines)
    for target in "covariance", "correlation":
        result = spikecli.run("rie", data=wines, target=target, noise=noise)
        assert_allclose(getattr(estimator, f"{target}_"), result["estimate"], atol=1e-9)
    assert_allclose(estimator.precision_ @ estimator.covariance_, np.eye(13), atol=1e-8)


def test_a_symmetric_matrix_is_taken_for_a_table_with_a_warning(rng, recwarn):
    SpikedPCA().fit(noisy(30, 30, [3], rng))
    assert not recwarn
    X = symmetric_noise(30, rng)
    with pytest.warns(UserWarning, match="symmetric"):
        assert_same_components(SpikedPCA(), X, spikecli.run("pca", data=X, model="wishart"))
