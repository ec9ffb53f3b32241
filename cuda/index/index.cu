// Chooses the kernel of an index operation, and prepares the layouts and orders that they use.
#include <bit>
#include <cstdlib>

#include "cuda/index/schedules.cuh"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// Up to this many, comparing each entry with all others takes less than launching a sort.
constexpr int64_t kMaxRankedCount = 256;

template <class Word>
void sort_words(StreamQueue& queue, const Indexing& given, const char* slices,
                SortedIndex& sorted) {
  Word* const targets = sorted.target_memory->as<Word>();
  Word* const positions = sorted.position_memory->as<Word>();
  const Targets job = given;
  const int64_t stride = given.list_stride;
  const bool ranks = job.count <= kMaxRankedCount;
  for_each(queue, job.count, [=] __device__(int64_t i) {
    const int64_t target = job.target(i);
    int64_t place = ranks ? 0 : i;
#pragma unroll 8
    for (int other = 0; other < (ranks ? job.count : 0); ++other) {
      place += job.target(other) < target + (other < i);
    }
    targets[place] = target;
    positions[place] = slices ? *reinterpret_cast<const int32_t*>(slices + i * stride) : i;
  });
  if (ranks) return;
  const int bits = std::max<int>(std::bit_width<uint64_t>(job.extent - 1), 1);
  if (sorted.wide) {
    sort_pairs(queue, sorted.target_memory, sorted.position_memory, job.count, 0, bits);
  } else {
    sort_narrow_pairs(queue, sorted.target_memory, sorted.position_memory, job.count, bits);
  }
}

}  // namespace

Units::Units(const Indexing& job, int unit_bytes) : axes(job.slice), close(1) {
  const int last = axes.count - 1;
  axes.shape[last] = job.run() * item_size(job.dtype) / unit_bytes;
  axes.from[last] = axes.to[last] = unit_bytes;
  if (last > 0 && axes.shape[last] == 1) --axes.count;
  count = position_count(axes, axes.count);
  const auto is_close = [](int64_t stride, int64_t between_slices) {
    return stride != 0 && std::abs(stride) <= std::abs(between_slices);
  };
  for (int axis = axes.count - 1; axis >= 0 && (is_close(axes.to[axis], job.table_stride) ||
                                                is_close(axes.from[axis], job.list_stride));
       --axis) {
    close *= axes.shape[axis];
  }
}

int widest_unit(const Indexing& job) {
  const int last = job.slice.count - 1;
  const uint64_t bits = stride_bits(job.slice.from, last) | stride_bits(job.slice.to, last) |
                        job.table_stride | job.list_stride | job.run() * item_size(job.dtype);
  return 1 << std::countr_zero(bits | kVectorBytes);
}

SortedIndex sort_index(StreamQueue& queue, const Indexing& job, bool carries_slices) {
  const bool wide = std::max(job.count, job.extent) > INT32_MAX;
  const int64_t bytes = job.count * (wide ? sizeof(int64_t) : sizeof(int32_t));
  SortedIndex sorted{queue.allocate(bytes), queue.allocate(bytes), wide};
  (wide ? sort_words<int64_t>
        : sort_words<int32_t>)(queue, job, carries_slices && !wide ? job.list : nullptr, sorted);
  return sorted;
}

void StreamQueue::index(const Indexing& job) {
  (job.operation == IndexOperation::add ? add_slices : move_slices)(*this, job);
}

}  // namespace psm::gpu
