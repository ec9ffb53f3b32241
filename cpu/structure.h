// Ways to walk and regroup the indices of a checked sparse matrix.
#pragma once

#include <algorithm>
#include <vector>

#include "core/queue.h"
#include "cpu/kernels.h"

namespace psm::cpu {

// indices[first:]
inline Indices operator+(Indices indices, int64_t first) {
  return {LowWords(indices, first).data, indices.wide};
}

// The row of CSR, or the column of CSC, that holds an entry. 0 for COO.
inline int64_t line_of(const Structure& a, int64_t entry) {
  if (a.format == PSM_COO) return 0;
  return first_where(a.major_extent(), [&](int64_t line) { return a.major[line + 1] > entry; });
}

// Sample `i` of [0, count). Multiples of the golden ratio spread samples evenly, and in step with
// no period that a matrix may have.
inline int64_t sample_position(uint64_t i, uint64_t count) {
  return static_cast<int64_t>(__uint128_t{i * 0x9e3779b97f4a7c15u} * count >> 64);
}

// Whether CSR or CSC has lines of at most `mean_length` entries on average, whose ends the
// processor would fail to predict: they are irregular, and too many to learn.
bool has_unpredictable_lines(const Structure& a, int64_t mean_length);

// Cuts [0, extent) into ranges of about equal work, where each of `work` units falls on
// place_of(unit). Returns where each range starts, and the last ends.
template <class PlaceOf>
std::vector<int64_t> balanced_cuts(int64_t ranges, int64_t extent, int64_t work,
                                   const PlaceOf& place_of) {
  constexpr int64_t kSamplesPerRange = 64;  // Ranges then differ by about an eighth.
  std::vector<int64_t> samples(kSamplesPerRange * ranges);
  for (size_t i = 0; i < samples.size(); ++i) samples[i] = place_of(sample_position(i, work));
  std::sort(samples.begin(), samples.end());
  std::vector<int64_t> cuts(ranges + 1, extent);
  for (int64_t i = 0; i < ranges; ++i) cuts[i] = i ? samples[i * kSamplesPerRange] : 0;
  return cuts;
}

// The row and column of each entry, a batch at a time, whatever the format.
class EntryReader {
 public:
  // Enough to repay the loops over a batch.
  static constexpr int kBatch = 1024;

  EntryReader(const Structure& a, int64_t begin, int64_t end);
  // Moves to the next batch, if there is one.
  bool next();

  int64_t first;  // The batch's first entry.
  int count = 0;
  LowWords rows() const { return a_.format == PSM_CSC ? minor() : major(); }
  LowWords columns() const { return a_.format == PSM_CSC ? major() : minor(); }
  LowWords major() const {
    return a_.format == PSM_COO ? LowWords(a_.major, first) : LowWords({lines_, false});
  }

 private:
  // Copies of a line's number that are written at once, so that short lines take no branch.
  static constexpr int kRun = 16;

  LowWords minor() const { return {a_.minor, first}; }

  const Structure& a_;
  const int64_t end_;
  int64_t line_;
  int32_t lines_[kBatch + kRun];
};

// int32_t[nnz]: the major index of each entry.
Buffer expand(const Structure& compressed);

// The first of `steps` steps from one index to the next that goes down, or -1.
int64_t first_descent(Indices indices, int64_t steps);

}  // namespace psm::cpu
