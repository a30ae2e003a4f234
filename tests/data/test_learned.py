"""AMP with learned priors on a user's matrix: the library, and the command."""

import pickle

import numpy as np
import pytest

from spikecli.core.data.learned import learned_components
from spikecli.core.data.whitened import Assumptions, whiten
from spikecli.core.factors.search import Clusters
from spikecli.core.rmt.decomposition import Decomposition
from tests.data.matrices import graph, uneven, with_gaps


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def grouped(rng, rows=300, columns=200, strength=2.5):
    """Three groups of rows that differ in a tenth of the columns: their labels, and the signal."""
    labels = rng.integers(3, size=rows)
    left = np.column_stack([np.cos(2 * np.pi * labels / 3), np.sin(2 * np.pi * labels / 3)])
    right = rng.standard_normal((columns, 2)) * (rng.random((columns, 2)) < 0.1)
    left, right = (each / np.linalg.norm(each, axis=0) for each in (left - left.mean(0), right))
    return labels, strength * (rows * columns) ** 0.25 * left * [1.2, 1] @ right.T


def learn(values, symmetric=False, **settings):
    return learned_components(whiten(values, Assumptions(symmetric)), **settings)


def error(fit, signal):
    return np.sum((fit.shrunk.to_array() - signal) ** 2) / np.sum(signal**2)


@pytest.mark.parametrize("gaps", [0, 0.3])
def test_it_beats_pca_and_its_intervals_cover_in_the_units_of_the_fit(gaps, rng):
    # Groups that overlap: if none did, the squared error would rest on a row or two.
    _, signal = grouped(rng, 400, 300, 2)
    units = rng.lognormal(0, 2, 300)
    found = learn(with_gaps(signal + rng.standard_normal(signal.shape), gaps, rng) * units)
    fit, (scores_sd, loadings_sd, sure) = found.fit, found.uncertainty
    errors = [np.sum((one.shrunk.to_array() / units - signal) ** 2) for one in (fit, found.pca)]
    assert errors[0] < 0.5 * errors[1]
    np.testing.assert_allclose(fit.scores @ fit.loadings * fit.column_scale, fit.shrunk.to_array())
    assert (found.row_structure.kind, found.column_structure.kind) == ("clustered", "sparse")

    standardised = signal * units / fit.column_scale
    scores, loadings = (
        standardised @ np.linalg.pinv(fit.loadings),
        np.linalg.pinv(fit.scores) @ standardised,
    )
    assert np.mean((fit.scores - scores) ** 2) == pytest.approx(np.mean(scores_sd**2), rel=0.5)
    assert np.mean((fit.loadings - loadings) ** 2) == pytest.approx(
        np.mean(loadings_sd**2), rel=0.5
    )
    assert np.mean((loadings * fit.loadings > 0)[sure > 0.9]) > 0.9


def test_a_columns_unit_changes_nothing(rng):
    values = grouped(rng)[1] + uneven((300, 200), rng) ** 0.3 * rng.standard_normal((300, 200))
    first, second = learn(values), learn(values * rng.lognormal(0, 3, 200) + 7)
    for ours, theirs in zip(
        (first.fit.scores, first.fit.loadings, *first.uncertainty),
        (second.fit.scores, second.fit.loadings, *second.uncertainty),
        strict=True,
    ):
        np.testing.assert_allclose(ours, theirs, atol=1e-5)


def test_lines_that_were_set_aside_or_copied_stay_aligned(rng):
    labels, signal = grouped(rng, strength=4)
    values = signal + rng.standard_normal(signal.shape)
    plain = learn(values, left_prior=Clusters())
    values = np.column_stack([np.ones(300), values, values[:, 3]])
    padded = learn(np.vstack([np.full(202, np.nan), values, values[5]]), left_prior=Clusters())
    scores_sd, loadings_sd, sure = padded.uncertainty
    np.testing.assert_allclose(sure[:, 1:-1], plain.uncertainty.loadings_sure, atol=1e-6)
    np.testing.assert_array_equal(
        padded.groups.labels, [-1, *plain.groups.labels, plain.groups.labels[5]]
    )
    np.testing.assert_array_equal(loadings_sd[:, -1], loadings_sd[:, 4])
    np.testing.assert_array_equal(scores_sd[-1], scores_sd[6])
    assert not sure[:, 0].any()
    np.testing.assert_allclose(scores_sd[0], padded.fit.scores.std(axis=0), rtol=0.05)
    assert np.histogram2d(labels, plain.groups.labels, 3)[0].max(1).sum() > 0.95 * len(labels)


def test_undetected_components_are_pcas_and_claim_nothing(rng):
    found = learn(grouped(rng)[1] + rng.standard_normal((300, 200)), rank=4)
    assert found.fit.found == 2
    np.testing.assert_allclose(found.fit.scores[:, 2:], found.pca.scores[:, 2:], atol=1e-9)
    assert np.isnan(found.uncertainty.scores_sd[:, 2:]).all()
    assert not found.uncertainty.loadings_sure[2:].any()
    assert not found.fit.statistics.reliability[2:].any()
    nothing = learn(rng.standard_normal((100, 50)))
    assert nothing.uncertainty is None
    assert nothing.fit.scores.std(axis=0).all()


@pytest.mark.parametrize("gaps", [0, 0.4])
def test_new_rows_are_scored_in_the_units_of_the_fit(gaps, rng):
    signal = grouped(rng, 800, strength=4)[1]
    values = 3 * (signal + rng.standard_normal(signal.shape))
    whitened = whiten(with_gaps(values[:400], gaps, rng), Assumptions())
    found = learned_components(whitened, rank=3)
    stored = pickle.dumps(found.score_rows)
    assert len(stored) < values[:400].nbytes / 20
    prepared, (row_sd, column_sd), fit = whitened.prepared, whitened.noise.scales, found.fit
    rows = ((values - prepared.origin) / prepared.unit - whitened.means) / column_sd
    row_sd = np.append(row_sd, np.full(400, np.median(row_sd)))
    scores = pickle.loads(stored)(rows / row_sd[:, None], row_sd)
    denoised = scores[400:, :2] @ fit.loadings[:2] * fit.column_scale / 3
    assert np.sum((denoised - signal[400:]) ** 2) < 0.12 * np.sum(signal[400:] ** 2)
    if not gaps:
        np.testing.assert_allclose(scores[:400, 2], fit.scores[:, 2], atol=1e-8)


def test_a_graphs_communities_are_its_clusters(rng):
    labels, degrees = np.arange(400) % 2, rng.lognormal(0, 0.4, 400)
    chances = np.outer(degrees, degrees) * np.where(labels[:, None] == labels, 0.09, 0.03)
    found = learn(graph(chances, rng), symmetric=True, left_prior=Clusters())
    assert found.row_structure.count == 2
    assert abs(np.mean(found.groups.labels == labels) - 0.5) > 0.42


def test_a_large_matrix_is_not_decomposed_in_full(rng, monkeypatch):
    monkeypatch.setattr("spikecli.core.data.spectrum.LARGE_SIDE", 100)
    signal = grouped(rng, 400, 300)[1]
    whitened = whiten(signal + rng.standard_normal(signal.shape), Assumptions())
    monkeypatch.delattr(Decomposition, "of")
    found = learned_components(whitened)
    assert error(found.fit, signal) < 0.5 * error(found.pca, signal)
