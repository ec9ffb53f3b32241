// What preparing a matrix adds to its CSR arrays: tiles where columns are reused, or else an order
// for short rows.
//
// Rows are cut into *blocks*. The columns that a block uses often are cut into *panels*, whose
// rows of `b` make a tile that fits the L1 cache. A block's rows are cut into *bands*, the least
// that a thread takes. A band holds its entries panel by panel, in groups of rows of about equal
// length there; its other entries are *loose*, and stay in CSR form.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "cpu/spmm/schedules.h"

namespace psm::cpu {

// Taller blocks fill each tile for more rows, but their totals must stay in the L2 cache.
inline constexpr int64_t kBlockRows = 1024;
// A tile of two 64-byte vectors a row takes 32 KB.
inline constexpr int kPanelColumns = 256;
inline constexpr int64_t kTileBytes = (kPanelColumns + 1) * 2 * kLineBytes;
static_assert((kPanelColumns + 1) * kTileUnitBytes <= UINT16_MAX, "tile indices are 16-bit");

struct Block {
  std::vector<int32_t> columns;

  int64_t panels() const;
  // Where panel `i` starts among the columns.
  int64_t panel_start(int64_t i) const;
};

struct Band {
  struct Start {
    uint32_t group, slot;
  };

  std::vector<Start> panels;  // And the end of the last. Empty if the band is left as it is stored.
  std::vector<Group> groups;
  std::vector<uint16_t> indices;  // For each slot of each group; 0 is padding.
  std::vector<uint32_t> loose_offsets;
  std::vector<int32_t> loose_columns;
  // For each slot and then each loose entry: its place in its stored row.
  std::vector<uint16_t> places;
  // In the packed values, counted in totals: the slots as totals, then the loose ones as stored.
  int64_t first_value = 0;

  bool tiled() const { return !panels.empty(); }
  int64_t bytes() const;
};

struct Tiling {
  int64_t band_rows = 0;
  std::vector<Block> blocks;
  std::vector<Band> bands;
  int64_t loose = 0;     // Entries in no tile.
  int64_t segments = 0;  // Pairs of a row and a panel that have entries.
  int64_t values = 0;    // The length of the packed values.
};

// Lists rows [0, count) by falling length(row), which is at most `longest`, up to kMaxChain.
template <class Length>
void sort_rows(int count, int longest, uint8_t* order, const Length& length) {
  uint16_t starts[kMaxChain + 1];
  std::fill_n(starts, longest + 1, 0);
  for (int row = 0; row < count; ++row) ++starts[longest - length(row)];
  std::exclusive_scan(starts, starts + longest + 1, starts, 0);
  for (int row = 0; row < count; ++row) order[starts[longest - length(row)]++] = row;
}

// Has no bands if tiles would not pay.
Tiling make_tiling(const Structure& csr);
Buffer pack_values(const Tiling& tiling, const SparseOperand& a, psm_dtype dtype);

// The operand's tiling, if it has one that suits the job.
const Tiling* tiling_for(const SparseOperand& a, const Product& job);
// For each window of kMaxTaskRows rows, its rows by length; null where that would not pay.
const uint8_t* order_for(const SparseOperand& a);

// The stride of the totals that multiply_tiles leaves.
int64_t tiled_stride(const Sheet& sheet);
// Sets `totals` to the sums of the tiled entries of rows [begin, end): whole bands of one block.
void multiply_tiles(const Sheet& sheet, const Tiling& tiling, int64_t begin, int64_t end,
                    char* tile, Rows totals);
// A task for the loose entries of `rows` rows from the band's row `first`, with no target yet.
RowsTask loose_task(const Sheet& sheet, const Band& band, int64_t first, int rows);

}  // namespace psm::cpu
