"""Sparse products dense and wide enough for the dense engine keep the rules of sparse ones."""

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm
from reference import KERNEL_TYPES, assert_same, is_exact
from structures import small_integers

pytestmark = pytest.mark.kernels

PERIOD = 5


@pytest.mark.parametrize("dtype", KERNEL_TYPES, ids=str)
@pytest.mark.parametrize("dense_first", [False, True])
def test_absent_entries_ignore_what_stored_zeros_propagate(device, dtype, dense_first):
    rng = np.random.default_rng(0)
    shape = 771, 770
    rows, columns = np.nonzero(rng.random(shape) < 0.9)
    values = small_integers(rng, len(rows)) * (rng.random(len(rows)) < 0.7)
    b = small_integers(rng, (shape[1], PERIOD))
    if not is_exact(dtype):
        b[3, 1], b[-1, 2] = np.nan, np.inf
    expected = 2 * (scipy.sparse.csr_array((values, (rows, columns)), shape) @ b)

    a = psm.SparseMatrix.from_coo((rows, columns), values.astype(dtype), shape, device=device)
    repeats = np.arange(1027) % PERIOD
    wide = b[:, repeats].astype(dtype)
    operands = (wide.T.copy(), a.T) if dense_first else (a, wide)
    result = psm.matmul(*operands, alpha=2)
    result, expected = result.T if dense_first else result, expected[:, repeats]
    if dtype.kind == "c":  # Which part of a complex infinity is NaN is not defined.
        result, expected = (np.where(np.isfinite(x), x, 0.5) for x in (result, expected))
    assert_same(result, expected, dtype)


def test_duplicates_and_beta(device):
    rng = np.random.default_rng(0)
    matrix, b = small_integers(rng, (768, 768)), small_integers(rng, (768, 1024))
    rows, columns = np.indices(matrix.shape).reshape(2, -1).repeat(2, axis=1)
    a = psm.SparseMatrix.from_coo((rows, columns), matrix.repeat(2), matrix.shape, device=device)
    assert_same(a @ b, 2 * matrix @ b)
    assert_same(
        psm.spmm(psm.SparseMatrix(matrix, device=device), b, beta=1, out=b.copy()), matrix @ b + b
    )


def test_beta_with_an_infinity_that_most_rows_lack(device):
    rng = np.random.default_rng(0)
    matrix, b, out = (small_integers(rng, shape) for shape in [(100, 90), (90, 40), (100, 40)])
    matrix[1:, 7] = 0
    b[7, 3] = np.inf
    expected = scipy.sparse.csr_array(matrix) @ b + 2 * out
    assert_same(psm.spmm(psm.SparseMatrix(matrix, device=device), b, beta=2, out=out), expected)


def test_long_full_rows_are_summed_accurately(device):
    a = psm.SparseMatrix(np.full((64, 2**15), 0.1, np.float32), device=device)
    for n in (1, 8, 200):
        result = a @ np.ones((2**15, n), np.float32)
        np.testing.assert_allclose(result, 2**15 * float(np.float32(0.1)), rtol=1e-5)
