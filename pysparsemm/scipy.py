"""SciPy matrices and linear operators whose products run here."""

import contextlib
import functools
from collections.abc import Callable
from typing import Any, ClassVar, Self

import numpy as np

from pysparsemm._extras import needs
from pysparsemm._matrix import SparseMatrix
from pysparsemm._products import spmm

with needs("scipy"):
    import scipy.sparse
    import scipy.sparse.linalg

# Whoever limits SciPy's and scikit-learn's threads means ours too.
with contextlib.suppress(ModuleNotFoundError):
    import pysparsemm.threadpoolctl  # noqa: F401

__all__ = ["accelerate", "aslinearoperator"]

Base: Any = object  # Of a mixin, whose real base is the class that it is mixed into.

# The types that both libraries multiply, and promote alike.
SHARED_TYPES = frozenset("?bhilqBHILQfdFD")
# CSC is multiplied in place by rows of up to this many bytes. Wider ones need it sorted by row,
# which takes several times as long as the product, so the sorted copy is kept.
MOST_BYTES_IN_PLACE = 128


class PreparedCopy:
    """A SparseMatrix, and the bytes that it was made from, by which any change is noticed."""

    state: tuple[object, list[bytearray], SparseMatrix] | None = None

    def of(self, a: Any) -> SparseMatrix:
        arrays = a.indptr, a.indices, a.data
        kind = a.shape, [(x.shape, x.dtype) for x in arrays]
        buffers = [np.ascontiguousarray(x).data for x in arrays]
        state = self.state  # Read once, since another thread may replace it.
        if state and state[0] == kind and state[1][:2] == buffers[:2]:
            if state[1][2] == buffers[2]:
                return state[2]
            matrix = state[2].with_values(a.data[: a.nnz])
        else:
            matrix = SparseMatrix(a)
        self.state = kind, list(map(bytearray, buffers)), matrix
        return matrix


def recast(a: Any, kind: type) -> Any:
    """`a` as an instance of `kind`. SciPy's constructors would copy some buffers."""
    result: Any = object.__new__(kind)
    vars(result).update(vars(a))
    vars(result).pop("_prepared", None)
    return result


class Accelerated(Base):
    """Replaces the two methods in which all of SciPy's products with dense arrays end."""

    _plain: ClassVar[Any]

    def _suits(self, other: Any) -> bool:
        return (
            type(other) is np.ndarray
            and self.dtype.char in SHARED_TYPES
            and other.dtype.char in SHARED_TYPES
            and self.ndim == 2
            and max(self.shape) < 2**31
        )

    def __matmul__(self, other: Any) -> Any:
        # SciPy takes as long to reach those methods as a small product takes.
        if type(other) is np.ndarray and 0 < other.ndim < 3 and other.shape[:1] == self.shape[1:]:
            return (self._matmul_vector if other.ndim == 1 else self._matmul_multivector)(other)
        return super().__matmul__(other)

    def _matmul_vector(self, other: Any) -> Any:
        return spmm(self, other) if self._suits(other) else super()._matmul_vector(other)

    def _matmul_multivector(self, other: Any) -> Any:
        if not self._suits(other):
            return super()._matmul_multivector(other)
        if self.format == "csr":
            return spmm(self, other)
        row_bytes = other.shape[1] * np.promote_types(self.dtype, other.dtype).itemsize
        return spmm(self if row_bytes <= MOST_BYTES_IN_PLACE else self._prepared.of(self), other)

    @functools.cached_property
    def _prepared(self) -> PreparedCopy:
        return PreparedCopy()

    def transpose(self, axes: Any = None, copy: bool = False) -> Any:
        result = super().transpose(axes, copy)
        if not copy:
            result._prepared = self._prepared  # Each `a.T` is a new object.
        return result

    # SciPy makes transposes and conversions from these classes.
    @property
    def _csr_container(self) -> type:
        return accelerated(super()._csr_container)

    @property
    def _csc_container(self) -> type:
        return accelerated(super()._csc_container)

    def sum(self, *args: Any, **kwargs: Any) -> Any:
        """As SciPy's, to the bit: it would otherwise multiply by ones here."""
        return recast(self, self._plain).sum(*args, **kwargs)

    def __reduce__(self) -> tuple[Any, ...]:
        return accelerate, (recast(self, self._plain),)


@functools.cache
def accelerated(kind: type) -> type:
    if issubclass(kind, Accelerated):
        return kind
    return type(kind.__name__, (Accelerated, kind), {"_plain": kind})


def accelerate[Matrix](a: Matrix) -> Matrix:
    """A SciPy CSR or CSC array or matrix whose products with dense arrays run here.

    The result is of a subclass of the class of `a`, on the same buffers. Every product sees their
    current contents. Its transposes, slices and copies are accelerated too.

    Examples
    --------
    >>> import scipy.sparse
    >>> from pysparsemm.scipy import accelerate
    >>> a = accelerate(scipy.sparse.csr_array([[1.0, 2.0], [0.0, 3.0]]))
    >>> isinstance(a, scipy.sparse.csr_array), a @ np.ones(2)
    (True, array([3., 3.]))
    """
    if not scipy.sparse.issparse(a) or getattr(a, "format", None) not in ("csr", "csc"):
        raise TypeError(
            f"accelerate: a must be a SciPy CSR or CSC array or matrix, not {type(a).__name__}"
        )
    kind: type = type(a)
    result: Matrix = recast(a, accelerated(kind))
    return result


def each_vector(multiply: Callable[[Any], Any], x: Any) -> Any:
    """SciPy's vectors lie along the last axis, but for the column of a ``numpy.matrix``."""
    return multiply(x) if x.ndim == 1 or isinstance(x, np.matrix) else multiply(x.mT).mT


class Operator(scipy.sparse.linalg.LinearOperator):
    def __init__(self, matrix: SparseMatrix) -> None:
        super().__init__(matrix.dtype, matrix.shape)
        self.matrix = matrix

    def _matmat(self, x: Any) -> Any:
        return self.matrix @ x

    def _rmatmat(self, x: Any) -> Any:
        return spmm(self.matrix, x, adjoint_a=True)

    def _matvec(self, x: Any) -> Any:
        return each_vector(self._matmat, x)

    def _rmatvec(self, x: Any) -> Any:
        return each_vector(self._rmatmat, x)

    def _adjoint(self) -> Self:
        return type(self)(self.matrix.H)

    def _transpose(self) -> Self:
        return type(self)(self.matrix.T)


def aslinearoperator(a: object, *, device: str | None = None) -> Any:
    """A ``scipy.sparse.linalg.LinearOperator`` for ``svds``, ``lobpcg``, ``cg`` and the like.

    It holds `a` as a `SparseMatrix` on `device`, so later changes to `a` do not reach it.

    Examples
    --------
    >>> from scipy.sparse.linalg import cg
    >>> from pysparsemm.scipy import aslinearoperator
    >>> cg(aslinearoperator(psm.SparseMatrix([[2.0, 0.0], [0.0, 4.0]])), np.ones(2))
    (array([0.5 , 0.25]), 0)
    """
    if isinstance(a, SparseMatrix):
        return Operator(a.to_device(device or a.device))
    return Operator(SparseMatrix(a, device=device))
