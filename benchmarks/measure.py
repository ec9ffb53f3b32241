"""Checks and times one case in every library."""

import functools
import importlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

import torch

import machine
import matrices
from cases import OURS, Case, Size, Suite
from problem import Candidate, Matrix, Problem, to_tensor
from reference import Reference
from report import Record, library_of
from timing import Clock, GpuWallClock, KernelClock

ROUNDS = 3
SLOW_SECONDS = 0.03  # Far above a stall of a thread pool, so one round of it is believed.
POISON = 77  # Not NaN, which a peer may multiply by beta = 0.


def library(name: str) -> ModuleType:
    return importlib.import_module(f"libraries.{name}")


@contextmanager
def noting_failure(record: Record, name: str) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        message = str(error).strip().partition("\n")[0]
        record.problems[name] = f"{type(error).__name__}: {message}"


@functools.cache
def capture_stream() -> torch.cuda.Stream:
    return torch.cuda.Stream()


def checked_clock(p: Problem, candidate: Candidate, reference: Reference, record: Record) -> Clock:
    clock: Clock
    if p.on_gpu and p.mode in ("prepared", "preparation"):
        clock = KernelClock(candidate.call)
        with noting_failure(record, f"{candidate.name} (timed without a graph)"):
            clock.use_graph(p.cleanup)
    else:
        clock = (GpuWallClock if p.on_gpu else Clock)(candidate.call)
    if candidate.out is not None:
        candidate.out.fill_(POISON)
    result = clock.run()
    reference.check(to_tensor(result) if candidate.out is None else candidate.out)
    return clock


def time_in_rounds(clocks: dict[str, Clock], record: Record, rounds: int) -> None:
    """Libraries take turns and each keeps its best round, since a thread pool can stall."""
    for _ in range(rounds):
        best_peer = min((t for name, t in record.seconds.items() if name != OURS), default=0)
        for name, clock in clocks.items():
            if name != OURS and record.seconds.get(name, 0) > max(SLOW_SECONDS, 2 * best_peer):
                continue
            with noting_failure(record, name):
                clock.time_round()
                record.seconds[name] = clock.best


def measure(p: Problem, libraries: Sequence[str], record: Record) -> None:
    reference = Reference(p)
    clocks = {}
    for name in libraries:
        with noting_failure(record, name):
            for candidate in library(name).candidates(p):
                with noting_failure(record, candidate.name):
                    clocks[candidate.name] = checked_clock(p, candidate, reference, record)
    time_in_rounds(clocks, record, 1 if p.mode == "startup" else ROUNDS)
    record.versions = {name: library(name).version() for name in map(library_of, record.seconds)}
    if OURS not in record.seconds:
        return
    if p.mode == "preparation":
        record.costs = library(OURS).preparation_cost(p, record.seconds[OURS])
    elif p.mode == "call" and p.on_gpu:
        record.costs["host us"] = clocks[OURS].host * 1e6
    elif p.mode == "prepared" and not p.case.variant:
        record.costs["time/floor"] = record.seconds[OURS] / machine.floor_seconds(p)


class Bench:
    """Runs cases on one device, keeping the latest matrix for the cases that follow."""

    def __init__(self, device: str, files: dict[str, Path]) -> None:
        self.device, self.files = device, files
        self.pattern = functools.lru_cache(1)(self._pattern)
        self.matrix = functools.lru_cache(2)(self._matrix)

    def _pattern(self, name: str) -> matrices.Pattern:
        self.matrix.cache_clear()
        torch.cuda.empty_cache()
        if name in self.files:
            return matrices.read(self.files[name], self.device)
        return matrices.generate(name, self.device)

    def _matrix(self, name: str, dtype: str) -> Matrix:
        return Matrix(self.pattern(name), getattr(torch, dtype))

    def synchronize(self) -> None:
        """Raises if a kernel has left the GPU unusable."""
        if self.device != "cpu":
            torch.cuda.synchronize()

    def run(self, suite: Suite, case: Case, libraries: Sequence[str], record: Record) -> bool:
        """Fills in `record`. Returns False if the case turns out not to belong to the suite."""
        with noting_failure(record, "case"):
            pattern = self.pattern(case.matrix)
            threads = case.threads or machine.cores()
            if threads > machine.cores() or not suite.keep(case, Size(*pattern.shape, pattern.nnz)):
                return False
            torch.set_num_threads(threads)
            p = Problem(case, suite.mode, self.matrix(case.matrix, case.dtype))
            self.synchronize()
            with p.cleanup:
                if p.on_gpu and p.mode in ("prepared", "preparation"):
                    p.cleanup.enter_context(torch.cuda.stream(capture_stream()))
                measure(p, libraries, record)
                self.synchronize()
        return True
