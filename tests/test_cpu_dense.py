"""The shapes and values for which the CPU's dense operations take a way of their own."""

import itertools

import numpy as np
import pytest

import indexings
import pysparsemm as psm
from contractions import expect
from guard_pages import before_guard_page
from reference import ALL_TYPES, KERNEL_TYPES, assert_same, random_array


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("layout", ["rows", "strided", "columns"])
@pytest.mark.parametrize(
    ("results", "terms"), [(1, 700_001), (5, 400_003), (70, 9_001), (1100, 600)]
)
def test_a_search_misses_no_term(set_threads, threads, layout, results, terms):
    set_threads(threads)
    rng = np.random.default_rng(0)
    edges = [0, 63, 64, 575, 576, 2**17 - 1, 2**17, 2**18, terms - 1]
    for name, rare in ("max", True), ("min", False):
        x = np.full((results, 2 * terms), not rare)
        x = x[:, ::2] if layout == "strided" else x[:, :terms]
        x = np.asfortranarray(x) if layout == "columns" else x
        for last in [edge for edge in edges if edge < terms]:
            places = np.arange(results), np.r_[last, rng.integers(0, last + 1, results - 1)]
            x[places] = rare
            assert (getattr(psm, name)(x, 1) == rare).all()
            x[0, last] = not rare
            assert list(getattr(psm, name)(x, 1)) == [not rare] + [rare] * (results - 1)
            x[places] = not rare


@pytest.mark.parametrize("dtype", [np.uint8, np.int8])
def test_a_row_of_bytes_ends_only_at_the_extreme(dtype):
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    for name, extreme, near in ("max", highest, highest - 1), ("min", lowest, lowest + 1):
        x = np.where(np.eye(701, 700), extreme, near).astype(dtype)
        assert_same(getattr(psm, name)(x, 1), [extreme] * 700 + [near], dtype)


@pytest.mark.parametrize("dtype", [np.bool_, np.uint8])
def test_a_row_that_is_settled_early_stays_inside_its_arrays(dtype):
    for length in range(60, 600, 7):
        x = before_guard_page(np.resize(np.uint8([0, 255]), length).astype(dtype))
        assert (psm.min(x), psm.max(x)) == (x.min(), x.max())


@pytest.mark.parametrize("dtype", [np.uint8, np.float32, np.complex128])
def test_reductions_that_keep_a_broadcast_axis(dtype):
    x = np.random.default_rng(0).integers(0, 9, (3, 700, 41)).astype(dtype)
    for repeated, axis in itertools.product(range(3), [0, 1, 2, (0, 1), (1, 2), ()]):
        form = np.broadcast_to(x.take([0], repeated), x.shape)
        assert_same(psm.sum(form, axis), form.sum(axis))


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
def test_transposing_a_few_rows_stays_inside_its_arrays(dtype):
    for rows, length in itertools.product([2, 3, 4], [*range(1, 70), 5001]):
        x = (np.arange(rows * length) % 251).astype(dtype)
        for shape in (rows, length), (length, rows):
            given, out = before_guard_page(x.reshape(shape)).T, before_guard_page(x * 0)
            psm.index_fill(given, 0, [], 0, out=out.reshape(given.shape))
            assert_same(out, given.ravel())


@pytest.mark.parametrize("dtype", [*KERNEL_TYPES, np.dtype("i1")], ids=str)
def test_a_narrow_product_stays_inside_its_arrays(set_threads, dtype):
    rng = np.random.default_rng(0)
    one_row = [(1, k, n) for k in (16, 19, 4999) for n in (2, 3, 8, 13, 32, 61)]
    tall = [(m, k, n) for m in (128, 30_001) for k, n in [(1, 2), (2, 3), (3, 3), (8, 5), (3, 7)]]
    for m, k, n in [*one_row, *tall, (4, 20_001, 37), (301, 5, 1100)]:
        a, b = (before_guard_page(random_array(rng, shape, dtype)) for shape in [(m, k), (k, n)])
        expected, seen = expect(np.matmul, a, b), set()
        for threads in 1, 3:
            set_threads(threads)
            out = before_guard_page(np.ones((m, n), dtype))
            seen.add(psm.matmul(a, b, out=out).tobytes())
        assert len(seen) == 1
        expected.check(out)
        expected.check(psm.matmul(b.T, a.T, out=np.ones((n, m), dtype, "F")).T)
        expected.check(psm.matmul(a.conj().T, b.conj().T, adjoint_a=True, adjoint_b=True))


@pytest.mark.parametrize("columns", [2, 17, 33, 130])
def test_a_long_depth_in_runs_of_two(columns):
    a, b = np.ones((4000, 3), np.float32)[:, :2], np.ones((4000, 2, columns), np.float32)
    assert_same(psm.tensordot(a, b, 2), np.full(columns, 8000), np.float32)


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
def test_any_long_side_in_runs_of_two(dtype):
    rng = np.random.default_rng(0)

    def in_runs(*sides):
        shape = [n for side in sides for n in ((side // 2, 2) if side > 1 else (1, 1))]
        return rng.integers(0, 2, (shape[0], 3, shape[2], 3)).astype(dtype)[
            :, : shape[1], :, : shape[3]
        ]

    for short, long in itertools.product(itertools.product([1, 2, 18, 66], repeat=2), range(3)):
        m, k, n = np.insert(short, long, 4400)
        a, b = in_runs(m, k), in_runs(k, n)
        expected = (a.reshape(m, k).astype(complex) @ b.reshape(k, n)).real
        expected = expected.astype(np.int64 if dtype == "i1" else float).astype(dtype)
        turned = in_runs(n, k).transpose(2, 3, 0, 1)
        turned[...] = b
        for right in b, turned:
            assert_same(psm.tensordot(a, right, 2).reshape(m, n), expected)


def batch_layouts(x):
    """Copies of `x` that end at a guard page: with each axis closest, and with gaps along each."""
    for axis in range(3):
        yield np.moveaxis(before_guard_page(np.moveaxis(x, axis, 2).copy()), 2, axis)
        yield before_guard_page(x.repeat(2, axis))[(slice(None),) * axis + (slice(1, None, 2),)]


@pytest.mark.parametrize("dtype", ["?", "i1", "f2", "f4", "c16"])
def test_batches_of_tiny_members_in_any_layout(dtype):
    rng = np.random.default_rng(0)
    for members, (m, k, n) in itertools.product(
        [3, 701], [(1, 1, 2), (2, 2, 1), (1, 17, 1), (3, 5, 2), (9, 7, 19)]
    ):
        a, b = (rng.integers(0, 2, (members, *shape)).astype(dtype) for shape in [(m, k), (k, n)])
        expected = a @ b
        for left, right in itertools.product(batch_layouts(a), batch_layouts(b)):
            assert_same(psm.matmul(left, right), expected)
        for out in batch_layouts(np.ones_like(expected)):
            assert_same(psm.matmul(a, b, out=out), expected)


@pytest.mark.parametrize("shape", [(5, 2, 128, 3), (3, 9, 2853, 1), (2, 20, 700, 70)])
def test_a_sum_of_bools_misses_no_term(shape):
    members, m, k, n = shape
    for term in [edge for edge in (0, 63, 64, 575, 576, 2623, 2624, k - 1) if edge < k]:
        a, b = np.ones((members, m, k), bool), np.ones((members, k, n), bool)
        a[-1, -1] = np.arange(k) == term
        for is_met in True, False:
            b[-1, term, -1] = is_met
            expected = np.ones((members, m, n), bool)
            expected[-1, -1, -1] = is_met
            outs = batch_layouts(~expected)
            for left, right, out in zip(batch_layouts(a), batch_layouts(b), outs, strict=True):
                assert_same(psm.matmul(left, right), expected)
                assert_same(psm.matmul(left, b, out=out), expected)


def test_products_with_any_axes_broadcast():
    rng = np.random.default_rng(0)
    for n, repeated in itertools.product([1, 5], itertools.product([False, True], repeat=6)):
        shapes = np.array([(3, 140, 7), (3, 7, n)])
        stored = np.where(np.reshape(repeated, (2, 3)), 1, shapes)
        a, b = (rng.integers(0, 9, shape).astype("f4") for shape in stored)
        a, b = np.broadcast_to(a, shapes[0]), np.broadcast_to(b, shapes[1])
        assert_same(psm.matmul(a, b), a @ b)


@pytest.mark.parametrize("dtype", ["u1", "f2", "f4", "f8", "c16"])
def test_selecting_columns_of_a_column_major_array(set_threads, dtype):
    rng = np.random.default_rng(0)
    for shape, count in itertools.product([(2, 9), (3, 900), (5001, 40), (70, 3, 50)], [2, 3, 301]):
        x = before_guard_page(random_array(rng, shape[::-1], dtype)).T
        index = rng.integers(-shape[-1], shape[-1], count)
        for threads in 1, 3:
            set_threads(threads)
            out = before_guard_page(np.ones((*shape[:-1], count), dtype))
            assert_same(psm.index_select(x, -1, index, out=out), x[..., index])


@pytest.mark.parametrize("dtype", ["u1", "f4", "c16"])
def test_selecting_rows_of_a_column_major_array(set_threads, dtype):
    rng = np.random.default_rng(0)
    shapes = [(1, 70), (7, 1030), (250, 65), (5000, 70), (9, 3, 130)]
    for shape, count, threads in itertools.product(shapes, [1, 40, 1500], [1, 3]):
        set_threads(threads)
        x = before_guard_page(random_array(rng, shape[::-1], dtype)).T
        index = rng.integers(-shape[0], shape[0], count)
        out = before_guard_page(np.ones((count, *shape[1:]), dtype))
        assert_same(psm.index_select(x, 0, index, out=out), x[index])


@pytest.mark.parametrize("dtype", ALL_TYPES, ids=str)
@pytest.mark.parametrize(
    ("shape", "axis"), [((200_000,), 0), ((30_000, 3), 0), ((20_000, 20), 0), ((9, 60_000), 1)]
)
def test_adding_by_an_ascending_index(set_threads, dtype, shape, axis):
    rng = np.random.default_rng(0)
    # Stretches of one target that are shorter than a batch, as long, and longer.
    repeats = np.r_[1024, rng.integers(1, 4, 1500), 1025, 3000, 1023, 1, 1, 1024]
    ascending = np.sort(rng.choice(shape[axis], len(repeats), replace=False)).repeat(repeats)
    x = random_array(rng, shape, dtype)
    source = random_array(rng, indexings.with_length(shape, axis, len(ascending)), dtype)
    for index in ascending, np.r_[ascending[1:], 0], np.r_[-1, ascending[1:]]:
        seen = set()
        for threads, index_type in (1, np.int32), (3, np.int64):
            set_threads(threads)
            result = psm.index_add(x, axis, index.astype(index_type), source)
            seen.add(result.tobytes())
        assert len(seen) == 1
        indexings.expect("add", x, axis, index, source).check(result)
