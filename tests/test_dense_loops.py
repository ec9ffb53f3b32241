"""Dense operations at sizes and strides that reach the vector loops, and their ragged ends."""

import itertools
import warnings

import ml_dtypes
import numpy as np
import pytest

import indexings
import pysparsemm as psm
from contractions import expect, matmul
from reference import ALL_TYPES, assert_same, random_array

SIXTEEN_BITS = [np.float16, ml_dtypes.bfloat16]


def converted(place, x, dtype):
    with warnings.catch_warnings(action="ignore", category=np.exceptions.ComplexWarning):
        return psm.asnumpy(psm.asarray(place.put(x), dtype, device=place.device))


def strided(x, step):
    """The same values, `step` elements apart along the last axis."""
    view = np.zeros((*x.shape[:-1], x.shape[-1] * abs(step)), x.dtype)[..., ::step]
    view[...] = x
    return view


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_conversion(place, dtype):
    x = (np.random.default_rng(0).integers(0, 200, 2077) / 2).astype(dtype)
    forms = [x, *(strided(x, step) for step in (-3, -1, 2, 3, 8, 9)), np.broadcast_to(x[0], 99)]
    if dtype != ml_dtypes.bfloat16:
        forms.append(x.astype(x.dtype.newbyteorder()))
    for form, target in itertools.product(forms, ALL_TYPES):
        expected = form.astype(np.complex128).real.astype(target)
        assert_same(converted(place, form, target), expected)


@pytest.mark.parametrize("dtype", SIXTEEN_BITS)
def test_every_16_bit_number_and_every_tie(place, dtype):
    every = np.arange(2**16, dtype=np.uint16).view(dtype)
    with np.errstate(invalid="ignore"):
        exact = every.astype(np.float32).astype(np.float64)
    assert_same(converted(place, every, np.float64), exact)
    count = np.isinf(exact).argmax()
    lower, upper = every[: count - 1], every[1:count]
    ties = (exact[: count - 1] + exact[1:count]) / 2
    for wide in np.float32, np.float64:
        tie = ties.astype(wide)
        assert_same(converted(place, tie, dtype), np.where(np.arange(count - 1) % 2, upper, lower))
        assert_same(converted(place, np.nextafter(tie, wide(0)), dtype), lower)
        assert_same(converted(place, -np.nextafter(tie, wide(np.inf)), dtype), -upper)


@pytest.mark.parametrize("transposed", [False, True])
@pytest.mark.parametrize(
    ("first", "second", "sum_of_three"),
    [
        (2.0**-130, 2.0**100, 3 * 2.0**-30),
        (2.0**100, 2.0**-130, 3 * 2.0**-30),
        (2.0**-65, 2.0**-65, 3 * 2.0**-130),
    ],
)
def test_bfloat16_products_keep_subnormals(place, first, second, sum_of_three, transposed):
    a, b = np.zeros((2, 101, 101), ml_dtypes.bfloat16)
    a[-1, -3:], b[-3:, -1] = first, second
    a, b = (np.asfortranarray(x) if transposed else x for x in (a, b))
    assert float(matmul(place, a, b)[-1, -1]) == sum_of_three


@pytest.mark.parametrize(
    ("first", "second"),
    [("u1", "f4"), ("f4", "f8"), ("f2", "f4"), ("i1", "i1"), ("?", "?"), ("u2", "i8")],
)
def test_products_that_convert_their_operands(place, first, second):
    rng = np.random.default_rng(0)
    for batch, m, k, n in (1, 70, 301, 130), (1, 203, 2501, 1), (1, 2, 900, 700), (99, 3, 4, 5):
        a, b = random_array(rng, (batch, m, k), first), random_array(rng, (batch, k, n), second)
        expected = expect(np.matmul, a, b)
        expected.check(matmul(place, a, b))
        expected.check(matmul(place, strided(a, 2), b.mT.copy().mT))
        expected.check(matmul(place, b.mT, a.mT).mT)


@pytest.mark.parametrize("dtype", [np.uint8, np.int16, np.float32, np.float64])
@pytest.mark.parametrize("shape", [(70, 1100), (3000, 3, 2), (5, 40_000)])
def test_reductions_with_gaps(place, dtype, shape):
    x = np.random.default_rng(0).integers(0, 9, shape).astype(dtype)
    forms = [x, strided(x, 2), strided(x, 19), np.broadcast_to(x[..., :1], shape)]
    for form, axis, name in itertools.product(forms, [None, 0, 1], ["sum", "min"]):
        result = getattr(psm, name)(place.put(form), axis, device=place.device)
        assert_same(psm.asnumpy(result), getattr(np, name)(form, axis))


@pytest.mark.parametrize("dtype", [np.uint8, np.float16, np.float32, np.complex128])
@pytest.mark.parametrize("name", indexings.NAMES)
def test_slices_of_many_runs(place, set_threads, name, dtype):
    rng = np.random.default_rng(0)
    for shape, axis, count in ((9001, 8), 1, 3), ((1500, 5, 3), 1, 6), ((30, 17_000), 0, 20):
        x = random_array(rng, shape, dtype)
        source = random_array(rng, indexings.with_length(shape, axis, count), dtype)
        index = rng.integers(-shape[axis], shape[axis], count)
        rest = {"select": [], "fill": [1]}.get(name, [source])
        expected, seen = indexings.expect(name, x, axis, index, *rest), set()
        for threads, step in (1, 2), (3, 2), (3, -1):
            set_threads(threads)
            table = place.put(strided(x, step))
            out = None if name == "select" else table
            call = getattr(psm, f"index_{name}")
            result = place.get(call(table, axis, index, *rest, out=out, device=place.device))
            expected.check(result)
            seen.add(result.tobytes() if step == 2 else None)
        assert len(seen) == 2


def test_adding_numbers_leaves_their_neighbours_alone(place):
    bits = np.resize(np.uint32([0x80000000, 0x7F800001, 0]), 999)
    x, index = place.put(bits.view(np.float32).copy()), np.arange(2, 999, 3)
    psm.index_add(x, 0, index, np.ones(333, np.float32), out=x, device=place.device)
    bits[index] = np.float32(1).view(np.uint32)
    assert_same(place.get(x).view(np.uint32), bits)


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float64, np.complex128])
@pytest.mark.parametrize("shape", [(301, 1027, 203), (2003, 777, 5), (5003, 9, 1)])
def test_products_have_the_same_bits_on_any_threads(set_threads, dtype, shape):
    m, k, n = shape
    rng = np.random.default_rng(0)
    a, b = random_array(rng, (m, k), dtype), random_array(rng, (k, n), dtype)
    seen = set()
    for threads in 1, 3, 16:
        set_threads(threads)
        seen.add(psm.matmul(a, b).tobytes())
    assert len(seen) == 1


@pytest.mark.parametrize("dtype", [np.int32, np.uint32, np.int64, np.uint64])
def test_integers_round_once_to_bfloat16(place, dtype):
    # Just above and below the ties of a number with 8 bits, which float32 and float64 cannot tell.
    shifts = range(1, np.iinfo(dtype).max.bit_length() - 8)
    signs = (1, -1) if np.iinfo(dtype).min else (1,)
    for sign, (tie, nudge, nearest) in itertools.product(signs, [(257, 1, 258), (259, -1, 258)]):
        x = np.array([sign * ((tie << shift) + nudge) for shift in shifts], dtype)
        expected = np.array([sign * nearest * 2.0**shift for shift in shifts])
        assert_same(converted(place, x, ml_dtypes.bfloat16).astype(np.float64), expected)


def test_float64_rounds_once_to_bfloat16(place):
    # In float32 both would be ties, and go to the even neighbour.
    x = np.array([float.fromhex(s) for s in ("-0x1.2d00007bb9eep-5", "0x1.2effffffp-5")])
    nearest = np.array([-1, 1]) * float.fromhex("0x1.2ep-5")
    assert_same(converted(place, x, ml_dtypes.bfloat16).astype(np.float64), nearest)


@pytest.mark.parametrize("density", [0, 0.01, 0.06, 0.6])
@pytest.mark.parametrize(
    "shape",
    [(1, 70, 701, 330), (1, 90, 5003, 1), (1, 3, 2500, 3), (1, 2, 900, 700), (9, 3, 4, 5)],
    ids=str,
)
def test_products_of_bools(place, density, shape):
    batch, m, k, n = shape
    rng = np.random.default_rng(0)
    # Any byte but 0 is true, even if it has no bit in common with its partner.
    a, b = (
        ((rng.random((batch, *sides)) < density) << rng.integers(0, 8, sides)).astype(np.uint8)
        for sides in ((m, k), (k, n))
    )
    a[:, -1, :-1], a[:, -1, -1], b[:, -1, 0] = 0, 1, 2
    for rows in slice(None), slice(None, -1):
        expected = (a[:, rows].astype(np.float32) @ b.astype(np.float32) > 0).view(np.uint8)
        left, right = a[:, rows].view(bool), b.view(bool)
        for result in (
            matmul(place, left, right),
            matmul(place, left.mT.copy().mT, right.mT.copy().mT),
            matmul(place, strided(right.mT, 2), left.mT).mT,
        ):
            assert_same(result.view(np.uint8), expected)


@pytest.mark.parametrize("first", [0, 63, 64, 600, 5000, 70_000, 139_999, None])
def test_extremes_of_bools_wherever_they_are_decided(place, first):
    x = np.zeros((3, 140_000), bool)
    x[0, 0] = x[2, 1] = True
    if first is not None:
        x[1, first] = True
    for form, axis in (x, 1), (x[1], None), (x.T.copy(), 0), (strided(x, 2), 1):
        assert_same(place.call(psm.max, place.put(form), axis=axis), form.max(axis))
        assert_same(place.call(psm.min, place.put(~form), axis=axis), (~form).min(axis))


@pytest.mark.parametrize("dtype", [dtype for dtype in ALL_TYPES if dtype != np.bool_], ids=str)
def test_products_of_one_row_one_column_or_few_terms(place, dtype):
    rng = np.random.default_rng(0)
    for m, k, n in (1, 1111, 301), (1, 15, 2500), (51, 3, 277), (31, 1111, 1), (15, 2100, 2):
        a, b = random_array(rng, (2, m, k), dtype), random_array(rng, (2, k, n), dtype)
        expected = expect(lambda x, y: x.conj() @ y, a, b)
        expected.check(matmul(place, a.mT, b, adjoint_a=True))
        expected = expect(lambda x, y: x @ y.conj(), a, b)
        expected.check(matmul(place, strided(a, 2), strided(b, -1).mT, adjoint_b=True))


@pytest.mark.parametrize("dtype", [ml_dtypes.bfloat16, np.float32, np.complex64, np.int8])
@pytest.mark.parametrize("shape", [(2, 70, 333), (1, 2100, 200), (1, 64, 1100)], ids=str)
def test_a_product_with_its_own_transpose_has_the_bits_of_any_other(set_threads, dtype, shape):
    x = random_array(np.random.default_rng(0), shape, dtype)
    expected = psm.matmul(x.mT, x.copy(), alpha=3)
    for threads in 1, 3:
        set_threads(threads)
        out = np.ones_like(expected)
        assert psm.matmul(x.mT, x, alpha=3, out=out).tobytes() == expected.tobytes()
    expect(np.matmul, x.mT, x).check(psm.matmul(x.mT, x))


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_reductions_whose_results_are_transposed(place, dtype):
    x = np.random.default_rng(0).integers(0, 9, (37, 5, 333)).astype(dtype)
    for form, axis in itertools.product([x.T, x.transpose(2, 0, 1), x[::-1].T], range(3)):
        assert_same(place.call(psm.sum, place.put(form), axis=axis), form.sum(axis))
