from pysparsemm._dense cimport Dense
from pysparsemm.capi cimport psm_array


cdef Dense read_dense(x, str argument, bint written=*)
cdef bint describe_torch(x, str argument, psm_array* view) except -1
cdef bint belongs_to(kind, str module, str name) except -1
cdef int refuse_gradient(tensor, str argument) except -1
