"""Each CPU schedule at the edges of its kernels: every width, every type, no byte too many."""

import sys

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm
from guard_pages import before_guard_page
from reference import KERNEL_TYPES
from strategies import shifted
from structures import drawn, small_integers, stencil, uniform

WIDTHS = [1, 2, 3, 4, 5, 8, 13, 16, 17, 32, 47, 64, 129, 300]


def with_loose_entries(rng):
    rows, columns, _ = uniform(rng, 300, 280, 0.1)
    others = drawn(rng, 300, 3000, 1500)
    return np.append(rows, others[0]), np.append(columns, others[1]), (300, 3000)


def with_long_row(rng):
    rows, columns, shape = drawn(rng, 40, 900, 400)
    return np.append(rows, [7] * 33_000), np.append(columns, np.arange(33_000) % 900), shape


def banded_with_strays(rng):
    rows, columns, shape = stencil(3400, range(-10, 11), 1)
    strays = drawn(rng, *shape, 30)
    return np.append(rows, strays[0]), np.append(columns, strays[1]), shape


SCHEDULES = {
    "rows": lambda rng: drawn(rng, 500, 4000, 3000, row_skew=5),
    "ordered rows": lambda rng: drawn(rng, 33_000, 70, 40_000),
    "ordered rows of a small graph": lambda rng: drawn(rng, 8300, 8300, 20_000),
    "tiles": lambda rng: uniform(rng, 1100, 300, 0.06),
    "tiles and loose entries": with_loose_entries,
    "pairs": lambda rng: stencil(150, range(-4, 5), 2),
    "fives": lambda rng: stencil(60, range(-2, 3), 5),
    "long twins": lambda rng: uniform(rng, 11, 1100, 1),
    "long row": with_long_row,
    "slabs": lambda rng: uniform(rng, 70, 3000, 0.5),
    "band with strays": banded_with_strays,
    "unpredictable columns": lambda rng: drawn(rng, 900, 33_000, 40_000),
}


@pytest.fixture
def rng():
    return np.random.default_rng(2)


@pytest.fixture(params=SCHEDULES)
def csr(request, rng):
    """Of small integers, with duplicates kept."""
    rows, columns, shape = SCHEDULES[request.param](rng)
    order = np.argsort(rows, kind="stable")
    indptr = np.searchsorted(rows[order], np.arange(shape[0] + 1)).astype(np.int32)
    arrays = small_integers(rng, len(rows)), columns[order].astype(np.int32), indptr
    return scipy.sparse.csr_array(arrays, shape)


def widths_for(a):
    return [n for n in WIDTHS if n * max(a.shape) < 2**20]


def borrowed(a, dtype, index_type):
    """`a` on guarded arrays, set past SciPy's own choice of types."""
    a = a.copy()
    a.data = before_guard_page(a.data.astype(dtype))
    a.indices, a.indptr = (before_guard_page(x.astype(index_type)) for x in (a.indices, a.indptr))
    return a


@pytest.mark.skipif(sys.platform == "win32", reason="needs mprotect")
@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
def test_every_width_stays_inside_its_arrays(csr, rng, dtype):
    unit = 1 + 2j if dtype.kind == "c" else 1
    csr = csr * unit
    prepared = psm.SparseMatrix.from_csr(csr.indptr, csr.indices, csr.data.astype(dtype), csr.shape)
    csc = csr.tocsc()
    operands = [prepared, *(borrowed(a, dtype, i) for a in (csr, csc) for i in ("i4", "i8"))]
    rows = np.arange(csr.shape[0]).repeat(np.diff(csr.indptr))
    for n in widths_for(csr):
        x, b = (small_integers(rng, (length, n)) * unit for length in csr.shape)
        product = (csr @ b).astype(dtype)
        dots = np.einsum("ij,ij->i", x[rows[-600:]], b[csr.indices[-600:]]).astype(dtype)
        x, b = (before_guard_page(factor.astype(dtype)) for factor in (x, b))
        for a in operands:
            out = before_guard_page(np.full(product.shape, 77, dtype))
            assert (psm.spmm(a, b, out=out) == product).all(), f"n={n}, {a!r}"
        for a in operands[:3]:
            assert (psm.sddmm(a, x, b)[-600:] == dots).all(), f"n={n}, {a!r}"


def test_bits_follow_neither_threads_nor_addresses(csr, rng, set_threads):
    csr.data = rng.standard_normal(csr.nnz, np.float32)
    operands = [psm.SparseMatrix(csr), csr, csr.tocsc()]
    for n in [1, 8, 32, 100, 130, 1100][
        : 4 if max(csr.shape) > 4000 or csr.shape[0] > 2000 else None
    ]:
        b = rng.standard_normal((csr.shape[1], n), np.float32)
        seen = set()
        for threads, offset in [(1, 0), (2, 16), (5, 4), (64, 0)]:
            set_threads(threads)
            seen.add(b"".join(psm.spmm(a, shifted(b, offset)).tobytes() for a in operands))
        assert len(seen) == 1, f"n={n}"


@pytest.mark.parametrize(("alpha", "beta"), [(1, 1), (2, 0), (3, -2)])
@pytest.mark.parametrize("order", "CF")
def test_every_schedule_scales_and_adds(csr, rng, alpha, beta, order):
    for n in [*widths_for(csr)[::4], 100]:
        old, b = (small_integers(rng, (length, n)) for length in csr.shape)
        for a in psm.SparseMatrix(csr), csr, csr.tocsc():
            result = psm.spmm(a, b, alpha=alpha, beta=beta, out=old.copy(order))
            assert (result == alpha * (csr @ b) + beta * old).all(), f"n={n}, {a!r}"


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_gaps_in_diagonals_ignore_nan(rng, dtype):
    rows, columns, shape = stencil(1003, [-40, -1, 0, 1, 40], 1)
    kept = columns % 9 > 0
    values = small_integers(rng, kept.sum()).astype(dtype)
    a = scipy.sparse.csr_array((values, (rows[kept], columns[kept])), shape)
    b = small_integers(rng, (3, 1003)).astype(dtype).T
    b[::9] = np.nan
    prepared = psm.SparseMatrix(a)
    size = prepared.nbytes
    assert (prepared @ b[:, 0] == a @ b[:, 0]).all()
    assert size < prepared.nbytes < 3 * size
    assert (prepared.with_values(2 * a.data) @ b[:, 1] == 2 * a @ b[:, 1]).all()
    assert (b.T @ prepared.T == (a @ b).T).all()


@pytest.mark.parametrize("index_type", [np.int32, np.int64])
@pytest.mark.parametrize("is_sorted", [True, False])
def test_coo_with_short_rows(rng, set_threads, index_type, is_sorted):
    rows, columns, shape = drawn(rng, 50_000, 3000, 90_000, row_skew=3)
    order = np.arange(len(rows)) if is_sorted else rng.permutation(len(rows))
    a = scipy.sparse.coo_array((rng.random(len(rows), np.float32), (rows, columns)), shape)
    a.coords = rows[order].astype(index_type), columns[order].astype(index_type)
    for n in 1, 3, 8, 40:
        b = rng.random((3000, n), np.float32)
        results = []
        for threads in 1, 2, 5:
            set_threads(threads)
            results.append(psm.spmm(a, b))
        np.testing.assert_allclose(results[0], a @ b.astype(float), rtol=1e-5)
        assert all((result == results[0]).all() for result in results)


@pytest.mark.parametrize("form", ["csr", "csc", "coo"])
def test_few_entries_read_few_rows_of_a_strided_operand(rng, form):
    """The operand would take 400 GB if it were made contiguous."""
    k, n = 2**20, 10**5
    line = small_integers(rng, k + 2 * n)
    b = np.lib.stride_tricks.as_strided(line, (k, n), (4, 8))
    a = scipy.sparse.coo_array((np.float32([2, 3, 4]), ([2, 0, 2], [5, k - 1, 9])), (3, k))
    for operand in a.asformat(form), psm.SparseMatrix(a):
        expected = [3 * b[k - 1], 0 * b[0], 2 * b[5] + 4 * b[9]]
        assert (psm.spmm(operand, b) == expected).all()
    dots = [b[row] @ b[column] for row, column in zip(a.row, a.col, strict=True)]
    assert (psm.sddmm(a, b[:3], b) == dots).all()


@pytest.mark.parametrize("threads", [1, 2, 3])
def test_no_thread_reuses_its_copy_of_an_operand(rng, set_threads, threads):
    """The arrays change in place, sddmm has two alike, and 300 columns make several sheets."""
    set_threads(threads)
    rows, columns, shape = drawn(rng, 600, 600, 60_000)
    order = rng.permutation(len(rows))
    rows, columns = rows[order], columns[order]
    coo = scipy.sparse.coo_array((small_integers(rng, len(rows)), (rows, columns)), shape)
    csr = coo.tocsr()
    for n in 16, 300, 8:
        x, b = (np.empty((600, n), np.float32, "F") for _ in range(2))
        for a in coo, csr, psm.SparseMatrix(csr):
            x[...], b[...] = small_integers(rng, (2, 600, n))
            assert (psm.spmm(a, b) == csr @ b).all()
            assert (psm.sddmm(coo, x, b) == (x @ b.T)[rows, columns]).all()


@pytest.mark.parametrize("form", ["csr", "csc"])
@pytest.mark.parametrize("length", [500, 4000, 32_768, 32_769, 200_000])
def test_tenths_in_rows_of_any_length(form, length):
    a = scipy.sparse.csr_array(np.full((3, length), 0.1, np.float32)).asformat(form)
    for n in 1, 8, 100:
        for operand in a, psm.SparseMatrix(a):
            result = psm.spmm(operand, np.ones((length, n), np.float32))
            np.testing.assert_allclose(result, length * 0.1, rtol=1e-5)


@pytest.mark.parametrize("rows", [4, 5, 8, 34, 144, 987])
def test_tenths_in_columns_of_any_height(rows):
    length = 4_000_000 // rows
    a = scipy.sparse.csc_array(np.full((rows, length), 0.1, np.float32))
    np.testing.assert_allclose(psm.spmm(a, np.ones(length, np.float32)), length * 0.1, rtol=5e-6)


def test_a_prepared_matrix_is_at_most_three_times_its_csr(csr):
    a = psm.SparseMatrix(csr)
    assert a.nbytes <= 3 * (csr.data.nbytes + csr.indices.nbytes + csr.indptr.nbytes)


@pytest.mark.parametrize("form", ["csc", "coo"])
def test_long_rows_of_a_band_of_short_columns(rng, set_threads, form):
    """Their totals are set aside as they grow, at points that the threads must not move."""
    columns = np.arange(60_000).repeat(rng.integers(4, size=60_000))
    rows = columns // 1500 * (1000 if form == "coo" else 1) + rng.integers(3, size=len(columns))
    a = scipy.sparse.coo_array((rng.random(len(rows), np.float32), (rows, columns))).asformat(form)
    b = rng.random(a.shape[1], np.float32)
    seen = set()
    for threads in 1, 2, 3, 7:
        set_threads(threads)
        seen.add(psm.spmm(a, b).tobytes())
    assert len(seen) == 1
    np.testing.assert_allclose(psm.spmm(a, b), a @ b.astype(float), rtol=1e-6)


@pytest.mark.parametrize(("dtype", "n"), [(np.float32, 144), (np.complex128, 36), (np.int64, 72)])
def test_a_result_that_is_stored_past_the_cache(rng, dtype, n):
    rows, columns, shape = drawn(rng, 45_000, 2000, 60_000, row_skew=8)
    a = scipy.sparse.csr_array((small_integers(rng, len(rows)), (rows, columns)), shape, dtype)
    b = small_integers(rng, (2000, n)).astype(dtype)
    assert all((psm.spmm(operand, b) == a @ b).all() for operand in (a, psm.SparseMatrix(a)))


@pytest.mark.parametrize(
    ("dtype", "n", "reduce"),
    [(np.float32, 144, "sum"), (np.float32, 145, "max"), (np.float16, 291, "sum")],
)
def test_a_large_misaligned_out(rng, dtype, n, reduce):
    rows, columns, shape = drawn(rng, 45_000, 2000, 60_000, row_skew=8)
    a = scipy.sparse.csr_array((rng.standard_normal(len(rows)), (rows, columns)), shape)
    a = psm.SparseMatrix(a, dtype=dtype)
    b = rng.standard_normal((2000, n)).astype(dtype)
    expected = psm.spmm(a, b, reduce=reduce)
    memory = np.empty(expected.size + 64, dtype)
    start = (-memory.ctypes.data % 64 + 12) // memory.itemsize
    memory.fill(7)
    out = memory[start : start + expected.size].reshape(expected.shape)
    psm.spmm(a, b, reduce=reduce, out=out)
    assert out.tobytes() == expected.tobytes()
    assert (memory[:start] == 7).all()
    assert (memory[start + expected.size :] == 7).all()


def test_sheets_of_a_b_that_no_cache_holds(rng):
    rows, columns, shape = drawn(rng, 2000, 3100, 40_000)
    a = scipy.sparse.csr_array((small_integers(rng, len(rows)), (rows, columns)), shape, np.float32)
    b = small_integers(rng, (3100, 1031)).astype(np.float32)
    assert all((psm.spmm(operand, b) == a @ b).all() for operand in (a, psm.SparseMatrix(a)))


@pytest.mark.parametrize("n", [24, 48, 116])
def test_long_rows_of_a_wide_band_have_the_same_bits_for_any_threads(rng, set_threads, n):
    columns = np.arange(120_000) // 10
    rows = columns // 80 + np.tile(np.arange(10), 12_000)
    rows[::1500] = rng.integers(0, 150, 80)  # Strays break a thread's entries into several runs.
    rows[::7] = np.minimum(rows[::7] + (columns[::7] // 26 % 2) * 9, 158)
    a = scipy.sparse.csc_array((rng.standard_normal(len(rows), np.float32), (rows, columns)))
    b = rng.standard_normal((a.shape[1], n), np.float32)
    results = set()
    for threads in 1, 2, 3:
        set_threads(threads)
        results.add(psm.spmm(a, b).tobytes())
    assert len(results) == 1
