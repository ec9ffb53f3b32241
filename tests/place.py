"""Runs an operation on NumPy operands in a given place, and gives its result as NumPy."""

import ctypes
from dataclasses import dataclass
from types import SimpleNamespace

import numpy as np
from numpy.lib.array_utils import byte_bounds

import pysparsemm as psm


@dataclass(frozen=True)
class Place:
    device: str
    resident: bool = False  # Whether operands are moved to the GPU before the call.

    def __str__(self):
        return self.device + "-resident" * self.resident

    def put(self, x):
        """`x` with its strides, alignment and byte order."""
        return self.put_together(np.asarray(x))[0]

    def put_together(self, *views):
        """Views of one allocation, overlapping as they did."""
        if not self.resident:
            return views
        if any(view.size == 0 for view in views):
            return [psm.asarray(view, device=self.device) for view in views]
        lows, highs = zip(*map(byte_bounds, views), strict=True)
        low, padding = min(lows), min(lows) % 16
        image = np.zeros(padding + max(highs) - low, np.uint8)
        ctypes.memmove(image.ctypes.data + padding, low, len(image) - padding)
        memory = psm.asarray(image, device=self.device)
        shift = memory.__cuda_array_interface__["data"][0] + padding - low

        def on_device(view):
            interface = {
                "version": 3,
                "shape": view.shape,
                "strides": view.strides,
                "typestr": "bfloat16" if view.dtype.name == "bfloat16" else view.dtype.str,
                "data": (view.ctypes.data + shift, not view.flags.writeable),
            }
            return psm.asarray(SimpleNamespace(__cuda_array_interface__=interface, owner=memory))

        return [on_device(view) for view in views]

    def get(self, result):
        assert type(result) is (psm.DeviceArray if self.resident else np.ndarray)
        return psm.asnumpy(result)

    def call(self, function, a, *dense, out=None, **options):
        out = None if out is None else self.put(out)
        result = function(a, *map(self.put, dense), out=out, device=self.device, **options)
        assert out is None or result is out
        return self.get(result)

    def spmm(self, a, b, **options):
        return self.call(psm.spmm, a, b, **options)

    def sddmm(self, a, x, y, **options):
        return self.call(psm.sddmm, a, x, y, **options)

    def from_coo(self, rows, columns, values, shape):
        indices = self.put(rows), self.put(columns)
        return psm.SparseMatrix.from_coo(indices, self.put(values), shape, device=self.device)

    def from_csr(self, indptr, indices, values, shape):
        arrays = map(self.put, (indptr, indices, values))
        return psm.SparseMatrix.from_csr(*arrays, shape, device=self.device)

    def from_dense(self, a, dtype=None):
        return psm.SparseMatrix(self.put(np.array(a, dtype)), device=self.device)
