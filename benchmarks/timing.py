"""Clocks: wall time on either device, and kernel time on a GPU."""

import ctypes
import functools
import statistics
import time
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

import torch

CPU_ROUND_SECONDS = 0.012
GPU_ROUND_SECONDS = 0.001
MOST_QUEUED_CALLS = 50  # Few enough that no launch waits for room in CUDA's queue.
RELAXED_CAPTURE = 2  # CU_STREAM_CAPTURE_MODE_RELAXED


def wait_for_idle_threads() -> None:
    """One library's spinning threads would slow the next."""
    step = 0.005  # Longer than the tick at which Linux accounts for other threads.
    for _ in range(60):
        before = time.process_time()
        time.sleep(step)
        if time.process_time() - before < step / 5:
            return


def calls_within(seconds: float, one_call: float, most: int) -> int:
    return max(1, min(most, round(seconds / max(one_call, 1e-9))))


class Clock:
    """Times a call on the CPU. `run` is always what is timed, so it is what must be checked."""

    def __init__(self, call: Callable[[], Any]) -> None:
        self.run = call
        self.best = self.host = float("inf")

    def loop(self, count: int) -> float:
        run = self.run
        start = time.perf_counter()
        for _ in range(count):
            run()
        return (time.perf_counter() - start) / count

    def seconds_per_call(self) -> float:
        wait_for_idle_threads()
        first = self.loop(1)
        if first > 2 * CPU_ROUND_SECONDS:
            return first
        second = self.loop(1)  # The first has woken the threads and filled the caches.
        count = calls_within(CPU_ROUND_SECONDS / 20, second, 1000)
        samples = calls_within(CPU_ROUND_SECONDS, count * second, 20)
        return min(first, statistics.median(self.loop(count) for _ in range(samples)))

    def time_round(self) -> None:
        self.best = min(self.best, self.seconds_per_call())


class GpuWallClock(Clock):
    """Wall time of a loop of calls up to the end of their work, and the host's part of it."""

    def drained_loop(self, count: int) -> float:
        torch.cuda.synchronize()
        start = time.perf_counter()
        self.host = min(self.host, self.loop(count))
        torch.cuda.synchronize()
        return (time.perf_counter() - start) / count

    def seconds_per_call(self) -> float:
        first = self.drained_loop(1)
        count = calls_within(4 * GPU_ROUND_SECONDS, first, MOST_QUEUED_CALLS)
        return first if count == 1 else self.drained_loop(count)


@functools.cache
def driver() -> ctypes.CDLL:
    return ctypes.CDLL("libcuda.so.1")


def cuda(function: str, *arguments: Any) -> None:
    if status := getattr(driver(), function)(*arguments):
        raise RuntimeError(f"{function} gave CUDA error {status}")


def capture(call: Callable[[], Any], count: int, cleanup: ExitStack) -> Callable[[], None]:
    """Records `count` calls on the current stream as a graph, and returns its replay.

    This goes to the driver because a failed capture leaves PyTorch's own graph state unusable.
    """
    stream = ctypes.c_void_p(torch.cuda.current_stream().cuda_stream)
    graph, executable = ctypes.c_void_p(), ctypes.c_void_p()
    cuda("cuStreamBeginCapture_v2", stream, RELAXED_CAPTURE)
    try:
        for _ in range(count):
            call()
    finally:
        cuda("cuStreamEndCapture", stream, ctypes.byref(graph))
    cleanup.callback(driver().cuGraphDestroy, graph)
    cuda("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_ulonglong(0))
    cleanup.callback(driver().cuGraphExecDestroy, executable)
    return lambda: cuda("cuGraphLaunch", executable, stream)


class KernelClock(Clock):
    """GPU time of calls queued behind a spinning kernel, which hides the host's launch time."""

    def __init__(self, call: Callable[[], Any]) -> None:
        super().__init__(call)
        call()  # Loads kernels and allocates scratch.
        self.count, self.spin_cycles = 1, 200_000
        count = calls_within(GPU_ROUND_SECONDS, self.seconds_per_call(), MOST_QUEUED_CALLS)
        self.call, self.count, self.spin_cycles = call, count, 100_000 * (count + 1)
        self.run = lambda: [call() for _ in range(count)]

    def use_graph(self, cleanup: ExitStack) -> None:
        """Replays the calls from a CUDA graph, which also shrinks the gaps between them."""
        self.run, self.spin_cycles = capture(self.call, self.count, cleanup), 400_000

    def seconds_per_call(self) -> float:
        start, end = (torch.cuda.Event(enable_timing=True) for _ in range(2))
        torch.cuda._sleep(self.spin_cycles)
        start.record()
        self.run()
        end.record()
        end.synchronize()
        return start.elapsed_time(end) / 1000 / self.count


def best_time(call: Callable[[], Any], on_gpu: bool, rounds: int = 3) -> float:
    """Wall time of a call."""
    clock = (GpuWallClock if on_gpu else Clock)(call)
    for _ in range(rounds):
        clock.time_round()
    return clock.best
