"""Products with a sparse operand."""

from pysparsemm cimport capi
from pysparsemm._call cimport Call, begin
from pysparsemm._dtypes cimport mean_dtype, promote, read_scalar
from pysparsemm._runtime cimport check, named
from pysparsemm._sparse cimport Sparse, read_sparse
from pysparsemm.capi cimport psm_array, psm_scalar, psm_spmm_options

cdef dict REDUCERS = {
    "sum": capi.PSM_SUM, "mean": capi.PSM_MEAN, "max": capi.PSM_MAX, "min": capi.PSM_MIN,
}


cdef int read_scaling(alpha, beta, out, psm_scalar* to_alpha, psm_scalar* to_beta) except -1:
    read_scalar(alpha, "alpha", to_alpha)
    read_scalar(beta, "beta", to_beta)
    if out is None and (to_beta.real != 0 or to_beta.imag != 0):
        raise ValueError(f"beta is {beta}, but a non-zero beta needs out")
    return 0


cdef object sparse_product(Call call, Sparse sparse, const psm_array* dense,
                           const psm_spmm_options* options, out):
    cdef psm_array shape
    check(capi.psm_spmm_shape(&sparse.view, dense, options, &shape))
    dtype = promote(sparse.code, dense.dtype)
    if options.reduce == capi.PSM_MEAN:
        dtype = mean_dtype(dtype)
    result = call.result(&shape, dtype, out)
    with nogil:
        status = capi.psm_spmm(call.context, &sparse.view, dense, options, result)
    return call.finish(status)


cdef object product(a, b, const psm_spmm_options* options, out, device):
    cdef psm_array room
    cdef Call call = begin(device)
    cdef Sparse sparse = read_sparse(call, a)
    return sparse_product(call, sparse, call.dense(b, "b", &room), options, out)


cdef object multiply(a, b, bint dense_first):
    """The operator: `a @ b`, or `b @ a` if `dense_first`."""
    cdef psm_spmm_options options = psm_spmm_options(
        False, False, dense_first, capi.PSM_SUM, psm_scalar(1, 0, 1, True),
        psm_scalar(0, 0, 0, True))
    try:
        return product(a, b, &options, None, None)
    except Exception as error:
        raise named("spmm", error) from None


def spmm(a, b, *, adjoint_a: bool = False, adjoint_b: bool = False, reduce: str = "sum",
         alpha: complex = 1, beta: complex = 0, out=None, device: str | None = None):
    """Multiply a sparse matrix by a dense array: ``alpha * op(a) @ op(b) + beta * out``.

    Parameters
    ----------
    a : SparseMatrix, or a SciPy, CuPy or PyTorch sparse matrix
        Of shape ``(m, k)``. Another library's matrix is borrowed and checked on every call, so
        make a `SparseMatrix` of one that is used often.
    b : array
        Of shape ``(k,)``, ``(k, n)`` or ``(..., k, n)``, with any strides.
    adjoint_a, adjoint_b : bool
        Use the conjugate transpose of the operand's last two axes.
    reduce : {"sum", "mean", "max", "min"}
        How the products of a row's stored entries combine. Each duplicate counts, and an empty
        row gives 0. The mean of integers is float64.
    alpha, beta : number
        They never change the result's type. A non-zero `beta` needs `out`.
    out : array, optional
        Of exactly the result's shape and type. It may overlap an input.
    device : str, optional
        Where to compute; by default on the GPU that holds any operand, or else on the CPU.

    Returns
    -------
    array
        `out` if given, else a `DeviceArray` if `b` is on a GPU, else a NumPy array.

    Examples
    --------
    >>> a = psm.SparseMatrix([[1.0, 2.0], [0.0, 3.0]])
    >>> psm.spmm(a, [1.0, 10.0])
    array([21., 30.])
    >>> psm.spmm(a, [1.0, 10.0], reduce="min")
    array([ 1., 30.])
    >>> psm.spmm(a, [1.0, 10.0], adjoint_a=True, beta=1, out=np.full(2, 100.0))
    array([101., 132.])
    """
    cdef psm_spmm_options options
    try:
        if not isinstance(reduce, str) or reduce not in REDUCERS:
            raise ValueError(f"reduce must be 'sum', 'mean', 'max' or 'min', not {reduce!r}")
        options.reduce = REDUCERS[reduce]
        options.adjoint_a = <bint>adjoint_a
        options.adjoint_b = <bint>adjoint_b
        options.dense_first = False
        read_scaling(alpha, beta, out, &options.alpha, &options.beta)
        return product(a, b, &options, out, device)
    except Exception as error:
        raise named("spmm", error) from None


def sddmm(a, x, y, *, out=None, device: str | None = None):
    """Sample a dense product: ``sum(x[i] * y[j])`` for each stored entry ``(i, j)`` of `a`.

    Parameters
    ----------
    a : SparseMatrix, or a SciPy, CuPy or PyTorch sparse matrix
        Of shape ``(m, k)``. Its values play no part.
    x, y : array
        Of shapes ``(m, n)`` and ``(k, n)``. Neither is conjugated.
    out, device
        As in `spmm`.

    Returns
    -------
    array
        Of shape ``(nnz,)``, in entry order, so that it fits `SparseMatrix.with_values`.

    Examples
    --------
    >>> edges = psm.SparseMatrix.from_coo([[1, 0], [0, 0]], [1, 1], (2, 2))
    >>> psm.sddmm(edges, [[1, 2], [3, 4]], [[10, 1], [0, 0]])
    array([34, 12])
    """
    cdef psm_array shape
    cdef psm_array[2] room
    try:
        call = begin(device)
        sparse = read_sparse(call, a)
        left, right = call.dense(x, "x", &room[0]), call.dense(y, "y", &room[1])
        check(capi.psm_sddmm_shape(&sparse.view, left, right, &shape))
        result = call.result(&shape, promote(left.dtype, right.dtype), out)
        with nogil:
            status = capi.psm_sddmm(call.context, &sparse.view, left, right, result)
        return call.finish(status)
    except Exception as error:
        raise named("sddmm", error) from None
