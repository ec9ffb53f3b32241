// index_select, index_copy and index_fill, which only move bytes.
#include <cstdlib>
#include <numeric>
#include <vector>

#include "cpu/index/shares.h"

namespace psm::cpu {
namespace {

// A row that is indexed along its length is brought into the cache once for so many entries.
constexpr int64_t kRowBatchEntries = 1 << 16;
// Skipping repeats costs about as much as moving a slice of this many bytes. For those it pays only
// with so many entries to a target that all targets are marked early.
constexpr int64_t kThinSliceBytes = 32, kMinThinRepeats = 16;
// For wider slices it pays unless there are this many targets to an entry, so that few repeat.
constexpr int64_t kMaxTargetsPerEntry = 4;
// Moving less than this does not repay allocating the marks.
constexpr int64_t kMinSkippedBytes = 64 << 10;
// A block that is transposed stays in the L1 cache, and fills whole cache lines of the list.
constexpr int64_t kTurnedBytes = 16 << 10, kTurnedRowBytes = 2 * kLineBytes;

bool skips_repeats(const Indexing& job, int64_t slice_bytes) {
  if (job.count * slice_bytes < kMinSkippedBytes) return false;
  return slice_bytes > kThinSliceBytes ? job.extent <= kMaxTargetsPerEntry * job.count
                                       : job.extent <= job.count / kMinThinRepeats;
}

int64_t batch_entries(const Share& share) {
  const Indexing& job = share.job;
  const bool by_rows =
      share.run_count() > 1 && std::abs(job.slice[0].strides[kTo]) > std::abs(job.table_stride);
  return std::min(by_rows ? kRowBatchEntries : kBatchEntries, share.end - share.begin);
}

// Whether each slice is contiguous in the table, but a column of the list.
bool is_transposed(const Indexing& job) {
  const int size = item_size(job.dtype);
  return goes_across(job) && job.list_stride == size && job.run() == 1 && job.count > 1 &&
         job.slice[job.slice.count - 2].strides[kTo] == size;
}

// Gathers a block of slices side by side, which vectors then turn.
void select_transposed(const Share& share) {
  const int size = item_size(share.job.dtype);
  const int64_t batch = std::min<int64_t>(share.end - share.begin, kTurnedRowBytes / size);
  alignas(kLineBytes) char block[kTurnedBytes];
  Picked picked = scratch_entries(batch);
  const auto select = [&](const Runs& runs) {
    const int64_t bytes = runs.count * size;
    Runs whole = runs;
    whole.list = {block, bytes}, whole.bytes = bytes, whole.count = 1;
    for (int64_t first = share.begin; first < share.end; first += batch) {
      picked.count = 0;
      share.pick(first, std::min(first + batch, share.end), picked);
      std::iota(picked.positions, picked.positions + picked.count, 0);
      kernels().move_slices(picked, whole, false);
      kernels().copy({block, size, bytes}, {runs.list[first], runs.list_step, size}, runs.count,
                     picked.count, size);
    }
  };
  share.for_each_run(select, kTurnedBytes / (batch * size));
}

}  // namespace

void select_slices(const Share& share) {
  if (is_transposed(share.job)) return select_transposed(share);
  if (share.takes_words()) {
    return share.for_each_run([&](const Runs& runs) {
      kernels().move_words(share.job, share.begin, share.end, runs, false);
    });
  }
  const int64_t batch = batch_entries(share);
  Picked picked = scratch_entries(batch);
  for (int64_t first = share.begin; first < share.end; first += batch) {
    picked.count = 0;
    share.pick(first, std::min(first + batch, share.end), picked);
    share.for_each_run([&](const Runs& runs) { kernels().move_slices(picked, runs, false); });
  }
}

// Where repeats are common, the index is read backwards and only the first to arrive is moved.
void write_slices(const Share& share) {
  const Indexing& job = share.job;
  const int64_t bytes = std::min(run_bytes(job), kMaxRunBytes);
  alignas(kLineBytes) char pattern[kMaxRunBytes];
  for (int64_t i = 0; !job.list && i < bytes; i += sizeof job.value) {
    memcpy(pattern + i, job.value, sizeof job.value);
  }
  const bool skips = skips_repeats(job, bytes * share.run_count());
  const auto for_each_run = [&](const auto& move) {
    share.for_each_run([&](Runs& runs) {
      if (!job.list) runs.list = {pattern, 0}, runs.list_step = 0;
      if (!job.list || (skips && share.run_count() == 1)) runs.list_lead = 0;
      move(runs);
    });
  };
  if (!skips && share.takes_words()) {
    return for_each_run(
        [&](const Runs& runs) { kernels().move_words(job, 0, job.count, runs, true); });
  }
  int64_t unwritten = share.high - share.low;
  std::vector<uint64_t> marks(skips ? unwritten / 64 + 1 : 0);

  const int64_t batch = batch_entries(share), batches = divide_up(job.count, batch);
  const Picked empty = scratch_entries(batch);
  for (int64_t i = 0; i < batches && unwritten > 0; ++i) {
    const int64_t first = (skips ? batches - 1 - i : i) * batch;
    Picked picked = empty;
    share.pick(first, std::min(first + batch, job.count), picked, skips);
    if (skips) {
      kernels().drop_marked(picked, share.low, marks.data());
      unwritten -= picked.count;
    }
    for_each_run([&](const Runs& runs) { kernels().move_slices(picked, runs, true); });
  }
}

}  // namespace psm::cpu
