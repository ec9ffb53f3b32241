// Builds a Tiling: chooses each block's columns, then lays out each band's entries.
#include <atomic>
#include <bit>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/plan.h"

namespace psm::cpu {
namespace {

// Copying a row of `b` into a tile is repaid by this many uses.
constexpr int kMinColumnUses = 4;
// Where the mean column has this many, counting them is not worth its time.
constexpr int64_t kAmpleColumnUses = 16;
// A segment, the entries of one row in one panel, costs a pass over the row's totals. This mean
// length repays it.
constexpr int64_t kMinSegment = 5;
// Tiles must hold one entry in this many, of a block and of the matrix.
constexpr int64_t kMaxEntriesPerTiled = 2;
// Bands are short, so that there are this many to share, but no shorter than kMinBandRows: rows are
// sorted within a band, and fewer rows leave more padding.
constexpr int64_t kWantedBands = 32, kMinBandRows = 64;
// A column's slot is its panel and its place there, in 16 bits. The last panel means loose.
constexpr int kLoosePanel = UINT16_MAX / kPanelColumns;
constexpr int64_t kMaxTableSize = 1 << 16;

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

// A direct-mapped table in the thread's scratch, so its size follows the block's entries and not
// the matrix's width. Neighbouring columns stay neighbours; of two that collide, one stays loose.
class ColumnTable {
 public:
  struct Cell {
    int32_t column, value;
  };

  ColumnTable(int64_t columns, int64_t entries)
      : size_(std::bit_ceil<uint64_t>(std::min({columns, entries, kMaxTableSize}))),
        cells_(reinterpret_cast<Cell*>(thread_scratch(size_ * sizeof(Cell)))) {}

  Cell& operator[](uint32_t column) const {
    // The odd multiplier keeps columns that are a power of two apart from colliding.
    return cells_[(column + column / kMaxTableSize * 40503) & (size_ - 1)];
  }
  std::span<Cell> cells() const { return {cells_, size_}; }

 private:
  const uint32_t size_;
  Cell* const cells_;
};

// The columns that rows [begin, end) use often, or none if they hold too few of the entries.
std::vector<int32_t> choose_columns(const Structure& a, int64_t begin, int64_t end) {
  const Csr csr(a);
  const int64_t entries = csr.offsets[end] - csr.offsets[begin];
  constexpr size_t kMostColumns = kLoosePanel * kPanelColumns;
  std::vector<int32_t> chosen;
  if (entries < kMinSegment * (end - begin)) return chosen;
  if (entries >= kAmpleColumnUses * a.columns && a.columns <= int64_t{kMostColumns}) {
    chosen.resize(a.columns);
    std::iota(chosen.begin(), chosen.end(), 0);
    return chosen;
  }

  // Each cell holds a majority vote, whose margin is at most its winner's count.
  const ColumnTable table(a.columns, entries);
  memset(table.cells().data(), 0, table.cells().size_bytes());
  for (int64_t row = begin; row < end; ++row) {
    for (const int32_t column : csr.row(row)) {
      ColumnTable::Cell& cell = table[column];
      const int32_t wins = -((cell.column == column) | (cell.value == 0));
      cell = {(column & wins) | (cell.column & ~wins), cell.value + (wins & 2) - 1};
    }
  }
  int64_t covered = 0;
  for (const auto [column, uses] : table.cells()) {
    if (uses < kMinColumnUses || chosen.size() == kMostColumns) continue;
    chosen.push_back(column);
    covered += uses;
  }
  if (covered * kMaxEntriesPerTiled < entries) chosen.clear();
  chosen.shrink_to_fit();
  return chosen;
}

// Lays out rows [first, first + rows), if that pays, and returns how many segments they have.
int64_t lay_out(const Csr& csr, const ColumnTable& table, int64_t panels, int64_t first, int rows,
                Band& band, int64_t& tiled) {
  const auto slot_of = [table](int32_t column) {
    const ColumnTable::Cell cell = table[column];
    return static_cast<uint32_t>(cell.value | -(cell.column != column)) & UINT16_MAX;
  };
  // For each row and panel, and then its loose entries: first a length, later the next slot.
  const int64_t pitch = panels + 1;
  std::vector<uint32_t> cursors(rows * pitch);
  int64_t entries = 0;
  for (int row = 0; row < rows; ++row) {
    uint32_t* const lengths = &cursors[row * pitch];
    for (const int32_t column : csr.row(first + row)) {
      ++lengths[std::min<uint32_t>(slot_of(column) / kPanelColumns, panels)];
    }
    entries += csr.row(first + row).size();
  }

  Band result;
  int64_t segments = 0;
  uint32_t slots = 0;
  for (int64_t panel = 0; panel < panels; ++panel) {
    result.panels.push_back({static_cast<uint32_t>(result.groups.size()), slots});
    uint8_t users[kMaxTaskRows + 1], order[kMaxTaskRows];
    const auto cursor = [&](int row) -> uint32_t& { return cursors[row * pitch + panel]; };
    int count = 0;
    uint32_t longest = 0;
    for (int row = 0; row < rows; ++row) {
      users[count] = row;
      count += cursor(row) > 0;
      longest = std::max(longest, cursor(row));
    }
    if (longest > kMaxChain) return 0;  // Only duplicates can do that.
    sort_rows(count, longest, order, [&](int i) { return cursor(users[i]); });
    for (int i = 0; i < count; i += kGroupRows) {
      Group& group = result.groups.emplace_back();
      group.steps = cursor(users[order[i]]);
      for (int lane = 0; lane < kGroupRows; ++lane) {
        // A lane with no row adds its zeros to the first.
        group.rows[lane] = users[order[i + lane < count ? i + lane : i]];
        if (i + lane < count) cursor(group.rows[lane]) = slots + lane;
      }
      slots += group.steps * kGroupRows;
    }
    segments += count;
  }
  result.panels.push_back({static_cast<uint32_t>(result.groups.size()), slots});
  result.loose_offsets.resize(rows + 1);
  for (int row = 0; row < rows; ++row) {
    result.loose_offsets[row + 1] = result.loose_offsets[row] + cursors[row * pitch + panels];
  }
  const int64_t loose = result.loose_offsets[rows], padding = slots - (entries - loose);
  if (entries - loose < std::max<int64_t>(kMinSegment * segments, 4 * padding)) return 0;

  result.groups.shrink_to_fit();
  result.indices.resize(slots);
  result.places.resize(slots + loose);
  result.loose_columns.resize(loose);
  for (int row = 0, next_loose = 0; row < rows; ++row) {
    uint32_t* const next = &cursors[row * pitch];
    uint16_t place = 0;
    for (const int32_t column : csr.row(first + row)) {
      if (const uint32_t slot = slot_of(column); slot == UINT16_MAX) {
        result.loose_columns[next_loose] = column;
        result.places[slots + next_loose++] = place++;
      } else {
        const uint32_t at = (next[slot / kPanelColumns] += kGroupRows) - kGroupRows;
        result.indices[at] = (slot % kPanelColumns + 1) * kTileUnitBytes;
        result.places[at] = place++;
      }
    }
  }
  band = std::move(result);
  tiled = entries - loose;
  return segments;
}

template <class T>
void pack_band(const Band& band, const int64_t* offsets, const T* values, Accumulator<T>* packed) {
  const uint16_t *place = band.places.data(), *index = band.indices.data();
  for (const Group& group : band.groups) {
    const T* rows[kGroupRows];
    for (int lane = 0; lane < kGroupRows; ++lane) rows[lane] = values + offsets[group.rows[lane]];
    for (int step = 0; step < group.steps; ++step) {
      for (const T* row : rows) {
        const auto value = cast<Accumulator<T>>(row[*place++]);
        *packed++ = *index++ ? value : Accumulator<T>{};
      }
    }
  }
  T* const loose = reinterpret_cast<T*>(packed);
  for (size_t row = 0; row + 1 < band.loose_offsets.size(); ++row) {
    for (uint32_t e = band.loose_offsets[row]; e < band.loose_offsets[row + 1]; ++e) {
      loose[e] = values[offsets[row] + place[e]];
    }
  }
}

// Bands or blocks that make a piece worth handing to a thread.
int64_t grain_of(const Structure& a, size_t count) { return kMinPieceWork * count / (a.nnz + 1); }

}  // namespace

int64_t Block::panels() const { return divide_up(columns.size(), kPanelColumns); }

int64_t Block::panel_start(int64_t i) const { return share(columns.size(), panels(), i); }

int64_t Band::bytes() const {
  const auto sum = [](const auto&... x) { return ((x.capacity() * sizeof x[0]) + ...); };
  return sizeof(Band) + sum(panels, groups, indices, loose_offsets, loose_columns, places);
}

Tiling make_tiling(const Structure& a) {
  if (a.nnz < std::max(kMinPieceWork / 4, a.rows)) return {};
  Tiling tiling;
  tiling.blocks.resize(divide_up(a.rows, kBlockRows));
  const auto block_end = [&](int64_t i) { return std::min((i + 1) * kBlockRows, a.rows); };
  parallel_ranges(tiling.blocks.size(), grain_of(a, tiling.blocks.size()),
                  [&](int64_t i, int64_t end) {
                    for (; i < end; ++i)
                      tiling.blocks[i].columns = choose_columns(a, i * kBlockRows, block_end(i));
                  });

  tiling.band_rows = std::clamp<int64_t>(std::bit_floor<uint64_t>(a.rows / kWantedBands),
                                         kMinBandRows, kMaxTaskRows);
  tiling.bands.resize(divide_up(a.rows, tiling.band_rows));
  const Csr csr(a);
  std::atomic<int64_t> tiled = 0, segments = 0;
  parallel_ranges(
      tiling.bands.size(), grain_of(a, tiling.bands.size()), [&](int64_t i, int64_t end) {
        for (; i < end; ++i) {
          const int64_t first = i * tiling.band_rows, number = first / kBlockRows;
          const Block& block = tiling.blocks[number];
          if (block.columns.empty()) continue;
          const ColumnTable table(
              a.columns, csr.offsets[block_end(number)] - csr.offsets[number * kBlockRows]);
          memset(table.cells().data(), -1, table.cells().size_bytes());
          for (int64_t panel = 0; panel < block.panels(); ++panel) {
            int32_t slot = panel * kPanelColumns;
            for (int64_t j = block.panel_start(panel), stop = block.panel_start(panel + 1);
                 j < stop; ++j) {
              table[block.columns[j]] = {block.columns[j], slot++};
            }
          }
          int64_t entries = 0;
          segments += lay_out(csr, table, block.panels(), first,
                              std::min(tiling.band_rows, a.rows - first), tiling.bands[i], entries);
          tiled += entries;
        }
      });
  if (tiled * kMaxEntriesPerTiled < a.nnz) return {};

  tiling.loose = a.nnz - tiled;
  tiling.segments = segments;
  for (Band& band : tiling.bands) {
    band.first_value = tiling.values;
    tiling.values += band.places.size();
  }
  return tiling;
}

Buffer pack_values(const Tiling& tiling, const SparseOperand& a, psm_dtype dtype) {
  Buffer packed = allocate(tiling.values * total_size(dtype));
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    parallel_ranges(tiling.bands.size(), grain_of(a.structure, tiling.bands.size()),
                    [&](int64_t i, int64_t end) {
                      for (; i < end; ++i) {
                        const Band& band = tiling.bands[i];
                        pack_band(band, Csr(a.structure).offsets + i * tiling.band_rows,
                                  static_cast<const T*>(a.values),
                                  packed->as<Accumulator<T>>() + band.first_value);
                      }
                    });
  });
  return packed;
}

}  // namespace psm::cpu
