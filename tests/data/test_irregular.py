"""Constant columns, empty rows, copies, exact constraints and wild cells."""

import numpy as np
import pytest

from spikecli import InputError
from tests.data.matrices import noisy, note, pca, planted, product, rie
from tests.helpers import overlap2, symmetric_noise


@pytest.fixture
def y(rng):
    return noisy(80, 40, [5, 3.5], rng)


@pytest.mark.slow
def test_lines_without_information_are_set_aside_and_outputs_stay_aligned(y):
    padded = np.insert(np.insert(y, [3, 40], [7, np.nan], axis=1), [0, 80], np.nan, axis=0)
    rows, columns = np.s_[1:-1], np.delete(np.arange(42), [3, 41])
    plain, result = pca(y), pca(padded, plot=True)
    assert result["scores"][rows] == pytest.approx(plain["scores"])
    assert result["loadings"][:, columns] == pytest.approx(plain["loadings"])
    assert not result["loadings"][:, [3, 41]].any() and not result["scores"][[0, -1]].any()
    for words in ("1 constant column: 4.", "1 empty column: 42.", "2 empty rows: 1, 82."):
        assert words in note(result)
    cleaned = rie(padded, plot=True)["estimate"]
    assert (cleaned[:, 3] == 7).all() and np.isnan(cleaned[:, 41]).all()
    assert cleaned[0, columns] == pytest.approx(y.mean(axis=0))


@pytest.mark.parametrize("axis", [0, 1])
def test_copies_count_once_and_get_their_originals_results(axis, y, rng):
    again = np.append(np.arange(y.shape[axis]), rng.integers(y.shape[axis], size=30))
    result = pca(y.take(again, axis))
    assert result["spikes_found"] == 2 and "30 repeated" in note(result)
    assert product(result) == pytest.approx(product(pca(y)).take(again, axis))


def test_rows_that_are_equal_by_chance_are_all_kept(rng):
    answers = rng.integers(3, size=(400, 5))
    assert len(np.unique(answers, axis=0)) < 250 and "repeated" not in note(pca(answers))


def test_rows_that_sum_to_zero_add_no_component(rng):
    signal = planted(600, 10, [5, 3], rng)
    y = signal + rng.standard_normal(signal.shape) * np.linspace(0.5, 2, 10)
    signal, y = (one - one.mean(axis=1, keepdims=True) for one in (signal, y))
    result, cleaned = pca(y.round(3)), rie(y, target="shared")["estimate"]
    assert result["spikes_found"] == 2 and "same sum" in note(result)
    assert cleaned.sum(axis=1) == pytest.approx(0, abs=1e-9)
    assert np.mean((cleaned - signal) ** 2) < 0.25 * np.mean((y - signal) ** 2)


def test_shares_of_a_whole_have_no_component(rng):
    assert sum(pca(rng.dirichlet(np.arange(1, 11), 300))["detected"] for _ in range(10)) <= 2


def test_a_total_and_a_column_in_other_units_add_no_component_and_stay_in_step(rng):
    y = noisy(200, 12, [4], rng)
    wider = np.c_[y, y.sum(axis=1), 1.8 * y[:, 2] + 32]
    result, cleaned = pca(wider.round(4)), rie(wider)["estimate"]
    assert result["spikes_found"] == 1 and "13 with 1, …, 12" in note(result)
    assert np.mean((cleaned[:, :12] - rie(y)["estimate"]) ** 2) < 0.005
    assert cleaned[:, 12:] == pytest.approx(np.c_[cleaned[:, :12].sum(1), 1.8 * cleaned[:, 2] + 32])


@pytest.mark.parametrize("value", [200, -999, 1e8])
def test_a_wild_cell_is_named_left_out_of_the_fit_and_returned_as_it_came(value, y):
    plain = pca(y)
    y[6, 11] = value
    result = pca(y)
    assert result["spikes_found"] == 2 and f"{value:g} (row 7, column 12)" in note(result)
    assert min(map(overlap2, result["loadings"], plain["loadings"])) > 0.995
    for target in "matrix", "shared":
        cleaned = rie(y, target=target)["estimate"]
        assert cleaned[6, 11] == value and np.sum(cleaned == y) == 1


def test_a_negative_code_among_wide_counts_is_wild(rng):
    counts = rng.negative_binomial(1, 0.01, (100, 30))
    assert "wild" not in note(pca(counts))
    counts[rng.integers(100, size=5), range(5)] = -99
    assert "5 wild cells" in note(pca(counts))


def test_a_code_that_is_too_common_to_be_wild_is_asked_about(rng):
    chances = 0.5 + np.outer(np.resize([1, -1], 100), rng.normal(0, 0.05, 400))
    genotypes = rng.binomial(2, chances)
    coded = np.where(rng.random(chances.shape) < 0.05, 9, genotypes)
    with pytest.raises(
        InputError, match=r"--missing=9\. If it is a true value, add --missing none"
    ):
        pca(coded)
    assert pca(coded, missing=9)["spikes_found"] == pca(genotypes)["spikes_found"] == 1
    assert "gap" not in note(pca(coded, missing="none"))


@pytest.mark.slow
@pytest.mark.parametrize(("size", "theta"), [(5, 4), (10, 7), (10, 100), (40, 30)])
def test_a_spike_on_a_few_entries_is_neither_wild_nor_noise(size, theta, rng):
    v = (np.arange(200) < size) * (200 / size) ** 0.5
    block = theta * np.outer(v, v) / 200**0.5
    table = np.outer(rng.standard_normal(300), v) * (theta / 200) ** 0.5
    for y in (
        block + symmetric_noise(200, rng),
        block + rng.standard_normal(block.shape),
        table + rng.standard_normal(table.shape),
    ):
        assert overlap2(pca(y)["estimate"], v) > 0.8


def test_one_huge_entry_does_not_make_a_matrix_symmetric(rng):
    y = noisy(150, 150, [5], rng)
    y[3, 3] = 99999999
    result = pca(y)
    assert (result["model"], result["spikes_found"]) == ("wishart", 1)


def test_a_nearly_symmetric_matrix_is_pointed_out(rng):
    assert "nearly symmetric" in note(pca(symmetric_noise(60, rng) + 1e-3 * rng.random((60, 60))))
    assert "symmetric" not in note(pca(rng.standard_normal((60, 60))))


def test_rare_cell_types_with_their_own_markers_are_not_wild(rng):
    rates = np.full((300, 100), 0.5)
    for kind in range(3):
        rates[5 * kind : 5 * kind + 5, 4 * kind : 4 * kind + 4] = 100
    result = pca(rng.poisson(rates))
    assert result["spikes_found"] == 3 and "wild" not in note(result)


def test_under_white_noise_a_large_cell_is_signal(y):
    y[6, 11] = 300
    result = rie(y, delta=1)
    assert result["estimate"][6, 11] == pytest.approx(300, abs=2)
    assert "Kept 1 cell far beyond the rest: 300" in note(result)


def test_rounded_percentages_have_a_constant_sum(rng):
    assert "same sum" in note(pca(np.round(100 * rng.dirichlet(np.full(8, 5), 200))))
    assert "same sum" not in note(pca(rng.integers(2, size=(200, 8))))


def test_two_shares_in_a_large_unit_constrain_no_other_column(rng):
    share, rest = rng.random(200), noisy(200, 6, [4], rng)
    small, large = (pca(np.c_[unit * share, unit * (1 - share), rest]) for unit in (1, 1e4))
    assert large["scores"] == pytest.approx(small["scores"])


def test_a_row_of_far_more_noise_is_named(y, rng):
    assert "noisier" not in note(pca(y))
    y[5] += 10 * rng.standard_normal(40)
    assert "1 row far noisier than the rest: 6." in note(pca(y))


def test_a_table_that_two_rows_dominate_shows_its_component(rng):
    """Like the weights of mammals' bodies and brains."""
    for _ in range(5):
        size = 3 * rng.standard_normal((60, 1))
        assert pca(np.exp(size * [1, 0.75] + rng.normal(0, 0.5, (60, 2))))["detected"]
    assert sum(pca(rng.lognormal(0, 3, (60, 2)))["p_value"] <= 0.002 for _ in range(20)) <= 1


def test_rows_with_fewer_entries_than_the_rank_are_not_taken_for_loud(rng):
    years = np.linspace(0, 1, 40)
    curves = (
        rng.standard_normal((150, 8)) * 0.4 ** np.arange(8) @ np.cos(np.outer(range(8), 3 * years))
    )
    y = curves + 1e-3 * rng.standard_normal(curves.shape)
    y[:8, :-5] = np.nan
    assert pca(y)["delta"] == pytest.approx(1e-6, rel=0.5)


def test_a_diagonal_matrix_is_refused():
    with pytest.raises(InputError, match="but for its diagonal"):
        pca(np.eye(30))
