"""The PyTorch adapter: values, gradients, streams and torch.compile."""

import gc
import weakref

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm

torch = pytest.importorskip("torch")
from pysparsemm.torch import sddmm, spmm  # noqa: E402

# Unsorted, with a duplicate, an empty row and an empty column.
ROWS, COLUMNS, SHAPE = [3, 0, 1, 0, 3, 1, 0, 1], [1, 2, 0, 0, 4, 0, 4, 2], (4, 5)
NNZ = len(ROWS)
REDUCERS = ["sum", "mean", "max", "min"]

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


@pytest.fixture
def random(device):
    """Makes tensors on the device that ask for a gradient."""
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch built for CUDA")
    torch.manual_seed(0)
    return lambda *shape, dtype=torch.float64: torch.randn(
        shape, dtype=dtype, device=device, requires_grad=True
    )


@pytest.fixture
def a(device):
    values = np.linspace(-1, 2, NNZ)
    return psm.SparseMatrix.from_coo((ROWS, COLUMNS), values, SHAPE, device=device)


def reference(b, values, reduce):
    terms, rows = values[:, None] * b[COLUMNS], torch.tensor(ROWS, device=b.device)
    combine = getattr(torch, {"max": "amax", "min": "amin"}.get(reduce, reduce))
    empty = terms.new_zeros(b.shape[1])
    return torch.stack([combine(terms[rows == i], 0) if i in ROWS else empty for i in range(4)])


def assert_same_with_gradients(result, expected, inputs, **tolerances):
    torch.testing.assert_close(result, expected, **tolerances)
    grad = torch.randn_like(result)
    gradients = [torch.autograd.grad(y, inputs, grad) for y in (result, expected)]
    torch.testing.assert_close(*gradients, **tolerances)


def check_once(function, *inputs):
    assert torch.autograd.gradcheck(function, inputs)


def check_twice(function, *inputs):
    check_once(function, *inputs)
    assert torch.autograd.gradgradcheck(function, inputs, fast_mode=True)


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize("dtype", [torch.float64, torch.float32, torch.float16, torch.bfloat16])
def test_matches_dense_operations(a, random, reduce, dtype):
    b, values = random(5, 3, dtype=dtype), random(NNZ, dtype=dtype)
    tolerance = 8 * torch.finfo(dtype).eps
    result, expected = spmm(a, b, values, reduce=reduce), reference(b, values, reduce)
    assert_same_with_gradients(result, expected, (b, values), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize("shape", [(5,), (5, 3), (2, 1, 5, 2)])
def test_gradcheck(a, random, reduce, shape):
    check = check_twice if reduce in ("sum", "mean") else check_once
    check(lambda b, values: spmm(a, b, values, reduce=reduce), random(*shape), random(NNZ))
    check(lambda b: spmm(a, b, reduce=reduce), random(*shape))
    b = random(*shape).detach()
    check(lambda values: spmm(a, b, values, reduce=reduce), random(NNZ))


@pytest.mark.parametrize("first", [torch.float64, torch.complex128])
@pytest.mark.parametrize("second", [torch.float64, torch.complex128])
def test_gradcheck_of_real_and_complex_operands(a, random, first, second):
    check_twice(lambda b, v: spmm(a, b, v), random(5, 2, dtype=first), random(NNZ, dtype=second))
    check_twice(lambda x, y: sddmm(a, x, y), random(4, 2, dtype=first), random(5, 2, dtype=second))
    own = a.with_values(random(NNZ, dtype=second).detach()).H
    check_twice(lambda b: spmm(own, b), random(4, 2, dtype=first))


def test_sddmm(a, random):
    x, y = random(4, 3), random(5, 3)
    assert_same_with_gradients(sddmm(a, x, y), (x[ROWS] * y[COLUMNS]).sum(1), (x, y))
    check_twice(lambda x, y: sddmm(a, x, y), random(4), random(5, 1))


@pytest.mark.parametrize("reduce", ["max", "min"])
def test_ties_share_the_gradient(a, random, reduce, monkeypatch):
    monkeypatch.setattr("pysparsemm._torch_kernels.PRODUCTS_AT_ONCE", 3 * NNZ)
    b, values = (x.detach().sign().requires_grad_() for x in (random(5, 7), random(NNZ)))
    result, expected = spmm(a, b, values, reduce=reduce), reference(b, values, reduce)
    assert_same_with_gradients(result, expected, (b, values))


def test_a_masked_entry_gets_no_gradient(a, random):
    b, values = random(5).detach(), random(NNZ).detach().abs().requires_grad_()
    b[4] = -torch.inf
    spmm(a, b, values, reduce="max").sum().backward()
    assert values.grad.isfinite().all()
    assert values.grad[[4, 6]].tolist() == [0, 0]


@pytest.mark.parametrize("reduce", REDUCERS)
def test_gradients_take_no_dense_matrix(random, device, reduce):
    side = 1 << 19  # Dense, it would take 2 TB.
    huge = psm.SparseMatrix.from_coo(([7], [side - 1]), [1.0], (side, side), device=device)
    b, values = random(side, 2), random(1)
    spmm(huge, b, values, reduce=reduce).sum().backward()
    torch.testing.assert_close(values.grad[0], b[-1].sum())


@pytest.mark.parametrize("reduce", REDUCERS)
@pytest.mark.parametrize(("m", "k", "n"), [(0, 3, 2), (3, 0, 2), (3, 3, 0), (3, 3, 2)])
def test_empty_shapes(random, device, reduce, m, k, n):
    b, values = random(k, n), random(0)
    result = spmm(psm.SparseMatrix(np.zeros((m, k)), device=device), b, values, reduce=reduce)
    assert result.shape == (m, n)
    result.sum().backward()
    assert not result.any()
    assert not b.grad.any()


def test_types_are_numpys(a, random):
    b = random(5, 2, dtype=torch.float32)
    assert spmm(a.astype(np.int8), b).dtype == torch.float32
    assert spmm(a.astype(np.int32), b.detach().int(), reduce="mean").dtype == torch.float64
    result = spmm(a, b)
    assert result.dtype == torch.float64
    assert torch.autograd.grad(result.sum(), b)[0].dtype == torch.float32


def test_other_matrices(a, random):
    b, dense = random(5, 2), torch.tensor(a.to_dense())
    for other in (scipy.sparse.csc_array(dense.numpy()), dense.to_sparse(), a.to_device("cpu")):
        assert_same_with_gradients(spmm(other, b), dense.to(b.device) @ b, b)


def test_bad_input(a, random):
    b = random(5, 2)
    for call, error, message in [
        (lambda: spmm(a, np.ones(5)), TypeError, "spmm: b must be a tensor, not ndarray"),
        (lambda: sddmm(a, b[:4], None), TypeError, "sddmm: y must be a tensor"),
        (lambda: spmm(a, b.T), ValueError, "spmm: b has 2 rows, but a has 5 columns"),
        (lambda: spmm(a, b[0, 0]), ValueError, "spmm: b must have at least one axis"),
        (lambda: spmm(a, b, random(3)), ValueError, "but the matrix has 8 entries"),
        (lambda: spmm(a, b.to_sparse()), TypeError, "spmm: b cannot be read as a dense array"),
        (lambda: spmm(a, b, reduce="prod"), ValueError, "spmm: reduce must be"),
        (lambda: spmm(a, b.to(torch.float8_e5m2)), TypeError, "has type float8_e5m2"),
        (lambda: spmm(a, b, random(NNZ).to("meta")), ValueError, "values is on meta"),
        (lambda: spmm(b.T.to_sparse(), b), TypeError, "a requires a gradient"),
    ]:
        with pytest.raises(error, match=message):
            call()


def attention(a, x, y, reduce):
    return spmm(a, y.tanh(), sddmm(a, x, y).sigmoid(), reduce=reduce) + spmm(a, y, reduce=reduce)


class TestCompile:
    @pytest.fixture(autouse=True)
    def fresh(self):
        torch.compiler.reset()

    @pytest.mark.parametrize(
        ("reduce", "backend"), [("sum", "inductor"), ("mean", "aot_eager"), ("max", "aot_eager")]
    )
    def test_one_graph(self, a, random, reduce, backend):
        inputs = random(4, 3), random(5, 3)
        result = torch.compile(attention, fullgraph=True, backend=backend)(a, *inputs, reduce)
        assert_same_with_gradients(result, attention(a, *inputs, reduce), inputs)

    def test_serves_any_matrix_and_keeps_it_only_until_backward(self, random, device):
        compiled = torch.compile(attention, fullgraph=True, dynamic=True, backend="aot_eager")
        for side in range(6, 18):  # More than the limit on recompilations.
            source = scipy.sparse.random_array((side, side + 1), density=0.4)
            matrix = psm.SparseMatrix(source, device=device)
            inputs = random(side, 3), random(side + 1, 3)
            result, watch = compiled(matrix, *inputs, "sum"), weakref.ref(matrix)
            del matrix
            assert_same_with_gradients(result, attention(source, *inputs, "sum"), inputs)
        del result
        gc.collect()
        assert watch() is None


@pytest.mark.gpu
@pytest.mark.parametrize("device", ["cuda:0"])
@pytest.mark.parametrize("reduce", REDUCERS)
def test_side_stream(a, random, reduce):
    x, y = random(4, 3), random(5, 3)
    expected = attention(a, 2 * x, y, reduce)
    wanted = torch.autograd.grad(expected.sum(), (x, y))
    x, y = (leaf.detach().requires_grad_() for leaf in (x, y))
    torch.cuda.synchronize()
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(200_000_000)
        result = attention(a, 2 * x, y, reduce)
        assert not torch.cuda.current_stream().query()
        torch.cuda._sleep(200_000_000)
        gradients = torch.autograd.grad(result.sum(), (x, y))
        torch.testing.assert_close((result, gradients), (expected, wanted), rtol=0, atol=0)
