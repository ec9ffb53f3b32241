"""psm.h through ctypes, which passes on whatever it is given."""

import ctypes
from ctypes import POINTER, Structure, c_char_p, c_double, c_int32, c_int64, c_uint32, c_void_p

import numpy as np

from pysparsemm import capi

CPU, MAX_AXES = -1, 32
OK, VALUE_ERROR, TYPE_ERROR, INDEX_ERROR, MEMORY_ERROR, RUNTIME_ERROR = range(6)
DTYPES = {"int32": 3, "int64": 4, "float32": 11, "float64": 12, "complex128": 14}


def struct(name, **fields):
    return type(name, (Structure,), {"_fields_": list(fields.items())})


Context = struct("Context", device=c_int32, stream=c_void_p)
Array = struct(
    "Array",
    data=c_void_p,
    buffer=c_void_p,
    dtype=c_int32,
    byte_swapped=c_int32,
    device=c_int32,
    ndim=c_int32,
    shape=c_int64 * MAX_AXES,
    strides=c_int64 * MAX_AXES,
)
Sparse = struct(
    "Sparse",
    matrix=c_void_p,
    format=c_int32,
    rows=c_int64,
    columns=c_int64,
    major=POINTER(Array),
    minor=POINTER(Array),
    values=POINTER(Array),
)
Scalar = struct("Scalar", real=c_double, imag=c_double, integer=c_int64, is_integer=c_int32)
SpmmOptions = struct(
    "SpmmOptions",
    adjoint_a=c_int32,
    adjoint_b=c_int32,
    dense_first=c_int32,
    reduce=c_int32,
    alpha=Scalar,
    beta=Scalar,
)
AxisPairs = struct("AxisPairs", count=c_int32, a=c_int32 * MAX_AXES, b=c_int32 * MAX_AXES)
ReduceOptions = struct("ReduceOptions", reduce=c_int32, axes=c_uint32, keepdims=c_int32)
BY_VALUE = Context, Scalar, ReduceOptions


def function(name, result=c_int32):
    capsule, api = capi.__pyx_capi__[name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(c_char_p, ctypes.py_object)(("PyCapsule_GetName", api))(capsule)
    address_of = ctypes.PYFUNCTYPE(c_void_p, ctypes.py_object, c_char_p)
    address = address_of(("PyCapsule_GetPointer", api))(capsule, signature)
    return ctypes.CFUNCTYPE(result)(address)


def call(name, *arguments):
    """Gives the status. Structs go by address where psm.h takes them so."""

    def passed(x):
        return ctypes.byref(x) if isinstance(x, Structure) and not isinstance(x, BY_VALUE) else x

    return function(name)(*map(passed, arguments))


def last_error():
    return function("psm_last_error", c_char_p)().decode()


def array(x):
    """A view of a NumPy array or a DeviceArray, which it keeps as `owner`."""
    on_host = isinstance(x, np.ndarray)
    address = x.ctypes.data if on_host else x.__cuda_array_interface__["data"][0]
    device = CPU if on_host else int(x.device.partition(":")[2])
    view = Array(address, None, DTYPES[x.dtype.name], 0, device, x.ndim, x.shape, x.strides)
    view.owner = x
    return view
