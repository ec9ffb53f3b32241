#include "core/transfer.h"

#include <algorithm>

#include "core/alignment.h"
#include "core/error.h"
#include "core/gpu.h"

namespace psm {
namespace {

// Integers of one width differ only in how they are read, and wrap alike.
bool same_bits(psm_dtype x, psm_dtype y) {
  return x == y || (kind_of(x) == Kind::integer && kind_of(y) == Kind::integer &&
                    item_size(x) == item_size(y));
}

void convert(Queue& queue, const psm_array& from, const psm_array& to, bool conjugate) {
  const Axes axes = fold_axes(from, to);
  const auto side = [](const psm_array& x) {
    return Strided{static_cast<char*>(x.data), x.dtype, x.byte_swapped != 0, {}};
  };
  Conversion job{axes.count, {}, side(from), side(to), conjugate};
  for (int i = 0; i < axes.count; ++i) {
    job.shape[i] = axes[i].length;
    job.from.strides[i] = axes[i].strides[kFrom], job.to.strides[i] = axes[i].strides[kTo];
  }
  queue.convert(job);
}

// Whether moving one run of bytes is the whole copy.
bool is_byte_copy(const psm_array& from, const psm_array& to, bool conjugate) {
  const Axes axes = fold_axes(from, to);
  return !conjugate && same_bits(from.dtype, to.dtype) && !from.byte_swapped == !to.byte_swapped &&
         axes.count == 1 && axes[0].strides[kFrom] == item_size(to.dtype) &&
         axes[0].strides[kTo] == axes[0].strides[kFrom];
}

// A GPU array laid out exactly as the block `host` is, so that one transfer connects the two.
Array mirror(Queue& queue, const psm_array& host) {
  Array result(host, queue.allocate(packed_bytes(host)));
  result.data = result.owner->data;
  result.buffer = nullptr;
  result.device = queue.device;
  return result;
}

}  // namespace

Call::Call(psm_context context) {
  if (context.device != PSM_CPU) gpu_queue_ = gpu::open_queue(context);
}

std::string device_text(int device) { return device == PSM_CPU ? "cpu" : text("cuda:", device); }

Array allocate_like(Queue& queue, const psm_array& shape, psm_dtype dtype, int outermost) {
  Array layout(shape);
  layout.dtype = dtype;
  layout.byte_swapped = false;
  pack_strides(layout, outermost);
  return mirror(queue, layout);
}

Array allocate_vector(Queue& queue, int64_t length, psm_dtype dtype) {
  return mirror(queue, vector_view(static_cast<void*>(nullptr), length, dtype, queue.device));
}

Array vector_view(const Buffer& buffer, int64_t length, psm_dtype dtype, int device) {
  return {vector_view(buffer->data, length, dtype, device), buffer};
}

void copy(Queue& queue, const psm_array& from, const psm_array& to, bool conjugate) {
  if (size_of(to) == 0) return;
  conjugate &= kind_of(from.dtype) == Kind::complex;
  if (from.device == to.device) {
    return convert(to.device == PSM_CPU ? host_queue() : queue, from, to, conjugate);
  }
  const bool uploading = from.device == PSM_CPU;
  if (is_byte_copy(from, to, conjugate)) {
    if (uploading) return queue.upload(from.data, to.data, packed_bytes(to));
    return queue.download(from.data, to.data, packed_bytes(to));
  }
  // The GPU converts, as it is the faster; the host only closes the gaps in its own array.
  const psm_array& host = uploading ? from : to;
  const Array middle =
      is_block(host) ? mirror(queue, host) : allocate_like(host_queue(), host, host.dtype);
  copy(queue, from, middle, conjugate && !uploading);
  copy(queue, middle, to, conjugate && uploading);
}

Array copy_of(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate) {
  Array result = allocate_like(queue, x, dtype);
  copy(queue, x, result, conjugate);
  return result;
}

bool is_usable(const Queue& queue, const psm_array& x, psm_dtype dtype) {
  return x.device == queue.device && same_bits(x.dtype, dtype) && is_native(x);
}

Array usable(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate) {
  conjugate &= kind_of(x.dtype) == Kind::complex;
  if (!conjugate && is_usable_once_aligned(queue, x, dtype)) return aligned(queue, x);
  return copy_of(queue, x, dtype, conjugate);
}

Array usable_vector(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate) {
  const bool contiguous = x.shape[0] <= 1 || x.strides[0] == item_size(x.dtype);
  return contiguous ? usable(queue, x, dtype, conjugate) : copy_of(queue, x, dtype, conjugate);
}

}  // namespace psm
