"""cuSPARSE called directly: each algorithm preprocessed, its buffer allocated beforehand."""

import contextlib
import ctypes
import functools
from collections.abc import Callable, Iterator
from ctypes import byref, c_int64, c_size_t, c_void_p
from typing import Any

import torch
from torch import Tensor

from problem import Candidate, Problem, in_turn, memory_order

# Values of the enums in cusparse.h and library_types.h.
DATA_TYPES = {
    torch.float32: 0,
    torch.float64: 1,
    torch.float16: 2,
    torch.complex64: 4,
    torch.complex128: 5,
    torch.bfloat16: 14,
}
SPMM_ALGORITHMS = {"csr1": 4, "csr2": 6, "csr3": 12, "coo4": 5}
SPMV_ALGORITHMS = {"csr1": 2, "csr2": 3, "coo1": 1, "coo2": 4}
BATCHED_ALGORITHMS = ("csr2", "coo4")
DEFAULT_ALGORITHM, PLAIN, TRANSPOSE, COLUMN_MAJOR, ROW_MAJOR = 0, 0, 1, 1, 2
INDEX_32, BASE_ZERO = 2, 0
REFUSALS = (3, 8, 10)  # Invalid value, matrix type not supported, not supported.


@functools.cache
def library() -> ctypes.CDLL:
    result = ctypes.CDLL("libcusparse.so.12")  # PyTorch has loaded it, so the name is enough.
    result.cusparseGetErrorString.restype = ctypes.c_char_p
    return result


def invoke(function: str, *arguments: Any) -> None:
    if status := getattr(library(), "cusparse" + function)(*arguments):
        error = NotImplementedError if status in REFUSALS else RuntimeError
        raise error(f"cusparse{function}: {library().cusparseGetErrorString(status).decode()}")


@functools.cache
def handle() -> c_void_p:
    result = c_void_p()
    invoke("Create", byref(result))
    return result


def version() -> str:
    number = ctypes.c_int()
    invoke("GetVersion", handle(), byref(number))
    return str(number.value)


def pointer(x: Tensor) -> c_void_p:
    return c_void_p(x.data_ptr())


def descriptor(p: Problem, kind: str, destroy: str, *arguments: Any) -> c_void_p:
    result = c_void_p()
    invoke("Create" + kind, byref(result), *arguments)
    p.cleanup.callback(invoke, "Destroy" + destroy, result)
    return result


def sparse(p: Problem, algorithm: str, values: Tensor) -> c_void_p:
    """A new descriptor each time, because preprocessing ties one to its buffer."""
    a = p.matrix.pattern
    csr = algorithm.startswith("csr")
    sizes = map(c_int64, (*a.shape, a.nnz))
    arrays = map(pointer, (a.indptr if csr else a.rows, a.indices, values))
    types = [INDEX_32] * (2 if csr else 1) + [BASE_ZERO, DATA_TYPES[values.dtype]]
    return descriptor(p, "Csr" if csr else "Coo", "SpMat", *sizes, *arrays, *types)


def dense(p: Problem, x: Tensor) -> c_void_p:
    """A vector, a matrix or a batch of matrices."""
    data = pointer(x), DATA_TYPES[x.dtype]
    if x.ndim == 1:
        return descriptor(p, "DnVec", "DnVec", c_int64(len(x)), *data)
    row_major, leading = memory_order(x[0] if x.ndim == 3 else x)
    sizes = map(c_int64, (*x.shape[-2:], leading))
    order = ROW_MAJOR if row_major else COLUMN_MAJOR
    result = descriptor(p, "DnMat", "DnMat", *sizes, *data, order)
    if x.ndim == 3:
        invoke("DnMatSetStridedBatch", result, len(x), c_int64(x.stride(0)))
    return result


def prepare(
    p: Problem, routine: str, algorithm: int, operations: list[int], *operands: c_void_p
) -> Callable[[], None]:
    """SpMM, SpMV and SDDMM take their arguments in the same order; the last operand is written."""
    compute = torch.promote_types(p.matrix.dtype, torch.float32)
    scalars = torch.tensor([1, 0], dtype=compute)
    alpha, beta = map(pointer, scalars)
    first, second, out = operands
    arguments = handle(), *operations, alpha, first, second, beta, out, DATA_TYPES[compute]
    size = c_size_t()
    invoke(routine + "_bufferSize", *arguments, algorithm, byref(size))
    buffer = torch.empty(max(size.value, 16), dtype=torch.uint8, device=p.device)
    p.cleanup.callback(lambda: (scalars, buffer))  # Keeps both alive.
    call = functools.partial(invoke, routine, *arguments, algorithm, pointer(buffer))
    with contextlib.suppress(NotImplementedError):  # Some algorithms have nothing to preprocess.
        invoke(routine + "_preprocess", *arguments, algorithm, pointer(buffer))
    call()
    return call


def product(p: Problem, name: str, pairs: list[tuple[Tensor, Tensor]]) -> Callable[[], Any]:
    operation = TRANSPOSE if p.transposed else PLAIN
    if p.dense.ndim == 1:
        routine = "SpMV", SPMV_ALGORITHMS[name], [operation]
    else:
        routine = "SpMM", SPMM_ALGORITHMS[name], [operation, PLAIN]
    values = p.matrix.values
    return in_turn(
        [prepare(p, *routine, sparse(p, name, values), dense(p, b), dense(p, c)) for b, c in pairs]
    )


def attempts(p: Problem) -> Iterator[tuple[str, str, Tensor, list[tuple[Tensor, Tensor]]]]:
    """Each algorithm with each way to lay out the output: its name, a suffix, `out`, (b, c)s."""
    if p.dense.ndim == 1:
        yield from ((name, "", p.out, [(p.dense, p.out)]) for name in SPMV_ALGORITHMS)
        return
    for name in SPMM_ALGORITHMS:
        if name == "csr3" and p.transposed:
            continue
        yield name, "", p.out, p.plain_products(p.out)
        if p.out_like_dense is not p.out:
            yield name, "-columns", p.out_like_dense, p.plain_products(p.out_like_dense)
        if p.dense.ndim == 3 and name in BATCHED_ALGORITHMS:
            yield name, "-batch", p.out, [(p.dense, p.out)]


def candidates(p: Problem) -> Iterator[Candidate]:
    if p.matrix.dtype not in DATA_TYPES:
        return
    invoke("SetStream", handle(), c_void_p(torch.cuda.current_stream().cuda_stream))
    if p.case.op == "sddmm":
        # y.T is a transposed row-major matrix or a plain column-major one: the same bytes.
        for name, operation, y in ("sddmm", TRANSPOSE, p.dense), ("sddmm-t", PLAIN, p.dense.T):
            operands = dense(p, p.x), dense(p, y), sparse(p, "csr", p.out)
            call = prepare(p, "SDDMM", DEFAULT_ALGORITHM, [PLAIN, operation], *operands)
            yield Candidate(f"cusparse/{name}", call, p.out)
        return
    refusals = []
    ways = list(attempts(p))
    for name, suffix, out, pairs in ways:
        try:
            yield Candidate(f"cusparse/{name}{suffix}", product(p, name, pairs), out)
        except RuntimeError as error:
            refusals.append(error)
    for refusal in refusals:
        if len(refusals) == len(ways) or not isinstance(refusal, NotImplementedError):
            raise refusal
