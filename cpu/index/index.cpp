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
// A row that is indexed along its length is prefetched during the one before, if both fit there.
constexpr int64_t kMaxRowBytes = kMaxCachedBytes / 4;
// The entries that kernels look ahead cover too little of a list of short runs.
constexpr int64_t kListLeadBytes = 4096;

int64_t pieces_per_run(const Indexing& job) {
  return divide_up(job.run() * item_size(job.dtype), kMaxRunBytes);
}

}  // namespace

Runs Share::runs(int64_t run) const {
  const int64_t pieces = pieces_per_run(job), position = pieces > 1 ? run / pieces : run;
  const int64_t start = (run - position * pieces) * kMaxRunBytes;
  const Offsets offsets = offsets_of(job.slice, job.slice.count - 1, position);
  const int size = item_size(job.dtype);
  Runs runs{{job.list ? job.list + offsets.from + start : nullptr, job.list_stride},
            {job.table + offsets.to + start, job.table_stride},
            std::min(kMaxRunBytes, job.run() * size - start),
            false,
            0,
            0};
  const int64_t slice_bytes = position_count(job.slice, job.slice.count) * size;
  if (std::max(job.extent, job.count) * slice_bytes <= kMaxCachedBytes) return runs;
  runs.prefetch = true;
  if (job.slice.count > 1 && job.extent * std::abs(job.table_stride) <= kMaxRowBytes) {
    runs.list_lead = job.slice.from[job.slice.count - 2];
    runs.table_lead = job.slice.to[job.slice.count - 2];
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

void index(const Indexing& job) {
  const bool selects = job.operation == IndexOperation::select;
  const auto work = selects                                ? select_slices
                    : job.operation == IndexOperation::add ? add_slices
                                                           : write_slices;
  const int64_t runs = position_count(job.slice, job.slice.count - 1) * pieces_per_run(job);
  const int64_t entry_bytes =
      position_count(job.slice, job.slice.count) * item_size(job.dtype) + runs * kEntryBytes;
  const int64_t grain = divide_up(kGrainBytes, entry_bytes);
  const int64_t threads = std::clamp<int64_t>(job.count / grain, 1, thread_count());
  const Share all{job, 0, job.count, 0, job.extent, 0, runs};

  if (threads == 1 || runs >= kMinRunsPerThread * threads) {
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
  const std::vector<int64_t> cuts =
      balanced_cuts(threads, job.extent, job.count, [&](int64_t i) { return job.target(i); });
  parallel_for(threads, [&](int64_t i) {
    Share own = all;
    own.low = cuts[i], own.high = cuts[i + 1];
    if (own.low < own.high) work(own);
  });
}

}  // namespace psm::cpu
