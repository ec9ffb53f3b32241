"""This library, through its public interface."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor

import pysparsemm as psm
from cases import OURS
from problem import Candidate, Problem, to_numpy
from startup import new_process
from timing import best_time

STARTUP = """
import pysparsemm as psm
result = psm.SparseMatrix.from_csr(indptr, indices, values, shape, device="cuda") @ b
"""


def version() -> str:
    return psm.__version__


def wrap(x: Tensor) -> Any:
    return psm.asarray(x) if x.is_cuda else to_numpy(x)


def preparer(p: Problem) -> Callable[[], psm.SparseMatrix]:
    return partial(psm.SparseMatrix.from_csr, *map(wrap, p.matrix.csr), p.matrix.pattern.shape)


def preparation_cost(p: Problem, product_seconds: float) -> dict[str, float]:
    """In products and in CSR bytes. The first product is included, for what it prepares."""
    prepare, b, out = preparer(p), wrap(p.dense), wrap(p.out)

    def prepare_and_multiply() -> psm.SparseMatrix:
        a = prepare()
        psm.spmm(a, b, out=out)
        return a

    size = prepare_and_multiply().nbytes
    seconds = best_time(prepare_and_multiply, p.on_gpu)
    return {"products": max(seconds / product_seconds - 1, 0.01), "bytes": size / p.matrix.nbytes}


def product(p: Problem, a: Any, b: Any, **options: Any) -> Callable[[], Any]:
    if p.case.op == "sddmm":
        return partial(psm.sddmm, a, wrap(p.x), b, **options)
    if p.case.op == "b@a":
        if "out" not in options:
            return lambda: b @ a
        return partial(psm.spmm, a.T, b.T, out=options["out"].T)  # The operator has no `out`.
    if p.case.op != "a@b":
        options[p.case.op] = True
    if p.case.reduce != "sum":
        options["reduce"] = p.case.reduce
    if options or p.mode == "one-shot":
        return partial(psm.spmm, a, b, **options)
    return lambda: a @ b


def candidates(p: Problem) -> Iterator[Candidate]:
    psm.set_num_threads(torch.get_num_threads())
    if p.mode == "startup":
        yield Candidate(OURS, new_process(p, STARTUP))
        return
    if p.mode == "one-shot":
        a = p.matrix.in_scipy.asformat(p.case.format)
        yield Candidate(OURS, product(p, a, p.on_host, **({"device": "cuda"} if p.on_gpu else {})))
        return
    if p.on_gpu and (stream := torch.cuda.current_stream().cuda_stream):
        p.cleanup.enter_context(psm.stream(stream))
    if OURS not in p.matrix.prepared:
        p.matrix.prepared[OURS] = preparer(p)()
    a = p.matrix.prepared[OURS]
    if p.mode in ("prepared", "preparation"):
        yield Candidate(OURS, product(p, a, wrap(p.dense), out=wrap(p.out)), p.out)
    else:
        yield Candidate(OURS, product(p, a, p.on_host if p.mode == "numpy" else wrap(p.dense)))
