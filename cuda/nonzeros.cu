// Lists the flags that are set, in order. A thread takes a vector of flags; a scan of the warps'
// counts tells each warp where to write.
#include "core/nonzeros.h"
#include "cuda/launch.cuh"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

using Flags = Vector<uint8_t, kVectorBytes>;

// One bit for each flag of a thread's vector.
__device__ unsigned mask_of(const uint8_t* flags, int64_t count, int64_t thread) {
  const int64_t first = thread * kVectorBytes;
  if (first >= count) return 0;
  const Flags own = *reinterpret_cast<const Flags*>(flags + first);
  unsigned mask = 0;
#pragma unroll
  for (int i = 0; i < kVectorBytes; ++i) mask |= (own.at[i] && first + i < count) << i;
  return mask;
}

// The sum of `own` over this lane and those before it.
__device__ int running_sum(int own) {
#pragma unroll
  for (int step = 1; step < kWarp; step *= 2) {
    const int other = __shfl_up_sync(kAllLanes, own, step);
    if (threadIdx.x % kWarp >= step) own += other;
  }
  return own;
}

}  // namespace

Nonzeros StreamQueue::locate(const uint8_t* flags, int64_t count, int64_t width, const Dense& x) {
  const int64_t warps = divide_up(count, kWarp * kVectorBytes);
  const Buffer counts = allocate_for<int64_t>(warps + 1);
  int64_t* const before = counts->as<int64_t>();
  for_each(*this, (warps + 1) * kWarp, [=] __device__(int64_t thread) {
    const int sum = running_sum(__popc(mask_of(flags, count, thread)));
    if (thread % kWarp == kWarp - 1) before[thread / kWarp] = sum;
  });
  exclusive_sum(*this, before, warps + 1);

  const Nonzeros result(*this, read(before + warps));
  const Nonzeros::Writer writer = result.writer(width, x);
  for_each(*this, warps * kWarp, [=] __device__(int64_t thread) {
    unsigned mask = mask_of(flags, count, thread);
    int64_t entry = before[thread / kWarp] + running_sum(__popc(mask)) - __popc(mask);
    for (; mask; mask &= mask - 1) writer.write(entry++, thread * kVectorBytes + __ffs(mask) - 1);
  });
  return result;
}

}  // namespace psm::gpu
