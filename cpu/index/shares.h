// How threads share an index operation.
//
// A slice is a number of contiguous runs. If there are plenty, each thread takes some of the runs
// of every slice. Otherwise it takes whole slices: a stretch of the index to select, or else a
// range of targets, for which it reads all of the index. Either way one thread makes all writes to
// an element, in the order of the index, so the result does not depend on the number of threads.
#pragma once

#include "cpu/kernels.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {

// Longer runs are cut, so that a run's totals, or the value to fill it with, fit the L1 cache.
inline constexpr int64_t kMaxRunBytes = 16 << 10;
// Entries picked at a time, whose lists stay in the L1 cache.
inline constexpr int64_t kBatchEntries = 1024;

// Runs that an entry handles at a time, when they are the inner loop.
inline constexpr int64_t kMaxRunsAcross = 1024;

inline int64_t run_bytes(const Indexing& job) { return job.run() * item_size(job.dtype); }
// Whether the inner loop is over the runs of a slice, rather than over the entries.
bool goes_across(const Indexing& job);

struct Share {
  const Indexing& job;
  int64_t begin, end;  // Entries.
  int64_t low, high;   // Targets.
  int64_t first_run, end_run;

  // From `run` on; several, but no more than `most`, if the job goes_across.
  Runs runs(int64_t run, int64_t most = kMaxRunsAcross) const;
  template <class Visit>
  void for_each_run(const Visit& visit, int64_t most = kMaxRunsAcross) const {
    for (int64_t run = first_run; run < end_run;) {
      Runs own = runs(run, most);
      run += own.count;
      visit(own);
    }
  }
  // Whether kernels can take each entry's word straight from the index, with no picking.
  bool takes_words() const {
    return high - low == job.extent && is_word(run_bytes(job)) && !goes_across(job);
  }
  int64_t run_count() const { return end_run - first_run; }
  // Appends those of the entries [first, last) that belong to this share.
  void pick(int64_t first, int64_t last, Picked& picked, bool backwards = false) const {
    kernels().pick_slices(job, first, last, low, high, (backwards ? -1 : 1) * kBatchEntries,
                          picked);
  }
};

// Room for the lists of `count` entries, in the thread's scratch.
Picked scratch_entries(int64_t count);

void select_slices(const Share& share);
void write_slices(const Share& share);
void add_slices(const Share& share);

}  // namespace psm::cpu
