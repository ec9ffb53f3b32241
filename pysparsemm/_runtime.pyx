"""Errors, devices, the current stream and the thread count."""

from cpython.number cimport PyNumber_Index
from libc.stdint cimport INT32_MAX, int32_t, int64_t, uintptr_t

from pysparsemm cimport capi
from pysparsemm.capi cimport PSM_CPU

from numpy.exceptions import AxisError


cdef extern from *:
    "static _Thread_local void* thread_stream;"
    void* thread_stream
    const char* PSM_VERSION

__version__ = PSM_VERSION.decode()

cdef dict ERRORS = {
    capi.PSM_VALUE_ERROR: ValueError,
    capi.PSM_TYPE_ERROR: TypeError,
    capi.PSM_INDEX_ERROR: IndexError,
    capi.PSM_MEMORY_ERROR: MemoryError,
    capi.PSM_RUNTIME_ERROR: RuntimeError,
}


cdef int check(psm_status status) except -1:
    if status != capi.PSM_OK:
        raise ERRORS[status](capi.psm_last_error().decode("utf-8", "replace"))
    return 0


cdef object named(str function, error):
    """`error` with the function's name in front. Each public function ends by raising this."""
    kind = MemoryError if isinstance(error, MemoryError) else type(error)  # NumPy has its own.
    if kind not in ERRORS.values() and kind is not AxisError:
        return error
    return kind(f"{function}: {error}").with_traceback(error.__traceback__)


cdef int parse_device(device) except -2:
    cdef int32_t current
    if not isinstance(device, str):
        raise TypeError(f"device must be a string such as 'cpu' or 'cuda:0', not {device!r}")
    if device == "cpu":
        return PSM_CPU
    kind, colon, number = device.partition(":")
    if kind != "cuda" or (colon and not number.isdecimal()):
        raise ValueError(f"device must be 'cpu', 'cuda' or 'cuda:N', not {device!r}")
    check(capi.psm_current_gpu(&current))
    if not colon:
        return current
    if int(number) >= capi.psm_gpu_count():
        raise RuntimeError(f"device is {device!r}, but the devices here are {devices()}")
    return int(number)


cdef str device_name(int device):
    return "cpu" if device == PSM_CPU else f"cuda:{device}"


cdef void* stream_pointer(handle) except? NULL:
    """A cudaStream_t. CUDA's default stream is both 0 and 1 outside; here it is always NULL."""
    handle = PyNumber_Index(handle)
    if not 0 <= handle < 2**64:
        raise ValueError(f"{handle} is not the handle of a CUDA stream")
    return NULL if handle == 1 else <void*><uintptr_t>handle


cdef psm_context context_on(int device) noexcept nogil:
    return psm_context(device, thread_stream)


cdef int finish_stream(psm_context context) except -1:
    with nogil:
        status = capi.psm_synchronize_stream(context)
    return check(status)


def swap_stream(handle: int) -> int:
    """Set this thread's stream, and return the one it had."""
    global thread_stream
    previous = <uintptr_t>thread_stream
    try:
        thread_stream = stream_pointer(handle)
    except Exception as error:
        raise named("stream", error) from None
    return previous


def devices() -> list[str]:
    """The usable devices: ``["cpu", "cuda:0", ...]``. Never raises.

    Examples
    --------
    >>> psm.devices()[0]
    'cpu'
    """
    with nogil:
        count = capi.psm_gpu_count()
    return [device_name(device) for device in range(PSM_CPU, count)]


cdef int on_gpu(str function, device, psm_status (*action)(int32_t) noexcept nogil) except -1:
    """Run `action` on `device` if that is a GPU, or on the current GPU, if any, for None."""
    cdef int ordinal
    try:
        if device is None:
            device = "cuda" if capi.psm_gpu_count() else "cpu"
        ordinal = parse_device(device)
        if ordinal == PSM_CPU:
            return 0
        with nogil:
            status = action(ordinal)
        return check(status)
    except Exception as error:
        raise named(function, error) from None


def synchronize(device: str | None = None) -> None:
    """Wait for the work queued on `device`, by default the current GPU. The CPU queues none.

    Examples
    --------
    >>> y = psm.sum(psm.asarray([1, 2], device=psm.devices()[-1]))
    >>> psm.synchronize()  # as before reading a clock
    """
    on_gpu("synchronize", device, capi.psm_synchronize)


def trim_memory(device: str | None = None) -> None:
    """Give the cached memory of `device`, by default the current GPU, back to the driver.

    Examples
    --------
    >>> psm.trim_memory()  # leaves room for another library
    """
    on_gpu("trim_memory", device, capi.psm_trim_memory)


def memory_stats(device: str) -> dict[str, int]:
    """The bytes ``"in_use"`` and ``"cached"`` in a GPU's memory pool. The CPU has no pool.

    Examples
    --------
    >>> psm.memory_stats("cpu")
    {'in_use': 0, 'cached': 0}
    """
    cdef int64_t in_use = 0, cached = 0
    cdef int ordinal
    try:
        ordinal = parse_device(device)
        if ordinal != PSM_CPU:
            with nogil:
                status = capi.psm_memory_stats(ordinal, &in_use, &cached)
            check(status)
    except Exception as error:
        raise named("memory_stats", error) from None
    return {"in_use": in_use, "cached": cached}


def set_num_threads(n: int) -> None:
    """Let each CPU operation use up to `n` threads. Results do not depend on it.

    Examples
    --------
    >>> psm.set_num_threads(1)
    >>> psm.get_num_threads()
    1
    """
    cdef int32_t count
    try:
        if abs(PyNumber_Index(n)) > INT32_MAX:
            raise ValueError(f"n is {n}, which is out of range")
        count = n
        with nogil:
            status = capi.psm_set_num_threads(count)
        check(status)
    except Exception as error:
        raise named("set_num_threads", error) from None


def get_num_threads() -> int:
    """The most threads that a CPU operation uses.

    The default follows CPU affinity, the cgroup quota, ``PYSPARSEMM_NUM_THREADS`` and
    ``OMP_NUM_THREADS``.

    Examples
    --------
    >>> psm.get_num_threads() >= 1
    True
    """
    return capi.psm_get_num_threads()


def kernels() -> tuple[str, str]:
    """The instruction set in use on the CPU, and the GPU architectures compiled in."""
    return capi.psm_cpu_isa().decode(), capi.psm_cuda_architectures().decode()
