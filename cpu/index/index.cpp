// Deals an index operation out to the threads; see shares.h.
#include <cstdlib>
#include <vector>

#include "cpu/host.h"
#include "cpu/index/shares.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// Threads take runs if there are this many for each, which keeps their loads about even.
constexpr int64_t kMinRunsPerThread = 4;
// Handling an entry costs about as much as moving this many bytes.
constexpr int64_t kEntryBytes = 32;
// Arrays larger than an L2 cache are prefetched.
constexpr int64_t kMaxCachedBytes = 1 << 20;
constexpr int64_t kSharedCacheBytes = 16 << 20;
// A row that is indexed along its length is prefetched during the one before, if both fit there.
constexpr int64_t kMaxRowBytes = kMaxCachedBytes / 4;
// The entries that kernels look ahead cover too little of a list of short runs.
constexpr int64_t kListLeadBytes = 4096;

// A loop over fewer bytes does not repay its start, so the runs become the inner loop.
constexpr int64_t kMinLoopBytes = 512, kMinInnerRuns = 8;
// So many rows at a time then stay in the L1 cache, or nearly, from one entry to the next.
constexpr int64_t kAcrossBytes = 32 << 10, kMinRunsAcross = 32;
// The fewest such rows fit an L2 cache with ease if they are no further apart than this.
constexpr int64_t kMaxFollowedStep = 4096;
// Picking costs a thread half as much as moving a cached word, so a few threads gain nothing by it.
constexpr int64_t kMinPickingThreads = 4;

int64_t pieces_per_run(const Indexing& job) { return divide_up(run_bytes(job), kMaxRunBytes); }

int64_t run_step(const Indexing& job) {
  return std::abs(job.slice[job.slice.count - 2].strides[kTo]);
}

}  // namespace

bool goes_across(const Indexing& job) {
  if (job.slice.count == 1 || run_bytes(job) >= kMinLoopBytes) return false;
  const Axes::Axis& runs = job.slice[job.slice.count - 2];
  const int64_t list_stride = std::abs(job.list_stride);
  // Scattered writes cost more than scattered reads, if the rows that are read stay in cache.
  const bool follows_result = job.operation == IndexOperation::select &&
                              std::abs(runs.strides[kFrom]) < list_stride &&
                              list_stride >= kLineBytes && run_step(job) <= kMaxFollowedStep;
  return job.count * run_bytes(job) < kMinLoopBytes ||
         ((run_step(job) < std::abs(job.table_stride) || follows_result) && runs.length >= 4);
}

Runs Share::runs(int64_t run, int64_t most) const {
  const int64_t pieces = pieces_per_run(job), position = pieces > 1 ? run / pieces : run;
  const int64_t start = (run - position * pieces) * kMaxRunBytes;
  const Offsets offsets = offsets_of(job.slice, job.slice.count - 1, position);
  Runs runs{.list = {job.list ? job.list + offsets.from + start : nullptr, job.list_stride},
            .table = {job.table + offsets.to + start, job.table_stride},
            .bytes = std::min(kMaxRunBytes, run_bytes(job) - start),
            .count = 1};
  const int64_t slice_bytes = job.slice.size * item_size(job.dtype);
  const int axis = job.slice.count - 2;
  if (goes_across(job)) {
    const bool is_close = run_step(job) < std::abs(job.table_stride);
    if (!is_close)
      most = std::min(most,
                      std::max(kAcrossBytes / std::max<int64_t>(run_step(job), 1), kMinRunsAcross));
    const int64_t length = job.slice[axis].length;
    runs.count = std::min({most, end_run - run, length - run % length});
    runs.list_step = job.slice[axis].strides[kFrom], runs.table_step = job.slice[axis].strides[kTo];
    runs.prefetch = is_close && job.extent * slice_bytes > kMaxCachedBytes;
    return runs;
  }
  const int64_t rows = takes_words() ? job.extent : std::max(job.extent, job.count);
  if (rows * slice_bytes <= kMaxCachedBytes) return runs;
  runs.prefetch = true;
  if (job.slice.count > 1 && job.extent * std::abs(job.table_stride) <= kMaxRowBytes) {
    runs.list_lead = job.slice[axis].strides[kFrom];
    runs.table_lead = job.slice[axis].strides[kTo];
  } else if (takes_words() && job.operation == IndexOperation::select) {
    // No load waits for another, so those from a cache overlap well enough by themselves.
    runs.prefetch = job.count * kLineBytes > kSharedCacheBytes;
  } else if (runs.bytes < kLineBytes) {
    runs.list_lead = kListLeadBytes / runs.bytes * job.list_stride;
  }
  return runs;
}

Picked scratch_entries(int64_t count) {
  const int64_t room = round_up(count, kLineBytes) + kLineBytes;
  auto* const lists = reinterpret_cast<int64_t*>(thread_scratch(2 * room * sizeof(int64_t)));
  return {0, lists, lists + room};
}

namespace {

void deal_out(const Indexing& job) {
  const bool selects = job.operation == IndexOperation::select;
  const auto work = selects                                ? select_slices
                    : job.operation == IndexOperation::add ? add_slices
                                                           : write_slices;
  const int64_t uncut_runs = position_count(job.slice, job.slice.count - 1);
  const int64_t runs = uncut_runs * pieces_per_run(job);
  const int64_t entry_bytes = job.slice.size * item_size(job.dtype) + runs * kEntryBytes;
  const Share all{job, 0, job.count, 0, job.extent, 0, runs};
  if (static_cast<double>(job.count) * entry_bytes < 2 * kGrainBytes) {
    return parallel_for(1, [&](int64_t) { work(all); });
  }
  const int64_t grain = divide_up(kGrainBytes, entry_bytes);
  const int64_t threads =
      std::min<double>(static_cast<double>(job.count) * entry_bytes / kGrainBytes, thread_count());

  // With only a few pieces of one run each, threads would prefetch one another's cache lines.
  if (runs >= kMinRunsPerThread * threads || uncut_runs % threads == 0) {
    return parallel_for(threads, [&](int64_t i) {
      Share own = all;
      own.first_run = share(runs, threads, i), own.end_run = share(runs, threads, i + 1);
      work(own);
    });
  }
  if (selects) {
    return parallel_ranges(job.count, grain, [&](int64_t begin, int64_t end) {
      Share own = all;
      own.begin = begin, own.end = end;
      work(own);
    });
  }
  if (threads < kMinPickingThreads && all.takes_words() &&
      job.extent * run_bytes(job) <= kMaxCachedBytes) {
    return parallel_for(runs, [&](int64_t run) {
      Share own = all;
      own.first_run = run, own.end_run = run + 1;
      work(own);
    });
  }
  const std::vector<int64_t> cuts =
      balanced_cuts(threads, job.extent, job.count, [&](int64_t i) { return job.target(i); });
  parallel_for(threads, [&](int64_t i) {
    Share own = all;
    own.low = cuts[i], own.high = cuts[i + 1];
    if (own.low < own.high) work(own);
  });
}

}  // namespace

// Where the entries and the closest runs are both few, the longest axis becomes the inner loop.
void index(const Indexing& job) {
  const int inner = job.slice.count - 2;
  if (inner < 1 || job.slice[inner].length >= kMinInnerRuns ||
      job.count * run_bytes(job) >= kMinLoopBytes) {
    return deal_out(job);
  }
  Indexing turned = job;
  Axes& slice = turned.slice;
  std::swap(slice[inner],
            *std::ranges::max_element(slice.axes, slice.axes + inner + 1, {}, &Axes::Axis::length));
  deal_out(turned);
}

}  // namespace psm::cpu
