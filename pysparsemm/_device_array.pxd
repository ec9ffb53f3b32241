from pysparsemm._dense cimport Dense
from pysparsemm.capi cimport psm_array, psm_dtype


cdef class DeviceArray(Dense):
    pass


cdef Dense allocate(const psm_array* like, int device)
cdef Dense copy_dense(Dense source, psm_dtype dtype, int device)
cdef object to_python(Dense dense)
