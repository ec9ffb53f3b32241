"""Python threads and the GIL."""

import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from place import Place
from reference import assert_same
from structures import small_integers, structure
from workloads import differences, results_of, workloads

CALLERS = 16


def together(function):
    """Calls `function(i)` in several threads, all starting at once."""
    barrier = threading.Barrier(CALLERS)

    def start(i):
        barrier.wait()
        return function(i)

    with ThreadPoolExecutor(CALLERS) as pool:
        return list(pool.map(start, range(CALLERS)))


@pytest.mark.parametrize("name", ["dense", "power_law", "giant_row_of_repeats"])
def test_threads_share_a_matrix_from_its_first_use(place, name):
    entries, rng = structure(name), np.random.default_rng(0)
    x, y = (small_integers(rng, (length, 8)) for length in entries.shape)
    expected = entries.times(y).value, entries.T.times(x).value, entries.sample(x, y).value
    a = entries.build(place)

    def work(i):
        scale = np.float32(i + 1)  # Results differ by thread, so that shared scratch shows.
        for _ in range(2):
            results = place.spmm(a, scale * y), place.spmm(a.T, scale * x)
            for result, value in zip(
                (*results, place.sddmm(a, scale * x, y)), expected, strict=True
            ):
                assert_same(result, scale * value, np.float32)

    together(work)


def test_threads_share_the_operands_of_every_operation(place):
    expected, calls = results_of(workloads(place, 3000)), workloads(place, 3000)
    assert together(lambda _: differences(results_of(calls), expected)) == [[]] * CALLERS


def test_each_thread_gets_its_own_error(place):
    def work(i):
        for _ in range(50):
            with pytest.raises(IndexError, match=f"index {100 + i} "):
                place.from_coo([0], [100 + i], [1.0], (2, 2))

    together(work)


def test_thread_count_may_change_during_products(place, set_threads):
    entries = structure("dense")
    a, b = entries.build(place), small_integers(np.random.default_rng(0), (1000, 16))
    expected = entries.times(b).value

    def work(i):
        for step in range(10):
            set_threads(1 + (i + step) % 5)
            assert_same(place.spmm(a, b), expected, np.float32)

    together(work)


def test_the_gil_is_released(device):
    calls = workloads(Place(device), 3000)
    assert [name for name, call in calls.items() if not lets_others_run(call)] == []


def lets_others_run(call):
    events = []

    def work():
        for _ in range(1000):
            if not events:
                call()
        events.append("worker")

    # With switching off, this thread runs before the worker ends only if a call lets go.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    try:
        worker = threading.Thread(target=work)
        worker.start()
        events.append("main")
        worker.join()
    finally:
        sys.setswitchinterval(interval)
    return events == ["main", "worker"]
