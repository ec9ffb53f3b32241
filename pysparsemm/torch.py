"""Sparse products on PyTorch tensors, with gradients, on PyTorch's current stream."""

from typing import Any, Literal

from pysparsemm._extras import needs
from pysparsemm._matrix import SparseMatrix

with needs("torch"):
    import torch
    from torch import Tensor
    from torch.autograd.function import Function, once_differentiable

from pysparsemm import _torch_kernels as kernels

__all__ = ["sddmm", "spmm"]


def as_matrix(x: Tensor) -> Tensor:
    """The members of a batch side by side, or a vector as a column."""
    return x if x.ndim == 2 else x[:, None] if x.ndim == 1 else x.movedim(-2, 0).flatten(1)


def from_matrix(x: Tensor, like: Tensor) -> Tensor:
    if like.ndim == 1:
        return x[:, 0]
    return x.reshape(like.movedim(-2, 0).shape).movedim(0, -2)


def restrict(grad: Tensor, real: bool) -> Tensor:
    """Autograd casts a gradient to its operand's type, but not from complex to real."""
    return grad.real if real and grad.is_complex() else grad


def add_up(a: SparseMatrix, b: Tensor, values: Tensor | None, adjoint: bool) -> Tensor:
    """Within a gradient, which mostly needs none of its own, and then skips autograd's cost."""
    return (Sum.apply if torch.is_grad_enabled() else kernels.spmm)(a, b, values, adjoint, "sum")


class Sum(Function):
    """A sum or a mean. Its gradients are sums again, so they have gradients too."""

    @staticmethod
    def forward(
        ctx: Any, a: SparseMatrix, b: Tensor, values: Tensor | None, adjoint: bool, reduce: str
    ) -> Tensor:
        ctx.a, ctx.adjoint, ctx.reduce = a, adjoint, reduce
        # Without a gradient for the values, `b` need not be kept.
        ctx.save_for_backward(b if ctx.needs_input_grad[2] else None, values)
        ctx.real = not b.is_complex()
        return kernels.spmm(a, b, values, adjoint, reduce)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        a, (b, values) = ctx.a, ctx.saved_tensors
        grad_b = grad_values = None
        if ctx.reduce == "mean":
            ones, weights = (grad.new_ones(n, dtype=torch.int32) for n in (a.shape[1], a.nnz))
            lengths = kernels.spmm(a, ones, weights, False, "sum").clamp(min=1)
            grad = grad / (lengths if grad.ndim == 1 else lengths[:, None])
        if ctx.needs_input_grad[1]:
            grad_b = restrict(add_up(a, grad, values, not ctx.adjoint), ctx.real)
        if ctx.needs_input_grad[2]:
            x, y = (b, grad) if ctx.adjoint else (grad, b)
            sample = Sample.apply if torch.is_grad_enabled() else kernels.sddmm
            samples = sample(a, as_matrix(x), as_matrix(y).conj())
            grad_values = restrict(samples, not values.is_complex())
        return None, grad_b, grad_values, None, None


class Extreme(Function):
    """A maximum or a minimum."""

    @staticmethod
    def forward(ctx: Any, a: SparseMatrix, b: Tensor, values: Tensor | None, reduce: str) -> Tensor:
        result = kernels.spmm(a, b, values, False, reduce)
        ctx.a = a
        ctx.save_for_backward(b, values, result)
        return result

    @staticmethod
    @once_differentiable
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        b, values, result = ctx.saved_tensors
        grad_b, grad_values = kernels.extreme_gradients(
            ctx.a, as_matrix(b), values, as_matrix(result), as_matrix(grad)
        )
        return None, from_matrix(grad_b, b), grad_values if ctx.needs_input_grad[2] else None, None


class Sample(Function):
    @staticmethod
    def forward(ctx: Any, a: SparseMatrix, x: Tensor, y: Tensor) -> Tensor:
        ctx.a = a
        ctx.save_for_backward(x, y)
        return kernels.sddmm(a, x, y)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        x, y = ctx.saved_tensors
        grad_x = grad_y = None
        if ctx.needs_input_grad[1]:
            grad_x = restrict(add_up(ctx.a, y.conj(), grad, False), not x.is_complex())
            grad_x = grad_x.reshape(x.shape)  # A vector may be paired with a column.
        if ctx.needs_input_grad[2]:
            grad_y = add_up(ctx.a, x.conj(), grad.conj(), True)
            grad_y = restrict(grad_y, not y.is_complex()).reshape(y.shape)
        return None, grad_x, grad_y


def prepared(function: str, a: object, tensors: dict[str, Tensor]) -> SparseMatrix:
    """`a` as a SparseMatrix, once the other operands have proved to be tensors on one device."""
    for name, x in tensors.items():
        if not isinstance(x, Tensor):
            raise TypeError(f"{function}: {name} must be a tensor, not {type(x).__name__}")
    first, *others = tensors.values()
    if others and others[0].device != first.device:
        places = " and ".join(f"{name} is on {x.device}" for name, x in tensors.items())
        raise ValueError(f"{function}: {places}")
    return a if isinstance(a, SparseMatrix) else SparseMatrix(a, device=str(first.device))


def spmm(
    a: object,
    b: Tensor,
    values: Tensor | None = None,
    *,
    reduce: Literal["sum", "mean", "max", "min"] = "sum",
) -> Tensor:
    """``a @ b`` on the device of `b`, with gradients for `b` and `values`.

    Parameters
    ----------
    a : SparseMatrix
        Of shape ``(m, k)``, best on the device of `b`. Another matrix is prepared on every call.
    b : Tensor
        Of shape ``(k,)``, ``(k, n)`` or ``(..., k, n)``.
    values : Tensor, optional
        Of shape ``(nnz,)``, in entry order. They replace the values of `a`.
    reduce : {"sum", "mean", "max", "min"}
        As in `pysparsemm.spmm`. Entries that tie for a maximum or a minimum share its gradient
        evenly. These two have no second derivative.

    Examples
    --------
    >>> import torch, pysparsemm.torch
    >>> a, weights = psm.SparseMatrix([[1, 1], [0, 1]]), torch.ones(3, requires_grad=True)
    >>> pysparsemm.torch.spmm(a, torch.tensor([1.0, 10.0]), weights).sum().backward()
    >>> weights.grad
    tensor([ 1., 10., 10.])
    """
    matrix = prepared("spmm", a, {"b": b} if values is None else {"b": b, "values": values})
    if reduce in ("max", "min"):
        return Extreme.apply(matrix, b, values, reduce)
    return Sum.apply(matrix, b, values, False, reduce)


def sddmm(a: object, x: Tensor, y: Tensor) -> Tensor:
    """``sum(x[i] * y[j])`` for each entry ``(i, j)`` of `a`, with gradients for `x` and `y`.

    The result is in entry order, so it fits the `values` of `spmm`.

    Examples
    --------
    >>> import torch, pysparsemm.torch
    >>> x = torch.tensor([[1.0, 2.0], [3.0, 4.0]])
    >>> pysparsemm.torch.sddmm(psm.SparseMatrix([[1, 1], [0, 1]]), x, x)
    tensor([ 5., 11., 25.])
    """
    return Sample.apply(prepared("sddmm", a, {"x": x, "y": y}), x, y)
