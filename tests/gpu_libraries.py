"""PyTorch, CuPy and JAX, as the tests of exchange and of stream order drive them."""

import os
from collections.abc import Callable
from typing import Any

import pytest

STALL_CYCLES = 400_000_000  # About 0.2 s: far longer than the calls made meanwhile.


def import_jax(on_gpu: bool) -> Any:
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    jax = pytest.importorskip("jax")
    if on_gpu and jax.default_backend() != "gpu":
        pytest.skip("needs JAX built for CUDA")
    return jax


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
