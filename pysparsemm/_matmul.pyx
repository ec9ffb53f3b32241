"""Dense products."""

from cpython.number cimport PyNumber_Index
from libc.string cimport memset

from pysparsemm cimport capi
from pysparsemm._call cimport Call, begin
from pysparsemm._dtypes cimport promote
from pysparsemm._products cimport read_scaling, sparse_product
from pysparsemm._runtime cimport check, named
from pysparsemm._sparse cimport Sparse, find_sparse
from pysparsemm.capi cimport (
    PSM_MAX_AXES, psm_array, psm_axis_pairs, psm_matmul_options, psm_spmm_options,
)

import numpy as np


cdef object mixed_product(Call call, Sparse sparse, const psm_array* dense, bint dense_first,
                          const psm_matmul_options* given, out):
    # Shapes are checked as those of dense operands, so that errors call each by its name here.
    cdef psm_array outline, shape
    cdef capi.psm_matrix_info info
    info.rows, info.columns = sparse.view.rows, sparse.view.columns
    if sparse.view.matrix != NULL:
        capi.psm_matrix_describe(sparse.view.matrix, &info)
    memset(&outline, 0, sizeof(outline))
    outline.ndim, outline.shape[0], outline.shape[1] = 2, info.rows, info.columns
    check(capi.psm_matmul_shape(dense if dense_first else &outline,
                                &outline if dense_first else dense, given, &shape))
    cdef psm_spmm_options options = psm_spmm_options(
        given.adjoint_b if dense_first else given.adjoint_a,
        given.adjoint_a if dense_first else given.adjoint_b,
        dense_first, capi.PSM_SUM, given.alpha, given.beta)
    return sparse_product(call, sparse, dense, &options, out)


def matmul(a, b, *, adjoint_a: bool = False, adjoint_b: bool = False, alpha: complex = 1,
           beta: complex = 0, out=None, device: str | None = None):
    """Multiply matrices as `numpy.matmul` does: ``alpha * op(a) @ op(b) + beta * out``.

    Parameters
    ----------
    a, b : array
        Of shapes ``(..., m, k)`` and ``(..., k, n)``, with any strides. The leading axes are
        broadcast, and either may be a vector of shape ``(k,)``. One of them may be sparse.
    adjoint_a, adjoint_b : bool
        Use the conjugate transpose of the operand's last two axes. A vector is only conjugated.
    alpha, beta, out, device
        As in `spmm`.

    Returns
    -------
    array
        `out` if given, else a `DeviceArray` if a dense operand is on a GPU, else a NumPy array.

    Examples
    --------
    >>> psm.matmul([[1, 2], [3, 4]], [1, 10])
    array([21, 43])
    >>> psm.matmul(np.ones((7, 3, 2)), np.ones((3, 5)), adjoint_a=True).shape
    (7, 2, 5)
    """
    cdef psm_matmul_options options
    cdef psm_array shape
    cdef psm_array[2] room
    try:
        options.adjoint_a = <bint>adjoint_a
        options.adjoint_b = <bint>adjoint_b
        read_scaling(alpha, beta, out, &options.alpha, &options.beta)
        call = begin(device)
        sparse_a, sparse_b = find_sparse(call, a, "a"), find_sparse(call, b, "b")
        if sparse_a is not None and sparse_b is not None:
            raise TypeError("a and b are both sparse, but one must be dense")
        if sparse_a is not None:
            return mixed_product(call, sparse_a, call.dense(b, "b", room), False, &options, out)
        if sparse_b is not None:
            return mixed_product(call, sparse_b, call.dense(a, "a", room), True, &options, out)
        left, right = call.dense(a, "a", &room[0]), call.dense(b, "b", &room[1])
        check(capi.psm_matmul_shape(left, right, &options, &shape))
        result = call.result(&shape, promote(left.dtype, right.dtype), out)
        with nogil:
            status = capi.psm_matmul(call.context, left, right, &options, result)
        return call.finish(status)
    except Exception as error:
        raise named("matmul", error) from None


cdef list axis_list(axes):
    if type(axes) is not int and np.iterable(axes):
        return [PyNumber_Index(axis) for axis in axes]
    return [PyNumber_Index(axes)]


cdef int read_pairs(axes, psm_axis_pairs* pairs) except -1:
    try:
        if type(axes) is not int and np.iterable(axes):
            of_a, of_b = [axis_list(side) for side in axes]
        elif PyNumber_Index(axes) < 0:
            raise ValueError
        else:
            of_a, of_b = range(-PyNumber_Index(axes), 0), range(axes)
        if len(of_a) != len(of_b) or len(of_a) > PSM_MAX_AXES:
            raise ValueError
        pairs.count = len(of_a)
        for i in range(pairs.count):
            pairs.a[i], pairs.b[i] = of_a[i], of_b[i]
    except (TypeError, ValueError, OverflowError) as error:
        raise (TypeError if isinstance(error, TypeError) else ValueError)(
            f"axes must be a count of at most {PSM_MAX_AXES} axes, or a pair of equally long "
            f"sequences of axes, not {axes!r}") from None
    return 0


def tensordot(a, b, axes=2, *, out=None, device: str | None = None):
    """Sum products over pairs of axes, as `numpy.tensordot` does, without copying the operands.

    Parameters
    ----------
    a, b : array
        With any strides.
    axes : int, or a pair of ints or of sequences of ints
        A count pairs that many last axes of `a` with as many first axes of `b`. A pair lists the
        axes of `a`, then those of `b`.
    out, device
        As in `spmm`.

    Returns
    -------
    array
        Its axes are the remaining ones of `a`, then those of `b`.

    Examples
    --------
    >>> psm.tensordot([[1, 2], [3, 4]], [[1, 0], [0, 10]])
    array(41)
    >>> psm.tensordot(np.ones((3, 4, 5)), np.ones((4, 6)), axes=([1], [0])).shape
    (3, 5, 6)
    """
    cdef psm_axis_pairs pairs
    cdef psm_array shape
    cdef psm_array[2] room
    try:
        read_pairs(axes, &pairs)
        call = begin(device)
        left, right = call.dense(a, "a", &room[0]), call.dense(b, "b", &room[1])
        check(capi.psm_tensordot_shape(left, right, &pairs, &shape))
        result = call.result(&shape, promote(left.dtype, right.dtype), out)
        with nogil:
            status = capi.psm_tensordot(call.context, left, right, &pairs, result)
        return call.finish(status)
    except Exception as error:
        raise named("tensordot", error) from None
