"""Any dense operand as a view, ready on this thread's stream. One function reads each protocol."""

cimport numpy as cnp
from libc.stdint cimport int32_t, uintptr_t

from pysparsemm cimport capi
from pysparsemm._dense cimport READ_ONLY, WRITABLE, Producer, view_numpy
from pysparsemm._device_array cimport copy_dense, to_python
from pysparsemm._dlpack cimport (DLPackExchangeAPI, describe_host_tensor, exchange_api,
                                 exchange_capsule, kDLCUDA, kDLCUDAManaged, view_capsule)
from pysparsemm._dtypes cimport dtype_code, parse_cast
from pysparsemm._runtime cimport (check, context_on, finish_stream, named, parse_device,
                                  stream_pointer)
from pysparsemm.capi cimport PSM_CPU, psm_context, psm_dtype

import functools
import sys

import numpy as np

cnp.import_array()

__all__ = ["asarray", "asnumpy", "borrow_tensor"]


cdef bint belongs_to(kind, str module, str name) except -1:
    """Whether `kind` derives from module.name. Nothing can before that module is imported."""
    return issubclass(kind, getattr(sys.modules.get(module), name, ()))


cdef class Torch(Producer):
    cdef const DLPackExchangeAPI* api  # NULL in old versions.

    cdef void* stream(self, int device) except? NULL:
        cdef void* stream = NULL
        if self.api == NULL:
            return stream_pointer(sys.modules["torch"].cuda.current_stream(device).cuda_stream)
        self.api.current_work_stream(kDLCUDA, device, &stream)
        return stream


cdef class Cupy(Producer):
    cdef object current_stream

    cdef void* stream(self, int device) except? NULL:
        return stream_pointer(self.current_stream(device).ptr)


# torch.Tensor itself and its functions, once one has been seen.
cdef object tensor_type = None
cdef const DLPackExchangeAPI* tensor_api = NULL


@functools.lru_cache(maxsize=256)
def producer_of(kind: type) -> Producer | None:
    """The library behind an array type, if it is one whose current stream can be asked for."""
    global tensor_type, tensor_api
    cdef Torch torch
    cdef Cupy cupy
    if belongs_to(kind, "torch", "Tensor"):
        torch = Torch()
        torch.api = exchange_api(kind)
        if torch.api != NULL and kind is sys.modules["torch"].Tensor:
            tensor_type, tensor_api = kind, torch.api
        return torch
    if belongs_to(kind, "cupy", "ndarray"):
        cupy = Cupy()
        cupy.current_stream = sys.modules["cupy"].cuda.get_current_stream
        return cupy
    return None


cdef int refuse_gradient(tensor, str argument) except -1:
    """The rule of Tensor.numpy(): never cut a gradient off silently."""
    if tensor.requires_grad and sys.modules["torch"].is_grad_enabled():
        raise TypeError(f"{argument} requires a gradient, which would be lost: "
                        f"pass {argument}.detach()")
    return 0


cdef Dense view_torch(x, Torch torch, str argument, bint written):
    refuse_gradient(x, argument)
    if x.is_conj() or x.is_neg():
        if written:
            raise ValueError(f"{argument} is a lazily conjugated or negated view")
        x = x.resolve_conj().resolve_neg()
    try:
        if torch.api != NULL:
            capsule = exchange_capsule(torch.api, x)
        else:
            capsule = sys.modules["torch"].utils.dlpack.to_dlpack(x.detach())
    except (BufferError, RuntimeError) as error:
        raise unreadable(argument, error) from None
    cdef Dense dense = view_capsule(capsule, argument)
    dense.access = WRITABLE
    return dense


cdef bint describe_torch(x, str argument, psm_array* view) except -1:
    """Whether `x` is a plain tensor on the CPU. If so, `view` holds for the length of a call."""
    if type(x) is not tensor_type or not describe_host_tensor(tensor_api, x, view):
        return False
    if view.dtype >= capi.PSM_FLOAT16:
        refuse_gradient(x, argument)
    return not (x.is_neg() or view.dtype >= capi.PSM_COMPLEX64 and x.is_conj())


cdef Dense read_torch(x, Torch torch, str argument, bint written):
    cdef Dense dense = view_torch(x, torch, argument, written)
    dense.adopt(torch)
    return dense


def borrow_tensor(x, function: str, argument: str):
    """An operand for work on PyTorch's current stream, in whose order its allocator frees memory.

    That spares the CUDA events which would keep `x` alive, and which cost as much as a launch.
    """
    try:
        return view_torch(x, producer_of(type(x)), argument, False)
    except Exception as error:
        raise named(function, error) from None


cdef object unreadable(str argument, error):
    reason = str(error).partition("\n")[0]  # PyTorch appends a C++ stack trace.
    return TypeError(f"{argument} cannot be read as a dense array: {reason}")


cdef Dense read_dlpack(x, str argument):
    stream = None
    if x.__dlpack_device__()[0] in (<int>kDLCUDA, <int>kDLCUDAManaged):
        stream = <uintptr_t>context_on(0).stream or 1
    try:
        try:
            capsule = x.__dlpack__(stream=stream, max_version=(1, 0))
        except TypeError:  # The standard's way to find a producer from before version 1.0.
            capsule = x.__dlpack__(stream=stream)
    except BufferError as error:
        raise unreadable(argument, error) from None
    cdef Dense dense = view_capsule(capsule, argument)
    dense.adopt(None)
    return dense


cdef Dense view_pointer(owner, uintptr_t data, cnp.dtype dtype, shape, strides, str argument):
    """All of a view but its device."""
    cdef Dense dense = Dense.__new__(Dense)
    dense.owner = owner
    dense.set_ndim(len(shape), argument)
    dense.view.data = <void*>data
    dense.view.dtype = <psm_dtype>dtype_code(dtype, argument)
    dense.view.byte_swapped = not cnp.PyArray_IsNativeByteOrder(dtype.byteorder)
    for axis in range(dense.view.ndim):
        dense.view.shape[axis] = shape[axis]
    if strides is None:
        dense.set_row_major()
    elif len(strides) != dense.view.ndim:
        raise ValueError(f"{argument} has shape {shape}, but strides {strides}")
    else:
        for axis in range(dense.view.ndim):
            dense.view.strides[axis] = strides[axis]
    dense.check_memory(argument)
    return dense


cdef Dense read_cupy(x, Cupy cupy, str argument):
    # Its attributes cost less than either protocol, and name the device even of managed memory.
    memory = x.data
    cdef Dense dense = view_pointer(x, memory.ptr, x.dtype, x.shape, x.strides, argument)
    dense.view.device = memory.device_id
    dense.adopt(cupy)
    return dense


cdef Dense read_cuda_interface(x, interface, str argument):
    cdef Producer producer = None
    cdef int32_t gpu
    if interface.get("mask") is not None:
        raise TypeError(f"{argument} is a masked array")
    try:
        (data, read_only), typestr, shape = [interface[key] for key in ("data", "typestr", "shape")]
    except KeyError as error:
        raise TypeError(f"{argument}.__cuda_array_interface__ lacks {error}") from None
    cdef Dense dense = view_pointer(x, data, np.dtype(typestr), shape, interface.get("strides"),
                                    argument)
    dense.access = READ_ONLY if read_only else WRITABLE
    if interface.get("stream") is not None:
        producer = Producer()
        producer.stated = stream_pointer(interface["stream"])

    check(capi.psm_current_gpu(&gpu))
    dense.view.device = gpu
    if dense.view.data != NULL:
        check(capi.psm_pointer_device(dense.view.data, &dense.view.device))
    if dense.view.device == PSM_CPU and producer is not None:  # Mapped host memory.
        finish_stream(psm_context(gpu, producer.stated))
    dense.adopt(producer)
    return dense


cdef Dense read_array_like(x, str argument, bint written):
    if hasattr(x, "nnz"):
        raise TypeError(f"{argument} must be dense, not {type(x).__name__}")
    if isinstance(x, bytes):  # NumPy would take it for one string.
        x = memoryview(x)
    try:
        array = np.array(x, copy=False if written else None, subok=True)
    except ValueError as error:
        if written:
            raise TypeError(f"{argument} must be an array, not {type(x).__name__}") from None
        raise ValueError(f"{argument} is not an array: {error}") from None
    return read_dense(array, argument)


cdef Dense read_dense(x, str argument, bint written=False):
    """If the view is to be `written`, it is never of a copy."""
    if isinstance(x, cnp.ndarray):
        if type(x) is not cnp.ndarray and belongs_to(type(x), "numpy.ma", "MaskedArray"):
            raise TypeError(f"{argument} is a masked array: pass {argument}.filled(value)")
        return view_numpy(<cnp.ndarray>x, argument)
    if isinstance(x, Dense):
        if (<Dense>x).foreign:  # Its owner may have queued more work since it was wrapped.
            (<Dense>x).follow_producer(context_on(0).stream)
        return <Dense>x

    producer = producer_of(type(x))
    if isinstance(producer, Torch):
        return read_torch(x, <Torch>producer, argument, written)
    if isinstance(producer, Cupy):
        return read_cupy(x, <Cupy>producer, argument)
    if hasattr(x, "__dlpack__"):
        return read_dlpack(x, argument)
    interface = getattr(x, "__cuda_array_interface__", None)
    if interface is not None:
        return read_cuda_interface(x, interface, argument)
    return read_array_like(x, argument, written)


cdef object move(str function, x, dtype, device):
    cdef Dense dense
    try:
        dense = read_dense(x, "x")
        code = <psm_dtype>parse_cast(dense.view.dtype, dtype)
        target = dense.view.device if device is None else parse_device(device)
        swap = dtype is not None and dense.view.byte_swapped
        if code != dense.view.dtype or target != dense.view.device or swap:
            dense = copy_dense(dense, code, target)
        return to_python(dense)
    except Exception as error:
        raise named(function, error) from None


def asarray(x, dtype=None, *, device: str | None = None):
    """`x` as a NumPy array on the CPU, or as a `DeviceArray` on a GPU.

    It keeps its type and device unless others are given, and shares its memory if both stay.
    A requested type has native byte order.

    Examples
    --------
    >>> psm.asarray([1, 2], np.float32)
    array([1., 2.], dtype=float32)
    """
    return move("asarray", x, dtype, device)


def asnumpy(x):
    """`x` as a NumPy array: a copy if it is on a GPU, and the same memory if not.

    Examples
    --------
    >>> psm.asnumpy(psm.asarray([1, 2], device=psm.devices()[-1]))
    array([1, 2])
    """
    return move("asnumpy", x, None, "cpu")
