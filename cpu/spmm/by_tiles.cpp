// Multiplies the tiled entries of some bands of one block.
//
// For each panel, and each slice of two vectors of the sheet, the thread copies those rows of `b`
// into its tile, and runs every band's groups through it. The copy aligns and widens them.
#include <bit>

#include "cpu/pool.h"
#include "cpu/spmm/plan.h"

namespace psm::cpu {
namespace {

int64_t tile_stride(int64_t bytes) {
  return std::bit_ceil<uint64_t>(std::max<int64_t>(bytes, kTileUnitBytes));
}

const char* values_of(const Sheet& sheet, const Band& band, int64_t slot) {
  return sheet.a.packed->as<char>() + (band.first_value + slot) * total_size(sheet.job.dtype);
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
  const Block& block = tiling.blocks[begin / kBlockRows];
  const std::span bands(&tiling.bands[begin / tiling.band_rows],
                        divide_up(end - begin, tiling.band_rows));
  if (block.columns.empty()) return;
  memset(totals.data, 0, (end - begin) * totals.stride);

  for (int64_t panel = 0; panel < block.panels(); ++panel) {
    const auto uses_panel = [&](const Band& band) {
      return band.tiled() && band.panels[panel].group < band.panels[panel + 1].group;
    };
    if (std::none_of(bands.begin(), bands.end(), uses_panel)) continue;
    const int64_t first = block.panel_start(panel), count = block.panel_start(panel + 1) - first;
    for (int64_t column = 0; column < sheet.job.n; column += slice) {
      const int64_t n = std::min(slice, sheet.job.n - column);
      const Rows b{sheet.b.data + column * item_size(dtype), sheet.b.stride};
      const Rows filled{tile, tile_stride(n * size)};
      kernel.fill_tile(dtype, n, b, &block.columns[first], count, filled);
      for (const Band& band : bands) {
        if (!uses_panel(band)) continue;
        const Band::Start start = band.panels[panel], stop = band.panels[panel + 1];
        char* const target = totals[(&band - bands.data()) * tiling.band_rows] + column * size;
        kernel.multiply_tile(dtype, {band.groups.data() + start.group,
                                     band.groups.data() + stop.group,
                                     band.indices.data() + start.slot,
                                     values_of(sheet, band, start.slot),
                                     filled,
                                     {target, totals.stride}});
      }
    }
  }
}

RowsTask loose_task(const Sheet& sheet, const Band& band, int64_t first, int rows) {
  const int64_t entry = band.loose_offsets[first];
  RowsTask task = sheet.task(rows, {&band.loose_offsets[first], false}, 0);
  task.columns = Indices{band.loose_columns.data() + entry, false};
  task.values = values_of(sheet, band, band.indices.size()) + entry * item_size(sheet.job.dtype);
  if (task.lookahead) task.lookahead = band.loose_columns.size() - entry;
  return task;
}

}  // namespace psm::cpu
