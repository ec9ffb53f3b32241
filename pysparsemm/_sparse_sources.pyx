"""The dense arrays that a SparseMatrix can be made from, as a borrowed sparse operand."""

from pysparsemm._dense cimport Dense
from pysparsemm._device_array cimport copy_dense, to_python
from pysparsemm._sparse cimport borrow
from pysparsemm.capi cimport PSM_COO, PSM_CPU, PSM_CSR

import numpy as np


cdef Dense column(Dense pairs, int index):
    cdef Dense result = Dense.__new__(Dense)
    result.share(pairs)
    result.view.ndim = 1
    result.view.data = <char*>pairs.view.data + index * pairs.view.strides[1]
    return result


cdef Sparse borrow_coo(Call call, indices, values, shape):
    if isinstance(indices, tuple):
        if len(indices) != 2:
            raise ValueError(f"a tuple of indices must be (rows, columns), but has {len(indices)} "
                             "items")
        rows, columns = indices
    elif isinstance(indices, list) and not indices:  # It cannot show its shape, (0, 2).
        rows = columns = indices
    else:
        pairs = call.read(indices, "indices")
        if pairs.view.ndim != 2 or pairs.view.shape[1] != 2:
            fits = pairs.view.ndim == 2 and pairs.view.shape[0] == 2
            raise ValueError(f"indices must have shape (nnz, 2), not {pairs.shape_tuple()}"
                             + ("; its transpose would fit" if fits else ""))
        rows, columns = column(pairs, 0), column(pairs, 1)
    return borrow(call, PSM_COO, shape, rows, columns, values, ("rows", "columns", "values"))


cdef Sparse borrow_csr(Call call, indptr, indices, values, shape):
    return borrow(call, PSM_CSR, shape, indptr, indices, values, ("indptr", "indices", "values"))


cdef Sparse borrow_nonzeros(Call call, a):
    cdef Dense dense = call.read(a, "a")
    if dense.view.ndim != 2:
        raise ValueError(f"a must have 2 axes, but its shape is {dense.shape_tuple()}")
    if max(dense.view.shape[0], dense.view.shape[1]) >= 2**31:  # Before scanning it.
        raise ValueError(f"a has shape {dense.shape_tuple()}, but a sparse axis is shorter than "
                         "2^31")
    if dense.view.device != PSM_CPU:
        dense = copy_dense(dense, dense.view.dtype, PSM_CPU)
    array = to_python(dense)
    indices = np.nonzero(array != 0)
    return borrow_coo(call, indices, array[indices], array.shape)
