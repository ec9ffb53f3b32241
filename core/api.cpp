// The functions of psm.h. No exception passes this file.
#include <cstdio>
#include <new>

#include "core/error.h"
#include "core/gpu.h"
#include "core/matrix.h"
#include "core/operands.h"
#include "core/operations.h"

using namespace psm;

namespace {

// Fixed, so that running out of memory can be reported too.
thread_local char last_error[1024];

constexpr psm_spmm_options kPlainProduct{0, 0, 0, PSM_SUM, {1, 0, 1, 1}, {0, 0, 0, 1}};

psm_status report(psm_status status, const char* message) {
  std::snprintf(last_error, sizeof last_error, "%s", message);
  return status;
}

template <class Body>
psm_status guarded(Body&& body) {
  try {
    body();
    return PSM_OK;
  } catch (const Error& error) {
    return report(error.status, error.what());
  } catch (const std::bad_alloc&) {
    return report(PSM_MEMORY_ERROR, "out of memory on the host");
  } catch (const std::exception& error) {
    return report(PSM_RUNTIME_ERROR, error.what());
  }
}

template <class Body>
psm_status on_queue(psm_context context, Body&& body) {
  return guarded([&] { body(Call(context).queue()); });
}

template <class T>
T& required(T* pointer, const char* name) {
  if (!pointer) fail(PSM_VALUE_ERROR, name, " is NULL");
  return *pointer;
}

}  // namespace

int32_t psm_abi_version() { return PSM_ABI_VERSION; }
const char* psm_last_error() { return last_error; }
int32_t psm_get_num_threads() { return thread_count(); }
const char* psm_cpu_isa() { return instruction_set(); }
const char* psm_cuda_architectures() { return gpu::architectures(); }

psm_status psm_set_num_threads(int32_t count) {
  return guarded([&] {
    if (count < 1) fail(PSM_VALUE_ERROR, "n must be at least 1, but is ", count);
    set_thread_count(count);
  });
}

psm_status psm_spmm(psm_context context, const psm_sparse* a, const psm_array* b,
                    const psm_spmm_options* options, const psm_array* out) {
  return on_queue(
      context, [&](Queue& queue) { spmm(queue, a, b, options ? *options : kPlainProduct, out); });
}

psm_status psm_spmm_shape(const psm_sparse* a, const psm_array* b, const psm_spmm_options* options,
                          psm_array* result) {
  return guarded(
      [&] { spmm_shape(a, b, options ? *options : kPlainProduct, required(result, "result")); });
}

psm_status psm_matmul(psm_context context, const psm_array* a, const psm_array* b,
                      const psm_matmul_options* options, const psm_array* out) {
  return on_queue(
      context, [&](Queue& queue) { matmul(queue, a, b, options ? *options : kPlainMatmul, out); });
}

psm_status psm_matmul_shape(const psm_array* a, const psm_array* b,
                            const psm_matmul_options* options, psm_array* result) {
  return guarded(
      [&] { matmul_shape(a, b, options ? *options : kPlainMatmul, required(result, "result")); });
}

psm_status psm_tensordot(psm_context context, const psm_array* a, const psm_array* b,
                         const psm_axis_pairs* axes, const psm_array* out) {
  return on_queue(context,
                  [&](Queue& queue) { tensordot(queue, a, b, required(axes, "axes"), out); });
}

psm_status psm_tensordot_shape(const psm_array* a, const psm_array* b, const psm_axis_pairs* axes,
                               psm_array* result) {
  return guarded(
      [&] { tensordot_shape(a, b, required(axes, "axes"), required(result, "result")); });
}

psm_status psm_sddmm(psm_context context, const psm_sparse* a, const psm_array* x,
                     const psm_array* y, const psm_array* out) {
  return on_queue(context, [&](Queue& queue) { sddmm(queue, a, x, y, out); });
}

psm_status psm_sddmm_shape(const psm_sparse* a, const psm_array* x, const psm_array* y,
                           psm_array* result) {
  return guarded([&] { sddmm_shape(a, x, y, required(result, "result")); });
}

psm_status psm_reduce_axes(psm_context context, const psm_array* x, psm_reduce_options options,
                           const psm_array* out) {
  return on_queue(context, [&](Queue& queue) { reduce(queue, x, options, out); });
}

psm_status psm_reduce_axes_shape(const psm_array* x, psm_reduce_options options,
                                 psm_array* result) {
  return guarded([&] { reduce_shape(x, options, required(result, "result")); });
}

psm_status psm_index_select(psm_context context, const psm_array* x, int32_t axis,
                            const psm_array* index, const psm_array* out) {
  return on_queue(context, [&](Queue& queue) { index_select(queue, x, axis, index, out); });
}

psm_status psm_index_select_shape(const psm_array* x, int32_t axis, const psm_array* index,
                                  psm_array* result) {
  return guarded([&] { index_select_shape(x, axis, index, required(result, "result")); });
}

psm_status psm_index_add(psm_context context, const psm_array* x, int32_t axis,
                         const psm_array* index, const psm_array* source, psm_scalar alpha,
                         const psm_array* out) {
  return on_queue(context, [&](Queue& queue) {
    index_write(queue, IndexOperation::add, x, axis, index, source, alpha, out);
  });
}

psm_status psm_index_copy(psm_context context, const psm_array* x, int32_t axis,
                          const psm_array* index, const psm_array* source, const psm_array* out) {
  return on_queue(context, [&](Queue& queue) {
    index_write(queue, IndexOperation::copy, x, axis, index, source, {}, out);
  });
}

psm_status psm_index_fill(psm_context context, const psm_array* x, int32_t axis,
                          const psm_array* index, psm_scalar value, const psm_array* out) {
  return on_queue(context, [&](Queue& queue) {
    index_write(queue, IndexOperation::fill, x, axis, index, nullptr, value, out);
  });
}

psm_status psm_copy(psm_context context, const psm_array* x, const psm_array* out) {
  return on_queue(context, [&](Queue& queue) {
    accept_input(queue, checked(x, "x"), "x");
    accept_output(queue, checked(out, "out"), *x, "out");
    copy(queue, may_overlap(*x, *out) ? copy_of(queue, *x, x->dtype) : Array(*x), *out);
  });
}

psm_status psm_matrix_new(psm_context context, const psm_sparse* a, psm_dtype dtype,
                          psm_matrix** result) {
  return on_queue(context, [&](Queue& queue) {
    psm_matrix*& handle = required(result, "result");
    handle = new Matrix(new_matrix(queue, a, dtype));
  });
}

psm_status psm_matrix_from_dense(psm_context context, const psm_array* a, psm_dtype dtype,
                                 psm_matrix** result) {
  return on_queue(context, [&](Queue& queue) {
    psm_matrix*& handle = required(result, "result");
    handle = new Matrix(matrix_from_dense(queue, checked(a, "a"), dtype));
  });
}

psm_status psm_matrix_with_values(psm_context context, const psm_matrix* a, const psm_array* values,
                                  psm_matrix** result) {
  return on_queue(context, [&](Queue& queue) {
    psm_matrix*& handle = required(result, "result");
    handle = new Matrix(with_values(queue, required(a, "a"), checked(values, "values")));
  });
}

psm_status psm_matrix_transpose(const psm_matrix* a, int32_t conjugate, psm_matrix** result) {
  return guarded([&] {
    psm_matrix*& handle = required(result, "result");
    handle = new Matrix(required(a, "a"));
    handle->transposed ^= true;
    handle->conjugated ^= conjugate != 0;
  });
}

psm_status psm_matrix_entries(psm_context context, const psm_matrix* a, const psm_array* rows,
                              const psm_array* columns, const psm_array* values) {
  return on_queue(context, [&](Queue& queue) {
    write_entries(queue, required(a, "a"), rows, columns, values);
  });
}

psm_status psm_matrix_describe(const psm_matrix* a, psm_matrix_info* info) {
  return guarded([&] {
    const SparseShape shape = required(a, "a").shape();
    required(info, "info") = {shape.rows, shape.columns, shape.nnz,
                              a->bytes(), shape.dtype,   a->pattern->device};
  });
}

void psm_matrix_free(psm_matrix* a) { delete a; }

int32_t psm_gpu_count() { return gpu::count(); }

psm_status psm_current_gpu(int32_t* device) {
  return guarded([&] { required(device, "device") = gpu::current(); });
}

psm_status psm_pointer_device(const void* data, int32_t* device) {
  return guarded([&] { required(device, "device") = gpu::device_of(data); });
}

psm_status psm_stream_wait(psm_context context, void* waiter) {
  return guarded([&] { gpu::stream_wait(context, waiter); });
}

psm_status psm_synchronize_stream(psm_context context) {
  return on_queue(context, [](Queue& queue) { queue.finish(); });
}

psm_status psm_synchronize(int32_t device) {
  return guarded([&] {
    if (device != PSM_CPU) gpu::synchronize(device);
  });
}

psm_status psm_memory_stats(int32_t device, int64_t* in_use, int64_t* cached) {
  return guarded([&] {
    required(in_use, "in_use") = required(cached, "cached") = 0;
    if (device != PSM_CPU) gpu::memory_stats(device, *in_use, *cached);
  });
}

psm_status psm_trim_memory(int32_t device) {
  return guarded([&] {
    if (device != PSM_CPU) gpu::trim_memory(device);
  });
}

psm_status psm_array_allocate(psm_context context, psm_array* array) {
  return guarded([&] {
    psm_array& x = required(array, "array");
    check_shape(x, "array");
    const int64_t bytes = packed_bytes(x);
    x.buffer = new psm_buffer{context.device == PSM_CPU ? host_queue().allocate(bytes)
                                                        : gpu::allocate_result(context, bytes)};
    x.data = x.buffer->memory->data;
    x.byte_swapped = false;
    x.device = context.device;
    pack_strides(x);
  });
}

psm_status psm_buffer_wrap(psm_context context, int64_t bytes, void (*release)(void* owner),
                           void* owner, psm_buffer** result) {
  return guarded([&] {
    psm_buffer*& handle = required(result, "result");
    if (bytes < 0) fail(PSM_VALUE_ERROR, "bytes is ", bytes);
    handle = new psm_buffer{gpu::wrap(context, bytes, release, owner)};
  });
}

psm_status psm_buffer_export(psm_context context, psm_buffer* buffer, int32_t any_stream) {
  return guarded(
      [&] { gpu::export_buffer(context, required(buffer, "buffer").memory, any_stream); });
}

void psm_buffer_free(psm_buffer* buffer) { delete buffer; }
