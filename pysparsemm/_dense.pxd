cimport numpy as cnp

from pysparsemm.capi cimport psm_array


cdef enum Access:
    WRITABLE
    READ_ONLY
    UNSTATED  # Unversioned DLPack cannot say. As in NumPy, such memory is never written.


cdef class Producer:
    cdef void* stated

    cdef void* stream(self, int device) except? NULL


cdef class Dense:
    cdef psm_array view
    cdef Access access
    cdef object owner
    cdef bint owns_buffer
    cdef bint foreign
    cdef Producer producer

    cdef int set_ndim(self, Py_ssize_t ndim, str argument) except -1
    cdef void set_row_major(self) noexcept
    cdef int check_memory(self, str argument) except -1
    cdef tuple shape_tuple(self)
    cdef int share(self, Dense source) except -1
    cdef int adopt(self, Producer producer) except -1
    cdef int follow_producer(self, void* stream) except -1
    cdef int hand_back(self, bint at_any_cost) except -1


cdef void release_owner(void* owner) noexcept nogil

cdef int read_axis(const psm_array* x, axis) except -1

cdef int describe_numpy(cnp.ndarray array, str argument, psm_array* view) except -1
cdef Dense view_numpy(cnp.ndarray array, str argument)
cdef cnp.ndarray new_numpy(const psm_array* like)
cdef object to_numpy(Dense host)
