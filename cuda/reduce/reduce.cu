// Chooses the kernel of a reduction, and cuts the work so that any shape fills the GPU.
#include <bit>
#include <numeric>

#include "cuda/reduce/schedules.h"
#include "cuda/strided.cuh"

namespace psm::gpu {
namespace {

// Rows up to this long are read a term at a time, as columns. Those of whole packs only if they
// have just one: more would meet in the same banks of the L1 cache.
constexpr int64_t kShortRowBytes = 32;
// The loads of a thread before more threads share its results. Along a row, sharing also makes the
// loads of a warp contiguous, so it starts sooner.
constexpr int64_t kColumnLoads = 16, kRowLoads = 8;
// The loads of a thread before the terms are cut into parts. A part that is this short ends soon
// after the others, and is far too short a chain to lose accuracy.
constexpr int64_t kMostLoads = 32;
// Lanes that read a whole cache line. Work too small to fill the GPU has no more, to have more
// blocks.
constexpr int64_t kLineLanes = 8;
// So few loads take only their latency, however scattered. Lanes then give way to sharing, so that
// a thread has one round of them.
constexpr int64_t kFewLoads = 1 << 15;
// Rows narrower than so many packs are read abreast, if they are enough to repay a further launch.
constexpr int64_t kNarrowPacks = 4, kMinAbreastTerms = 1 << 16;

int64_t pack_length(const Reduction& job) {
  return dispatch_type(job.how.from, []<class T>(T) { return kPackLength<T>; });
}

bool takes_rows(const Reduction& job) {
  const int64_t bytes = job.terms * item_size(job.how.from);
  const bool is_short = bytes <= (bytes % kVectorBytes ? kShortRowBytes : kVectorBytes);
  return job.width() == 1 || (job.term_stride < job.width_stride() && !is_short);
}

struct Division {
  Sharing sharing;
  int64_t part_terms;
};

Division divide(const Device& device, const Reduction& job) {
  const bool rows = takes_rows(job);
  const int64_t pack = pack_length(job), across = rows ? job.width() : divide_up(job.width(), pack);
  // Sets of results that a thread could take alone, and the loads that one set needs.
  const int64_t sets = position_count(job.kept, job.kept.count - 1) * across * job.parts;
  const int64_t loads = rows ? divide_up(job.part_terms, pack) : job.part_terms;
  // The loads of a thread if the work were spread over all that the GPU holds.
  const int64_t even = sets * loads / resident_threads(device);

  int64_t lanes = rows ? 1 : std::min<int64_t>(across, even ? kWarp : kLineLanes);
  if (sets * loads <= kFewLoads) {
    lanes = std::clamp<int64_t>(kReduceThreads * kReduceDepth / loads, 1, lanes);
  }
  const int64_t wanted = std::min(even, rows ? std::min(loads / kWarp, kRowLoads) : kColumnLoads);
  // Small terms cost many instructions for each byte, so fewer and longer threads do better.
  const int size = item_size(job.how.from);
  const int64_t each =
      std::max<int64_t>({wanted, kReduceDepth, size == 1 ? std::min(even, kRowLoads) : 0});
  const int64_t spread = size <= 2 && !rows ? 4 * even : even;
  const int64_t share = std::min(std::bit_ceil<uint64_t>(divide_up(loads, each)),
                                 std::bit_floor<uint64_t>(kReduceThreads / lanes));
  const int64_t part_loads =
      loads <= share * kMostLoads
          ? loads
          : share * std::clamp<int64_t>(std::bit_floor<uint64_t>(spread), kRowLoads, kMostLoads);
  return {{static_cast<int>(lanes), static_cast<int>(share)}, part_loads * (rows ? pack : 1)};
}

}  // namespace

Cut StreamQueue::cut(const Reduction& job) const {
  const int64_t pack = pack_length(job);
  const bool widens = job.width() < kNarrowPacks * pack && job.terms >= kMinAbreastTerms;
  return {widens ? pack / std::gcd(pack, job.width()) : 1, divide(hardware, job).part_terms};
}

void StreamQueue::reduce(const Reduction& job) {
  (takes_rows(job) ? reduce_rows : reduce_columns)(*this, job, divide(hardware, job).sharing);
}

}  // namespace psm::gpu
