// The ways to multiply one sheet: a range of the columns of `b` and of the result.
#pragma once

#include <algorithm>
#include <span>

#include "core/queue.h"
#include "cpu/dense_rows.h"

namespace psm::cpu {

struct Tiling;

// A row with more entries is shared among threads. Shorter ones are at most 64 chains, which can
// be added one after another, and 16 bits give an entry's place in them.
inline constexpr int64_t kLongRow = 64 * kMaxChain;

// Work is counted in vectors multiplied. This much takes about a microsecond, which is what it
// costs to hand a piece to a spinning thread.
inline constexpr int64_t kMinPieceWork = 4096;
// Starting and storing a row costs as much as this many entries.
inline constexpr int64_t kRowWork = 4;

inline int total_size(psm_dtype dtype) { return std::max(item_size(dtype), 4); }

inline int64_t work_of(const Structure& a, int64_t n, psm_dtype dtype) {
  return (a.nnz + kRowWork * a.rows) * ((n * total_size(dtype) - 1) / kLineBytes + 1);
}

struct Sheet {
  const SparseOperand& a;
  const Product& job;  // Its `b` is not used.
  const DenseRows& b;
  bool stream;  // Whether the whole result is too large to be worth caching.
  int threads;  // It may set how work is cut only where that cannot change a bit.

  int64_t total_bytes() const { return job.n * total_size(job.dtype); }
  int64_t work() const { return work_of(a.structure, job.n, job.dtype); }

  // A task for `rows` CSR rows whose first entry is `entry`, with no target yet.
  RowsTask task(int rows, Indices offsets, int64_t entry) const;
};

// For CSR. The tiling, if any, is that of the operand's plan.
void multiply_by_rows(const Sheet& sheet, const Tiling* tiling);
// The rows beyond kLongRow that multiply_by_rows leaves out.
void multiply_long_rows(const Sheet& sheet, std::span<const int64_t> rows);
// For CSC and COO.
void multiply_by_entries(const Sheet& sheet);

}  // namespace psm::cpu
