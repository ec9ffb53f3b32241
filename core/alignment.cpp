#include "core/alignment.h"

#include <algorithm>
#include <span>

#include "core/transfer.h"

namespace psm {

// Whether a stride is a multiple of this, or of a part of it, chooses among a GPU's kernels.
constexpr int64_t kWidestLoadBytes = 16;

bool is_usable_once_aligned(const Queue& queue, const psm_array& x, psm_dtype dtype) {
  if (is_usable(queue, x, dtype)) return true;
  psm_array moved = x;
  moved.data = nullptr;
  return is_usable(queue, moved, dtype);
}

Array aligned_room(Queue& queue, const psm_array& x) {
  if ((reinterpret_cast<uintptr_t>(x.data) & (alignment_of(x.dtype) - 1)) == 0) return x;
  return allocate_in_order(queue, x, x.dtype, true);
}

Array aligned(Queue& queue, const psm_array& x) {
  Array result = aligned_room(queue, x);
  if (result.owner) copy_distinct(queue, x, result);
  return result;
}

Array allocate_in_order(Queue& queue, const psm_array& x, psm_dtype dtype, bool alike) {
  int order[PSM_MAX_AXES];
  for (int axis = 0; axis < x.ndim; ++axis) order[axis] = x.ndim - 1 - axis;
  std::stable_sort(order, order + x.ndim,
                   [&](int i, int j) { return std::abs(x.strides[i]) < std::abs(x.strides[j]); });
  int64_t steps[PSM_MAX_AXES] = {}, count = size_of(x) > 0, first = 0;
  int64_t gapless_stride = item_size(x.dtype);
  for (const int axis : std::span(order, x.ndim)) {
    const int64_t stride = x.strides[axis], length = x.shape[axis];
    if (stride == 0) continue;
    const bool imitates = alike && length > 1 && count > 0;
    if (imitates) {
      if (std::abs(stride) != gapless_stride) {
        const int64_t period = kWidestLoadBytes / item_size(dtype);
        count += ((std::abs(stride) / item_size(dtype) - count - 1) & (period - 1)) + 1;
      }
      gapless_stride = std::abs(stride) * length;
    }
    steps[axis] = imitates && stride < 0 ? -count : count;
    if (steps[axis] < 0) first += count * (length - 1);
    count *= length;
  }
  Array result = allocate_vector(queue, count, dtype);
  result.data = static_cast<char*>(result.data) + first * item_size(dtype);
  result.ndim = x.ndim;
  for (int axis = 0; axis < x.ndim; ++axis) {
    result.shape[axis] = x.shape[axis];
    result.strides[axis] = steps[axis] * item_size(dtype);
  }
  return result;
}

void copy_distinct(Queue& queue, psm_array from, psm_array to) {
  for (int axis = 0; axis < to.ndim; ++axis) {
    if (to.strides[axis] == 0 && to.shape[axis] > 1) from.shape[axis] = to.shape[axis] = 1;
  }
  copy(queue, from, to);
}

}  // namespace psm
