"""Reductions of a dense array."""

from libc.stdint cimport int64_t, uint64_t

from pysparsemm cimport capi
from pysparsemm._call cimport Call, begin
from pysparsemm._dense cimport read_axis
from pysparsemm._dtypes cimport mean_dtype, parse_cast
from pysparsemm._runtime cimport check, named
from pysparsemm.capi cimport psm_array, psm_dtype, psm_reduce, psm_reduce_options

import warnings


cdef int64_t read_axes(const psm_array* x, axis) except -1:
    """The axes as a mask."""
    cdef int64_t mask = 0
    if axis is None:
        return (<uint64_t>1 << x.ndim) - 1
    for each in axis if isinstance(axis, tuple) else (axis,):
        bit = <int64_t>1 << read_axis(x, each)
        if mask & bit:
            raise ValueError(f"axis is {axis}, which repeats an axis")
        mask |= bit
    return mask


cdef psm_dtype default_dtype(psm_reduce reduce, psm_dtype code) noexcept:
    if reduce == capi.PSM_MEAN:
        return mean_dtype(code)
    if reduce == capi.PSM_MAX or reduce == capi.PSM_MIN or code > capi.PSM_UINT64:
        return code
    return capi.PSM_INT64 if code <= capi.PSM_INT64 else capi.PSM_UINT64


cdef int warn_if_empty(const psm_array* x, int64_t axes) except -1:
    for axis in range(x.ndim):
        if axes >> axis & 1 and x.shape[axis] == 0:
            warnings.warn(f"mean: axis {axis} is empty", RuntimeWarning)
            break
    return 0


cdef object reduction(str function, psm_reduce reduce, x, axis, keepdims, dtype, out, device):
    cdef psm_array shape, room
    cdef psm_reduce_options options
    cdef Call call
    try:
        call = begin(device)
        dense = call.dense(x, "x", &room)
        options = psm_reduce_options(reduce, read_axes(dense, axis), <bint>keepdims)
        check(capi.psm_reduce_axes_shape(dense, options, &shape))
        code = <psm_dtype>parse_cast(default_dtype(reduce, dense.dtype), dtype)
        if reduce == capi.PSM_MEAN:
            warn_if_empty(dense, options.axes)
        result = call.result(&shape, code, out)
        with nogil:
            status = capi.psm_reduce_axes(call.context, dense, options, result)
        return call.finish(status)
    except Exception as error:
        raise named(function, error) from None


def sum(x, axis=None, *, keepdims: bool = False, dtype=None, out=None, device: str | None = None):
    """Add up the elements of an array, as `numpy.sum` does, but accurately along every axis.

    Parameters
    ----------
    x : array
        With any strides.
    axis : int or tuple of int, optional
        The axes to reduce; by default all of them.
    keepdims : bool
        Keep the reduced axes, with length 1.
    dtype : data type, optional
        The type of the terms and the result. By default that of `x`, or a 64-bit integer for
        integers and bool. 16-bit floats accumulate in float32 and round once.
    out : array, optional
        Of exactly the result's shape and type. It may overlap `x`.
    device : str, optional
        Where to compute; by default on the GPU that holds any operand, or else on the CPU.

    Returns
    -------
    array
        `out` if given, else a `DeviceArray` if `x` is on a GPU, else a NumPy array. A single
        number is an array with no axes, not a NumPy scalar; ``.item()`` gives the number.

    Examples
    --------
    >>> psm.sum([[1, 2], [3, 4]], axis=0)
    array([4, 6])
    >>> psm.sum(np.ones(3000, np.float16)).item()
    3000.0
    """
    return reduction("sum", capi.PSM_SUM, x, axis, keepdims, dtype, out, device)


def prod(x, axis=None, *, keepdims: bool = False, dtype=None, out=None, device: str | None = None):
    """Multiply the elements of an array, as `numpy.prod` does. The arguments are those of `sum`.

    Examples
    --------
    >>> psm.prod([[1, 2], [3, 4]], axis=1)
    array([ 2, 12])
    """
    return reduction("prod", capi.PSM_PROD, x, axis, keepdims, dtype, out, device)


def mean(x, axis=None, *, keepdims: bool = False, dtype=None, out=None, device: str | None = None):
    """Average the elements of an array, as `numpy.mean` does.

    The arguments are those of `sum`, but the mean of integers or bool is float64 by default.

    Examples
    --------
    >>> psm.mean(np.array([[200, 100], [90, 9]], np.uint8), axis=1)
    array([150. ,  49.5])
    """
    return reduction("mean", capi.PSM_MEAN, x, axis, keepdims, dtype, out, device)


def max(x, axis=None, *, keepdims: bool = False, out=None, device: str | None = None):
    """The largest elements of an array, as in `numpy.max`. The arguments are those of `sum`.

    NaN propagates. An empty axis is a ValueError, and complex numbers are a TypeError.

    Examples
    --------
    >>> psm.max([[4, np.nan, 1], [2, 8, 5]], axis=1)
    array([nan,  8.])
    """
    return reduction("max", capi.PSM_MAX, x, axis, keepdims, None, out, device)


def min(x, axis=None, *, keepdims: bool = False, out=None, device: str | None = None):
    """The smallest elements of an array, as in `numpy.min`. See `max`.

    Examples
    --------
    >>> psm.min([[4, 7, 1], [2, 8, 5]], axis=0, keepdims=True)
    array([[2, 7, 1]])
    """
    return reduction("min", capi.PSM_MIN, x, axis, keepdims, None, out, device)
