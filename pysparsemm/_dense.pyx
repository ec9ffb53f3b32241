"""The one view of a dense array, whoever owns it, and its NumPy form."""

from cpython.long cimport PyLong_AsLongAndOverflow
from cpython.number cimport PyNumber_Index
from cpython.ref cimport Py_DECREF, Py_INCREF, PyObject
from libc.stdint cimport int64_t

from pysparsemm cimport capi
from pysparsemm._dtypes cimport dtype_code, item_size, numpy_dtype
from pysparsemm._runtime cimport check, context_on, finish_stream
from pysparsemm.capi cimport PSM_CPU, PSM_MAX_AXES, psm_context

from numpy.exceptions import AxisError

cnp.import_array()


cdef extern from "aligned_allocator.h":
    object new_aligned_allocator()

cdef extern from *:
    bint Py_IsInitialized() nogil
    object PyDataMem_SetHandler(object handler)
    object PyArray_NewFromDescr(type kind, cnp.dtype stolen, int ndim, const cnp.npy_intp* shape,
                                const cnp.npy_intp* strides, void* data, int flags, PyObject* base)

# Switching allocators takes about 0.2 us, which a result of this many bytes repays.
cdef int64_t ALIGNED_FROM = 16384
cdef object ALIGNED = new_aligned_allocator()


cdef class Producer:
    """The stream on which an array's library works: the one it stated, unless it can be asked."""

    cdef void* stream(self, int device) except? NULL:
        return self.stated


cdef void release_owner(void* owner) noexcept nogil:
    if Py_IsInitialized():
        with gil:
            Py_DECREF(<object>owner)


cdef class Dense:
    """A psm_array, and what keeps its memory alive: `owner`, or on a GPU the buffer."""

    def __dealloc__(self):
        if self.owns_buffer:
            capi.psm_buffer_free(self.view.buffer)

    cdef int set_ndim(self, Py_ssize_t ndim, str argument) except -1:
        return set_ndim(&self.view, ndim, argument)

    cdef void set_row_major(self) noexcept:
        cdef int64_t stride = item_size(self.view.dtype)
        for axis in reversed(range(self.view.ndim)):
            self.view.strides[axis] = stride
            stride *= self.view.shape[axis]

    cdef int check_memory(self, str argument) except -1:
        """Refuse a description that no memory can be behind, as that of a PyTorch fake tensor."""
        cdef bint empty = False
        for axis in range(self.view.ndim):
            if self.view.shape[axis] < 0:
                raise ValueError(f"{argument} has the negative shape {self.shape_tuple()}")
            empty |= self.view.shape[axis] == 0
        if self.view.data == NULL and not empty:
            raise ValueError(f"{argument} has shape {self.shape_tuple()}, but no memory")
        return 0

    cdef tuple shape_tuple(self):
        return shape_of(&self.view)

    cdef int share(self, Dense source) except -1:
        """Become another view of the memory of `source`."""
        self.view = source.view
        self.access = source.access
        self.owner = source if source.owns_buffer else source.owner
        self.foreign = source.foreign
        self.producer = source.producer
        return 0

    cdef int adopt(self, Producer producer) except -1:
        """Pass the owner of foreign GPU memory to a buffer, which keeps it until the work is done.

        Without a producer, the memory must be ready on this thread's stream already.
        """
        cdef psm_context context = context_on(self.view.device)
        if context.device == PSM_CPU:
            return 0
        self.foreign = True
        self.producer = producer
        self.follow_producer(context.stream)
        cdef double extent = 0
        for axis in range(self.view.ndim):
            extent = max(extent, abs(<double>self.view.strides[axis]) * self.view.shape[axis])
        check(capi.psm_buffer_wrap(context, <int64_t>min(extent, 1e15), release_owner,
                                   <void*>self.owner, &self.view.buffer))
        Py_INCREF(self.owner)
        self.owns_buffer = True
        return 0

    cdef int follow_producer(self, void* stream) except -1:
        """Make `stream` wait for what the owner's library has queued."""
        if self.producer is not None:
            theirs = self.producer.stream(self.view.device)
            if theirs != stream:
                check(capi.psm_stream_wait(psm_context(self.view.device, theirs), stream))
        return 0

    cdef int hand_back(self, bint at_any_cost) except -1:
        """Make the owner of foreign memory wait for our work, before it reads or overwrites it.

        Where the owner's stream is unknown, the only way is for the host to wait.
        """
        cdef psm_context context = context_on(self.view.device)
        if self.producer is None:
            return finish_stream(context) if at_any_cost and self.access == WRITABLE else 0
        theirs = self.producer.stream(context.device)
        return 0 if theirs == context.stream else check(capi.psm_stream_wait(context, theirs))


cdef tuple shape_of(const psm_array* x):
    return tuple([x.shape[axis] for axis in range(x.ndim)])


cdef int set_ndim(psm_array* view, Py_ssize_t ndim, str argument) except -1:
    if not 0 <= ndim <= PSM_MAX_AXES:
        raise ValueError(f"{argument} has {ndim} axes, but the limit is {PSM_MAX_AXES}")
    view.ndim = ndim
    return 0


cdef int read_axis(const psm_array* x, axis) except -1:
    """An axis of the argument `x`, counted from the start."""
    cdef int overflow
    if type(axis) is not int:
        try:
            axis = PyNumber_Index(axis)
        except TypeError:
            raise TypeError(f"an axis must be an integer, not {axis!r}") from None
    cdef long number = PyLong_AsLongAndOverflow(axis, &overflow)
    if overflow or not -x.ndim <= number < x.ndim:
        raise AxisError(f"axis is {axis}, but x has shape {shape_of(x)}")
    return number + (x.ndim if number < 0 else 0)


cdef int describe_numpy(cnp.ndarray array, str argument, psm_array* view) except -1:
    set_ndim(view, array.ndim, argument)
    view.data = array.data
    view.buffer = NULL
    view.dtype = <capi.psm_dtype>dtype_code(array.descr, argument)
    view.byte_swapped = cnp.PyArray_ISBYTESWAPPED(array)
    view.device = PSM_CPU
    for axis in range(view.ndim):
        view.shape[axis] = array.shape[axis]
        view.strides[axis] = array.strides[axis]
    return 0


cdef Dense view_numpy(cnp.ndarray array, str argument):
    cdef Dense dense = Dense.__new__(Dense)
    describe_numpy(array, argument, &dense.view)
    dense.access = WRITABLE if cnp.PyArray_ISWRITEABLE(array) else READ_ONLY
    dense.owner = array
    return dense


cdef object make_numpy(const psm_array* like, const int64_t* strides, void* data, int flags):
    cdef cnp.dtype dtype = numpy_dtype(like.dtype)
    Py_INCREF(dtype)
    return PyArray_NewFromDescr(cnp.ndarray, dtype, like.ndim, <const cnp.npy_intp*>like.shape,
                                <const cnp.npy_intp*>strides, data, flags, NULL)


cdef cnp.ndarray new_numpy(const psm_array* like):
    """An uninitialised NumPy array with the shape and type of `like`."""
    cdef double size = item_size(like.dtype)
    for axis in range(like.ndim):
        size *= like.shape[axis]
    if size < ALIGNED_FROM:
        return <cnp.ndarray>make_numpy(like, NULL, NULL, 0)
    previous = PyDataMem_SetHandler(ALIGNED)
    try:
        return <cnp.ndarray>make_numpy(like, NULL, NULL, 0)
    finally:
        PyDataMem_SetHandler(previous)


cdef object to_numpy(Dense host):
    """A plain NumPy array on the memory of `host`."""
    if isinstance(host.owner, cnp.ndarray):
        return host.owner if type(host.owner) is cnp.ndarray else host.owner.view(cnp.ndarray)
    flags = cnp.NPY_ARRAY_WRITEABLE if host.access == WRITABLE else 0
    array = make_numpy(&host.view, host.view.strides, host.view.data, flags)
    cnp.set_array_base(array, host.owner)
    return array
