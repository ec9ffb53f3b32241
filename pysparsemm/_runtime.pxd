from pysparsemm.capi cimport psm_context, psm_status


cdef int check(psm_status status) except -1
cdef object named(str function, error)

cdef int parse_device(device) except -2
cdef str device_name(int device)

cdef void* stream_pointer(handle) except? NULL
cdef psm_context context_on(int device) noexcept nogil
cdef int finish_stream(psm_context context) except -1
