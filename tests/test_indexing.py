"""index_select, index_add, index_copy and index_fill against NumPy."""

import mmap

import numpy as np
import pytest

import pysparsemm as psm
from indexings import NAMES, expect, skewed, with_length
from reference import ALL_TYPES, INTEGERS, assert_same, random_array
from strategies import shifted

# The shape of x, the axis and the number of indices; between them they reach every schedule.
SHAPES = [
    ((50,), 0, 7),
    ((3_000,), 0, 70_001),
    ((200_000,), 0, 3_000),
    ((900, 7), 0, 20_000),
    ((40, 64), 0, 100),
    ((40, 64), 0, 5_000),
    ((6_000, 48), 0, 3_000),
    ((30, 5_001), 0, 50),
    ((20, 3_000), 1, 1_500),
    ((9, 500, 3), 1, 2_000),
    ((3, 12, 1_025), 1, 30),
    ((700, 40), 1, 5),
    ((20_000,), 0, 70_001),
    ((2_000, 2), 0, 70_001),
    ((9_000, 2), 0, 1_000),
    ((70_001, 9), 1, 4),
]


def apply(place, name, x, axis, index, source=None, *, out=None, **options):
    """`source` is the value for "fill". With `out="x"` it works in place."""
    x = place.put(x)
    out = x if isinstance(out, str) else None if out is None else place.put(out)
    rest = [] if name == "select" else [source if name == "fill" else place.put(source)]
    function = getattr(psm, f"index_{name}")
    result = function(x, axis, place.put(index), *rest, out=out, device=place.device, **options)
    assert out is None or result is out
    return place.get(result)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
def test_every_schedule(place, dtype):
    rng = np.random.default_rng(0)
    for shape, axis, count in SHAPES:
        x = random_array(rng, shape, dtype)
        source = random_array(rng, with_length(shape, axis, count), dtype)
        for index in (
            rng.integers(-shape[axis], shape[axis], count),
            skewed(rng, shape[axis], count),
        ):
            for name in NAMES:
                operand = 1 if name == "fill" else source
                result = apply(place, name, x, axis, index, operand)
                expect(name, x, axis, index, operand).check(result)


@pytest.mark.kernels
@pytest.mark.parametrize(
    ("shape", "axis", "count"),
    [
        ((2**18,), 0, 2**23),
        ((5000, 64), 0, 2**17),
        ((2**17, 7), 0, 2**20),
        ((600, 2**14), 1, 2**13),
    ],
)
def test_tens_of_megabytes(place, shape, axis, count):
    rng = np.random.default_rng(0)
    x = rng.integers(-9, 9, shape, np.int8).astype(np.float32)
    source = rng.integers(-9, 9, with_length(shape, axis, count), np.int8).astype(np.float32)
    index, where = skewed(rng, shape[axis], count), (slice(None),) * axis
    assert_same(apply(place, "select", x, axis, index), x.take(index, axis))
    columns = np.moveaxis(source, axis, -1).reshape(-1, count)
    sums = np.array([np.bincount(index, column, shape[axis]) for column in columns], np.float32)
    expected = x + (sums if axis else sums.T.reshape(shape))
    assert_same(apply(place, "add", x, axis, index, source), expected)
    for name, operand in ("copy", source), ("fill", 77):
        expected = x.copy()
        expected[(*where, index)] = operand
        assert_same(apply(place, name, x, axis, index, operand), expected)


def test_repeats(place):
    x, index, source = np.zeros(3), [2, 0, 2], [5.0, 6, 7]
    assert_same(apply(place, "copy", x, 0, index, source), [6.0, 0, 7])
    assert_same(apply(place, "add", x, 0, index, source), [6.0, 0, 12])


@pytest.mark.kernels
@pytest.mark.parametrize("length", [6_000, 300_000])
@pytest.mark.parametrize("repeats", [2, 3, 4, 7, 32, 33])
def test_every_target_repeats_alike(place, length, repeats):
    """A GPU adds up to 32 entries of a target without a sort, and hashes few targets of many."""
    rng = np.random.default_rng(0)
    index = rng.permutation(rng.choice(length, 10_000 // repeats, replace=False).repeat(repeats))
    x, source = (random_array(rng, (rows, 5), np.float32) for rows in (length, len(index)))
    for name in "add", "copy":
        results = [apply(place, name, x.copy(), 0, index, source, out="x") for _ in range(3)]
        expect(name, x, 0, index, source).check(results[0])
        assert len({result.tobytes() for result in results}) == 1


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize(
    ("length", "count"),
    [(9, 5), (50_000, 100_000), (10**6, 2_000), (10**6, 9_000), (4, 999), (9, 600_000)],
)
def test_a_bad_index_changes_nothing_in_place(place, name, length, count):
    """A GPU launches the kernel that writes before the host knows of the fault."""
    index = np.random.default_rng(0).integers(0, length, count)
    index[[1, -1]] = length
    x = place.put(np.zeros(length, np.float32))
    source = 1 if name == "fill" else place.put(np.ones(count, np.float32))
    with pytest.raises(IndexError, match=r"index\[1\]"):
        getattr(psm, f"index_{name}")(x, 0, place.put(index), source, out=x, device=place.device)
    assert not place.get(x).any()


@pytest.mark.kernels
@pytest.mark.parametrize("count", [31, 32, 33, 1024, 1025, 4097, 8191, 8192, 8193])
def test_a_short_index(place, count):
    """A GPU compares every entry with every other, 32 at a time."""
    rng = np.random.default_rng(0)
    for length in 3, count:
        x, source = (random_array(rng, (rows, 2), np.int32) for rows in (length, count))
        index = rng.integers(-length, length, count)
        for name in NAMES[:3]:
            expect(name, x, 0, index, source).check(apply(place, name, x, 0, index, source))


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.complex64])
@pytest.mark.parametrize("spread", [0, 30, 74, 75, 94, 95, 200])
def test_small_terms_count_beside_large_ones(place, dtype, spread):
    """A GPU sums in fixed point if the exponents allow. Each target has a scale of its own here."""
    rng, info = np.random.default_rng(0), np.finfo(dtype)
    index = rng.integers(0, 3_000, 10_000)
    digits = rng.uniform(1, 1.99, len(index)) * rng.choice([-1, 1], len(index))
    for lowest in info.minexp, -spread // 2, info.maxexp - 6 - spread:
        source = np.ldexp(digits, lowest + index % (spread + 1)).astype(dtype)
        x = np.zeros(3_000, dtype)
        sums, sizes = (np.bincount(index, terms, len(x)) for terms in (source.real, abs(source)))
        error = abs(apply(place, "add", x, 0, index, source) - sums)
        assert (error <= 8 * info.eps * sizes).all()


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.float64])
@pytest.mark.parametrize("special", ["nan", "inf", "-inf", "subnormal"])
def test_special_values_reach_their_target_alone(place, dtype, special):
    value = np.finfo(dtype).smallest_subnormal if special == "subnormal" else float(special)
    index, source = np.arange(10_000) % 5_000, np.zeros(10_000, dtype)
    source[[7, 5_007]] = value
    expected = np.where(np.arange(5_000) == 7, 2 * value, 0).astype(dtype)
    assert_same(apply(place, "add", np.zeros(5_000, dtype), 0, index, source), expected)


@pytest.mark.kernels
@pytest.mark.parametrize("dtype", [np.float32, np.int64])
def test_the_last_copy_wins_at_busy_and_quiet_targets(place, dtype):
    """A GPU keeps the targets that a block meets first in shared memory, and the others not."""
    rng = np.random.default_rng(0)
    index = np.where(rng.random(2**20) < 0.2, 7, rng.integers(0, 2**19, 2**20))
    source, expected = rng.integers(-9, 9, len(index)).astype(dtype), np.full(2**19, 77, dtype)
    result = apply(place, "copy", expected, 0, index, source)
    expected[index] = source
    assert_same(result, expected)


def test_a_busy_index_does_not_stall(place):
    result = apply(place, "add", np.float32([2**24]), 0, [0] * 8, np.ones(8, np.float32))
    assert_same(result, [16777224], np.float32)
    ones = np.ones((3000, 2), np.float16)
    assert_same(apply(place, "add", ones[:1], 0, [0] * 3000, ones), [[3000] * 2], np.float16)


@pytest.mark.parametrize("shape", [(2,), (2, 3), (2_000_000,)])
def test_a_million_tenths(place, shape):
    source = np.full((10**6, *shape[1:]), 0.1, np.float32)
    result = apply(place, "add", np.zeros(shape, np.float32), 0, np.ones(10**6, int), source)
    np.testing.assert_allclose(result[1], 10**6 * float(np.float32(0.1)), rtol=1e-5)


@pytest.mark.parametrize(("shape", "axis", "count"), SHAPES)
def test_same_bits_for_any_threads_and_alignment(place, set_threads, shape, axis, count):
    rng = np.random.default_rng(0)
    x = random_array(rng, shape, np.float64)
    source = random_array(rng, with_length(shape, axis, count), np.float64)
    index, seen = skewed(rng, shape[axis], count), set()
    for threads, offset in (1, 0), (2, 8), (3, 16), (7, 1):
        set_threads(threads)
        table, terms = shifted(x, offset), shifted(source, offset)
        seen.add(apply(place, "add", table, axis, index, terms, out="x", alpha=0.7).tobytes())
    assert len(seen) == 1


@pytest.mark.parametrize("name", NAMES[1:])
@pytest.mark.parametrize("count", [3, 20_000])
def test_in_place_leaves_other_slices_alone(place, name, count):
    """Adding zero would turn -0 into 0, and a round trip through another type changes a NaN."""
    bits = np.resize(np.uint32([0x80000000, 0x7F800001]), (1000, 3))
    index, source = np.full(count, 7), 1 if name == "fill" else np.ones((count, 3), np.float32)
    result = apply(place, name, bits.view(np.float32).copy(), 0, index, source, out="x")
    assert_same(np.delete(result.view(np.uint32), 7, 0), np.delete(bits, 7, 0))


@pytest.mark.parametrize("name", NAMES[1:])
def test_a_few_indices_into_a_vast_array(name):
    """Pages that are never touched take no memory."""
    x = np.frombuffer(mmap.mmap(-1, 2**32 + 9, mmap.MAP_PRIVATE), np.uint8)
    index, source = np.array([2**32 + 5, 3, -1, 3]), 2 if name == "fill" else np.uint8([2] * 4)
    getattr(psm, f"index_{name}")(x, 0, index, source, out=x)
    twice = 4 if name == "add" else 2
    assert list(psm.index_select(x, 0, [2**32 + 5, 2**32 + 8, 3, 5])) == [2, 2, twice, 0]


@pytest.mark.parametrize("name", NAMES[:3])
def test_out_may_overlap_every_input(place, name):
    memory = np.random.default_rng(0).integers(0, 5000, 5003)
    views = memory[:5000], memory[1:5001], memory[2:5002], memory[3:]
    expected = expect(name, views[0].copy(), 0, *views[1:3])
    x, index, source, out = place.put_together(*views)
    rest = [] if name == "select" else [source]
    function = getattr(psm, f"index_{name}")
    expected.check(place.get(function(x, 0, index, *rest, out=out, device=place.device)))


def test_source_takes_the_type_of_x(place):
    result = apply(place, "add", np.float32([1, 2]), 0, [1, 1], np.int8([3, 4]), alpha=0.5)
    assert_same(result, [1, 5.5], np.float32)
    assert_same(apply(place, "copy", np.float16([1, 2]), 0, [0], [0.1]), [0.1, 2], np.float16)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_a_value_must_fit(dtype):
    x, info = np.zeros(1, dtype), np.iinfo(dtype)
    for value in info.min, info.max:
        assert psm.index_fill(x, 0, [0], value).item() == value
    for value in info.min - 1, info.max + 1:
        with pytest.raises(ValueError, match=f"^index_fill: value .* does not fit in {dtype}"):
            psm.index_fill(x, 0, [0], value)


def test_empty(place):
    assert apply(place, "select", np.ones((0, 3)), 0, []).shape == (0, 3)
    assert apply(place, "add", np.ones((3, 0)), 0, [1], np.ones((1, 0))).shape == (3, 0)
    with pytest.raises(IndexError, match="axis 0 of length 0"):
        apply(place, "select", np.ones((0, 3)), 0, [0])


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize(
    "bad", [np.int64(4), np.int32(-5), np.int64(2**32), np.int64(-(2**63)), np.uint64(2**64 - 1)]
)
@pytest.mark.parametrize("count", [2, 100_000])
def test_a_bad_index_changes_nothing(place, name, bad, count):
    index = np.ones(count, bad.dtype)
    index[count // 2 :] = bad
    x, index = place.put(np.arange(4.0)), place.put(index)
    out = place.put(np.full(count if name == "select" else 4, 77.0))
    rest = {"select": [], "fill": [0]}.get(name, [place.put(np.ones(count))])
    message = rf"^index_{name}: index\[{count // 2}\] is {bad}, .* axis 0 of length 4$"
    with pytest.raises(IndexError, match=message):
        getattr(psm, f"index_{name}")(x, 0, index, *rest, out=out, device=place.device)
    assert (place.get(out) == 77).all()
    assert_same(apply(place, "select", np.arange(4.0), 0, [1, 3]), [1.0, 3])


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda x: psm.index_select(x, -3, [0]), np.exceptions.AxisError, "axis is -3"),
        (lambda x: psm.index_select(x, 0, [[0]]), ValueError, "index must have one axis"),
        (lambda x: psm.index_select(x, 0, [0.0]), TypeError, "index must be integers"),
        (lambda x: psm.index_select(x, 0, [True]), TypeError, "index must be integers"),
        (lambda x: psm.index_copy(x, 0, [0, 1], x.T), ValueError, "transpose would fit"),
        (lambda x: psm.index_add(x, 0, [0, 1], x * 1j), TypeError, "source is complex128"),
        (lambda x: psm.index_add(x, 0, [0, 1], x, alpha=0.5), TypeError, "alpha=0.5"),
        (lambda x: psm.index_fill(x, 0, [0], 0.5), TypeError, "value=0.5"),
        (lambda x: psm.index_fill(x, 0, [0], [1, 2]), TypeError, "value must be a number"),
        (lambda x: psm.index_fill(x, 0, [0], 1, out=x[:1]), ValueError, "out has shape"),
    ],
)
def test_bad_input(call, error, message):
    with pytest.raises(error, match=f"^index_[a-z]+: .*{message}"):
        call(np.ones((2, 3), np.int64))


@pytest.mark.large
def test_an_axis_past_2_to_32(place):
    x = np.zeros(2**32 + 9, np.uint8)
    index = np.resize([2**32 + 5, 3, -1], 600)
    result = apply(place, "add", x, 0, index, np.ones(600, np.uint8), out="x")
    assert list(apply(place, "select", result, 0, [3, 5, 2**32 + 5, -1])) == [200, 0, 200, 200]


@pytest.mark.large
@pytest.mark.parametrize("name", NAMES)
def test_more_than_2_to_31_indices(place, name):
    """A GPU groups 2^30 at a time, so these repeat a target in each of three parts."""
    index, source = np.zeros(2**31 + 7, np.int32), np.zeros(2**31 + 7, np.uint8)
    positions = [5, 2**30 - 1, 2**30, 2**30 + 1, -2, -1]
    index[positions], source[positions] = [1, 2, 1, 3, 1, -1], [1, 2, 4, 8, 16, 32]
    x = np.uint8([10, 20, 30, 40, 50, 60])
    result = apply(place, name, x, 0, index, 9 if name == "fill" else source)
    expected = {
        "select": [20, 30, 20, 40, 20, 60],
        "add": [10, 41, 32, 48, 50, 92],
        "copy": [0, 16, 2, 8, 50, 32],
        "fill": [9, 9, 9, 9, 50, 9],
    }
    assert list(result[positions] if name == "select" else result) == expected[name]
