from pysparsemm._call cimport Call
from pysparsemm._dense cimport Dense
from pysparsemm.capi cimport psm_dtype, psm_format, psm_sparse


cdef class Sparse:
    cdef psm_sparse view
    cdef psm_dtype code
    cdef int ordinal
    cdef Dense major, minor, entries


cdef Sparse borrow(Call call, psm_format format, shape, major, minor, values, tuple names)
cdef Sparse find_sparse(Call call, a, str argument=*)
cdef Sparse read_sparse(Call call, a)
