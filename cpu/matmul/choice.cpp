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
// A tile of one row that fills no panel waits for each addition. Strips do not, but take a pass for
// each vector.
constexpr int64_t kMinStripDepth = 16, kMaxStrips = 4;
// Up to this depth and from this length, it can pay to transpose a narrow input and result.
constexpr int64_t kMaxTurnedDepth = 8, kMinTurnedSide = 128;
// With shorter sides, the instruction for pairs does not repay checking the numbers for it.
constexpr int64_t kMinPairedSide = 48;

// AVX2 stores part of a vector in pieces, which takes longer than a few terms do. Four numbers of
// 32 bits are a single piece.
bool prefers_long_side(const Contraction& job, int64_t close_side, int64_t far_side) {
  constexpr int kAvx2Bytes = 32;
  return kernels().vector_bytes == kAvx2Bytes && job.dtype != PSM_BOOL && close_side != 4 &&
         close_side * std::max(item_size(job.dtype), 4) < kAvx2Bytes &&
         job.depth.size <= kMaxTurnedDepth && far_side >= kMinTurnedSide;
}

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
  const int vector_bytes = kernels().vector_bytes;
  const bool may_sweep = !job.runs_along_depth(kB) && job.dtype != PSM_BOOL;
  const int64_t row_bytes = n * total_size;
  if (may_sweep && m == 1 && k >= kMinStripDepth && row_bytes <= kMaxStrips * vector_bytes &&
      row_bytes % panel_bytes(vector_bytes) != 0) {
    return DenseKernel::strips;
  }
  // In multiply-adds for a row; a narrow tile takes one for each term.
  const int64_t vectors = divide_up(k * total_size, vector_bytes);
  const bool is_lone = m < kMinSharingRows && !(n > 1 && job.runs_along_depth(kB));
  if (n <= kMaxDotColumns && job.runs_along_depth(kA) &&
      n * (vectors + kDotCost * (is_lone ? kLoneRowCost : 1)) <= k + (n == 1) * (vectors - 1) &&
      (!is_lone || n <= kMaxLoneColumns)) {
    return DenseKernel::dots;
  }
  if (may_sweep && (m == 1 || k <= kMaxSweptDepth) && row_bytes > 2 * panel_bytes(vector_bytes)) {
    return DenseKernel::sweeps;
  }
  const bool pairs = job.dtype == PSM_BFLOAT16 && std::min({m, n, k}) >= kMinPairedSide &&
                     has_fast_pairs() && suits_pairs(job, kA) && suits_pairs(job, kB);
  return pairs ? DenseKernel::pairs : DenseKernel::tiles;
}

void regroup_repeats(Contraction& job) {
  const auto is_repeat = [](const Axis& axis) { return axis.strides[kA] == 0; };
  if (std::ranges::all_of(job.rows, is_repeat) || std::ranges::none_of(job.rows, is_repeat)) return;
  if (job.depth.size < job.columns.size) return;  // The rows then follow `out`.
  AxisGroup rows;
  AxisGroup& repeats = job.columns.size == 1 ? job.columns : rows;
  for (const Axis& axis : job.rows) {
    if (is_repeat(axis)) repeats.append(axis);
  }
  for (const Axis& axis : job.rows) {
    if (!is_repeat(axis)) rows.append(axis);
  }
  job.rows = rows;
}

// Vectors run along the columns, so those should be what `out` has closest, unless the layout of
// a much larger input says otherwise, or they would fill no vector.
bool should_transpose(const Contraction& job) {
  const int64_t m = job.rows.size, n = job.columns.size, side = std::min(m, n);
  if (m != n && side <= kThinSide && job.depth.size >= kThinDepthRatio * side) {
    const Operand larger = m > n ? kA : kB;
    return job.runs_along_depth(larger) == (larger == kB);
  }
  const bool has_close_rows = job.rows.step(kOut) < job.columns.step(kOut);
  return has_close_rows != prefers_long_side(job, has_close_rows ? m : n, has_close_rows ? n : m);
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
