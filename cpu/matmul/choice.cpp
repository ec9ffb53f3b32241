#include "cpu/matmul/choice.h"

#include <atomic>

#include "cpu/matmul/view.h"
#include "cpu/memory.h"
#include "cpu/pool.h"

namespace psm::cpu {
namespace {

// Adding up the lanes of a dot product costs about as much as this many multiply-adds. It costs
// kLoneRowCost times more where too few rows do it together, or share the transposing of b.
constexpr int64_t kDotCost = 3, kMinSharingRows = 8, kLoneRowCost = 4;
// More columns fill the lanes of a tile well enough.
constexpr int64_t kMaxDotColumns = 8, kMaxLoneColumns = 3;
// A side up to this long is thin, if the depth is some times longer: reading the other operand
// then takes most of the time, so it should be read where it is.
constexpr int64_t kThinSide = 32, kThinDepthRatio = 4;
// With so few terms, writing the result in order matters more than sharing the loads from b.
constexpr int64_t kMaxSweptDepth = 2;
// With shorter sides, the instruction for pairs does not repay checking the numbers for it.
constexpr int64_t kMinPairedSide = 48;

bool suits_pairs(const Contraction& job, Operand x) {
  const bool along_depth = job.runs_along_depth(x);
  const AxisGroup &rows = along_depth ? job.side(x) : job.depth,
                  &columns = along_depth ? job.depth : job.side(x);
  const View view(job, x, rows, columns);
  const int64_t width = std::min<int64_t>(columns.size, kMaxBlockSide);
  const int64_t height = std::min<int64_t>(kGrainBytes / sizeof(BFloat16) / width, kMaxBlockSide);
  const int64_t bands = divide_up(rows.size, height);
  std::atomic<bool> suits = true;
  parallel_for(job.batch.size * bands, [&](int64_t i) {
    const int64_t top = i % bands * height;
    in_steps({0, columns.size}, width, [&](Range range) {
      const Block block{{i / bands, 1}, {top, std::min(height, rows.size - top)}, range};
      const auto own = view.in_place(block);
      const Stack numbers = own ? *own : view.packed(block, thread_scratch(kGrainBytes));
      if (!kernels().suit_pairs(numbers.first, block.rows.size, range.size)) suits = false;
    });
  });
  return suits;
}

}  // namespace

DenseKernel choose_kernel(const Contraction& job, int total_size) {
  const int64_t m = job.rows.size, n = job.columns.size, k = job.depth.size;
  // In multiply-adds for a row; a narrow tile takes one for each term.
  const int64_t vectors = divide_up(k * total_size, kernels().vector_bytes);
  const bool is_lone = m < kMinSharingRows && !(n > 1 && job.runs_along_depth(kB));
  if (n <= kMaxDotColumns && job.runs_along_depth(kA) &&
      n * (vectors + kDotCost * (is_lone ? kLoneRowCost : 1)) <= k + (n == 1) * (vectors - 1) &&
      (!is_lone || n <= kMaxLoneColumns)) {
    return DenseKernel::dots;
  }
  if ((m == 1 || k <= kMaxSweptDepth) && n * total_size > 2 * panel_bytes(kernels().vector_bytes) &&
      !job.runs_along_depth(kB) && job.dtype != PSM_BOOL) {
    return DenseKernel::sweeps;
  }
  const bool pairs = job.dtype == PSM_BFLOAT16 && std::min({m, n, k}) >= kMinPairedSide &&
                     has_fast_pairs() && suits_pairs(job, kA) && suits_pairs(job, kB);
  return pairs ? DenseKernel::pairs : DenseKernel::tiles;
}

// Vectors run along the columns, so those should be what `out` has closest, unless the layout of
// a much larger input says otherwise.
bool should_transpose(const Contraction& job) {
  const int64_t m = job.rows.size, n = job.columns.size, side = std::min(m, n);
  if (m != n && side <= kThinSide && job.depth.size >= kThinDepthRatio * side) {
    const Operand larger = m > n ? kA : kB;
    return job.runs_along_depth(larger) == (larger == kB);
  }
  return job.rows.step(kOut) < job.columns.step(kOut);
}

bool is_symmetric(const Contraction& job) {
  const auto are_alike = [](const AxisGroup& of_a, const AxisGroup& of_b) {
    return std::ranges::equal(of_a, of_b, [](const Axis& x, const Axis& y) {
      return x.length == y.length && x.strides[kA] == y.strides[kB];
    });
  };
  return job.data[kA] == job.data[kB] && job.type_of(kA) == job.type_of(kB) && !job.conjugate[kA] &&
         !job.conjugate[kB] && equals(job.beta, 0) && are_alike(job.batch, job.batch) &&
         are_alike(job.rows, job.columns) && are_alike(job.depth, job.depth);
}

}  // namespace psm::cpu
