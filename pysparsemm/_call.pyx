"""What every operation does around its call of the library: choose the device, make the result.

An operation begins a Call, reads its operands through it, asks it for the result, calls the library
without the GIL, and lets it finish. `sddmm` in _products.pyx is the shortest example.
"""

from pysparsemm._dense cimport WRITABLE
from pysparsemm._device_array cimport allocate
from pysparsemm._dtypes cimport dtype_name
from pysparsemm._protocols cimport read_dense
from pysparsemm._runtime cimport check, context_on, device_name, parse_device
from pysparsemm.capi cimport PSM_CPU


cdef Call begin(device):
    cdef Call call = Call.__new__(Call)
    call.context = context_on(PSM_CPU)
    if device is not None:
        call.context.device = parse_device(device)
        call.chooser = "device"
    return call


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

    cdef Dense dense(self, x, str argument, bint written=False):
        cdef Dense dense = self.read(x, argument, written)
        self.dense_on_gpu |= dense.view.device != PSM_CPU
        return dense

    cdef const psm_array* result(self, psm_array* shape, psm_dtype dtype, out) except NULL:
        """Where to write: `out`, whose shape the library checks, or else a new array."""
        if out is None:
            shape.dtype = dtype
            self.output = allocate(shape, self.context.device if self.dense_on_gpu else PSM_CPU)
            self.out = self.output if self.dense_on_gpu else self.output.owner
            return &self.output.view
        self.output = self.dense(out, "out", True)
        self.out = out
        if self.output.view.dtype != dtype:
            raise TypeError(f"out has type {dtype_name(self.output.view.dtype)}, "
                            f"but the result has type {dtype_name(dtype)}")
        if self.output.access != WRITABLE:
            raise ValueError("out is read-only")
        return &self.output.view

    cdef int hand_back(self, bint at_any_cost) except -1:
        if self.foreign is not None:
            for dense in self.foreign:
                (<Dense>dense).hand_back(at_any_cost or dense is self.output)
        return 0

    cdef object finish(self, psm_status status):
        check(status)
        self.hand_back(False)
        return self.out
