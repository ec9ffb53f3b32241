"""A small product, and wrappers that offer an array through one protocol alone."""

from typing import Any

import numpy as np

import pysparsemm as psm

S = psm.SparseMatrix(np.array([[1, 2], [0, 3]], np.float32))
B = np.arange(6, dtype=np.float32).reshape(2, 3)
PRODUCT = np.array([[6, 9, 12], [9, 12, 15]], np.float32)


class Versioned:
    """Offers an array through DLPack alone."""

    def __init__(self, x: Any) -> None:
        self.x = x
        self.__dlpack_device__ = x.__dlpack_device__

    def __dlpack__(self, **options: Any) -> Any:
        return self.x.__dlpack__(**options)


class Unversioned(Versioned):
    def __dlpack__(self, stream: int | None = None) -> Any:  # type: ignore[override]
        return self.x.__dlpack__(stream=stream)


class Interface:
    """Offers an array through __cuda_array_interface__ alone."""

    def __init__(self, x: Any, **changes: Any) -> None:
        self.x = x
        self.__cuda_array_interface__ = x.__cuda_array_interface__ | changes
