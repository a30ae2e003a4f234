"""A sparse matrix with lazy scales and a fit taken off acts as its array does."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse
from threadpoolctl import threadpool_limits

from spikecli.core.linalg.low_rank import LowRank
from spikecli.core.matrix.difference import Difference
from spikecli.core.matrix.entries import DenseEntries
from spikecli.core.matrix.sparse import SparseMatrix, as_float_csr
from spikecli.core.matrix.sparse_entries import Moments, SparseEntries

seeds = st.integers(0, 2**32)


def in_blocks(values):
    with mock.patch.multiple("spikecli.core.matrix.sparse", _BLOCK_ENTRIES=9, _PER_COLUMN=0):
        return SparseMatrix.of(sparse.csr_array(values))


def random_values(rng):
    shape = rng.integers(3, 20, 2)
    return rng.integers(-3, 4, shape) * (rng.random(shape) < rng.random()) * 1.0


def chosen_and_scaled(rng):
    """A matrix and its array."""
    values = random_values(rng)
    kept = [np.flatnonzero(np.r_[True, rng.random(side - 1) < 0.8]) for side in values.shape]
    scales = [rng.lognormal(0, 2, len(each)) for each in kept]
    return in_blocks(values).take(*kept).scaled(*scales), values[np.ix_(*kept)] * np.outer(*scales)


@given(seeds, st.integers(0, 5))
def test_products_and_rows_are_those_of_the_array(seed, count):
    rng = np.random.default_rng(seed)
    matrix, array = chosen_and_scaled(rng)
    left, right = (rng.standard_normal((side, count)) for side in array.shape)
    assert matrix @ right == pytest.approx(array @ right)
    assert matrix.T @ left == pytest.approx(array.T @ left)
    assert matrix.mapped(np.square, 2) @ right == pytest.approx(array**2 @ right)
    assert matrix[1::2] == pytest.approx(array[1::2])


@given(seeds, st.integers(0, 3))
def test_a_difference_with_gaps_has_the_sums_of_its_array(seed, rank):
    rng = np.random.default_rng(seed)
    matrix, array = chosen_and_scaled(rng)
    left, right = (rng.standard_normal((side, rank)) for side in array.shape)
    gaps = np.nonzero(rng.random(array.shape) < 0.1)
    expected = array - left @ right.T
    expected[gaps] = 0
    by_row, by_column = (rng.random(side) for side in array.shape)
    rounding = 1e-12 * (1 + np.sum(array**2))
    for values in (matrix.overwritten(*gaps, 0), array):
        difference = Difference.of(values, LowRank(left, right), gaps)
        assert difference @ by_column == pytest.approx(expected @ by_column, abs=rounding)
        squares = difference.row_squares(by_column), difference.column_squares(by_row)
        assert squares[0] == pytest.approx(expected**2 @ by_column, abs=rounding)
        assert squares[1] == pytest.approx(by_row @ expected**2, abs=rounding)


@given(seeds)
def test_the_entries_answer_as_those_of_the_array(seed):
    rng = np.random.default_rng(seed)
    values = random_values(rng)
    values[1:][rng.random(values[1:].shape) < 0.1] = np.nan
    stored, whole = SparseEntries(in_blocks(values)), DenseEntries(values)
    for name in ("ranges", "gaps", "means"):
        assert np.array(getattr(stored, name)) == pytest.approx(np.array(getattr(whole, name)))
    for end in whole.ranges:
        assert list(stored.times_seen(end)) == list(whole.times_seen(end))


def test_moments_count_the_zeros(rng):
    y = rng.poisson(0.5, (60, 12)) * 1.0
    z = (y - y.mean(axis=0)) / y.std(axis=0)
    moments = Moments.of(in_blocks(y))
    assert moments.skewness == pytest.approx(np.mean(np.mean(z**3, axis=0) ** 2))
    assert moments.row_evenness == pytest.approx(np.sum(z**2, axis=1) ** 2 / np.sum(z**4, axis=1))


def test_a_product_is_the_same_on_any_number_of_threads(rng):
    matrix, vector = in_blocks(rng.standard_normal((200, 8))), rng.standard_normal(200)
    images = []
    for threads in (1, 2):
        with threadpool_limits(threads):
            images.append((matrix.T @ vector).tolist())
    assert images[0] == images[1]


def test_entries_stored_twice_add_up_beyond_their_type():
    twice = sparse.coo_array((np.array([200, 200], np.uint8), ([0, 0], [1, 1])), (2, 2))
    assert as_float_csr(twice).toarray().tolist() == [[0, 400], [0, 0]]
