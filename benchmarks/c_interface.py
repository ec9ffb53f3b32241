"""A float32 product through psm.h, as a C caller makes it."""

import ctypes
import weakref
from ctypes import byref, c_char_p, c_int32, c_int64, c_void_p, py_object
from typing import Any

from torch import Tensor

from problem import Matrix
from pysparsemm import capi

INT32, FLOAT32, CSR, MAX_AXES = 3, 11, 0, 32  # From psm.h.


def structure(*members: Any) -> Any:
    fields = [(f"member{i}", member) for i, member in enumerate(members)]
    return type("Structure", (ctypes.Structure,), {"_fields_": fields})


Axes = c_int64 * MAX_AXES
Context = structure(c_int32, c_void_p)
Array = structure(c_void_p, c_void_p, *[c_int32] * 4, Axes, Axes)
Sparse = structure(c_void_p, c_int32, c_int64, c_int64, *[ctypes.POINTER(Array)] * 3)


def function(name: str, *arguments: Any) -> Any:
    capsule, python = vars(capi)["__pyx_capi__"][name], ctypes.pythonapi
    signature = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", python))(capsule)
    pointer_of = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", python))
    return ctypes.CFUNCTYPE(c_int32, *arguments)(pointer_of(capsule, signature))


def view(x: Tensor) -> Any:
    dtype, device = FLOAT32 if x.is_floating_point() else INT32, x.get_device()
    strides = Axes(*(stride * x.itemsize for stride in x.stride()))
    return ctypes.pointer(
        Array(x.data_ptr(), None, dtype, 0, device, x.ndim, Axes(*x.shape), strides)
    )


class Product:
    def __init__(self, matrix: Matrix, b: Tensor, out: Tensor) -> None:
        context, handle = Context(b.get_device(), None), c_void_p()
        arrays = Sparse(None, CSR, *matrix.pattern.shape, *map(view, matrix.csr))
        new = function("psm_matrix_new", Context, c_void_p, c_int32, c_void_p)
        if status := new(context, byref(arrays), FLOAT32, byref(handle)):
            raise RuntimeError(f"psm_matrix_new gave status {status}")
        weakref.finalize(self, function("psm_matrix_free", c_void_p), handle)
        self.spmm = function("psm_spmm", Context, *[c_void_p] * 4)
        self.arguments = context, ctypes.pointer(Sparse(handle)), view(b), None, view(out)
        self.b, self.out = b, out

    def __call__(self) -> Tensor:
        self.spmm(*self.arguments)  # The check of the result covers a failure.
        return self.out
