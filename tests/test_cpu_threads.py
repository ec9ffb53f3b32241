"""The thread pool: its default size, and its manners."""

import os
import shlex
import shutil
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest

import pysparsemm as psm

pytestmark = pytest.mark.skipif(not sys.platform.startswith("linux"), reason="needs /proc")

COUNT = "import pysparsemm; print(pysparsemm.get_num_threads())"
SETTINGS = ("PYSPARSEMM_NUM_THREADS", "OMP_NUM_THREADS")


def number_from(program, launcher=(), **settings):
    environment = {name: value for name, value in os.environ.items() if name not in SETTINGS}
    environment |= {"OPENBLAS_NUM_THREADS": "1", **settings}
    command = [*launcher, sys.executable, "-P", "-c", program]
    return int(subprocess.check_output(command, env=environment, timeout=60))


@pytest.mark.parametrize(
    ("settings", "expected"),
    [
        ({"PYSPARSEMM_NUM_THREADS": "5", "OMP_NUM_THREADS": "3"}, 5),
        ({"OMP_NUM_THREADS": "3,2"}, 3),
        ({"PYSPARSEMM_NUM_THREADS": "many", "OMP_NUM_THREADS": "3"}, 3),
        ({"PYSPARSEMM_NUM_THREADS": "0", "OMP_NUM_THREADS": "-2"}, 1),
        ({}, 1),
    ],
)
def test_environment_then_affinity(settings, expected):
    pin = "import os; os.sched_setaffinity(0, [min(os.sched_getaffinity(0))]); "
    assert number_from(pin + COUNT, **settings) == expected


@pytest.mark.parametrize(
    ("kind", "files", "expected"),
    [
        ("cgroup2", {"cpu.max": "50000 100000"}, 1),
        ("cgroup2", {"cpu.max": "150000 100000"}, 2),
        ("cgroup2", {"cpu.max": "max 100000"}, None),
        ("cgroup", {"cpu.cfs_quota_us": "100000", "cpu.cfs_period_us": "100000"}, 1),
        ("cgroup", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, None),
    ],
)
def test_cgroup_quota(kind, files, expected):
    """Plain files stand in for the cgroup's, in a mount namespace of the child's own."""
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    cover = "mount -t tmpfs none /sys/fs/cgroup"
    if not shutil.which("unshare") or subprocess.run([*private, cover], check=False).returncode:
        pytest.skip("needs mount namespaces")
    mounts = [line.split() for line in Path("/proc/self/mounts").read_text().splitlines()]
    folders = [m[1] for m in mounts if m[2] == kind and m[1].startswith("/sys/fs/cgroup")]
    if not folders:
        pytest.skip(f"needs a {kind} mount")
    steps = [cover, shlex.join(["mkdir", "-p", *folders])]
    for name, text in files.items():
        steps += [f"echo {text} > {shlex.quote(folder)}/{name}" for folder in folders]
    processors = len(os.sched_getaffinity(0))
    count = number_from(COUNT, [*private, "; ".join([*steps, 'exec "$0" "$@"'])])
    assert count == min(expected or processors, processors)


@pytest.mark.parametrize(("size", "threads"), [(10, 1), (1000, 4)])
def test_only_large_products_start_threads(size, threads):
    program = (
        "import os, numpy as np, pysparsemm as psm\n"
        f"x = np.ones(({size}, {size}), np.float32)\n"
        "psm.SparseMatrix(x) @ x\n"
        "print(len(os.listdir('/proc/self/task')))"
    )
    assert number_from(program, PYSPARSEMM_NUM_THREADS="4") == threads


def test_idle_threads_sleep(set_threads):
    set_threads(4)
    x = np.ones((500, 500), np.float32)
    a = psm.SparseMatrix(x)
    time.sleep(0.3)  # Other libraries' threads may still be spinning.
    a @ x
    before = time.process_time()
    time.sleep(0.2)
    assert time.process_time() - before < 0.02


def test_the_callers_flush_to_zero_is_ignored_and_kept(set_threads):
    torch = pytest.importorskip("torch")
    set_threads(2)
    a = psm.SparseMatrix(np.eye(2000, dtype=np.float32))
    b = np.full((2000, 128), 1e-40, np.float32)
    if not torch.set_flush_denormal(True):
        pytest.skip("needs a flush-to-zero mode")
    try:
        result = a @ b
        flushed = b[0] * np.float32(1)
    finally:
        torch.set_flush_denormal(False)
    assert (result == b).all()
    assert not flushed.any()


def test_crowded_workers_stay_on_the_processors_they_are_given():
    """A worker that meets the caller moves away, but only within the application's choice."""
    program = (
        "import os, numpy as np, pysparsemm as psm\n"
        "x = np.ones((600, 600), np.float32)\n"
        "a, everywhere = psm.SparseMatrix(x), os.sched_getaffinity(0)\n"
        "assert all((a @ x == 600).all() for _ in range(20))\n"
        "assert os.sched_getaffinity(0) == everywhere\n"
        "threads = list(map(int, os.listdir('/proc/self/task')))\n"
        "workers = [os.sched_getaffinity(thread) for thread in threads]\n"
        "chosen = next(({p} for p in everywhere if {p} not in workers), everywhere)\n"
        "for thread in threads: os.sched_setaffinity(thread, chosen)\n"
        "assert all((a @ x == 600).all() for _ in range(20))\n"
        "print(sum(not os.sched_getaffinity(thread) <= chosen for thread in threads))"
    )
    assert number_from(program, PYSPARSEMM_NUM_THREADS="3") == 0
