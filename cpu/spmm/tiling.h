// The tiled form of a matrix whose neighbouring rows use the same columns often.
//
// Rows are cut into *blocks*. The columns that a block uses often are cut into *panels*, whose
// rows of `b` make a tile that fits the L1 cache. A row's entries in one panel are a *segment*;
// those in none are *loose*. A block's rows are cut into *bands*, the least that a thread takes.
// A band holds its segments panel by panel, in groups of about equal length, and its loose entries
// as CSR.
#pragma once

#include <vector>

#include "cpu/spmm/schedules.h"

namespace psm::cpu {

// Taller blocks fill each tile for more rows, but their totals must stay in the L2 cache.
inline constexpr int64_t kBlockRows = 1024;
// A tile of two 64-byte vectors a row takes 32 KB.
inline constexpr int kPanelColumns = 256;
inline constexpr int64_t kTileBytes = (kPanelColumns + 1) * 2 * kLineBytes;
static_assert((kPanelColumns + 1) * kTileUnitBytes <= UINT16_MAX, "tile indices are 16-bit");

// The entries that repay tiling. A segment costs a pass over its row's totals, and with narrow
// vectors, clearing those and joining them to the result weigh too.
inline int64_t min_tiled_entries(int64_t segments, int64_t rows) {
  return 4 * segments + (has_wide_vectors() ? 0 : 6) * rows;
}

// A column's *rank* is its position among its block's chosen columns, or this if it is not one.
inline constexpr uint16_t kLoose = UINT16_MAX;
inline constexpr int64_t kMaxPanels = kLoose / kPanelColumns;

// The pattern of a prepared matrix, as in Compressed.
struct Csr {
  explicit Csr(const Structure& a)
      : offsets(static_cast<const int64_t*>(a.major.data)),
        columns(static_cast<const int32_t*>(a.minor.data)) {}

  // Long rows count as empty: they have a schedule of their own.
  std::span<const int32_t> row(int64_t i) const {
    const int64_t length = offsets[i + 1] - offsets[i];
    return {columns + offsets[i], static_cast<size_t>(length > kLongRow ? 0 : length)};
  }

  const int64_t* offsets;
  const int32_t* columns;
};

struct Band {
  struct Start {
    uint32_t group, slot;
  };
  struct Segment {
    uint16_t first, length;  // In its row, once that is ordered by panel.
  };

  std::vector<Start> panels;  // And the end of the last. Empty if the band is left as it is stored.
  std::vector<Group> groups;
  std::vector<uint16_t> indices;  // For each slot of each group.
  std::vector<uint32_t> loose_offsets, loose_columns;
  // In the packed values, counted in totals: the slots as totals, then the loose ones as stored.
  int64_t first_value = 0;

  // Where the values come from: a segment for each lane of each group, and, unless the rows are
  // stored by panel, the stored place of each entry of each row in that order, loose ones last.
  std::vector<Segment> segments;
  std::vector<uint16_t> places;
  int64_t tiled_entries = 0;

  size_t groups_in(int64_t panel) const {
    return tiled_entries ? panels[panel + 1].group - panels[panel].group : 0;
  }
  int64_t bytes() const;
};

// Lays out `rows` rows from `first`, given the ranks of their entries, which it reorders. The band
// has no tiled entries if they would not pay.
Band make_band(const Csr& csr, int64_t first, int rows, std::span<uint16_t> ranks, int64_t panels);
// Writes the band's part of the packed values, from those of the whole matrix.
void pack_band(const Band& band, const Csr& csr, int64_t first, psm_dtype dtype, const void* values,
               char* packed);

struct Tiling {
  int64_t band_rows = 0;
  std::vector<std::vector<int32_t>> blocks;  // The chosen columns of each.
  std::vector<Band> bands;
  int64_t loose = 0;   // Entries in no tile.
  int64_t values = 0;  // The length of the packed values.
};

// Has no bands if tiles would not pay.
Tiling make_tiling(const Structure& csr);
Buffer pack_values(const Tiling& tiling, const SparseOperand& a, psm_dtype dtype);

// The stride of the totals that multiply_tiles leaves.
int64_t tiled_stride(const Sheet& sheet);
// Sets `totals` to the sums of the tiled entries of rows [begin, end): whole bands of one block.
void multiply_tiles(const Sheet& sheet, const Tiling& tiling, int64_t begin, int64_t end,
                    char* tile, Rows totals);
// A task for the loose entries of `rows` rows from the band's row `first`, with no target yet.
RowsTask loose_task(const Sheet& sheet, const Band& band, int64_t first, int rows);

}  // namespace psm::cpu
