// Multiplies the tiled entries of some bands of one block.
//
// For each panel, and each slice of two vectors of the sheet, the thread copies those rows of `b`
// into its tile, and runs every band's groups through it. The copy aligns and widens them.
#include <bit>

#include "cpu/pool.h"
#include "cpu/spmm/tiling.h"

namespace psm::cpu {
namespace {

int64_t tile_stride(int64_t bytes) {
  return std::bit_ceil<uint64_t>(std::max<int64_t>(bytes, kTileUnitBytes));
}

const char* values_of(const Sheet& sheet, const Band& band, int64_t slot) {
  return (*sheet.a.late->tiled.peek())->as<char>() +
         (band.first_value + slot) * total_size(sheet.job.dtype);
}

}  // namespace

int64_t tiled_stride(const Sheet& sheet) {
  const int64_t bytes = sheet.total_bytes();
  return round_up(bytes, std::min<int64_t>(tile_stride(bytes), 2 * kernels().vector_bytes));
}

void multiply_tiles(const Sheet& sheet, const Tiling& tiling, int64_t begin, int64_t end,
                    char* tile, Rows totals) {
  const Kernels& kernel = kernels();
  const psm_dtype dtype = sheet.job.dtype;
  const int64_t size = total_size(dtype), slice = 2 * kernel.vector_bytes / size;
  const std::span<const int32_t> chosen = tiling.blocks[begin / kBlockRows];
  const std::span bands(&tiling.bands[begin / tiling.band_rows],
                        divide_up(end - begin, tiling.band_rows));
  if (chosen.empty()) return;
  const Rows b = sheet.b.rows();
  memset(totals.data, 0, (end - begin) * totals.stride);

  for (size_t panel = 0; panel * kPanelColumns < chosen.size(); ++panel) {
    const auto uses_panel = [&](const Band& band) { return band.groups_in(panel) > 0; };
    if (std::none_of(bands.begin(), bands.end(), uses_panel)) continue;
    const std::span rows = chosen.subspan(panel * kPanelColumns);
    for (int64_t column = 0; column < sheet.job.n; column += slice) {
      const int64_t n = std::min(slice, sheet.job.n - column);
      const Rows filled{tile, tile_stride(n * size)};
      kernel.fill_tile(dtype, n, {b.data + column * item_size(dtype), b.stride}, rows.data(),
                       std::min<int>(rows.size(), kPanelColumns), filled);
      for (const Band& band : bands) {
        if (!uses_panel(band)) continue;
        const auto [group, slot] = band.panels[panel];
        char* const target = totals[(&band - bands.data()) * tiling.band_rows] + column * size;
        kernel.multiply_tile(dtype, {&band.groups[group],
                                     &band.groups[group] + band.groups_in(panel),
                                     &band.indices[slot],
                                     values_of(sheet, band, slot),
                                     filled,
                                     {target, totals.stride}});
      }
    }
  }
}

RowsTask loose_task(const Sheet& sheet, const Band& band, int64_t first, int rows) {
  const int64_t entry = band.loose_offsets[first];
  return {
      .rows = rows,
      .order = kInOrder.data(),
      .twins = 1,
      .offsets = Indices{&band.loose_offsets[first], false},
      .columns = band.loose_columns.data() + entry,
      .values = values_of(sheet, band, band.indices.size()) + entry * item_size(sheet.job.dtype),
      .lookahead = sheet.b.prefetch() ? band.loose_offsets.back() - entry : 0,
      .b = sheet.b.rows(),
      .initial = {},
      .to = {}};
}

}  // namespace psm::cpu
