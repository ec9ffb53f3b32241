cimport cython

from pysparsemm._dense cimport Dense
from pysparsemm.capi cimport psm_array, psm_context, psm_dtype, psm_status


@cython.final
cdef class Call:
    cdef psm_context context
    cdef str chooser  # The argument that settled the device, if one has.
    cdef bint dense_on_gpu
    cdef list foreign  # Operands in other libraries' GPU memory; None if there are none.
    cdef list kept  # Views that the call made of its operands; None if there are none.
    cdef object out
    cdef Dense output  # The view of `out`, unless that is a plain NumPy array or CPU tensor.

    cdef int place(self, int device, str argument) except -1
    cdef Dense read(self, x, str argument, bint written=*)
    cdef const psm_array* dense(self, x, str argument, psm_array* room) except NULL
    cdef const psm_array* result(self, psm_array* shape, psm_dtype dtype, out) except NULL
    cdef int hand_back(self, bint at_any_cost) except -1
    cdef object finish(self, psm_status status)


cdef Call begin(device)
