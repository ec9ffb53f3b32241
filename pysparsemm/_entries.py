"""A matrix's entries, as host arrays, to and from other forms."""

from __future__ import annotations

import re
import warnings
from typing import TYPE_CHECKING, Any

import numpy as np

from pysparsemm._extras import needs
from pysparsemm._runtime import devices

if TYPE_CHECKING:
    from numpy.typing import NDArray

    from pysparsemm._matrix import SparseMatrix

PICKLE_VERSION = 1


def widen(values: NDArray[Any]) -> NDArray[Any]:
    """SciPy has no 16-bit floats, and sums in them would round more than once."""
    return values.astype(np.float32) if values.dtype.name in ("float16", "bfloat16") else values


def to_scipy(
    rows: NDArray[np.int32], columns: NDArray[np.int32], values: NDArray[Any], shape: Any
) -> Any:
    with needs("scipy"):
        import scipy.sparse

    return scipy.sparse.coo_array((widen(values), (rows, columns)), shape=shape)


def to_dense(
    rows: NDArray[np.int32], columns: NDArray[np.int32], values: NDArray[Any], shape: Any
) -> NDArray[Any]:
    wide = widen(values)
    dense = np.zeros(shape, wide.dtype)
    with np.errstate(all="ignore"):  # A product does not warn of infinities either.
        np.add.at(dense, (rows, columns), wide)
        return dense.astype(values.dtype, copy=False)


def unpickle(version: int, *state: Any) -> SparseMatrix:
    """Pickles name this function, so it must keep its name and its module."""
    from pysparsemm._matrix import SparseMatrix

    if version != PICKLE_VERSION:
        raise ValueError(
            f"SparseMatrix: the pickle has version {version!r}, but this release reads "
            f"version {PICKLE_VERSION}"
        )
    try:
        rows, columns, values, shape, device = state
        if re.fullmatch(r"cuda:\d+", device) and device not in devices():
            warnings.warn(
                f"SparseMatrix: {device} is absent, so the matrix is loaded on the CPU",
                RuntimeWarning,
                stacklevel=2,
            )
            device = "cpu"
        return SparseMatrix.from_coo((rows, columns), values, shape, device=device)
    except (IndexError, TypeError, ValueError) as error:
        reason = str(error).removeprefix("from_coo: ")
        raise type(error)(f"SparseMatrix: the pickle is damaged: {reason}") from None
