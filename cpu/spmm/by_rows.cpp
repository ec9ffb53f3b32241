// The schedule for CSR: threads take ranges of rows of about equal work.
//
// A row's total depends on that row alone, so the ranges may fall anywhere. Where the matrix is
// tiled, the tiles give a row's first total, and the row kernel adds the loose entries to it.

#include <mutex>
#include <vector>

#include "cpu/memory.h"
#include "cpu/pool.h"
#include "cpu/spmm/output.h"
#include "cpu/spmm/plan.h"
#include "cpu/structure.h"

namespace psm::cpu {
namespace {

// Many pieces let 64 threads even out their speeds.
constexpr int64_t kMaxPieces = 1024;
// Pieces that share a block each fill its tiles, so there are no more than the threads need.
constexpr int64_t kTiledPiecesPerThread = 2;

// Twins are paired within fixed blocks, so that where a piece ends changes no sum.
constexpr int kTwinBlockRows = 64;
// A matrix this large may not stay in the last-level cache from one product to the next.
constexpr int64_t kMinStreamedEntries = 2 << 20;

// Empty rows are sought only where the mean row is shorter than this.
constexpr int kMaxSkippingLength = 2;
// Empty rows are skipped this many at a time.
constexpr int kSkippedRows = 8;

void prefetch_bytes(const void* start, int64_t bytes) {
  for (int64_t i = 0; i < bytes; i += kLineBytes)
    prefetch_line(static_cast<const char*>(start) + i);
}

// Prefetching runs ahead in the stored order, so rows that are visited by length do without it.
bool can_forgo_prefetching(const Sheet& sheet) {
  constexpr int64_t kMaxUnfetchedBytes = 5 << 20, kVeryShortRow = 4;
  const Structure& a = sheet.a.structure;
  const bool fetches_little = sheet.total_bytes() <= kLineBytes || a.nnz <= kVeryShortRow * a.rows;
  return !sheet.b.prefetch() ||
         (fetches_little && a.columns * sheet.total_bytes() <= kMaxUnfetchedBytes);
}

class RowProduct {
 public:
  RowProduct(const Sheet& sheet, const Aids& aids)
      : sheet_(sheet),
        a_(sheet.a.structure),
        output_(sheet),
        twins_(aids.twins),
        tiling_(aids.tiling),
        // Tiles bring initial totals of their own, and the kernel for one column takes none.
        adds_(output_.adds() && !tiling_ && sheet.job.n > 1),
        direct_((output_.direct() && !output_.streams_blocks()) || adds_),
        order_(can_forgo_prefetching(sheet) && output_.block_rows() == kMaxTaskRows ? aids.order
                                                                                    : nullptr) {}

  void run() {
    const int64_t unit = tiling_ ? tiling_->band_rows : order_ || twins_ ? block_rows() : 1;
    const int64_t units = divide_up(a_.rows, unit), pieces = std::min(piece_count(), units);
    parallel_for(pieces, [&](int64_t piece) {
      const int64_t begin = cut(unit, pieces, piece), end = cut(unit, pieces, piece + 1);
      tiling_ ? multiply_tiled(begin, end) : multiply_plain(begin, end);
    });
    if (!long_rows_.empty()) multiply_long_rows(sheet_, long_rows_);
  }

 private:
  int64_t block_rows() const {
    return std::min(output_.block_rows(), twins_ ? kTwinBlockRows : kMaxTaskRows);
  }

  int64_t piece_count() const {
    const int64_t work = sheet_.work();
    if (work < 2 * kMinPieceWork || sheet_.threads == 1) return 1;
    int64_t pieces = std::max(std::min(work / kMinPieceWork, kFewPieces), work / kLargePieceWork);
    if (tiling_) {
      const int64_t blocks = static_cast<int64_t>(tiling_->blocks.size());
      pieces = std::min(pieces, std::max(blocks, kTiledPiecesPerThread * sheet_.threads));
    }
    pieces = std::min(pieces, kMaxPieces);
    return pieces > sheet_.threads ? round_up(pieces, sheet_.threads) : pieces;
  }

  // The multiple of `unit` that is nearest to where piece `i` should start.
  int64_t cut(int64_t unit, int64_t pieces, int64_t i) const {
    if (i == 0 || i == pieces) return i ? a_.rows : 0;
    const auto row_at = [&](int64_t u) { return std::min(u * unit, a_.rows); };
    const auto work_before = [&](int64_t u) { return a_.major[row_at(u)] + kRowWork * row_at(u); };
    const int64_t target = share(a_.nnz + kRowWork * a_.rows, pieces, i);
    return row_at(first_where(divide_up(a_.rows, unit), [&](int64_t u) {
      return work_before(u) + work_before(u + 1) > 2 * target;
    }));
  }

  // The hardware foresees only reads in the stored order.
  void prefetch_entries(const RowsTask& task) const {
    const int64_t entries = task.offsets[task.rows] - task.offsets[0];
    prefetch_bytes(task.columns, entries * sizeof *task.columns);
    prefetch_bytes(task.values, entries * item_size(sheet_.job.dtype));
  }

  RowsTask stored_task(int64_t first, int count) const {
    RowsTask task = sheet_.task(count, a_.major + first);
    if (!order_ || count < kMaxTaskRows) return task;
    task.order = order_ + first, task.lookahead = 0;
    const int64_t next = first + count;
    prefetch_bytes((a_.major + next).data, count * sizeof(int64_t));
    prefetch_bytes(order_ + next, count);
    prefetch_entries(task);
    return task;
  }

  void multiply_plain(int64_t begin, int64_t end) {
    write_rows(begin, end, direct_ ? nullptr : thread_scratch(Output::kScratchBytes),
               [&](int64_t first, int count) { return stored_task(first, count); });
  }

  void multiply_tiled(int64_t begin, int64_t end) {
    const int64_t stride = tiled_stride(sheet_), band_rows = tiling_->band_rows;
    char* const scratch = thread_scratch(Output::kScratchBytes + kTileBytes + kBlockRows * stride);
    char* const tile = scratch + Output::kScratchBytes;
    const Rows totals{tile + kTileBytes, stride};
    for (int64_t first = begin, stop; first < end; first = stop) {
      stop = std::min(round_up(first + 1, kBlockRows), end);
      multiply_tiles(sheet_, *tiling_, first, stop, tile, totals);
      for (int64_t row = first; row < stop; row += band_rows) {
        const Band& band = tiling_->bands[row / band_rows];
        write_rows(row, std::min(row + band_rows, stop), scratch, [&](int64_t from, int count) {
          if (band.tiled_entries == 0) return stored_task(from, count);
          RowsTask task = loose_task(sheet_, band, from - row, count);
          task.initial = {totals[from - first], stride};
          return task;
        });
      }
    }
  }

  // Computes rows [begin, end) a block at a time by task_for(first, count), but for long ones.
  template <class TaskFor>
  void write_rows(int64_t begin, int64_t end, char* scratch, const TaskFor& task_for) {
    const int64_t block = block_rows();
    for (int64_t first = begin, stop; first < end; first = stop) {
      stop = std::min((first | (block - 1)) + 1, end);
      if (const int64_t limit = a_.major[first] + kLongRow; a_.major[stop] > limit) {
        stop = first + first_where(stop - first,
                                   [&](int64_t i) { return a_.major[first + i + 1] > limit; });
      }
      if (stop == first) {
        const std::lock_guard lock(mutex_);
        long_rows_.push_back(stop++);
        continue;
      }
      RowsTask task = task_for(first, static_cast<int>(stop - first));
      task.to = direct_ ? output_.rows(first) : Rows{scratch, sheet_.total_bytes()};
      task.streams = output_.streams();
      if (adds_) task.initial = task.to;
      if (twins_) {
        multiply_twins(task, twins_ + first);
      } else if (a_.major[stop] - a_.major[first] < kMaxSkippingLength * task.rows &&
                 !task.initial.data) {
        multiply_skipping(task);
      } else {
        kernels().multiply_rows(sheet_.job, task);
      }
      if (!direct_) output_.write(first, task.rows, a_.major + first, scratch);
    }
  }

  // Where most of the rows are empty, clears them all and visits only the rest.
  void multiply_skipping(RowsTask task) const {
    uint8_t visited[kMaxTaskRows];
    int count = 0;
    for (int first = 0; first < task.rows; first += kSkippedRows) {
      const int end = std::min(first + kSkippedRows, task.rows);
      if (task.offsets[first] == task.offsets[end]) continue;
      std::copy_n(&kInOrder[first], kSkippedRows, visited + count);
      count += end - first;
    }
    if (2 * count < task.rows && task.to.stride == sheet_.total_bytes()) {
      memset(task.to.data, 0, task.rows * task.to.stride);
      task.rows = count;
      task.order = visited;
    }
    kernels().multiply_rows(sheet_.job, task);
  }

  // Runs `task` as one task for each number of twins.
  void multiply_twins(RowsTask task, const uint8_t* follows) const {
    // With small caches it pays to fetch only the columns that are read, which leave gaps.
    const bool is_streamed = a_.nnz >= kMinStreamedEntries, fetches_all = has_wide_vectors();
    if (is_streamed && fetches_all) prefetch_entries(task);
    uint8_t leaders[kMaxTwins][kTwinBlockRows];
    int counts[kMaxTwins] = {};
    for (int row = 0, more; row < task.rows; row += more + 1) {
      more = 0;
      while (more + 1 < kMaxTwins && row + more + 1 < task.rows && follows[row + more + 1]) ++more;
      leaders[more][counts[more]++] = row;
      if (!is_streamed || fetches_all) continue;
      prefetch_bytes(task.columns + (task.offsets[row] - task.offsets[0]),
                     (task.offsets[row + 1] - task.offsets[row]) * sizeof *task.columns);
    }
    for (int more = kMaxTwins; more--;) {
      task.rows = counts[more];
      task.order = leaders[more];
      task.twins = more + 1;
      if (task.rows > 0) kernels().multiply_rows(sheet_.job, task);
    }
  }

  const Sheet& sheet_;
  const Structure& a_;
  const Output output_;
  const uint8_t* const twins_;
  const Tiling* const tiling_;
  const bool adds_, direct_;
  const uint8_t* const order_;
  std::mutex mutex_;
  std::vector<int64_t> long_rows_;
};

}  // namespace

RowsTask Sheet::task(int rows, Indices offsets) const {
  const int64_t entry = offsets[0];
  const Indices stored = a.structure.minor + entry;
  const uint32_t* columns = static_cast<const uint32_t*>(stored.data);
  int64_t readable = a.structure.nnz - entry;
  if (stored.wide) {
    // Narrowing a block's columns costs less than a second set of kernels.
    readable = offsets[rows] - entry;
    auto* narrow =
        reinterpret_cast<uint32_t*>(thread_scratch(kLongRow * sizeof *columns, Scratch::second));
    columns = narrow;
    std::copy_n(static_cast<const int64_t*>(stored.data), readable, narrow);
  }
  return {.rows = rows,
          .order = kInOrder.data(),
          .twins = 1,
          .offsets = offsets,
          .columns = columns,
          .values = static_cast<const char*>(a.values) + entry * item_size(job.dtype),
          .lookahead = b.prefetch() ? readable : 0,
          .b = b.rows(),
          .initial = {},
          .to = {}};
}

void multiply_by_rows(const Sheet& sheet, const Aids& aids) { RowProduct(sheet, aids).run(); }

}  // namespace psm::cpu
