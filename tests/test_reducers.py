"""spmm with reduce="mean", "max" and "min"."""

import numpy as np
import pytest

from reference import ALL_TYPES, FORMS, REALS, Entries, assert_same, random_array, single_row

ORDERED_TYPES = [dtype for dtype in ALL_TYPES if dtype.kind != "c"]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(
    ("reduce", "expected"),
    [("sum", [12, 0, -6]), ("mean", [4, 0, -3]), ("max", [9, 0, -2]), ("min", [1, 0, -4])],
)
def test_each_duplicate_counts_and_an_empty_row_gives_zero(place, form, reduce, expected):
    rows, columns = np.array([0, 0, 0, 2, 2]), np.array([0, 0, 1, 1, 1])
    a = Entries(rows, columns, np.array([1.0, 2, 9, -2, -4]), (3, 3)).build(place, form)
    assert_same(place.spmm(a, np.ones(3), reduce=reduce), expected, np.float64)


def test_mean_of_small_integers_does_not_wrap(place):
    a = place.from_dense([[200, 100], [90, 9]], np.uint8)
    assert_same(place.spmm(a, np.ones(2, np.uint8), reduce="mean"), [150, 49.5])


@pytest.mark.parametrize("reduce", ["max", "min"])
@pytest.mark.parametrize("dtype", ORDERED_TYPES, ids=str)
def test_long_row_of_each_type(place, reduce, dtype):
    rng = np.random.default_rng(0)
    entries = single_row(random_array(rng, 70_000, dtype))
    b = random_array(rng, (70_000, 3), dtype)
    entries.times(b, reduce).check(place.spmm(entries.build(place), b, reduce=reduce))


@pytest.mark.parametrize(("reduce", "infinity"), [("max", -np.inf), ("min", np.inf)])
@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_nan_anywhere_in_a_long_row_propagates(place, reduce, infinity, dtype):
    k = 70_000
    b = np.full((k, 4), infinity, dtype)
    b[[0, k // 2, k - 1], [0, 1, 2]] = np.nan
    result = place.spmm(single_row(np.ones(k, dtype)).build(place), b, reduce=reduce)
    assert_same(result, [[np.nan, np.nan, np.nan, infinity]], dtype)
