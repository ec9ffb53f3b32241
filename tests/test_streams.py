"""The order between our GPU work and that of PyTorch, CuPy and JAX."""

import gc
import threading
import time
import weakref
from typing import Any

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import pysparsemm as psm
from gpu_libraries import STALL_CYCLES, Cupy, OnlyDlpack, Torch, import_jax

A = np.array([[1, 2, 0], [0, 3, 4]], np.float32)
B = np.arange(12, dtype=np.float32).reshape(3, 4)

pytestmark = pytest.mark.gpu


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


class Owned:
    """An array whose lifetime shows."""

    def __init__(self, x: Any) -> None:
        self.x, self.__cuda_array_interface__ = x, x.__cuda_array_interface__


def same(x: Any) -> Any:
    return x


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


class TestForeignOperands:
    def test_a_later_call_lets_go(self, torch: Any) -> None:
        a, b = psm.SparseMatrix(A, device="cuda"), Owned(torch.as_tensor(B, device="cuda"))
        ours, owner = psm.asarray(B, device="cuda"), weakref.ref(b)
        a @ b
        del b
        torch.cuda.synchronize()
        time.sleep(0.01)
        a @ ours
        assert owner() is None

    def test_the_host_does_not_run_ahead_of_gigabytes(self, torch: Any) -> None:
        psm.sum(torch.ones(2**26, device="cuda"))
        psm.synchronize()
        torch.cuda.reset_peak_memory_stats()
        before = torch.cuda.memory_allocated()
        torch.cuda._sleep(STALL_CYCLES)
        sums = [psm.sum(torch.ones(2**26, device="cuda")) for _ in range(20)]
        assert torch.cuda.max_memory_allocated() - before <= 7 * 2**28
        assert all(psm.asnumpy(total) == 2**26 for total in sums)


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
