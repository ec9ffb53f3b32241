"""The index and value arrays that a SparseMatrix can be made from, as a borrowed sparse operand."""

from pysparsemm._dense cimport Dense
from pysparsemm._sparse cimport borrow
from pysparsemm.capi cimport PSM_COO, PSM_CSR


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
