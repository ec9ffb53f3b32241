// The ways to multiply. Most take one *sheet*: a range of the columns of `b` and of the result.
#pragma once

#include <algorithm>
#include <array>
#include <numeric>
#include <span>

#include "core/queue.h"
#include "cpu/dense_rows.h"

namespace psm::cpu {

struct Aids;

inline constexpr auto kInOrder = [] {
  std::array<uint8_t, kMaxTaskRows> order;
  std::iota(order.begin(), order.end(), 0);
  return order;
}();

// A row with more entries is shared among threads. Shorter ones are at most 64 chains, which can
// be added one after another, and 16 bits give an entry's place in them.
inline constexpr int64_t kLongRow = 64 * kMaxChain;

// The totals in one row of a sheet. Narrow sheets keep a copy of `b`, or the totals of a block of
// tiles, in cache. With neither to keep, wide ones read and write memory in longer runs.
constexpr int64_t kNarrowSheetBytes = 512, kWideSheetBytes = 4096;

// So few column-major columns may cost less one at a time than their transposition does.
inline constexpr int64_t kFewColumns = 4;

// Work is counted in vectors multiplied. This much takes about a microsecond, which is what it
// costs to hand a piece to a spinning thread.
inline constexpr int64_t kMinPieceWork = 4096;
// Beyond the first few, pieces are larger, since each must find its rows and start its streams.
inline constexpr int64_t kFewPieces = 4, kLargePieceWork = 8 * kMinPieceWork;
// Starting and storing a row costs as much as this many entries.
inline constexpr int64_t kRowWork = 4;

inline int total_size(psm_dtype dtype) { return std::max(item_size(dtype), 4); }

inline int64_t work_of(const Structure& a, int64_t n, psm_dtype dtype) {
  return (a.nnz + kRowWork * a.rows) * ((n * total_size(dtype) - 1) / kLineBytes + 1);
}

inline Product columns_of(Product job, int64_t first, int64_t end) {
  job.n = end - first;
  job.b = job.b.from_column(first, job.dtype);
  job.out = job.out.from_column(first, job.dtype);
  return job;
}

// Lists rows [0, count) by falling length(row), which is at most `longest`, up to kMaxChain.
template <class Length>
void sort_rows(int count, int longest, uint8_t* order, const Length& length) {
  uint16_t starts[kMaxChain + 1];
  std::fill_n(starts, longest + 1, 0);
  for (int row = 0; row < count; ++row) ++starts[longest - length(row)];
  std::exclusive_scan(starts, starts + longest + 1, starts, 0);
  for (int row = 0; row < count; ++row) order[starts[longest - length(row)]++] = row;
}

struct Sheet {
  const SparseOperand& a;
  const Product& job;  // Its `b` is not used.
  const DenseRows& b;
  int threads;  // It may set how work is cut only where that cannot change a bit.

  int64_t total_bytes() const { return job.n * total_size(job.dtype); }
  int64_t work() const { return work_of(a.structure, job.n, job.dtype); }

  // A task for `rows` rows of the stored CSR arrays, of at most kLongRow entries in all. It has no
  // target yet, and is valid until the thread's next.
  RowsTask task(int rows, Indices offsets) const;
};

// For CSR, and for what suits_entries: cuts the product into sheets.
void multiply_in_place(const SparseOperand& a, const Product& job);
// For any other CSC or COO.
void multiply_by_slabs(const SparseOperand& a, const Product& job);

// For CSR.
void multiply_by_rows(const Sheet& sheet, const Aids& aids);
// The rows beyond kLongRow that multiply_by_rows leaves out.
void multiply_long_rows(const Sheet& sheet, std::span<const int64_t> rows);
// For the products of CSC and COO that it suits.
bool suits_entries(const Structure& a, const Product& job);
// Whether it beats multiply_by_rows even for entries in row order.
bool prefers_entries(const Structure& a, const Product& job);
void multiply_by_entries(const Sheet& sheet);

}  // namespace psm::cpu
