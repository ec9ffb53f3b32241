"""SparseMatrix."""

cimport cython

from pysparsemm cimport capi
from pysparsemm._call cimport Call, begin
from pysparsemm._dense cimport Dense
from pysparsemm._device_array cimport allocate, to_python
from pysparsemm._dtypes cimport dtype_name, numpy_dtype, parse_cast
from pysparsemm._products cimport multiply
from pysparsemm._runtime cimport check, context_on, device_name, named, parse_device
from pysparsemm._sparse cimport Sparse, find_sparse
from pysparsemm._sparse_sources cimport borrow_coo, borrow_csr
from pysparsemm.capi cimport PSM_CPU, psm_array, psm_dtype, psm_matrix, psm_matrix_info

import numpy as np

from pysparsemm import _entries

cdef object BLANK = object()  # Asks the constructor for an object with no handle yet.


@cython.final
cdef class SparseMatrix(Sparse):
    """SparseMatrix(a, *, dtype=None, device=None)\n--\n
    An immutable sparse matrix, prepared once for fast products.

    It owns its data, and keeps its entries in the order given, duplicates included: that of
    ``tocoo()`` for a SciPy matrix, and row-major for a dense one. ``a @ b`` and ``b @ a``
    multiply it by a dense array. It can be pickled, and shared between threads.

    Parameters
    ----------
    a : SciPy, CuPy or PyTorch sparse matrix, SparseMatrix, or dense 2-D array
    dtype : dtype, optional
        The type of the values; by default that of `a`.
    device : str, optional
        ``"cpu"``, ``"cuda"`` or ``"cuda:N"``; by default where `a` is.

    Examples
    --------
    >>> a = psm.SparseMatrix([[1.0, 2.0], [0.0, 3.0]])
    >>> a
    SparseMatrix(shape=(2, 2), nnz=3, dtype=float64, device='cpu')
    >>> a @ [1.0, 10.0], a.T @ [1.0, 10.0]
    (array([21., 30.]), array([ 1., 32.]))
    """

    cdef Py_ssize_t count
    cdef object __weakref__

    # NumPy and CuPy then leave `b @ a` to this class.
    __array_ufunc__ = None

    # Not __init__, which could be called again on a matrix in use.
    def __cinit__(self, a, *, dtype=None, device: str | None = None):
        if a is BLANK:
            return
        try:
            call = begin(None)
            source = find_sparse(call, a)
            if source is None:
                dense = call.read(a, "a")
                self.fill_from_dense(call, dense, parse_cast(dense.view.dtype, dtype), device)
            else:
                self.fill(call, source, parse_cast(source.code, dtype), device)
        except Exception as error:
            raise named("SparseMatrix", error) from None

    def __dealloc__(self):
        capi.psm_matrix_free(<psm_matrix*>self.view.matrix)

    cdef void hold(self, psm_matrix* handle) noexcept:
        cdef psm_matrix_info info
        capi.psm_matrix_describe(handle, &info)
        self.view.matrix = handle
        self.view.rows, self.view.columns, self.count = info.rows, info.columns, info.nnz
        self.code, self.ordinal = info.dtype, info.device

    cdef SparseMatrix fill(self, Call call, Sparse source, int code, device):
        """Become a copy of `source`, on `device` or else where the call's operands are."""
        cdef psm_matrix* handle
        cdef int target = call.context.device if device is None else parse_device(device)
        if source.view.matrix == NULL and source.ordinal not in (PSM_CPU, target):
            source = blank().fill(call, source, code, None)  # Only a matrix can leave its GPU.
        with nogil:
            status = capi.psm_matrix_new(context_on(target), &source.view, <psm_dtype>code, &handle)
        check(status)
        self.hold(handle)
        call.hand_back(True)
        return self

    cdef SparseMatrix fill_from_dense(self, Call call, Dense source, int code, device):
        cdef psm_matrix* handle
        cdef int target = call.context.device if device is None else parse_device(device)
        if source.view.device not in (PSM_CPU, target):
            return self.fill(call, blank().fill_from_dense(call, source, code, None), code, device)
        with nogil:
            status = capi.psm_matrix_from_dense(context_on(target), &source.view, <psm_dtype>code,
                                                &handle)
        check(status)
        self.hold(handle)
        call.hand_back(True)
        return self

    @staticmethod
    def from_coo(indices, values, shape, *, device: str | None = None) -> SparseMatrix:
        """From coordinates in any order and of any integer type.

        `indices` is an ``(nnz, 2)`` array, as in TensorFlow, or a tuple ``(rows, columns)``.

        Examples
        --------
        >>> psm.SparseMatrix.from_coo([[1, 2], [0, 0], [1, 2]], [5, 6, 7], (2, 3)).to_dense()
        array([[ 6,  0,  0],
               [ 0,  0, 12]])
        """
        try:
            call = begin(None)
            source = borrow_coo(call, indices, values, shape)
            return blank().fill(call, source, source.code, device)
        except Exception as error:
            raise named("from_coo", error) from None

    @staticmethod
    def from_csr(indptr, indices, values, shape, *, device: str | None = None) -> SparseMatrix:
        """From compressed rows, whose columns may be in any order.

        Examples
        --------
        >>> psm.SparseMatrix.from_csr([0, 2, 3], [2, 0, 1], [5, 6, 7], (2, 3)).to_dense()
        array([[6, 0, 5],
               [0, 7, 0]])
        """
        try:
            call = begin(None)
            source = borrow_csr(call, indptr, indices, values, shape)
            return blank().fill(call, source, source.code, device)
        except Exception as error:
            raise named("from_csr", error) from None

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return self.view.rows, self.view.columns

    @property
    def ndim(self) -> int:
        """Always 2."""
        return 2

    @property
    def nnz(self) -> int:
        """The number of stored entries, counting duplicates and stored zeros."""
        return self.count

    @property
    def nbytes(self) -> int:
        """The memory that it holds now, with any kept transpose and what it shares."""
        cdef psm_matrix_info info
        capi.psm_matrix_describe(self.view.matrix, &info)
        return info.bytes

    @property
    def dtype(self):
        """The NumPy type of the values."""
        return numpy_dtype(self.code)

    @property
    def device(self) -> str:
        """``"cpu"``, or the GPU that holds it, as in ``"cuda:0"``."""
        return device_name(self.ordinal)

    @property
    def values(self):
        """A copy of the values in entry order, on the matrix's device."""
        try:
            values = self.vector(self.code, self.ordinal)
            self.write_entries(NULL, NULL, &values.view)
            return to_python(values)
        except Exception as error:
            raise named("values", error) from None

    @property
    def T(self) -> SparseMatrix:
        """The transpose, with the same entry order. Its first product prepares it, for good."""
        return self.transposed(False)

    @property
    def H(self) -> SparseMatrix:
        """The conjugate transpose, with the same entry order."""
        return self.transposed(True)

    @property
    def _stand_in(self):
        """For torch.compile, which takes a tensor as an input only from an attribute."""
        from pysparsemm._torch_trace import stand_in
        return stand_in(self)

    cdef SparseMatrix transposed(self, bint conjugate):
        cdef psm_matrix* handle
        cdef SparseMatrix result = blank()
        check(capi.psm_matrix_transpose(self.view.matrix, conjugate, &handle))
        result.hold(handle)
        return result

    def __matmul__(self, b):
        return multiply(self, b, False)

    def __rmatmul__(self, b):
        return multiply(self, b, True)

    def with_values(self, values) -> SparseMatrix:
        """The same pattern with other values, given in entry order. It takes their type.

        The preparation is shared, unless values on a GPU take a CPU matrix there.

        Examples
        --------
        >>> psm.SparseMatrix([[1, 2], [0, 3]]).with_values([0.5, 0.25, 2.0]) @ [4, 4]
        array([3., 8.])
        """
        cdef psm_matrix* handle
        cdef SparseMatrix pattern = self, result = blank()
        try:
            call = begin(None)
            call.place(self.ordinal, "the matrix")
            given = call.read(values, "values")
            if call.context.device != self.ordinal:
                pattern = blank().fill(call, self, self.code, None)
            with nogil:
                status = capi.psm_matrix_with_values(call.context, pattern.view.matrix, &given.view,
                                                     &handle)
            check(status)
            result.hold(handle)
            call.hand_back(True)
            return result
        except Exception as error:
            raise named("with_values", error) from None

    def astype(self, dtype) -> SparseMatrix:
        """The same entries with values of another type, sharing the pattern.

        Examples
        --------
        >>> psm.SparseMatrix([[1, 2], [0, 3]]).astype(np.float32).values
        array([1., 2., 3.], dtype=float32)
        """
        try:
            return self.converted(parse_cast(self.code, np.dtype(dtype)), self.ordinal)
        except Exception as error:
            raise named("astype", error) from None

    def to_device(self, device: str) -> SparseMatrix:
        """The same matrix on ``"cpu"``, ``"cuda"`` or ``"cuda:N"``.

        Examples
        --------
        >>> psm.SparseMatrix([[1, 2], [0, 3]]).to_device("cuda:0")
        SparseMatrix(shape=(2, 2), nnz=3, dtype=int64, device='cuda:0')
        """
        try:
            return self.converted(self.code, parse_device(device))
        except Exception as error:
            raise named("to_device", error) from None

    cdef SparseMatrix converted(self, int code, int device):
        if code == self.code and device == self.ordinal:
            return self
        return blank().fill(begin(None), self, code, device_name(device))

    def to_scipy(self):
        """A ``scipy.sparse.coo_array`` in entry order. 16-bit floats are widened to float32.

        Examples
        --------
        >>> psm.SparseMatrix([[1, 2], [0, 3]]).to_scipy().col
        array([0, 1, 1], dtype=int32)
        """
        return _entries.to_scipy(*self.host_entries("to_scipy"), self.shape)

    def to_dense(self):
        """A NumPy array, in which duplicates have been added up.

        Examples
        --------
        >>> psm.SparseMatrix([[1, 2], [0, 3]]).T.to_dense()
        array([[1, 0],
               [2, 3]])
        """
        return _entries.to_dense(*self.host_entries("to_dense"), self.shape)

    def __reduce__(self):
        state = _entries.PICKLE_VERSION, *self.host_entries("pickle"), self.shape, self.device
        return _entries.unpickle, state

    def __repr__(self) -> str:
        return (f"SparseMatrix(shape={self.shape}, nnz={self.count}, "
                f"dtype={dtype_name(self.code)}, device={self.device!r})")

    cdef Dense vector(self, psm_dtype code, int device):
        """An uninitialised array with one element for each entry."""
        cdef psm_array like
        like.dtype, like.ndim, like.shape[0] = code, 1, self.count
        return allocate(&like, device)

    cdef int write_entries(self, const psm_array* rows, const psm_array* columns,
                           const psm_array* values) except -1:
        with nogil:
            status = capi.psm_matrix_entries(context_on(self.ordinal), self.view.matrix, rows,
                                             columns, values)
        return check(status)

    cdef tuple host_entries(self, str function):
        try:
            rows = self.vector(capi.PSM_INT32, PSM_CPU)
            columns = self.vector(capi.PSM_INT32, PSM_CPU)
            values = self.vector(self.code, PSM_CPU)
            self.write_entries(&rows.view, &columns.view, &values.view)
            return rows.owner, columns.owner, values.owner
        except Exception as error:
            raise named(function, error) from None


cdef SparseMatrix blank():
    return SparseMatrix.__new__(SparseMatrix, BLANK)
