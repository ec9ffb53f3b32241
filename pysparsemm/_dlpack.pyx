"""DLPack capsules to and from views. Stream order is the caller's."""

from cpython.exc cimport PyErr_Clear
from cpython.pycapsule cimport PyCapsule_GetPointer, PyCapsule_IsValid, PyCapsule_New
from cpython.ref cimport Py_INCREF, PyObject

from pysparsemm cimport capi
from pysparsemm._dense cimport READ_ONLY, UNSTATED, WRITABLE, release_owner
from pysparsemm._dtypes cimport item_size
from pysparsemm._runtime cimport check
from pysparsemm.capi cimport PSM_CPU, PSM_MAX_AXES, psm_dtype


cdef extern from *:
    # A capsule's destructor gets it with no reference left, so none may be taken.
    bint dying_capsule_is "PyCapsule_IsValid"(PyObject* capsule, const char* name)
    void* dying_capsule_pointer "PyCapsule_GetPointer"(PyObject* capsule, const char* name)

cdef const char* VERSIONED = "dltensor_versioned"
cdef const char* UNVERSIONED = "dltensor"

ctypedef fused Managed:
    DLManagedTensor
    DLManagedTensorVersioned


cdef DLDataType dlpack_dtype(psm_dtype dtype) noexcept:
    cdef uint8_t code = kDLComplex
    if dtype == capi.PSM_BOOL:
        code = kDLBool
    elif dtype <= capi.PSM_INT64:
        code = kDLInt
    elif dtype <= capi.PSM_UINT64:
        code = kDLUInt
    elif dtype == capi.PSM_BFLOAT16:
        code = kDLBfloat
    elif dtype <= capi.PSM_FLOAT64:
        code = kDLFloat
    return DLDataType(code, 8 * item_size(dtype), 1)


cdef enum:
    TYPES = capi.PSM_COMPLEX128 + 1

cdef DLDataType[TYPES] DLPACK_TYPES
for code in range(TYPES):
    DLPACK_TYPES[code] = dlpack_dtype(<psm_dtype>code)


cdef int find_dtype(DLDataType given) noexcept:
    """The psm_dtype, or -1."""
    for dtype in range(TYPES):
        known = DLPACK_TYPES[dtype]
        if given.code == known.code and given.bits == known.bits and given.lanes == 1:
            return dtype
    return -1


cdef int read_dtype(DLDataType given, str argument) except -1:
    dtype = find_dtype(given)
    if dtype < 0:
        raise TypeError(f"{argument} has the unsupported DLPack type {given}")
    return dtype


cdef int read_device(const DLTensor* tensor, str argument) except -2:
    cdef int32_t device = tensor.device.device_id
    cdef DLDeviceType kind = tensor.device.device_type
    if kind == kDLCPU or kind == kDLCUDAHost:
        return PSM_CPU
    if kind != kDLCUDA and kind != kDLCUDAManaged:
        raise TypeError(f"{argument} is on DLPack device type {<int>kind}, not a CPU or CUDA GPU")
    if kind == kDLCUDAManaged and tensor.data != NULL:  # Its device_id is always 0.
        check(capi.psm_pointer_device(tensor.data, &device))
    return device


cdef Dense view_capsule(capsule, str argument):
    """The capsule is kept unconsumed as the owner, so its own destructor frees the tensor."""
    cdef Dense dense = Dense.__new__(Dense)
    cdef DLManagedTensorVersioned* managed
    cdef const DLTensor* tensor
    if PyCapsule_IsValid(capsule, VERSIONED):
        managed = <DLManagedTensorVersioned*>PyCapsule_GetPointer(capsule, VERSIONED)
        if managed.version.major != DLPACK_MAJOR_VERSION:
            raise TypeError(f"{argument} uses the unknown DLPack version {managed.version.major}")
        tensor = &managed.dl_tensor
        # Writing to the producer's copy would not reach the array.
        unwritable = managed.flags & (DLPACK_FLAG_BITMASK_READ_ONLY | DLPACK_FLAG_BITMASK_IS_COPIED)
        dense.access = READ_ONLY if unwritable else WRITABLE
    elif PyCapsule_IsValid(capsule, UNVERSIONED):
        tensor = &(<DLManagedTensor*>PyCapsule_GetPointer(capsule, UNVERSIONED)).dl_tensor
        dense.access = UNSTATED
    else:
        raise TypeError(f"{argument}.__dlpack__() gave {capsule!r}, not an unused DLPack capsule")

    dense.owner = capsule
    dense.set_ndim(tensor.ndim, argument)
    dense.view.data = <char*>tensor.data + tensor.byte_offset
    dense.view.dtype = <psm_dtype>read_dtype(tensor.dtype, argument)
    dense.view.device = read_device(tensor, argument)
    for axis in range(tensor.ndim):
        dense.view.shape[axis] = tensor.shape[axis]
    if tensor.strides == NULL:
        dense.set_row_major()
    else:
        for axis in range(tensor.ndim):
            dense.view.strides[axis] = tensor.strides[axis] * item_size(dense.view.dtype)
    dense.check_memory(argument)
    return dense


cdef void call_deleter(Managed* managed) noexcept:
    if managed.deleter != NULL:
        managed.deleter(managed)


cdef void destroy_capsule(PyObject* capsule) noexcept:
    # A consumer that takes the tensor renames the capsule, and calls the deleter itself.
    if dying_capsule_is(capsule, VERSIONED):
        call_deleter(<DLManagedTensorVersioned*>dying_capsule_pointer(capsule, VERSIONED))
    elif dying_capsule_is(capsule, UNVERSIONED):
        call_deleter(<DLManagedTensor*>dying_capsule_pointer(capsule, UNVERSIONED))


cdef object new_capsule(void* managed, const char* name):
    return PyCapsule_New(managed, name, <void (*)(object) noexcept>destroy_capsule)


cdef const DLPackExchangeAPI* exchange_api(kind) except? NULL:
    """The table of C functions that an array type offers in place of __dlpack__, if any."""
    capsule = getattr(kind, "__dlpack_c_exchange_api__", None)
    if not PyCapsule_IsValid(capsule, "dlpack_exchange_api"):
        return NULL
    api = <const DLPackExchangeAPI*>PyCapsule_GetPointer(capsule, "dlpack_exchange_api")
    return api if api.header.version.major == DLPACK_MAJOR_VERSION else NULL


cdef object exchange_capsule(const DLPackExchangeAPI* api, x):
    cdef DLManagedTensorVersioned* managed
    api.managed_tensor_from_py_object_no_sync(<void*>x, &managed)
    return new_capsule(managed, VERSIONED)


cdef bint describe_host_tensor(const DLPackExchangeAPI* api, x, psm_array* view) noexcept:
    """A view that owns nothing. False for anything unusual, which needs a capsule or an error."""
    cdef DLTensor tensor
    if api.dltensor_from_py_object_no_sync == NULL:
        return False
    if api.dltensor_from_py_object_no_sync(<void*>x, &tensor) != 0:
        PyErr_Clear()
        return False
    dtype = find_dtype(tensor.dtype)
    if (tensor.device.device_type != kDLCPU or dtype < 0 or tensor.ndim > PSM_MAX_AXES
            or tensor.data == NULL or tensor.strides == NULL):
        return False
    view.data, view.buffer = <char*>tensor.data + tensor.byte_offset, NULL
    view.dtype, view.byte_swapped, view.device = <psm_dtype>dtype, False, PSM_CPU
    view.ndim = tensor.ndim
    for axis in range(tensor.ndim):
        view.shape[axis] = tensor.shape[axis]
        view.strides[axis] = tensor.strides[axis] * (tensor.dtype.bits >> 3)
    return True


cdef class Export:
    """All that a consumer points into. It lives until the consumer calls the deleter."""

    cdef Dense dense
    cdef int64_t[PSM_MAX_AXES] strides
    cdef DLManagedTensor unversioned
    cdef DLManagedTensorVersioned versioned


cdef void delete_export(Managed* managed) noexcept nogil:
    release_owner(managed.manager_ctx)


cdef object make_capsule(Dense dense, bint versioned, bint copied):
    cdef Export export = Export.__new__(Export)
    cdef capi.psm_array* view = &dense.view
    cdef int size = item_size(view.dtype)
    if view.byte_swapped:
        raise BufferError("DLPack cannot describe an array whose byte order is not native")
    if dense.access == READ_ONLY and not versioned:
        raise BufferError("a read-only array needs a consumer of DLPack 1.0 or later")
    for axis in range(view.ndim):
        if view.strides[axis] % size and view.shape[axis] > 1:
            raise BufferError(f"DLPack cannot describe a stride of {view.strides[axis]} bytes "
                              f"between elements of {size}")
        export.strides[axis] = view.strides[axis] // size
    export.dense = dense

    device = DLDevice(kDLCPU, 0) if view.device == PSM_CPU else DLDevice(kDLCUDA, view.device)
    tensor = DLTensor(view.data, device, view.ndim, dlpack_dtype(view.dtype), &view.shape[0],
                      &export.strides[0], 0)
    if versioned:
        flags = DLPACK_FLAG_BITMASK_IS_COPIED if copied else 0
        flags |= 0 if dense.access == WRITABLE else DLPACK_FLAG_BITMASK_READ_ONLY
        export.versioned = DLManagedTensorVersioned(
            DLPackVersion(1, 0), <void*>export, delete_export[DLManagedTensorVersioned], flags,
            tensor)
        capsule = new_capsule(&export.versioned, VERSIONED)
    else:
        export.unversioned = DLManagedTensor(tensor, <void*>export, delete_export[DLManagedTensor])
        capsule = new_capsule(&export.unversioned, UNVERSIONED)
    Py_INCREF(export)
    return capsule
