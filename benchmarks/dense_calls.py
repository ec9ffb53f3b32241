"""Checks and times one whole call on dense arrays in every library."""

import importlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import torch
from torch import Tensor

import machine
from cases import OURS, DenseCase
from measure import ROUNDS, noting_failure, time_in_rounds
from problem import to_numpy, to_tensor
from reference import TIGHT_TOLERANCE, TOLERANCE
from report import Record, library_of
from timing import Clock, GpuWallClock

PEER_SLACK = 10  # NumPy adds a long column in one chain, and is not to be left out for that.


@dataclass
class DenseProblem:
    """`calls` are by candidate. Each returns its result, or None if that lands in `out`."""

    calls: dict[str, Callable[[], Any]]
    expected: Tensor  # In 64 bits, unless it is exact.
    moved_bytes: int = 0  # Compulsory traffic and arithmetic, where a floor is to be reported.
    operations: int = 0
    out: Tensor | None = None
    reset: Callable[[], Any] = lambda: None  # Undoes calls that work in place.


def as_ours(x: Tensor, interface: str = "own") -> Any:
    """By default a NumPy array or a DeviceArray."""
    if interface == "torch":
        return x
    if interface == "cupy":
        return array_library(x.device)[2](x)
    if interface == "numpy" or not x.is_cuda:
        return to_numpy(x)
    return importlib.import_module(OURS).asarray(x)


def array_library(device: torch.device) -> tuple[str, Any, Callable[[Tensor], Any]]:
    """The name and module of NumPy or CuPy, and what turns a tensor into its kind of array."""
    name = "numpy" if device.type == "cpu" else "cupy"
    module = importlib.import_module(name)
    return name, module, to_numpy if name == "numpy" else module.from_dlpack


def check(p: DenseProblem, name: str) -> None:
    p.reset()
    result = p.calls[name]()
    result = p.out if result is None else result
    result = to_tensor(np.asarray(result) if isinstance(result, np.generic) else result)
    if result.shape != p.expected.shape:
        raise ValueError(f"wrong shape {tuple(result.shape)}")
    difference = p.expected - result.to(p.expected.device, p.expected.dtype)
    error, largest = float(difference.abs().max()), float(p.expected.abs().max())
    tolerance = TOLERANCE.get(result.dtype, TIGHT_TOLERANCE) * (1 if name == OURS else PEER_SLACK)
    if not error <= tolerance * largest:
        raise ValueError(f"wrong result: off by {error:.2g} in {largest:.2g}")


def measure_dense(case: DenseCase, device: str, libraries: Sequence[str], record: Record) -> None:
    importlib.import_module(OURS).set_num_threads(machine.cores())
    torch.set_num_threads(machine.cores())
    module, _, function = case.maker.partition(".")
    make = getattr(importlib.import_module(module), function)
    p = make(torch.device(device), getattr(torch, case.dtype), *case.arguments, **case.keywords)
    clocks: dict[str, Clock] = {}
    for name, call in p.calls.items():
        if library_of(name) in libraries:
            with noting_failure(record, name):
                check(p, name)
                clocks[name] = (Clock if device == "cpu" else GpuWallClock)(call)
    time_in_rounds(clocks, record, ROUNDS)
    for name in map(library_of, record.seconds):
        record.versions[name] = str(importlib.import_module(name.partition("-")[0]).__version__)
    if p.moved_bytes and OURS in record.seconds:
        bandwidth, peak = machine.ceilings(device)
        floor = max(p.moved_bytes / bandwidth, p.operations / peak)
        record.costs["time/floor"] = record.seconds[OURS] / floor
