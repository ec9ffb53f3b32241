"""The SciPy adapter, under SciPy's solvers and scikit-learn, and threadpoolctl."""

import copy
import operator
import pickle

import numpy as np
import pytest
import scipy.sparse
import threadpoolctl
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.linalg import cg, lobpcg, svds

import pysparsemm as psm
import pysparsemm.scipy
from pysparsemm.scipy import accelerate, aslinearoperator

RNG = np.random.default_rng(0)
# Whole numbers, so that every order of summation gives the same bits.
COUNTS = RNG.poisson(0.3, (60, 40))
B = RNG.integers(5, size=(40, 3)).astype(float)

pytestmark = pytest.mark.filterwarnings("ignore:the matrix subclass")


@pytest.fixture(params=["csr_array", "csc_array", "csr_matrix", "csc_matrix"])
def plain(request):
    return getattr(scipy.sparse, request.param)(COUNTS.astype(float))


@pytest.fixture
def products(monkeypatch):
    """The shapes of the dense operands that reach pysparsemm."""
    seen = []

    def spmm(a, b, **options):
        seen.append(b.shape)
        return psm.spmm(a, b, **options)

    monkeypatch.setattr(pysparsemm.scipy, "spmm", spmm)
    return seen


def assert_same(result, expected):
    assert isinstance(result, type(expected))
    if scipy.sparse.issparse(expected):
        result, expected = result.toarray(), expected.toarray()
    assert_array_equal(result, expected, strict=True)


def test_shares_buffers_and_sees_changes(plain):
    a = accelerate(plain)
    assert isinstance(a, type(plain))
    assert type(accelerate(a)) is type(a)
    assert all(getattr(a, name) is getattr(plain, name) for name in ("data", "indices", "indptr"))
    before = a @ B
    plain.data *= 2
    assert_same(a @ B, 2 * before)
    a.data = -a.data
    assert_same(a @ B, -2 * before)


@pytest.mark.parametrize(
    "change",
    [
        lambda a: a.data.put(-1, np.nan),
        lambda a: a.indices.put(0, 39),
        lambda a: a.indptr.put(1, 0),
        lambda a: setattr(a, "data", a.data.view(np.int64) >> 52),
        lambda a: setattr(a, "data", np.repeat(-a.data, 2)[::2]),
        lambda a: a.resize(60, 45),
    ],
)
def test_the_sorted_copy_is_kept_until_a_change(change, monkeypatch):
    made = []
    monkeypatch.setattr(
        pysparsemm.scipy, "SparseMatrix", lambda a: made.append(a) or psm.SparseMatrix(a)
    )
    a = accelerate(scipy.sparse.csr_array(COUNTS.astype(float)))
    for _ in range(2):
        assert_same(a.T @ COUNTS, 1.0 * COUNTS.T @ COUNTS)
    assert len(made) == 1
    assert len(pickle.dumps(a)) < len(pickle.dumps(scipy.sparse.csr_array(a))) + 100
    change(a)
    assert_same(a.T @ COUNTS, scipy.sparse.csr_array(a).T @ COUNTS)


def test_keeps_a_subclass():
    class Mine(scipy.sparse.csr_array):
        pass

    assert isinstance(accelerate(Mine(COUNTS)), Mine)


@pytest.mark.parametrize(
    "product",
    [
        lambda a: a @ B,
        lambda a: a @ B[:, 0],
        lambda a: a @ B[:, :1],
        lambda a: a @ B.tolist(),
        lambda a: a @ np.matrix(B),
        lambda a: a.dot(np.asfortranarray(B)),
        lambda a: B.T @ a.T,
        lambda a: COUNTS[:, 0] @ a,
        lambda a: a.T.T @ B,
        lambda a: a[5:20] @ B,
        lambda a: a[[3, 1, 3]] @ B,
        lambda a: a[COUNTS[:, 0] > 0] @ B,
        lambda a: (2 * a).astype(np.float32) @ B,
        lambda a: a.tocsc().tocsr().copy() @ B,
        lambda a: copy.deepcopy(a) @ B,
        lambda a: pickle.loads(pickle.dumps(a)) @ B,
    ],
)
def test_products_run_here(plain, products, product):
    assert_same(product(accelerate(plain)), product(plain))
    assert len(products) == 1


@pytest.mark.parametrize(
    "other",
    [
        lambda a: a @ a.T,
        lambda a: a + a,
        lambda a: a.multiply(COUNTS),
        lambda a: (a / 3).sum(axis=0),
        lambda a: (a / 3).mean(axis=1),
        lambda a: a.sum(),
        lambda a: a.max(axis=0),
        lambda a: a[2, 3],
        lambda a: a.tocoo(),
        lambda a: scipy.sparse.vstack([a, a]),
        lambda a: a @ B.astype(np.longdouble),
        lambda a: a.astype(np.int8) @ B.astype(np.float16),
        lambda a: a @ np.ma.array(B[:, 0]),
        repr,
    ],
)
def test_the_rest_is_scipys(plain, products, other):
    assert_same(other(accelerate(plain)), other(plain))
    assert not products


def test_one_axis_and_the_star():
    row, matrix = scipy.sparse.csr_array(COUNTS[0]), scipy.sparse.csr_matrix(COUNTS)
    assert_same(accelerate(row) @ B, row @ B)
    assert_same(accelerate(matrix) * B, matrix * B)


@pytest.mark.parametrize("first", "?bBilLfdFD")
def test_types_are_scipys(first):
    a = scipy.sparse.csr_array((COUNTS * 50).astype(first))
    for second in "?bhHiqQfdFD":
        assert_same(accelerate(a) @ B.astype(second), a @ B.astype(second))


@pytest.mark.parametrize("b", [B.T, 2.0, np.ones((2, 40, 3)), B.astype(object)])
def test_errors_are_scipys(plain, b):
    with pytest.raises((TypeError, ValueError)) as expected:
        plain @ b
    with pytest.raises(expected.type) as raised:
        operator.matmul(accelerate(plain), b)
    assert str(raised.value) == str(expected.value)


@pytest.mark.parametrize("a", [COUNTS, scipy.sparse.coo_array(COUNTS)])
def test_refuses_other_formats(a):
    with pytest.raises(TypeError, match=r"^accelerate: a must be a SciPy CSR or CSC"):
        accelerate(a)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("TruncatedSVD", {}),
        ("TruncatedSVD", {"algorithm": "arpack"}),
        ("NMF", {"tol": 0.01}),
        ("NMF", {"tol": 0.01, "solver": "mu"}),
    ],
)
def test_scikit_learn(plain, products, name, options):
    model = getattr(pytest.importorskip("sklearn.decomposition"), name)
    counts = plain.astype(np.int64)  # The input checks have to convert it.
    result, expected = (
        model(5, random_state=0, **options).fit_transform(a) for a in (accelerate(counts), counts)
    )
    assert_allclose(result, expected, atol=1e-8)
    assert {shape[0] for shape in products} == set(COUNTS.shape)


class TestLinearOperator:
    @pytest.mark.parametrize("prepare", [scipy.sparse.coo_array, psm.SparseMatrix])
    def test_products(self, prepare, device):
        dense = COUNTS + 1j * COUNTS[::-1]
        a, y = aslinearoperator(prepare(dense), device=device), dense @ B
        assert (a.shape, a.dtype, a.matrix.device) == (dense.shape, dense.dtype, device)
        assert_same(a @ B, y)
        assert_same(a.matvec(B[:, 0]), y[:, 0])
        assert_same(a.rmatmat(y), dense.conj().T @ y)
        assert_same(a.rmatvec(y[:, 0]), dense.conj().T @ y[:, 0])
        assert_same(a.H @ y, dense.conj().T @ y)
        assert_same(y.T @ a, y.T @ dense)

    @pytest.mark.parametrize("batch", [(40,), (1,), (0,), (2, 3), (2, 40)])
    def test_a_batch_of_vectors_lies_along_the_last_axis(self, batch, device):
        square = COUNTS[:40] + 1j * COUNTS[20:]
        a, x = aslinearoperator(square, device=device), RNG.integers(5, size=(*batch, 40))
        assert_array_equal(a.matvec(x), x @ square.T, strict=True)
        assert_array_equal(a.rmatvec(x), x @ square.conj(), strict=True)
        assert_array_equal(a.matvec(np.matrix(B[:, :1])), square @ B[:, :1])

    @pytest.mark.parametrize("solver", ["arpack", "propack"])
    def test_svds(self, solver, device):
        a = aslinearoperator(scipy.sparse.csr_array(COUNTS), device=device)
        if solver == "propack":  # It takes no integers.
            a = aslinearoperator(a.matrix.astype(float))
        values = svds(a, 3, solver=solver, return_singular_vectors=False, random_state=0)
        assert_allclose(np.sort(values), np.linalg.svdvals(COUNTS)[2::-1])

    def test_lobpcg_and_cg(self, device):
        gram = COUNTS.T @ COUNTS + np.eye(40)
        a = aslinearoperator(scipy.sparse.csr_array(gram), device=device)
        values, _ = lobpcg(a, B, tol=1e-6, maxiter=200)
        assert_allclose(values, np.linalg.eigvalsh(gram)[:-4:-1])
        assert_allclose(cg(a, gram @ B[:, 0], rtol=1e-12)[0], B[:, 0], atol=1e-8)


def test_threadpoolctl(set_threads):
    set_threads(3)
    [info] = threadpoolctl.ThreadpoolController().select(user_api="pysparsemm").info()
    assert (info["num_threads"], info["version"]) == (3, psm.__version__)
    with threadpoolctl.threadpool_limits(1):
        assert psm.get_num_threads() == 1
    assert psm.get_num_threads() == 3
