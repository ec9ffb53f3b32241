// Chooses the schedule of a dense product.
#include <algorithm>

#include "cuda/matmul/schedules.h"

namespace psm::gpu {
namespace {

// Even the smallest tile, 16 x 16 x 16, is mostly empty for members within these bounds,
constexpr int64_t kTinySide = 32, kMostTinyResults = 256, kMostTinyWork = 1024;
// or with this few results at any depth.
constexpr int64_t kFewResults = 32;
// The height of a narrow tile.
constexpr int64_t kLeastTiledVector = 128;
// A warpgroup's smallest tile.
constexpr int64_t kLeastWarpgroupResults = 64 * 128;

// Whether tiles would do several times the work that a small member needs.
bool wastes_tiles(const Contraction& job) {
  const int64_t m = job.rows.size, n = job.columns.size, k = job.depth.size;
  if (std::max({m, n, k}) > kTinySide) return false;
  // With many results, tensor cores gain most for 16-bit types, and shared memory limits wide ones.
  const int64_t waste = m * n <= kMostTinyResults || item_size(job.dtype) == 4 ? 3 : 5;
  return waste * m * n * k <=
         round_up(m, kNarrowSide) * round_up(n, kNarrowSide) * round_up(k, kNarrowSide);
}

// The depth follows `a`. If `b` is as large, and its closest axis is further out, that comes second
// innermost, so that the sectors of both are used up while they are in the cache.
void bring_closest_in(Contraction& job) {
  AxisGroup& depth = job.depth;
  // A stride of zero counts as the largest.
  const auto in_b = [](const Axis& axis) { return uint64_t(std::abs(axis.strides[kB])) - 1; };
  Axis* const inner = &depth[depth.count - 1];
  Axis* const closest = std::ranges::min_element(depth.axes, inner + 1, {}, in_b);
  if (closest < inner) std::rotate(closest, closest + 1, inner);
}

}  // namespace

const Abilities& abilities(const Device& device) {
  return once_per_device<Abilities>(device.ordinal, [&] {
    const auto attribute = [&](cudaDeviceAttr name) {
      int value;
      check_cuda(cudaDeviceGetAttribute(&value, name, device.ordinal));
      return value;
    };
    const int compiled_for = kernel_architecture();
    return Abilities{
        compiled_for >= 80 && attribute(cudaDevAttrSingleToDoublePrecisionPerfRatio) <= 2,
        compiled_for == 90 && attribute(cudaDevAttrComputeCapabilityMajor) == 9};
  });
}

Contraction as_dot_products(const Contraction& job) {
  Contraction dots = job;
  for (AxisGroup* group : {&dots.rows, &dots.columns}) {
    for (const Axis& axis : std::exchange(*group, {})) dots.batch.append(axis);
  }
  return dots;
}

bool has_runs(const Contraction& job, Operand x, const AxisGroup& group, int length) {
  const Axis& run = group.inner();
  int64_t starts = run.length;
  for (const AxisGroup* each : {&job.batch, &job.rows, &job.columns, &job.depth}) {
    for (const Axis& axis : *each) starts |= &axis == &run ? 0 : axis.strides[x];
  }
  return run.strides[x] == 1 && starts % length == 0 &&
         reinterpret_cast<uintptr_t>(job.data[x]) % (length * item_size(job.dtype)) == 0;
}

void StreamQueue::matmul(const Contraction& given) {
  Contraction job = given;
  // Threads go along the columns, so those should be what `out` has closest.
  if (job.rows.step(kOut) < job.columns.step(kOut)) job.transpose();
  if (is_shallow(job)) return multiply_shallow(*this, job);

  const int64_t m = job.rows.size, n = job.columns.size, k = job.depth.size;
  const int64_t shorter = std::min(m, n), longer = std::max(m, n);
  const bool is_tiny =
      (k <= kTinySide && m * n <= kMostTinyResults && m * n * k <= kMostTinyWork) ||
      (wastes_tiles(job) && suits_members(job));
  // A matrix times a vector has nothing to reuse. Tiles only spare finding the terms of a large,
  // transposed one whose depth has several axes.
  const bool is_dots = shorter == 1 && (job.depth.count == 1 || longer < kLeastTiledVector ||
                                        job.runs_along_depth(m > n ? kA : kB));
  const bool is_direct =
      k == 0 || is_tiny || is_dots || m * n <= kFewResults || shorter * k <= kNarrowSide;
  // A narrow tile has its long side down.
  const bool is_narrow = !is_direct && shorter <= kNarrowSide && longer > 2 * kNarrowSide;
  if (is_narrow && job.rows.size < job.columns.size) job.transpose();
  if (is_direct && m == n) bring_closest_in(job);
  if (is_direct) return multiply_directly(*this, job);

  const bool suits_warpgroups = item_size(job.dtype) == 2 && std::min(shorter, k) > kTinySide &&
                                m * n >= kLeastWarpgroupResults &&
                                std::max(longer, k) < INT32_MAX / 2;
  if (suits_warpgroups && abilities(hardware).has_warpgroups)
    return multiply_in_warpgroups(*this, job);
  multiply_in_tiles(*this, job);
}

}  // namespace psm::gpu
