cimport numpy as cnp

from pysparsemm.capi cimport psm_dtype, psm_scalar


cdef int dtype_code(cnp.dtype dtype, str argument) except -1
cdef int parse_cast(psm_dtype source, dtype) except -1
cdef cnp.dtype numpy_dtype(psm_dtype code)
cdef str dtype_name(psm_dtype code)
cdef int item_size(psm_dtype code) noexcept

cdef psm_dtype promote(psm_dtype first, psm_dtype second) noexcept
cdef psm_dtype mean_dtype(psm_dtype code) noexcept

cdef int read_scalar(value, str argument, psm_scalar* scalar) except -1
