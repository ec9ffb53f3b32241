/* The C interface of pysparsemm.
 *
 * Every function may be called from any thread. One that returns psm_status has written nothing
 * when it refuses its input, and leaves the reason in psm_last_error(). Work on a GPU is queued on
 * the context's stream; a call waits only to check indices or to fill a host array. */
#ifndef PSM_H
#define PSM_H

#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#define PSM_INT_BASED : int /* So that C++ can hold, and refuse, any code. */
#else
#define PSM_INT_BASED
#endif

#define PSM_ABI_VERSION 1
#define PSM_MAX_AXES 32
#define PSM_CPU (-1) /* Devices are PSM_CPU or a CUDA ordinal. */

typedef enum psm_status PSM_INT_BASED {
  PSM_OK = 0,
  PSM_VALUE_ERROR,
  PSM_TYPE_ERROR,
  PSM_INDEX_ERROR,
  PSM_MEMORY_ERROR,
  PSM_RUNTIME_ERROR
} psm_status;

typedef enum psm_dtype PSM_INT_BASED {
  PSM_BOOL = 0,
  PSM_INT8,
  PSM_INT16,
  PSM_INT32,
  PSM_INT64,
  PSM_UINT8,
  PSM_UINT16,
  PSM_UINT32,
  PSM_UINT64,
  PSM_FLOAT16,
  PSM_BFLOAT16,
  PSM_FLOAT32,
  PSM_FLOAT64,
  PSM_COMPLEX64,
  PSM_COMPLEX128
} psm_dtype;

typedef enum psm_format PSM_INT_BASED { PSM_CSR = 0, PSM_CSC, PSM_COO } psm_format;
/* PSM_PROD is for psm_reduce_axes alone. */
typedef enum psm_reduce PSM_INT_BASED {
  PSM_SUM = 0,
  PSM_MEAN,
  PSM_MAX,
  PSM_MIN,
  PSM_PROD
} psm_reduce;

/* Where a call runs. Host operands of a GPU call are copied in and out. */
typedef struct psm_context {
  int32_t device;
  void* stream; /* A cudaStream_t; NULL is CUDA's default stream. */
} psm_context;

/* GPU memory whose uses are ordered across streams, and which outlives the work queued on it. */
typedef struct psm_buffer psm_buffer;

/* A dense array of any strides and alignment. It owns nothing. */
typedef struct psm_array {
  void* data;
  psm_buffer* buffer; /* Holds `data`. With NULL, stream order and lifetime are the caller's. */
  psm_dtype dtype;
  int32_t byte_swapped;
  int32_t device;
  int32_t ndim;
  int64_t shape[PSM_MAX_AXES];
  int64_t strides[PSM_MAX_AXES]; /* In bytes. */
} psm_array;

/* An immutable sparse matrix that owns its data and is prepared for products. */
typedef struct psm_matrix psm_matrix;

/* A sparse operand: `matrix` if it is not NULL, else arrays that are checked on every call. */
typedef struct psm_sparse {
  const psm_matrix* matrix;
  psm_format format;
  int64_t rows, columns;
  const psm_array* major; /* CSR and CSC: indptr. COO: rows. Any integer type. */
  const psm_array* minor; /* CSR and CSC: indices. COO: columns. Any integer type. */
  const psm_array* values;
} psm_sparse;

typedef struct psm_matrix_info {
  int64_t rows, columns, nnz;
  int64_t bytes; /* All that it holds now, shared parts and any kept transpose included. */
  psm_dtype dtype;
  int32_t device;
} psm_matrix_info;

/* A number. Integer results use `integer` if `is_integer` is set, so that it stays exact. */
typedef struct psm_scalar {
  double real, imag;
  int64_t integer;
  int32_t is_integer;
} psm_scalar;

typedef struct psm_spmm_options {
  int32_t adjoint_a, adjoint_b;
  int32_t dense_first; /* op(b) @ op(a) in place of op(a) @ op(b). */
  psm_reduce reduce;
  psm_scalar alpha, beta;
} psm_spmm_options;

typedef struct psm_matmul_options {
  int32_t adjoint_a, adjoint_b;
  psm_scalar alpha, beta;
} psm_matmul_options;

/* Axis a[i] of one array goes with axis b[i] of another. Negative axes count from the end. */
typedef struct psm_axis_pairs {
  int32_t count;
  int32_t a[PSM_MAX_AXES], b[PSM_MAX_AXES];
} psm_axis_pairs;

typedef struct psm_reduce_options {
  psm_reduce reduce;
  uint32_t axes; /* Bit i is set to reduce axis i. */
  int32_t keepdims;
} psm_reduce_options;

/* ---- Library ---- */

int32_t psm_abi_version(void);
/* Why this thread's last failed call failed. Valid until its next failure. */
const char* psm_last_error(void);
psm_status psm_set_num_threads(int32_t count);
int32_t psm_get_num_threads(void);
/* The instruction set of the CPU kernels in use. */
const char* psm_cpu_isa(void);
/* The GPU architectures compiled in; empty in a CPU-only build. */
const char* psm_cuda_architectures(void);

/* ---- Operations ----
 * The type of `out` is the type of the computation; other operands are converted to it. `out` may
 * overlap an input. Each `_shape` function checks shapes and sets result->ndim and ->shape alone.
 */

/* out = alpha * op(a) @ op(b) + beta * out. NULL options give a @ b. */
psm_status psm_spmm(psm_context context, const psm_sparse* a, const psm_array* b,
                    const psm_spmm_options* options, const psm_array* out);
psm_status psm_spmm_shape(const psm_sparse* a, const psm_array* b, const psm_spmm_options* options,
                          psm_array* result);

/* The same for dense operands, with the batches and vectors of numpy.matmul. */
psm_status psm_matmul(psm_context context, const psm_array* a, const psm_array* b,
                      const psm_matmul_options* options, const psm_array* out);
psm_status psm_matmul_shape(const psm_array* a, const psm_array* b,
                            const psm_matmul_options* options, psm_array* result);

/* out = the sum of a * b over each pair of axes, as in numpy.tensordot. */
psm_status psm_tensordot(psm_context context, const psm_array* a, const psm_array* b,
                         const psm_axis_pairs* axes, const psm_array* out);
psm_status psm_tensordot_shape(const psm_array* a, const psm_array* b, const psm_axis_pairs* axes,
                               psm_array* result);

/* out[e] = sum(x[i] * y[j]) for each entry e = (i, j) of a. */
psm_status psm_sddmm(psm_context context, const psm_sparse* a, const psm_array* x,
                     const psm_array* y, const psm_array* out);
psm_status psm_sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y,
                           psm_array* result);

/* As NumPy's sum, prod, mean, max or min, with the type of `out` as its `dtype`. */
psm_status psm_reduce_axes(psm_context context, const psm_array* x, psm_reduce_options options,
                           const psm_array* out);
psm_status psm_reduce_axes_shape(const psm_array* x, psm_reduce_options options, psm_array* result);

/* Operations on the slices of `x` along `axis` that a 1-D `index` names. Both may count from the
 * end. `out` has the type of `x`. The three that write touch only those slices if `out` is `x`.
 * Repeats accumulate in psm_index_add; in psm_index_copy the last wins. */
psm_status psm_index_select(psm_context context, const psm_array* x, int32_t axis,
                            const psm_array* index, const psm_array* out);
psm_status psm_index_select_shape(const psm_array* x, int32_t axis, const psm_array* index,
                                  psm_array* result);
psm_status psm_index_add(psm_context context, const psm_array* x, int32_t axis,
                         const psm_array* index, const psm_array* source, psm_scalar alpha,
                         const psm_array* out);
psm_status psm_index_copy(psm_context context, const psm_array* x, int32_t axis,
                          const psm_array* index, const psm_array* source, const psm_array* out);
psm_status psm_index_fill(psm_context context, const psm_array* x, int32_t axis,
                          const psm_array* index, psm_scalar value, const psm_array* out);

/* out = x, across types, layouts and devices. Each is on the host or the context's device. */
psm_status psm_copy(psm_context context, const psm_array* x, const psm_array* out);

/* ---- Sparse matrices ----
 * Each result is a new handle for psm_matrix_free. Handles share what they can. */

/* Copies `a` to the context's device with values of type `dtype`. A matrix keeps its pattern
 * where the device is the same, and may come from any device. */
psm_status psm_matrix_new(psm_context context, const psm_sparse* a, psm_dtype dtype,
                          psm_matrix** result);
/* The elements of a dense 2-D array that are not zero, in row-major order. */
psm_status psm_matrix_from_dense(psm_context context, const psm_array* a, psm_dtype dtype,
                                 psm_matrix** result);
/* The same pattern with other values, given in entry order. It takes their type. */
psm_status psm_matrix_with_values(psm_context context, const psm_matrix* a, const psm_array* values,
                                  psm_matrix** result);
psm_status psm_matrix_transpose(const psm_matrix* a, int32_t conjugate, psm_matrix** result);
/* Writes the entries in entry order. Any of the three may be NULL. */
psm_status psm_matrix_entries(psm_context context, const psm_matrix* a, const psm_array* rows,
                              const psm_array* columns, const psm_array* values);
psm_status psm_matrix_describe(const psm_matrix* a, psm_matrix_info* info);
void psm_matrix_free(psm_matrix* a);

/* ---- GPUs ---- */

/* 0 where there is no driver, in a CPU-only build, and in a child forked after CUDA was used. */
int32_t psm_gpu_count(void);
/* Fails with the reason when no GPU can be used. */
psm_status psm_current_gpu(int32_t* device);
/* The GPU that holds `data`, or PSM_CPU for host memory. */
psm_status psm_pointer_device(const void* data, int32_t* device);
/* Makes the stream `waiter` wait for the work queued so far on the context's stream. */
psm_status psm_stream_wait(psm_context context, void* waiter);
psm_status psm_synchronize_stream(psm_context context);
psm_status psm_synchronize(int32_t device);
psm_status psm_memory_stats(int32_t device, int64_t* in_use, int64_t* cached);
psm_status psm_trim_memory(int32_t device);

/* Allocates from the pool for the shape and type of `array`; sets its other fields, row-major. */
psm_status psm_array_allocate(psm_context context, psm_array* array);
/* A buffer for someone else's memory, which is ready once the context's stream gets here.
 * `release(owner)` is called, inside some later call of this library and on any thread, once the
 * buffer is freed and all work on it is done. After a failure it is not called. `bytes` is about
 * what that would free: calls wait rather than hold up a great deal. */
psm_status psm_buffer_wrap(psm_context context, int64_t bytes, void (*release)(void* owner),
                           void* owner, psm_buffer** result);
/* Hands a buffer to another library: the context's stream waits for the work queued on it. Set
 * `any_stream` if that library may use it on a stream that the context does not name. */
psm_status psm_buffer_export(psm_context context, psm_buffer* buffer, int32_t any_stream);
void psm_buffer_free(psm_buffer* buffer);

#ifdef __cplusplus
}
#endif
#endif
