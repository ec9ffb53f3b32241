// Hopper's asynchronous instructions: barriers in shared memory, copies of whole boxes of a
// tensor, and products by a warpgroup of four warps.
#pragma once

#include <cuda.h>

#include <cuda/ptx>

#include "cuda/matmul/work.cuh"

namespace psm::gpu {

constexpr int kWarpgroup = 4 * kWarp;
// A box is 64 x 64 elements, so its rows are the 128 bytes that the hardware swizzles.
constexpr int kBoxSide = 64, kBoxRowBytes = 128, kBoxBytes = kBoxSide * kBoxRowBytes;
// The swizzle repeats after eight rows, and boxes must be aligned to that.
constexpr int kSwizzleBytes = 8 * kBoxRowBytes;
// One instruction adds 16 terms to 64 x 128 sums, of which each thread holds 64.
constexpr int kInstructionTerms = 16, kInstructionWidth = 128, kInstructionSums = 64;

struct alignas(kSwizzleBytes) Box {
  char bytes[kBoxBytes];
};

__device__ inline void await(uint64_t& barrier, uint32_t parity) {
  while (!cuda::ptx::mbarrier_try_wait_parity(&barrier, parity)) {
  }
}

// The box of an operand that starts at `side` and `depth`; zeros lie beyond its edges.
template <bool kAlongDepth>
__device__ void start_box(Box& box, const CUtensorMap& map, int side, int depth, int member,
                          uint64_t& barrier) {
  const int32_t corner[] = {kAlongDepth ? depth : side, kAlongDepth ? side : depth, member};
  cuda::ptx::cp_async_bulk_tensor(cuda::ptx::space_cluster, cuda::ptx::space_global, &box, &map,
                                  corner, &barrier);
}

// Tells a product where the terms of its `step` are, in `box` and the one after it.
template <bool kAlongDepth>
__device__ uint64_t describe(const Box& box, int step) {
  constexpr uint64_t kLayout =
      uint64_t{kBoxBytes / 16} << 16 | uint64_t{kSwizzleBytes / 16} << 32 | uint64_t{1} << 62;
  constexpr int kStepBytes = kInstructionTerms * (kAlongDepth ? 2 : kBoxRowBytes);
  return kLayout | (shared_address(&box) + step * kStepBytes) % (1 << 18) / 16;
}

#define PSM_4(i) "+f"(sums[i]), "+f"(sums[i + 1]), "+f"(sums[i + 2]), "+f"(sums[i + 3])
#define PSM_16(i) PSM_4(i), PSM_4(i + 4), PSM_4(i + 8), PSM_4(i + 12)
#define PSM_WGMMA(type)                                                                          \
  asm volatile(                                                                                  \
      "{ .reg .pred keeps; setp.ne.u32 keeps, %66, 0;\n"                                         \
      "wgmma.mma_async.sync.aligned.m64n128k16.f32." type "." type                               \
      " {%0,%1,%2,%3,%4,%5,%6,%7,%8,%9,%10,%11,%12,%13,%14,%15,%16,%17,%18,%19,%20,%21,%22,"     \
      "%23,%24,%25,%26,%27,%28,%29,%30,%31,%32,%33,%34,%35,%36,%37,%38,%39,%40,%41,%42,%43,"     \
      "%44,%45,%46,%47,%48,%49,%50,%51,%52,%53,%54,%55,%56,%57,%58,%59,%60,%61,%62,%63},"        \
      " %64, %65, keeps, 1, 1, %67, %68; }"                                                      \
      : PSM_16(0), PSM_16(16), PSM_16(32), PSM_16(48)                                            \
      : "l"(describe<kAAlongDepth>(a, step)), "l"(describe<kBAlongDepth>(b, step)), "r"(+keeps), \
        "n"(+!kAAlongDepth), "n"(+!kBAlongDepth))

// Starts sums = a * b, plus the old sums if it `keeps` them.
template <class T, bool kAAlongDepth, bool kBAlongDepth>
__device__ void start_product(float (&sums)[kInstructionSums], const Box& a, const Box& b, int step,
                              bool keeps) {
  if constexpr (std::is_same_v<T, Half>) {
    PSM_WGMMA("f16");
  } else {
    PSM_WGMMA("bf16");
  }
}

__device__ inline void begin_products() { asm volatile("wgmma.fence.sync.aligned;" ::: "memory"); }

// Waits for all but the last kPending sets of products.
template <int kPending>
__device__ void await_products() {
  asm volatile("wgmma.wait_group.sync.aligned %0;" : : "n"(kPending) : "memory");
}

__device__ inline void end_products() {
  asm volatile("wgmma.commit_group.sync.aligned;" ::: "memory");
}

// Keeps the compiler from reading the sums before await_products().
__device__ inline void pin(float (&sums)[kInstructionSums]) {
  asm volatile("" : PSM_16(0), PSM_16(16), PSM_16(32), PSM_16(48) : : "memory");
}

}  // namespace psm::gpu
