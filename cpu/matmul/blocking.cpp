#include "cpu/matmul/blocking.h"

#include <bit>

namespace psm::cpu {
namespace {

// What sweeps take of b at a time, which may have to be packed.
constexpr int64_t kSweptBytes = 256 << 10;
// So few rows of a use each element of b too seldom to wait for a block of it.
constexpr int64_t kMaxStreamingRows = 16;
// Short rows of it are taken up to this size at a time, which repays working out a block.
constexpr int64_t kStreamedBytes = 16 << 10;
// A smaller b is in the L2 caches, where the order of reading matters less than the number of
// blocks.
constexpr int64_t kMinStreamedBytes = 2 << 20;
// Below this side, the squares on the diagonal leave too little of a symmetric result to skip.
constexpr int64_t kMinMirroredSide = 3 * kMirrorSide;
// Its pieces differ in their work, so each thread gets several.
constexpr int64_t kMirroredPiecesPerThread = 4;
// Most sums of bools end within so many terms, or else are too fast for more threads to matter.
constexpr int64_t kLikelyBoolTerms = 64;
// With few terms, writing the result takes most of the time, and long runs of it go faster. So a
// block of b is widened to this size, or to rows of this length.
constexpr int64_t kShallowBytes = 128 << 10, kShallowRowBytes = 4096;
// With no more rows to a term, packing weighs more, and the block must stay in the L1 cache.
constexpr int64_t kThinRowsPerTerm = 4, kThinBytes = 16 << 10;
// A shallow block is packed anew for each band, which this many rows to a term repay.
constexpr int64_t kMinRowsPerTerm = 12;
// Packing b takes about 1% of the time of this many rows.
constexpr int64_t kMaxHeight = 1024;
// A multiple of the height of every tile, and of every square that a copy transposes.
constexpr int64_t kBandUnit = 48;
// What is packed or finished at a time stays in the L1 cache, or nearly.
constexpr int64_t kBandBytes = 32 << 10;
// Work counts bytes of sums multiplied, plus kMoveCost for each byte read or written. This much
// takes a few microseconds, which repays handing it to a thread.
constexpr int64_t kMinPieceWork = 1 << 20, kMoveCost = 4;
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

// A tile's rows of a must stay in the L1 cache. Tiles of narrow vectors do less for each term, so
// they need more terms to repay updating the result.
int64_t block_depth() { return has_wide_vectors() ? 256 : kMaxChain; }

// A block of b takes 512 KB, and stays in the L2 cache or nearly. But a transposed `a` is packed
// anew for each block, which narrow vectors do so slowly that fewer blocks matter more.
int64_t block_row_bytes(const Contraction& job) {
  const int64_t cached = (512 << 10) / block_depth();
  return has_wide_vectors() || job.runs_along_depth(kA) ? cached : 4 * cached;
}

// An empty depth is cut like a single term.
int64_t terms_of(const Contraction& job) { return std::max<int64_t>(job.depth.size, 1); }

int64_t pieces_worth_sharing(const Contraction& job, int total_size) {
  const double m = job.rows.size, n = job.columns.size;
  const double k =
      job.dtype == PSM_BOOL ? std::min(terms_of(job), kLikelyBoolTerms) : terms_of(job);
  const int lanes = kind_of(job.dtype) == Kind::complex ? 2 : 1;
  const double work = (m * n * k * lanes + kMoveCost * (m * k + k * n + m * n)) * total_size;
  return std::clamp(job.batch.size * work / kMinPieceWork, 1.0, 0x1p40);
}

}  // namespace

Blocking::Blocking(const Contraction& job, int threads)
    : total_size(job.dtype == PSM_BOOL ? 1 : std::max(item_size(job.dtype), 4)),
      panel(panel_bytes(kernels().vector_bytes) / total_size),
      kernel(choose_kernel(job, total_size)),
      mirrors(job.columns.size >= kMinMirroredSide && job.depth.size >= kMirrorSide &&
              kMirrorSide % panel == 0 && is_symmetric(job)) {
  const int64_t most_pieces = pieces_worth_sharing(job, total_size);
  is_shared = most_pieces > 1;
  cut_depth(job, most_pieces);
  cut_result(job);
  const int64_t each = mirrors && threads > 1 ? kMirroredPiecesPerThread : 1;
  if (members == 1) cut_for_threads(job, std::min(threads * each, most_pieces));
  const int64_t units = kBandBytes / (std::max(depth, width) * total_size * kBandUnit);
  band = members > 1 ? height : std::min(height, std::max<int64_t>(units, 1) * kBandUnit);
}

void Blocking::cut_depth(const Contraction& job, int64_t most_pieces) {
  const int64_t batch = job.batch.size, m = job.rows.size, n = job.columns.size, k = terms_of(job);
  const bool sweeps = kernel == DenseKernel::sweeps;
  // A converted b is read back from the L1 cache, so its blocks are as deep as fit there.
  const bool converts_b = item_size(job.type_of(kB)) < total_size;
  streams_b = sweeps || (m <= kMaxStreamingRows && n > 2 * panel && !job.runs_along_depth(kB) &&
                         (converts_b || 1.0 * batch * k * n * total_size >= kMinStreamedBytes));
  const int64_t streamed_bytes = sweeps ? kSweptBytes : converts_b ? kBandBytes : kStreamedBytes;
  const int64_t streamed =
      std::max<int64_t>(streamed_bytes / (n * total_size * kSweptTerms), 1) * kSweptTerms;
  const int64_t most = kernel == DenseKernel::pairs    ? 2 * block_depth()
                       : kernel == DenseKernel::strips ? kBandBytes / (n * total_size)
                       : streams_b                     ? streamed
                                                       : block_depth();
  depth = kernel == DenseKernel::dots ? std::min<int64_t>(k, kMaxBlockSide)
                                      : even_step(k, std::min<int64_t>(most, kMaxBlockSide), 8);
  // A short start spares packing, of which a dot product of many contiguous rows has little.
  const bool packs_little =
      kernel == DenseKernel::dots && job.depth.step(kA) == 1 && m > kMaxStreamingRows;
  const bool starts_short = job.dtype == PSM_BOOL && depth >= 2 * kLikelyBoolTerms && !packs_little;
  first_depth = starts_short ? kLikelyBoolTerms : depth;

  // Sums of bools mostly end early, but those of each part would start again.
  const int64_t most_parts = job.dtype == PSM_BOOL ? 1 : kMaxParts;
  const int64_t parts = std::min({most_pieces, k / (sweeps ? kMinSweptPartDepth : kMinPartDepth),
                                  most_parts, kMaxPartialBytes / (batch * m * n * total_size)});
  part_depth = round_up(divide_up(k, std::bit_floor<uint64_t>(std::max<int64_t>(parts, 1))), depth);
}

void Blocking::cut_result(const Contraction& job) {
  const int64_t m = job.rows.size, n = job.columns.size, k = terms_of(job);
  const int64_t shallow_bytes = m > kThinRowsPerTerm * k ? kShallowBytes : kThinBytes;
  const int64_t row_bytes =
      std::max(block_row_bytes(job), std::min(shallow_bytes / depth, kShallowRowBytes));
  const int64_t widest = std::min<int64_t>(row_bytes / total_size, kMaxBlockSide);
  width = even_step(n, streams_b ? kMaxBlockSide : widest, panel);
  height = even_step(m, kMaxHeight, kBandUnit);
  members = 1;
  if (height < m || width < n || depth < k || kernel == DenseKernel::pairs) return;
  members = std::clamp<int64_t>(kBandBytes / ((m * k + k * n + m * n) * total_size), 1,
                                std::min<int64_t>(job.batch.size, kMaxBlockSide));
}

// Cuts further until `wanted` threads have equal shares, or many pieces each.
void Blocking::cut_for_threads(const Contraction& job, int64_t wanted) {
  if (wanted == 1) return;
  const int64_t m = job.rows.size, n = job.columns.size, k = terms_of(job);
  const int64_t layers = job.batch.size * divide_up(k, part_depth);
  for (;;) {
    const int64_t down = divide_up(m, height), across = divide_up(n, width);
    // Threads take neighbouring pieces, so only whole bands keep them off each other's rows.
    const bool by_bands =
        k <= kShallowBytes / kShallowRowBytes && height > std::max(kBandUnit, kMinRowsPerTerm * k);
    const int64_t pieces = layers * down * (by_bands ? 1 : across);
    const bool can_narrow = width > panel, can_lower = height > kBandUnit / 2;
    if (pieces % wanted == 0 || pieces >= 4 * wanted || !(can_narrow || can_lower)) return;
    const bool is_b_small = k * width * total_size <= kSharedRowBytes * height;
    if (can_narrow && !by_bands && ((width >= height && !is_b_small) || !can_lower)) {
      width = std::min(round_up(divide_up(n, across + 1), panel), (width - 1) / panel * panel);
    } else {
      height = std::min(round_up(divide_up(m, down + 1), 2), height - 1);
    }
  }
}

}  // namespace psm::cpu
