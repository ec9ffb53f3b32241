// Chooses the kernels of an index operation, and works out the layouts that they use.
#include <bit>
#include <cstdlib>

#include "cuda/index/schedules.cuh"

namespace psm::gpu {
namespace {

// Filling so few bytes, repeats and all, takes less than the launches that would skip them, unless
// the writes queue on so many times fewer targets.
constexpr int64_t kMaxPlainFillBytes = 8 << 20, kMaxPlainFillRepeats = 16;
// So few slices are written side by side, in any order.
constexpr int64_t kMaxPlainFillCount = 16;

// More work than this repays the launches of other schedules, whose writes are better ordered.
constexpr int64_t kMaxShortBytes = 4 << 20;

int64_t slice_bytes(const Indexing& job) { return job.slice.size * item_size(job.dtype); }

bool prefers_short(const Indexing& job) {
  return is_short(job) && (job.count <= kWarp || job.count <= kMaxShortBytes / slice_bytes(job));
}

bool skips_repeats(const Indexing& job) {
  if (job.operation != IndexOperation::fill) return job.operation == IndexOperation::copy;
  const bool is_small = job.count <= kMaxPlainFillBytes / slice_bytes(job);
  if (is_small) return job.count > kMaxPlainFillRepeats * job.extent;
  // A slot for each target also puts the writes in order.
  return job.count > kMaxPlainFillCount && !Groups(job, Grouping::last).is_hashed;
}

int64_t move(StreamQueue& queue, const Indexing& job) {
  const bool skips = skips_repeats(job);
  if (skips && prefers_short(job)) return move_short(queue, job);
  if (job.operation == IndexOperation::copy) {
    if (const auto fault = copy_by_atomics(queue, job)) return *fault;
  }
  const bool is_long = skips && job.count > kMaxGroupedCount;
  Scan scan(queue, job, skips && !is_long ? Grouping::last : Grouping::none);
  if (!skips) move_each(queue, job, scan.on_gpu());
  if (skips && !is_long) move_last(queue, job, scan.groups, scan.on_gpu());
  const int64_t fault = scan.wait().fault.position();
  for (int64_t first = 0; is_long && fault < 0 && first < job.count; first += kMaxGroupedCount) {
    Indexing part = job;
    part.index.data = static_cast<const char*>(job.index.data) + first * (job.index.wide ? 8 : 4);
    part.count = std::min(kMaxGroupedCount, job.count - first);
    if (job.list) part.list += first * job.list_stride;
    move(queue, part);
  }
  return fault;
}

int64_t add(StreamQueue& queue, const Indexing& job) {
  if (prefers_short(job)) return add_short(queue, job);
  if (const auto fault = add_by_atomics(queue, job)) return *fault;
  const bool buckets = suits_buckets(queue.hardware, job);
  Scan scan(queue, job, buckets ? Grouping::buckets : Grouping::none);
  if (buckets) {
    add_buckets(queue, job, scan);
    const Verdict verdict = scan.wait();
    if (verdict.fault.position() >= 0 || !verdict.is_crowded) return verdict.fault.position();
    if (is_short(job)) return add_short(queue, job);
  }
  const SortedIndex sorted = sort_index(queue, job);
  const int64_t fault = scan.wait().fault.position();
  if (fault < 0) add_sorted(queue, job, sorted);
  return fault;
}

}  // namespace

Units::Units(const Indexing& job, int unit_bytes) : axes(job.slice), close(1) {
  const int last = axes.count - 1;
  axes[last] = {job.run() * item_size(job.dtype) / unit_bytes, {unit_bytes, unit_bytes}};
  if (last > 0 && axes[last].length == 1) --axes.count;
  count = axes.size = position_count(axes, axes.count);
  const auto is_close = [](int64_t stride, int64_t between_slices) {
    return stride != 0 && std::abs(stride) <= std::abs(between_slices);
  };
  for (int axis = axes.count - 1;
       axis >= 0 && (is_close(axes[axis].strides[kTo], job.table_stride) ||
                     is_close(axes[axis].strides[kFrom], job.list_stride));
       --axis) {
    close *= axes[axis].length;
  }
}

int widest_unit(const Indexing& job) {
  const int last = job.slice.count - 1;
  const uint64_t bits = stride_bits(job.slice, kFrom, last) | stride_bits(job.slice, kTo, last) |
                        job.table_stride | job.list_stride | job.run() * item_size(job.dtype);
  return 1 << std::countr_zero(bits | kVectorBytes);
}

int aligned_unit(const Indexing& job) {
  return 1 << std::countr_zero(address_bits(job.table) | address_bits(job.list) | widest_unit(job));
}

int64_t StreamQueue::index(const Indexing& job) {
  return (job.operation == IndexOperation::add ? add : move)(*this, job);
}

}  // namespace psm::gpu
