"""Wherever memory runs out, the call raises MemoryError, and the next one works."""

import ctypes
import itertools
import pickle
import resource
import time
from contextlib import contextmanager, suppress

import numpy as np
import pytest
import scipy.sparse

import pysparsemm as psm
from place import Place
from processes import linux_only, run_function, status_bytes
from workloads import bits, results_of, workloads

LONGEST = 2**31 - 1


@contextmanager
def address_space(limit):
    before = resource.getrlimit(resource.RLIMIT_AS)
    resource.setrlimit(resource.RLIMIT_AS, (limit, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_AS, before)


def vast(*shape, dtype=np.float32):
    return np.broadcast_to(np.ones((), dtype), shape)


def ask_for_absurd_sizes():
    small = psm.SparseMatrix(np.ones((2, 2), np.float32))
    empty = psm.SparseMatrix.from_coo(([0], [0]), np.float32([1]), (LONGEST, LONGEST))
    borrowed = scipy.sparse.coo_array((np.float32([1]), ([0], [0])), (LONGEST, 2))
    index = vast(2**40, dtype=np.int32)
    calls = [
        lambda: psm.SparseMatrix(vast(2**20, 2**20)),
        lambda: psm.SparseMatrix(vast(2**31, 1)),
        lambda: psm.SparseMatrix.from_coo((index, index), vast(2**40), (2, 2)),
        lambda: psm.SparseMatrix.from_csr([0, 2**40], index, vast(2**40), (1, 2)),
        lambda: psm.SparseMatrix.from_csr(vast(2**31, dtype=int), [], [], (LONGEST, 2)),
        lambda: empty.to_dense(),
        lambda: empty @ vast(LONGEST),
        lambda: pickle.loads(pickle.dumps(empty.T)) @ vast(LONGEST, 8),
        lambda: psm.spmm(borrowed, vast(2)),
        lambda: small @ vast(2, 2**40),
        lambda: small @ vast(2**40, 2, 2),
        lambda: psm.sddmm(small, vast(2, 2**40), vast(2, 2**40, dtype=np.int8)),
        lambda: psm.matmul(vast(2**20, 1), vast(1, 2**20)),
        lambda: psm.matmul(vast(2**40, 1, 1, 1), vast(2**40, 1, 1)),
        lambda: psm.tensordot(vast(2**40), vast(2**40), 0),
        lambda: psm.sum(vast(2**40, 2), 1),
        lambda: psm.index_select(vast(2), 0, index),
        lambda: psm.index_add(vast(2), 0, index, vast(2**40)),
        lambda: psm.index_copy(vast(2**40), 0, [0], [1]),
        lambda: psm.index_fill(vast(2), 0, index, 0),
        lambda: psm.asarray(vast(2**40), np.float64),
    ]
    psm.set_num_threads(2)
    before = status_bytes("VmHWM")
    with address_space(2 * 10**9):
        for call in calls:
            with pytest.raises((MemoryError, ValueError)):
                call()
            assert status_bytes("VmHWM") < before + 2**24, f"call {calls.index(call)} began"
            assert list(small @ [1, 2]) == [3, 3]


@linux_only
@pytest.mark.native_heap
def test_absurd_sizes_are_refused_at_once_in_2_gb():
    run_function(ask_for_absurd_sizes)


def starve(place, size, with_room, steps):
    """Gives each call more room until it succeeds, so that one allocation after another fails."""
    expected, calls, refused = results_of(workloads(place, size)), workloads(place, size), set()
    for name, call in calls.items():
        result = None
        for room in steps():
            with suppress(MemoryError), with_room(room):
                result = call()
            if result is not None:
                break
            refused.add(name)
        assert bits(result) == expected[name], name
    assert len(refused) > len(calls) / 2


def starve_on_the_host():
    def with_room(room):
        psm.set_num_threads(next(threads))  # Starting one takes memory too.
        return address_space(status_bytes("VmSize") + room)

    threads = (min(2 + i // 8, 16) for i in itertools.count())
    psm.set_num_threads(1)
    starve(Place("cpu"), 8000, with_room, lambda: (int(2**16 * 1.2**i) for i in range(60)))


@linux_only
@pytest.mark.native_heap
def test_a_full_host_recovers():
    # So that each large allocation asks the system.
    run_function(starve_on_the_host, MALLOC_MMAP_THRESHOLD_="32768", MALLOC_ARENA_MAX="1")


def exhaust_the_heap_beside_new_workers():
    """A worker's first scratch, and its first exception, come when not a byte is left."""
    a, b = psm.SparseMatrix(np.eye(3000)), np.ones((3000, 400))
    malloc = ctypes.CDLL(None).malloc
    malloc.restype = ctypes.c_void_p
    psm.set_num_threads(1)
    out = psm.spmm(a, b, reduce="mean")
    psm.set_num_threads(4)
    a @ b
    time.sleep(0.1)  # Lets every worker start.
    with address_space(status_bytes("VmSize")):
        for size in 4096, 256, 8:
            while malloc(size):
                pass
        for _ in range(50):
            with suppress(MemoryError):
                psm.spmm(a, b, reduce="mean", out=out)
    assert (psm.spmm(a, b, reduce="mean") == 1).all()


@linux_only
@pytest.mark.native_heap
def test_workers_survive_a_full_heap():
    run_function(exhaust_the_heap_beside_new_workers, MALLOC_ARENA_MAX="1")


@pytest.mark.large
def test_a_full_gpu_recovers(gpu):
    tall = psm.SparseMatrix.from_coo(([0], [0]), np.float32([2]), (2**13, 1), device=gpu)
    large, small = (psm.asarray(np.ones((1, n), np.float32), device=gpu) for n in (2**15, 2**7))
    fillers = []

    def fill(b):
        with pytest.raises(MemoryError, match="out of memory on cuda"):
            fillers.extend(tall @ b for _ in itertools.count())

    @contextmanager
    def with_room(count):
        """In fillers of 4 MB. Each attempt has that of the one before, and more."""
        if not fillers:
            fill(large)
            del fillers[-2:]
        if count == 0:
            fill(small)
        del fillers[len(fillers) - count :]
        yield

    starve(Place(gpu, resident=True), 100_000, with_room, lambda: range(40))
    fillers.clear()
    psm.trim_memory(gpu)
    assert psm.memory_stats(gpu)["cached"] < 2**30
