// The aligned copy that lets tensor cores be fed by whole vectors. A thread gathers one vector of
// it; threadIdx.x runs along a row, and threadIdx.y over rows.
#include <bit>

#include "cuda/copy.h"
#include "cuda/matmul/work.cuh"

namespace psm::gpu {
namespace {

constexpr unsigned kThreads = 256;

struct Source {
  const void* data;
  Operand operand;
  Walk inner, outer;
  int64_t rows, row_vectors;
  uint32_t row_blocks;
  Walks walks;

  __device__ int64_t offset(const Walk& walk, int64_t position) const {
    const Position offsets = walks.find(walk, position);
    return operand == kA ? offsets.in[kA] : offsets.in[kB];
  }
};

template <class T>
__global__ void realign_kernel(const __grid_constant__ Source source, void* to) {
  constexpr int N = kVectorLength<T>;
  const int64_t row = int64_t{blockIdx.x / source.row_blocks} * blockDim.y + threadIdx.y;
  const int64_t vector = int64_t{blockIdx.x % source.row_blocks} * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  if (row >= source.rows || vector >= source.row_vectors) return;
  const int64_t member = source.walks.batch.size > 1 ? row / source.outer.size : 0;
  const T* from = static_cast<const T*>(source.data) + source.offset(source.walks.batch, member) +
                  source.offset(source.outer, row - member * source.outer.size);
  Vector<T, N> values{};
  const auto gather = [&](auto&& offset) {
#pragma unroll
    for (int i = 0; i < N; ++i) {
      if (vector * N + i < source.inner.size) values.at[i] = from[offset(vector * N + i)];
    }
  };
  if (source.inner.count == 0) {
    gather(
        [stride = source.inner.outer_strides.in[source.operand]](int64_t i) { return i * stride; });
  } else {
    gather([&](int64_t i) { return source.offset(source.inner, i); });
  }
  static_cast<Vector<T, N>*>(to)[row * source.row_vectors + vector] = values;
}

}  // namespace

Buffer realign(StreamQueue& queue, Contraction& job, Operand x) {
  // Rows that start on a cache line are read in the fewest transactions.
  constexpr int64_t kLineVectors = kLineBytes / kVectorBytes;
  const Walks walks(job);
  const bool along_depth = job.runs_along_depth(x);
  const Walk side = x == kA ? walks.rows : walks.columns;
  const Walk inner = along_depth ? walks.depth : side, outer = along_depth ? side : walks.depth;
  const int size = item_size(job.dtype), length = kVectorBytes / size;
  const int64_t row_vectors = divide_up(inner.size, length * kLineVectors) * kLineVectors;
  const unsigned width = std::bit_ceil<unsigned>(std::min<int64_t>(row_vectors, kThreads));
  const Source source{job.data[x],
                      x,
                      inner,
                      outer,
                      job.batch.size * outer.size,
                      row_vectors,
                      static_cast<uint32_t>(divide_up(row_vectors, width)),
                      walks};
  const Buffer memory = queue.allocate(source.rows * row_vectors * kVectorBytes);
  const unsigned blocks = divide_up(source.rows, kThreads / width) * source.row_blocks;
  dispatch_kernel_type(job.dtype, [&]<class T>(T) {
    launch(queue, realign_kernel<Item<sizeof(T)>>, {blocks, {width, kThreads / width}}, source,
           memory->data);
  });

  AxisGroup& own = x == kA ? job.rows : job.columns;
  job.data[x] = memory->data;
  (along_depth ? job.depth : own).pack(x, 1);
  job.batch.pack(x, (along_depth ? own : job.depth).pack(x, row_vectors * length));
  return memory;
}

}  // namespace psm::gpu
