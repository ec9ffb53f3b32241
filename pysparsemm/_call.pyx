"""What every operation does around its call of the library: choose the device, make the result.

An operation begins a Call, reads its operands through it, asks it for the result, calls the library
without the GIL, and lets it finish. `sddmm` in _products.pyx is the shortest example.
"""

cimport cython
cimport numpy as cnp

from pysparsemm._dense cimport WRITABLE, describe_numpy, new_numpy
from pysparsemm._device_array cimport allocate
from pysparsemm._dtypes cimport dtype_name
from pysparsemm._protocols cimport describe_torch, read_dense
from pysparsemm._runtime cimport check, context_on, device_name, parse_device
from pysparsemm.capi cimport PSM_CPU

cnp.import_array()


cdef Call begin(device):
    cdef Call call = Call.__new__(Call)
    call.context = context_on(PSM_CPU)
    if device is not None:
        call.context.device = parse_device(device)
        call.chooser = "device"
    return call


@cython.no_gc  # Nothing refers to a Call.
@cython.freelist(4)
cdef class Call:
    cdef int place(self, int device, str argument) except -1:
        """Note where an operand is. The host goes with any device."""
        if device == PSM_CPU or device == self.context.device:
            return 0
        if self.chooser is not None:
            chosen = device_name(self.context.device)
            other = repr(chosen) if self.chooser == "device" else f"on {chosen}"
            raise ValueError(f"{argument} is on {device_name(device)}, "
                             f"but {self.chooser} is {other}")
        self.context.device = device
        self.chooser = argument
        return 0

    cdef Dense read(self, x, str argument, bint written=False):
        """An array that has no say in where the result goes, such as part of a sparse operand."""
        cdef Dense dense = read_dense(x, argument, written)
        self.place(dense.view.device, argument)
        if dense.foreign:
            if self.foreign is None:
                self.foreign = []
            self.foreign.append(dense)
        return dense

    cdef const psm_array* dense(self, x, str argument, psm_array* room) except NULL:
        """A dense operand, valid while the call and `x` live.

        A plain NumPy array or CPU tensor is described in `room`: an object for it would cost as
        much as the rest of a small call.
        """
        if type(x) is cnp.ndarray:
            describe_numpy(<cnp.ndarray>x, argument, room)
            return room
        if describe_torch(x, argument, room):
            return room
        cdef Dense dense = self.read(x, argument)
        self.dense_on_gpu |= dense.view.device != PSM_CPU
        if dense is not x and not dense.foreign:
            if self.kept is None:
                self.kept = []
            self.kept.append(dense)
        return &dense.view

    cdef const psm_array* result(self, psm_array* shape, psm_dtype dtype, out) except NULL:
        """Where to write: `out`, whose shape the library checks, or else a new array.

        `shape` becomes the room for it.
        """
        cdef const psm_array* view = shape
        cdef bint writable
        if out is None:
            shape.dtype = dtype
            if self.dense_on_gpu:
                self.out = self.output = allocate(shape, self.context.device)
                return &self.output.view
            out = new_numpy(shape)
        if type(out) is cnp.ndarray:
            describe_numpy(<cnp.ndarray>out, "out", shape)
            writable = cnp.PyArray_ISWRITEABLE(<cnp.ndarray>out)
        elif describe_torch(out, "out", shape):
            writable = True
        else:
            self.output = self.read(out, "out", True)
            view, writable = &self.output.view, self.output.access == WRITABLE
        if view.dtype != dtype:
            raise TypeError(f"out has type {dtype_name(view.dtype)}, "
                            f"but the result has type {dtype_name(dtype)}")
        if not writable:
            raise ValueError("out is read-only")
        self.out = out
        return view

    cdef int hand_back(self, bint at_any_cost) except -1:
        if self.foreign is not None:
            for dense in self.foreign:
                (<Dense>dense).hand_back(at_any_cost or dense is self.output)
        return 0

    cdef object finish(self, psm_status status):
        check(status)
        self.hand_back(False)
        return self.out
