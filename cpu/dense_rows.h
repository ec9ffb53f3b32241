// Gives kernels a dense operand as rows of contiguous elements, copying it only where that pays.
#pragma once

#include "core/queue.h"
#include "cpu/kernels.h"

namespace psm::cpu {

// Columns [0, n) of a dense operand.
struct DenseView {
  Grid grid;
  int64_t rows, n;
  int item_size;

  DenseView(Dense x, int64_t rows, int64_t n, psm_dtype dtype);
  int64_t row_bytes() const { return n * item_size; }
  bool has_gaps() const { return n > 1 && grid.column_stride != item_size; }
};

// The stride at which rows of `bytes` lie in the fewest cache lines.
int64_t aligned_stride(int64_t bytes);

// Whether `x`, were it misaligned, would repay an aligned copy after `reads` of single rows.
bool repays_alignment(const DenseView& x, int64_t reads);

// `x` in place, or a copy if its rows have gaps, or are misaligned and repay it. The columns of `a`
// make the reads.
class DenseRows {
 public:
  // A thread keeps one copy of its own at a time, so only one operand of a job may have them.
  DenseRows(const DenseView& x, const Structure& a, int64_t reads, bool allows_own_copies = true);

  // For the calling thread, until its piece of work ends.
  Rows rows() const;
  // Whether a kernel that reads them at random should prefetch them.
  bool prefetch() const { return prefetch_; }

 private:
  const DenseView x_;
  Rows rows_;
  Buffer shared_copy_;
  uint64_t serial_ = 0;  // Set if each thread makes its own copy, and unique to this one.
  bool prefetch_;
};

// Closing the gaps in all of `x` is wasteful if fewer rows are read than it has. In that case this
// replaces `x` with a copy of the row of each entry, and the entries with ones that index it.
class Compaction {
 public:
  // `x` is indexed by the columns of `a`, or by its rows if `by_rows`. Returns whether it did so.
  bool apply(Structure& a, bool by_rows, Dense& x, int64_t n, psm_dtype dtype);

 private:
  Buffer major_, numbers_, rows_;
};

}  // namespace psm::cpu
