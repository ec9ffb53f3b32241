// index_select, index_copy and index_fill, which only move bytes.
//
// threadIdx.x spans the units of a slice that are close in memory, and threadIdx.y the pairs of
// slices to move; a thread takes the same unit of a few pairs. If pairs are few, threadIdx.z goes
// on to further units; if very few, a thread takes a few units of the same pair instead. Blocks run
// through all pairs before they go on to other units, so a row that is indexed along its length
// stays in the cache.
// Where indices repeat, only one of them is moved: the last.

#include <cstdlib>

#include "cuda/copy.h"
#include "cuda/index/schedules.cuh"

namespace psm::gpu {
namespace {

// Pairs that a thread has in flight.
constexpr int depth_for(int unit_bytes) { return unit_bytes > 4 ? 4 : 8; }
// A block this large has a multiprocessor nearly to itself. It takes enough rows to even them out.
constexpr int64_t kRowThreads = 1024, kMinRowsPerMultiprocessor = 2;
// Neighbouring pairs that fill a 32-byte sector with words, and CUDA's limit on blockDim.z.
constexpr int64_t kMinGroups = 8, kMaxLayers = 64;

// Slice numbers. A negative one leaves the pair out.
struct Pair {
  int64_t from, to;
};

struct Route {
  // The value is repeated along the run, so a unit's place in that says which part it is.
  template <class Unit>
  __device__ Unit value_at(Offsets offsets) const {
    return reinterpret_cast<const Unit*>(&value)[offsets.from / sizeof(Unit) % kVectorLength<Unit>];
  }

  template <class Unit>
  __device__ Unit load(Offsets offsets, Pair pair, Unit value) const {
    const char* const source = from + offsets.from + pair.from * from_stride;
    return from && pair.from >= 0 ? *reinterpret_cast<const Unit*>(source) : value;
  }

  template <class Unit>
  __device__ void store(Offsets offsets, Pair pair, Unit unit) const {
    if (pair.from < 0) return;
    auto* const target = reinterpret_cast<Unit*>(to + offsets.to + pair.to * to_stride);
    if (streams) {
      __stcs(target, unit);
    } else {
      *target = unit;
    }
  }

  __device__ bool is_open() const { return !verdict || verdict->allows_work(); }

  Axes axes;
  int64_t units, pairs, tile_pairs;
  unsigned pair_tiles;
  const char* from;  // Null to write `value`.
  char* to;
  int64_t from_stride, to_stride;
  uint4 value;
  bool streams;  // Whether what is written should leave the cache first.
  const Verdict* verdict;
};

template <class Unit, class PairAt>
__global__ void __launch_bounds__(kRowThreads)
    move_kernel(const __grid_constant__ Route route, const PairAt pair_at) {
  constexpr int kDepth = depth_for(sizeof(Unit));
  const int64_t unit =
      (int64_t{blockIdx.x / route.pair_tiles} * blockDim.z + threadIdx.z) * blockDim.x +
      threadIdx.x;
  const int64_t begin = blockIdx.x % route.pair_tiles * route.tile_pairs;
  const int count = min(route.tile_pairs, route.pairs - begin);
  const Offsets offsets = offsets_of(route.axes, route.axes.count, unit);
  const Unit value = route.value_at<Unit>(offsets);
  wait_for_earlier_kernels();
  if (unit >= route.units || !route.is_open()) return;

#pragma unroll 1
  for (int first = threadIdx.y; first < count; first += kDepth * blockDim.y) {
    Pair pairs[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      const int i = first + d * blockDim.y;
      pairs[d] = pair_at(begin + min(i, count - 1));
      if (i >= count) pairs[d].from = -1;
    }
    Unit units[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) units[d] = route.load(offsets, pairs[d], value);
#pragma unroll
    for (int d = 0; d < kDepth; ++d) route.store(offsets, pairs[d], units[d]);
  }
}

template <class Unit, class PairAt>
__global__ void __launch_bounds__(kIndexThreads)
    few_pairs_kernel(const __grid_constant__ Route route, const PairAt pair_at) {
  constexpr int kDepth = depth_for(sizeof(Unit));
  const unsigned step = blockDim.z * blockDim.x;
  const int64_t first =
      int64_t{blockIdx.x} * kDepth * step + threadIdx.z * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  if (!route.is_open()) return;
  const Pair pair = pair_at(threadIdx.y);
  if (pair.from < 0) return;
  Offsets offsets[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    offsets[d] = offsets_of(route.axes, route.axes.count, min(first + d * step, route.units - 1));
  }
  Unit units[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d)
    units[d] = route.load(offsets[d], pair, route.value_at<Unit>(offsets[d]));
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    if (first + d * step < route.units) route.store(offsets[d], pair, units[d]);
  }
}

template <int kBytes>
using Bytes =
    std::conditional_t<kBytes == 16, uint4, std::conditional_t<kBytes == 8, uint2, Item<kBytes>>>;

template <class PairAt>
void move(const StreamQueue& queue, const Indexing& job, const Verdict* verdict, int64_t pairs,
          PairAt pair_at) {
  const int unit_bytes = aligned_unit(job);
  const Units units(job, unit_bytes);
  const int64_t lanes = even_share(units.close, kIndexThreads);
  const int64_t depth = depth_for(unit_bytes);
  // A block that takes a whole row finds most of it in its L1 cache; the L2 cache holds the rest.
  const Device& gpu = queue.hardware;
  const bool by_rows =
      units.count >= lanes * kMinRowsPerMultiprocessor * gpu.multiprocessors &&
      pairs * lanes >= kRowThreads * depth && pairs <= INT32_MAX / 2 &&
      job.extent * std::abs(job.table_stride) <= gpu.l2_bytes / gpu.multiprocessors;
  const int64_t threads = by_rows ? kRowThreads : kIndexThreads;
  const bool are_few = pairs <= std::min(kMinGroups * depth / 2, kIndexThreads / lanes) &&
                       units.count * pairs >= resident_threads(gpu);
  const int64_t groups =
      are_few ? pairs
              : std::min({threads / lanes, pairs, std::max(divide_up(pairs, depth), kMinGroups)});
  const int64_t layers = std::min(threads / (lanes * groups), kMaxLayers);
  const int64_t tile_pairs = by_rows ? pairs : groups * depth;
  Route route{units.axes,
              units.count,
              pairs,
              tile_pairs,
              block_count(divide_up(pairs, tile_pairs)),
              job.list,
              job.table,
              job.list_stride,
              job.table_stride,
              reinterpret<uint4>(job.value),
              false,
              verdict};
  if (job.operation == IndexOperation::select) {
    route.axes.swap_arrays(kFrom, kTo);
    std::swap(route.from_stride, route.to_stride);
    route.from = job.table;
    route.to = job.list;
    route.streams = true;
  } else if (job.operation == IndexOperation::fill) {
    for (int i = 0; i < job.slice.count - 1; ++i) route.axes[i].strides[kFrom] = 0;
  }
  const int64_t blocks = are_few ? divide_up(units.count, lanes * layers * depth)
                                 : divide_up(units.count, lanes * layers) * route.pair_tiles;
  dispatch_size(unit_bytes, [&](auto size) {
    using Unit = Bytes<decltype(size)::value>;
    launch(queue, are_few ? few_pairs_kernel<Unit, PairAt> : move_kernel<Unit, PairAt>,
           {block_count(blocks), dim3(lanes, groups, layers)}, route, pair_at);
  });
}

}  // namespace

void move_each(const StreamQueue& queue, const Indexing& job, const Verdict* verdict) {
  const Targets targets = job;
  const bool selects = job.operation == IndexOperation::select;
  move(queue, job, verdict, job.count, [=] __device__(int64_t i) {
    const int64_t target = targets.target(i);
    return selects ? Pair{target, i} : Pair{i, target};
  });
}

void move_last(const StreamQueue& queue, const Indexing& job, const Groups& groups,
               const Verdict* verdict) {
  move(queue, job, verdict, groups.count, [=] __device__(int64_t slot) {
    const int32_t entry = groups.slots[slot];
    return Pair{entry - 1, groups.target(slot, max(entry, 1))};
  });
}

}  // namespace psm::gpu
