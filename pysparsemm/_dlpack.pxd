from libc.stdint cimport int32_t, int64_t, uint8_t, uint16_t, uint32_t, uint64_t

from pysparsemm._dense cimport Dense
from pysparsemm.capi cimport psm_array


cdef extern from "dlpack/dlpack.h":
    enum:
        DLPACK_MAJOR_VERSION
        DLPACK_FLAG_BITMASK_READ_ONLY
        DLPACK_FLAG_BITMASK_IS_COPIED
        kDLInt, kDLUInt, kDLFloat, kDLBfloat, kDLComplex, kDLBool

    ctypedef enum DLDeviceType:
        kDLCPU, kDLCUDA, kDLCUDAHost, kDLCUDAManaged

    ctypedef struct DLPackVersion:
        uint32_t major, minor

    ctypedef struct DLDevice:
        DLDeviceType device_type
        int32_t device_id

    ctypedef struct DLDataType:
        uint8_t code, bits
        uint16_t lanes

    ctypedef struct DLTensor:
        void* data
        DLDevice device
        int32_t ndim
        DLDataType dtype
        int64_t* shape
        int64_t* strides
        uint64_t byte_offset

    ctypedef struct DLManagedTensor:
        DLTensor dl_tensor
        void* manager_ctx
        void (*deleter)(DLManagedTensor*) noexcept nogil

    ctypedef struct DLManagedTensorVersioned:
        DLPackVersion version
        void* manager_ctx
        void (*deleter)(DLManagedTensorVersioned*) noexcept nogil
        uint64_t flags
        DLTensor dl_tensor

    ctypedef struct DLPackExchangeAPIHeader:
        DLPackVersion version

    ctypedef struct DLPackExchangeAPI:
        DLPackExchangeAPIHeader header
        int (*managed_tensor_from_py_object_no_sync)(void*, DLManagedTensorVersioned**) except -1
        int (*dltensor_from_py_object_no_sync)(void*, DLTensor*)
        int (*current_work_stream)(DLDeviceType, int32_t, void**) except -1


cdef const DLPackExchangeAPI* exchange_api(kind) except? NULL
cdef object exchange_capsule(const DLPackExchangeAPI* api, x)
cdef bint describe_host_tensor(const DLPackExchangeAPI* api, x, psm_array* view) noexcept
cdef Dense view_capsule(capsule, str argument)
cdef object make_capsule(Dense dense, bint versioned, bint copied)
