"""Element types: NumPy's against the library's, their promotion, and scalars."""

from cpython.long cimport PyLong_AsLongAndOverflow, PyLong_AsUnsignedLongLongMask
from libc.stdint cimport int64_t

from pysparsemm cimport capi
from pysparsemm.capi cimport PSM_BFLOAT16

import numbers
import warnings

import numpy as np

from pysparsemm._extras import needs

cnp.import_array()

cdef enum:
    TYPES = 15
    BUILTIN_TYPES = 24  # NumPy numbers its own fixed-size types below this.

# In the order of psm_dtype.
cdef tuple NAMES = (
    "bool", "int8", "int16", "int32", "int64", "uint8", "uint16", "uint32", "uint64",
    "float16", "bfloat16", "float32", "float64", "complex64", "complex128",
)
# NumPy does not know bfloat16, and ml_dtypes is imported only when it is asked for.
cdef list DTYPES = [None if name == "bfloat16" else np.dtype(name) for name in NAMES]
cdef int[BUILTIN_TYPES] CODES
cdef int[TYPES] SIZES
cdef psm_dtype[TYPES][TYPES] PROMOTED


cdef int fill_tables() except -1:
    cdef int i, j
    for i in range(BUILTIN_TYPES):
        CODES[i] = -1
    for character in "?bhilqBHILQefdFD":
        CODES[np.dtype(character).num] = NAMES.index(np.dtype(character).name)

    # bfloat16 holds every 8-bit integer. With any other type it acts as float32, which is what
    # ml_dtypes does where it defines a promotion.
    wide = [np.dtype(np.float32) if dtype is None else dtype for dtype in DTYPES]
    for i in range(TYPES):
        SIZES[i] = 2 if i == PSM_BFLOAT16 else wide[i].itemsize
        for j in range(TYPES):
            PROMOTED[i][j] = <psm_dtype>CODES[np.promote_types(wide[i], wide[j]).num]
    for i in range(TYPES):
        if SIZES[i] == 1 or i == PSM_BFLOAT16:
            PROMOTED[i][<int>PSM_BFLOAT16] = PROMOTED[<int>PSM_BFLOAT16][i] = PSM_BFLOAT16
    return 0


fill_tables()


cdef int dtype_code(cnp.dtype dtype, str argument) except -1:
    """The psm_dtype of a NumPy type, whatever its byte order."""
    if 0 <= dtype.type_num < BUILTIN_TYPES and CODES[dtype.type_num] >= 0:
        return CODES[dtype.type_num]
    if (<object>dtype).type.__name__ == "bfloat16":  # dtype.name would take a microsecond.
        return PSM_BFLOAT16
    raise TypeError(f"{argument} has type {dtype}, but must be one of {', '.join(NAMES)}")


cdef int parse_cast(psm_dtype source, dtype) except -1:
    """The type that a `dtype` argument asks values of type `source` to take."""
    if dtype is None:
        return source
    cdef int code = dtype_code(np.dtype(dtype), "the requested result")
    if source >= capi.PSM_COMPLEX64 and capi.PSM_BOOL < code < capi.PSM_COMPLEX64:
        warnings.warn(f"casting {NAMES[source]} to {NAMES[code]} discards the imaginary part",
                      np.exceptions.ComplexWarning)
    return code


cdef cnp.dtype numpy_dtype(psm_dtype code):
    if DTYPES[code] is None:
        with needs("ml-dtypes"):
            import ml_dtypes
        DTYPES[code] = np.dtype(ml_dtypes.bfloat16)
    return <cnp.dtype>DTYPES[code]


cdef str dtype_name(psm_dtype code):
    return NAMES[code]


cdef int item_size(psm_dtype code) noexcept:
    return SIZES[<int>code]


cdef psm_dtype promote(psm_dtype first, psm_dtype second) noexcept:
    return PROMOTED[<int>first][<int>second]


cdef psm_dtype mean_dtype(psm_dtype code) noexcept:
    return capi.PSM_FLOAT64 if code <= capi.PSM_UINT64 else code


def result_name(first: str, second: str, mean: bool) -> str:
    """The type of a product, by name, for a caller that allocates the result itself."""
    for name in (first, second):
        if name not in NAMES:
            raise TypeError(f"an operand has type {name}, but must be one of {', '.join(NAMES)}")
    code = promote(<psm_dtype>NAMES.index(first), <psm_dtype>NAMES.index(second))
    return NAMES[mean_dtype(code) if mean else code]


cdef int read_scalar(value, str argument, psm_scalar* scalar) except -1:
    cdef double complex number
    cdef int overflow
    if type(value) is int:
        scalar.integer = PyLong_AsLongAndOverflow(value, &overflow)
        if not overflow:
            scalar.real, scalar.imag, scalar.is_integer = scalar.integer, 0, True
            return 0
    if type(value) is not int and type(value) is not float:
        if getattr(value, "ndim", None) == 0:
            value = value.item()
        if not isinstance(value, numbers.Number):
            raise TypeError(f"{argument} must be a number, not {type(value).__name__}")
    try:
        number = value
    except OverflowError:
        raise ValueError(f"{argument} is too large for any type") from None
    scalar[0] = psm_scalar(number.real, number.imag, 0, isinstance(value, int))
    if scalar.is_integer:
        # Integer arithmetic wraps, so the low 64 bits are all that count.
        scalar.integer = <int64_t>PyLong_AsUnsignedLongLongMask(value)
    return 0
