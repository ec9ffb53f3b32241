#include "cpu/dense_rows.h"

#include <atomic>
#include <bit>
#include <numeric>
#include <utility>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// A load that spans two cache lines costs two. An aligned copy, half of which each core must fetch
// from another, is repaid by this many reads of each row.
constexpr int64_t kMinReadsPerRow = 40;
// Or by this many, if the rows are parts of an array that no cache holds.
constexpr int64_t kMinReadsPerDistantRow = 10;
// Shorter rows too seldom span two lines.
constexpr int64_t kMinAlignedRowBytes = kLineBytes;
// A larger copy would leave the last-level cache, and prefetching serves better.
constexpr int64_t kMaxAlignedBytes = 12 << 20;
// Larger copies for each thread would crowd the last-level cache.
constexpr int64_t kMaxOwnBytes = 3 << 20;
// Prefetching costs instructions, and repays them once the rows are beyond half of an L2 cache.
constexpr int64_t kMinPrefetchedBytes = 512 << 10;
// Aligned rows keep enough loads in flight by themselves, unless they are this long.
constexpr int64_t kMinPrefetchedAlignedRowBytes = 256;
// Longer rows gain by prefetching even where the processor foresees them.
constexpr int64_t kMaxForeseenRowBytes = 256;
// Rows copied at once: a column-major operand is then read by several whole cache lines.
constexpr int64_t kCopiedRows = 64;

bool is_aligned(const Grid& x, int64_t stride) {
  const int64_t alignment = std::min<int64_t>(stride, kLineBytes);
  // Rows far apart crowd into a few of the cache's sets.
  return (reinterpret_cast<intptr_t>(x.data) | x.row_stride) % alignment == 0 &&
         std::abs(x.row_stride) < 4 * stride;
}

// Whether the rows of CSR mostly continue the columns of the row before, as those of a mesh do.
bool has_foreseeable_columns(const Structure& a) {
  constexpr int64_t kSamples = 32, kMaxMisses = kSamples / 4, kMaxLength = 256, kNear = 4;
  if (a.format != PSM_CSR || a.rows < 2 || a.nnz < kSamples * kMaxLength) return false;

  for (int64_t i = 0, misses = 0; i < kSamples; ++i) {
    const int64_t row = 1 + sample_position(i, a.rows - 1);
    const int64_t start = a.major[row], length = a.major[row + 1] - start;
    bool near = false;
    if (length > 0 && start - a.major[row - 1] <= kMaxLength) {
      const int64_t column = a.minor[start + i % length];
      for (int64_t e = a.major[row - 1]; e < start; ++e)
        near |= std::abs(a.minor[e] - column) <= kNear;
    }
    if (!near && ++misses > kMaxMisses) return false;
  }
  return true;
}

// Rows that another core has just written are slow to read at random. A whole copy for each thread
// multiplies a thread's copying by their number, and divides its reads by as much.
bool repays_own_copies(int64_t rows, int64_t stride, const Structure& a) {
  const int64_t threads = thread_count();
  return a.format != PSM_CSC && rows * stride <= kMaxOwnBytes && a.nnz > rows * threads * threads;
}

// Blocks [begin, end) of kCopiedRows.
void copy_blocks(const DenseView& x, Rows to, int64_t begin, int64_t end) {
  for (int64_t row = begin * kCopiedRows; row < end * kCopiedRows; row += kCopiedRows) {
    const Grid from{x.grid.data + row * x.grid.row_stride, x.grid.row_stride, x.grid.column_stride};
    kernels().copy(from, {to[row], to.stride, x.item_size}, std::min(kCopiedRows, x.rows - row),
                   x.n, x.item_size);
  }
}

}  // namespace

DenseView::DenseView(Dense x, int64_t rows, int64_t n, psm_dtype dtype)
    : rows(rows), n(n), item_size(psm::item_size(dtype)) {
  grid = {static_cast<char*>(x.data), x.row_stride * item_size, x.column_stride * item_size};
}

int64_t aligned_stride(int64_t bytes) {
  return bytes < kLineBytes ? std::bit_ceil<uint64_t>(bytes) : round_up(bytes, kLineBytes);
}

bool repays_alignment(const DenseView& x, int64_t reads) {
  const int64_t bytes = x.row_bytes();
  const bool is_distant = x.rows * std::abs(x.grid.row_stride) > kMaxAlignedBytes;
  return bytes >= kMinAlignedRowBytes && x.rows * bytes <= kMaxAlignedBytes &&
         reads > x.rows * (is_distant ? kMinReadsPerDistantRow : kMinReadsPerRow);
}

DenseRows::DenseRows(const DenseView& x, const Structure& a, int64_t reads, bool allows_own_copies)
    : x_(x), rows_{x.grid.data, x.grid.row_stride} {
  const int64_t stride = aligned_stride(x.row_bytes());
  bool aligned = is_aligned(x.grid, stride);
  if (x.has_gaps() || (!aligned && repays_alignment(x, reads))) {
    aligned = true;
    rows_.stride = stride;
    if (allows_own_copies && repays_own_copies(x.rows, stride, a)) {
      static std::atomic<uint64_t> serials;
      serial_ = ++serials;
    } else {
      shared_copy_ = allocate(x.rows * stride);
      rows_.data = shared_copy_->as<char>();
      parallel_ranges(divide_up(x.rows, kCopiedRows), kGrainBytes / 2 / (stride * kCopiedRows),
                      [&](int64_t begin, int64_t end) { copy_blocks(x, rows_, begin, end); });
    }
  }
  const int64_t bytes = x.rows * x.row_bytes();
  prefetch_ = reads > 0 && bytes > kMinPrefetchedBytes && x.row_bytes() >= kLineBytes &&
              (!aligned || stride >= kMinPrefetchedAlignedRowBytes || bytes > kMaxAlignedBytes) &&
              (stride > kMaxForeseenRowBytes || !has_foreseeable_columns(a));
}

Rows DenseRows::rows() const {
  if (!serial_) return rows_;
  thread_local uint64_t copied_serial = 0;
  const Rows own{thread_scratch(x_.rows * rows_.stride, Scratch::operand), rows_.stride};
  if (std::exchange(copied_serial, serial_) != serial_) {
    copy_blocks(x_, own, 0, divide_up(x_.rows, kCopiedRows));
  }
  return own;
}

bool Compaction::apply(Structure& a, bool by_rows, Dense& x, int64_t n, psm_dtype dtype) {
  const DenseView view(x, by_rows ? a.rows : a.columns, n, dtype);
  // Gathering one row costs about as much as copying this many in bulk.
  constexpr int64_t kGatherCost = 8;
  if (!view.has_gaps() || a.nnz >= view.rows / kGatherCost) return false;

  if (a.format != PSM_COO) {
    major_ = expand(a);
    a.major = {major_->data, false};
    if (a.format == PSM_CSC) std::swap(a.major, a.minor);
    a.format = PSM_COO;
  }
  Indices& index = by_rows ? a.major : a.minor;
  rows_ = allocate(a.nnz * view.row_bytes());
  const Rows to{rows_->as<char>(), view.row_bytes()};
  parallel_ranges(a.nnz, kGrainBytes / kLineBytes / n, [&](int64_t begin, int64_t end) {
    for (int64_t e = begin; e < end; ++e) {
      kernels().copy({view.grid.data + index[e] * view.grid.row_stride, 0, view.grid.column_stride},
                     {to[e], 0, view.item_size}, 1, n, view.item_size);
    }
  });
  numbers_ = allocate<int32_t>(a.nnz);
  std::iota(numbers_->as<int32_t>(), numbers_->as<int32_t>() + a.nnz, 0);
  index = {numbers_->data, false};
  (by_rows ? a.rows : a.columns) = a.nnz;
  x = {to.data, n, 1};
  return true;
}

}  // namespace psm::cpu
