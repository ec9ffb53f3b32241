"""matmul and tensordot: forms of the arguments, accuracy and bad input."""

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm
from contractions import expect, matmul, tensordot
from reference import BFLOAT16, REALS, adjoint, assert_same, random_array


@pytest.mark.parametrize(
    "axes", [0, 1, 2, np.int64(1), (1, 0), ([-1], 1), np.array([[0, 1], [2, 0]])]
)
def test_forms_of_axes(place, axes):
    a, b = np.arange(27).reshape(3, 3, 3), np.arange(27).reshape(3, 3, 3) ** 2
    assert_same(tensordot(place, a, b, axes), np.tensordot(a, b, axes))


def test_many_axes(place):
    rng = np.random.default_rng(0)
    a, b = rng.integers(9, size=(2, *[2] * 14))
    axes = range(0, 14, 2), range(13, 0, -2)
    assert_same(tensordot(place, a, b, axes), np.tensordot(a, b, axes))


@pytest.mark.parametrize("dtype", [np.float16, np.float32, np.int8])
def test_operands_with_zero_strides(place, dtype):
    row, column = np.arange(70, dtype=dtype) % 3, np.arange(70, dtype=dtype)[:, None] % 2
    for a in (np.broadcast_to(row, (2, 70, 70)), np.broadcast_to(column, (2, 70, 70))):
        assert_same(matmul(place, a, a), a.astype(np.int64) @ a.astype(np.int64), dtype)


def test_out_may_be_an_input(place):
    a = np.arange(200 * 200).reshape(200, 200) % 7
    x = place.put(a.copy())
    assert psm.matmul(x, x, beta=2, out=x, device=place.device) is x
    assert_same(place.get(x), a @ a + 2 * a)


@pytest.mark.parametrize("prepared", [False, True])
@pytest.mark.parametrize("adjoint_a", [False, True])
@pytest.mark.parametrize("adjoint_b", [False, True])
def test_one_operand_may_be_sparse(place, prepared, adjoint_a, adjoint_b):
    rng = np.random.default_rng(0)
    matrix, batch = (random_array(rng, shape, np.complex128) for shape in [(5, 5), (2, 5, 5)])
    sparse = place.from_dense(matrix) if prepared else scipy.sparse.csr_array(matrix)
    options = {"adjoint_a": adjoint_a, "adjoint_b": adjoint_b, "device": place.device}
    for step in (1, -1):
        a, b = (matrix, batch)[::step]
        expected = expect(np.matmul, adjoint(a) if adjoint_a else a, adjoint(b) if adjoint_b else b)
        expected.check(place.get(psm.matmul(*(sparse, place.put(batch))[::step], **options)))


def test_operator_of_device_arrays(gpu):
    a, b = np.arange(6.0).reshape(2, 3), np.arange(12.0).reshape(3, 4)
    x, y = psm.asarray(a, device=gpu), psm.asarray(b, device=gpu)
    for result in (x @ y, a @ y, x @ b, x @ psm.SparseMatrix(b), psm.SparseMatrix(a) @ y):
        assert type(result) is psm.DeviceArray
        assert_same(psm.asnumpy(result), a @ b)


@pytest.mark.parametrize("size", [1, 512])
def test_float32_is_not_rounded_to_tf32(place, size):
    a, b = (np.eye(size, dtype=np.float32) * np.float32(x) for x in (1 + 2**-15, 2))
    assert_same(matmul(place, a, b), np.eye(size) * (2 + 2**-14), np.float32)


@pytest.mark.parametrize("dtype", [np.int64, np.float16, BFLOAT16])
def test_types_that_others_leave_slow(place, dtype):
    ones = np.ones((512, 512), dtype)
    assert_same(matmul(place, ones, ones), np.full((512, 512), 512), dtype)


def test_a_million_tiny_products(place):
    result = matmul(place, np.ones((10**6, 3, 3)), np.ones((10**6, 3, 1)))
    assert_same(result, np.full((10**6, 3, 1), 3.0))


@pytest.mark.parametrize("side", [1, 4, 16])
@pytest.mark.parametrize("order", ["C", "F"])
def test_a_million_tenths(place, side, order):
    a, b = np.full((side, 10**6), 0.1, np.float32, order), np.ones((10**6, side), np.float32, order)
    np.testing.assert_allclose(matmul(place, a, b), 1e5, rtol=1e-5)


@pytest.mark.parametrize("dtype", REALS)
@pytest.mark.parametrize("size", [2, 200])
def test_subnormals_are_kept(place, dtype, size):
    tiny = np.eye(size, dtype=f"u{dtype.itemsize}").view(dtype)
    assert matmul(place, tiny, np.eye(size, dtype=dtype)).tobytes() == tiny.tobytes()


@pytest.mark.parametrize(
    ("a", "b", "options", "error", "message"),
    [
        (
            (2, 3),
            (4, 5),
            {},
            ValueError,
            r"b has 4 rows, but a has 3 columns .*\(2, 3\).*\(4, 5\)\)$",
        ),
        ((2, 3), (5, 3), {}, ValueError, r"transpose of b would fit \(adjoint_b=True\)"),
        ((2, 3), (3, 5), {"adjoint_a": True}, ValueError, r"of a would fit \(adjoint_a=False\)"),
        ((3,), (4,), {}, ValueError, "b has 4 elements, but a has 3 elements"),
        ((), (3,), {}, ValueError, r"at least one axis, but a has shape \(\)"),
        ((2, 1, 1), (3, 1, 1), {}, ValueError, r"broadcast .*\(2, 1, 1\).*\(3, 1, 1\)"),
        ((2,), (2,), {"alpha": 0.5}, TypeError, "alpha=0.5 has no meaning"),
        ((2,), (2,), {"beta": 1}, ValueError, "needs out"),
        ((2,), (2,), {"out": np.zeros(1, int)}, ValueError, r"out has shape \(1,\)"),
        ((2,), (2,), {"out": np.zeros(())}, TypeError, "out has type float64, .* int64"),
        ((2, 3), (2, 3), {"axes": 1}, ValueError, r"axis 1 of a has length 3, .*\(2, 3\)"),
        ((2,), (2,), {"axes": 2}, ValueError, r"cannot contract 2 axes: a has shape \(2,\)"),
        ((2,), (2,), {"axes": (1, 0)}, IndexError, "axis 1 of a"),
        ((2, 2), (2, 2), {"axes": ([0, 1], [1, -1])}, ValueError, "axis 1 of b twice"),
        ((2, 2), (2, 2), {"axes": ([0, 1], [0])}, ValueError, "equally long"),
        ((2,), (2,), {"axes": -1}, ValueError, "not -1"),
        ((2,), (2,), {"axes": 2**70}, ValueError, "at most 32"),
        ((2,), (2,), {"axes": 1.0}, TypeError, "not 1.0"),
        ((1,) * 20, (1,) * 20, {"axes": 0}, ValueError, "40 axes, but the limit is 32"),
    ],
)
def test_bad_input(device, a, b, options, error, message):
    function = psm.tensordot if "axes" in options else psm.matmul
    with pytest.raises(error, match=f"^{function.__name__}: .*{message}"):
        function(np.ones(a, int), np.ones(b, int), device=device, **options)


def test_bad_sparse_operands(device):
    sparse = psm.SparseMatrix(np.ones((4, 5)), device=device)
    with pytest.raises(ValueError, match=r"a has shape \(2, 3\) and b has shape \(4, 5\)"):
        psm.matmul(np.ones((2, 3)), sparse)
    with pytest.raises(TypeError, match="both sparse"):
        psm.matmul(sparse, sparse.T)
