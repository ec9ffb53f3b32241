// Cuts sorted rows where they pass from one tile to the next, and shares the pieces out evenly.
#include "cuda/launch.cuh"
#include "cuda/plan.h"
#include "cuda/sort.h"

namespace psm::gpu {
namespace {

// Left to the kernel's own variables.
constexpr int kReservedSharedBytes = 128;

int64_t tile_count(const Device& device, const Structure& csr) {
  const int64_t most = std::min<int64_t>((device.shared_bytes - kReservedSharedBytes) / kLineBytes,
                                         knob("HEIGHT", 2000));
  return divide_up(csr.columns, most);
}

}  // namespace

bool suits_tiles(const Device& device, const Structure& csr) {
  return csr.nnz > 0 && csr.nnz <= INT32_MAX / 2 &&
         csr.nnz / knob("MINPIECE", 24) >= csr.rows * tile_count(device, csr);
}

Tiling plan_tiles(StreamQueue& queue, const Structure& csr) {
  Tiling tiling;
  const int count = tiling.count = tile_count(queue.hardware, csr);
  const int height = tiling.height = divide_up<int64_t>(csr.columns, count);
  const int chunks = tiling.chunks = queue.hardware.multiprocessors * knob("PERSM", 1);
  const int32_t rows = csr.rows, pieces = count * rows;
  tiling.cuts = queue.allocate_for<int32_t>(pieces + rows);
  tiling.bounds = queue.allocate_for<int32_t>(chunks + 1);
  const Buffer work = queue.allocate_for<int64_t>(pieces + 1);

  const auto* offsets = static_cast<const int64_t*>(csr.major.data);
  const auto* columns = static_cast<const int32_t*>(csr.minor.data);
  int32_t *cuts = tiling.cuts->as<int32_t>(), *bounds = tiling.bounds->as<int32_t>();
  int64_t* costs = work->as<int64_t>();
  const int kPieceCost = knob("PIECECOST", 16), kLoadCost = knob("LOADCOST", 2);
  for_each(queue, pieces + rows, [=] __device__(int64_t i) {
    const int32_t row = i % rows;
    const int64_t start = i / rows * height;
    cuts[i] = first_past<int32_t>(offsets[row], offsets[row + 1],
                                  [&](int32_t slot) { return columns[slot] >= start; });
  });
  for_each(queue, pieces + 1, [=] __device__(int64_t i) {
    const int load = i % rows == 0 && i > 0 ? kLoadCost * height : 0;
    costs[i] = i < pieces ? cuts[i + rows] - cuts[i] + kPieceCost + load : 0;
  });
  exclusive_sum(queue, costs, pieces + 1);
  for_each(queue, chunks + 1, [=] __device__(int64_t chunk) {
    const int64_t start = costs[pieces] * chunk / chunks;
    bounds[chunk] = first_past<int32_t>(0, pieces, [&](int32_t i) { return costs[i] >= start; });
  });
  return tiling;
}

}  // namespace psm::gpu
