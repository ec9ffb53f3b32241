// A warp takes a stretch of the index, a few entries to a lane. It goes from the end: the last
// entry of a target then tends to come first, and the next kernel finds the start in the L2 cache.
#include "cuda/index/scan.cuh"

namespace psm::gpu {
namespace {

constexpr int kDepth = 4;  // Entries that a thread has in flight, if there are enough.
// A lone block clears the slots itself, which spares a launch.
constexpr int kLoneThreads = 1024;
// More would be cleared and read in vain; fewer would make long searches in a hash table.
constexpr int64_t kMaxSlotsPerEntry = 4;
// So many entries go ahead of a long index. They find the busy targets, whose other entries then
// need no atomics, which would queue on one address.
constexpr int64_t kScouts = 8192;

using Quad = Vector<int32_t, kVectorLength<int32_t>>;

int64_t slot_bytes(const Groups& groups) {
  return round_up(groups.count * groups.slot_words * sizeof(int32_t), kVectorBytes);
}

// The first entry of a target to arrive takes the next empty slot. All that later hold it have the
// same target.
__device__ int32_t* slot_of(const Groups& groups, int32_t entry, int64_t target) {
  if (!groups.is_hashed) return groups.slots + target * groups.slot_words;
  constexpr uint64_t kGolden = 0x9e3779b97f4a7c15;
  const uint64_t mixed = target * kGolden;
  for (int64_t slot = __umul64hi((mixed ^ mixed >> 32) * kGolden, groups.count);;
       slot = slot + 1 < groups.count ? slot + 1 : 0) {
    int32_t* const word = groups.slots + slot * groups.slot_words;
    int32_t holder = groups.job.count > kScouts ? __ldcg(word) : 0;
    if (holder == 0) holder = atomicCAS(word, 0, entry);
    if (holder == 0 || groups.target(slot, holder) == target) return word;
  }
}

// An entry of 0 is left out.
template <Grouping kGrouping>
__device__ void group(const Groups& groups, const int32_t (&entries)[kDepth],
                      const int64_t (&targets)[kDepth], Verdict& verdict) {
  int32_t *slots[kDepth], seen[kDepth], lengths[kDepth];
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    if (entries[d] == 0) continue;
    slots[d] = slot_of(groups, entries[d], targets[d]);
    if constexpr (kGrouping == Grouping::last) {
      seen[d] = *slots[d];
    } else {
      Chain& chain = *reinterpret_cast<Chain*>(slots[d]);
      seen[d] = atomicExch(&chain.head, entries[d]);
      lengths[d] = atomicAdd(&chain.length, 1);
    }
  }
#pragma unroll
  for (int d = 0; d < kDepth; ++d) {
    if (entries[d] == 0) continue;
    if constexpr (kGrouping == Grouping::last) {
      if (entries[d] > seen[d]) atomicMax(slots[d], entries[d]);
    } else {
      groups.links[entries[d] - 1] = seen[d];
      if (lengths[d] == kMaxChainLength) verdict.is_crowded = 1;
    }
  }
}

struct Stretch {
  int64_t begin, end;
  int depth, cleared_quads;
};

template <Grouping kGrouping>
__global__ void __launch_bounds__(kLoneThreads)
    scan_kernel(const __grid_constant__ Groups groups, Stretch stretch, Sender<Verdict> sender) {
  const Targets& job = groups.job;
  Verdict& verdict = sender.finding();
  const int thread = blockIdx.x * blockDim.x + threadIdx.x;
  wait_for_earlier_kernels();
  for (int i = thread; i < stretch.cleared_quads; i += blockDim.x) {
    reinterpret_cast<Quad*>(groups.slots)[i] = {};
  }
  __syncthreads();

  for (int64_t first = stretch.end - 1 - (thread / kWarp * kWarp * stretch.depth + thread % kWarp);
       first >= stretch.begin; first -= gridDim.x * blockDim.x * stretch.depth) {
    const bool gave_up = kGrouping == Grouping::chains && __ldcg(&verdict.is_crowded);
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
    if (fault >= 0) verdict.fault.report(fault);
    if constexpr (kGrouping != Grouping::none) group<kGrouping>(groups, entries, targets, verdict);
  }
  if (stretch.begin == 0) sender.send();
}

void clear(const StreamQueue& queue, Quad* quads, int64_t count) {
  for_each(queue, count, [=] __device__(int64_t i) { quads[i] = {}; });
}

}  // namespace

Groups::Groups(const Targets& job, Grouping grouping)
    : job(job),
      is_hashed(job.extent > kMaxSlotsPerEntry * job.count),
      count(std::min(kMaxSlotsPerEntry * job.count, job.extent)),
      slot_words(grouping == Grouping::chains ? 2 : grouping == Grouping::last) {}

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

  // A thread's searches in a hash table go one after another.
  const bool is_lone = job.count <= kLoneThreads * (groups.is_hashed ? 1 : kDepth);
  const auto run = [&](int64_t begin, int64_t end) {
    const auto kernel = grouping == Grouping::none   ? scan_kernel<Grouping::none>
                        : grouping == Grouping::last ? scan_kernel<Grouping::last>
                                                     : scan_kernel<Grouping::chains>;
    const int depth =
        end - begin <= (is_lone ? kLoneThreads : resident_threads(queue.hardware)) ? 1 : kDepth;
    const int64_t threads = round_up(end - begin, kWarp * depth) / depth;
    launch(queue, kernel,
           is_lone ? Grid{1, static_cast<unsigned>(threads)} : inquiry_grid(queue, threads), groups,
           Stretch{begin, end, depth, is_lone ? static_cast<int>(quad_count) : 0},
           Sender<Verdict>{mailbox_->address, memory_->as<Verdict>()});
  };
  if (!is_lone) clear(queue, quads, quad_count);
  const bool scouts = grouping != Grouping::none && job.count > 8 * kScouts;
  if (scouts) run(job.count - kScouts, job.count);
  run(0, job.count - (scouts ? kScouts : 0));
}

int64_t StreamQueue::first_outside(Indices index, int64_t count, int64_t lowest, int64_t extent) {
  return Scan(*this, {index, count, extent, lowest, false}, Grouping::none).wait().fault.position();
}

}  // namespace psm::gpu
