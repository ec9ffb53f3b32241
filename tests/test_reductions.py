"""sum, prod, mean, min and max against NumPy in float64 or exact integers."""

import warnings

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import pysparsemm as psm
import strategies
from reductions import NAMES, expect, is_defined, terms_for
from reference import ALL_TYPES, REALS, assert_same, is_exact, random_array
from strategies import LAYOUTS, shifted

# Shapes and axes that between them reach every schedule: few and many terms, rows and results.
SHAPES = [
    ((70_001,), None),
    ((66_003, 3), 0),
    ((9_001, 3), 1),
    ((4_099, 16), 0),
    ((4_099, 16), 1),
    ((1_003, 21), 1),
    ((3, 40_008), 1),
    ((5, 9_003), 0),
    ((300, 520), 0),
    ((300, 520), 1),
    ((7, 700, 12), 1),
    ((500, 4, 3), 1),
    ((6, 5, 33, 40), (0, 2, 3)),
    ((40, 3, 50, 6), (0, 2)),
]


def reduce(place, name, x, axis=None, out=None, **options):
    out = None if out is None else place.put(out)
    result = getattr(psm, name)(place.put(x), axis, out=out, device=place.device, **options)
    assert out is None or result is out
    return place.get(result)


@st.composite
def reductions(draw):
    name, dtype = draw(st.sampled_from(NAMES)), draw(strategies.types)
    name = name if is_defined(name, dtype) else "sum"
    shape = draw(st.lists(st.sampled_from([3, 1, 2, 5, 8, 17]), max_size=4))
    if shape and draw(st.booleans()):
        shape[draw(st.integers(0, len(shape) - 1))] = draw(st.sampled_from([64, 131]))
    x = terms_for(name, draw(strategies.rngs), shape, dtype)
    if shape:
        x = LAYOUTS[draw(strategies.layouts)](x).transpose(draw(st.permutations(range(x.ndim))))
    if draw(st.integers(0, 7)) == 7:
        x = np.broadcast_to(x, (3, *x.shape))
    axes = [axis - x.ndim * draw(st.booleans()) for axis in range(x.ndim) if draw(st.booleans())]
    return name, x, draw(st.sampled_from([tuple(axes), *axes[:1], None])), draw(st.booleans())


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_schedule(place, dtype):
    rng = np.random.default_rng(0)
    for name in filter(lambda name: is_defined(name, dtype), NAMES):
        for shape, axis in SHAPES:
            x = terms_for(name, rng, shape, dtype)
            expect(name, x, axis).check(reduce(place, name, x, axis))


@given(case=reductions(), dtype=strategies.types)
def test_dtype_argument(place, case, dtype):
    name, x, axis, _ = case
    name = name if name in ("prod", "mean") else "sum"
    if x.dtype.kind == "c":
        dtype = np.dtype(np.complex128)
    elif dtype.kind in "iu" and not is_exact(x.dtype):
        x = abs(x).astype(np.float32) * 100  # Other casts to integers are undefined.
    elif not is_exact(dtype) and is_exact(x.dtype):
        x = x.astype(bool) if name == "prod" else x % 5
    x = np.asarray(x)
    expect(name, x, axis, dtype=dtype).check(reduce(place, name, x, axis, dtype=dtype))


@pytest.mark.parametrize("axis", [None, 0, 1, (0, 2)])
@pytest.mark.parametrize("layout", ["byte-swapped", "stepped"])
def test_conversion_goes_in_slabs(place, axis, layout):
    shape = (9, 700 if place.device == "cpu" else 7000, 101)
    x = LAYOUTS[layout](random_array(np.random.default_rng(0), shape, np.int16) | 1)
    for name in "sum", "prod", "min":
        expect(name, x, axis).check(reduce(place, name, x, axis))


@pytest.mark.parametrize(
    ("shape", "axis"), [((10**6,), 0), ((10**6, 3), 0), ((3, 10**6), 1), ((10**6, 16), 0)]
)
@pytest.mark.parametrize("layout", ["row-major", "padded", "stepped"])
def test_a_million_tenths(place, shape, axis, layout):
    total = reduce(place, "sum", LAYOUTS[layout](np.full(shape, 0.1, np.float32)), axis)
    np.testing.assert_allclose(total, 10**6 * float(np.float32(0.1)), rtol=1e-5)


def test_float16_accumulates_in_float32(place):
    assert_same(reduce(place, "mean", np.full((5000, 2), 20, np.float16), 0), [20, 20], np.float16)
    assert_same(reduce(place, "sum", np.ones((3000, 2), np.float16), 0), [3000, 3000], np.float16)


def test_small_integers_do_not_wrap(place):
    x = np.uint8([[200, 100], [90, 9]])
    assert_same(reduce(place, "sum", x, 1), [300, 99], np.uint64)
    assert_same(reduce(place, "mean", x, 1), [150, 49.5])
    for shape, axis in ((300_000,), 0), ((300_000, 8), 0):
        total = reduce(place, "sum", np.full(shape, 65535, np.uint16), axis)
        assert (total == 300_000 * 65535).all()


def test_any_non_zero_byte_is_true(place):
    x = np.uint8([0, 2, 255, 1] * 50).view(bool)
    assert reduce(place, "sum", x) == 150
    assert reduce(place, "max", x).view(np.uint8) == 1


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_nan_propagates(place, dtype):
    x = np.array([[4, np.nan, 1], [2, 8, 5]], dtype)
    assert_same(reduce(place, "min", x, 1), [np.nan, 2], dtype)
    assert_same(reduce(place, "max", x, 1), [np.nan, 8], dtype)
    for special in np.nan, np.inf, -np.inf:
        x = np.where(np.eye(150, 151), special, -3).astype(dtype)
        for name in "sum", "min", "max":
            for axis in 0, 1, None:
                expect(name, x, axis).check(reduce(place, name, x, axis))


def test_subnormals_are_kept(place):
    tiny = np.finfo(np.float32).smallest_subnormal
    x = np.full(100, tiny)
    assert [reduce(place, name, x) for name in ("sum", "min", "max")] == [100 * tiny, tiny, tiny]


def test_empty(place):
    x = np.ones((0, 3), np.float32)
    assert_same(reduce(place, "sum", x, 0), np.zeros(3, np.float32))
    assert_same(reduce(place, "prod", x.astype(np.int8)), 1, np.int64)
    assert reduce(place, "max", x, 1).shape == (0,)
    with pytest.warns(RuntimeWarning, match="empty"):
        assert np.isnan(reduce(place, "mean", x, 0)).all()
    with warnings.catch_warnings(action="error"):
        assert reduce(place, "mean", x, 1).shape == (0,)
    with pytest.raises(ValueError, match=r"^min: axis 0 is empty.*\(0, 3\)"):
        reduce(place, "min", x)


def test_out_may_overlap_x(place):
    x = np.arange(40_000.0).reshape(200, 200)
    expected = x.sum(1)
    x, out = place.put_together(x, x[-1])
    assert_same(place.get(psm.sum(x, 1, out=out, device=place.device)), expected)


@pytest.mark.parametrize(("shape", "axis"), [*SHAPES, ((2**21,), 0), ((2**12, 2**9), 0)])
def test_same_bits_for_any_threads_and_alignment(place, set_threads, shape, axis):
    x = random_array(np.random.default_rng(0), shape, np.float32)
    seen = set()
    for threads, offset in (1, 0), (2, 4), (3, 16), (7, 1):
        set_threads(threads)
        seen.add(reduce(place, "sum", shifted(x, offset), axis).tobytes())
    assert len(seen) == 1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: psm.sum(x, 2), np.exceptions.AxisError, r"sum: axis is 2, .* \(2, 3\)"),
        (lambda x: psm.max(x, (0, -2)), ValueError, r"max: axis is \(0, -2\), which repeats"),
        (lambda x: psm.prod(x, 1.0), TypeError, "prod: an axis must be an integer"),
        (lambda x: psm.min(x * 1j), TypeError, "min: x is complex128"),
        (lambda x: psm.mean(x, dtype=str), TypeError, "mean: the requested result has type"),
        (lambda x: psm.sum(x, 0, out=np.ones(2)), ValueError, r"sum: out has shape \(2,\)"),
        (lambda x: psm.sum(x, 0, out=np.ones(3, "f4")), TypeError, "sum: out has type float32"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=f"^{message}"):
        call(np.ones((2, 3)))


@pytest.mark.large
def test_sizes_past_2_to_31(place):
    x = np.ones((2**16 + 1, 2**16), np.uint8)
    x[-1, -1] = 3
    assert reduce(place, "sum", x) == x.size + 2
    for axis in 0, 1:
        assert list(reduce(place, "max", x, axis)[-2:]) == [1, 3]
