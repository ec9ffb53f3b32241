"""DeviceArray, and new arrays on any device."""

cimport cython
from libc.stdint cimport uintptr_t

from pysparsemm cimport capi
from pysparsemm._dense cimport WRITABLE, new_numpy, to_numpy, view_numpy
from pysparsemm._dlpack cimport kDLCPU, kDLCUDA, make_capsule
from pysparsemm._dtypes cimport dtype_name, numpy_dtype
from pysparsemm._runtime cimport check, context_on, device_name, finish_stream, stream_pointer
from pysparsemm.capi cimport PSM_CPU, psm_context

import math

import pysparsemm  # For matmul, whose module needs this one.


@cython.final
cdef class DeviceArray(Dense):
    """A dense array on a GPU, made by `asarray` or by an operation.

    It has no arithmetic but ``@``: CuPy, PyTorch and JAX take it without a copy, through DLPack or
    ``__cuda_array_interface__``. `asnumpy` copies it to the host.

    Examples
    --------
    >>> x = psm.asarray([[1.0, 2.0]], device="cuda:0")
    >>> x
    DeviceArray(shape=(1, 2), dtype=float64, device='cuda:0')
    >>> psm.asnumpy(x @ x.T)
    array([[5.]])
    """

    # NumPy's operators then leave `array @ self` and the like to this class.
    __array_ufunc__ = None

    def __init__(self, *args, **kwargs):
        raise TypeError("DeviceArray: make one with pysparsemm.asarray(x, device='cuda')")

    @property
    def shape(self) -> tuple[int, ...]:
        """The length of each axis."""
        return self.shape_tuple()

    @property
    def dtype(self):
        """The NumPy type of the elements."""
        dtype = numpy_dtype(self.view.dtype)
        return dtype.newbyteorder() if self.view.byte_swapped else dtype

    @property
    def strides(self) -> tuple[int, ...]:
        """The bytes from one element to the next, along each axis."""
        return tuple([self.view.strides[axis] for axis in range(self.view.ndim)])

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.view.ndim

    @property
    def size(self) -> int:
        """The number of elements."""
        return math.prod(self.shape_tuple())

    @property
    def device(self) -> str:
        """The GPU that holds it, as in ``"cuda:0"``."""
        return device_name(self.view.device)

    @property
    def T(self) -> DeviceArray:
        """A view with the axes reversed."""
        cdef DeviceArray result = DeviceArray.__new__(DeviceArray)
        result.share(self)
        for axis in range(self.view.ndim):
            result.view.shape[axis] = self.view.shape[self.view.ndim - 1 - axis]
            result.view.strides[axis] = self.view.strides[self.view.ndim - 1 - axis]
        return result

    def __matmul__(self, other):
        return pysparsemm.matmul(self, other)

    def __rmatmul__(self, other):
        return pysparsemm.matmul(other, self)

    def __repr__(self) -> str:
        return (f"DeviceArray(shape={self.shape}, dtype={dtype_name(self.view.dtype)}, "
                f"device={self.device!r})")

    def __array__(self, dtype=None, copy=None):
        raise TypeError(f"this DeviceArray is on {self.device}: copy it to the host with "
                        "pysparsemm.asnumpy(x)")

    def __dlpack_device__(self) -> tuple[int, int]:
        return <int>kDLCUDA, self.view.device

    def __dlpack__(self, *, stream=None, max_version=None, dl_device=None, copy=None):
        """A DLPack capsule whose contents are ready on `stream`."""
        cdef Dense dense = self
        cdef int device = self.view.device
        if dl_device is not None and tuple(dl_device) != self.__dlpack_device__():
            if tuple(dl_device) != (<int>kDLCPU, 0) or (copy is not None and not copy):
                raise BufferError(f"cannot export from {self.device} to DLPack device "
                                  f"{dl_device} with copy={copy}")
            device, copy = PSM_CPU, True
        if copy:
            self.follow_producer(context_on(device).stream)
            dense = copy_dense(self, self.view.dtype, device)

        if device != PSM_CPU:
            context = context_on(device)
            if stream != -1:  # With -1 the consumer sees to the order itself.
                context.stream = stream_pointer(0 if stream is None else stream)
            export(dense, context, stream is None or stream == -1 or context.stream != NULL)
        return make_capsule(dense, max_version is not None and max_version[0] >= 1, bool(copy))

    @property
    def __cuda_array_interface__(self) -> dict[str, object]:
        """Waits for the queued work, since not every consumer heeds the "stream" entry."""
        context = context_on(self.view.device)
        export(self, context, True)
        finish_stream(context)
        return {
            "version": 3,
            "shape": self.shape,
            "typestr": self.dtype.str,
            "strides": None if is_row_major(self) else self.strides,
            "data": (<uintptr_t>self.view.data if self.size else 0, self.access != WRITABLE),
            "stream": None,
        }


cdef int export(Dense dense, psm_context consumer, bint any_stream) except -1:
    dense.follow_producer(consumer.stream)
    return check(capi.psm_buffer_export(consumer, dense.view.buffer, any_stream))


cdef bint is_row_major(Dense dense) except -1:
    cdef Dense packed = Dense.__new__(Dense)
    packed.view = dense.view
    packed.set_row_major()
    for axis in range(dense.view.ndim):
        if dense.view.strides[axis] != packed.view.strides[axis]:
            return False
    return True


cdef Dense allocate(const psm_array* like, int device):
    """An uninitialised row-major array with the shape and type of `like`."""
    if device == PSM_CPU:
        return view_numpy(new_numpy(like), "the result")
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.view.dtype = like.dtype
    array.view.ndim = like.ndim
    for axis in range(like.ndim):
        array.view.shape[axis] = like.shape[axis]
    with nogil:
        status = capi.psm_array_allocate(context_on(device), &array.view)
    check(status)
    array.owns_buffer = True
    return array


cdef Dense copy_dense(Dense source, psm_dtype dtype, int device):
    cdef int worker = source.view.device if device == PSM_CPU else device
    if source.view.device != PSM_CPU and source.view.device != worker:
        source = copy_dense(source, source.view.dtype, PSM_CPU)  # From one GPU to another.
    cdef psm_array like = source.view
    like.dtype = dtype
    cdef Dense result = allocate(&like, device)
    with nogil:
        status = capi.psm_copy(context_on(worker), &source.view, &result.view)
    check(status)
    source.hand_back(False)
    return result


cdef object to_python(Dense dense):
    """A NumPy array or a DeviceArray on the memory of `dense`."""
    if dense.view.device == PSM_CPU:
        return to_numpy(dense)
    if isinstance(dense, DeviceArray):
        return dense
    cdef DeviceArray array = DeviceArray.__new__(DeviceArray)
    array.share(dense)
    return array
