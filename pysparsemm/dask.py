"""Products with a Dask array of SciPy blocks, for matrices beyond one machine."""

import functools
import threading
from collections.abc import Callable
from typing import Any

import numpy as np

from pysparsemm import _products
from pysparsemm._extras import needs
from pysparsemm._matrix import SparseMatrix
from pysparsemm._runtime import get_num_threads, set_num_threads

with needs("dask"):
    import dask.array as da
    from dask.sizeof import sizeof

__all__ = ["prepare", "spmm"]

# Partial results that one task adds. It is fixed, since it decides the order of the sum.
FAN_IN = 4


class OneThreadEach:
    """Holds the pool at one thread while any task runs: Dask already gives each core a task."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.tasks = self.threads = 0

    def __enter__(self) -> None:
        with self.lock:
            if self.tasks == 0:
                self.threads = get_num_threads()
                set_num_threads(1)
            self.tasks += 1

    def __exit__(self, *error: object) -> None:
        with self.lock:
            self.tasks -= 1
            if self.tasks == 0:
                set_num_threads(self.threads)


one_thread_each = OneThreadEach()


# Workers then know how much memory a prepared block takes.
sizeof.register(SparseMatrix, lambda block: block.nbytes)


def prepare_block(block: Any) -> SparseMatrix:
    with one_thread_each:
        return SparseMatrix(block)


def multiply_block(a: Any, b: Any, adjoint_a: bool, device: str | None) -> Any:
    with one_thread_each:
        return _products.spmm(a, b, adjoint_a=adjoint_a, device=device)


def find_term(multiply: Callable[..., Any], a: Any, b: Any, **options: Any) -> Any:
    """One term of the sum, along a new first axis, or the whole of it from lists of one block."""
    if isinstance(a, list):
        return multiply(a[0], b[0], **options)
    return multiply(a, b, **options)[np.newaxis]


def add_in_order(terms: Any, axis: object, keepdims: bool) -> Any:
    total = functools.reduce(np.add, terms) if isinstance(terms, list) else terms
    return total if keepdims else total[0]


def check_shapes(a: Any, b: Any, adjoint_a: bool) -> None:
    shapes = f"(a has shape {a.shape} and b has shape {b.shape})"
    if a.ndim != 2 or b.ndim == 0:
        raise ValueError(f"spmm: a must have 2 axes, and b at least one {shapes}")
    length = b.shape[max(b.ndim - 2, 0)]
    needed, other = a.shape if adjoint_a else a.shape[::-1]
    if np.isnan(length + needed):
        raise ValueError(f"spmm: the chunk sizes of the shared axis must be known {shapes}")
    if length != needed:
        hint = f"; the transpose of a would fit (adjoint_a={not adjoint_a})"
        raise ValueError(
            f"spmm: b has {length} rows, but a has {needed} {'rows' if adjoint_a else 'columns'} "
            f"{shapes}{hint if length == other else ''}"
        )


def prepare(a: Any) -> Any:
    """`a` with each block as a `SparseMatrix`. Persist it, for faster repeated products.

    Examples
    --------
    >>> import dask.array, scipy.sparse, pysparsemm.dask
    >>> a = dask.array.eye(4, chunks=2).map_blocks(scipy.sparse.csr_array)
    >>> a = pysparsemm.dask.prepare(a).persist()
    >>> pysparsemm.dask.spmm(a, np.ones(4)).compute()
    array([1., 1., 1., 1.])
    """
    return a.map_blocks(prepare_block, meta=a._meta)


def spmm(a: Any, b: Any, *, adjoint_a: bool = False, device: str | None = None) -> Any:
    """``op(a) @ b`` as a lazy Dask array.

    Parameters
    ----------
    a : Dask array
        Of SciPy sparse blocks, or from `prepare`, chunked in any way along either axis.
    b : Dask or NumPy array
        Of shape ``(k,)``, ``(k, n)`` or ``(..., k, n)``. Its rows are rechunked to match `a`.
    adjoint_a : bool
        Use the conjugate transpose of `a`.
    device : str, optional
        Where each worker computes. Blocks of the result are NumPy arrays in any case.

    Notes
    -----
    The chunks alone decide the order of every sum, so the scheduler cannot change the result.

    Examples
    --------
    >>> import dask.array, scipy.sparse, pysparsemm.dask
    >>> a = dask.array.eye(4, chunks=2).map_blocks(scipy.sparse.csr_array)
    >>> pysparsemm.dask.spmm(a, np.arange(4.0)).compute()
    array([0., 1., 2., 3.])
    """
    if not isinstance(a, da.Array):
        raise TypeError(f"spmm: a must be a Dask array of SciPy blocks, not {type(a).__name__}")
    if not isinstance(b, da.Array):
        # Hashing it for a name would take longer than the product.
        b = da.from_array(np.asanyarray(b), chunks=-1, name=False)
    check_shapes(a, b, adjoint_a)
    nothing = SparseMatrix(np.empty((0, 0), a.dtype))
    dtype = (nothing @ da.utils.meta_from_array(b, ndim=1)).dtype

    row_axis = max(b.ndim - 2, 0)
    b = b.rechunk({row_axis: a.chunks[0 if adjoint_a else 1]})
    batch, width = [str(axis) for axis in range(row_axis)], ["n"] if b.ndim > 1 else []
    summed = ["k"] if b.numblocks[row_axis] > 1 else []
    terms = da.blockwise(
        functools.partial(find_term, multiply_block, adjoint_a=adjoint_a, device=device),
        (*summed, *batch, "m", *width),
        a,
        ("k", "m") if adjoint_a else ("m", "k"),
        b,
        (*batch, "k", *width),
        adjust_chunks=dict.fromkeys(summed, 1),
        align_arrays=False,
        meta=np.empty((0,) * (b.ndim + len(summed)), dtype),
        token="spmm",
    )
    if not summed:
        return terms
    return da.reduction(
        terms,
        add_in_order,
        add_in_order,
        axis=0,
        dtype=dtype,
        split_every=FAN_IN,
        concatenate=False,
        name="spmm-sum",
        meta=np.empty((0,) * b.ndim, dtype),
    )
