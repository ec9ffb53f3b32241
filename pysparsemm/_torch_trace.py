"""Lets torch.compile trace a function whose first argument is a SparseMatrix.

An operator takes only tensors and numbers. So the matrix enters the graph as a stand-in: a small
tensor of its type that keeps it alive, and whose address finds it again. The stand-in is an input
of the graph like any other, so one compiled function serves every matrix.
"""

import weakref
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import torch

from pysparsemm._matrix import SparseMatrix

Function = Callable[..., Any]


class Holder(bytearray):
    """The memory of a stand-in."""

    matrix: SparseMatrix


holders: weakref.WeakValueDictionary[int, Holder] = weakref.WeakValueDictionary()


@torch.compiler.disable
def stand_in(matrix: SparseMatrix) -> torch.Tensor:
    holder = Holder(matrix.dtype.itemsize)
    holder.matrix = matrix
    tensor = torch.frombuffer(holder, dtype=getattr(torch, matrix.dtype.name))
    holders[tensor.data_ptr()] = holder
    return tensor


def traceable(arguments: str, results: str, allocate: Function) -> Callable[[Function], Function]:
    """`arguments`, those after the matrix, and `results` are in PyTorch's schema language.

    `allocate` takes the function's arguments and makes its results, uninitialised.
    """

    def decorate(function: Function) -> Function:
        def run(a: torch.Tensor, sizes: list[int], *rest: Any) -> Any:
            return function(holders[a.data_ptr()].matrix, *rest)

        def pretend(a: torch.Tensor, sizes: list[int], *rest: Any) -> Any:
            return allocate(SimpleNamespace(shape=sizes[:2], nnz=sizes[2], dtype=a.dtype), *rest)

        operator = torch.library.custom_op(
            f"pysparsemm::{function.__name__}",
            run,
            mutates_args=(),
            schema=f"(Tensor a, SymInt[] sizes, {arguments}) -> {results}",
        )
        operator.register_fake(pretend)

        def call(a: SparseMatrix, *rest: Any) -> Any:
            if torch.compiler.is_compiling():
                return operator(a._stand_in, [*a.shape, a.nnz], *rest)
            return function(a, *rest)  # PyTorch's dispatcher costs more than a small product.

        return call

    return decorate
