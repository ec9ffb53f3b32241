// Prefetching the rows of a dense operand.
#pragma once

#include "cpu/kernels/simd/vectors.h"

namespace psm::cpu::PSM_ISA {

// How many entries ahead kernels prefetch rows: about one trip to memory.
inline constexpr int kPrefetchDistance = 16;

// Every cache line of `Bytes` bytes at any alignment.
template <int Bytes>
PSM_INLINE void prefetch(const void* start) {
  PSM_UNROLL
  for (int i = 0; i < Bytes; i += kLineBytes) prefetch_line(static_cast<const char*>(start) + i);
  prefetch_line(static_cast<const char*>(start) + Bytes - 1);
}

}  // namespace psm::cpu::PSM_ISA
