from pysparsemm._call cimport Call
from pysparsemm._sparse cimport Sparse
from pysparsemm.capi cimport psm_array, psm_scalar, psm_spmm_options


cdef int read_scaling(alpha, beta, out, psm_scalar* to_alpha, psm_scalar* to_beta) except -1
cdef object sparse_product(Call call, Sparse sparse, const psm_array* dense,
                           const psm_spmm_options* options, out)
cdef object multiply(a, b, bint dense_first)
