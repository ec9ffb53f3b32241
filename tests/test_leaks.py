"""100,000 calls, good and bad, leave no host, pinned or device memory behind."""

import ctypes
import gc
import platform
import sys
import threading

import numpy as np
import pytest

import pysparsemm as psm
from processes import run_function, status_bytes
from workloads import results_of, workloads

CALLS = 100_000
ROUNDS_BETWEEN_LARGE_CALLS = 500

# The second is for a GPU host with Python 3.12.
clear_caches = getattr(sys, "_clear_internal_caches", None) or sys._clear_type_cache


class HeapInfo(ctypes.Structure):
    """glibc's struct mallinfo2."""

    NAMES = "arena ordblks smblks hblks hblkhd usmblks fsmblks uordblks fordblks keepcost"
    _fields_ = [(name, ctypes.c_size_t) for name in NAMES.split()]


def usage(device):
    # Python's cache of attributes keeps thousands of the names that pickle looks up.
    clear_caches()
    gc.collect()
    psm.trim_memory(device)
    mallinfo2 = ctypes.CDLL(None).mallinfo2
    mallinfo2.restype = HeapInfo
    heap = mallinfo2()
    return {
        "Python's objects": sys.getallocatedblocks(),
        "heap": heap.uordblks + heap.hblkhd,
        # Pinned memory is mapped beside the heap, and so is each allocation on a GPU.
        "mapped": status_bytes("VmSize") - heap.arena - heap.hblkhd,
        **psm.memory_stats(device),
    }


def refusals(place):
    a, x = place.from_dense(np.ones((2, 3))), place.put(np.ones((3, 4)))
    return [
        lambda: a.T @ x,
        lambda: psm.matmul(x, x),
        lambda: psm.sum(x, dtype=str),
        lambda: psm.index_add(x, 0, [0, 1, 3], x),
        lambda: place.from_csr([0, 1, 2], [0, 3], [1.0, 2.0], (2, 3)),
    ]


def repeat_calls(place, calls):
    small, large, bad = workloads(place, 4), workloads(place, 8000), refusals(place)
    rounds = calls // (len(small) + len(bad)) + 1

    def work(count):
        for i in range(count):
            results_of(small)
            for call in bad:
                with pytest.raises((IndexError, TypeError, ValueError)):
                    call()
            if i % ROUNDS_BETWEEN_LARGE_CALLS == 0:  # These use the pool, and pinned memory.
                thread = threading.Thread(target=results_of, args=[large])
                thread.start()
                thread.join()

    # A new arena for Python's objects may add 128 KB to the map of them on the heap, since CUDA
    # spreads out the addresses. These few objects keep some nearly empty arenas at hand.
    _spare_arenas = [bytes(400) for _ in range(20_000)][::500]
    psm.set_num_threads(2)
    for _ in range(5):  # Caches fill, and each worker gets its scratch.
        work(20)
        before = usage(place.device)
    work(rounds)
    growth = {name: size - before[name] for name, size in usage(place.device).items()}
    # One call that leaked would lose an object, 32 bytes of heap or a page in each of 3,700 rounds.
    limits = {"Python's objects": 100, "heap": 50_000, "mapped": 2**22}
    assert all(growth[name] <= limits.get(name, 0) for name in growth), growth


@pytest.mark.native_heap
@pytest.mark.skipif(
    platform.libc_ver()[0] != "glibc" or not hasattr(ctypes.CDLL(None), "mallinfo2"),
    reason="needs glibc 2.33",
)
def test_calls_leak_nothing(place, pytestconfig):
    # Most calls wait for the GPU, which is slow while other tests share it.
    calls = CALLS if place.device == "cpu" or pytestconfig.getoption("large") else CALLS // 20
    run_function(repeat_calls, place, calls, MALLOC_ARENA_MAX="1")
