// Small tools for kernels that walk arrays of any number of axes.
#pragma once

#include "core/error.h"
#include "core/strided_jobs.h"
#include "cuda/launch.cuh"

namespace psm::gpu {

// Eight elements at most: more would only lengthen the code and use up registers.
template <class T>
constexpr int kPackLength = std::min(kVectorLength<T>, 8);

// The bits that are set in any stride of the first `count` axes, to find their common alignment.
inline uint64_t stride_bits(const Axes& axes, End end, int count) {
  uint64_t bits = 0;
  for (int axis = 0; axis < count; ++axis) bits |= axes[axis].strides[end];
  return bits;
}

inline uint64_t address_bits(const void* address) { return reinterpret_cast<uintptr_t>(address); }

inline unsigned block_count(int64_t blocks) {
  if (blocks > INT32_MAX) fail(PSM_VALUE_ERROR, "the arrays are too large for a GPU");
  return blocks;
}

}  // namespace psm::gpu
