// index_add where no target is busy, from the buckets that the scan leaves. It needs no sort.
//
// threadIdx.y takes a target, and threadIdx.x a few units of its slice. A thread adds the terms of
// a bucket in the order of their positions, and has as many in flight as a bucket holds itself.
// Blocks run through all targets before they go on to other units, as in move.cu.

#include "cuda/index/sums.cuh"

namespace psm::gpu {
namespace {

// With more entries than this to a target, chance alone may crowd a bucket.
constexpr int64_t kMaxEntriesPerTarget = 8;

// Units that a thread has in flight.
constexpr int depth_for(int unit_length, int total_bytes) {
  return unit_length == 1 && total_bytes < kVectorBytes ? 4 : 2;
}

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

constexpr int32_t kNoEntry = INT32_MAX;

// The lowest entries of a bucket that are above `done`, rising.
__device__ void find_next(const Groups& groups, const Bucket& bucket, int count, int32_t done,
                          int32_t (&next)[Bucket::kHeld]) {
  const auto offer = [&](int32_t entry) {
    if (entry <= done) entry = kNoEntry;
#pragma unroll
    for (int32_t& kept : next) {
      const int32_t higher = max(kept, entry);
      kept = min(kept, entry), entry = higher;
    }
  };
#pragma unroll
  for (int32_t& entry : next) entry = kNoEntry;
#pragma unroll
  for (const int32_t entry : bucket.entries) offer(entry);
  int32_t entry = bucket.entries[Bucket::kHeld - 1];
#pragma unroll 1
  for (int i = Bucket::kHeld; i < count; ++i) offer(entry = groups.links[entry - 1]);
}

template <class T, int N>
__global__ void __launch_bounds__(kIndexThreads)
    buckets_kernel(const __grid_constant__ Work work, const Scale<T> scale) {
  using Sums = Vector<Total<T>, N>;
  constexpr int kDepth = depth_for(N, sizeof(Total<T>));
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

  const auto* const buckets = reinterpret_cast<const Bucket*>(work.groups.slots);
  const int64_t step = work.slot_blocks * blockDim.y, last = work.groups.count - 1;
  int64_t slot = blockIdx.x % work.slot_blocks * blockDim.y + threadIdx.y;
  Bucket ahead = buckets[min(slot, last)];
#pragma unroll 1
  for (; slot <= last; slot += step) {
    const Bucket bucket = ahead;
    ahead = buckets[min(slot + step, last)];
    if (bucket.entries[0] == 0) continue;
    const int count = bucket.count + work.groups.is_hashed;
    char* const slice =
        work.table + work.groups.target(slot, bucket.entries[0]) * work.table_stride;
    Unit<T, N> old[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (exists[d]) old[d] = *reinterpret_cast<Unit<T, N>*>(slice + offsets[d].to);
    }

    Sums sums[kDepth] = {};
    int32_t entries[Bucket::kHeld] = {};
#pragma unroll 1
    for (int added = 0; added < count; added += Bucket::kHeld) {
      find_next(work.groups, bucket, count, entries[Bucket::kHeld - 1], entries);
      Unit<T, N> terms[Bucket::kHeld][kDepth] = {};
#pragma unroll
      for (int i = 0; i < Bucket::kHeld; ++i) {
        const char* const from = work.list + (entries[i] - 1) * work.list_stride;
#pragma unroll
        for (int d = 0; d < kDepth; ++d) {
          if (entries[i] != kNoEntry && exists[d])
            terms[i][d] = *reinterpret_cast<const Unit<T, N>*>(from + offsets[d].from);
        }
      }
#pragma unroll
      for (int i = 0; i < Bucket::kHeld * kDepth; ++i)
        add_to(sums[i % kDepth], terms[i / kDepth][i % kDepth]);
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
  constexpr int kDepth = depth_for(N, sizeof(Total<T>));
  const Units units(job, N * sizeof(T));
  const int64_t close = std::min(even_share(units.close, kWarp), divide_up(units.count, kDepth));
  const unsigned groups = std::min(kIndexThreads / close, scan.groups.count);
  const unsigned lanes = kIndexThreads / groups / close * close;
  const unsigned slot_blocks = std::min(divide_up(scan.groups.count, groups),
                                        resident_threads(queue.hardware) / kIndexThreads);
  const Work work{scan.groups, scan.on_gpu(), units.axes,      units.count,     slot_blocks,
                  job.list,    job.table,     job.list_stride, job.table_stride};
  launch(queue, buckets_kernel<T, N>,
         {block_count(divide_up(units.count, lanes * kDepth) * slot_blocks), {lanes, groups}}, work,
         Scale<T>(job.alpha));
}

}  // namespace

// Buckets spare the many launches of a sort, but are no faster once they take much of the L2 cache.
bool suits_buckets(const Device& device, const Indexing& job) {
  return job.extent > 0 &&
         job.count <= std::max<int64_t>(kMaxEntriesPerTarget * job.extent, kMaxBucketSize) &&
         Groups(job, Grouping::buckets).bytes() <= device.l2_bytes / 2;
}

void add_buckets(const StreamQueue& queue, const Indexing& job, const Scan& scan) {
  dispatch_summand(job.dtype, [&]<class T>(T) {
    constexpr int N = kPackLength<T>;
    (aligned_unit(job) >= N * sizeof(T) ? run<T, N> : run<T, 1>)(queue, job, scan);
  });
}

}  // namespace psm::gpu
