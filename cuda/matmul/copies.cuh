// Copies to shared memory that run while a block computes. Before Ampere they are plain copies.
#pragma once

#include "cuda/launch.cuh"

namespace psm::gpu {

__device__ inline uint32_t shared_address(const void* pointer) {
  return __cvta_generic_to_shared(pointer);
}

#define PSM_COPY(before, modifiers, after)                                                       \
  asm volatile(                                                                                  \
      "{ .reg .pred wanted, absent; setp.ne.u32 wanted, %3, 0; setp.eq.u32 absent, %4, "         \
      "0;\n" before "@wanted cp.async." modifiers ".L2::128B [%0], [%1], %2, absent" after "; }" \
      :                                                                                          \
      : "r"(shared_address(to) + at), "l"(static_cast<const char*>(from) + at), "n"(kBytes),     \
        "r"(+wanted), "r"(+present)                                                              \
      : "memory")

// If `wanted`, starts to copy `from`, or zeros if it is not `present`. It does not branch. Whole
// vectors bypass the L1 cache, and those that are kReadOnce are the first that the L2 cache drops.
template <bool kReadOnce = false, class W>
__device__ void start_copy(W* to, const void* from, bool wanted = true, bool present = true) {
#if __CUDA_ARCH__ >= 800
  constexpr int kBytes = alignof(W);  // A complex number is aligned only as its parts are.
#pragma unroll
  for (int at = 0; at < sizeof(W); at += kBytes) {
    if constexpr (kBytes < kVectorBytes) {
      PSM_COPY("", "ca.shared.global", "");
    } else if constexpr (kReadOnce) {
      PSM_COPY(".reg .b64 policy; createpolicy.fractional.L2::evict_first.b64 policy;\n",
               "cg.shared.global.L2::cache_hint", ", policy");
    } else {
      PSM_COPY("", "cg.shared.global", "");
    }
  }
#else
  if (wanted) *to = present ? *static_cast<const W*>(from) : W{};
#endif
}

__device__ inline void end_stage() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.commit_group;" ::: "memory");
#endif
}

// Waits until the whole block has finished all but the last kPending stages.
template <int kPending>
__device__ void await_stage() {
#if __CUDA_ARCH__ >= 800
  asm volatile("cp.async.wait_group %0;" : : "n"(kPending) : "memory");
#endif
  __syncthreads();
}

}  // namespace psm::gpu
