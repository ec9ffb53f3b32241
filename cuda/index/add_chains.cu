// index_add where no target is busy, from the chains that the scan leaves. It needs no sort.
//
// threadIdx.y takes a target, and threadIdx.x a few units of its slice. A thread walks the chain,
// puts its handful of positions in order, and adds their terms in that order. Blocks run through
// all targets before they go on to other units, as in move.cu.

#include "cuda/index/sums.cuh"

namespace psm::gpu {
namespace {

// With more entries than this to a target, chance alone may make a chain too long.
constexpr int64_t kMaxEntriesPerTarget = 8;
// Enough to even out. More would only take long to do nothing if the chains are given up.
constexpr int64_t kWaves = 2;

// Units that a thread has in flight.
constexpr int depth_for(int sums_bytes) { return sums_bytes < kVectorBytes ? 4 : 2; }

struct Work {
  Groups groups;
  const Verdict* verdict;
  Axes axes;
  int64_t units;
  unsigned slot_blocks;
  const char* list;
  char* table;
  int64_t list_stride, table_stride;
};

// Falling, which is about the order of a chain if it was linked in the order of the index.
__device__ void sort_positions(const Groups& groups, Chain chain,
                               int32_t (&positions)[kMaxChainLength]) {
#pragma unroll 1
  for (int count = 0, entry = chain.head; count < chain.length; ++count) {
    const int32_t position = entry - 1;
    if (count + 1 < chain.length) entry = groups.links[position];
    int place = count;
#pragma unroll 1
    for (; place > 0 && positions[place - 1] < position; --place) {
      positions[place] = positions[place - 1];
    }
    positions[place] = position;
  }
}

template <class T, int N>
__global__ void __launch_bounds__(kIndexThreads)
    chains_kernel(const __grid_constant__ Work work, const Scale<T> scale) {
  using Sums = Vector<Total<T>, N>;
  constexpr int kDepth = depth_for(sizeof(Sums));
  const int64_t first = int64_t{blockIdx.x / work.slot_blocks} * kDepth * blockDim.x + threadIdx.x;
  Offsets offsets[kDepth];
  bool exists[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    offsets[d] = offsets_of(work.axes, work.axes.count, first + d * blockDim.x);
    exists[d] = first + d * blockDim.x < work.units;
  }
  wait_for_earlier_kernels();
  if (!exists[0] || !work.verdict->allows_work()) return;

#pragma unroll 1
  for (int64_t slot = blockIdx.x % work.slot_blocks * blockDim.y + threadIdx.y;
       slot < work.groups.count; slot += work.slot_blocks * blockDim.y) {
    const Chain chain = reinterpret_cast<const Chain*>(work.groups.slots)[slot];
    if (chain.length == 0) continue;
    char* const slice = work.table + work.groups.target(slot, chain.head) * work.table_stride;
    Unit<T, N> old[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (exists[d]) old[d] = *reinterpret_cast<Unit<T, N>*>(slice + offsets[d].to);
    }
    int32_t positions[kMaxChainLength];
    sort_positions(work.groups, chain, positions);

    Sums sums[kDepth] = {};
#pragma unroll 1
    for (int i = chain.length - 1; i >= 0; --i) {
      const char* const from = work.list + positions[i] * work.list_stride;
      Unit<T, N> terms[kDepth] = {};
#pragma unroll
      for (int d = 0; d < kDepth; ++d) {
        if (exists[d]) terms[d] = *reinterpret_cast<const Unit<T, N>*>(from + offsets[d].from);
      }
#pragma unroll
      for (int d = 0; d < kDepth; ++d) add_to(sums[d], terms[d]);
    }
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (!exists[d]) continue;
      *reinterpret_cast<Unit<T, N>*>(slice + offsets[d].to) = scale.updated(old[d], sums[d]);
    }
  }
}

template <class T, int N>
void run(const StreamQueue& queue, const Indexing& job, const Scan& scan) {
  constexpr int kDepth = depth_for(N * sizeof(Total<T>));
  const Units units(job, N * sizeof(T));
  const int64_t close = std::min(even_share(units.close, kWarp), divide_up(units.count, kDepth));
  const unsigned groups = std::min(kIndexThreads / close, scan.groups.count);
  const unsigned lanes = kIndexThreads / groups / close * close;
  const unsigned slot_blocks = std::min(divide_up(scan.groups.count, groups),
                                        kWaves * resident_threads(queue.hardware) / kIndexThreads);
  const Work work{scan.groups, scan.on_gpu(), units.axes,      units.count,     slot_blocks,
                  job.list,    job.table,     job.list_stride, job.table_stride};
  launch(queue, chains_kernel<T, N>,
         {block_count(divide_up(units.count, lanes * kDepth) * slot_blocks), {lanes, groups}}, work,
         Scale<T>(job.alpha));
}

}  // namespace

// Chains spare the many launches of a sort, but are no faster once they take much of the L2 cache.
bool suits_chains(const Device& device, const Indexing& job) {
  return job.extent > 0 &&
         job.count <= std::max<int64_t>(kMaxEntriesPerTarget * job.extent, kMaxChainLength) &&
         Groups(job, Grouping::chains).bytes() <= device.l2_bytes / 4;
}

void add_chains(const StreamQueue& queue, const Indexing& job, const Scan& scan) {
  dispatch_summand(job.dtype, [&]<class T>(T) {
    constexpr int N = kPackLength<T>;
    (aligned_unit(job) >= N * sizeof(T) ? run<T, N> : run<T, 1>)(queue, job, scan);
  });
}

}  // namespace psm::gpu
