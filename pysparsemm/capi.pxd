# The C interface of pysparsemm, for Cython. psm.h documents each name.
#
#     from pysparsemm cimport capi
#
#     capi.check_abi(capi.PSM_ABI_VERSION)
#
#     cdef int multiply(const capi.psm_sparse* a, const capi.psm_array* b,
#                       const capi.psm_array* out) noexcept nogil:
#         cdef capi.psm_context cpu = capi.psm_context(capi.PSM_CPU, NULL)
#         return capi.psm_spmm(cpu, a, b, NULL, out)
#
# Compile with pysparsemm.get_include() on the include path. There is nothing to link.

from libc.stdint cimport int32_t, int64_t, uint32_t


cdef extern from "psm.h":
    enum:
        PSM_ABI_VERSION
        PSM_MAX_AXES
        PSM_CPU

    ctypedef enum psm_status:
        PSM_OK, PSM_VALUE_ERROR, PSM_TYPE_ERROR, PSM_INDEX_ERROR, PSM_MEMORY_ERROR
        PSM_RUNTIME_ERROR

    ctypedef enum psm_dtype:
        PSM_BOOL, PSM_INT8, PSM_INT16, PSM_INT32, PSM_INT64
        PSM_UINT8, PSM_UINT16, PSM_UINT32, PSM_UINT64
        PSM_FLOAT16, PSM_BFLOAT16, PSM_FLOAT32, PSM_FLOAT64, PSM_COMPLEX64, PSM_COMPLEX128

    ctypedef enum psm_format:
        PSM_CSR, PSM_CSC, PSM_COO

    ctypedef enum psm_reduce:
        PSM_SUM, PSM_MEAN, PSM_MAX, PSM_MIN, PSM_PROD

    ctypedef struct psm_context:
        int32_t device
        void* stream

    ctypedef struct psm_buffer

    ctypedef struct psm_array:
        void* data
        psm_buffer* buffer
        psm_dtype dtype
        int32_t byte_swapped
        int32_t device
        int32_t ndim
        int64_t shape[PSM_MAX_AXES]
        int64_t strides[PSM_MAX_AXES]

    ctypedef struct psm_matrix

    ctypedef struct psm_sparse:
        const psm_matrix* matrix
        psm_format format
        int64_t rows, columns
        const psm_array* major
        const psm_array* minor
        const psm_array* values

    ctypedef struct psm_matrix_info:
        int64_t rows, columns, nnz
        int64_t bytes
        psm_dtype dtype
        int32_t device

    ctypedef struct psm_scalar:
        double real, imag
        int64_t integer
        int32_t is_integer

    ctypedef struct psm_spmm_options:
        int32_t adjoint_a, adjoint_b
        int32_t dense_first
        psm_reduce reduce
        psm_scalar alpha, beta

    ctypedef struct psm_matmul_options:
        int32_t adjoint_a, adjoint_b
        psm_scalar alpha, beta

    ctypedef struct psm_axis_pairs:
        int32_t count
        int32_t a[PSM_MAX_AXES]
        int32_t b[PSM_MAX_AXES]

    ctypedef struct psm_reduce_options:
        psm_reduce reduce
        uint32_t axes
        int32_t keepdims

ctypedef void (*psm_release)(void* owner) noexcept nogil

# Raises ImportError if the installed library has another version. Call it as your module loads.
cdef int check_abi(int32_t version) except -1

# Library
cdef int32_t psm_abi_version() noexcept nogil
cdef const char* psm_last_error() noexcept nogil
cdef psm_status psm_set_num_threads(int32_t count) noexcept nogil
cdef int32_t psm_get_num_threads() noexcept nogil
cdef const char* psm_cpu_isa() noexcept nogil
cdef const char* psm_cuda_architectures() noexcept nogil

# Operations
cdef psm_status psm_spmm(psm_context context, const psm_sparse* a, const psm_array* b,
                         const psm_spmm_options* options, const psm_array* out) noexcept nogil
cdef psm_status psm_spmm_shape(const psm_sparse* a, const psm_array* b,
                               const psm_spmm_options* options, psm_array* result) noexcept nogil
cdef psm_status psm_matmul(psm_context context, const psm_array* a, const psm_array* b,
                           const psm_matmul_options* options, const psm_array* out) noexcept nogil
cdef psm_status psm_matmul_shape(const psm_array* a, const psm_array* b,
                                 const psm_matmul_options* options,
                                 psm_array* result) noexcept nogil
cdef psm_status psm_tensordot(psm_context context, const psm_array* a, const psm_array* b,
                              const psm_axis_pairs* axes, const psm_array* out) noexcept nogil
cdef psm_status psm_tensordot_shape(const psm_array* a, const psm_array* b,
                                    const psm_axis_pairs* axes, psm_array* result) noexcept nogil
cdef psm_status psm_sddmm(psm_context context, const psm_sparse* a, const psm_array* x,
                          const psm_array* y, const psm_array* out) noexcept nogil
cdef psm_status psm_sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y,
                                psm_array* result) noexcept nogil
cdef psm_status psm_reduce_axes(psm_context context, const psm_array* x,
                                psm_reduce_options options, const psm_array* out) noexcept nogil
cdef psm_status psm_reduce_axes_shape(const psm_array* x, psm_reduce_options options,
                                      psm_array* result) noexcept nogil
cdef psm_status psm_index_select(psm_context context, const psm_array* x, int32_t axis,
                                 const psm_array* index, const psm_array* out) noexcept nogil
cdef psm_status psm_index_select_shape(const psm_array* x, int32_t axis, const psm_array* index,
                                       psm_array* result) noexcept nogil
cdef psm_status psm_index_add(psm_context context, const psm_array* x, int32_t axis,
                              const psm_array* index, const psm_array* source, psm_scalar alpha,
                              const psm_array* out) noexcept nogil
cdef psm_status psm_index_copy(psm_context context, const psm_array* x, int32_t axis,
                               const psm_array* index, const psm_array* source,
                               const psm_array* out) noexcept nogil
cdef psm_status psm_index_fill(psm_context context, const psm_array* x, int32_t axis,
                               const psm_array* index, psm_scalar value,
                               const psm_array* out) noexcept nogil
cdef psm_status psm_copy(psm_context context, const psm_array* x,
                         const psm_array* out) noexcept nogil

# Sparse matrices
cdef psm_status psm_matrix_new(psm_context context, const psm_sparse* a, psm_dtype dtype,
                               psm_matrix** result) noexcept nogil
cdef psm_status psm_matrix_from_dense(psm_context context, const psm_array* a, psm_dtype dtype,
                                      psm_matrix** result) noexcept nogil
cdef psm_status psm_matrix_with_values(psm_context context, const psm_matrix* a,
                                       const psm_array* values, psm_matrix** result) noexcept nogil
cdef psm_status psm_matrix_transpose(const psm_matrix* a, int32_t conjugate,
                                     psm_matrix** result) noexcept nogil
cdef psm_status psm_matrix_entries(psm_context context, const psm_matrix* a, const psm_array* rows,
                                   const psm_array* columns,
                                   const psm_array* values) noexcept nogil
cdef psm_status psm_matrix_describe(const psm_matrix* a, psm_matrix_info* info) noexcept nogil
cdef void psm_matrix_free(psm_matrix* a) noexcept nogil

# GPUs
cdef int32_t psm_gpu_count() noexcept nogil
cdef psm_status psm_current_gpu(int32_t* device) noexcept nogil
cdef psm_status psm_pointer_device(const void* data, int32_t* device) noexcept nogil
cdef psm_status psm_stream_wait(psm_context context, void* waiter) noexcept nogil
cdef psm_status psm_synchronize_stream(psm_context context) noexcept nogil
cdef psm_status psm_synchronize(int32_t device) noexcept nogil
cdef psm_status psm_memory_stats(int32_t device, int64_t* in_use, int64_t* cached) noexcept nogil
cdef psm_status psm_trim_memory(int32_t device) noexcept nogil
cdef psm_status psm_array_allocate(psm_context context, psm_array* array) noexcept nogil
cdef psm_status psm_buffer_wrap(psm_context context, int64_t bytes, psm_release release,
                                void* owner, psm_buffer** result) noexcept nogil
cdef psm_status psm_buffer_export(psm_context context, psm_buffer* buffer,
                                  int32_t any_stream) noexcept nogil
cdef void psm_buffer_free(psm_buffer* buffer) noexcept nogil
