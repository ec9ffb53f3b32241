"""Forked children, worker processes, and an exit with work in flight."""

import multiprocessing
import os
import signal
import sys
import threading

import numpy as np
import pytest

import pysparsemm as psm
from place import Place
from processes import linux_only, run, run_function
from structures import structure
from workloads import bits, differences, results_of, workloads


def fork(child, parent=lambda: None):
    pid = os.fork()
    if pid == 0:
        signal.alarm(60)  # A child that hangs must not outlive the test.
        child()
        os._exit(0)
    parent()
    assert os.waitpid(pid, 0)[1] == 0


def multiply(device="cpu"):
    a, b = psm.SparseMatrix(np.ones((1000, 1000), np.float32)), np.ones((1000, 64), np.float32)
    assert (psm.spmm(a, b, device=device) == 1000).all()


def fork_twice():
    def child():
        multiply()
        print(psm.get_num_threads(), len(os.listdir("/proc/self/task")), flush=True)
        fork(multiply, multiply)

    psm.set_num_threads(3)
    multiply()
    fork(child, multiply)


@linux_only
@pytest.mark.native_heap
def test_forked_child_works_on_all_its_threads():
    assert run_function(fork_twice) == "3 3"


def fork_beside_a_busy_thread():
    """The child also finds matrices whose transposes the other thread was in the midst of."""
    psm.set_num_threads(3)
    place, entries = Place("cpu"), structure("power_law")
    calls, x = workloads(place, 3000), np.ones(entries.shape[0], np.float32)
    expected, column_sums = results_of(calls), entries.T.times(x)
    latest, done = [entries.build(place)], threading.Event()

    def work():
        column_sums.check(latest[0].T @ x)
        assert not differences(results_of(calls), expected)

    def keep_busy():
        while not done.is_set():
            latest[0] = entries.build(place)
            work()

    thread = threading.Thread(target=keep_busy, daemon=True)
    thread.start()
    for _ in range(10):
        fork(work)
    assert thread.is_alive()
    done.set()
    thread.join()


@linux_only
@pytest.mark.native_heap
def test_fork_while_another_thread_works():
    run_function(fork_beside_a_busy_thread)


def use_in_a_child(device):
    multiply()
    fork(lambda: multiply(device))


@linux_only
def test_child_may_use_the_gpu_if_its_parent_has_not(gpu):
    run_function(use_in_a_child, gpu)


def map_over_workers(pool, device):
    """Matrices travel as pickles; joblib sends their large arrays as read-only memory maps."""
    a = structure("power_law").build(Place(device))
    operands = [np.full((a.shape[1], 16), i + 0.1, np.float32) for i in range(4)]
    expected = [bits(a @ b) for b in operands]  # The parent has threads, and may have CUDA.
    if pool == "joblib":
        import joblib

        results = joblib.Parallel(2)(joblib.delayed(psm.spmm)(a, b) for b in operands)
    else:
        with multiprocessing.get_context(pool).Pool(2) as workers:
            results = workers.starmap(psm.spmm, [(a, b) for b in operands])
    assert list(map(bits, results)) == expected


@pytest.mark.native_heap
@pytest.mark.parametrize("pool", ["joblib", *multiprocessing.get_all_start_methods()])
def test_worker_processes(pool, device):
    if pool == "joblib":
        pytest.importorskip("joblib")
    if pool == "fork" and (device != "cpu" or sys.platform != "linux"):
        pytest.skip("neither CUDA nor macOS's libraries survive a fork")
    run_function(map_over_workers, pool, device)


def leave_threads_at_work(place):
    calls, started = list(workloads(place, 8000).values()), threading.Barrier(5)

    def keep_busy(own):
        results_of(dict(enumerate(own)))
        started.wait()
        while True:
            for call in own:
                call()

    for i in range(4):
        threading.Thread(target=keep_busy, args=[calls[i::4]], daemon=True).start()
    started.wait()
    print("leaving")


def test_exit_while_threads_work(place):
    assert run_function(leave_threads_at_work, place) == "leaving"


def test_exit_with_gpu_work_queued(gpu):
    """On operands of another library, which are released only once the work is done."""
    pytest.importorskip("cupy")
    code = f"""
        import cupy, pysparsemm as psm
        cupy.cuda.Device({gpu.partition(":")[2]}).use()
        with psm.stream(cupy.cuda.Stream(non_blocking=True)):
            results = [psm.matmul(*[cupy.ones((8192, 8192))] * 2) for _ in range(20)]
        print("leaving")
    """
    assert run(code) == "leaving"
