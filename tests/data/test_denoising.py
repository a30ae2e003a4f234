"""`rie` on the user's matrix."""

import numpy as np
import pytest
from sklearn import datasets

import spikecli
from spikecli import InputError
from spikecli.core.rmt.decomposition import Decomposition
from tests.data.matrices import mse, note, pca, planted, rie, uneven, with_gaps
from tests.helpers import symmetric_noise


def wishart(m, alpha, rng):
    x = rng.standard_normal((m, round(m / alpha)))
    return x @ x.T / x.shape[1] ** 0.5


def test_images_are_denoised_as_well_as_by_the_oracle_either_way_round(fashion, rng):
    clean = fashion[1][:1000] / 255
    y = clean + 0.3 * rng.standard_normal(clean.shape)
    parts, result = Decomposition.of(y, False), spikecli.run("rie", data=y, delta=0.09)
    assert mse(result, clean) < 1.02 * np.mean((parts.rebuild(parts.project(clean)) - clean) ** 2)
    assert result["estimated_mse"] == pytest.approx(mse(result, clean), rel=0.03)
    turned = spikecli.run("rie", data=1000 * y.T, delta=9e4)["estimate"]
    assert np.abs(turned.T / 1000 - result["estimate"]).max() < 1e-8


def test_the_noise_is_estimated_where_a_bulk_shows_it(rng):
    clean = wishart(400, 20, rng)
    result = spikecli.run("rie", data=clean + 0.5 * symmetric_noise(400, rng))
    assert result["delta"] == pytest.approx(0.25, rel=0.03)
    assert mse(result, clean) < 0.11 * 0.25
    assert result["delta_from"] == "bulk"
    assert result["estimated_mse"] == pytest.approx(mse(result, clean), rel=0.1)


@pytest.mark.parametrize("alpha", [0.5, 1])
def test_a_full_rank_signal_has_only_a_ceiling_without_a_replicate(alpha, rng):
    clean = wishart(300, alpha, rng)
    first, second = (clean + 0.1 * symmetric_noise(300, rng) for _ in range(2))
    alone = rie(first, model="wigner")
    assert alone["delta_from"] == "ceiling" and alone["delta"] > 0.01
    assert note(alone).startswith("The matrix does not show how much of it is noise")
    assert (alone["estimate"] == first).all()
    assert np.isnan(alone["estimated_mse"])
    result = spikecli.run("rie", data=first, replicate=second)
    assert result["delta"] == pytest.approx(0.01, rel=0.03)
    assert mse(result, clean) < 0.0051


@pytest.mark.parametrize("symmetric", [True, False])
def test_missing_entries_are_filled_better_than_by_column_means(symmetric, rng):
    clean = (
        wishart(200, 20, rng)
        if symmetric
        else rng.standard_normal((240, 8)) @ rng.standard_normal((8, 150)) / 3 + 2
    )
    y = clean + 0.3 * (symmetric_noise(200, rng) if symmetric else rng.standard_normal(clean.shape))
    gone = rng.random(y.shape) < 0.5
    y[np.triu(gone) | np.triu(gone).T if symmetric else gone] = np.nan
    result = spikecli.run("rie", data=y, delta=0.09)
    filled = spikecli.run("rie", data=np.where(np.isnan(y), np.nanmean(y, axis=0), y), delta=0.09)
    assert result["status"] == "converged"
    assert mse(result, clean) < 0.25 * mse(filled, clean)
    assert mse(rie(y), clean) < 1.1 * mse(result, clean)


@pytest.mark.slow
def test_small_matrices_show_their_noise_only_if_their_rank_is_low(rng):
    for _ in range(15):
        y = rng.standard_normal((300, 1)) * np.sin(np.arange(100)) + rng.standard_normal((300, 100))
        assert spikecli.run("rie", data=y)["delta"] == pytest.approx(1, abs=0.05)
        full = rng.standard_normal((70, 70)) @ rng.standard_normal((70, 70))
        assert rie(full)["delta_from"] == "ceiling"


def test_a_replicate_may_have_gaps_and_a_shifted_baseline(rng):
    clean = rng.standard_normal((120, 3)) @ rng.standard_normal((3, 80))
    first, second = clean + rng.standard_normal((2, 120, 80))
    whole = mse(spikecli.run("rie", data=first, replicate=second), clean)
    first[0, 0] = np.nan
    assert mse(spikecli.run("rie", data=first, replicate=second), clean) < 1.05 * whole
    assert spikecli.run("rie", data=first, replicate=second + 3)["delta"] == pytest.approx(
        1, rel=0.05
    )


def test_a_noise_level_that_the_spectrum_rules_out_is_named(rng):
    right, wrong = spikecli.run("rie", data=rng.standard_normal((100, 60)), delta=[1, 3]).rows()
    assert ["rules out" in row["note"] for row in (right, wrong)] == [False, True]
    assert wrong["estimated_mse"] is None


def test_a_matrix_that_is_mostly_gaps_is_still_filled(rng):
    clean = rng.standard_normal((150, 2)) @ rng.standard_normal((2, 100))
    y = np.where(
        rng.random(clean.shape) < 0.88, np.nan, clean + 0.1 * rng.standard_normal(clean.shape)
    )
    assert mse(spikecli.run("rie", data=y, delta=0.01), clean) < 0.1 * clean.var()


def test_a_triangle_stands_for_its_symmetric_matrix(rng):
    y = wishart(30, 5, rng) + symmetric_noise(30, rng)
    half = np.where(np.tri(30, dtype=bool), y, np.nan)
    found, expected = (spikecli.run("rie", data=own, delta=1)["estimate"] for own in (half, y))
    assert found == pytest.approx(expected)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [0.01, 0.2])
@pytest.mark.parametrize("given", [False, True])
@pytest.mark.parametrize("sd", [1, 1e-2, 1e-5])
def test_filling_converges_however_clean_the_data_are(sd, given, gaps, rng):
    clean = rng.standard_normal((200, 2)) @ rng.standard_normal((2, 100))
    y = with_gaps(clean + sd * rng.standard_normal(clean.shape), gaps, rng)
    result = rie(y, delta=sd**2 if given else None)
    assert mse(result, clean) < 0.1 * sd**2
    assert result["estimated_mse"] == pytest.approx(mse(result, clean), rel=0.3)


@pytest.mark.slow
@pytest.mark.parametrize("gaps", [0, 0.01, 0.2])
def test_a_matrix_without_noise_keeps_its_rank_and_its_values(gaps, rng):
    for _ in range(3):
        clean = rng.standard_normal((100, 2)) @ rng.standard_normal((2, 50))
        result = rie(with_gaps(clean, gaps, rng))
        assert result["spikes_found"] == 2 and mse(result, clean) < 1e-20


def test_the_noise_is_followed_down_however_slowly_it_falls(rng):
    clean = rng.standard_normal((100, 2)) @ rng.standard_normal((2, 50))
    y = with_gaps(clean + 1e-5 * rng.standard_normal(clean.shape), 0.8, rng)
    assert pca(y)["delta"] == pytest.approx(1e-10, rel=0.3)


@pytest.mark.slow
def test_at_a_known_level_the_gaps_of_a_large_rank_are_filled_by_ep(rng):
    clean = wishart(160, 5, rng)
    y = with_gaps(clean + 0.3 * symmetric_noise(160, rng), 0.5, rng, symmetric=True)
    result, limit = rie(y, delta=0.09), {"alpha": 5, "channel": "missing", "trials": 0}
    assert result["estimator"] == "ep"
    assert mse(result, clean) < 1.1 * spikecli.run("rie", delta=0.09, **limit)["theory_mse"]


@pytest.mark.slow
@pytest.mark.parametrize(("name", "most"), [("iris", 0.4), ("wine", 0.7), ("breast_cancer", 0.2)])
def test_hidden_entries_of_real_tables_are_predicted(name, most, rng):
    """The column means score 1."""
    whole = getattr(datasets, f"load_{name}")().data
    y = with_gaps(whole, 0.2, rng)
    errors = (rie(y)["estimate"] - whole) / whole.std(axis=0)
    assert np.mean(errors[np.isnan(y)] ** 2) < most


def test_only_an_end_that_recurs_bounds_the_estimate(rng):
    clean = np.outer(np.r_[rng.uniform(0, 1, 59), 3], rng.uniform(1, 2, 30))
    y = clean + 1e-3 * rng.standard_normal(clean.shape)
    y[-1, :3] = np.nan
    assert rie(y)["estimate"][-1] == pytest.approx(clean[-1], abs=0.01)
    assert rie(rng.poisson(clean**4 / 5))["estimate"].min() == 0


def test_a_replicate_gives_the_noise_of_rows_and_columns(rng):
    rates = np.exp(planted(150, 80, [2, 1], rng)) * uneven((150, 80), rng) * 5
    first, second = rng.poisson(rates, (2, 150, 80))
    for result in (pca(first, replicate=second), rie(first, replicate=second)):
        sd = np.outer(result["row_noise"], result["column_noise"])
        assert result["delta_from"] == "replicate" and "rules out" not in note(result)
        assert np.mean(np.log(sd / rates**0.5) ** 2) ** 0.5 < 0.2
    assert mse(result, rates) < 0.25 * rates.mean()
    with pytest.raises(InputError, match="by no noise"):
        rie(first, replicate=first + 1)


@pytest.mark.slow
def test_the_spectrum_tightens_the_ceiling_on_a_signal_of_full_rank(rng):
    """The residual of the components alone would leave 11 times the input's error."""
    clean = rng.standard_normal((200, 200)) @ rng.standard_normal((200, 200)) / 200**0.5
    result = rie(clean + 0.1 * rng.standard_normal(clean.shape), target="shared")
    assert result["delta"] > 0.01 and mse(result, clean) < 0.06
    basis = np.linalg.qr(rng.standard_normal((200, 200)))[0]
    clean = basis * np.resize([1, -1], 200) @ basis.T * 200**0.5
    result = rie((clean + clean.T) / 2 + 0.1 * symmetric_noise(200, rng), target="shared")
    assert result["delta"] > 0.01 and mse(result, clean) < 0.01
