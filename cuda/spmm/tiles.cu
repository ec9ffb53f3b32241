#include <cuda_pipeline.h>

#include "cuda/spmm/kernels.h"
#include "cuda/spmm/output.cuh"

namespace psm::gpu {
namespace {

constexpr int kLineVectors = kLineBytes / kVectorBytes;

template <class T>
struct TileJob {
  const int32_t *cuts, *bounds, *columns;
  const T *values, *b;
  int64_t b_stride;
  int32_t rows, k, height, slices, team_bits;
  bool is_parted;
};

template <class Reducer>
__device__ void load_tile(const TileJob<typename Reducer::Value>& job, int64_t n, int32_t top,
                          int64_t left, uint4* tile) {
  const int64_t column = left + threadIdx.x % kLineVectors * kVectorLength<typename Reducer::Value>;
  const int vectors = column < n ? min(job.height, job.k - top) * kLineVectors : 0;
  for (int i = threadIdx.x; i < vectors; i += blockDim.x) {
    __pipeline_memcpy_async(tile + i, job.b + (top + i / kLineVectors) * job.b_stride + column,
                            kVectorBytes);
  }
  __pipeline_commit();
  __pipeline_wait_prior(0);
}

template <class Reducer, int kBatch>
__device__ auto multiply_piece(const TileJob<typename Reducer::Value>& job, const Reducer& reducer,
                               const uint4* tile, int32_t top, int32_t begin, int32_t end) {
  using T = typename Reducer::Value;
  constexpr int N = kVectorLength<T>;
  const int team = 1 << job.team_bits, turn = threadIdx.x % kLineVectors;
  Accumulators<Reducer, N> line[kLineVectors];
#pragma unroll
  for (auto& part : line) part = identities<Reducer, N>();

  struct Entries {
    int32_t column[kBatch];
    T value[kBatch];
  };
  const auto fetch = [&](int32_t slot) {
    Entries entries{};
#pragma unroll
    for (int i = 0; i < kBatch; ++i, slot += team) {
      if (slot < end) entries.column[i] = job.columns[slot], entries.value[i] = job.values[slot];
    }
    return entries;
  };
  int32_t slot = begin + (threadIdx.x & (team - 1));
  Entries next = fetch(slot);
#pragma unroll 1
  while (slot < end) {
    const Entries entries = next;
    next = fetch(slot + kBatch * team);
#pragma unroll
    for (int i = 0; i < kBatch; ++i, slot += team) {
      if (slot >= end) continue;
      const uint32_t place = (entries.column[i] - top) * kLineBytes + turn * kVectorBytes;
      const auto a = cast<typename Reducer::Acc>(entries.value[i]);
#pragma unroll
      for (int v = 0; v < kLineVectors; ++v) {
        const auto x = *reinterpret_cast<const Vector<T, N>*>(reinterpret_cast<const char*>(tile) +
                                                              (place ^ v * kVectorBytes));
#pragma unroll
        for (int e = 0; e < N; ++e) line[v].at[e] = reducer.add(line[v].at[e], a, x.at[e]);
      }
    }
  }
#pragma unroll
  for (int mask = kLineVectors / 2; mask > 0; mask /= 2) {
#pragma unroll
    for (int v = 0; v < mask; ++v) merge_into<Reducer>(line[v], shuffle_xor(line[v + mask], mask));
  }
  for (int mask = kLineVectors; mask < team; mask *= 2)
    merge_into<Reducer>(line[0], shuffle_xor(line[0], mask));
  return line[0];
}

template <class Reducer, int kThreads, int kBatch>
__global__ void __launch_bounds__(kThreads, 1)
    tiles_kernel(const __grid_constant__ TileJob<typename Reducer::Value> job,
                 const __grid_constant__ Output<Reducer> output) {
  constexpr int N = kVectorLength<typename Reducer::Value>;
  extern __shared__ __align__(kLineBytes) uint4 tile[];
  __shared__ int32_t next_piece;
  const int lane = threadIdx.x % kWarp, teams = kWarp >> job.team_bits;
  const int chunks = gridDim.x;
  for (int unit = blockIdx.x * job.slices, last_unit = unit + job.slices; unit < last_unit;) {
    const int chunk = unit % chunks, taken = min(last_unit - unit, chunks - chunk);
    const int64_t left = int64_t{unit / chunks} * kLineVectors * N;
    unit += taken;
    int32_t first = job.bounds[chunk];
    const int32_t last = job.bounds[chunk + taken];
    wait_for_earlier_kernels();
    while (first < last) {
      const int index = first / job.rows;
      const int32_t stop = min(last, (index + 1) * job.rows), top = index * job.height;
      __syncthreads();
      if (threadIdx.x == 0) next_piece = first + blockDim.x / kWarp * teams;
      int32_t piece = first + (threadIdx.x >> job.team_bits), begin = 0, end = 0;
      if (piece < stop) begin = job.cuts[piece], end = job.cuts[piece + job.rows];
      load_tile<Reducer>(job, output.n, top, left, tile);
      __syncthreads();
      while (piece - (lane >> job.team_bits) < stop) {
        int32_t next = lane == 0 ? atomicAdd(&next_piece, teams) : 0, next_begin = 0, next_end = 0;
        next = __shfl_sync(kAllLanes, next, 0) + (lane >> job.team_bits);
        if (next < stop) next_begin = job.cuts[next], next_end = job.cuts[next + job.rows];
        const auto result =
            multiply_piece<Reducer, kBatch>(job, output.reducer, tile, top, begin, end);
        if (piece < stop && (lane & ((1 << job.team_bits) - 1)) < kLineVectors) {
          output.deliver(job.is_parted ? ~piece : piece, end - begin,
                         left + lane % kLineVectors * N, 1, result);
        }
        piece = next, begin = next_begin, end = next_end;
      }
      first = stop;
    }
  }
}

}  // namespace

void multiply_by_tiles(StreamQueue& queue, const SparseOperand& a, const Product& job) {
  const Tiling& tiling = static_cast<const RowPlan&>(*a.plan).tiling;
  const int32_t rows = a.structure.rows;
  queue.reads(tiling.cuts);
  queue.reads(tiling.bounds);
  Partials partials;
  const Buffer scratch =
      allocate_partials(queue, job, tiling.count > 1 ? int64_t{tiling.count} * rows : 0, partials);
  dispatch_reducer(job, [&]<class Reducer>(Reducer) {
    using T = typename Reducer::Value;
    auto kernel = tiles_kernel<Reducer, 512, 4>;
    unsigned threads = knob("TTHREADS", 512);
    if constexpr (std::is_same_v<Reducer, Sum<float>>)
      if (threads > 512 || knob("TSMALL", 0)) kernel = tiles_kernel<Reducer, 1024, 2>;
    check_cuda(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize,
                                    queue.hardware.shared_bytes - 128));
    const TileJob<T> work{tiling.cuts->as<int32_t>(),
                          tiling.bounds->as<int32_t>(),
                          static_cast<const int32_t*>(a.structure.minor.data),
                          static_cast<const T*>(a.values),
                          static_cast<const T*>(job.b.data),
                          job.b.row_stride,
                          rows,
                          static_cast<int32_t>(a.structure.columns),
                          tiling.height,
                          static_cast<int32_t>(divide_up<int64_t>(job.n * sizeof(T), kLineBytes)),
                          static_cast<int32_t>(knob("TEAM", 3)),
                          tiling.count > 1};
    launch(queue, kernel,
           {static_cast<unsigned>(tiling.chunks), threads, tiling.height * kLineBytes}, work,
           Output<Reducer>(job, partials));
  });
  if (!scratch) return;
  merge_partials(queue,
                 {static_cast<const int64_t*>(a.structure.major.data), rows, tiling.count, nullptr},
                 job, partials);
}

}  // namespace psm::gpu
