// Builds a Tiling: chooses each block's columns, then has each band laid out.
#include "cpu/spmm/tiling.h"

#include <bit>

#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Copying a row of `b` into a tile is repaid by this many uses.
constexpr int kMinColumnUses = 8;
// Where the mean column has this many, all are chosen: counting is not worth its time.
constexpr int64_t kAmpleColumnUses = 12;
// Tiles must hold one entry in this many, of a block and of the matrix.
constexpr int64_t kMaxEntriesPerTiled = 2;
// Bands are short, so that there are this many to share, but no shorter than kMinBandRows: rows are
// sorted within a band, and fewer rows leave more padding.
constexpr int64_t kWantedBands = 32, kMinBandRows = 64;
// Half of an L2 cache, in cells.
constexpr int64_t kMaxTableSize = 1 << 16;
constexpr int64_t kMaxChosen = kMaxPanels * kPanelColumns;

// A direct-mapped table in the thread's scratch, so its size follows the block's entries and not
// the matrix's width. Neighbouring columns stay neighbours; of two that collide, one stays loose.
class ColumnTable {
 public:
  struct Cell {
    int32_t column, value;
  };

  // Every byte of it starts as `fill`.
  ColumnTable(int64_t columns, int64_t entries, int fill)
      : size_(std::bit_ceil<uint64_t>(std::min({columns, entries, kMaxTableSize}))),
        cells_(reinterpret_cast<Cell*>(thread_scratch(size_ * sizeof(Cell)))) {
    memset(cells_, fill, size_ * sizeof(Cell));
  }

  Cell& operator[](uint32_t column) const {
    // The odd multiplier keeps columns that are a power of two apart from colliding.
    return cells_[(column + column / uint32_t{kMaxTableSize} * 40503) & (size_ - 1)];
  }
  std::span<Cell> cells() const { return {cells_, size_}; }

 private:
  const uint64_t size_;
  Cell* const cells_;
};

struct Block {
  Block(const Structure& a, int64_t number)
      : begin(number * kBlockRows),
        end(std::min(begin + kBlockRows, a.rows)),
        entries(a.major[end] - a.major[begin]),
        takes_all(entries >= kAmpleColumnUses * a.columns && a.columns <= kMaxChosen) {}

  int64_t begin, end, entries;
  bool takes_all;
};

// The columns that a block uses often, or none if they hold too few of its entries.
std::vector<int32_t> choose_columns(const Structure& a, const Block& block) {
  std::vector<int32_t> chosen;
  if (block.entries < kMinSegment * (block.end - block.begin)) return chosen;
  if (block.takes_all) {
    chosen.resize(a.columns);
    std::iota(chosen.begin(), chosen.end(), 0);
    return chosen;
  }

  // Each cell holds a majority vote, whose margin is at most its winner's count.
  const ColumnTable table(a.columns, block.entries, 0);
  for (int64_t row = block.begin; row < block.end; ++row) {
    for (const int32_t column : Csr(a).row(row)) {
      ColumnTable::Cell& cell = table[column];
      const int32_t wins = -((cell.column == column) | (cell.value == 0));
      cell = {(column & wins) | (cell.column & ~wins), cell.value + (wins & 2) - 1};
    }
  }
  int64_t covered = 0;
  for (const auto [column, uses] : table.cells()) {
    if (uses < kMinColumnUses || chosen.size() == kMaxChosen) continue;
    chosen.push_back(column);
    covered += uses;
  }
  if (covered * kMaxEntriesPerTiled < block.entries) chosen.clear();
  chosen.shrink_to_fit();
  return chosen;
}

Band lay_out(const Structure& a, const std::vector<int32_t>& chosen, int64_t first, int rows) {
  const Csr csr(a);
  const Block block(a, first / kBlockRows);
  const Buffer ranks =
      allocate<uint16_t>(std::min(a.major[first + rows] - a.major[first], rows * kLongRow));
  uint16_t* end = ranks->as<uint16_t>();
  const auto rank_all = [&](auto rank_of) {
    for (int64_t row = first; row < first + rows; ++row) {
      end = std::transform(csr.row(row).begin(), csr.row(row).end(), end, rank_of);
    }
  };
  if (block.takes_all) {
    rank_all([](int32_t column) { return column; });
  } else {
    const ColumnTable table(a.columns, block.entries, -1);
    for (int32_t rank = 0; const int32_t column : chosen) table[column] = {column, rank++};
    rank_all([table](int32_t column) {
      return table[column].value | (table[column].column == column ? 0 : kLoose);
    });
  }
  return make_band(csr, first, rows, {ranks->as<uint16_t>(), end},
                   divide_up(chosen.size(), kPanelColumns));
}

// Calls body(i) for each of `count` parts of `a`, in pieces worth handing to a thread.
template <class Body>
void for_each_part(const Structure& a, int64_t count, const Body& body) {
  parallel_ranges(count, kMinPieceWork * count / a.nnz, [&](int64_t i, int64_t end) {
    for (; i < end; ++i) body(i);
  });
}

}  // namespace

Tiling make_tiling(const Structure& a) {
  if (a.nnz < std::max(kMinPieceWork / 4, a.rows)) return {};
  Tiling tiling;
  tiling.blocks.resize(divide_up(a.rows, kBlockRows));
  for_each_part(a, tiling.blocks.size(),
                [&](int64_t i) { tiling.blocks[i] = choose_columns(a, {a, i}); });

  tiling.band_rows = std::clamp<int64_t>(std::bit_floor<uint64_t>(a.rows / kWantedBands),
                                         kMinBandRows, kMaxTaskRows);
  tiling.bands.resize(divide_up(a.rows, tiling.band_rows));
  for_each_part(a, tiling.bands.size(), [&](int64_t i) {
    const int64_t first = i * tiling.band_rows;
    const auto& chosen = tiling.blocks[first / kBlockRows];
    if (chosen.empty()) return;
    tiling.bands[i] = lay_out(a, chosen, first, std::min(tiling.band_rows, a.rows - first));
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
  for_each_part(a.structure, tiling.bands.size(), [&](int64_t i) {
    const Band& band = tiling.bands[i];
    pack_band(band, Csr(a.structure), i * tiling.band_rows, dtype, a.values,
              packed->as<char>() + band.first_value * total_size(dtype));
  });
  return packed;
}

}  // namespace psm::cpu
