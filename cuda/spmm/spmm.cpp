// Chooses the kernel for a sparse product. The choice never depends on where the arrays lie, since
// it decides the order of the sums.
#include <algorithm>

#include "cuda/copy.h"
#include "cuda/spmm/kernels.h"

namespace psm::gpu {
namespace {

// Keeps the slices of a launch within a grid's limit, and column numbers within 32 bits.
constexpr int64_t kMaxColumns = 1 << 18;
// A block must use each line of its tile this often, to pay for loading it and for merging.
// It must also do enough to pay for a start that overlaps no other kernel.
constexpr int64_t kMinTileReuse = 8, kMinTileWork = 6400;
// While one warp alone takes a step, a busy block does this many entries.
constexpr int64_t kLoneStepWork = 128;
// The lanes beyond a row's end work in vain, so lines must be at least this full.
constexpr double kMinLineFill = 0.7;
// With fewer bytes of `b` to load, a launch's latency is all that counts, and the plain kernel has
// least.
constexpr double kMinStackedBytes = 24e6;

bool prefers_tiles(const Structure& a, const Tiles& tiles, int64_t row_bytes) {
  const int64_t slices = divide_up(row_bytes, kLineBytes);
  const int64_t work = a.nnz * slices / tiles.chunks;
  const int64_t bundles = slices * tiles.bundles_per_tile * tiles.count / tiles.chunks;
  return row_bytes >= kMinLineFill * kLineBytes * slices && 2 * bundles >= kBundlesPerChunk &&
         work >= std::max({kMinTileReuse * tiles.height, kMinTileWork,
                           kLoneStepWork * tiles.longest_steps});
}

// As many whole lines as keep the partial results in L2.
int64_t tile_columns(const Device& device, const Structure& a, const Tiles& tiles, int item_size) {
  if (tiles.count == 1) return kMaxColumns;
  const int64_t line = kLineBytes / item_size;
  const int64_t partial_bytes = tiles.count * a.rows * line * std::max(item_size, 4);
  return std::clamp(device.l2_bytes / 2 / partial_bytes * line, line, kMaxColumns);
}

}  // namespace

void StreamQueue::spmm(const SparseOperand& a, const Product& whole) {
  if (prefers_dense(hardware, a, whole)) return multiply_as_dense(*this, a, whole);
  const SparsePlan& plan = plan_of(a);
  const Structure& shape = a.structure;
  const int size = item_size(whole.dtype);
  const bool tiled =
      plan.tiles && prefers_tiles(shape, *plan.tiles, std::min(whole.n, kMaxColumns) * size);
  const bool stacked = plan.stacks && a.packed && whole.n * size > kVectorBytes &&
                       static_cast<double>(shape.nnz) * whole.n * size >= kMinStackedBytes;
  const int64_t step = tiled ? tile_columns(hardware, shape, *plan.tiles, size) : kMaxColumns;

  for (int64_t first = 0; first < whole.n; first += step) {
    Product job = whole;
    job.n = std::min(step, whole.n - first);
    job.b = whole.b.from_column(first, job.dtype);
    job.out = whole.out.from_column(first, job.dtype);
    bool padded = is_padded(job.b, job.n, size);
    Buffer copy;
    // The kernel for one column loads whole elements, but NumPy aligns a complex one only by half.
    const bool straddles = job.n == 1 && has_short_stride(job.b, size) &&
                           reinterpret_cast<uintptr_t>(job.b.data) % size != 0;
    if (!padded &&
        (stacked || straddles || is_worth_padding(job.b, shape.columns, job.n, shape.nnz))) {
      job.b = pad_rows(*this, job.b, shape.columns, job.n, size, copy);
      padded = true;
    }
    if (stacked) {
      multiply_by_stacks(*this, a, job);
    } else if (tiled) {
      multiply_by_tiles(*this, a, job, padded);
    } else {
      multiply_by_rows(*this, a, job, padded);
    }
  }
}

}  // namespace psm::gpu
