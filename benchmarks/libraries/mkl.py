"""MKL's inspector-executor interface, after a hint and mkl_sparse_optimize."""

import ctypes
import functools
import importlib.metadata
import os
from collections.abc import Iterator
from ctypes import byref, c_double, c_float, c_int, c_void_p
from typing import Any

import torch

from problem import Candidate, Problem, in_turn, memory_order

# Values of the enums in mkl_spblas.h.
PLAIN, TRANSPOSE, ROW_MAJOR, COLUMN_MAJOR, BASE_ZERO = 10, 11, 101, 102, 0
NOT_SUPPORTED = 6
EXPECTED_CALLS = 100_000


def structure(member: Any, count: int) -> Any:
    fields = [(f"member{i}", member) for i in range(count)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


GENERAL = structure(c_int, 3)(20, 42, 50)  # General, full, with no unit diagonal.
TYPES = {
    torch.float32: ("s", c_float),
    torch.float64: ("d", c_double),
    torch.complex64: ("c", structure(c_float, 2)),
    torch.complex128: ("z", structure(c_double, 2)),
}


@functools.cache
def library() -> ctypes.CDLL:
    # PyTorch has loaded GNU OpenMP, and Intel's must not share a process with it.
    os.environ["MKL_THREADING_LAYER"] = "GNU"
    files = importlib.metadata.files("mkl") or []
    return ctypes.CDLL(next(str(f.locate()) for f in files if f.name.startswith("libmkl_rt.")))


def version() -> str:
    return importlib.metadata.version("mkl")


def invoke(function: str, *arguments: Any) -> None:
    if status := getattr(library(), "mkl_sparse_" + function)(*arguments):
        error = NotImplementedError if status == NOT_SUPPORTED else RuntimeError
        raise error(f"mkl_sparse_{function} gave status {status}")


def candidates(p: Problem) -> Iterator[Candidate]:
    if p.matrix.dtype not in TYPES or p.case.op == "sddmm":
        return
    letter, scalar = TYPES[p.matrix.dtype]
    library().MKL_Set_Num_Threads(torch.get_num_threads())
    indptr, indices, values = p.matrix.csr
    arrays = (c_void_p(x.data_ptr()) for x in (indptr, indptr[1:], indices, values))
    a = c_void_p()
    invoke(f"{letter}_create_csr", byref(a), BASE_ZERO, *p.matrix.pattern.shape, *arrays)
    p.cleanup.callback(invoke, "destroy", a)

    n, pairs = p.case.n, p.plain_products(p.out_like_dense)
    operation = TRANSPOSE if p.transposed else PLAIN
    layout = ROW_MAJOR if memory_order(pairs[0][0])[0] else COLUMN_MAJOR
    if n == 1:
        invoke("set_mv_hint", a, operation, GENERAL, EXPECTED_CALLS)
    else:
        invoke("set_mm_hint", a, operation, GENERAL, layout, n, EXPECTED_CALLS)
    invoke("optimize", a)

    # No wrapper in the timed call: the check of the result covers a failure.
    routine = getattr(library(), f"mkl_sparse_{letter}_{'mv' if n == 1 else 'mm'}")
    calls = []
    for b, c in pairs:
        x, y = c_void_p(b.data_ptr()), c_void_p(c.data_ptr())
        rest: tuple[Any, ...] = (x, scalar(0), y)
        if n > 1:
            rest = (layout, x, n, memory_order(b)[1], scalar(0), y, memory_order(c)[1])
        calls.append(functools.partial(routine, operation, scalar(1), a, GENERAL, *rest))
    yield Candidate("mkl", in_turn(calls), p.out_like_dense)
