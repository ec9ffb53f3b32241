"""Any sparse operand as a view: a prepared matrix, or arrays borrowed from another library."""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport int64_t

from pysparsemm._protocols cimport belongs_to, refuse_gradient
from pysparsemm.capi cimport PSM_COO, PSM_CPU, PSM_CSC, PSM_CSR, PSM_INT64

import functools

import numpy as np

cdef enum Library:
    DENSE
    SCIPY
    CUPY
    TORCH

cdef object NDARRAY = np.ndarray
cdef tuple COMPRESSED = ("a.indptr", "a.indices", "a.data")
cdef tuple COORDINATES = ("a.row", "a.col", "a.data")


cdef class Sparse:
    """A psm_sparse with its type and device, and the arrays that it borrows, if any."""


cdef int read_shape(shape, psm_sparse* view) except -1:
    try:
        rows, columns = shape
        rows, columns = PyNumber_Index(rows), PyNumber_Index(columns)
        view.rows, view.columns = rows, columns
    except TypeError:
        raise TypeError(f"shape must be a pair of integers, not {shape!r}") from None
    except ValueError:
        raise ValueError(f"a sparse matrix must have 2 axes, but its shape is {shape}") from None
    except OverflowError:
        raise ValueError(f"shape is {shape}, but a sparse axis is shorter than 2^31") from None
    return 0


cdef Dense read_part(Call call, Sparse sparse, x, str argument):
    cdef Dense part = call.read(x, argument)
    if part.view.device != PSM_CPU:
        sparse.ordinal = part.view.device
    return part


cdef Sparse borrow(Call call, psm_format format, shape, major, minor, values, tuple names):
    cdef Sparse sparse = Sparse.__new__(Sparse)
    read_shape(shape, &sparse.view)
    sparse.ordinal = PSM_CPU
    sparse.major = read_part(call, sparse, major, names[0])
    sparse.minor = read_part(call, sparse, minor, names[1])
    sparse.entries = read_part(call, sparse, values, names[2])
    sparse.code = sparse.entries.view.dtype
    sparse.view.format = format
    sparse.view.major = &sparse.major.view
    sparse.view.minor = &sparse.minor.view
    sparse.view.values = &sparse.entries.view
    return sparse


cdef int trim(Sparse sparse) except -1:
    """SciPy allows spare room after the last entry."""
    cdef Dense indptr = sparse.major
    if indptr.view.ndim != 1 or indptr.view.shape[0] == 0 or indptr.view.dtype > PSM_INT64:
        return 0  # The library says what is wrong.
    cdef int64_t nnz = indptr.owner[-1]
    if 0 <= nnz <= min(sparse.minor.view.shape[0], sparse.entries.view.shape[0]):
        sparse.minor.view.shape[0] = sparse.entries.view.shape[0] = nnz
    return 0


cdef int check_convertible(a) except -1:
    """SciPy's tocoo() trusts these, and writes out of bounds or wraps indices if they fail."""
    if a.format == "lil":
        lengths = [len(row) for row in a.rows]
        if len(lengths) != a.shape[0] or lengths != [len(row) for row in a.data]:
            raise ValueError(f"a.rows and a.data must be {a.shape[0]} lists of matching lengths")
        indices, limit = [index for row in a.rows for index in row], a.shape[1]
    elif a.format == "bsr":
        indices, limit = a.indices, a.shape[1] // a.blocksize[1]
    else:
        if a.format == "dia" and (a.data.ndim != 2 or a.offsets.shape != a.data.shape[:1]):
            raise ValueError(f"a.offsets has shape {a.offsets.shape}, but a.data has shape "
                             f"{a.data.shape}")
        return 0
    outside = np.extract(np.less(indices, 0) | np.greater_equal(indices, limit), indices)
    if outside.size:
        raise IndexError(f"a has the column index {outside[0]}, which is outside [0, {limit})")
    return 0


cdef Sparse read_scipy(Call call, a, bint on_host):
    """CuPy's matrices have the same attributes as SciPy's."""
    cdef Sparse sparse
    format = a.format
    if format == "csr" or format == "csc":
        sparse = borrow(call, PSM_CSR if format == "csr" else PSM_CSC, a.shape, a.indptr,
                        a.indices, a.data, COMPRESSED)
        if on_host:
            trim(sparse)
        return sparse
    if format != "coo":
        if on_host:
            check_convertible(a)
        a = a.tocoo()
    return borrow(call, PSM_COO, a.shape, a.row, a.col, a.data, COORDINATES)


cdef Sparse read_torch(Call call, a):
    layout = str(a.layout)
    if layout == "torch.strided":
        return None
    refuse_gradient(a, "a")
    shape = tuple(a.shape)
    if len(shape) != 2 or a.dense_dim():
        raise ValueError(f"a must have 2 axes, both sparse, but has shape {shape} with "
                         f"{a.sparse_dim()} sparse")
    if layout == "torch.sparse_csr":
        return borrow(call, PSM_CSR, shape, a.crow_indices(), a.col_indices(), a.values(),
                      ("a.crow_indices()", "a.col_indices()", "a.values()"))
    if layout == "torch.sparse_csc":
        return borrow(call, PSM_CSC, shape, a.ccol_indices(), a.row_indices(), a.values(),
                      ("a.ccol_indices()", "a.row_indices()", "a.values()"))
    a = a.detach().to_sparse_coo()
    rows, columns = a._indices()  # indices() refuses a tensor with duplicates.
    return borrow(call, PSM_COO, shape, rows, columns, a._values(),
                  ("a.indices()", "a.indices()", "a.values()"))


@functools.lru_cache(maxsize=256)
def library_of(kind: type) -> int:
    if belongs_to(kind, "scipy.sparse", "sparray") or belongs_to(kind, "scipy.sparse", "spmatrix"):
        return SCIPY
    if (belongs_to(kind, "cupyx.scipy.sparse", "sparray")
            or belongs_to(kind, "cupyx.scipy.sparse", "spmatrix")):
        return CUPY
    return TORCH if belongs_to(kind, "torch", "Tensor") else DENSE


cdef Sparse find_sparse(Call call, a, str argument="a"):
    """None if `a` is not sparse."""
    if isinstance(a, Sparse):
        call.place((<Sparse>a).ordinal, argument)
        return <Sparse>a
    cdef Library library = DENSE if type(a) is NDARRAY else library_of(type(a))
    if library == DENSE:
        return None
    return read_torch(call, a) if library == TORCH else read_scipy(call, a, library == SCIPY)


cdef Sparse read_sparse(Call call, a):
    cdef Sparse sparse = find_sparse(call, a)
    if sparse is None:
        raise TypeError("a must be a SparseMatrix or a SciPy, CuPy or PyTorch sparse matrix, "
                        f"not {type(a).__name__}")
    return sparse
