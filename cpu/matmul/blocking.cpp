#include "cpu/matmul/blocking.h"

#include <atomic>
#include <bit>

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
// The depth of a block. A tile's rows of a take a quarter of the L1 cache at most.
constexpr int64_t kBlockDepth = 256;
// With so few terms, writing the result in order matters more than sharing the loads from b.
constexpr int64_t kMaxSweptDepth = 2;
// What sweeps take of b at a time, which may have to be packed.
constexpr int64_t kSweptBytes = 256 << 10;
// A smaller b is in the L2 caches, where the order of reading matters less than the number of
// blocks.
constexpr int64_t kMinStreamedBytes = 2 << 20;
// Below this side, the squares on the diagonal leave too little of a symmetric result to skip.
constexpr int64_t kMinMirroredSide = 3 * kMirrorSide;
// Its pieces differ in their work, so each thread gets several.
constexpr int64_t kMirroredPiecesPerThread = 4;
// Most sums of bools end within so many terms, or else are too fast for more threads to matter.
constexpr int64_t kLikelyBoolTerms = 64;
// With shorter sides, the instruction for pairs does not repay checking the numbers for it.
constexpr int64_t kMinPairedSide = 48;
// With kBlockDepth, a block of b fills half of a 1 MB L2 cache.
constexpr int64_t kBlockRowBytes = 2048;
// Packing b takes about 1% of the time of this many rows.
constexpr int64_t kMaxHeight = 1024;
// A multiple of the height of every tile, and of every square that a copy transposes.
constexpr int64_t kBandUnit = 48;
// What is packed or finished at a time stays in the L1 cache, or nearly.
constexpr int64_t kBandBytes = 32 << 10;
// Work counts bytes of sums multiplied, plus kMoveCost for each byte read or written. This much
// takes a few microseconds, which repays handing it to a thread.
constexpr int64_t kMinPieceWork = 2 << 20, kMoveCost = 8;
// Threads that share a row of the result fight over cache lines, which costs about as much as if
// each read this many more bytes of b.
constexpr int64_t kSharedRowBytes = 4096;
// The depth is split only into long parts, whose sums together are small enough to stay in cache.
constexpr int64_t kMinPartDepth = 1024, kMaxParts = 256, kMaxPartialBytes = 1 << 20;
// Whole rows of b are read faster than pieces of them, so sweeps are split sooner.
constexpr int64_t kMinSweptPartDepth = 256;

// The size of the fewest even steps of at most `most`, in multiples of `unit`.
int64_t even_step(int64_t size, int64_t most, int64_t unit) {
  return std::min(size, round_up(divide_up(size, divide_up(size, most)), unit));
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

// The choice is for the whole product, since its blocks depend on the number of threads.
Blocking::Kernel choose_kernel(const Contraction& job, int total_size) {
  const int64_t m = job.rows.size, n = job.columns.size, k = job.depth.size;
  // In multiply-adds for a row; a narrow tile takes one for each term.
  const int64_t vectors = divide_up(k * total_size, kernels().vector_bytes);
  const bool is_lone = m < kMinSharingRows && !(n > 1 && job.runs_along_depth(kB));
  if (n <= kMaxDotColumns && job.runs_along_depth(kA) &&
      n * (vectors + kDotCost * (is_lone ? kLoneRowCost : 1)) <= k + (n == 1) * (vectors - 1) &&
      (!is_lone || n <= kMaxLoneColumns)) {
    return Blocking::Kernel::dots;
  }
  if ((m == 1 || k <= kMaxSweptDepth) && n * total_size > 2 * panel_bytes(kernels().vector_bytes) &&
      !job.runs_along_depth(kB) && job.dtype != PSM_BOOL) {
    return Blocking::Kernel::sweeps;
  }
  const bool pairs = job.dtype == PSM_BFLOAT16 && std::min({m, n, k}) >= kMinPairedSide &&
                     has_fast_pairs() && suits_pairs(job, kA) && suits_pairs(job, kB);
  return pairs ? Blocking::Kernel::pairs : Blocking::Kernel::tiles;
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

// Each sum then has the same terms in the same order as its mirror image, and so the same bits.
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

}  // namespace

Blocking::Blocking(Contraction& job, int threads)
    : total_size(job.dtype == PSM_BOOL ? 1 : std::max(item_size(job.dtype), 4)),
      panel(panel_bytes(kernels().vector_bytes) / total_size) {
  if (should_transpose(job)) job.transpose();
  const int64_t batch = job.batch.size, m = job.rows.size, n = job.columns.size;
  const int64_t k = std::max<int64_t>(job.depth.size, 1);
  const int lanes = kind_of(job.dtype) == Kind::complex ? 2 : 1;
  const auto work_of = [&](double rows, double columns, double terms) {
    const double moved = rows * terms + terms * columns + rows * columns;
    return (rows * columns * terms * lanes + kMoveCost * moved) * total_size;
  };

  kernel = choose_kernel(job, total_size);
  const bool sweeps = kernel == Kernel::sweeps;
  mirrors =
      n >= kMinMirroredSide && k >= kMirrorSide && kMirrorSide % panel == 0 && is_symmetric(job);
  // A converted b is read back from the L1 cache, so its blocks are as deep as fit there.
  const bool converts_b = item_size(job.type_of(kB)) < total_size;
  streams_b = sweeps || (m <= kThinSide / 2 && n > 2 * panel && !job.runs_along_depth(kB) &&
                         (converts_b || 1.0 * batch * k * n * total_size >= kMinStreamedBytes));
  const int64_t streamed_bytes = sweeps ? kSweptBytes : converts_b ? kBandBytes : 0;
  const int64_t streamed =
      std::max<int64_t>(streamed_bytes / (n * total_size * kSweptTerms), 1) * kSweptTerms;
  depth = kernel == Kernel::dots    ? std::min<int64_t>(k, kMaxBlockSide)
          : kernel == Kernel::pairs ? even_step(k, 2 * kBlockDepth, 8)
                                    : even_step(k, streams_b ? streamed : kBlockDepth, 8);
  const double work =
      batch * work_of(m, n, job.dtype == PSM_BOOL ? std::min(k, kLikelyBoolTerms) : k);
  const int64_t most_pieces = std::clamp(work / kMinPieceWork, 1.0, 0x1p40);
  is_shared = most_pieces > 1;
  // Sums of bools mostly end early, but those of each part would start again.
  const int64_t most_parts = job.dtype == PSM_BOOL ? 1 : kMaxParts;
  const int64_t parts = std::min({most_pieces, k / (sweeps ? kMinSweptPartDepth : kMinPartDepth),
                                  most_parts, kMaxPartialBytes / (batch * m * n * total_size)});
  part_depth = round_up(divide_up(k, std::bit_floor<uint64_t>(std::max<int64_t>(parts, 1))), depth);

  width = even_step(n, streams_b ? kMaxBlockSide : kBlockRowBytes / total_size, panel);
  height = even_step(m, kMaxHeight, kBandUnit);
  const int64_t member_bytes = (m * k + k * n + m * n) * total_size;
  const bool is_whole = height == m && width == n && depth == k;
  members = is_whole && kernel != Kernel::pairs
                ? std::clamp<int64_t>(kBandBytes / member_bytes, 1,
                                      std::min<int64_t>(batch, kMaxBlockSide))
                : 1;

  // Cut the longer side further until the threads have equal shares, or many pieces each.
  const int64_t wanted = std::min<int64_t>(
      threads * (mirrors && threads > 1 ? kMirroredPiecesPerThread : 1), most_pieces);
  const int64_t layers = divide_up(batch, members) * divide_up(k, part_depth);
  int64_t down = divide_up(m, height), across = divide_up(n, width);
  while (members == 1 && layers * down * across % wanted != 0 &&
         layers * down * across < 4 * wanted) {
    const bool can_narrow = width > panel, can_lower = height > kBandUnit / 2;
    const bool is_b_small = k * width * total_size <= kSharedRowBytes * height;
    if (can_narrow && ((width >= height && !is_b_small) || !can_lower)) {
      width = std::min(round_up(divide_up(n, across + 1), panel), (width - 1) / panel * panel);
    } else if (can_lower) {
      height = std::min(round_up(divide_up(m, down + 1), 2), height - 1);
    } else {
      break;
    }
    down = divide_up(m, height), across = divide_up(n, width);
  }
  const int64_t row_bytes = std::max(depth, width) * total_size;
  band =
      members > 1
          ? height
          : std::min(height, std::max<int64_t>(kBandBytes / row_bytes / kBandUnit, 1) * kBandUnit);
}

}  // namespace psm::cpu
