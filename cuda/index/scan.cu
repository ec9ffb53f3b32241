// A warp takes a stretch of the index, a few entries to a lane. It goes from the end: the last
// entry of a target then tends to come first, and the next kernel finds the start in the L2 cache.
#include "cuda/index/scan.cuh"

namespace psm::gpu {
namespace {

constexpr int kDepth = 4;  // Entries that a thread has in flight, if there are enough.
// Up to so many entries are checked while the slots are cleared, so the verdict comes a launch
// sooner.
constexpr int64_t kMaxEarlyCount = 1 << 21;
// More would be cleared and read in vain; fewer would make long searches in a hash table.
constexpr int64_t kMaxSlotsPerEntry = 4;
// So many entries go ahead of a long index. They find the busy targets, whose other entries then
// need no atomics, which would queue on one address.
constexpr int64_t kScouts = 8192;

using Quad = Vector<int32_t, kVectorLength<int32_t>>;

int64_t slot_bytes(const Groups& groups) {
  return round_up(groups.count * groups.slot_words * sizeof(int32_t), kVectorBytes);
}

// The first entry of a target to arrive takes the next empty slot, and is then done: it gets null.
// All that later hold the slot have the same target.
__device__ int32_t* slot_of(const Groups& groups, int32_t entry, int64_t target) {
  if (!groups.is_hashed) return groups.slots + target * groups.slot_words;
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
  const uint64_t mixed = target * kGolden;
  for (int64_t slot = __umul64hi((mixed ^ mixed >> 32) * kGolden, groups.count);;
       slot = slot + 1 < groups.count ? slot + 1 : 0) {
    int32_t* const word = groups.slots + slot * groups.slot_words;
    int32_t holder = groups.job.count > kScouts ? __ldcg(word) : 0;
    if (holder == 0) holder = atomicCAS(word, 0, entry);
    if (holder == 0) return nullptr;
    if (groups.target(slot, holder) == target) return word;
  }
}

// An entry of 0 is left out.
template <Grouping kGrouping>
__device__ void group(const Groups& groups, const int32_t (&entries)[kDepth],
                      const int64_t (&targets)[kDepth], Verdict& verdict) {
  int32_t *slots[kDepth], seen[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    slots[d] = entries[d] ? slot_of(groups, entries[d], targets[d]) : nullptr;
    if (!slots[d]) continue;
    seen[d] = kGrouping == Grouping::last
                  ? *slots[d]
                  : atomicAdd(&reinterpret_cast<Bucket*>(slots[d])->count, 1);
  }
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    if (!slots[d]) continue;
    if constexpr (kGrouping == Grouping::last) {
      if (entries[d] > seen[d]) atomicMax(slots[d], entries[d]);
    } else if (const int rank = seen[d] + groups.is_hashed; rank < Bucket::kHeld - 1) {
      slots[d][rank] = entries[d];
    } else if (rank < kMaxBucketSize) {
      groups.links[entries[d] - 1] = atomicExch(slots[d] + Bucket::kHeld - 1, entries[d]);
    } else if (rank == kMaxBucketSize) {
      mark(verdict.is_crowded);
    }
  }
}

struct Stretch {
  int64_t begin, end;
  int depth, cleared_quads;
  bool checks, mails;
};

template <Grouping kGrouping>
__global__ void __launch_bounds__(kLoneThreads)
    scan_kernel(const __grid_constant__ Groups groups, Stretch stretch, Sender<Verdict> sender) {
  const Targets& job = groups.job;
  Verdict& verdict = sender.open();
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  for (int i = thread; i < stretch.cleared_quads; i += gridDim.x * blockDim.x) {
    reinterpret_cast<Quad*>(groups.slots)[i] = {};
  }

  for (int64_t first = stretch.end - 1 - (thread / kWarp * kWarp * stretch.depth + thread % kWarp);
       first >= stretch.begin; first -= gridDim.x * blockDim.x * stretch.depth) {
    const bool gave_up =
        kGrouping == Grouping::buckets && gridDim.x > 1 && __ldcg(&verdict.is_crowded);
    int64_t targets[kDepth], fault = -1;
    int32_t entries[kDepth];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) targets[d] = job.index[max(first - d * kWarp, stretch.begin)];
#pragma unroll
    for (int d = 0; d < kDepth; ++d) {
      const int64_t position = first - d * kWarp;
      const bool exists = d < stretch.depth && position >= stretch.begin;
      const bool is_inside = targets[d] >= job.lowest && targets[d] < job.extent;
      if (exists && !is_inside) fault = position;
      entries[d] = exists && is_inside && !gave_up ? position + 1 : 0;
      if (targets[d] < 0) targets[d] += job.extent;
    }
    if (fault >= 0 && stretch.checks) verdict.fault.report(fault);
    if constexpr (kGrouping != Grouping::none) group<kGrouping>(groups, entries, targets, verdict);
  }
  if (stretch.mails) sender.send();
}

void clear(const StreamQueue& queue, Quad* quads, int64_t count) {
  for_each(queue, count, [=] __device__(int64_t i) { quads[i] = {}; });
}

}  // namespace

Groups::Groups(const Targets& job, Grouping grouping)
    : job(job),
      is_hashed(job.extent > kMaxSlotsPerEntry * job.count),
      count(std::min(kMaxSlotsPerEntry * job.count, job.extent)),
      slot_words(grouping == Grouping::buckets ? sizeof(Bucket) / sizeof *slots
                                               : grouping == Grouping::last) {}

int64_t Groups::bytes() const {
  return slot_bytes(*this) + (slot_words > 1 ? job.count * sizeof *links : 0);
}

Scan::Scan(StreamQueue& queue, const Targets& job, Grouping grouping) : groups(job, grouping) {
  if (job.is_checked && grouping == Grouping::none) return;
  static_assert(sizeof(Verdict) % sizeof(Quad) == 0, "the slots follow it");
  mailbox_.emplace(queue);
  memory_ = queue.allocate(sizeof(Verdict) + groups.bytes());
  Quad* const quads = reinterpret_cast<Quad*>(memory_->as<Verdict>() + 1);
  const int64_t quad_count = slot_bytes(groups) / sizeof(Quad);
  groups.slots = reinterpret_cast<int32_t*>(quads);
  groups.links = reinterpret_cast<int32_t*>(quads + quad_count);

  const auto run = [&](Grouping pass, Stretch stretch) {
    const auto kernel = pass == Grouping::none   ? scan_kernel<Grouping::none>
                        : pass == Grouping::last ? scan_kernel<Grouping::last>
                                                 : scan_kernel<Grouping::buckets>;
    const int64_t count = stretch.end - stretch.begin;
    const bool is_lone = grouping == Grouping::none && count <= kLoneThreads * kDepth;
    stretch.depth =
        count <= (is_lone ? kLoneThreads : resident_threads(queue.hardware)) ? 1 : kDepth;
    const int64_t threads = round_up(count, kWarp * stretch.depth) / stretch.depth;
    launch(queue, kernel, inquiry_grid(queue, threads), groups, stretch,
           Sender<Verdict>{mailbox_->address, memory_->as<Verdict>()});
  };
  const bool is_early =
      grouping == Grouping::none || (grouping == Grouping::last && job.count <= kMaxEarlyCount);
  if (is_early) {
    run(Grouping::none, {.end = job.count,
                         .cleared_quads = static_cast<int>(quad_count),
                         .checks = true,
                         .mails = true});
    if (grouping == Grouping::none) return;
  } else {
    clear(queue, quads, quad_count);
  }
  const int64_t rest = job.count - (job.count > 8 * kScouts ? kScouts : 0);
  if (rest < job.count) run(grouping, {.begin = rest, .end = job.count, .checks = !is_early});
  run(grouping, {.end = rest, .checks = !is_early, .mails = !is_early});
}

int64_t StreamQueue::first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) {
  return Scan(*this, {index, count, extent, lowest, false}, Grouping::none).wait().fault.position();
}

}  // namespace psm::gpu
