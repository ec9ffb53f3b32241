"""The products on tensors, without gradients. Results come from PyTorch's allocator."""

import functools
from typing import Any

import torch
from torch import Tensor

from pysparsemm import _products
from pysparsemm._dtypes import result_name
from pysparsemm._matrix import SparseMatrix
from pysparsemm._protocols import borrow_tensor
from pysparsemm._runtime import swap_stream
from pysparsemm._torch_trace import traceable

# The gradient of a maximum holds about this many products at once, and at least one per entry.
PRODUCTS_AT_ONCE = 1 << 21


@functools.cache
def result_type(first: Any, second: Any, mean: bool = False) -> torch.dtype:
    first, second = (str(dtype).removeprefix("torch.") for dtype in (first, second))
    return getattr(torch, result_name(first, second, mean))


class StreamOf:
    """Works on PyTorch's current stream. A `torch.cuda.Stream` costs as much as a launch."""

    def __init__(self, x: Tensor) -> None:
        self.handle = torch._C._cuda_getCurrentRawStream(x.get_device()) if x.is_cuda else 0

    def __enter__(self) -> None:
        self.handle = swap_stream(self.handle)

    def __exit__(self, *error: object) -> None:
        swap_stream(self.handle)


def new_product(a: Any, b: Tensor, values: Tensor | None, adjoint: bool, reduce: str) -> Tensor:
    rows = a.shape[1 if adjoint else 0]
    shape = (*b.shape[:-2], rows, b.shape[-1]) if b.ndim > 1 else (rows,)
    dtype = result_type((a if values is None else values).dtype, b.dtype, reduce == "mean")
    return b.new_empty(shape, dtype=dtype)


@traceable("Tensor b, Tensor? values, bool adjoint, str reduce", "Tensor", new_product)
def spmm(a: SparseMatrix, b: Tensor, values: Tensor | None, adjoint: bool, reduce: Any) -> Tensor:
    out = new_product(a, b, values, adjoint, reduce)
    with StreamOf(b):
        if values is not None:
            a = a.with_values(borrow_tensor(values, "spmm", "values"))
        dense, result = borrow_tensor(b, "spmm", "b"), borrow_tensor(out, "spmm", "out")
        _products.spmm(a, dense, adjoint_a=adjoint, reduce=reduce, out=result)
    return out


def new_samples(a: Any, x: Tensor, y: Tensor) -> Tensor:
    return x.new_empty(a.nnz, dtype=result_type(x.dtype, y.dtype))


@traceable("Tensor x, Tensor y", "Tensor", new_samples)
def sddmm(a: SparseMatrix, x: Tensor, y: Tensor) -> Tensor:
    out = new_samples(a, x, y)
    with StreamOf(x):
        left, right = borrow_tensor(x, "sddmm", "x"), borrow_tensor(y, "sddmm", "y")
        _products.sddmm(a, left, right, out=borrow_tensor(out, "sddmm", "out"))
    return out


def new_gradients(
    a: Any, b: Tensor, values: Tensor | None, result: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    return result.new_zeros(b.shape), result.new_zeros(a.nnz)


def incidence(a: SparseMatrix, axis: int, like: Tensor) -> tuple[Tensor, SparseMatrix]:
    """Each entry's index along `axis`, and the matrix that adds up the entries of each index."""
    factors = [like.new_ones(length, dtype=torch.int64) for length in a.shape]
    factors[axis] = torch.arange(a.shape[axis], device=like.device)
    indices, entries = sddmm(a, *factors), torch.arange(a.nnz, device=like.device)
    ones = like.new_ones(a.nnz, dtype=torch.promote_types(like.dtype, torch.float32))
    return indices, SparseMatrix.from_coo((indices, entries), ones, (a.shape[axis], a.nnz))


@traceable(
    "Tensor b, Tensor? values, Tensor result, Tensor grad", "(Tensor, Tensor)", new_gradients
)
def extreme_gradients(
    a: SparseMatrix, b: Tensor, values: Tensor | None, result: Tensor, grad: Tensor
) -> tuple[Tensor, Tensor]:
    """The gradients of a 2-D `b` and of the values, where `result` is a maximum or a minimum.

    The entries whose products equal the result share its gradient evenly, as in ``torch.amax``.
    """
    grad_b, grad_values = new_gradients(a, b, values, result, grad)
    with StreamOf(b):
        rows, by_row = incidence(a, 0, result)
        columns, by_column = incidence(a, 1, result)
        if values is None:
            values = torch.from_dlpack(a.astype(str(result.dtype).removeprefix("torch.")).values)
    weights = values.to(result)[:, None]
    width = max(PRODUCTS_AT_ONCE // max(a.nnz, 1), 1)
    for first in range(0, b.shape[1], width):
        part = slice(first, first + width)
        factors = b[:, part].to(result).index_select(0, columns)
        products = weights * factors
        wins = (products == result[:, part].index_select(0, rows)) | products.isnan()
        shares = grad[:, part] / spmm(by_row, wins, None, False, "sum")
        shares = shares.index_select(0, rows)
        # Not a product with `wins`, which would let a loser's infinity through.
        grad_b[:, part] = spmm(by_column, (shares * weights).where(wins, 0), None, False, "sum")
        grad_values += (shares * factors).where(wins, 0).sum(1)
    return grad_b, grad_values
