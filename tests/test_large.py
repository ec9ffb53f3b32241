"""Sizes past 2^31, large transfers and real matrices."""

import numpy as np
import pytest
import scipy.io
import scipy.sparse

import pysparsemm as psm
from reference import assert_same, random_array, random_entries
from strategies import LAYOUTS
from structures import small_integers


def test_entries_times_width_past_2_to_31(place):
    a = place.from_dense(np.ones((2048, 1024), np.float32))
    result = place.spmm(a, np.ones((1024, 1025), np.float32))
    assert_same(result, np.full((2048, 1025), 1024, np.float32))


@pytest.mark.parametrize("layout", ["row-major", "column-major", "padded", "byte-swapped"])
def test_host_operands_of_tens_of_megabytes(device, layout):
    rng = np.random.default_rng(0)
    entries = random_entries(rng, (150_001, 130_003), 400_000)
    indices = entries.rows, entries.columns
    a = scipy.sparse.csr_array((small_integers(rng, 400_000), indices), entries.shape)
    b, out = (small_integers(rng, (length, 67)) for length in a.shape[::-1])
    expected = a @ b
    b = LAYOUTS[layout](b)
    assert_same(psm.spmm(a, b, device=device), expected)
    prepared = psm.SparseMatrix(a, device=device)
    assert_same(prepared @ b, expected)
    assert_same(psm.spmm(prepared, b, beta=2, out=LAYOUTS[layout](out)), expected + 2 * out)


def test_real_matrix(place, matrix_file):
    load = scipy.sparse.load_npz if matrix_file.suffix == ".npz" else scipy.io.mmread
    source = scipy.sparse.csr_array(load(matrix_file), dtype=np.float32)
    a, rng = psm.SparseMatrix(source, device=place.device), np.random.default_rng(0)
    for n, transposed in [(1, False), (8, False), (32, False), (128, False), (32, True)]:
        exact = (source.T if transposed else source).astype(np.float64)
        b = random_array(rng, (exact.shape[1], n), np.float32)
        expected, bound = exact @ b, 4e-6 * (abs(exact) @ abs(b))
        for operand in a, source:
            error = abs(place.spmm(operand, b, adjoint_a=transposed) - expected)
            assert (error <= bound).all(), f"n={n}, transposed={transposed}, {operand!r}"


@pytest.mark.large
def test_dense_arrays_past_2_to_31(place):
    k, n = 2**22 + 3, 512
    b = np.zeros((k, n), np.float16)
    b[0], b[-1] = 1, np.arange(n)
    a = place.from_coo([0, k - 1, k - 1], [k - 1, 0, k - 1], np.float16([1, 2, 3]), (k, k))
    result = place.spmm(a, b)
    assert_same(result[[0, -1]], [b[-1], 2 + 3 * b[-1]])
    assert not result[1:-1].view(np.uint16).any()
    b[-1] = 2
    assert_same(place.sddmm(a, b, b), [2 * n, 2 * n, 4 * n], np.float16)


@pytest.mark.large
def test_entries_past_2_to_31(device):
    nnz = 2**31 + 2
    a = scipy.sparse.csr_array((3, 2))
    a.indptr = np.array([0, 2**30, nnz - 1, nnz])
    a.indices, a.data = np.zeros(nnz, np.int32), np.zeros(nnz, np.float16)
    a.data[[0, -2, -1]], a.indices[-1] = [1, 2, 3], 1
    b = np.float16([1, 10])
    assert_same(psm.spmm(a, b, device=device), [1, 2, 30], np.float16)
    prepared = psm.SparseMatrix(a, device=device)
    assert_same(prepared @ b, [1, 2, 30], np.float16)
    samples = psm.sddmm(prepared, np.float16([[1], [2], [3]]), b[:, None])
    assert_same(samples[[0, 2**30, -2, -1]], [1, 2, 2, 30], np.float16)


@pytest.mark.large
def test_a_transpose_of_entries_past_2_to_31():
    """On a GPU, sorting so many entries takes 100 GB."""
    nnz = 2**31 + 2
    indices, values = np.zeros(nnz, np.int32), np.zeros(nnz, np.float16)
    values[[0, -2, -1]], indices[[0, -1]] = [1, 2, 3], 1
    a = psm.SparseMatrix.from_csr([0, 2**30, nnz - 1, nnz], indices, values, (3, 2))
    assert_same(a.T @ np.float16([1, 10, 100]), [20, 301], np.float16)
