"""Graphs, covariance matrices, and the centring of any symmetric matrix."""

import numpy as np
import pytest

import spikecli
from spikecli import InputError
from tests.data.matrices import graph, noisy, note, pca, product, rie, with_gaps
from tests.helpers import overlap2, symmetric_noise


def test_a_graphs_degrees_are_removed_unless_they_are_wanted(rng):
    edges = graph(np.full((300, 300), 0.1), rng)
    assert not pca(edges)["detected"] and "removed its degrees" in note(pca(edges))
    assert overlap2(pca(edges, center=False)["estimate"], np.ones(300)) > 0.9


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_two_groups_are_found_among_unequal_degrees(gaps, rng):
    groups, weights = np.resize([1, -1], 400), rng.lognormal(0, 0.5, 400)
    chances = 0.08 * np.outer(weights, weights) * (1 + 0.6 * np.outer(groups, groups))
    edges = with_gaps(graph(chances, rng), gaps, rng, symmetric=True)
    result = pca(edges)
    assert result["spikes_found"] == 1
    assert abs(np.mean(np.sign(result["scores"][:, 0]) * groups)) > 0.95
    error = (rie(edges)["estimate"] - chances.clip(0, 1))[~np.eye(400, dtype=bool)]
    assert np.mean(error**2) < 0.1 * chances.var()


def test_the_zero_eigenvalues_of_a_sparse_graph_are_not_a_lack_of_noise(rng):
    weights = rng.lognormal(0, 1.2, 300)
    edges = graph(0.004 * np.outer(weights, weights), rng)
    assert pca(edges)["delta"] > 0.3 * edges.var()


def test_amp_reaches_its_theory_on_a_graph(rng):
    groups = np.resize([1, -1], 600)
    contrast = (3 * 0.1 * 0.9 / 600) ** 0.5
    draws = (graph(0.1 + contrast * np.outer(groups, groups), rng) for _ in range(3))
    results = (spikecli.run("amp", data=edges, prior="rademacher") for edges in draws)
    limit = spikecli.run("se", prior="rademacher", delta=1 / 3)["q_v"]
    overlaps = [overlap2(result["estimate"], groups) for result in results]
    assert np.mean(overlaps) == pytest.approx(limit, abs=0.05)


def test_centring_is_honoured_for_any_symmetric_matrix(rng):
    levels = rng.standard_normal(100)
    y = 3 + np.add.outer(levels, levels) + symmetric_noise(100, rng)
    assert (pca(y)["spikes_found"], pca(y, center=True)["spikes_found"]) == (2, 0)


def test_the_denoised_matrix_gets_back_what_centring_removed(rng):
    v, levels = rng.standard_normal((2, 100))
    signal = 5 + np.add.outer(levels, levels) + 0.5 * np.outer(v, v)
    pca(signal + symmetric_noise(100, rng), center=True, denoised="d.npy")
    assert np.mean((np.load("d.npy") - signal) ** 2) < 0.06


def test_with_many_samples_a_cleaned_covariance_is_near_the_plain_one(rng):
    y = noisy(2000, 8, [6, 3], rng) * rng.lognormal(0, 0.6, (2000, 1))
    cleaned, sd = rie(y, target="covariance")["estimate"], y.std(axis=0, ddof=1)
    assert np.diag(cleaned) == pytest.approx(sd**2)
    assert cleaned / np.outer(sd, sd) == pytest.approx(np.corrcoef(y.T), abs=0.02)


def test_a_diagonal_of_its_own_is_neither_signal_nor_lost(rng):
    v, diagonal = rng.standard_normal(120), rng.uniform(5, 60, 120) * np.resize([1, -1], 120)
    signal = 4 * np.outer(v, v) / 120**0.5 + np.diag(diagonal)
    y = signal + symmetric_noise(120, rng)
    assert pca(y)["spikes_found"] == 1
    assert np.mean((rie(y)["estimate"] - signal) ** 2) < 0.05


@pytest.mark.slow
@pytest.mark.parametrize("shape", [(500, 30), (40, 60)])
@pytest.mark.parametrize(
    ("kind", "compute"), [("correlation", np.corrcoef), ("covariance", np.cov)]
)
def test_a_covariance_matrix_asks_for_its_samples_and_then_stands_for_them(
    kind, compute, shape, rng
):
    y = noisy(*shape, [6, 5, 4], rng) * rng.uniform(1, 3, shape[1])
    matrix = compute(y.T).round(5)
    for command in (pca, rie):
        with pytest.raises(InputError, match=f"{kind} matrix.*--samples.*--model wigner"):
            command(matrix)
        assert command(matrix, model="wigner")["model"] == "wigner"
    assert pca(matrix, delta=0.01)["model"] == "wigner"
    direct, result = pca(y), pca(matrix, samples=len(y), plot=True, denoised="d.npy")
    assert result["spikes_found"] == direct["spikes_found"] == 3
    assert result["loadings"] == pytest.approx(direct["loadings"], abs=0.01)
    assert result["scores"].shape == (shape[1], 3) and product(result).shape == matrix.shape
    cleaned = rie(matrix, samples=len(y))["estimate"]
    assert cleaned == pytest.approx(rie(y, target=kind)["estimate"], abs=0.01 * matrix.max())
    with pytest.raises(InputError, match="more than 20 samples"):
        pca(matrix, samples=20)


def stein_loss(estimate, truth):
    ratio = np.linalg.solve(estimate, truth)
    return np.trace(ratio) - np.linalg.slogdet(ratio)[1] - len(truth)


@pytest.mark.slow
@pytest.mark.parametrize(("rows", "gaps"), [(200, 0), (30, 0), (200, 0.2)])
def test_a_cleaned_covariance_is_positive_definite_and_beats_linear_shrinkage(rows, gaps, rng):
    from sklearn.covariance import ledoit_wolf

    root = np.vstack([np.eye(60), rng.standard_normal((3, 60))]) * rng.lognormal(0, 0.5, 60)
    y, truth = rng.standard_normal((rows, 63)) @ root, root.T @ root
    given = with_gaps(y, gaps, rng)
    covariance = rie(given, target="covariance", plot=True)["estimate"]
    assert np.linalg.eigvalsh(covariance)[0] > 0
    assert stein_loss(covariance, truth) < stein_loss(ledoit_wolf(y)[0], truth)
    sd = np.sqrt(np.diag(covariance))
    assert rie(given, target="correlation")["estimate"] * np.outer(sd, sd) == pytest.approx(
        covariance
    )


def test_a_dependency_is_trusted_as_far_as_rows_bear_it_out(rng):
    y, once = noisy(600, 8, [3], rng), np.eye(600)[0]
    table = np.c_[y, y[:, 0], once, 3 * once]
    correlation = rie(table, target="correlation")["estimate"]
    assert correlation[0, 8] > 0.98
    assert correlation[9, 10] < 0.85


def test_constant_and_repeated_columns_leave_a_covariance_invertible(rng):
    y = noisy(50, 8, [3], rng)
    result = rie(np.c_[y, y[:, 0], np.ones(50), y.sum(axis=1)], target="covariance")
    assert np.linalg.eigvalsh(result["estimate"])[0] > 0 and "does not vary" in note(result)
