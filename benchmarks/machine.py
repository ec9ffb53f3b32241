"""The hardware: its description, its ceilings, and the floor that they put under a case."""

import functools
import os
import platform
import re
from pathlib import Path

import numpy as np
import torch

from problem import Problem
from timing import best_time


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def processor() -> str:
    info = Path("/proc/cpuinfo")
    text = info.read_text() if info.exists() else ""
    facts = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)$", text, re.MULTILINE))
    return ", ".join(f"{key} {value}" for key, value in facts.items()) or platform.machine()


@functools.cache
def ceilings(device: str) -> tuple[float, float]:
    """Bytes per second of a large copy, read plus written; float32 operations per second."""
    on_gpu = device != "cpu"
    source = torch.empty(2**28 if on_gpu else 2**25, device=device).uniform_()
    copy = functools.partial(torch.empty_like(source).copy_, source)
    side = 4096 if on_gpu else 1024
    x = source[: side**2].view(side, side)
    # On the CPU this is OpenBLAS, because MKL is far from the peak of AMD processors.
    product = (lambda: x @ x) if on_gpu else (lambda: np.matmul(x.numpy(), x.numpy()))
    return 2 * source.nbytes / best_time(copy, on_gpu), 2 * side**3 / best_time(product, on_gpu)


def floor_seconds(p: Problem) -> float:
    """For a plain float32 product. A case that stays in cache can beat it."""
    bandwidth, peak = ceilings(p.device.type)
    moved = p.matrix.nbytes + p.dense.nbytes + p.out.nbytes
    return max(moved / bandwidth, 2 * p.matrix.pattern.nnz * p.case.n / peak)


def describe(device: str) -> dict[str, str]:
    bandwidth, peak = ceilings(device)
    facts = {
        "processor": processor(),
        "cores": str(cores()),
        "system": platform.platform(),
        "python": platform.python_version(),
        "numpy": np.__version__,
        "bandwidth": f"{bandwidth / 1e9:.0f} GB/s",
        "peak": f"{peak / 1e9:.0f} GFLOP/s",
    }
    if device != "cpu":
        facts |= {"gpu": torch.cuda.get_device_name(), "cuda": str(torch.version.cuda)}
    return facts
