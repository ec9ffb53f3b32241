// index_select, index_copy and index_fill, which only move bytes.
//
// threadIdx.x spans the units of a slice that are close in memory, and threadIdx.y the pairs of
// slices to move; a thread takes the same unit of a few pairs. If pairs are few, threadIdx.z goes
// on to further units. Blocks run through all pairs before
// they go on to other units, so a row that is indexed along its length stays in the cache.
// Where indices repeat, only one of them is moved: the last.
#include <bit>
#include <cstdlib>

#include "cuda/index/schedules.cuh"

namespace psm::gpu {
namespace {

// Pairs that a thread has in flight.
constexpr int depth_for(int unit_bytes) { return unit_bytes > 4 ? 4 : 8; }
// A block this large has a multiprocessor nearly to itself. It takes enough rows to even them out.
constexpr int64_t kRowThreads = 1024, kMinRowsPerMultiprocessor = 2;
// Neighbouring pairs that fill a 32-byte sector with words, and CUDA's limit on blockDim.z.
constexpr int64_t kMinGroups = 8, kMaxLayers = 64;
// Finding the last entry of every target beats sorting unless there are this many targets to an
// entry.
constexpr int64_t kMaxTargetsPerEntry = 8;
// Filling so few bytes, repeats and all, takes less than the launches that would skip them.
constexpr int64_t kMaxPlainFillBytes = 4 << 20;
// The last entries make their claims first. They settle the busy targets, whose other entries then
// need only read: atomics on one address would queue.
constexpr int64_t kFirstClaims = 8192;

// Slice numbers. A negative one leaves the pair out.
struct Pair {
  int64_t from, to;
};

struct Route {
  Axes axes;
  int64_t units, pairs, tile_pairs;
  unsigned pair_tiles;
  const char* from;  // Null to write `value`.
  char* to;
  int64_t from_stride, to_stride;
  uint4 value;
  bool streams;  // Whether what is written should leave the cache first.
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
  // The value is repeated along the run, so a unit's place in that says which part it is.
  const Unit value = reinterpret_cast<const Unit*>(
      &route.value)[offsets.from / sizeof(Unit) % kVectorLength<Unit>];
  wait_for_earlier_kernels();
  if (unit >= route.units) return;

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
    for (int d = 0; d < kDepth; ++d) {
      const char* from = route.from + offsets.from + pairs[d].from * route.from_stride;
      units[d] = route.from && pairs[d].from >= 0 ? *reinterpret_cast<const Unit*>(from) : value;
    }
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      if (pairs[d].from < 0) continue;
      auto* to = reinterpret_cast<Unit*>(route.to + offsets.to + pairs[d].to * route.to_stride);
      if (route.streams) {
        __stcs(to, units[d]);
      } else {
        *to = units[d];
      }
    }
  }
}

template <class PairAt>
void move(const StreamQueue& queue, const Indexing& job, int64_t pairs, PairAt pair_at) {
  const int unit_bytes =
      1 << std::countr_zero(address_bits(job.table) | address_bits(job.list) | widest_unit(job));
  const Units units(job, unit_bytes);
  const int64_t lanes = divide_up(units.close, divide_up(units.close, kIndexThreads));
  const int64_t depth = depth_for(unit_bytes);
  // A block that takes a whole row finds most of it in its L1 cache; the L2 cache holds the rest.
  const Device& gpu = queue.hardware;
  const bool by_rows =
      units.count >= lanes * kMinRowsPerMultiprocessor * gpu.multiprocessors &&
      pairs * lanes >= kRowThreads * depth && pairs <= INT32_MAX / 2 &&
      job.extent * std::abs(job.table_stride) <= gpu.l2_bytes / gpu.multiprocessors;
  const int64_t threads = by_rows ? kRowThreads : kIndexThreads;
  const int64_t groups =
      std::min({threads / lanes, pairs, std::max(divide_up(pairs, depth), kMinGroups)});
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
              false};
  if (job.operation == IndexOperation::select) {
    std::swap(route.axes.from, route.axes.to);
    std::swap(route.from_stride, route.to_stride);
    route.from = job.table;
    route.to = job.list;
    route.streams = true;
  } else if (job.operation == IndexOperation::fill) {
    std::fill_n(route.axes.from, job.slice.count - 1, 0);
  }
  const auto kernel = unit_bytes == 1   ? move_kernel<uint8_t, PairAt>
                      : unit_bytes == 2 ? move_kernel<uint16_t, PairAt>
                      : unit_bytes == 4 ? move_kernel<uint32_t, PairAt>
                      : unit_bytes == 8 ? move_kernel<uint2, PairAt>
                                        : move_kernel<uint4, PairAt>;
  const int64_t blocks = divide_up(units.count, lanes * layers) * route.pair_tiles;
  launch(queue, kernel, {block_count(blocks), dim3(lanes, groups, layers)}, route, pair_at);
}

void move_each(const StreamQueue& queue, const Indexing& job) {
  const Targets targets = job;
  const bool selects = job.operation == IndexOperation::select;
  move(queue, job, job.count, [=] __device__(int64_t i) {
    const int64_t target = targets.target(i);
    return selects ? Pair{target, i} : Pair{i, target};
  });
}

void move_sorted(StreamQueue& queue, const Indexing& job) {
  const SortedIndex sorted = sort_index(queue, job);
  const Indices targets = sorted.targets(), positions = sorted.positions();
  const int64_t last = job.count - 1;
  move(queue, job, job.count, [=] __device__(int64_t i) {
    const int64_t target = targets[i], position = positions[i];
    return Pair{targets[min(i + 1, last)] != target || i == last ? position : -1, target};
  });
}

// Raises winners[target] to each position in [begin, end), the last first.
void claim(const StreamQueue& queue, Targets targets, int64_t begin, int64_t end,
           int32_t* winners) {
  constexpr int kDepth = 4;
  const int64_t band = divide_up(end - begin, kDepth);
  for_each(queue, round_up(band, kWarp), [=] __device__(int64_t i) {
    const int64_t first = end - 1 - (i / kWarp * kWarp * kDepth + i % kWarp);
    int32_t *winner[kDepth], seen[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d)
      winner[d] = winners + targets.target(max(first - d * kWarp, begin));
#pragma unroll
    for (int d = 0; d < kDepth; ++d) seen[d] = *winner[d];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      const int32_t position = first - d * kWarp;
      if (position >= begin && position > seen[d]) atomicMax(winner[d], position);
    }
  });
}

void move_winners(StreamQueue& queue, const Indexing& job) {
  const Buffer memory = queue.allocate_for<int32_t>(job.extent);
  int32_t* const winners = memory->as<int32_t>();
  for_each(queue, job.extent, [=] __device__(int64_t target) { winners[target] = -1; });
  const int64_t rest = job.count > 8 * kFirstClaims ? job.count - kFirstClaims : 0;
  claim(queue, job, rest, job.count, winners);
  claim(queue, job, 0, rest, winners);
  move(queue, job, job.extent,
       [=] __device__(int64_t target) { return Pair{winners[target], target}; });
}

}  // namespace

void move_slices(StreamQueue& queue, const Indexing& job) {
  if (job.operation == IndexOperation::select) return move_each(queue, job);
  const bool is_dense = job.extent <= kMaxTargetsPerEntry * job.count && job.count <= INT32_MAX;
  const int64_t slice_bytes = position_count(job.slice, job.slice.count) * item_size(job.dtype);
  const bool is_small = job.count * slice_bytes <= kMaxPlainFillBytes;
  if (job.operation == IndexOperation::fill && (!is_dense || is_small)) {
    return move_each(queue, job);
  }
  (is_dense ? move_winners : move_sorted)(queue, job);
}

}  // namespace psm::gpu
