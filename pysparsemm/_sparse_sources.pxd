from pysparsemm._call cimport Call
from pysparsemm._sparse cimport Sparse


cdef Sparse borrow_coo(Call call, indices, values, shape)
cdef Sparse borrow_csr(Call call, indptr, indices, values, shape)
