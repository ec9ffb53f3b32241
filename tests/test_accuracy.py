"""Accuracy, exact integers and special values."""

import ml_dtypes
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import strategies
from reference import BFLOAT16, COMPLEXES, FORMS, REALS, Entries, assert_same, single_row
from structures import structure

WIDTHS = [1, 8, 32, 128]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("k", [1000, 10**6])
def test_a_million_tenths_in_one_row(place, form, k):
    entries = single_row(np.full(10**6, 0.1, np.float32), np.arange(10**6) % k)
    a, transposed = entries.build(place, form), entries.T.build(place, form)
    for n in WIDTHS if k == 1000 else [1, 4]:
        b = np.ones((k, n), np.float32)
        np.testing.assert_allclose(place.spmm(a, b), 1e5, rtol=1e-5)
        np.testing.assert_allclose(place.spmm(a, b, reduce="mean"), 0.1, rtol=1e-5)
        np.testing.assert_allclose(place.spmm(transposed, b, adjoint_a=True), 1e5, rtol=1e-5)


@pytest.mark.parametrize("name", ["dense_wide", "dense_large", "power_law"])
def test_tenths_in_many_long_rows(place, name):
    entries = structure(name)
    a = entries.with_values(np.full_like(entries.values, 0.1)).build(place)
    exact = np.bincount(entries.rows, minlength=a.shape[0])[:, None] / 10
    for n in WIDTHS:
        result = place.spmm(a, np.ones((a.shape[1], n), np.float32))
        assert (abs(result - exact) <= 1e-5 * exact).all(), f"n={n}"


def test_a_million_tenths_in_one_sample(place):
    x = np.full((1, 10**6), 0.1, np.float32)
    result = place.sddmm(place.from_dense([[1]]), x, np.ones_like(x))
    np.testing.assert_allclose(result, 1e5, rtol=1e-5)


@pytest.mark.parametrize("dtype", [np.float16, BFLOAT16], ids=["float16", "bfloat16"])
@pytest.mark.parametrize("form", FORMS)
def test_16_bit_sums_round_once(place, dtype, form):
    # Partial sums are far beyond the type's precision, and float16's range.
    values = np.concatenate([np.full(20_001, 67), np.full(20_000, -67), [3]]).astype(dtype)
    a = single_row(values).build(place, form)
    for n in WIDTHS:
        assert_same(place.spmm(a, np.ones((len(values), n), dtype)), np.full((1, n), 70), dtype)


def test_float16_is_scaled_before_it_is_rounded(place):
    a, b = place.from_dense([[60_000, 60_000]], np.float16), np.ones(2, np.float16)
    assert_same(place.spmm(a, b, alpha=0.25), [30_000], np.float16)
    assert_same(place.spmm(a, b, beta=-1, out=np.float16([60_000])), [60_000], np.float16)
    assert_same(place.spmm(a, b), [np.inf], np.float16)


def test_float16_is_not_widened(place):
    diagonal, sizes = np.arange(50_000), []
    for dtype in np.float16, np.float32:
        a = place.from_coo(diagonal, diagonal, np.ones(50_000, dtype), (50_000, 50_000))
        assert_same(place.spmm(a, np.ones((50_000, 2), dtype)), np.ones((50_000, 2), dtype))
        sizes.append(a.nbytes)
    assert sizes[0] < sizes[1]


@pytest.mark.parametrize("n", WIDTHS)
def test_float32_is_not_tf32(place, n):
    a = place.from_dense(np.full((1024, 1024), 1 + 2**-15), np.float32)
    result = place.spmm(a, 2 * np.eye(1024, n, dtype=np.float32))
    assert_same(result, np.full((1024, n), 2 + 2**-14), np.float32)


@pytest.mark.parametrize("dtype", [np.int64, np.uint64])
def test_integers_never_pass_through_floats(place, dtype):
    big = 2**62 + 1
    a, b = place.from_dense([[big, 2]], dtype), np.ones(2, dtype)
    assert_same(place.spmm(a, b), [big + 2], dtype)
    assert_same(place.spmm(a, b, reduce="max"), [big], dtype)
    result = place.spmm(place.from_dense([[1, 0]], dtype), b, alpha=big, beta=3, out=b[:1].copy())
    assert_same(result, [big + 3], dtype)


def test_true_terms_never_wrap_to_false(place):
    ones = np.ones(2**16, bool)
    assert_same(place.spmm(single_row(ones).build(place), ones), [True])


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_subnormals_are_kept(place, dtype):
    tiny = float(ml_dtypes.finfo(dtype).smallest_subnormal)
    for of_a, of_b in [(tiny, 1), (1, tiny)]:
        a = place.from_dense(np.full((200, 96), of_a), dtype)
        for n in WIDTHS:
            result = place.spmm(a, np.full((96, n), of_b, dtype))
            assert_same(result, np.full((200, n), 96 * tiny), dtype, f"n={n}")


@pytest.mark.parametrize("form", FORMS)
def test_absent_entry_against_stored_zero(place, form):
    entries = Entries(np.array([0, 1, 1]), np.array([0, 0, 1]), np.array([2.0, 2, 0]), (2, 2))
    assert_same(place.spmm(entries.build(place, form), [3, np.inf]), [6, np.nan])


@given(
    data=st.data(),
    dtype=st.sampled_from(REALS + COMPLEXES),
    form=strategies.forms,
    reduce=st.sampled_from(["sum", "mean", "max", "min"]),
)
def test_special_values(place, data, dtype, form, reduce):
    reduce = "sum" if dtype.kind == "c" else reduce
    entries = data.draw(strategies.matrices(dtype, special=True))
    b = data.draw(strategies.operands(entries.shape[1], dtype, special=True))
    entries.times(b, reduce).check(place.spmm(entries.build(place, form), b, reduce=reduce))
