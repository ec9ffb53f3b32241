from pysparsemm._dense cimport Dense


cdef Dense read_dense(x, str argument, bint written=*)
cdef bint belongs_to(kind, str module, str name) except -1
cdef int refuse_gradient(tensor, str argument) except -1
