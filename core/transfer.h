// Moves dense arrays between types, layouts and devices.
#pragma once

#include "core/array.h"

namespace psm {

// The queue of one call.
class Call {
 public:
  explicit Call(psm_context context);
  Queue& queue() const { return gpu_queue_ ? *gpu_queue_ : host_queue(); }

 private:
  std::unique_ptr<Queue> gpu_queue_;
};

std::string device_text(int device);

// A new row-major array on the queue's device, but see pack_strides for `outermost`.
Array allocate_like(Queue& queue, const psm_array& shape, psm_dtype dtype, int outermost = 0);
Array allocate_vector(Queue& queue, int64_t length, psm_dtype dtype);
Array vector_view(const Buffer& buffer, int64_t length, psm_dtype dtype, int device);

// Each array is on the host or the queue's device. They have one shape and do not overlap.
void copy(Queue& queue, const psm_array& from, const psm_array& to, bool conjugate = false);
// A row-major copy on the queue's device.
Array copy_of(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate = false);

// Whether kernels of type `dtype` on the queue's device can use `x` where it is.
bool is_usable(const Queue& queue, const psm_array& x, psm_dtype dtype);
// `x` itself if it is usable, else a copy that is.
Array usable(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate = false);
// The same, and contiguous, for a 1-D array.
Array usable_vector(Queue& queue, const psm_array& x, psm_dtype dtype, bool conjugate = false);

}  // namespace psm
