"""Rotationally invariant noise and blocks: their spectra, and their lazy matrices."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from spikecli.core.amp.prior_step import denoise_entries
from spikecli.core.ensembles.noise import Signal
from spikecli.core.ensembles.sampler import Sampler
from spikecli.core.ensembles.structured import BlockNoise, RotatedNoise
from spikecli.core.priors.gaussian import LowRankGaussian, Mixture
from spikecli.core.rmt.noise_spectrum import from_eigenvalues, quartic
from spikecli.core.spectral.structured import raw_critical_strength, raw_overlap
from tests.helpers import powers

SAMPLERS = [Sampler(lazy, np.float64) for lazy in (False, True)]
LISTS = st.lists(st.integers(-9, 9), min_size=2, max_size=6).filter(lambda x: len(set(x)) > 1)
SPECTRA = st.floats(0, 1).map(quartic) | st.builds(from_eigenvalues, LISTS, powers(-2, 0))


@settings(max_examples=15)
@given(SPECTRA, st.floats(0.05, 0.99), st.floats(1.05, 30))
def test_a_spike_is_shared_between_the_bulk_and_its_outlier(spectrum, below, above):
    nodes, weights = spectrum.nodes, spectrum.weights
    assert [weights @ nodes, weights @ nodes**2] == pytest.approx([0, 1], abs=1e-8)
    phi = np.abs(1 - below * spectrum.stieltjes / spectrum.edge_stieltjes) ** 2
    assert weights @ (1 / phi) == pytest.approx(1, abs=1e-8)
    outlier = spectrum.edge + above - 1
    theta = spectrum.strength_of_outlier(outlier)
    expected = 1 / (theta**2 * weights @ (outlier - nodes) ** -2.0)
    assert spectrum.overlap(np.array([theta])) == pytest.approx(expected, abs=1e-8)


@given(powers(-3, 4), powers(-9, 9))
def test_white_noise_returns_the_overlap_over_delta(theta, odds):
    # A weaker estimate is first replaced by the top eigenvector.
    share = max(odds / (1 + odds), 1 - theta**-2)
    precision, _ = quartic(1).message(np.array([theta]), np.array([odds]))
    assert precision == pytest.approx(theta**2 * share, rel=1e-8)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_a_haar_matrix_is_orthogonal_and_favours_no_direction(sampler, rng):
    rotation, x = sampler.haar(30, rng), rng.standard_normal((30, 4))
    image, source = rotation @ x, rotation.T @ x
    whole = rotation.to_array()
    assert whole.T @ whole == pytest.approx(np.eye(30), abs=1e-10)
    assert np.hstack([image, source]) == pytest.approx(np.hstack([whole @ x, whole.T @ x]))
    traces = [np.trace(sampler.haar(4, rng).to_array()) for _ in range(600)]
    assert [np.mean(traces), np.var(traces)] == pytest.approx([0, 1], abs=0.2)


@pytest.mark.parametrize("sampler", SAMPLERS)
def test_functions_of_a_rotated_matrix_are_those_of_the_matrix(sampler, rng):
    v, spectrum = rng.standard_normal(80), quartic(0)
    matrix = RotatedNoise(spectrum).observe(Signal(v, v, True), 0.3, sampler, rng).matrix
    values, vectors = np.linalg.eigh(whole := matrix.to_array())
    noise = np.linalg.eigvalsh(whole - np.outer(v, v) / 80)[::-1]
    assert noise == pytest.approx(0.3**0.5 * np.repeat(*spectrum.atoms(80, 500)))
    cosine = matrix.with_values(np.cos(matrix.eigenvalues)).to_array()
    assert cosine == pytest.approx(vectors * np.cos(values) @ vectors.T, abs=1e-9)
    assert abs(matrix.top() @ vectors[:, -1]) == pytest.approx(1)


@pytest.mark.parametrize("sampler", SAMPLERS)
@pytest.mark.parametrize("raw", [False, True])
def test_blocks_have_their_variances(sampler, raw, rng):
    noise, v = BlockNoise((0.3, 2, 4), raw), np.zeros(201)
    matrix = noise.observe(Signal(v, v, True), 2.0, sampler, rng).matrix.to_array()
    assert matrix == pytest.approx(matrix.T, abs=1e-9)
    found = [[matrix[a, b].var() * 201 / 2 for b in noise.parts(201)] for a in noise.parts(201)]
    assert found == pytest.approx(noise.variances ** (1 if raw else -1), rel=0.1)


@given(powers(-1, 1), powers(-1, 2))
def test_raw_pca_in_equal_blocks_is_that_of_white_noise(variance, theta):
    blocks = np.full((3, 3), variance)
    expected = max(1 - variance / theta**2, 0)
    assert raw_overlap(blocks, np.array([theta])) == pytest.approx(expected, abs=1e-9)


def test_raw_pca_in_blocks_has_its_threshold():
    blocks = BlockNoise((0.3, 2, 4)).variances
    theta = raw_critical_strength(blocks) * np.array([0.999, 1.001])
    below, above = raw_overlap(blocks, theta)
    assert below == 0 < above < 0.01


def test_a_gaussian_over_whole_vectors_takes_a_precision_for_each_entry(rng):
    axes = np.linalg.qr(rng.standard_normal((60, 20)))[0].T
    prior = LowRankGaussian(rng.standard_normal(60), axes, np.linspace(5, 1, 20), 0.1)
    b, a = rng.standard_normal(60), np.repeat([0.2, 3], 30)
    inverse = np.linalg.inv(axes.T * (prior.variances - 0.1) @ axes + 0.1 * np.eye(60))
    covariance = np.linalg.inv(inverse + np.diag(a))
    mean, variances = denoise_entries(Mixture.of(prior), b, a)
    assert mean == pytest.approx(covariance @ (b + inverse @ prior.mean), abs=1e-4)
    assert variances.mean() == pytest.approx(np.diag(covariance).mean(), rel=0.03)
