"""Python threads, the GIL and fork."""

import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import pysparsemm as psm
from reference import assert_same
from structures import small_integers, structure

CALLERS = 6

FORK = """
import os, sys, threading
import numpy as np
import pysparsemm as psm

psm.set_num_threads(3)
a, b = psm.SparseMatrix(np.ones((1000, 1000), np.float32)), np.ones((1000, 64), np.float32)

def multiply(device="cpu"):
    assert (psm.spmm(a, b, device=device) == 1000).all()

def fork(child):
    pid = os.fork()
    if pid == 0:
        import signal
        signal.alarm(30)  # A child that hangs must not outlive the test.
        child()
        os._exit(0)
    multiply()
    assert os.waitpid(pid, 0)[1] == 0
"""

needs_fork = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs fork and /proc")


def run_after_fork_setup(program):
    command = [sys.executable, "-P", "-c", FORK + program]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1"}
    child = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert child.returncode == 0, child.stderr
    return child.stdout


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
        for _ in range(3):
            results = place.spmm(a, scale * y), place.spmm(a.T, scale * x)
            for result, value in zip(
                (*results, place.sddmm(a, scale * x, y)), expected, strict=True
            ):
                assert_same(result, scale * value, np.float32)

    together(work)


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


@pytest.mark.parametrize("operation", ["spmm", "sddmm", "from_coo", "with_values", "astype"])
def test_the_gil_is_released(device, operation):
    entries = structure("dense")
    arguments = (entries.rows, entries.columns), entries.values, entries.shape
    a = psm.SparseMatrix.from_coo(*arguments, device=device)
    x, y = (np.ones((length, 32), np.float32) for length in a.shape)
    call = {
        "spmm": lambda: psm.spmm(a, y),
        "sddmm": lambda: psm.sddmm(a, x, y),
        "from_coo": lambda: psm.SparseMatrix.from_coo(*arguments, device=device),
        "with_values": lambda: a.with_values(entries.values),
        "astype": lambda: a.astype(np.float64),
    }[operation]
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
    assert events == ["main", "worker"]


@needs_fork
def test_forked_child_works_on_all_its_threads():
    output = run_after_fork_setup("""
def child():
    multiply()
    print(psm.get_num_threads(), len(os.listdir("/proc/self/task")), flush=True)
    fork(multiply)

multiply()
fork(child)
""")
    assert output.split() == ["3", "3"]


@needs_fork
def test_fork_while_another_thread_multiplies():
    output = run_after_fork_setup("""
def busy():
    while not done:
        multiply()

done = False
thread = threading.Thread(target=busy, daemon=True)
thread.start()
for _ in range(10):
    fork(multiply)
done = True
thread.join()
print("finished")
""")
    assert output == "finished\n"


@needs_fork
def test_child_may_use_the_gpu_if_its_parent_has_not(gpu):
    output = run_after_fork_setup(f"fork(lambda: print(multiply('{gpu}') or 'done', flush=True))")
    assert output == "done\n"
