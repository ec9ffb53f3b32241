"""Exchange with SciPy, PyTorch, CuPy and JAX."""

from typing import Any

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import pysparsemm as psm
from gpu_libraries import OnlyDlpack, import_jax

A = np.array([[1, 2, 0], [0, 3, 4]], np.float32)
B = np.arange(12, dtype=np.float32).reshape(3, 4)

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


class TestScipy:
    @pytest.mark.parametrize("container", ["array", "matrix"])
    @pytest.mark.parametrize("layout", ["csr", "csc", "coo", "bsr", "dia", "dok", "lil"])
    def test_every_format(self, layout: str, container: str, device: str) -> None:
        a = getattr(scipy.sparse, f"{layout}_{container}")(A)
        assert_array_equal(psm.spmm(a, B, device=device), A @ B, strict=True)
        assert_array_equal(psm.asnumpy(psm.SparseMatrix(a, device=device).values), a.tocoo().data)

    def test_spare_room_is_not_read(self, device: str) -> None:
        a = scipy.sparse.csr_array(A)
        a.indices = np.append(a.indices, np.int32(99))
        a.data = np.append(a.data, np.float32([np.nan, np.nan]))
        assert_array_equal(psm.spmm(a, B, device=device), A @ B)
        assert psm.SparseMatrix(a, device=device).nnz == 4

    @pytest.mark.parametrize("layout", ["csr", "coo", "dok"])
    def test_one_axis_is_refused(self, layout: str) -> None:
        with pytest.raises(ValueError, match=r"^spmm: .* 2 axes, but its shape is \(3,\)"):
            psm.spmm(scipy.sparse.coo_array(A[0]).asformat(layout), B)

    @pytest.mark.parametrize(
        ("layout", "damage", "error"),
        [
            ("csr", lambda a: a.indptr.put(-1, 99), ValueError),
            ("csc", lambda a: a.indptr.put(-1, -1), ValueError),
            ("coo", lambda a: a.row.put(0, 99), IndexError),
            ("bsr", lambda a: a.indices.put(0, 99), IndexError),
            ("lil", lambda a: a.rows[0].__setitem__(0, 99), IndexError),
            ("lil", lambda a: a.data[0].extend([1] * 99), ValueError),
            ("dia", lambda a: setattr(a, "offsets", a.offsets[:1]), ValueError),
        ],
    )
    def test_damage_is_found(self, layout: str, damage: Any, error: type[Exception]) -> None:
        a = scipy.sparse.coo_array(A).asformat(layout)
        damage(a)
        with pytest.raises(error, match=r"^spmm: "):
            psm.spmm(a, B)


class TestTorch:
    @pytest.mark.parametrize("name", ["bfloat16", "float16", "float64", "complex64", "int64"])
    def test_types(self, name: str, torch: Any, device: str) -> None:
        dtype = np.dtype(getattr(ml_dtypes, name, name))
        b = torch.tensor(B.T.copy(), device=device).to(getattr(torch, name)).T
        a, out = psm.SparseMatrix(A, dtype=dtype), torch.empty_like(b[:2])
        assert psm.spmm(a, b, out=out) is out
        for result in (out, a @ b):
            assert_array_equal(psm.asnumpy(result), (A @ B).astype(dtype), strict=True)

    def test_dense_first(self, torch: Any, device: str) -> None:
        result = torch.tensor(B.T, device=device) @ psm.SparseMatrix(A.T)
        assert_array_equal(psm.asnumpy(result), B.T @ A.T)

    def test_lazy_views(self, torch: Any, device: str) -> None:
        a, b = psm.SparseMatrix(A), torch.tensor(B * 1j, device=device).conj()
        assert_array_equal(psm.asnumpy(a @ b), A @ B * -1j)
        assert_array_equal(psm.asnumpy(a @ b.imag), -A @ B)
        with pytest.raises(ValueError, match="out is a lazily conjugated"):
            psm.spmm(a, b, out=b[:2])

    def test_gradients_are_not_dropped_silently(self, torch: Any, device: str) -> None:
        a, b = psm.SparseMatrix(A), torch.tensor(B, device=device, requires_grad=True)
        with pytest.raises(TypeError, match=r"^spmm: b requires a gradient.*b\.detach\(\)"):
            a @ b
        with torch.no_grad():
            assert_array_equal(psm.asnumpy(a @ b), A @ B)

    def test_refuses_what_is_not_dense_memory(self, torch: Any, device: str) -> None:
        b = torch.tensor(B, device=device)
        for other in (b.to_sparse(), b.to("meta"), b.to(torch.float8_e5m2)):
            with pytest.raises(TypeError, match=r"^spmm: b "):
                psm.SparseMatrix(A) @ other

    @pytest.mark.parametrize("layout", ["strided", "sparse_coo", "sparse_csr", "sparse_csc"])
    def test_matrices(self, layout: str, torch: Any, device: str) -> None:
        source = torch.tensor(A, device=device)
        if layout != "strided":
            source = source.to_sparse(layout=getattr(torch, layout))
            assert_array_equal(psm.spmm(source, B), A @ B)
        assert psm.SparseMatrix(source).device == str(source.device)
        for target in (device, "cpu"):
            assert_array_equal(psm.SparseMatrix(source, device=target).to_dense(), A, strict=True)

    @pytest.mark.kernels
    @pytest.mark.parametrize("longest", [5, 6, 7, 8, 300, 9_000])
    @pytest.mark.parametrize("words", [np.int32, np.int64])
    @pytest.mark.parametrize("shift", [0, 1])
    def test_borrowed_arrays_at_any_address(
        self, longest: int, words: Any, shift: int, torch: Any, device: str
    ) -> None:
        """A GPU reads aligned ones in place, and lists uneven rows in no fixed order."""
        rng = np.random.default_rng(0)
        indptr = np.cumsum([0, longest, *(rng.random(2_500) ** 40 * longest).astype(int)])
        indices, values = rng.integers(0, 50, indptr[-1]), rng.integers(-3, 4, indptr[-1])
        a = scipy.sparse.csr_array((values, indices, indptr), (len(indptr) - 1, 50))
        arrays = indptr.astype(words), indices.astype(words), values.astype(np.float64)
        parts = [torch.tensor(np.pad(x, (shift, 0)), device=device)[shift:] for x in arrays]
        tensor = torch.sparse_csr_tensor(*parts, a.shape, check_invariants=False)
        x, b = (rng.integers(-3, 4, (length, 6)).astype(float) for length in a.shape)
        for dense in b, b[:, 0]:
            assert_array_equal(psm.spmm(tensor, dense), a @ dense)
            assert_array_equal(psm.matmul(dense.T, tensor.t()), (a @ dense).T)
        assert_array_equal(psm.sddmm(tensor, x, b), (x[a.tocoo().row] * b[indices]).sum(1))

    def test_uncoalesced_entries_stay_apart(self, torch: Any, device: str) -> None:
        source = torch.sparse_coo_tensor([[1, 0, 1], [1, 0, 1]], [1, 2, 4], (2, 2), device=device)
        a = psm.SparseMatrix(source)
        assert_array_equal(psm.asnumpy(a.values), [1, 2, 4])
        assert_array_equal(a @ [1, 10], [2, 50])

    def test_hybrid_matrices_are_refused(self, torch: Any, device: str) -> None:
        with pytest.raises(ValueError, match="2 axes, both sparse"):
            psm.SparseMatrix(torch.tensor(A, device=device).to_sparse(1))

    @pytest.mark.gpu
    def test_pinned_memory_is_on_the_host(self, torch: Any) -> None:
        b = torch.tensor(B).pin_memory()
        assert_array_equal(psm.SparseMatrix(A) @ b, A @ B, strict=True)


@pytest.mark.gpu
class TestCupy:
    @pytest.mark.parametrize("layout", ["csr", "csc", "coo"])
    def test_matrices(self, layout: str) -> None:
        host = scipy.sparse.coo_matrix(A).asformat(layout)
        source = getattr(pytest.importorskip("cupyx.scipy.sparse"), f"{layout}_matrix")(host)
        a = psm.SparseMatrix(source)
        assert a.device == f"cuda:{source.data.device.id}"
        assert_array_equal(psm.asnumpy(a.values), source.data.get())
        assert_array_equal(psm.spmm(source, B), A @ B)
        assert_array_equal(psm.SparseMatrix(source, device="cpu").to_dense(), A)

    def test_negative_strides(self) -> None:
        b = pytest.importorskip("cupy").asarray(B)[::-1, ::-2]
        assert_array_equal(psm.asnumpy(psm.SparseMatrix(A) @ b), A @ B[::-1, ::-2])

    def test_managed_memory(self) -> None:
        cupy = pytest.importorskip("cupy")
        b = cupy.ndarray(B.shape, B.dtype, cupy.cuda.malloc_managed(B.nbytes))
        b.set(B)
        for operand in (b, OnlyDlpack(b)):
            result = psm.SparseMatrix(A) @ operand
            assert isinstance(result, psm.DeviceArray)
            assert_array_equal(psm.asnumpy(result), A @ B)


def test_jax(device: str) -> None:
    jax = import_jax(device != "cpu")
    a, b = (
        psm.SparseMatrix(A),
        jax.device_put(B, jax.devices("cpu" if device == "cpu" else "gpu")[0]),
    )
    assert_array_equal(jax.numpy.from_dlpack(a @ (b + 1)), A @ (B + 1))
    with pytest.raises(ValueError, match="out is read-only"):
        psm.spmm(a, b, out=b[:2])
    if device != "cpu":
        assert_array_equal(jax.numpy.from_dlpack(psm.asarray(b)), B)
