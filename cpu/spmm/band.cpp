// Lays out one band of a Tiling, and its values.
//
// Once a row is ordered by panel, each segment is a run of it, and a group is four runs
// interleaved. Sorted rows with no loose entries are in that order already.
#include <utility>

#include "cpu/memory.h"
#include "cpu/spmm/tiling.h"

namespace psm::cpu {
namespace {

// Padding may add one slot for this many entries, which keeps a matrix within 3x its CSR bytes.
constexpr int64_t kMinEntriesPerPadding = 3;

bool is_by_panel(std::span<const uint16_t> ranks) {
  uint16_t descents = 0;
  for (size_t e = 1; e < ranks.size(); ++e) {
    descents |= ranks[e] / kPanelColumns < ranks[e - 1] / kPanelColumns;
  }
  return !descents;
}

// Orders a row's ranks by panel, stably, and drops the loose ones. Returns what is left, and lists
// where those, and then the loose ones, were. `spare` has room for twice the row.
std::span<uint16_t> order_by_panel(std::span<uint16_t> ranks, uint16_t* places, uint16_t* spare) {
  size_t tiled = 0;
  for (size_t e = 0; e < ranks.size(); ++e) {
    const uint16_t rank = ranks[e];
    places[tiled] = spare[e - tiled] = e;
    ranks[tiled] = rank;
    tiled += rank != kLoose;
  }
  std::copy_n(spare, ranks.size() - tiled, places + tiled);
  ranks = ranks.first(tiled);
  if (is_by_panel(ranks)) return ranks;

  uint16_t starts[kMaxPanels] = {};
  for (const uint16_t rank : ranks) ++starts[rank / kPanelColumns];
  std::exclusive_scan(starts, starts + kMaxPanels, starts, 0);
  std::copy_n(places, tiled, std::copy_n(ranks.data(), tiled, spare));
  for (size_t e = 0; e < tiled; ++e) {
    const uint16_t to = starts[spare[e] / kPanelColumns]++;
    ranks[to] = spare[e];
    places[to] = spare[tiled + e];
  }
  return ranks;
}

// Writes change(x) for each x of each group's segments of `rows`, interleaved and padded.
template <class From, class To, class Change>
void interleave(const Band& band, const From* const* rows, To* __restrict to,
                const Change& change) {
  static_assert(kGroupRows == 4);
  const Band::Segment* segments = band.segments.data();
  for (const Group& group : band.groups) {
    const auto run = [&](int lane) { return rows[group.rows[lane]] + segments[lane].first; };
    const From *const first = run(0), *const second = run(1), *const third = run(2),
                      *const fourth = run(3);
    const int64_t shortest = segments[3].length;
    for (int64_t i = 0; i < shortest; ++i) {
      to[4 * i] = change(first[i]);
      to[4 * i + 1] = change(second[i]);
      to[4 * i + 2] = change(third[i]);
      to[4 * i + 3] = change(fourth[i]);
    }
    for (int64_t i = shortest; i < group.steps; ++i) {
      for (int lane = 0; lane < kGroupRows; ++lane) {
        to[4 * i + lane] = i < segments[lane].length ? change(run(lane)[i]) : To{};
      }
    }
    to += group.steps * kGroupRows;
    segments += kGroupRows;
  }
}

// Groups the segments that end at ends[panel * rows + row], which is 0 if there is none. Returns
// how many there are, or 0 if one is too long for a chain, as only duplicates can make it.
int64_t form_groups(Band& band, const uint16_t* ends, int rows, int64_t panels) {
  uint16_t reached[kMaxTaskRows] = {};
  int64_t total = 0;
  uint32_t slots = 0;
  for (int64_t panel = 0; panel < panels; ++panel, ends += rows) {
    band.panels.push_back({static_cast<uint32_t>(band.groups.size()), slots});
    uint8_t users[kMaxTaskRows], order[kMaxTaskRows];
    const auto length = [&](int row) { return ends[row] - reached[row]; };
    int count = 0, longest = 0;
    for (int row = 0; row < rows; ++row) {
      users[count] = row;
      count += ends[row] > 0;
      longest = std::max(longest, length(row));
    }
    if (longest > kMaxChain) return 0;
    sort_rows(count, longest, order, [&](int i) { return length(users[i]); });

    for (int i = 0; i < count; i += kGroupRows) {
      // A lane with no segment adds its zeros to the first one's row.
      Group group{{}, static_cast<uint16_t>(length(users[order[i]]))};
      Band::Segment segments[kGroupRows];
      for (int lane = 0; lane < kGroupRows; ++lane) {
        const int row = group.rows[lane] = users[order[i + lane < count ? i + lane : i]];
        segments[lane] = {reached[row], static_cast<uint16_t>(length(row))};
        reached[row] = ends[row];
      }
      band.groups.push_back(group);
      band.segments.insert(band.segments.end(), segments, segments + kGroupRows);
      slots += group.steps * kGroupRows;
    }
    total += count;
  }
  band.panels.push_back({static_cast<uint32_t>(band.groups.size()), slots});
  band.groups.shrink_to_fit();
  band.segments.shrink_to_fit();
  return total;
}

template <class T>
void pack(const Band& band, const Csr& csr, int64_t first, const T* values,
          Accumulator<T>* packed) {
  const int count = static_cast<int>(band.loose_offsets.size() - 1);
  const T* rows[kMaxTaskRows];
  for (int row = 0; row < count; ++row) rows[row] = values + csr.offsets[first + row];

  const Buffer ordered = allocate<T>(band.places.size());
  if (!band.places.empty()) {
    T *to = ordered->as<T>(), *loose = reinterpret_cast<T*>(packed + band.indices.size());
    const uint16_t* place = band.places.data();
    for (int row = 0; row < count; ++row) {
      const T* const from = std::exchange(rows[row], to);
      const size_t loose_count = band.loose_offsets[row + 1] - band.loose_offsets[row];
      for (size_t i = csr.row(first + row).size() - loose_count; i > 0; --i) *to++ = from[*place++];
      for (size_t i = loose_count; i > 0; --i) *loose++ = from[*place++];
    }
  }
  interleave(band, rows, packed, [](T value) { return cast<Accumulator<T>>(value); });
}

}  // namespace

int64_t Band::bytes() const {
  const auto sum = [](const auto&... x) { return ((x.capacity() * sizeof x[0]) + ...); };
  return sizeof(Band) +
         sum(panels, groups, indices, loose_offsets, loose_columns, segments, places);
}

Band make_band(const Csr& csr, int64_t first, int rows, std::span<uint16_t> ranks, int64_t panels) {
  Band band;
  std::span<uint16_t> row_ranks[kMaxTaskRows];
  bool in_order = true;
  for (size_t row = 0, e = 0; row < size_t(rows); e += row_ranks[row++].size()) {
    const auto own = row_ranks[row] = ranks.subspan(e, csr.row(first + row).size());
    in_order = in_order && (own.empty() || own.back() != kLoose) && is_by_panel(own);
  }

  band.loose_offsets.resize(rows + 1);
  if (!in_order) {
    band.places.resize(ranks.size());
    const Buffer spare = allocate<uint16_t>(2 * std::min<int64_t>(ranks.size(), kLongRow));
    for (int row = 0; row < rows; ++row) {
      const auto columns = csr.row(first + row);
      uint16_t* const places = band.places.data() + (row_ranks[row].data() - ranks.data());
      row_ranks[row] = order_by_panel(row_ranks[row], places, spare->as<uint16_t>());
      for (size_t e = row_ranks[row].size(); e < columns.size(); ++e) {
        band.loose_columns.push_back(columns[places[e]]);
      }
      band.loose_offsets[row + 1] = band.loose_columns.size();
    }
    band.loose_columns.shrink_to_fit();
  }

  std::vector<uint16_t> ends(panels * rows);
  const uint16_t* runs[kMaxTaskRows];
  for (int row = 0; row < rows; ++row) {
    uint16_t end = 0;
    for (const uint16_t rank : row_ranks[row]) ends[rank / kPanelColumns * rows + row] = ++end;
    runs[row] = row_ranks[row].data();
    band.tiled_entries += end;
  }
  const int64_t segments = form_groups(band, ends.data(), rows, panels);
  const int64_t slots = band.panels.back().slot, padding = slots - band.tiled_entries;
  if (segments == 0 || band.tiled_entries < std::max(min_tiled_entries(segments, rows),
                                                     kMinEntriesPerPadding * padding)) {
    return {};
  }
  band.indices.resize(slots);
  interleave(band, runs, band.indices.data(),
             [](uint16_t rank) -> uint16_t { return (rank % kPanelColumns + 1) * kTileUnitBytes; });
  return band;
}

void pack_band(const Band& band, const Csr& csr, int64_t first, psm_dtype dtype, const void* values,
               char* packed) {
  if (band.tiled_entries == 0) return;
  dispatch_kernel_type(dtype, [&]<class T>(T) {
    pack(band, csr, first, static_cast<const T*>(values),
         reinterpret_cast<Accumulator<T>*>(packed));
  });
}

}  // namespace psm::cpu
