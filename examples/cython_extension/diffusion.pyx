"""Repeats a sparse product without the GIL, on pysparsemm's thread pool."""

from libc.stdint cimport int32_t

from pysparsemm cimport capi
from pysparsemm.capi cimport psm_array

import numpy as np

capi.check_abi(capi.PSM_ABI_VERSION)

cdef capi.psm_context CPU = capi.psm_context(capi.PSM_CPU, NULL)


cdef psm_array view(const void* data, capi.psm_dtype dtype, int ndim, const Py_ssize_t* shape,
                    const Py_ssize_t* strides) noexcept:
    cdef psm_array array
    array.data, array.buffer, array.device = <void*>data, NULL, capi.PSM_CPU
    array.dtype, array.byte_swapped, array.ndim = dtype, False, ndim
    for axis in range(ndim):
        array.shape[axis], array.strides[axis] = shape[axis], strides[axis]
    return array


def diffuse(a, x, int steps):
    """``a @ a @ ... @ x``, for a square float64 SciPy CSR matrix with 32-bit indices."""
    cdef const int32_t[:] indptr = a.indptr, indices = a.indices
    cdef const double[:] data = a.data
    result = np.array(x, np.float64)
    cdef double[:, :] state = result

    cdef psm_array major = view(&indptr[0], capi.PSM_INT32, 1, indptr.shape, indptr.strides)
    cdef psm_array minor = view(&indices[0], capi.PSM_INT32, 1, indices.shape, indices.strides)
    cdef psm_array values = view(&data[0], capi.PSM_FLOAT64, 1, data.shape, data.strides)
    cdef psm_array b = view(&state[0, 0], capi.PSM_FLOAT64, 2, state.shape, state.strides)
    cdef capi.psm_sparse sparse = capi.psm_sparse(NULL, capi.PSM_CSR, a.shape[0], a.shape[1],
                                                  &major, &minor, &values)
    cdef capi.psm_matrix* prepared = NULL
    with nogil:
        status = capi.psm_matrix_new(CPU, &sparse, capi.PSM_FLOAT64, &prepared)
        sparse.matrix = prepared
        while status == capi.PSM_OK and steps > 0:
            status = capi.psm_spmm(CPU, &sparse, &b, NULL, &b)  # The result may overlap b.
            steps -= 1
        capi.psm_matrix_free(prepared)
    if status != capi.PSM_OK:
        raise ValueError(capi.psm_last_error().decode())
    return result


def threads():
    """The size of the pool that `diffuse` runs on."""
    return capi.psm_get_num_threads()
