"""Fast, reproducible sparse times dense products on CPUs and NVIDIA GPUs.

Examples here and in each docstring follow ``import numpy as np, pysparsemm as psm``.

>>> a = psm.SparseMatrix([[1.0, 2.0], [0.0, 3.0]])
>>> a @ [1.0, 10.0]
array([21., 30.])
"""

try:
    from pysparsemm._runtime import (
        __version__,
        devices,
        get_num_threads,
        memory_stats,
        set_num_threads,
        synchronize,
        trim_memory,
    )
except ModuleNotFoundError as error:
    raise ImportError(
        f"{__path__[0]} holds the source of pysparsemm, not a build, and hides any installed "
        "copy. Install it with `pip install .`, then run Python from another folder or with -P."
    ) from error

from pysparsemm._config import get_include, show_config
from pysparsemm._device_array import DeviceArray
from pysparsemm._indexing import index_add, index_copy, index_fill, index_select
from pysparsemm._matmul import matmul, tensordot
from pysparsemm._matrix import SparseMatrix
from pysparsemm._products import sddmm, spmm
from pysparsemm._protocols import asarray, asnumpy
from pysparsemm._reductions import max, mean, min, prod, sum
from pysparsemm._stream import stream

__all__ = [
    "DeviceArray",
    "SparseMatrix",
    "__version__",
    "asarray",
    "asnumpy",
    "devices",
    "get_include",
    "get_num_threads",
    "index_add",
    "index_copy",
    "index_fill",
    "index_select",
    "matmul",
    "max",
    "mean",
    "memory_stats",
    "min",
    "prod",
    "sddmm",
    "set_num_threads",
    "show_config",
    "spmm",
    "stream",
    "sum",
    "synchronize",
    "tensordot",
    "trim_memory",
]
