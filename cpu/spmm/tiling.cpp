// Builds a Tiling: chooses each block's columns, then has each band laid out.
#include "cpu/spmm/tiling.h"

#include <bit>
#include <utility>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// Copying a row of `b` into a tile is repaid by this many uses.
constexpr int kMinColumnUses = 12;
// Where this share of the columns is chosen, the rest cost less in the tiles than loose.
constexpr double kAmpleColumns = 0.75;
// Tiles must hold one entry in this many, of a block and of the matrix.
constexpr int64_t kMaxEntriesPerTiled = 2;
// Bands are short, so that there are this many to share, but no shorter than kMinBandRows: rows are
// sorted within a band, and fewer rows leave more padding.
constexpr int64_t kWantedBands = 32, kMinBandRows = 64;
constexpr int64_t kMaxChosen = kMaxPanels * kPanelColumns;
// Each thread has a table with a cell for each column, which must not dwarf the matrix.
constexpr int64_t kMaxColumnsPerEntry = 8;
// Blocks that are tried before the rest are.
constexpr int64_t kSampledBlocks = 8;

// A number for each column. Whoever uses it leaves zeros again, so a block's cost follows its
// entries and not the matrix's width.
using Table = std::vector<uint16_t>;

// The columns that a block uses often, or none if they hold too few of its entries.
std::vector<int32_t> choose_columns(const Structure& a, int64_t block, Table& table) {
  const Csr csr(a);
  const int64_t begin = block * kBlockRows, end = std::min(begin + kBlockRows, a.rows);
  const std::span entries(csr.columns + csr.offsets[begin], csr.columns + csr.offsets[end]);
  if (std::ssize(entries) < min_tiled_entries(end - begin, end - begin)) return {};

  // A count that wraps only costs its column a place in the tiles.
  uint16_t* const uses = table.data();
  for (const int32_t column : entries) ++uses[column];
  std::vector<int32_t> chosen;
  int64_t covered = 0;

  const auto consider = [&](int32_t column) {
    const int count = std::exchange(uses[column], 0);
    if (count < kMinColumnUses || chosen.size() == kMaxChosen) return;
    chosen.push_back(column);
    covered += count;
  };
  if (a.columns < std::ssize(entries)) {
    for (int32_t column = 0; column < a.columns; ++column) consider(column);
  } else {
    for (const int32_t column : entries) consider(column);
  }
  if (covered * kMaxEntriesPerTiled < std::ssize(entries)) return {};
  if (chosen.size() >= kAmpleColumns * a.columns && a.columns <= kMaxChosen) {
    chosen.resize(a.columns);
    std::iota(chosen.begin(), chosen.end(), 0);
  }
  std::sort(chosen.begin(), chosen.end());
  chosen.shrink_to_fit();
  return chosen;
}

Band lay_out(const Structure& a, const std::vector<int32_t>& chosen, int64_t first, int rows,
             Table& table) {
  const Csr csr(a);
  const Buffer ranks =
      allocate<uint16_t>(std::min(a.major[first + rows] - a.major[first], rows * kLongRow));
  uint16_t* end = ranks->as<uint16_t>();
  const auto rank_all = [&](auto rank_of) {
    for (int64_t row = first; row < first + rows; ++row) {
      end = std::transform(csr.row(row).begin(), csr.row(row).end(), end, rank_of);
    }
  };
  if (std::ssize(chosen) == a.columns) {
    rank_all([](int32_t column) { return column; });
  } else {
    static_assert(kLoose == uint16_t(0 - 1));
    for (uint16_t rank = 0; const int32_t column : chosen) table[column] = ++rank;
    rank_all([cells = table.data()](int32_t column) { return cells[column] - 1; });
    for (const int32_t column : chosen) table[column] = 0;
  }
  return make_band(csr, first, rows, {ranks->as<uint16_t>(), end},
                   divide_up(chosen.size(), kPanelColumns));
}

// Calls body(begin, end) on ranges of `count` parts of `a`, each with at least `work` entries.
template <class Body>
void for_parts(const Structure& a, int64_t count, int64_t work, const Body& body) {
  parallel_ranges(count, std::max(work, kMinPieceWork) * count / a.nnz, body);
}

// Calls body(i, table) for each of `count` parts of `a`.
template <class Body>
void for_each_with_table(const Structure& a, int64_t count, const Body& body) {
  for_parts(a, count, a.columns / kMaxColumnsPerEntry, [&](int64_t i, int64_t end) {
    for (Table table(a.columns); i < end; ++i) body(i, table);
  });
}

bool has_promising_blocks(const Structure& a, int64_t blocks) {
  if (blocks < 4 * kSampledBlocks) return true;
  Table table(a.columns);
  for (int64_t i = 0; i < kSampledBlocks; ++i) {
    const int64_t row = line_of(a, sample_position(i, a.nnz));
    if (!choose_columns(a, row / kBlockRows, table).empty()) return true;
  }
  return false;
}

}  // namespace

Tiling make_tiling(const Structure& a) {
  const int64_t blocks = divide_up(a.rows, kBlockRows);
  if (a.nnz < std::max({kMinPieceWork / 4, a.rows, a.columns / kMaxColumnsPerEntry}) ||
      !has_promising_blocks(a, blocks)) {
    return {};
  }
  Tiling tiling;
  tiling.blocks.resize(blocks);
  for_each_with_table(
      a, blocks, [&](int64_t i, Table& table) { tiling.blocks[i] = choose_columns(a, i, table); });

  tiling.band_rows = std::clamp<int64_t>(std::bit_floor<uint64_t>(a.rows / kWantedBands),
                                         kMinBandRows, kMaxTaskRows);
  tiling.bands.resize(divide_up(a.rows, tiling.band_rows));
  for_each_with_table(a, tiling.bands.size(), [&](int64_t i, Table& table) {
    const int64_t first = i * tiling.band_rows;
    const auto& chosen = tiling.blocks[first / kBlockRows];
    if (chosen.empty()) return;
    tiling.bands[i] = lay_out(a, chosen, first, std::min(tiling.band_rows, a.rows - first), table);
  });

  tiling.loose = a.nnz;
  for (Band& band : tiling.bands) {
    band.first_value = tiling.values;
    tiling.values += band.indices.size() + band.loose_columns.size();
    tiling.loose -= band.tiled_entries;
  }
  if ((a.nnz - tiling.loose) * kMaxEntriesPerTiled < a.nnz) return {};
  return tiling;
}

Buffer pack_values(const Tiling& tiling, const SparseOperand& a, psm_dtype dtype) {
  Buffer packed = allocate(tiling.values * total_size(dtype));
  for_parts(a.structure, tiling.bands.size(), 0, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) {
      const Band& band = tiling.bands[i];
      pack_band(band, Csr(a.structure), i * tiling.band_rows, dtype, a.values,
                packed->as<char>() + band.first_value * total_size(dtype));
    }
  });
  return packed;
}

}  // namespace psm::cpu
