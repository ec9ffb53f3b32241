// How every kernel is launched, and the small tools that kernels share.
#pragma once

#include <algorithm>

#include "cuda/queue.h"

namespace psm::gpu {

constexpr int kWarp = 32;
constexpr unsigned kAllLanes = ~0u;

// N elements that move as one load or store.
template <class T, int N>
struct alignas(sizeof(T) * N < kVectorBytes ? sizeof(T) * N : kVectorBytes) Vector {
  T at[N];
};

template <class T>
constexpr int kVectorLength = kVectorBytes / sizeof(T);

// Hopper can start a kernel while the one before it in the stream finishes, which hides most of
// the cost of a launch. Every kernel calls this before it touches memory that any other writes.
__device__ inline void wait_for_earlier_kernels() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.launch_dependents;");
  asm volatile("griddepcontrol.wait;" ::: "memory");
#endif
}

struct Grid {
  dim3 blocks, threads;
  int shared_bytes = 0;
  // Blocks that start early go wherever there is room, which may spread a few long ones unevenly.
  bool starts_early = true;
};

template <class... Parameters, class... Arguments>
void launch(const StreamQueue& queue, void (*kernel)(Parameters...), const Grid& grid,
            const Arguments&... arguments) {
  cudaLaunchAttribute overlap;
  overlap.id = cudaLaunchAttributeProgrammaticStreamSerialization;
  overlap.val.programmaticStreamSerializationAllowed = 1;
  const cudaLaunchConfig_t config{
      grid.blocks,    grid.threads, static_cast<size_t>(grid.shared_bytes),
      queue.stream(), &overlap,     queue.hardware.overlaps_launches && grid.starts_early};
  check_cuda(cudaLaunchKernelEx(&config, kernel, arguments...));
}

template <class Body>
__global__ void for_each_kernel(int64_t count, const __grid_constant__ Body body) {
  wait_for_earlier_kernels();
  const int64_t step = int64_t{gridDim.x} * blockDim.x;
  for (int64_t i = int64_t{blockIdx.x} * blockDim.x + threadIdx.x; i < count; i += step) body(i);
}

// Calls body(i) on the GPU for each i below `count`; neighbouring threads get neighbouring i.
template <class Body>
void for_each(const StreamQueue& queue, int64_t count, const Body& body) {
  constexpr int64_t kThreads = 256, kMaxBlocks = 1 << 16;
  if (count == 0) return;
  const unsigned blocks = std::min(divide_up(count, kThreads), kMaxBlocks);
  launch(queue, for_each_kernel<Body>, {blocks, kThreads}, count, body);
}

template <class T>
__device__ T shuffle_xor(T x, int mask) {
  if constexpr (is_complex<T>) {
    return {shuffle_xor(x.real, mask), shuffle_xor(x.imag, mask)};
  } else {
    return __shfl_xor_sync(kAllLanes, x, mask);
  }
}

}  // namespace psm::gpu
