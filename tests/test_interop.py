"""Exchange with SciPy, PyTorch, CuPy and JAX, and the order of their streams and ours."""

import gc
import os
import threading
from collections.abc import Callable
from typing import Any

import ml_dtypes
import numpy as np
import pytest
import scipy.sparse
from numpy.testing import assert_array_equal

import pysparsemm as psm

A = np.array([[1, 2, 0], [0, 3, 4]], np.float32)
B = np.arange(12, dtype=np.float32).reshape(3, 4)
STALL_CYCLES = 400_000_000  # About 0.2 s: far longer than the calls made meanwhile.

pytestmark = pytest.mark.filterwarnings("ignore:Sparse .*:UserWarning")


@pytest.fixture
def torch(device: str) -> Any:
    torch = pytest.importorskip("torch")
    if device != "cpu" and not torch.cuda.is_available():
        pytest.skip("needs PyTorch built for CUDA")
    return torch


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

    def test_uncoalesced_entries_stay_apart(self, torch: Any, device: str) -> None:
        source = torch.sparse_coo_tensor([[1, 0, 1], [1, 0, 1]], [1, 2, 4], (2, 2), device=device)
        a = psm.SparseMatrix(source)
        assert_array_equal(psm.asnumpy(a.values), [1, 2, 4])
        assert_array_equal(a @ [1, 10], [2, 50])

    def test_hybrid_matrices_are_refused(self, torch: Any, device: str) -> None:
        with pytest.raises(ValueError, match="2 axes, both sparse"):
            psm.SparseMatrix(torch.tensor(A, device=device).to_sparse(1))

    @pytest.mark.gpu
    def test_pinned_memory_is_on_the_host(self) -> None:
        b = Torch().module.tensor(B).pin_memory()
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


def import_jax(on_gpu: bool) -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if on_gpu and jax.default_backend() != "gpu":
        pytest.skip("needs JAX built for CUDA")
    return jax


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


class OnlyDlpack:
    """Hides an array's library, and so its current stream."""

    def __init__(self, x: Any) -> None:
        self.__dlpack__, self.__dlpack_device__ = x.__dlpack__, x.__dlpack_device__


class Torch:
    """What the tests of stream order need of a library. Each method uses its current stream."""

    def __init__(self) -> None:
        self.module = pytest.importorskip("torch")
        if not self.module.cuda.is_available():
            pytest.skip("needs PyTorch built for CUDA")
        self.new_stream, self.using = self.module.cuda.Stream, self.module.cuda.stream

    def asarray(self, x: Any) -> Any:
        return self.module.as_tensor(x, device="cuda")

    def to_host(self, x: Any) -> Any:
        return x.cpu().numpy()

    def stall(self) -> None:
        self.module.cuda._sleep(STALL_CYCLES)

    def is_busy(self, stream: Any) -> bool:
        return not stream.query()

    def capture(self, stream: Any, work: Callable[[], object]) -> Callable[[], None]:
        graph = self.module.cuda.CUDAGraph()
        with self.module.cuda.graph(graph, stream=stream):
            work()
        return lambda: graph.replay()


class Cupy:
    def __init__(self) -> None:
        self.module = pytest.importorskip("cupy")
        self.asarray, self.to_host = self.module.asarray, self.module.asnumpy
        self.spin = self.module.RawKernel(
            'extern "C" __global__ void spin() {'
            f"  for (long long start = clock64(); clock64() - start < {STALL_CYCLES};) {{}}"
            "}",
            "spin",
        )

    def new_stream(self) -> Any:
        return self.module.cuda.Stream(non_blocking=True)

    def using(self, stream: Any) -> Any:
        return stream

    def stall(self) -> None:
        self.spin((1,), (1,), ())

    def is_busy(self, stream: Any) -> bool:
        return not stream.done

    def capture(self, stream: Any, work: Callable[[], object]) -> Callable[[], None]:
        with stream:
            stream.begin_capture()
            try:
                work()
            finally:
                graph = stream.end_capture()
        return lambda: graph.launch()


class Scene:
    """Operands on the GPU, and two streams that do not wait for the default one."""

    def __init__(self, library: Torch | Cupy) -> None:
        self.library = library
        self.a = psm.SparseMatrix(A, device="cuda")
        self.b, self.out = library.asarray(B), library.asarray(A @ B)
        self.first, self.second = library.new_stream(), library.new_stream()
        # Loading a kernel waits for the GPU, which would hide a missing wait.
        psm.spmm(self.a, self.b, out=self.out)
        self.out *= 0
        library.stall()
        psm.synchronize()

    def double_b_slowly(self) -> None:
        self.library.stall()
        self.b *= 2

    def queue_slow_product(self, b: Any, out: Any = None) -> Any:
        """On the first stream, whichever stream the library is on."""
        with self.library.using(self.first):
            self.library.stall()
        with psm.stream(self.first):
            return psm.spmm(self.a, b, out=out)


@pytest.fixture(params=[Torch, Cupy])
def scene(request: pytest.FixtureRequest) -> Scene:
    return Scene(request.param())


def same(x: Any) -> Any:
    return x


@pytest.mark.gpu
class TestStreams:
    @pytest.mark.parametrize("ours", ["default", "first", "second"])
    @pytest.mark.parametrize("offer", [same, psm.asarray, OnlyDlpack])
    def test_waits_for_the_producer(self, offer: Any, ours: str, scene: Scene) -> None:
        b = offer(scene.b)
        with scene.library.using(scene.first), psm.stream(getattr(scene, ours, None)):
            scene.double_b_slowly()
            result = scene.a @ b
        assert_array_equal(psm.asnumpy(result), 2 * A @ B)

    @pytest.mark.parametrize("protocol", ["dlpack", "interface"])
    def test_the_consumer_waits(self, protocol: str, scene: Scene) -> None:
        library = scene.library
        take = library.module.from_dlpack if protocol == "dlpack" else library.asarray
        result = scene.queue_slow_product(psm.asarray(3 * B, device="cuda"))
        with library.using(scene.second):
            taken = take(result)
            assert_array_equal(library.to_host(taken), 3 * A @ B)
        address = result.__cuda_array_interface__["data"][0]
        assert taken.__cuda_array_interface__["data"][0] == address

    @pytest.mark.parametrize("offer", [same, psm.asarray, OnlyDlpack])
    def test_the_owner_of_out_waits(self, offer: Any, scene: Scene) -> None:
        with scene.library.using(scene.second):
            scene.queue_slow_product(scene.b, offer(scene.out))
            assert_array_equal(scene.library.to_host(scene.out), A @ B)

    def test_an_operand_may_be_overwritten_at_once(self, scene: Scene) -> None:
        with scene.library.using(scene.second):
            result = scene.queue_slow_product(scene.b)
            scene.b *= 0
        assert_array_equal(psm.asnumpy(result), A @ B)

    @pytest.mark.parametrize("offer", [same, OnlyDlpack])
    def test_an_operand_may_be_deleted_at_once(self, offer: Any, scene: Scene) -> None:
        result = scene.queue_slow_product(offer(scene.b * 5))
        del scene.a
        reusers = [scene.b * 0 for _ in range(8)]
        assert_array_equal(psm.asnumpy(result), 5 * A @ B)
        assert not any(scene.library.to_host(x).any() for x in reusers)

    def test_a_result_may_be_deleted_before_its_consumer(self, scene: Scene) -> None:
        taken = scene.library.module.from_dlpack(scene.a @ scene.b)
        gc.collect()
        psm.spmm(scene.a, scene.b, alpha=7)  # This would reuse freed memory.
        assert_array_equal(scene.library.to_host(taken), A @ B)

    def test_one_matrix_on_two_streams(self, scene: Scene) -> None:
        b = psm.asarray(A @ B, device="cuda")
        scene.a = scene.a.T  # Its first product prepares it, behind the stall.
        slow = scene.queue_slow_product(b)
        with psm.stream(scene.second):
            assert_array_equal(psm.asnumpy(scene.a @ b), A.T @ A @ B)
        assert_array_equal(psm.asnumpy(slow), A.T @ A @ B)

    def test_the_stream_is_per_thread(self, scene: Scene) -> None:
        b = psm.asarray(B, device="cuda")
        psm.asnumpy(b)  # The first download may allocate pinned memory, which waits.
        with scene.library.using(scene.first), psm.stream(scene.first):
            scene.library.stall()
            other = threading.Thread(target=lambda: psm.asnumpy(b))
            other.start()
            other.join()
            assert scene.library.is_busy(scene.first)

    @pytest.mark.parametrize("offer", [same, psm.asarray])
    def test_a_prepared_product_never_waits(self, offer: Any, scene: Scene) -> None:
        scene.queue_slow_product(offer(scene.b), offer(scene.out))
        assert scene.library.is_busy(scene.first)
        assert_array_equal(scene.library.to_host(scene.out), A @ B)

    @pytest.mark.parametrize("operands", ["foreign", "wrapped", "ours"])
    def test_graph_capture(self, operands: str, scene: Scene) -> None:
        b, out = scene.b, scene.out
        if operands == "wrapped":
            b, out = psm.asarray(b), psm.asarray(out)
        elif operands == "ours":
            b, out = psm.asarray(B, device="cuda"), psm.asarray(0 * A @ B, device="cuda")
        with psm.stream(scene.first):
            replay = scene.library.capture(
                scene.first, lambda: psm.spmm(scene.a, b, beta=1, out=out)
            )
        for _ in range(3):
            replay()
        psm.synchronize()
        assert_array_equal(psm.asnumpy(out), 3 * A @ B)


@pytest.mark.gpu
class TestJaxStreams:
    """JAX works on streams of its own, which only DLPack can order with ours."""

    def test_no_copy_either_way(self) -> None:
        jnp = import_jax(True).numpy
        theirs, ours = jnp.asarray(B), psm.asarray(B, device="cuda")
        for left, right in [(theirs, psm.asarray(theirs)), (jnp.from_dlpack(ours), ours)]:
            assert left.unsafe_buffer_pointer() == right.__cuda_array_interface__["data"][0]

    def test_a_running_producer_that_is_deleted(self) -> None:
        jax, a = import_jax(True), psm.SparseMatrix(A, device="cuda")

        @jax.jit
        def slowly_scale(b: Any, scale: float) -> Any:
            x = jax.numpy.ones((8192, 8192))
            for _ in range(16):
                x = x @ x / len(x)
            return b * scale * x.min()

        psm.asnumpy(a @ slowly_scale(B, 1.0))  # Compiles, and loads the kernels.
        b = slowly_scale(B, 2.0)
        assert not b.is_ready()
        result = a @ b
        del b
        reusers = [jax.numpy.zeros_like(B) for _ in range(8)]
        assert_array_equal(psm.asnumpy(result), 2 * A @ B)
        assert not any(x.any() for x in reusers)

    def test_a_running_result_that_is_deleted(self) -> None:
        jnp, scene = import_jax(True).numpy, Scene(Cupy())
        assert_array_equal(jnp.from_dlpack(scene.a @ scene.b) + 1, A @ B + 1)  # Compiles.
        taken = jnp.from_dlpack(scene.queue_slow_product(scene.b * 3))
        psm.spmm(scene.a, scene.b, alpha=7)  # This would reuse freed memory.
        assert_array_equal(taken + 1, 3 * A @ B + 1)
