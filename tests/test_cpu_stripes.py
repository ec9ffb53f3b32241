"""Products of a prepared matrix with contiguous columns, whose lanes span the rows."""

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm
from reference import KERNEL_TYPES
from structures import drawn, repeated, small_integers, stencil, unsorted


def with_empty_windows(rng):
    rows, columns, (m, k) = drawn(rng, 1000, 300, 5000)
    return rows + 600 * (rows > 400), columns, (m + 900, k)


def with_strays(rng):
    rows, columns, shape = stencil(1500, [-7, 0, 1])
    return np.append(rows, [700] * 600), np.append(columns, rng.integers(1500, size=600)), shape


def near_then_far(rng):
    rows = np.arange(1024).repeat(3)
    columns = np.where(rows < 512, 70_000 + rng.integers(65_536, size=len(rows)), rows * 133)
    columns[:2] = 70_000, 70_000 + 65_535
    columns[800:802] = 70_000, 70_000 + 65_536
    return rows, columns, (1024, 140_000)


PATTERNS = {
    "diagonals": lambda rng: stencil(5003, [-40, -1, 0, 1, 40]),
    "diagonals and strays": with_strays,
    "uneven rows": lambda rng: drawn(rng, 9001, 700, 40_000),
    "skewed rows": lambda rng: drawn(rng, 2000, 3000, 20_000, row_skew=1.5),
    "repeats in any order": lambda rng: unsorted(rng, *repeated(rng, *drawn(rng, 517, 90, 2000))),
    "mostly empty rows": lambda rng: drawn(rng, 20_003, 300, 900),
    "empty windows": with_empty_windows,
    "offsets of both widths": near_then_far,
}


@pytest.fixture
def rng():
    return np.random.default_rng(3)


@pytest.fixture(params=PATTERNS)
def coo(request, rng):
    rows, columns, shape = PATTERNS[request.param](rng)
    return scipy.sparse.coo_array((small_integers(rng, len(rows)), (rows, columns)), shape)


def prepare(a, dtype):
    return psm.SparseMatrix.from_coo((a.row, a.col), a.data.astype(dtype), a.shape)


@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
def test_every_type_and_order(coo, rng, dtype):
    unit = 1 + 2j if dtype.kind == "c" else 1
    coo.data = coo.data * unit
    a = prepare(coo, dtype)
    size = a.nbytes
    for n in 1, 2, 4, 5, 19:
        b = small_integers(rng, (n, coo.shape[1])).T * unit
        expected = (coo @ b).astype(dtype)
        for order in "CF":
            out = np.full(expected.shape, 77, dtype, order)
            assert (psm.spmm(a, b.astype(dtype), out=out) == expected).all(), (n, order)
        assert a.nbytes > size, "no stripes were made"


@pytest.mark.parametrize("n", [1, 3, 7])
def test_scaling_and_means(coo, rng, n):
    a = prepare(coo, np.float64)
    b, old = (small_integers(rng, (n, length)).T.astype(float) for length in coo.shape[::-1])
    assert (psm.spmm(a, b, alpha=3, beta=-2, out=old.copy("F")) == 3 * (coo @ b) - 2 * old).all()
    counts = np.bincount(coo.row, minlength=coo.shape[0]).clip(1)[:, None]
    assert (psm.spmm(a, b, reduce="mean") == coo @ b / counts).all()


@pytest.mark.parametrize("dtype", [np.float32, np.complex128])
def test_absent_entries_ignore_nan(coo, rng, dtype):
    kept = coo.col % 7 > 0
    coo = scipy.sparse.coo_array((coo.data[kept], (coo.row[kept], coo.col[kept])), coo.shape)
    b = small_integers(rng, coo.shape[1]).astype(dtype)
    b[::7] = b[coo.col.min()] = np.nan
    a = prepare(coo, dtype)
    np.testing.assert_array_equal(a @ b, coo @ b)
    np.testing.assert_array_equal(a.with_values(2 * coo.data) @ b, 2 * (coo @ b))


def test_bits_do_not_follow_the_threads(coo, rng, set_threads):
    coo.data = rng.standard_normal(coo.nnz, np.float32)
    b = rng.standard_normal((3, coo.shape[1]), np.float32).T
    seen = set()
    for threads in 1, 2, 5:
        set_threads(threads)
        seen.add((prepare(coo, np.float32) @ b).tobytes())
    assert len(seen) == 1
