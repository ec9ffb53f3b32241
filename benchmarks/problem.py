"""The operands of one case, shared by every library that is timed on it."""

import math
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any

import ml_dtypes
import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from cases import Case, Mode
from matrices import Pattern

BATCH = 4


def empty(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    if device.type != "cpu":
        return torch.empty(shape, dtype=dtype, device=device)
    # PyTorch would align to 64 bytes, which users of NumPy do not get.
    memory = np.empty(math.prod(shape) * dtype.itemsize, np.uint8)
    return torch.from_numpy(memory).view(dtype).view(*shape)


def random(shape: Sequence[int], dtype: torch.dtype, device: torch.device) -> Tensor:
    x = empty(shape, dtype, device)
    if dtype == torch.bool:
        return x.random_()
    return x.uniform_(-1, 1) if dtype.is_floating_point or dtype.is_complex else x.random_(2, 10)


def laid_out(x: Tensor, layout: str) -> Tensor:
    """The same values with other strides, or at an address that is less aligned."""
    if layout == "plain":
        return x
    *outer, last = x.shape
    room = partial(empty, dtype=x.dtype, device=x.device)
    views = {
        "reversed": lambda: room(x.shape[::-1]).permute(*reversed(range(x.ndim))),
        "cropped": lambda: room((*outer, last + 3))[..., 1:-2],
        "strided": lambda: room((*outer, 2 * last))[..., ::2],
        "shifted": lambda: room([x.numel() + 1])[1:].view(x.shape),
    }
    return views[layout]().copy_(x)


def widened(x: Tensor) -> Tensor:
    return x.to(torch.complex128 if x.is_complex() else torch.float64)


def to_numpy(x: Tensor) -> np.ndarray:
    if x.dtype == torch.bfloat16:
        return to_numpy(x.view(torch.int16)).view(ml_dtypes.bfloat16)
    return x.cpu().numpy()


def to_tensor(x: Any) -> Tensor:
    if isinstance(x, Tensor):
        return x.values() if x.layout == torch.sparse_csr else x
    if isinstance(x, np.ndarray) and x.dtype == ml_dtypes.bfloat16:
        return torch.from_numpy(x.view(np.int16)).view(torch.bfloat16)
    return torch.from_numpy(x) if isinstance(x, np.ndarray) else torch.from_dlpack(x)


@dataclass
class Matrix:
    """A pattern with random values, and what libraries have prepared from it."""

    pattern: Pattern
    dtype: torch.dtype
    prepared: dict[str, Any] = field(default_factory=dict)

    @cached_property
    def values(self) -> Tensor:
        return random([self.pattern.nnz], self.dtype, self.pattern.indices.device)

    @property
    def csr(self) -> tuple[Tensor, Tensor, Tensor]:
        return self.pattern.indptr, self.pattern.indices, self.values

    @property
    def nbytes(self) -> int:
        return sum(x.nbytes for x in self.csr)

    @cached_property
    def in_torch(self) -> Tensor:
        return torch.sparse_csr_tensor(*self.csr, self.pattern.shape, check_invariants=False)

    @cached_property
    def in_scipy(self) -> scipy.sparse.csr_array:
        return scipy.sparse.csr_array(tuple(map(to_numpy, self.csr[::-1])), self.pattern.shape)


@dataclass
class Candidate:
    """One way to compute a case. Its name is "library" or "library/algorithm"."""

    name: str
    call: Callable[[], Any]
    out: Tensor | None = None  # Where the result lands, if `call` does not return it.


class Problem:
    """A case's operands. `dense` and `out` have the shapes that a user would pass."""

    def __init__(self, case: Case, mode: Mode, matrix: Matrix) -> None:
        self.case, self.mode, self.matrix = case, mode, matrix
        self.device = matrix.values.device
        self.on_gpu = self.device.type == "cuda"
        self.transposed = case.op in ("adjoint_a", "b@a")
        self.m, self.k = matrix.pattern.shape[:: -1 if self.transposed else 1]
        self.cleanup = ExitStack()

    def _random(self, *shape: int) -> Tensor:
        return random(shape, self.matrix.dtype, self.device)

    @cached_property
    def dense(self) -> Tensor:
        """The operand b of a product, or y of sddmm."""
        k, n = self.k, self.case.n
        if self.case.op in ("adjoint_b", "b@a"):
            return self._random(n, k)
        match self.case.layout:
            case "column-major":
                return self._random(n, k).T
            case "sliced":
                return self._random(k, 2 * n)[:, :n]
            case "batched":
                return self._random(BATCH, k, n)
        return self._random(k) if n == 1 else self._random(k, n)

    @cached_property
    def on_host(self) -> np.ndarray:
        """`dense` as an ordinary NumPy array."""
        return to_numpy(self.dense).copy() if self.on_gpu else to_numpy(self.dense)

    @cached_property
    def x(self) -> Tensor:
        """The operand x of sddmm."""
        return self._random(self.m, self.case.n)

    @cached_property
    def out(self) -> Tensor:
        shape: tuple[int, ...] = (*self.dense.shape[:-2], self.m, self.case.n)
        if self.case.op == "sddmm":
            shape = (self.matrix.pattern.nnz,)
        elif self.case.op == "b@a":
            shape = shape[::-1]
        elif self.dense.ndim == 1:
            shape = (self.m,)
        return empty(shape, self.matrix.dtype, self.device)

    @cached_property
    def out_like_dense(self) -> Tensor:
        """An output in the memory order of b, which some peers need and others prefer."""
        if self.case.op == "adjoint_b" or self.case.layout == "column-major":
            return empty((self.case.n, self.m), self.matrix.dtype, self.device).T
        return self.out

    def plain_products(self, out: Tensor) -> list[tuple[Tensor, Tensor]]:
        """Pairs of 2-D views (b, c) such that the case is c = op(a) @ b for each."""
        b = self.dense.T if self.case.op in ("adjoint_b", "b@a") else self.dense
        c = out.T if self.case.op == "b@a" else out
        if b.ndim == 1:
            return [(b[:, None], c[:, None])]
        return list(zip(b, c, strict=True)) if b.ndim == 3 else [(b, c)]

    def expression(self, a: Any, a_transposed: Callable[[], Any]) -> Callable[[Any], Any]:
        """The product as a user writes it with operators, as a function of `dense`."""
        match self.case.op:
            case "adjoint_a":
                transposed = a_transposed()
                return lambda b: transposed @ b
            case "adjoint_b":
                return lambda b: a @ b.T
            case "b@a":
                return lambda b: b @ a
        return lambda b: a @ b


def memory_order(x: Tensor) -> tuple[bool, int]:
    """Whether a 2-D view is row-major, and its leading dimension."""
    row_major = x.stride(1) == 1
    return row_major, x.stride(0 if row_major else 1)


def in_turn(calls: Sequence[Callable[[], Any]]) -> Callable[[], Any]:
    """One call that makes all of `calls`."""
    return calls[0] if len(calls) == 1 else lambda: [call() for call in calls]
