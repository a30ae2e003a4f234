"""A table answers alike for dense and for sparse values."""

import numpy as np
import pytest
from scipy.sparse import csr_array

from spikecli import InputError
from spikecli.files.table import Table
from tests.helpers import symmetric_noise


@pytest.fixture(params=[np.array, csr_array], ids=["dense", "sparse"])
def table(request):
    return lambda values: Table(request.param(np.array(values, float)), "y", "")


def test_limits_count_zeros_and_skip_gaps(table):
    matrix = table([[3, 0, 2], [0, 5, np.nan]])
    assert (matrix.shape, matrix.limits, matrix.is_complete) == ((2, 3), (0, 5), False)
    assert np.array_equal(matrix.dense, [[3, 0, 2], [0, 5, np.nan]], equal_nan=True)
    with pytest.raises(InputError, match="row 2, column 3 is missing"):
        matrix.require_complete()
    assert table([[3, 1], [2, 5]]).limits == (1, 5)
    assert table([[0, 0], [0, 0]]).limits == (0, 0)


def test_symmetry_allows_for_rounding_and_gaps(table, rng):
    values = symmetric_noise(300, rng) * (1 + 1e-7 * rng.standard_normal((300, 300)))
    assert table(values).is_symmetric
    assert table(np.where(rng.random(values.shape) < 0.8, np.nan, values)).is_symmetric
    assert table(np.eye(4)).is_symmetric
    values[3, 290] += 0.01
    assert not table(values).is_symmetric


@pytest.mark.parametrize("offset", [0, 1e7])
def test_one_huge_entry_does_not_make_a_matrix_symmetric(table, rng, offset):
    values = offset + rng.standard_normal((150, 150))
    values[7, 7] = 99999999
    assert not table(values).is_symmetric


def test_a_matrix_whose_entries_have_no_mirrors_is_not_symmetric(table, rng):
    values = rng.standard_normal((40, 40))
    coin = np.triu(rng.random((40, 40)) < 0.5, 1)
    values[coin | np.tril(~coin.T, -1)] = np.nan
    assert not table(values).is_symmetric
    values[0, 1] = values[1, 0] = 2
    assert not table(values).is_symmetric


def test_a_sparse_matrix_too_large_to_be_dense_says_so():
    matrix = Table(csr_array(([1.0], ([0], [1])), (10**6, 10**6)), "y", "")
    assert (matrix.limits, matrix.is_complete, matrix.is_symmetric) == ((0, 1), True, False)
    with pytest.raises(InputError, match="1000000 x 1000000 numbers need 8 TB"):
        _ = matrix.dense
