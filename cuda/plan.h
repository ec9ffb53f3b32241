// What is worked out once about a pattern: how its rows are dealt out to threads and, where the
// rows share enough columns, a second layout of its entries that reuses `b` on the chip.
#pragma once

#include <bit>
#include <optional>

#include "cuda/queue.h"

namespace psm::gpu {

// Entries are loaded four at a time.
constexpr int kQuad = 4;
// Class c holds lengths in (2^(c-1), 2^c]. A row too long for the last is cut into pieces.
constexpr int kLengthClasses = 13;

PSM_INLINE int class_of(int64_t length) {
#ifdef __CUDA_ARCH__
  return length <= 1 ? 0 : 64 - __clzll(length - 1);
#else
  return length <= 1 ? 0 : std::bit_width<uint64_t>(length - 1);
#endif
}

PSM_INLINE int32_t row_of_slot(const int64_t* offsets, int32_t rows, int64_t slot) {
  return first_where<int32_t>(rows, [&](int32_t row) { return offsets[row + 1] > slot; });
}

// Consecutive entries of one row.
struct alignas(16) Piece {
  int64_t begin;
  int32_t length;
  int32_t target;  // The row, or the complement of a slot for a partial result.
};

struct CutRow {
  int32_t row, first_slot, slots;
};

// Rows sorted out by length. See schedule.h.
struct RowList {
  const int64_t* offsets;
  int64_t rows, entries, longest;
  // Rows up to this length are taken as they come, which keeps neighbours together.
  int32_t ordinary_length, ordinary_mean;
  // The others, longest class first.
  Buffer pieces;
  int32_t class_counts[kLengthClasses] = {};
  Buffer cut_rows;
  int32_t cut_count = 0, slot_count = 0, most_slots = 0;
};

RowList list_rows(StreamQueue& queue, const int64_t* offsets, int64_t rows, int64_t entries);

// Each kStackRows neighbouring rows, merged into one whose entries are whole columns of values.
// See spmm/stacks.cu.
constexpr int kStackRows = 4;
constexpr int kStackMaskShift = 32 - kStackRows;

struct Stacks {
  Buffer offsets;  // int64_t[stacks + 1], all multiples of kQuad.
  Buffer columns;  // uint32_t: a column, below one bit for each row that has it.
  RowList list;
};

// Rows cut where they pass from one tile of columns to the next. See spmm/tiles.cu.
constexpr uint16_t kNoColumn = 0xffff;
constexpr int32_t kNoTarget = INT32_MIN;
// Enough for the warps of a block to keep shared memory busy.
constexpr int64_t kBundlesPerChunk = 10;

// Two running totals, which one scan of 64-bit numbers makes.
struct alignas(8) Bundle {
  uint32_t quads_before, cost_before;
};

struct Tiles {
  int32_t count, height;
  int32_t team_bits;
  int32_t longest_steps;  // Of any bundle: the entries that one of its lanes takes.
  int32_t bundles_per_tile, chunks;
  int64_t slots;   // Of `columns`, and of the packed values.
  Buffer pieces;   // Piece[bundles][teams], longest first in each tile.
  Buffer bundles;  // Bundle[bundles + 1]
  Buffer columns;  // uint16_t[quads][lanes][kQuad], counted from the top of the tile.
  Buffer bounds;   // int32_t[chunks + 1]: runs of bundles of equal cost.
};

struct SparsePlan : Plan {
  RowList list;
  bool is_sorted = false;  // Set if the columns of every row are known to rise.
  std::optional<Stacks> stacks;
  std::optional<Tiles> tiles;

  int64_t bytes() const override;
};

inline const SparsePlan& plan_of(const SparseOperand& a) {
  return static_cast<const SparsePlan&>(*a.plan);
}

// Both need rows whose columns rise, and give nothing where they would not pay.
std::optional<Stacks> plan_stacks(StreamQueue& queue, const Structure& csr);
std::optional<Tiles> plan_tiles(StreamQueue& queue, const Structure& csr, int64_t longest);

// Whether, in a sample, the rows of a stack share enough of their columns.
bool is_worth_stacking(StreamQueue& queue, const Structure& csr);

// Whether the sizes alone allow it.
bool suits_stacks(const Structure& csr);
bool suits_tiles(const Device& device, const Structure& csr);

Buffer pack_stacks(StreamQueue& queue, const SparseOperand& a, int item_size);
Buffer pack_tiles(StreamQueue& queue, const SparseOperand& a, int item_size);

}  // namespace psm::gpu
