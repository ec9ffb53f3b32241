"""The one module that links the library. Other modules reach it through capi.pxd."""

# Declaring a function of capi.pxd as external exports the library's own, with no wrapper.
cdef extern from "psm.h" nogil:
    int32_t psm_abi_version()
    const char* psm_last_error()
    psm_status psm_set_num_threads(int32_t count)
    int32_t psm_get_num_threads()
    const char* psm_cpu_isa()
    const char* psm_cuda_architectures()

    psm_status psm_spmm(psm_context context, const psm_sparse* a, const psm_array* b,
                        const psm_spmm_options* options, const psm_array* out)
    psm_status psm_spmm_shape(const psm_sparse* a, const psm_array* b,
                              const psm_spmm_options* options, psm_array* result)
    psm_status psm_matmul(psm_context context, const psm_array* a, const psm_array* b,
                          const psm_matmul_options* options, const psm_array* out)
    psm_status psm_matmul_shape(const psm_array* a, const psm_array* b,
                                const psm_matmul_options* options, psm_array* result)
    psm_status psm_tensordot(psm_context context, const psm_array* a, const psm_array* b,
                             const psm_axis_pairs* axes, const psm_array* out)
    psm_status psm_tensordot_shape(const psm_array* a, const psm_array* b,
                                   const psm_axis_pairs* axes, psm_array* result)
    psm_status psm_sddmm(psm_context context, const psm_sparse* a, const psm_array* x,
                         const psm_array* y, const psm_array* out)
    psm_status psm_sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y,
                               psm_array* result)
    psm_status psm_reduce_axes(psm_context context, const psm_array* x,
                               psm_reduce_options options, const psm_array* out)
    psm_status psm_reduce_axes_shape(const psm_array* x, psm_reduce_options options,
                                     psm_array* result)
    psm_status psm_index_select(psm_context context, const psm_array* x, int32_t axis,
                                const psm_array* index, const psm_array* out)
    psm_status psm_index_select_shape(const psm_array* x, int32_t axis, const psm_array* index,
                                      psm_array* result)
    psm_status psm_index_add(psm_context context, const psm_array* x, int32_t axis,
                             const psm_array* index, const psm_array* source, psm_scalar alpha,
                             const psm_array* out)
    psm_status psm_index_copy(psm_context context, const psm_array* x, int32_t axis,
                              const psm_array* index, const psm_array* source,
                              const psm_array* out)
    psm_status psm_index_fill(psm_context context, const psm_array* x, int32_t axis,
                              const psm_array* index, psm_scalar value,
                              const psm_array* out)
    psm_status psm_copy(psm_context context, const psm_array* x, const psm_array* out)

    psm_status psm_matrix_new(psm_context context, const psm_sparse* a, psm_dtype dtype,
                              psm_matrix** result)
    psm_status psm_matrix_from_dense(psm_context context, const psm_array* a, psm_dtype dtype,
                                     psm_matrix** result)
    psm_status psm_matrix_with_values(psm_context context, const psm_matrix* a,
                                      const psm_array* values, psm_matrix** result)
    psm_status psm_matrix_transpose(const psm_matrix* a, int32_t conjugate, psm_matrix** result)
    psm_status psm_matrix_entries(psm_context context, const psm_matrix* a, const psm_array* rows,
                                  const psm_array* columns, const psm_array* values)
    psm_status psm_matrix_describe(const psm_matrix* a, psm_matrix_info* info)
    void psm_matrix_free(psm_matrix* a)

    int32_t psm_gpu_count()
    psm_status psm_current_gpu(int32_t* device)
    psm_status psm_pointer_device(const void* data, int32_t* device)
    psm_status psm_stream_wait(psm_context context, void* waiter)
    psm_status psm_synchronize_stream(psm_context context)
    psm_status psm_synchronize(int32_t device)
    psm_status psm_memory_stats(int32_t device, int64_t* in_use, int64_t* cached)
    psm_status psm_trim_memory(int32_t device)
    psm_status psm_array_allocate(psm_context context, psm_array* array)
    psm_status psm_buffer_wrap(psm_context context, int64_t bytes, psm_release release, void* owner,
                               psm_buffer** result)
    psm_status psm_buffer_export(psm_context context, psm_buffer* buffer, int32_t any_stream)
    void psm_buffer_free(psm_buffer* buffer)


cdef int check_abi(int32_t version) except -1:
    if version != PSM_ABI_VERSION:
        raise ImportError(f"this module was built for version {version} of the C interface of "
                          "pysparsemm, but the installed pysparsemm has version "
                          f"{<int>PSM_ABI_VERSION}: build the module again")
    return 0
